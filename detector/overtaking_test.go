package detector_test

import (
	"testing"
	"time"

	"github.com/drover/drover/report"
)

// Redis writes the replies of one round of its event loop in another order than it ran the commands.
func TestRepliesOutOfOrderHideNoStampede(t *testing.T) {
	const firstFill = 5200 * milli
	for name, stray := range map[string]struct {
		at   time.Duration
		read event
	}{
		"hits before the first fill":  {firstFill - 20*time.Microsecond, getHit},
		"misses after the first fill": {firstFill + 20*time.Microsecond, getMiss},
	} {
		t.Run(name, func(t *testing.T) {
			var p packets
			p.steady(0, 5*second, 300, "page:home", getHit)
			p.herd("page:home", getMiss, func(int) event { return setRow })
			p.add(stray.at, 7, "page:home", stray.read)
			p.add(stray.at, 8, "page:home", stray.read)
			p.steady(firstFill+milli, 7*second, 300, "page:home", getHit)
			if in := only(t, p.play(), report.Stampede); in.OriginLoads != 60 {
				t.Errorf("got %+v", in)
			}
		})
	}
}

func TestReadsWithoutAnOutcomeAreNotTakenForHits(t *testing.T) {
	var p packets
	p.steady(0, 3*second, 100, "product:1", event{})
	p.steady(3*second, 9*second, 100, "product:1", getMiss)
	if incidents := p.play().Incidents; len(incidents) > 0 {
		t.Errorf("a key that never existed gives %+v", incidents)
	}
}
