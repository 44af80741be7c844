package sim

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// pagesAfterRestart plays a scenario with a restart of two seconds at some share of its length, and returns what the second detector announces.
func pagesAfterRestart(t *testing.T, w *world, view View, share float64) (pages []report.Incident) {
	t.Helper()
	first := w.wire[0].time
	stop := first.Add(time.Duration(share * float64(w.now.Sub(first))))
	config := detector.Config{Thresholds: detector.DefaultThresholds(), Window: time.Minute}
	f := w.feed(view, config)
	start := func() {
		if f.sent.Sub(stop) < 2*second {
			return
		}
		config.OnIncident = func(in report.Incident) {
			if in.Open() && !in.Standing {
				pages = append(pages, in)
			}
		}
		f.detector, f.observed = detector.New(config), nil
		f.detector.Observe(&collector.Batch{Node: "sim", State: new(f.tap.state())})
	}
	f.observed = func() {
		memory := f.detector.Memory
		if f.sent < stop || memory() == nil {
			return
		}
		all := func(string) bool { return true }
		parts := map[string][]byte{}
		for name, part := range memory().Parts(detector.Names{Key: all, Pattern: all}) {
			parts[name], _ = part.Encode() // ReadMemory refuses an empty one
		}
		read, err := detector.ReadMemory(parts)
		if err != nil {
			t.Fatal(err)
		}
		f.observed, config.Recall = start, func() *detector.Memory { return read }
	}
	f.replay(w, func(outlook, *report.Report) {})
	return pages
}

func TestARestartPagesOnlyForTrouble(t *testing.T) {
	const scenarios = 60
	found := 0
	for seed := range uint64(scenarios) {
		family, w := simulate(seed)
		for _, view := range Views() {
			pages := pagesAfterRestart(t, w, view, 0.1+float64(seed%7)/10)
			if healthy(seed) && len(pages) > 0 {
				t.Errorf("seed %d %s, %s: %+v", seed, family.name, view, pages)
			} else if view == Stream && len(pages) > 0 {
				found++
			}
		}
	}
	if found < scenarios/4 { // in the rest, the trouble is over by then
		t.Errorf("only %d troubled scenarios paged after the restart", found)
	}
}
