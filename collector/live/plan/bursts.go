package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	burstSlots = 1 << 14
	maxBursts  = 16
	// A run of misses ends with a pause of runGap. It is a burst if it is dense and still young.
	runGap      = 2 * time.Second
	youngRun    = time.Second
	burstMisses = 10
	// A key that was not reported as removed may be one of many that miss all day, so it takes more
	// unless there is budget to spare.
	unprovenBurstMisses = 24
)

// missRun is the recent misses of one key.
type missRun struct {
	hash        uint64
	first, last collector.Time
	misses      uint32
	removed     bool
	burst       *burst
}

// burstTable finds the keys whose misses come in a burst, from notifications alone.
type burstTable struct {
	runs   *[burstSlots]missRun
	bursts []*burst
}

// note takes in a notification, and reports whether a burst begins with it.
func (t *burstTable) note(e *collector.Event, now time.Time, means means) bool {
	if t.runs == nil {
		t.runs = new([burstSlots]missRun)
	}
	r, at := &t.runs[e.Hash%burstSlots], collector.TimeOf(now)
	fresh := at.Sub(r.last) < runGap
	if r.hash != e.Hash && fresh && r.misses > 1 && e.Outcome == collector.Miss {
		r.misses-- // a newcomer must wear the resident down
		return false
	}
	if e.Outcome != collector.Miss {
		if r.hash == e.Hash || r.burst == nil || !fresh {
			*r = missRun{hash: e.Hash, last: at, removed: true}
		}
		return false
	}
	if lostAgain := r.hash == e.Hash && r.burst != nil && r.burst.wasFilledBefore(now); lostAgain || r.hash != e.Hash || !fresh {
		*r = missRun{hash: e.Hash, removed: lostAgain}
	}
	if r.misses++; r.misses == 1 {
		r.first = at
	}
	r.last = at

	if r.burst != nil {
		r.burst.noteMiss(now)
		return false
	}
	needed := uint32(unprovenBurstMisses)
	if r.removed || means.spare > 0 {
		needed = burstMisses
	}
	if r.misses < needed || !r.removed && at.Sub(r.first) > youngRun || len(t.bursts) == maxBursts {
		return false
	}
	r.burst = &burst{hash: e.Hash, first: now.Add(-at.Sub(r.first)), last: now, misses: r.misses}
	t.bursts = append(t.bursts, r.burst)
	return true
}

// of returns the latest burst of a key, or nil.
func (t *burstTable) of(hash uint64) *burst {
	for _, b := range slices.Backward(t.bursts) {
		if b.hash == hash {
			return b
		}
	}
	return nil
}

// noteSeenTo says that a window has been open until now.
func (t *burstTable) noteSeenTo(now time.Time) {
	for _, b := range t.bursts {
		b.seenTo = now
	}
}

// want reports whether a window should be open for the next step, or else when to ask again.
func (t *burstTable) want(now time.Time, means means) (open bool, again time.Time) {
	again = now.Add(time.Hour)
	t.bursts = slices.DeleteFunc(t.bursts, func(b *burst) bool { return b.isOver(now) })
	for _, b := range t.bursts {
		if due := b.nextStep(now, means); !due.After(now) {
			open = true
		} else if due.Before(again) {
			again = due
		}
	}
	return open, again
}
