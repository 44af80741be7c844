package avalanche

import "time"

const (
	// An avalanche ends after longest at the latest: by then its loads are the new usual.
	longest = 10 * time.Minute
	// It is over after calmFor below calmFactor times the usual loads plus calmMargin, which chance does not pass. Rare keys are reloaded for
	// minutes, so a fiftieth of the peak is calm too. In a quiet cache the margin is a twentieth of the peak at most.
	calmFor, calmFactor, calmMargin, peakShare, marginShare = 2 * time.Second, 1.5, 5, 50, 20
	// Loads that have halved and then rise againFactor times are those of another loss.
	againFactor = 3
)

// ebb follows an avalanche's loads a second as they die down.
type ebb struct {
	calm time.Duration
	// trough is the least since the first crest.
	peak, crest, trough, lately float64
}

// follow is for each step, and reports whether the loads are over.
func (e *ebb) follow(lately, usual float64) (over bool) {
	e.lately, e.peak, e.trough = lately, max(e.peak, lately), min(e.trough, lately)
	if lately > e.crest && !e.hasHalved() {
		e.crest, e.trough = lately, lately
	}
	if e.calm += step; lately > max(calmFactor*usual+min(calmMargin, e.peak/marginShare), e.peak/peakShare) {
		e.calm = 0
	}
	return e.calm >= calmFor
}

func (e *ebb) hasHalved() bool { return 2*e.trough < e.crest }

// risesAgain reports whether so many more keys are being loaded than at the lowest.
func (e *ebb) risesAgain(keys float64) bool {
	return e.hasHalved() && e.lately >= againFactor*e.trough+keys
}
