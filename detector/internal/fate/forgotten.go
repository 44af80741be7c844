package fate

import (
	"math/bits"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
)

const (
	// A key's rank is the number of zeros that its hash begins with. The sample holds those from some rank on.
	rankBits = 5
	maxRank  = 1<<rankBits - 1
	// Deadlines are kept in ticks of about 67 ms, which come round after 13 months.
	tickShift = 26
	// A deadline beyond farthest would pass for one in the past, so it is kept as none.
	farthest = 180 * 24 * time.Hour
	// longGone is how long after its deadline a key may give way to others.
	longGone = 24 * time.Hour
	// mixMemory is the number of sampled keys that stand for the present.
	mixMemory = 16
)

// Forgotten remembers what was known of the keys of one pattern that have lost their state. It holds all of them while there is
// room, and then a sample by hash, so that traffic cannot push one out. The other keys are taken to fare as those do.
type Forgotten struct {
	values    map[entry]packed
	leastRank int
	// mixes has the fates of the sample: by whether the key has been seen since, and whether it was deleted.
	mixes [2][2]mix
}

// entry is the low bits of a key's hash, and its rank.
type entry uint32

func entryOf(hash uint64) entry {
	return entry(hash)<<rankBits | entry(min(bits.LeadingZeros64(hash), maxRank))
}

func (e entry) rank() int { return int(e & maxRank) }

// packed is a Value. Its deadline is rounded down, so that a key which expires is never taken to have gone early.
type packed uint32

const fateMask = 1<<Bits - 1

func pack(v Value) packed {
	if v.Deadline == 0 {
		return packed(v.Fate)
	}
	return max(packed(v.Deadline>>tickShift)<<Bits, 1<<Bits) | packed(v.Fate)
}

func (p packed) value(now eventtime.Time) Value {
	v := Value{Fate: Fate(p & fateMask)}
	if p > fateMask {
		ahead := int32(p&^fateMask-packed(now>>tickShift)<<Bits) >> Bits
		v.Deadline = (now>>tickShift + eventtime.Time(ahead)) << tickShift
	}
	return v
}

// Len returns the number of keys that it holds.
func (f *Forgotten) Len() int { return len(f.values) }

// Samples reports whether it would hold a key.
func (f *Forgotten) Samples(hash uint64) bool { return bits.LeadingZeros64(hash) >= f.leastRank }

// Add takes in a sampled key that is about to be forgotten.
func (f *Forgotten) Add(hash uint64, v Value, now eventtime.Time) {
	e := entryOf(hash)
	if v.Fate.Settled() {
		v.Deadline = now // only to tell its age
	} else if v.Deadline > now.Add(farthest) {
		v = Value{Fate: Kept}
	}
	if f.values == nil {
		f.values = map[entry]packed{}
	}
	f.values[e] = pack(f.completed(e, v, now))
}

// completed adds to what has been seen of a key since it was last forgotten.
func (f *Forgotten) completed(e entry, v Value, now eventtime.Time) Value {
	if before := f.values[e].value(now); v.Fate == Unseen || !v.Decides() && !before.Fate.Settled() && before.Decides() {
		return before
	}
	return v
}

// Settle returns the fate of an absent key.
func (f *Forgotten) Settle(hash uint64, v Value, a Absence) Fate {
	if v.Decides() {
		return v.After(a)
	}
	mix := &f.mixes[index(v.Fate == Held)][index(a.Early == Invalidated)]
	if !f.Samples(hash) {
		return mix.next()
	}
	fate := f.completed(entryOf(hash), v, a.At).After(a)
	mix.add(fate)
	return fate
}

func index(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Flush says that all the keys have been deleted.
func (f *Forgotten) Flush(now eventtime.Time) {
	for e, p := range f.values {
		if v := p.value(now); !v.Fate.Settled() {
			f.values[e] = pack(Value{v.After(Absence{now, Invalidated}), now})
		}
	}
}

// Thin makes room. It drops the keys that are long gone and, unless those are a quarter, half of the rest.
func (f *Forgotten) Thin(now eventtime.Time) {
	const share = 4
	enough := f.Len() - f.Len()/share
	f.keep(func(_ entry, p packed) bool {
		v := p.value(now)
		return v.Deadline == 0 || now.Sub(v.Deadline) < longGone
	})
	if f.Len() >= enough {
		f.leastRank++
		f.keep(func(e entry, _ packed) bool { return e.rank() >= f.leastRank })
	}
}

// keep makes a new map, since one never shrinks.
func (f *Forgotten) keep(wanted func(entry, packed) bool) {
	kept := map[entry]packed{}
	for e, p := range f.values {
		if wanted(e, p) {
			kept[e] = p
		}
	}
	f.values = kept
}

// Absorb takes over the keys of a pattern that has turned out to be part of this one.
func (f *Forgotten) Absorb(from *Forgotten) {
	if from.Len() == 0 {
		return
	}
	if f.values == nil || from.leastRank > f.leastRank {
		f.leastRank = max(f.leastRank, from.leastRank)
		f.keep(func(e entry, _ packed) bool { return e.rank() >= f.leastRank })
	}
	for e, p := range from.values {
		if e.rank() >= f.leastRank {
			f.values[e] = p
		}
	}
}

// mix hands out settled fates in the shares in which it has lately been given them.
type mix struct {
	shares, owed [Lost - New + 1]float32
	given        float32
}

func (m *mix) add(f Fate) {
	m.given = min(m.given+1, mixMemory)
	for i := range m.shares {
		m.shares[i] -= m.shares[i] / m.given
	}
	m.shares[f-New] += 1 / m.given
}

func (m *mix) next() Fate {
	if m.given == 0 {
		return Lost
	}
	most := 0
	for i := range m.owed {
		if m.owed[i] += m.shares[i]; m.owed[i] > m.owed[most] {
			most = i
		}
	}
	m.owed[most]--
	return New + Fate(most)
}
