package detector

import (
	"math"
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
	// waitingSince is the time of the first of the reads counted in waiting. With none, it is when
	// the key was lost.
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
