package model

import (
	"cmp"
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
	// suspect is true when the time in the keys may be that of a version. Then only a regular turn shows it to be a slot.
	suspect bool
	// sampledAt is the time of the latest sample, and lackedAt that of the first with no slot.
	sampledAt, lackedAt Time
	// keys counts the keys of the current slot, and lastKeys those of the one before.
	keys, lastKeys uint64
}

// Known reports whether they do.
func (s *Slots) Known() bool { return s.votes > 0 && !s.suspect || s.period > 0 }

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
		s.sampledAt = now
	}
	if !s.Known() {
		return false
	}
	s.keys++
	return s.turnedAt != 0 && now.Sub(s.turnedAt) < min(s.period/2, longestTurn)
}

func (s *Slots) sample(key []byte, now Time) {
	slot, found := timeslot.Find(key, now.UTC())
	if (!found || slot.Named.Equal(s.current.Named)) && s.period > 0 && s.outlived(s.period, now) && (found || s.votes < 0) {
		s.period, s.turnedAt, s.suspect = 0, 0, true
	}
	if !found {
		s.votes, s.lackedAt = max(s.votes-1, -mostVotes/2), cmp.Or(s.lackedAt, now)
		if s.nextSample = now.Add(doubtEvery); !s.Known() {
			s.nextSample = now.Add(time.Duration(1-s.votes) * step / 2)
		}
		return
	}
	s.nextSample = now.Add(sampleEvery)
	if slot.Named.After(s.current.Named) {
		s.turn(slot, now)
		s.current, s.lastKeys, s.keys = slot, s.keys, 0
	}
	s.votes = min(max(s.votes, -1)+1, mostVotes)
}

// turn judges a change to a new slot. Real ones follow each other without a gap, and begin at multiples of their period.
func (s *Slots) turn(to timeslot.Slot, now Time) {
	if s.votes <= 0 && s.period == 0 && (!s.suspect || s.votes < 0) {
		s.suspect = s.votes < 0 && s.lackedAt.UTC().Before(to.Start.Add(timeslot.Skew))
		return
	}
	passed := to.Named.Sub(s.current.Named)
	period := gcd(gcd(passed, s.period), time.Duration(to.Named.UnixNano()))
	if to.Exact {
		period = to.Unit
	}
	if s.suspect = s.outlived(period, s.sampledAt) || s.period == 0 && s.suspect && passed != period; s.suspect {
		s.period, s.turnedAt = 0, 0
	} else {
		s.period, s.turnedAt = period, now
	}
}

// outlived reports whether the current slot, if it has such a period, was long over at some time.
func (s *Slots) outlived(period time.Duration, at Time) bool {
	return at.UTC().Sub(s.current.Start) > 2*period+timeslot.Skew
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

// BeganAt reports whether a key of the pattern holds a time slot that began at about the given time.
func (s *Slots) BeganAt(key string, at Time) bool {
	slot, found := timeslot.Find([]byte(key), at.UTC())
	return found && !s.suspect && at.UTC().Sub(slot.Start) < TurnWindow
}
