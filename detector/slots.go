package detector

import (
	"time"

	"github.com/drover/drover/detector/timeslot"
)

// turnWindow is how soon after a slot turns its keys must first miss for the turn to be the cause.
const turnWindow = timeslot.Skew + time.Second

// slotState learns whether a pattern's keys hold a time slot, from a sample of its new keys.
type slotState struct {
	current timeslot.Slot
	// period is zero until the slot has been seen to turn.
	period     time.Duration
	turnedAt   instant
	nextSample instant
	// votes rises with each sample that holds the current slot, and falls with each that does not.
	votes int
	// keys counts the keys of the current slot, and lastKeys those of the one before.
	keys, lastKeys uint64
}

func (s *slotState) known() bool { return s.votes > 0 || s.period > 0 }

// noteKey looks at a key that is seen for the first time. It reports whether the key is new because
// the slot has just turned.
func (s *slotState) noteKey(key []byte, now instant) bool {
	if now >= s.nextSample {
		s.sample(key, now)
	}
	if !s.known() {
		return false
	}
	s.keys++
	return s.turnedAt != 0 && now.Sub(s.turnedAt) < min(s.period/2, maxWave)
}

func (s *slotState) sample(key []byte, now instant) {
	const mostVotes = 8
	slot, found := timeslot.Find(key, now.UTC())
	if !found {
		s.votes = max(s.votes-1, -mostVotes/2)
		if s.nextSample = now.Add(step / 8); !s.known() {
			s.nextSample = now.Add(time.Duration(1-s.votes) * step / 2)
		}
		return
	}
	s.nextSample = now.Add(step / 32)
	if gone := slot.Named.Sub(s.current.Named); gone > 0 {
		if s.known() {
			s.period, s.turnedAt = gcd(gone, s.period), now
			if slot.Exact {
				s.period = slot.Unit
			}
		}
		s.current, s.lastKeys, s.keys = slot, s.keys, 0
	}
	s.votes = min(max(s.votes, -1)+1, mostVotes)
}

// nextTurn returns when the current slot ends, and its length.
func (s *slotState) nextTurn(now instant) (at instant, period time.Duration, ok bool) {
	if !s.known() {
		return 0, 0, false
	}
	period, ok = s.period, true
	if period == 0 {
		period, ok = s.current.Period(now.UTC())
	}
	at = instant(s.current.Start.Add(period).UnixNano())
	return at, period, ok && at > now
}

// gcd allows for slots in which nothing was read.
func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// slotBeganAt reports whether key holds a time slot that began at about the given time.
func slotBeganAt(key string, at instant) bool {
	slot, found := timeslot.Find([]byte(key), at.UTC())
	return found && at.UTC().Sub(slot.Start) < turnWindow
}
