package model

import (
	"cmp"
	"math/bits"
)

const (
	keyPairs       = 1 << 17 // 16 MiB
	fewestKeyPairs = 1 << 13
	// pairShift skips the bits of a hash that other tables sample by.
	pairShift = 22
	wordBits  = 64
	// pairsPerFewKey says when the slots are made: at one key for this many pairs.
	pairsPerFewKey = 16
	// busyWorth is the worth from which a key is not replaced by one that is seen for the first time.
	busyWorth = 3
)

// keyTable holds the state of recent keys. A key lives in one pair of slots, and replaces the less
// busy key there. So a flood of junk mostly replaces itself.
type keyTable struct {
	// few holds the keys until there are enough to be worth the slots, which a quiet cache never needs.
	few   []*Key
	index map[uint64]*Key

	size  int
	pairs [][2]Key
	// spilled marks the pairs that were too busy for a key, which went to the pair next door.
	spilled *[keyPairs / wordBits]uint64
	// scratch serves a key that finds no room, for one event.
	scratch Key
	// forgotten is at least the number of keys that the patterns remember for it.
	forgotten int
}

func newKeyTable(shares int) keyTable {
	return keyTable{size: max(keyPairs>>bits.Len(uint(max(shares, 1)-1)), fewestKeyPairs), index: map[uint64]*Key{}}
}

// growKeys makes the slots once they are needed. It moves keys, so it runs only between batches.
func (m *Model) growKeys() {
	t := &m.keys
	if len(t.few) < t.size/pairsPerFewKey {
		return
	}
	few := t.few
	t.few, t.index = nil, nil
	t.pairs, t.spilled = make([][2]Key, t.size), new([keyPairs / wordBits]uint64)
	preferHugePages(t.pairs)
	for _, k := range few {
		*m.admit(k.hash) = *k
	}
	// A key that has found no slot keeps its old state for as long as that is referred to.
	for _, tracked := range m.tracked.all[1:] {
		if k := tracked.Key; k != nil {
			tracked.Key = cmp.Or(t.find(k.hash), k)
		}
	}
	for i := range m.pending.misses {
		miss := &m.pending.misses[i]
		miss.key = cmp.Or(t.find(miss.Hash), miss.key)
	}
}

func (t *keyTable) pairOf(hash uint64) uint64 {
	return hash >> pairShift & uint64(len(t.pairs)-1) % keyPairs
}

func (t *keyTable) find(hash uint64) *Key {
	if t.pairs == nil {
		return t.index[hash]
	}
	at := t.pairOf(hash)
	pair := &t.pairs[at]
	// Choosing by arithmetic spares a branch that no processor can predict.
	way := 0
	if pair[1].hash == hash {
		way = 1
	}
	if k := &pair[way&1]; k.hash == hash {
		return k
	}
	if t.spilled[at/wordBits]>>(at%wordBits)&1 != 0 {
		for way := range t.pairs[at^1] {
			if k := &t.pairs[at^1][way]; k.hash == hash {
				return k
			}
		}
	}
	return nil
}

func (t *keyTable) victim(at uint64, now Time) (*Key, int) {
	a, b := &t.pairs[at][0], &t.pairs[at][1]
	worthA, worthB := a.worth(now), b.worth(now)
	if worthB < worthA || worthB == worthA && b.seenAt < a.seenAt {
		return b, worthB
	}
	return a, worthA
}

func (t *keyTable) reset() {
	t.few = nil
	clear(t.index)
	if t.pairs != nil {
		clear(t.pairs)
		clear(t.spilled[:])
	}
}

// admit returns fresh state for a key that has none.
func (m *Model) admit(hash uint64) *Key {
	t := &m.keys
	if t.pairs == nil {
		k := &Key{hash: hash}
		t.few, t.index[hash] = append(t.few, k), k
		return k
	}
	at := t.pairOf(hash)
	k, worth := t.victim(at, m.Now)
	if worth >= busyWorth {
		t.spilled[at/wordBits] |= 1 << (at % wordBits)
		if next, nextWorth := t.victim(at^1, m.Now); nextWorth < worth {
			k, worth = next, nextWorth
		}
	}
	if worth >= busyWorth {
		// A newcomer that keeps coming wears the resident down.
		k.heat -= min(k.heat, 1)
		m.dropped.Keys++
		k = &t.scratch
	}
	m.forget(k)
	*k = Key{hash: hash}
	return k
}
