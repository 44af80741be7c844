package sim

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// trueCauses splits a cache's loads by the application's own account, and adds up their time.
func (c *cache) trueCauses() (causes report.Causes, seconds float64) {
	for _, l := range c.loads {
		seconds += l.end.Sub(l.start).Seconds()
		switch {
		case l.absent:
			causes.Absent++
		case !l.first:
			causes.Duplicate++
		case l.cause == report.CauseColdStart:
			causes.FirstUse++
		case l.lapsed:
			causes.Expiry++
		case l.cause == report.CauseEviction:
			causes.Eviction++
		default:
			causes.Invalidation++
		}
	}
	return causes, seconds
}

// everyCause plays a cache that is loaded for all reasons at once. It also has writes and deletes that no miss follows.
func everyCause(w *world, evicts, marks bool) *cache {
	c, keys := w.cache(), w.count(1500, 3000)
	c.ttl, c.latency, c.size, c.fill, c.parts = w.scale(20*second, 40*second), w.scale(20*ms, 80*ms), 500, pick(w, bySet, byHash), 1
	c.jitter = c.ttl / 2
	if marks {
		c.useMarkers(markerAtKey)
	}
	if evicts {
		w.maxMemory = keys * c.size / 2
	}
	writer, absent := w.loner(), firstAbsent
	c.browseTail(keys, 300)
	w.traffic(15, func() { w.del(writer, c.entry(w.count(1, keys))) })
	w.traffic(3, func() { c.store(writer, c.entry(w.count(1, keys))) })
	w.traffic(5, func() { absent++; c.read(absent) })
	w.traffic(15, func() {
		id := w.count(1, keys)
		c.read(id)
		w.after(c.latency/4, func() { c.read(id) })
	})
	w.play(60 * second)
	if w.chance(0.5) {
		w.wipe(writer, command{op: collector.OpFlush}, report.CauseFlush)
	}
	w.play(40 * second)
	w.settle()
	w.skipTo(w.now.Add(3 * second))
	w.busyRate = 50_000
	return c
}

func (c *cache) reported(t *testing.T, view View, config detector.Config) report.PatternStats {
	t.Helper()
	r := c.w.feed(view, config).replay(c.w, func(outlook, *report.Report) {})
	requireSums(t, r)
	at := slices.IndexFunc(r.Patterns, func(p report.PatternStats) bool { return strings.Contains(p.Pattern, c.noun) })
	if at < 0 {
		t.Fatalf("%s has no pattern of %s", view, c.noun)
	}
	return r.Patterns[at]
}

func requireSums(t *testing.T, r *report.Report) {
	t.Helper()
	for _, p := range r.Patterns {
		if p.LoadsByCause.Sum() != p.OriginLoads || p.Total.LoadsByCause.Sum() != p.Total.OriginLoads {
			t.Fatalf("the causes do not sum to the loads: %+v", p)
		}
	}
}

func listed(c report.Causes) []uint64 {
	return []uint64{c.FirstUse, c.Expiry, c.Eviction, c.Invalidation, c.Absent, c.Duplicate, c.Unknown}
}

// within reports whether each cause is within a tenth of its truth, or a two-hundredth of all loads.
func within(got, want report.Causes) bool {
	return slices.EqualFunc(listed(got), listed(want), func(got, truth uint64) bool {
		return math.Abs(float64(got)-float64(truth)) <= max(0.1*float64(truth), 0.005*float64(want.Sum()))
	})
}

func TestCausesOfLoads(t *testing.T) {
	for seed := range uint64(6) {
		w, evicts, marks := newWorld(seed, 0), seed%2 == 1, seed%3 > 0
		c := everyCause(w, evicts, marks)
		want, seconds := c.trueCauses()
		for _, view := range Views() {
			p := c.reported(t, view, detector.Config{})
			got := p.LoadsByCause
			if exact := view == Stream || !evicts && (view == Capture || view == Monitor && marks); exact && (!within(got, want) || math.Abs(p.OriginSeconds/seconds-1) > 0.1) {
				t.Errorf("seed %d, %s: got %+v in %.0f s, want %+v in %.0f s", seed, view, got, p.OriginSeconds, want, seconds)
			}
			if !evicts && got.Eviction > 0 {
				t.Errorf("seed %d, %s: %d evictions where there was none", seed, view, got.Eviction)
			}
		}
	}
}

func TestCausesAreCountersInAWindow(t *testing.T) {
	c := everyCause(newWorld(7, 0), true, false)
	f, before := c.w.feed(Stream, detector.Config{Window: 20 * time.Second}), map[string]report.Causes{}
	f.observed = func() {
		r := f.detector.Report()
		requireSums(t, r)
		for _, p := range r.Patterns {
			if !slices.EqualFunc(listed(p.Total.LoadsByCause), listed(before[p.Pattern]), func(now, was uint64) bool { return now >= was }) {
				t.Fatalf("%s fell from %+v to %+v", p.Pattern, before[p.Pattern], p.Total.LoadsByCause)
			}
			before[p.Pattern] = p.Total.LoadsByCause
		}
	}
	p := f.replay(c.w, nil).Patterns[0]
	if want, _ := c.trueCauses(); !within(p.Total.LoadsByCause, want) || p.OriginLoads >= p.Total.OriginLoads {
		t.Errorf("got %+v, want totals of %+v", p, want)
	}
}

func TestABumpedVersionIsAnInvalidation(t *testing.T) {
	for seed := range uint64(4) {
		w := newWorld(seed, 0)
		versionBump(w)
		w.settle()
		for _, window := range []time.Duration{0, time.Minute} {
			r := w.feed(Stream, detector.Config{Window: window}).replay(w, nil)
			requireSums(t, r)
			var got report.Causes
			for _, p := range r.Patterns {
				got = got.Plus(p.LoadsByCause)
			}
			if got.Invalidation < 6*got.FirstUse {
				t.Errorf("seed %d, window of %v: %+v", seed, window, got)
			}
		}
	}
}
