package whatif_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

var ttlFactors = []float64{0.25, 0.5, 2, 4}

// eachTTL hands over each option of the first family, with the loads of an exact replay.
func (w workload) eachTTL(t *testing.T, in []string, judge func(view string, o report.TTLOption, loads float64)) {
	t.Helper()
	requests, loads := w.requests(), []float64{}
	for _, factor := range ttlFactors {
		loads = append(loads, w.run(requests, factor, nil).loads[0])
	}
	for _, view := range in {
		options := patternOf(w.watch(requests, view), w.families[0].name).TTLOptions
		if len(options) != len(ttlFactors) {
			t.Fatalf("%s: options are %+v", view, options)
		}
		for i, o := range options {
			t.Logf("%s, %v times: %+.1f%%", view, ttlFactors[i], 100*(float64(o.OriginLoads)/loads[i]-1))
			judge(view, o, loads[i])
		}
	}
}

func (w workload) watch(requests []request, view string) *report.Report {
	c := newCamera(view, 0)
	w.run(requests, 1, c)
	return c.report()
}

func holds(r *report.Range, truth float64) bool { return r != nil && r.Min <= truth && truth <= r.Max }

func TestTTLOptionsAgreeWithAnExactReplay(t *testing.T) {
	const ttl = 30 * second
	for name, c := range map[string]struct {
		family
		warmUp time.Duration
	}{
		"few keys":              {family: family{keys: 50, rate: 50}},
		"more keys than room":   {family: family{keys: 40000, rate: 400}},
		"jitter":                {family: family{keys: 5000, skew: 1, rate: 100, jitter: 0.5}},
		"deletes and writes":    {family: family{keys: 5000, skew: 0.8, rate: 100, deletes: 0.1, overwrites: 0.05}},
		"sliding":               {family: family{keys: 5000, skew: 0.8, rate: 100, sliding: true}},
		"markers":               {family: family{keys: 2000, skew: 0.9, rate: 100, absent: 0.1, markerTTL: 5 * second}},
		"deletes of old values": {family: family{keys: 100, rate: 1000, jitter: 0.3, checksAge: true}},
		"warm with a long tail": {family{keys: 200000, skew: 0.9, rate: 500}, 200 * second},
	} {
		t.Run(name, func(t *testing.T) {
			c.name, c.ttl = "item", ttl
			w := workload{families: []family{c.family}, warmUp: c.warmUp, watched: 10 * ttl}
			w.eachTTL(t, []string{"stream", "monitor"}, func(view string, o report.TTLOption, loads float64) {
				if math.Abs(float64(o.OriginLoads)/loads-1) > 0.03 || o.Range != nil || o.WaitSeconds > 0 {
					t.Errorf("%s: got %+v, want %.0f loads", view, o, loads)
				}
			})
		})
	}
}

func TestAViewWithoutAllHitsGivesRangesThatHoldTheTruth(t *testing.T) {
	for name, f := range map[string]family{
		"skewed":  {keys: 20000, skew: 1},
		"uniform": {keys: 5000},
		"deletes": {keys: 5000, skew: 0.9, deletes: 0.05},
		"sliding": {keys: 5000, skew: 0.8, sliding: true},
	} {
		t.Run(name, func(t *testing.T) {
			f.name, f.ttl, f.rate = "item", 10*second, 500
			w := workload{families: []family{f}, warmUp: 87 * second, watched: time.Minute}
			w.eachTTL(t, []string{"sampled", "notifications"}, func(view string, o report.TTLOption, loads float64) {
				if !holds(o.Range, loads) {
					t.Errorf("%s: %v s gives %+v, want it to hold %.0f", view, o.TTLSeconds, o.Range, loads)
				}
			})
		})
	}
}

func TestAShortWatchGivesARangeAndSaysHowLongToWait(t *testing.T) {
	for _, watched := range []time.Duration{20 * second, 100 * second} {
		f := family{name: "item", keys: 2000, skew: 0.9, rate: 200, ttl: time.Minute}
		w := workload{families: []family{f}, warmUp: 400 * second, watched: watched}
		w.eachTTL(t, []string{"stream", "monitor"}, func(view string, o report.TTLOption, loads float64) {
			wait := max(o.TTLSeconds, f.ttl.Seconds()) - watched.Seconds()
			if wait > 0 && (!holds(o.Range, loads) || math.Abs(o.WaitSeconds-wait) > 2) {
				t.Errorf("%s after %v: got %+v in %+v, want %.0f loads and a wait of %v s", view, watched, o, o.Range, loads, wait)
			}
		})
	}
}

func TestMemoryOptionsAgreeWithAnExactReplay(t *testing.T) {
	const serverBytes = 1 << 20
	item := func(ttl time.Duration) []family {
		return []family{{name: "item", keys: 20000, skew: 0.9, rate: 200, ttl: ttl}}
	}
	mixed := append(item(20*second), family{name: "page", keys: 500, rate: 50, ttl: time.Minute, size: 4090, deletes: 0.1})
	for name, w := range map[string]workload{
		"cold":                 {families: item(time.Hour)},
		"cold without TTLs":    {families: item(0)},
		"warm":                 {families: item(time.Hour), warmUp: 200 * second},
		"warm without TTLs":    {families: item(0), warmUp: 200 * second},
		"warm with short TTLs": {families: mixed, warmUp: 200 * second},
		"evicting":             {families: item(time.Hour), room: 1 << 20},
		"flushed at the end":   {families: item(time.Hour), flushAt: 149 * second},
		"warm and evicting":    {families: item(time.Hour), room: 1 << 20, warmUp: 200 * second},
	} {
		t.Run(name, func(t *testing.T) {
			w.watched = 150 * second
			requests := w.requests()
			views := []string{"stream", "monitor"}
			if w.room > 0 { // a MONITOR file shows no evictions
				views = views[:1]
			}
			for _, view := range views {
				options := w.watch(requests, view).MemoryOptions
				if len(options) < 4 {
					t.Fatalf("%s: options are %+v", view, options)
				}
				for _, o := range options {
					changed := w
					if !o.Current {
						changed.room = float64(o.Bytes - serverBytes)
					}
					got := changed.run(requests, 1, nil)
					want := got.misses / got.reads
					if t.Logf("%s, %d bytes %v: %.3f %+.3f %v", view, o.Bytes, o.Current, want, o.MissRatio-want, o.Range); math.Abs(o.MissRatio-want) > 0.02 && !holds(o.Range, want) {
						t.Errorf("%s: got %+v in %+v, want %.3f", view, o, o.Range, want)
					}
				}
			}
		})
	}
}

func TestUnreadValues(t *testing.T) {
	// Each key is written once in 10 s and read once in 30 s, so three in four values are replaced before they are read.
	f := family{name: "item", keys: 1500, rate: 200, overwrites: 0.75, ttl: time.Hour}
	w := workload{families: []family{f}, watched: 5 * time.Minute}
	requests := w.requests()
	for _, view := range []string{"stream", "monitor"} {
		// A value is at first unread for three quarters of its life, and then has the same chance again.
		got, bytes := patternOf(w.watch(requests, view), f.name).Unread, 0.75*0.75*float64(f.keys)*f.bytes(0)
		if math.Abs(got.Share-0.75) > 0.02 || math.Abs(float64(got.Bytes)/bytes-1) > 0.1 {
			t.Errorf("%s: got %+v, want 0.75 and %.0f bytes", view, got, bytes)
		}
	}
	for _, view := range []string{"sampled", "notifications"} {
		if got := patternOf(w.watch(requests, view), f.name).Unread; got != (report.Unread{}) {
			t.Errorf("%s cannot tell, but gives %+v", view, got)
		}
	}
}

func TestTTLOptionsInAWindow(t *testing.T) {
	f := family{name: "item", keys: 5000, skew: 0.9, rate: 200, ttl: 20 * second, jitter: 0.2}
	w := workload{families: []family{f}, warmUp: 200 * second, watched: 10 * time.Minute}
	requests, c := w.requests(), newCamera("stream", time.Minute)
	own := w.run(requests, 1, c).loads[0]
	p := patternOf(c.report(), f.name)
	for i, factor := range ttlFactors {
		got, want := float64(p.TTLOptions[i].OriginLoads)/float64(p.OriginLoads), w.run(requests, factor, nil).loads[0]/own
		if math.Abs(got/want-1) > 0.05 {
			t.Errorf("%v times the TTL gives %.3f times the loads, want %.3f", factor, got, want)
		}
	}
}

func TestValuesThatAreOnlyWrittenAreUnreadBeforeTheyEnd(t *testing.T) {
	for name, c := range map[string]struct {
		family
		share float64
	}{
		"long TTL":         {family{ttl: time.Hour}, 1},
		"no TTL":           {family{}, 1},
		"idempotency keys": {family{ttl: 5 * second, flags: collector.IfAbsent}, 0},
	} {
		c.name, c.keys, c.rate, c.overwrites = "item", 2_000_000, 50, 1
		w := workload{families: []family{c.family}, watched: 30 * second}
		requests := w.requests()
		got, bytes := patternOf(w.watch(requests, "monitor"), c.name).Unread, c.share*float64(len(requests))*c.bytes(0)
		if got.Share != c.share || math.Abs(float64(got.Bytes)-bytes) > 0.1*bytes {
			t.Errorf("%s: got %+v, want %v and %.0f bytes", name, got, c.share, bytes)
		}
	}
}

func TestAQueueIsReadThoughItsConsumersWrite(t *testing.T) {
	f := family{name: "inbox", keys: 5000, rate: 100, ttl: time.Hour}
	w, c := workload{families: []family{f}, watched: 30 * second}, newCamera("monitor", 0)
	for i, r := range w.requests() {
		if c.show(r, &f, collector.Event{Op: collector.OpAdd, Size: 1000}); i%10 == 0 {
			c.show(r, &f, collector.Event{Op: collector.OpUpdate})
		}
	}
	if got := patternOf(c.report(), f.name); got.Writes == 0 || got.Unread != (report.Unread{}) {
		t.Errorf("got %+v after %d writes", got.Unread, got.Writes)
	}
}

func TestTTLOptionsHoldWhenTheReplayBeginsAnew(t *testing.T) {
	f := family{name: "item", keys: 2000, skew: 0.9, rate: 500, ttl: 2 * second}
	w := workload{families: []family{f}, warmUp: 10 * second, watched: 80 * second}
	requests, c := w.requests(), newCamera("stream", 0)
	c.limitAt = w.warmUp + time.Minute
	w.run(requests, 1, c)
	for i, o := range patternOf(c.report(), f.name).TTLOptions {
		if want := w.run(requests, ttlFactors[i], nil).loads[0]; math.Abs(float64(o.OriginLoads)/want-1) > 0.05 {
			t.Errorf("got %+v, want %.0f loads", o, want)
		}
	}
}

func TestPlainMonitorOfAServerThatEvictsGivesRanges(t *testing.T) {
	f := family{name: "item", keys: 20000, skew: 0.8, rate: 300, ttl: time.Minute}
	w := workload{families: []family{f}, room: 1 << 20, watched: 5 * time.Minute}
	w.eachTTL(t, []string{"monitor"}, func(_ string, o report.TTLOption, loads float64) {
		if off := math.Abs(float64(o.OriginLoads)/loads - 1); off > 0.05 && (o.Range == nil || o.Range.Max < 0.95*loads) {
			t.Errorf("got %+v in %+v, want %.0f loads", o, o.Range, loads)
		}
	})
}

func TestTTLOptionsOfMonths(t *testing.T) {
	const ttl = 90 * 24 * time.Hour
	w := workload{families: []family{{name: "item", keys: 100_000, rate: 10, ttl: ttl}}, watched: 5 * time.Minute}
	requests, c := w.requests(), newCamera("stream", time.Minute)
	// By the second report, the window holds no write.
	for _, r := range requests[:len(requests)/4] {
		c.show(r, &w.families[0], collector.Event{Outcome: collector.Miss})
		c.show(r, &w.families[0], collector.Event{Op: collector.OpSet, TTL: ttl, Size: 250})
	}
	c.flush()
	c.detector.Report()
	for _, r := range requests[len(requests)/4:] {
		c.show(r, &w.families[0], collector.Event{Outcome: collector.Hit})
	}
	var got []float64
	for _, o := range patternOf(c.report(), "item").TTLOptions {
		got = append(got, o.TTLSeconds/ttl.Seconds())
	}
	if !slices.Equal(got, ttlFactors) {
		t.Errorf("got %v times the TTL, want %v", got, ttlFactors)
	}
}
