package model

import (
	"math"
	"math/bits"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

// Presence is what is known of whether a key exists. docs/architecture.md has the table of its changes.
type Presence uint8

// The presences.
const (
	Unknown Presence = iota
	Present
	Gone   // it expired or was removed; the reads since then must have missed
	Missed // a read was seen to miss
)

// Loss is how a key came to be absent.
type Loss uint8

// The losses.
const (
	NeverSeen Loss = iota
	Expired
	Deleted
	Evicted
	Flushed
	RolledOver // its name holds a time slot that has just begun
	Vanished   // nothing says why, and its deadline is not known; most likely it has expired
)

func (l Loss) expired() bool { return l == Expired || l == Vanished }

// due reports whether the key went missing because its time was up.
func (l Loss) due() bool { return l.expired() || l == RolledOver }

// inBulk reports whether the key went missing in a way that can take the whole cache.
func (l Loss) inBulk() bool { return l == Evicted || l == Flushed }

// marks are facts about a key that outlast its current value.
type marks uint8

const (
	wasCached    marks = 1 << iota // it has held a value that was read or loaded
	holdsNull                      // its latest value is a null marker
	holdsFlag                      // its latest value is a bare yes or no, or a lock's token
	wasLoaded                      // its latest value looks like a cache entry: filled, or data with a TTL
	missPending                    // a miss of it is among the pending ones
	singleFlight                   // many misses of it have led to one load
	markerUsed                     // its null marker has answered a read
	bookedAbsent                   // a miss of it was taken for an absent id
)

// Key is what every recently seen key gets: one cache line, and no copy of its name.
type Key struct {
	hash   uint64
	seenAt Time
	// waitingSince is the time of the first of the reads counted in waiting. With none, it is when
	// the key was lost.
	waitingSince Time
	writtenAt    Time
	// deadline is when the key expires, or expired; zero if unknown.
	deadline Time
	// ttl is the one that came with the latest write.
	ttl packedTTL
	// readers holds the connections counted in waiting.
	readers Connections
	// waiting counts the reads since the key was last written or went missing. Each of them may
	// yet be followed by a fill.
	waiting uint32
	pattern uint16
	tracked uint16 // position in trackedKeys, or 0
	// heat counts commands and halves about every second, so it lies near the key's rate.
	heat uint16
	// unfilled counts the misses from before the latest fill that have not been filled themselves.
	unfilled uint8
	// loadTime is how long the origin took to answer the latest miss.
	loadTime coarseDuration
	presence Presence
	// lost holds its Loss and its fate, for lack of room.
	lost  uint8
	marks marks
	part  uint8
}

// Hash identifies the key.
func (k *Key) Hash() uint64 { return k.hash }

// Presence says whether it exists.
func (k *Key) Presence() Presence { return k.presence }

// Absent reports whether it is known not to.
func (k *Key) Absent() bool { return k.presence >= Gone }

// Loss says how it last came to be absent.
func (k *Key) Loss() Loss { return Loss(k.lost >> fate.Bits) }

func (k *Key) fate() fate.Fate     { return fate.Fate(k.lost % (1 << fate.Bits)) }
func (k *Key) setLoss(l Loss)      { k.lost = uint8(l)<<fate.Bits | uint8(k.fate()) }
func (k *Key) setFate(f fate.Fate) { k.lost = uint8(k.Loss())<<fate.Bits | uint8(f) }

// Waiting returns the number of reads since it was last written or went missing.
func (k *Key) Waiting() uint32 { return k.waiting }

// WaitingSince returns the time of the first of those.
func (k *Key) WaitingSince() Time { return k.waitingSince }

// Readers returns a number of connections that those reads surely came from.
func (k *Key) Readers() int { return k.readers.AtLeast() }

// SeenAt returns the time of its latest event.
func (k *Key) SeenAt() Time { return k.seenAt }

// WrittenAt returns the time of its latest write, or zero if none was seen.
func (k *Key) WrittenAt() Time { return k.writtenAt }

// Deadline returns when it expires, or zero if that is not known.
func (k *Key) Deadline() Time { return k.deadline }

// TTL returns the one that came with its latest write.
func (k *Key) TTL() time.Duration { return k.ttl.duration() }

// HoldsData reports whether nothing shows that its value is a marker, a flag or a lock.
func (k *Key) HoldsData() bool { return !k.has(holdsNull | holdsFlag) }

// HoldsMarker reports whether its value is a null marker.
func (k *Key) HoldsMarker() bool { return k.has(holdsNull) }

// SingleFlight reports whether many misses of it have led to one load.
func (k *Key) SingleFlight() bool { return k.has(singleFlight) }

func (k *Key) missing() bool    { return k.Absent() && k.waiting > 0 }
func (k *Key) has(m marks) bool { return k.marks&m != 0 }

// lapsed reports whether its deadline has passed, and it has yet to be taken for absent.
func (k *Key) lapsed(now Time) bool { return k.deadline != 0 && now >= k.deadline && !k.Absent() }

// mayNotExist reports whether nothing shows that the origin has the key's id, or that a marker covers it.
func (k *Key) mayNotExist() bool { return !k.has(wasCached | markerUsed) }

func (k *Key) setTTL(ttl time.Duration) { k.ttl = packTTL(ttl) }

// markWritten records that the key is there, and that nobody waits for it.
func (k *Key) markWritten(now Time) {
	k.presence, k.writtenAt, k.waiting, k.readers = Present, now, 0, 0
	k.setFate(fate.Held)
}

func (k *Key) addReader(e *collector.Event) {
	k.waiting += e.Weight
	k.readers.add(e.Conn)
}

const heatHalfLife = 30 // log2 of nanoseconds

func (k *Key) heatAt(now Time) uint16 {
	return k.heat >> uint64(now>>heatHalfLife-k.seenAt>>heatHalfLife)
}

func (k *Key) touch(now Time, weight uint32) {
	k.heat = uint16(min(uint32(k.heatAt(now))+weight, math.MaxUint16))
	k.seenAt = now
}

// keptForFill is how long a key that has missed is kept from being replaced, so that its fill finds it.
const keptForFill = 2 * time.Second

// worth ranks keys for replacement.
func (k *Key) worth(now Time) int {
	switch {
	case k.tracked != 0:
		return math.MaxInt
	case k.has(missPending) && now.Sub(k.seenAt) < keptForFill:
		return busyWorth + int(k.heat)
	}
	return int(k.heatAt(now))
}

// Connections is a Bloom filter of client connections.
type Connections uint32

// connectionShift leaves the five top bits of a connection's id, which choose its bit.
const connectionShift = 27

func only(conn uint32) Connections { return 1 << (conn >> connectionShift) }

func (c *Connections) add(conn uint32)      { *c |= only(conn) }
func (c *Connections) has(conn uint32) bool { return *c&only(conn) != 0 }

// AtLeast returns a number of connections that it holds for sure.
func (c *Connections) AtLeast() int { return bits.OnesCount32(uint32(*c)) }

// coarseDuration holds a duration from 0.1 ms to a minute in one byte, to within 3%.
type coarseDuration uint8

const (
	coarseUnit  = 100 * time.Microsecond
	coarseSteps = 13 // to each doubling
	// firstStep rounds, and leaves zero to mean unknown.
	firstStep = 1.5
)

func coarsen(d time.Duration) coarseDuration {
	return coarseDuration(min(firstStep+coarseSteps*math.Log2(float64(max(d, coarseUnit))/float64(coarseUnit)), math.MaxUint8))
}

func (c coarseDuration) duration() time.Duration {
	if c == 0 {
		return 0
	}
	return time.Duration(float64(coarseUnit) * math.Exp2(float64(c-1)/coarseSteps))
}
