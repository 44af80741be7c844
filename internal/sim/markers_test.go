package sim

import (
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// learnedScan stores an empty list for each absent id, which only the traffic shows to be a marker.
func learnedScan(w *world) {
	c := w.cache()
	c.useMarkers(markerAtKey)
	c.markerClass = collector.ClassCommon
	c.shop()
	w.play(w.between(10*second, 20*second))
	c.scan(w.number(45, 300))
}

func TestAMarkerIsLearnedInEachViewOfValues(t *testing.T) {
	t.Parallel()
	f := family{"scan/learned-marker", learnedScan}
	for seed := uint64(1); seed < 12; seed += 2 {
		w := f.simulate(seed)
		result := f.grade(w, seed, []View{Stream, Monitor, Capture, Sampled})
		for _, view := range []View{Stream, Monitor, Capture, Sampled} {
			if tally := result.Score.Sum(report.Penetration, view); tally.Reported != 1 || tally.False > 0 || view != Sampled && tally.Exact != tally.Episodes {
				t.Errorf("%s: %+v: %s", view, *tally, result)
			}
		}
	}
}
