package model

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// About hitsEachSecond of all hits are looked at, and one in leastStride at most.
	hitsEachSecond, leastStride = 2000, 3
	// A pattern's clients are followed for followFor after a judge last asked.
	followFor = 30 * time.Second
	// A key with more than mostNumbers runs of digits holds a hash, not a number.
	mostNumbers = 5
	// A number of fewer than idDigits is a page, a size or the like, if the key has a longer one.
	idDigits = 4
)

// Glimpse is a little evidence of who asks a pattern for what.
type Glimpse struct {
	Pattern *Pattern
	What    Glimpsed
	// Host is empty if it is not known, and Number is zero if the key has none.
	Host   string
	Number uint64
	// Weight is the number of reads that a hit stands for.
	Weight uint32
}

// Glimpsed is what a Glimpse is of. All but hits are from sampled servers, and of ids that may not exist.
type Glimpsed uint8

// The things glimpsed.
const (
	SomeHit      Glimpsed = iota // one of a sample of the hits
	NotifiedMiss                 // every miss is one
	WindowMiss                   // a miss in a window
	WindowFill                   // a fill in a window, or a marker that has answered a miss
)

// hitSampler picks the hits that are glimpsed. It works on whole batches, so that the others cost nothing.
type hitSampler struct {
	until        Time
	stride, next int
	// random varies the stride, so that it keeps in step with no application's round of commands.
	random rand.PCG
	// events is the model's count when the stride was last set.
	events uint64
}

// FollowClients asks for glimpses of a pattern's hits, and for the numbers in its keys, for a while.
func (m *Model) FollowClients(p *Pattern) {
	p.followedUntil = m.Now.Add(followFor)
	m.hits.until = p.followedUntil
}

// pace is for once a second.
func (s *hitSampler) pace(events uint64) {
	s.stride, s.events = max(int((events-s.events)/hitsEachSecond), leastStride), events
}

func (m *Model) glimpseHits(events []collector.Event) {
	s := &m.hits
	if m.Now > s.until {
		return
	}
	stride := max(s.stride, leastStride)
	for ; s.next < len(events); s.next += 1 + int(s.random.Uint64()%uint64(2*stride-1)) {
		e := &events[s.next]
		if e.Outcome == collector.Miss || !e.Op.IsRead() || e.Weight == 0 {
			continue
		}
		k := m.keys.find(e.Hash)
		if k == nil || e.Outcome == collector.Unknown && !k.seemsToHoldData() {
			continue
		}
		if p := m.patterns.all[k.pattern]; p.followedUntil >= m.Now {
			m.Glimpsed.Send(Glimpse{Pattern: p, What: SomeHit, Host: m.hostOf(e), Weight: e.Weight * uint32(stride)})
		}
	}
	s.next -= len(events)
}

// seemsToHoldData stands in for a hit where outcomes are not seen. A key that has been read only once may be waiting for its marker.
func (k *Key) seemsToHoldData() bool {
	return !k.has(holdsNull) && (k.presence == Present || k.presence == Unknown && k.waiting > 1)
}

func (m *Model) glimpse(what Glimpsed, p *Pattern, e *collector.Event) {
	m.Glimpsed.Send(Glimpse{Pattern: p, What: what, Host: m.hostOf(e), Number: numberIn(m.batch.Key(e))})
}

// numberIn returns a number that moves with a key's id: the sum of its long numbers, as the others among them stay the same while
// ids are walked through. Without one, it is the last of the longest.
func numberIn(key []byte) uint64 {
	const base = 10
	var number, longest, sum uint64
	var digits, most, numbers int
	for i := 0; i <= len(key); i++ {
		if i < len(key) && key[i]-'0' < base {
			number, digits = base*number+uint64(key[i]-'0'), digits+1
			continue
		}
		if digits == 0 {
			continue
		}
		if numbers++; numbers > mostNumbers {
			return 0
		}
		if digits >= most {
			longest, most = number, digits
		}
		if digits >= idDigits {
			sum += number
		}
		number, digits = 0, 0
	}
	return cmp.Or(sum, longest)
}
