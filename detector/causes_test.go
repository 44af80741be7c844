package detector_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func patternNamed(t *testing.T, r *report.Report, name string) report.PatternStats {
	t.Helper()
	at := slices.IndexFunc(r.Patterns, func(p report.PatternStats) bool { return p.Pattern == name })
	if at < 0 {
		t.Fatalf("no %s among %+v", name, r.Patterns)
	}
	return r.Patterns[at]
}

func TestTheCauseOfALoad(t *testing.T) {
	const key, ttl, later = "page:7", 3 * time.Hour, 4 * time.Hour
	stored := func(l *timeline) { l.set(2*second, stranger, key, ttl) }
	deleted := func(l *timeline, at time.Duration) { l.send(at, 0, "DEL", key) }
	for name, c := range map[string]struct {
		before func(*timeline)
		at     time.Duration
		// The causes with notifications, and without. Plain MONITOR shows no load of a key that should still be there.
		stream, monitor report.Causes
	}{
		"never cached":  {func(*timeline) {}, time.Hour, report.Causes{FirstUse: 1}, report.Causes{FirstUse: 1}},
		"after hours":   {stored, later, report.Causes{Expiry: 1}, report.Causes{Expiry: 1}},
		"deleted":       {func(l *timeline) { stored(l); deleted(l, time.Hour) }, later, report.Causes{Invalidation: 1}, report.Causes{Invalidation: 1}},
		"deleted twice": {func(l *timeline) { stored(l); deleted(l, time.Hour); deleted(l, later-second) }, later, report.Causes{Invalidation: 1}, report.Causes{Invalidation: 1}},
		"flushed":       {func(l *timeline) { stored(l); l.send(time.Hour, 0, "FLUSHDB") }, later, report.Causes{Invalidation: 1}, report.Causes{Invalidation: 1}},
		"expired, then deleted": {
			func(l *timeline) { stored(l); deleted(l, later-second) }, later, report.Causes{Expiry: 1}, report.Causes{Expiry: 1},
		},
		"expired, then evicted": {
			func(l *timeline) { stored(l); l.notify(later-second, "evicted", key); l.send(later-second, 0, "PING") },
			later, report.Causes{Expiry: 1}, report.Causes{Expiry: 1},
		},
		"given a TTL, but never there": {
			func(l *timeline) { l.send(time.Hour-second, 0, "EXPIRE", key, "600") }, time.Hour, report.Causes{FirstUse: 1}, report.Causes{FirstUse: 1},
		},
		"deleted, but never there": {func(l *timeline) { deleted(l, time.Hour) }, later, report.Causes{FirstUse: 1}, report.Causes{FirstUse: 1}},
		"deleted, written through and expired": {
			func(l *timeline) { stored(l); deleted(l, 3*second); l.set(4*second, stranger, key, ttl) },
			later, report.Causes{Expiry: 1}, report.Causes{Expiry: 1},
		},
		"evicted": {func(l *timeline) { stored(l); l.notify(time.Minute, "evicted", key) }, time.Hour, report.Causes{Eviction: 1}, report.Causes{}},
		"gone early, where evictions are reported": {
			func(l *timeline) { stored(l); l.notify(time.Minute, "evicted", "other:1") }, time.Hour, report.Causes{Unknown: 1}, report.Causes{},
		},
		"older than drover, and expired": {
			func(l *timeline) { l.send(10*second, 0, "GET", key); l.notify(11*second, "expired", key) },
			20 * second, report.Causes{Expiry: 1}, report.Causes{Unknown: 1},
		},
		"older than drover, and vanished": {
			func(l *timeline) { l.send(10*second, 0, "GET", key) }, time.Hour, report.Causes{Unknown: 1}, report.Causes{Unknown: 1},
		},
		"loaded twice": {
			func(l *timeline) { l.load(time.Hour-milli, 1, key, 20*milli, ttl) }, time.Hour,
			report.Causes{FirstUse: 1, Duplicate: 1}, report.Causes{FirstUse: 1, Duplicate: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTimeline()
			l.catalogue(2 * second)
			c.before(l)
			l.send(c.at-second/2, 2, "PING")
			l.load(c.at, 0, key, 20*milli, ttl)
			l.send(c.at+second, 2, "PING")
			for notifications, want := range map[bool]report.Causes{true: c.stream, false: c.monitor} {
				if got := patternNamed(t, l.play(t, notifications), "page:*").LoadsByCause; got != want {
					t.Errorf("with notifications %t: got %+v, want %+v", notifications, got, want)
				}
			}
		})
	}
}

func TestADeleteInAWarmCacheIsAnInvalidation(t *testing.T) {
	l := newTimeline()
	every(0, 10*second, 100, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("page:", i)) })
	l.load(0, 0, "product:1", milli, time.Hour)
	every(2*second, 10*second, 5, func(at time.Duration, i int) {
		l.send(at, stranger, "DEL", fmt.Sprint("page:", 5000+i))
		l.load(at+second, i, fmt.Sprint("page:", 5000+i), 20*milli, time.Hour)
	})
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		if got := patternNamed(t, r, "page:*").LoadsByCause; got != (report.Causes{Invalidation: 40}) {
			t.Errorf("got %+v", got)
		}
	})
}

// The table of a detector that shares its memory with 15 others has 16,384 slots, for 25 times as many keys here.
func TestCausesOfKeysThatHaveLostTheirSlot(t *testing.T) {
	const keys, few, requests, ttl = 400_000, 300, 1_000_000, 5 * time.Minute
	type value struct {
		deadline collector.Time
		deleted  bool
	}
	d := detector.New(detector.Config{Thresholds: detector.DefaultThresholds(), Keyspaces: 16})
	d.Observe(&collector.Batch{Node: "test", State: &collector.SourceState{Up: true, Commands: true, Misses: true}})
	b, random, now := collector.NewBatch(), rand.New(rand.NewPCG(1, 2)), collector.TimeOf(epoch)
	add := func(key []byte, op collector.Op, outcome collector.Outcome) *collector.Event {
		e := b.Add(key, nil)
		e.Time, e.Hash, e.Op, e.Outcome, e.Conn = now, collector.HashKey(0, key), op, outcome, 1
		return e
	}
	values, want := make([]value, keys+few), map[string]*report.Causes{"item:": {}, "shop:": {}}
	for range requests {
		prefix, id := "item:", random.IntN(keys)
		if random.IntN(1000) == 0 {
			prefix, id = "shop:", keys+random.IntN(few)
		}
		now = now.Add(milli)
		key, v, causes := strconv.AppendInt([]byte(prefix), int64(id), 10), &values[id], want[prefix]
		switch there := v.deadline > now && !v.deleted; {
		case random.IntN(4) == 0:
			add(key, collector.OpDelete, collector.Unknown)
			v.deleted = v.deleted || there
		case there:
			add(key, collector.OpRead, collector.Hit)
		default:
			switch {
			case v.deadline == 0:
				causes.FirstUse++
			case v.deleted:
				causes.Invalidation++
			default:
				causes.Expiry++
			}
			add(key, collector.OpRead, collector.Miss)
			e := add(key, collector.OpSet, collector.Unknown)
			e.TTL, e.Size, *v = ttl, 500, value{deadline: now.Add(ttl)}
		}
		if b.Node = "test"; len(b.Events) > 200 {
			d.Observe(b)
			b.Reset()
		}
	}
	d.Observe(b)
	d.Finish()
	for prefix, want := range want {
		got := patternNamed(t, d.Report(), prefix+"*").LoadsByCause
		for _, pair := range [][2]uint64{{got.FirstUse, want.FirstUse}, {got.Expiry, want.Expiry}, {got.Invalidation, want.Invalidation}, {got.Sum(), want.Sum()}} {
			if math.Abs(float64(pair[0])/float64(pair[1])-1) > 0.1 {
				t.Errorf("%s has %+v, want %+v", prefix, got, *want)
				break
			}
		}
	}
}

func TestOriginSecondsIsTheSumOfTheLoadsInTheWindow(t *testing.T) {
	for window, want := range map[time.Duration]float64{0: 300*10*0.010 + 300*(9*0.020+0.5), time.Minute: 9*0.020 + 0.5} {
		l := newTimeline()
		l.config.Window = window
		every(0, 10*time.Minute, 10, func(at time.Duration, i int) {
			took := 10 * milli
			if at >= 5*time.Minute {
				if took = 20 * milli; i%10 == 0 {
					took = 500 * milli
				}
			}
			l.load(at, i, fmt.Sprint("product:", i), took, time.Hour)
			l.send(at+600*milli, i, "GET", fmt.Sprint("product:", i))
		})
		l.inBothViews(t, func(t *testing.T, r *report.Report) {
			p, want := patternNamed(t, r, "product:*"), want
			if window > 0 {
				want *= r.End.Sub(r.WindowStart).Seconds()
			}
			if math.Abs(p.OriginSeconds/want-1) > 0.03 {
				t.Errorf("window of %v: %.1f s in loads of %.3f s, want %.1f s", window, p.OriginSeconds, p.LoadSeconds, want)
			}
		})
	}
}

func TestOriginSecondsOfAStampede(t *testing.T) {
	const key, loads, ttl = "page:7", 100, 5 * second
	spread := func(i int) time.Duration { return time.Duration(i) * milli }
	level := func(int) time.Duration { return 100 * milli }
	for name, c := range map[string]struct{ missed, took func(i int) time.Duration }{
		"level":                {spread, level},
		"varied":               {spread, func(i int) time.Duration { return 100*milli + spread(i*37%loads) }},
		"queued":               {spread, func(i int) time.Duration { return 100*milli + 20*spread(i) }},
		"a crowd, then one":    {func(i int) time.Duration { return spread(i / (loads - 1) * 90) }, level},
		"one, and then others": {func(i int) time.Duration { return spread(min(i, 1) * 90) }, level},
	} {
		t.Run(name, func(t *testing.T) {
			l, want := newTimeline(), 0.0
			l.catalogue(15 * second)
			l.set(second, stranger, key, ttl)
			l.hits(2*second, second+ttl, 100, key)
			for i := range loads {
				l.load(second+ttl+milli+c.missed(i), i, key, c.took(i), time.Hour)
				want += c.took(i).Seconds()
			}
			r := l.play(t, true)
			for of, got := range map[string]float64{"pattern": patternNamed(t, r, "page:*").OriginSeconds, "incident": only(t, r, report.Stampede).OriginSeconds} {
				if math.Abs(got/want-1) > 0.03 {
					t.Errorf("the %s has %.1f s, want %.1f s", of, got, want)
				}
			}
		})
	}
}

func TestOriginSecondsOfAFewDuplicates(t *testing.T) {
	const key, ttl = "page:7", 5 * second
	l := newTimeline()
	l.catalogue(10 * second)
	l.set(second, stranger, key, ttl)
	l.hits(2*second, second+ttl, 100, key)
	for i, took := range []time.Duration{200 * milli, 50 * milli, 150 * milli} {
		l.load(second+ttl+time.Duration(1+10*i)*milli, i, key, took, time.Hour)
	}
	if p := patternNamed(t, l.play(t, true), "page:*"); p.OriginLoads != 3 || math.Abs(p.OriginSeconds-0.4) > 0.01 {
		t.Errorf("%d loads in %.3f s, want 3 in 0.4 s", p.OriginLoads, p.OriginSeconds)
	}
}

func TestWhichQueriesAreUncached(t *testing.T) {
	const reportQuery, orderQuery = "SELECT sum(total) FROM orders WHERE region = ?", "SELECT total FROM orders WHERE id = ?"
	build := func() *timeline {
		l := newTimeline()
		l.loggedCatalogue(2 * time.Minute)
		every(0, 2*time.Minute, 20, func(at time.Duration, i int) {
			l.slowQuery(at, 50, reportQuery, fmt.Sprint("region", i%10), 1, 100*milli)
			l.query(at, 51, orderQuery, fmt.Sprint(100_000+i), 1)
		})
		return l
	}
	uncached := func(r *report.Report) (all []string) {
		for _, q := range r.Queries {
			if q.Uncached {
				all = append(all, q.Query)
			}
		}
		slices.Sort(all)
		return all
	}
	r := build().play(t, true)
	if got := uncached(r); !slices.Equal(got, []string{userQuery, reportQuery, orderQuery}) {
		t.Errorf("uncached: %q", got)
	}
	for _, q := range r.Queries {
		if q.Query == reportQuery && (q.Repeats < 2370 || q.Repeats > 2400-2*10 || math.Abs(q.PerMinute(q.Seconds)-120) > 1) || q.Query == orderQuery && q.Repeats != 0 {
			t.Errorf("%+v", q)
		}
	}

	t.Run("with a log alone", func(t *testing.T) {
		l := build()
		l.lines = nil
		if got := uncached(l.play(t, true)); len(got) > 0 {
			t.Errorf("uncached: %q", got)
		}
	})
	t.Run("behind keys that hide their ids", func(t *testing.T) {
		l := build()
		l.wholeSeconds = true
		every(0, 2*time.Minute, 20, func(at time.Duration, i int) {
			key := fmt.Sprintf("q:%016x", collector.HashLiteral(fmt.Append(nil, i)))
			l.load(at, i, key, 15*milli, time.Hour)
			l.send(at+30*milli, i, "GET", key)
		})
		if got := uncached(l.play(t, true)); slices.Contains(got, orderQuery) {
			t.Errorf("uncached: %q", got)
		}
	})
}
