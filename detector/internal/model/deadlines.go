package model

import (
	"cmp"
	"slices"
	"time"
)

const (
	// MaxDeadlines is the size of a pattern's sample. It takes twice as many keys below sparse, and half as many above crowded.
	MaxDeadlines    = 512
	sparse, crowded = MaxDeadlines / 8, MaxDeadlines * 7 / 8
	longestMask     = 1 << 30
	// LapseMemory is how long a deadline is remembered after it has passed.
	LapseMemory = 30 * time.Second
)

// Deadline is when a key expires.
type Deadline struct {
	hash uint64
	At   Time
	ttl  packedTTL
	// Weight is the number of keys that this one stands for.
	Weight uint32
}

// NewDeadline returns that of one key.
func NewDeadline(hash uint64, at Time, ttl time.Duration) Deadline {
	return Deadline{hash: hash, At: at, ttl: max(packTTL(ttl), 1), Weight: 1}
}

// ByDeadline puts the earliest first.
func ByDeadline(a, b Deadline) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.hash, b.hash))
}

// TTL returns the one that the key was written with.
func (e Deadline) TTL() time.Duration { return e.ttl.duration() }

// WrittenAt returns when that was.
func (e Deadline) WrittenAt() Time { return e.At.Add(-e.TTL()) }

// ReadWithin reports whether the key of a deadline has been read lately, and since it was written.
func (m *Model) ReadWithin(e Deadline, span time.Duration) bool {
	k := m.keys.find(e.hash)
	return k != nil && k.waiting > 0 && m.Now.Sub(k.seenAt) <= span
}

// Deadlines is a sample of a pattern's deadlines. Expiry events come minutes late for keys that
// nobody reads, so waves are found from the TTLs in writes. Sampling by hash means that a sampled
// key's rewrite or removal is sampled too.
type Deadlines struct {
	// A key is sampled if its hash has none of mask's bits.
	mask uint64
	// byKey is sorted by hash. A map would take three times the memory, in each of hundreds of patterns.
	byKey []Deadline
	// lapsed holds recent deadlines whose keys have been written again.
	lapsed []Deadline
	// recalled is true if some are from an earlier run, so that their keys do not know of them.
	recalled bool
}

func (s *Deadlines) set(hash uint64, at Time, ttl time.Duration, now Time) {
	if hash&s.mask != 0 {
		return
	}
	fresh := NewDeadline(hash, at, ttl)
	fresh.Weight = uint32(s.mask + 1)
	i, found := s.find(hash)
	if found {
		s.keepIfLapsed(s.byKey[i], now)
		s.byKey[i] = fresh
	} else if s.byKey = slices.Insert(s.byKey, i, fresh); len(s.byKey) == MaxDeadlines {
		s.prune(now)
	}
}

func (s *Deadlines) find(hash uint64) (i int, found bool) {
	return slices.BinarySearchFunc(s.byKey, hash, func(e Deadline, hash uint64) int { return cmp.Compare(e.hash, hash) })
}

func (s *Deadlines) remove(hash uint64, now Time) {
	if hash&s.mask != 0 {
		return
	}
	if i, found := s.find(hash); found {
		s.keepIfLapsed(s.byKey[i], now)
		s.byKey = slices.Delete(s.byKey, i, i+1)
	}
}

func (s *Deadlines) keepIfLapsed(e Deadline, now Time) {
	if e.At > now || now.Sub(e.At) > LapseMemory {
		return
	}
	if len(s.lapsed) == 2*MaxDeadlines {
		s.lapsed = slices.Delete(s.lapsed, 0, MaxDeadlines)
	}
	s.lapsed = append(s.lapsed, e)
}

// prune drops old deadlines, and fits the sampling rate to the number that are left.
func (s *Deadlines) prune(now Time) {
	old := func(e Deadline) bool { return now.Sub(e.At) > LapseMemory }
	s.lapsed, s.byKey = slices.DeleteFunc(s.lapsed, old), slices.DeleteFunc(s.byKey, old)
	if len(s.byKey) < sparse {
		s.mask >>= 1
	}
	for len(s.byKey) > crowded && s.mask < longestMask {
		s.mask = s.mask<<1 | 1
		s.byKey = slices.DeleteFunc(s.byKey, func(e Deadline) bool { return e.hash&s.mask != 0 })
		for i := range s.byKey {
			s.byKey[i].Weight = max(s.byKey[i].Weight, uint32(s.mask+1))
		}
	}
}

// RecentDeadlines returns a pattern's deadlines that are to come or have lately passed, earliest first.
func (m *Model) RecentDeadlines(p *Pattern) []Deadline {
	p.Deadlines.prune(m.Now)
	return p.Deadlines.Sorted()
}

// Len returns the number of keys in the sample.
func (s *Deadlines) Len() int { return len(s.byKey) }

// Sorted returns all deadlines, earliest first.
func (s *Deadlines) Sorted() []Deadline {
	all := slices.Concat(s.lapsed, s.byKey)
	slices.SortFunc(all, ByDeadline)
	return all
}
