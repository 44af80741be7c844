package model

import (
	"time"

	"github.com/drover/drover/detector/timeslot"
)

const (
	// TurnWindow is how soon after a slot turns its keys must first miss for the turn to be the cause.
	TurnWindow = timeslot.Skew + time.Second
	// longestTurn is how long after that new keys are still put down to it.
	longestTurn = 45 * time.Second
	// Finding a slot is slow, so a new key is looked at only once in sampleEvery while they hold one, and once in doubtEvery after one that
	// does not.
	sampleEvery, doubtEvery = step / 32, step / 8
	mostVotes               = 8
)

// Slots learns whether a pattern's keys hold a time slot, from a sample of its new keys.
type Slots struct {
	current timeslot.Slot
	// period is zero until the slot has been seen to turn.
	period     time.Duration
	turnedAt   Time
	nextSample Time
	// votes rises with each sample that holds the current slot, and falls with each that does not.
	votes int
	// keys counts the keys of the current slot, and lastKeys those of the one before.
	keys, lastKeys uint64
}

// Known reports whether they do.
func (s *Slots) Known() bool { return s.votes > 0 || s.period > 0 }

// Current returns the slot that the keys hold now.
func (s *Slots) Current() timeslot.Slot { return s.current }

// TurnedAt returns when it began, or zero if that was not seen.
func (s *Slots) TurnedAt() Time { return s.turnedAt }

// Keys returns the number of keys in one slot.
func (s *Slots) Keys() uint64 { return max(s.keys, s.lastKeys) }

// noteKey looks at a key that is seen for the first time. It reports whether the key is new because
// the slot has just turned.
func (s *Slots) noteKey(key []byte, now Time) bool {
	if now >= s.nextSample {
		s.sample(key, now)
	}
	if !s.Known() {
		return false
	}
	s.keys++
	return s.turnedAt != 0 && now.Sub(s.turnedAt) < min(s.period/2, longestTurn)
}

func (s *Slots) sample(key []byte, now Time) {
	slot, found := timeslot.Find(key, now.UTC())
	if !found {
		s.votes = max(s.votes-1, -mostVotes/2)
		if s.nextSample = now.Add(doubtEvery); !s.Known() {
			s.nextSample = now.Add(time.Duration(1-s.votes) * step / 2)
		}
		return
	}
	s.nextSample = now.Add(sampleEvery)
	if passed := slot.Named.Sub(s.current.Named); passed > 0 {
		if s.Known() {
			s.period, s.turnedAt = gcd(passed, s.period), now
			if slot.Exact {
				s.period = slot.Unit
			}
		}
		s.current, s.lastKeys, s.keys = slot, s.keys, 0
	}
	s.votes = min(max(s.votes, -1)+1, mostVotes)
}

// NextTurn returns when the current slot ends, and its length.
func (s *Slots) NextTurn(now Time) (at Time, period time.Duration, ok bool) {
	if !s.Known() {
		return 0, 0, false
	}
	period, ok = s.period, true
	if period == 0 {
		period, ok = s.current.Period(now.UTC())
	}
	at = Time(s.current.Start.Add(period).UnixNano())
	return at, period, ok && at > now
}

// gcd allows for slots in which nothing was read.
func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// SlotBeganAt reports whether key holds a time slot that began at about the given time.
func SlotBeganAt(key string, at Time) bool {
	slot, found := timeslot.Find([]byte(key), at.UTC())
	return found && at.UTC().Sub(slot.Start) < TurnWindow
}
