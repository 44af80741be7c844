package detector

import (
	"math"
	"math/bits"
	"time"
)

// presence is what is known of whether a key exists.
type presence uint8

const (
	unknown presence = iota
	present
	gone   // it expired or was removed; the reads since then must have missed
	missed // a read was seen to miss
)

// loss is how a key came to be absent.
type loss uint8

const (
	neverSeen loss = iota
	expired
	deleted
	evicted
	flushed
	rolledOver // its name holds a time slot that has just begun
)

// marks are facts about a key that outlast its current value.
type marks uint8

const (
	wasCached    marks = 1 << iota // it has held a value that was read or loaded
	holdsNull                      // its latest value is a null marker
	holdsFlag                      // its latest value is a bare yes or no, or a lock's token
	wasLoaded                      // its latest value looks like a cache entry: filled, or data with a TTL
	suspected                      // a miss of it waits in the suspect queue
	singleFlight                   // many misses of it have led to one load
	markerUsed                     // its null marker has answered a read
	bookedAbsent                   // a miss of it was taken for an absent id
)

// keyState is what every recently seen key gets: one cache line, and no copy of the key.
type keyState struct {
	hash   uint64
	seenAt instant
	// waitingSince is the time of the first of the reads counted in waiting.
	waitingSince instant
	writtenAt    instant
	// deadline is when the key expires, or expired; zero if unknown.
	deadline instant
	// ttlMillis is the TTL that came with the latest write.
	ttlMillis uint32
	// readers is a Bloom filter of the connections counted in waiting.
	readers uint32
	// waiting counts the reads since the key was last written or went missing. Each of them may
	// yet be followed by a fill.
	waiting uint32
	pattern uint16
	tracked uint16 // position in trackedKeys, or 0
	// heat counts commands and halves about every second, so it lies near the key's rate.
	heat uint16
	// owed counts the misses from before the latest fill that have not been filled themselves.
	owed uint8
	// loadTime is how long the origin took to answer the latest miss.
	loadTime coarseDuration
	presence presence
	loss     loss
	marks    marks
	part     uint8
}

const heatHalfLife = 30 // log2 of nanoseconds

func (k *keyState) heatAt(now instant) uint16 {
	return k.heat >> uint64(now>>heatHalfLife-k.seenAt>>heatHalfLife)
}

func (k *keyState) touch(now instant, weight uint32) {
	k.heat = uint16(min(uint32(k.heatAt(now))+weight, math.MaxUint16))
	k.seenAt = now
}

func (k *keyState) absent() bool       { return k.presence >= gone }
func (k *keyState) missing() bool      { return k.absent() && k.waiting > 0 }
func (k *keyState) has(m marks) bool   { return k.marks&m != 0 }
func (k *keyState) ttl() time.Duration { return time.Duration(k.ttlMillis) * time.Millisecond }

func (k *keyState) setTTL(ttl time.Duration) {
	k.ttlMillis = uint32(min(ttl.Milliseconds(), math.MaxUint32))
}

func readerBit(conn uint32) uint32 { return 1 << (conn >> 27) }

// due reports whether the key went missing because its time was up.
func (l loss) due() bool { return l == expired || l == rolledOver }

// inBulk reports whether the key went missing in a way that can take the whole cache.
func (l loss) inBulk() bool { return l == evicted || l == flushed }

// worth ranks keys for replacement.
func (k *keyState) worth(now instant) int {
	switch {
	case k.tracked != 0:
		return math.MaxInt
	case k.has(suspected) && now.Sub(k.seenAt) < 2*time.Second:
		return busyWorth + int(k.heat)
	}
	return int(k.heatAt(now))
}

const (
	keyPairs       = 1 << 17 // 16 MiB
	fewestKeyPairs = 1 << 13
	pairShift      = 22
	// busyWorth is the worth from which a key is not replaced by one that is seen for the first time.
	busyWorth = 3
)

// keyTable holds the state of recent keys. A key lives in one pair of slots, and replaces the less
// busy key there. So a flood of junk mostly replaces itself.
type keyTable struct {
	pairs [][2]keyState
	// spilled marks the pairs that were too busy for a key, which went to the pair next door.
	spilled *[keyPairs / 64]uint64
	// scratch serves a key that finds no room, for one event.
	scratch keyState
}

func newKeyTable(shares int) keyTable {
	size := max(keyPairs>>bits.Len(uint(max(shares, 1)-1)), fewestKeyPairs)
	t := keyTable{pairs: make([][2]keyState, size), spilled: new([keyPairs / 64]uint64)}
	preferHugePages(t.pairs)
	return t
}

func (t *keyTable) pairOf(hash uint64) uint64 {
	return hash >> pairShift & uint64(len(t.pairs)-1) % keyPairs
}

func (t *keyTable) warm(hash uint64) uint64 {
	pair := &t.pairs[t.pairOf(hash)]
	return pair[0].hash + pair[1].hash
}

func (t *keyTable) find(hash uint64) *keyState {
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
	if t.spilled[at/64]>>(at%64)&1 != 0 {
		for way := range t.pairs[at^1] {
			if k := &t.pairs[at^1][way]; k.hash == hash {
				return k
			}
		}
	}
	return nil
}

func (t *keyTable) victim(at uint64, now instant) (*keyState, int) {
	a, b := &t.pairs[at][0], &t.pairs[at][1]
	worthA, worthB := a.worth(now), b.worth(now)
	if worthB < worthA || worthB == worthA && b.seenAt < a.seenAt {
		return b, worthB
	}
	return a, worthA
}

func (t *keyTable) reset() {
	clear(t.pairs)
	clear(t.spilled[:])
}

// admit returns fresh state for a key that has none.
func (d *Detector) admit(hash uint64) *keyState {
	t, at := &d.keys, d.keys.pairOf(hash)
	k, worth := t.victim(at, d.now)
	if worth >= busyWorth {
		t.spilled[at/64] |= 1 << (at % 64)
		if next, nextWorth := t.victim(at^1, d.now); nextWorth < worth {
			k, worth = next, nextWorth
		}
	}
	if worth >= busyWorth {
		// A newcomer that keeps coming wears the resident down.
		k.heat -= min(k.heat, 1)
		d.dropped.Keys++
		k = &t.scratch
	}
	*k = keyState{hash: hash}
	return k
}
