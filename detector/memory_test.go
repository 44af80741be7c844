package detector_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func isPublic(name string) bool { return !strings.Contains(name, "secret") }

func encoded(t *testing.T, d *detector.Detector) map[string][]byte {
	t.Helper()
	parts := map[string][]byte{}
	for name, part := range d.Memory().Parts(detector.Names{Key: isPublic, Pattern: isPublic}) {
		var err error
		if parts[name], err = part.Encode(); err != nil {
			t.Fatal(err)
		}
	}
	return parts
}

// restart is what two detectors make of a timeline, of which one stops and the other starts from its memory.
type restart struct {
	before, after *report.Report
	// opened lists what the second has announced, and live is its report before it was finished.
	opened []report.Incident
	live   *report.Report
	parts  map[string][]byte
}

func (l *timeline) between(from, to time.Duration) *timeline {
	part := *l
	part.config.Window = time.Minute
	part.lines = slices.DeleteFunc(slices.Clone(l.lines), func(x line) bool { return x.at < from || x.at >= to })
	part.log = slices.DeleteFunc(slices.Clone(l.log), func(x logged) bool { return x.at < from || x.at >= to })
	return &part
}

func (l *timeline) restart(t *testing.T, stop, start time.Duration) (r restart) {
	t.Helper()
	first, next := l.between(0, stop), l.between(start, math.MaxInt64)
	first.stopping = func(d *detector.Detector) {
		var err error
		var memory *detector.Memory
		next.config.Recall = func() *detector.Memory { return memory }
		r.parts = encoded(t, d)
		if memory, err = detector.ReadMemory(r.parts); err != nil {
			t.Fatal(err)
		}
	}
	r.before = first.play(t, true)
	next.stopping = func(d *detector.Detector) { r.live = d.Report() }
	next.config.OnIncident = func(in report.Incident) {
		if in.Open() && !in.Standing {
			r.opened = append(r.opened, in)
		}
	}
	r.after = next.play(t, true)
	return r
}

func (r restart) requireNoPage(t *testing.T) {
	t.Helper()
	for _, total := range r.after.Totals {
		if total.Incidents+total.Critical > 0 || len(r.opened) > 0 {
			t.Fatalf("the restart has paged: %+v, %+v", total, r.opened)
		}
	}
}

// stampedes has a key read 200 times a second, and loaded by all who miss it at each expiry.
func (l *timeline) stampedes(key string, ttl, until time.Duration) {
	const took = 200 * milli
	every(2*second, until, 200, func(at time.Duration, i int) {
		if since := (at - 2*second) % (ttl + 2*took); since < took {
			l.load(at, i, key, took, ttl)
		} else {
			l.send(at, i, "GET", key)
		}
	})
}

func (l *timeline) scan(from, to time.Duration, perSecond float64) {
	every(from, to, perSecond, func(at time.Duration, i int) { l.miss(at, i, fmt.Sprint("product:", 7919*int(at/milli)+i+1000)) })
}

func TestRepeatsGoOnCountingAfterARestart(t *testing.T) {
	for _, key := range []string{"page:home", "page:secret"} {
		l := newTimeline()
		l.catalogue(50 * second)
		l.stampedes(key, 20*second, 50*second)
		r := l.restart(t, 30*second, 33*second)
		last, in := r.before.Incidents[len(r.before.Incidents)-1], only(t, r.after, report.Stampede)
		if in.Repeat.Count != 3 || in.Repeat.PreviousID != last.ID || in.Repeat.Because != report.RepeatsWithTTL {
			t.Errorf("%s repeats as %+v, after %s", key, in.Repeat, last.ID)
		}
	}
}

func TestMemoryHoldsOnlyTheNamesThatMayBeStored(t *testing.T) {
	l := newTimeline()
	l.catalogue(12 * second)
	l.stampedes("page:secret", time.Minute, 12*second)
	l.stampedes("secrets:7", time.Minute, 12*second)
	l.hits(0, 12*second, 1500, "hot:secret")
	r := l.restart(t, 10*second, 10*second)
	var all []byte
	for name, part := range r.parts {
		all = append(append(all, name...), part...)
	}
	if len(r.before.Incidents) < 2 || bytes.Contains(all, []byte("secret")) || bytes.Contains(all, []byte("product:42")) || !bytes.Contains(all, []byte("product:*")) {
		t.Errorf("after %d incidents, the memory is %s", len(r.before.Incidents), all)
	}
}

func TestForecastsStandAfterARestart(t *testing.T) {
	l := newTimeline()
	l.stampedes("page:home", 5*time.Minute, 40*second)
	every(0, second, 600, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("price:", i), 5*milli, 10*time.Minute) })
	every(2*second, 40*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("price:", i*7%600)) })
	r := l.restart(t, 20*second, 30*second)
	r.requireNoPage(t)
	if len(r.before.Forecasts) != 2 || len(r.live.Forecasts) != 2 {
		t.Fatalf("the forecasts were %+v, and are %+v", r.before.Forecasts, r.live.Forecasts)
	}
	for i, was := range r.before.Forecasts {
		now := r.live.Forecasts[i]
		if !now.DueAt.Equal(was.DueAt) || now.LoadAssumed || math.Abs(float64(now.ExpectedLoads)/float64(was.ExpectedLoads)-1) > 0.1 {
			t.Errorf("%+v has become %+v", was, now)
		}
	}
}

func TestAWaveIsNoLongerForecastOnceItsKeysAreDeleted(t *testing.T) {
	l := newTimeline()
	every(0, second, 600, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("price:", i), 5*milli, 10*time.Minute) })
	every(2*second, 40*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("price:", i*7%20)) })
	every(31*second, 32*second, 580, func(at time.Duration, i int) { l.send(at, 0, "DEL", fmt.Sprint("price:", 20+i)) })
	l.hits(2*second, 20*second, 1, "price:0")
	every(2*second, 20*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("price:", i*7%600)) })
	if r := l.restart(t, 20*second, 30*second); len(r.before.Forecasts) != 1 || len(r.live.Forecasts) != 0 {
		t.Errorf("the forecasts were %+v, and are %+v", r.before.Forecasts, r.live.Forecasts)
	}
}

func TestWhatIsLeftOfASteadyFlowIsNoWave(t *testing.T) {
	const ttl, lull = 40 * second, 28 * second
	const late = ttl + lull + second
	l := newTimeline()
	every(0, late+2*second, 80, func(at time.Duration, i int) {
		if key := fmt.Sprint("item:", i); at < lull || at > lull+6*second {
			l.load(at, i, key, 5*milli, ttl)
			l.hits(at+10*milli, at+30*milli, 100, key)
		}
	})
	older := l.restart(t, ttl, late)
	if older.requireNoPage(t); len(older.live.Forecasts) > 0 {
		t.Errorf("after a pause, the forecasts are %+v", older.live.Forecasts)
	}

	// After SIGKILL, a pattern's part may be older than the rest.
	parts := l.restart(t, late, late).parts
	for name := range parts {
		if strings.HasPrefix(name, "pattern/") {
			parts[name] = older.parts[name]
		}
	}
	memory, err := detector.ReadMemory(parts)
	if err != nil {
		t.Fatal(err)
	}
	next := l.between(late, time.Hour)
	next.config.Recall = func() *detector.Memory { return memory }
	next.stopping = func(d *detector.Detector) {
		if r := d.Report(); len(r.Forecasts) > 0 {
			t.Errorf("with an older part, the forecasts are %+v", r.Forecasts)
		}
	}
	next.play(t, true)
}

func TestAnIncidentGoesOnThroughARestart(t *testing.T) {
	for kind, stage := range map[report.Kind]func(*timeline){
		report.HotKey:      func(l *timeline) { l.hits(15*second, 60*second, 2000, "product:7") },
		report.Penetration: func(l *timeline) { l.scan(15*second, 60*second, 200) },
	} {
		l := newTimeline()
		l.catalogue(70 * second)
		stage(l)
		r := l.restart(t, 30*second, 35*second)
		r.requireNoPage(t)
		was, in := only(t, r.before, kind), only(t, r.after, kind)
		if in.ID != was.ID || in.Standing || !in.Start.Equal(was.Start) || in.Severity != was.Severity || !in.Timeline.Start.Equal(was.Timeline.Start) {
			t.Errorf("%+v has become %+v", was, in)
		}
		if count, want := in.OriginLoads+in.Reads/10, uint64(40*200); count < want*9/10 || count > want*11/10 {
			t.Errorf("the %s has %d loads and %d reads in its 40 s", kind, in.OriginLoads, in.Reads)
		}
	}
}

func TestAnIncidentGoesOnThroughARunTooShortToSeeIt(t *testing.T) {
	l := newTimeline()
	l.catalogue(50 * second)
	l.hits(15*second, 50*second, 2000, "product:7")
	l.scan(15*second, 50*second, 200)
	for _, short := range []time.Duration{100 * milli, 2 * second, 6 * second} {
		var memory *detector.Memory
		var open [][]string
		for _, span := range [][2]time.Duration{{0, 25 * second}, {27 * second, 27*second + short}, {35 * second, 45 * second}} {
			run := l.between(span[0], span[1])
			run.config.Recall = func() *detector.Memory { return memory }
			run.stopping = func(d *detector.Detector) {
				var ids []string
				for _, in := range d.Report().Incidents {
					ids = append(ids, fmt.Sprint(in.Kind, " ", in.ID, " ", in.Open(), " ", in.Standing))
				}
				memory, open = d.Memory(), append(open, ids)
			}
			run.play(t, true)
		}
		if len(open[0]) != 2 || !slices.Equal(open[0], open[2]) {
			t.Errorf("after a run of %v, %q has become %q", short, open[0], open[2])
		}
	}
}

func TestAHotKeyGoesOnThoughItsPatternHasWidened(t *testing.T) {
	for _, shape := range []string{"user:%s:cart", "%s", "secret:%s:cart"} {
		l := newTimeline()
		l.catalogue(45 * second)
		l.hits(12*second, 45*second, 2000, fmt.Sprintf(shape, "north"))
		every(20*second, 22*second, 200, func(at time.Duration, i int) {
			l.send(at, i, "GET", fmt.Sprintf(shape, fmt.Sprintf("%c%cx", 'g'+i%20, 'g'+i/20)))
		})
		r := l.restart(t, 30*second, 32*second)
		was, in := only(t, r.before, report.HotKey), only(t, r.after, report.HotKey)
		if in.ID != was.ID || len(r.opened) > 0 {
			t.Errorf("%s in %s has opened anew in %s", was.Key, was.Pattern, in.Pattern)
		}
	}
}

func TestWhatIsStandingStaysSoAfterARestart(t *testing.T) {
	for _, pause := range []time.Duration{3 * second, 3 * time.Hour} {
		l := newTimeline()
		for _, from := range []time.Duration{0, 30*second + pause} {
			l.hits(from, from+30*second, 2000, "product:7")
			l.scan(from, from+30*second, 100)
			every(from, from+30*second, 10, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("product:", -at/milli), 5*milli, time.Hour) })
			every(from, from+30*second, 200, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
		}
		r := l.restart(t, 30*second, 30*second+pause)
		if r.requireNoPage(t); len(r.before.Incidents) != 2 || len(r.after.Incidents) != 2 {
			t.Fatalf("%+v has become %+v", r.before.Incidents, r.after.Incidents)
		}
		for _, in := range r.after.Incidents {
			if same := slices.ContainsFunc(r.before.Incidents, func(was report.Incident) bool { return was.ID == in.ID }); same != (pause < time.Minute) {
				t.Errorf("after %v, the %s has its old id: %t", pause, in.Kind, same)
			}
		}
	}
}

func TestWhatBeginsDuringARestartIsNotStanding(t *testing.T) {
	l := newTimeline()
	l.catalogue(50 * second)
	l.hits(32*second, 50*second, 2000, "product:7")
	l.scan(32*second, 50*second, 100)
	if r := l.restart(t, 30*second, 35*second); len(r.opened) != 2 {
		t.Errorf("%+v opened, of %+v", r.opened, r.after.Incidents)
	}
}

func TestPatternsAndLinksOutlastARestart(t *testing.T) {
	l := newTimeline()
	l.loggedCatalogue(20 * second)
	for i := range 40 {
		l.send(time.Duration(i)*milli, i, "GET", fmt.Sprintf("user:%c%cx:cart", 'g'+i%20, 'g'+i/20))
	}
	l.send(16*second, 0, "GET", "user:zzz:cart")
	l.loggedLoad(17*second, 1, "product:555", productQuery, "555")
	r := l.restart(t, 10*second, 15*second)
	if wantLinks(t, r.after, map[string]string{productQuery: "product:*"}); len(r.after.Patterns) != 2 || r.after.Patterns[1].Pattern != "user:*:cart" {
		t.Errorf("the patterns are %+v", r.after.Patterns)
	}
}

func TestATimelineFollowsALongIncident(t *testing.T) {
	l := newTimeline()
	l.catalogue(200 * second)
	l.scan(15*second, 65*second, 50)
	l.scan(65*second, 200*second, 500)
	l.stopping = func(d *detector.Detector) {
		in := only(t, d.Report(), report.Penetration)
		chart := in.Timeline
		perSecond := func(i int) float64 { return float64(chart.Misses[i]) / chart.StepSeconds }
		steps := len(chart.Misses)
		near(t, "the chart's end", chart.Start.Add(time.Duration(float64(steps)*chart.StepSeconds)*second), 200*second, 4*second)
		if steps > 180 || perSecond(steps/6) != 50 || perSecond(steps-1) != 500 || math.Abs(in.CurrentRate-500) > 25 {
			t.Errorf("the rate is %v, and the misses in each %v s are %v", in.CurrentRate, chart.StepSeconds, chart.Misses)
		}
	}
	if in := only(t, l.play(t, true), report.Penetration); in.CurrentRate != 0 {
		t.Errorf("it has ended, and has a rate of %v", in.CurrentRate)
	}
}

func TestTheLargestIncidentsKeepTheirTimelines(t *testing.T) {
	l := newTimeline()
	l.catalogue(5 * second)
	for n := range 260 {
		loads, at := 20, time.Duration(2+n)*2*second
		if n == 120 {
			loads = 300
		}
		for i := range loads {
			l.load(at+time.Duration(i)*100*time.Microsecond, i, fmt.Sprint("product:", 1000+n), 200*milli, time.Hour)
		}
	}
	r, charts := l.play(t, true), 0
	for _, in := range r.Incidents {
		if in.Timeline != nil {
			charts++
		} else if in.OriginLoads > 20 {
			t.Errorf("the largest has no timeline")
		}
	}
	if len(r.Incidents) != 260 || charts != 200 {
		t.Errorf("%d of %d incidents have a timeline", charts, len(r.Incidents))
	}
}
