package whatif

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// A world is the cache as it would be after one change. The first ones have other TTLs, and the rest other sizes.
const (
	ttlWorlds  = 5
	ownTTL     = 2 // the world in which nothing has changed, which shows how far the sample is off
	sizeWorlds = len(report.MemoryFactors)
	worlds     = ttlWorlds + sizeWorlds
)

// factors are what the worlds multiply a TTL by.
var factors = [ttlWorlds]float64{0.25, 0.5, 1, 2, 4}

// millis is a span, or a time since the replay began. As a deadline, zero says that the key is absent.
type millis uint32

const (
	never  millis = math.MaxUint32
	second millis = 1000
)

func millisOf(d time.Duration) millis {
	return millis(min(max(d.Milliseconds(), 0), int64(never-1)))
}

// lifeOf converts a command's TTL, in which zero means none.
func lifeOf(ttl time.Duration) millis {
	if ttl == 0 {
		return never
	}
	return max(millisOf(ttl), 1)
}

func (t millis) plus(d millis) millis  { return millis(min(uint64(t)+uint64(d), uint64(never))) }
func (t millis) minus(d millis) millis { return t - min(t, d) }
func (t millis) seconds() float64      { return float64(t) / float64(second) }

func (t millis) times(f float64) millis {
	if t == never {
		return never
	}
	return millis(min(float64(t)*f+0.5, float64(never-1))) //nolint:mnd // rounds
}

// facts are what is known of a key.
type facts uint16

const (
	known      facts = 1 << iota // it has been seen written, found or removed, so a read with no outcome can be judged
	inherited                    // its value was written unseen, so its deadline is only the latest that it can be
	undated                      // it was found before its pattern had shown a TTL, and has yet to enter the worlds of other TTLs
	supposed                     // the worlds of other sizes have taken it to be there, though its reads have no outcome
	readFirst                    // the first that was seen of it was a read
	isData                       // its value is no marker, flag or lock
	ownLife                      // its value is a marker with a TTL of its own, which a change would leave alone
	wasRead                      // its value has been read, or used in some other way
	wasFilled                    // its latest write was a fill
	wasEvicted                   // the server has evicted it, and it has not missed since
	wasExpired                   // the same for an expiry
	measured                     // its size is the server's own figure
	wasSlow                      // it was not wanted for a long while after its last expiry
)

// key is one key of the sample. The fields that a hit in all worlds needs come first.
type key struct {
	hash uint64
	// next is the place of the next key in its bucket.
	next, place uint16
	pattern     model.Handle[model.Pattern]
	// soonest is a time before which it is surely present in all worlds.
	soonest millis
	// first and used are the times of its first and latest use, and idle the pause before the latest read.
	first, used, idle millis
	reads             uint32
	facts             facts
	// waiting counts the reads that may yet be followed by a fill.
	waiting uint16

	// weight is the number of keys that it stands for.
	weight float32
	// size is the memory that it takes.
	size uint32
	// real is its deadline on the server, and due that in each world.
	real millis
	due  [worlds]millis
	// life is the TTL of its latest write, or zero if none was seen.
	life, written millis
	// absences counts those that were filled on the server, and loads their fills.
	absences, loads uint16
	// overwrites counts the writes that replaced a value unasked.
	overwrites uint16
	// wrote has a bit for each world in which its latest write took place.
	wrote uint16
	// db and shard are the low bits of its database, and of the hash of its shard's name.
	db, shard uint8
	// early counts each world's loads from before the server had shown how many fills one absence takes.
	early [ttlWorlds]uint8
	// frequency is Redis's LFU counter in each world of another size.
	frequency [sizeWorlds]uint8
}

func (k *key) is(f facts) bool { return k.facts&f != 0 }

// inDoubt reports whether it may be a value from before the watch, or an id that does not exist.
func (k *key) inDoubt() bool { return k.facts&(undated|known) == undated }

// bytes returns the memory of the keys that it stands for.
func (k *key) bytes() float64 { return float64(k.weight) * float64(k.size) }

// loadsPerAbsence is above one for a key that has duplicate loads.
func (k *key) loadsPerAbsence() float64 {
	return float64(max(k.loads, 1)) / float64(max(k.absences, 1))
}

// scaled returns a TTL as it is in a world.
func (k *key) scaled(life millis, world int) millis {
	if world >= ttlWorlds || k.is(ownLife) {
		return life
	}
	return life.times(factors[world])
}

// importance is how many times likelier than a new key it should be to stay in the sample. The keys that are read most have the
// most loads to win or lose, so leaving them to chance would make the largest error. That is not so for one that is overwritten as often.
func (k *key) importance(now millis) float64 {
	const pauses = 8 // a key that has been idle for so many of its usual pauses is no longer busy
	if k.reads <= 2 || float64(now.minus(k.used))*float64(k.reads) > pauses*float64(max(k.used.minus(k.first), second)) {
		return 1
	}
	return max(float64(k.reads)/2/(1+float64(k.overwrites)), float64(k.loads), 1)
}

// shift moves its times back, as the replay's clock does before it runs over.
func (k *key) shift(by millis) {
	shift(by, &k.soonest, &k.first, &k.used, &k.real, &k.written)
	for w := range k.due {
		shift(by, &k.due[w])
	}
}

func shift(by millis, times ...*millis) {
	for _, t := range times {
		if *t != 0 && *t != never {
			*t = max(t.minus(by), 1)
		}
	}
}
