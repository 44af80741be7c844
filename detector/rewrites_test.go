package detector_test

import (
	"testing"
	"time"
)

func TestSlowRewritesAfterMissesAreNoStampede(t *testing.T) {
	l := newTimeline()
	every(0, 9*second, 2, func(at time.Duration, i int) { l.miss(at, i%3, "session:ann") })
	for at := 9 * second; at < 3*time.Minute; at += 10 * second {
		l.set(at, 1, "session:ann", 30*time.Minute)
	}
	quiet(t, l.play(t, true))
}
