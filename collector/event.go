// Package collector defines what every traffic source produces: events, in reused batches.
package collector

import (
	"time"

	"github.com/zeebo/xxh3"
)

// Time is event time in Unix nanoseconds. Zero means unknown.
type Time int64

// TimeOf converts a wall-clock time.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// UTC converts t to a wall-clock time.
func (t Time) UTC() time.Time { return time.Unix(0, int64(t)).UTC() }

// Op is what happened to a key, in the terms that matter to a cache.
type Op uint8

// The operations. Their numbers are part of the wire format, and say nothing else.
const (
	OpRead    Op = iota // fetches the value or a part of it: GET, HGETALL, ZRANGE
	OpProbe             // asks whether something is there: EXISTS, SISMEMBER, GETBIT
	OpInspect           // reads facts about the key: TTL, TYPE, STRLEN, LLEN
	OpSet               // stores a whole value: SET, MSET, JSON.SET, RESTORE
	OpAdd               // stores a part of a value: HSET, RPUSH, SADD, ZADD
	OpUpdate            // changes a value in a way no cache fill does: INCR, LPOP, HDEL, XADD
	OpExpire            // changes only the TTL: EXPIRE, PERSIST
	OpDelete            // DEL, UNLINK, or a TTL that is not in the future
	OpExpired           // the server removed a key whose TTL had run out
	OpEvicted           // the server removed a key to free memory
	OpTTL               // the answer to drover's own probe: Outcome, and the TTL that was left at Time
	OpFlush             // FLUSHDB, or FLUSHALL with the flag AllDatabases; has no key
	OpRestart           // the node came back as a new process; has no key
	OpLoad              // the application says that it loaded the key: see Event.Took; Outcome says whether it was found
	OpStored            // a key that drover's own sample has found: the TTL that was left at Time, unless Outcome is Unknown, and as Size its memory, or 0
)

// opSet holds one bit for each of some operations.
type opSet uint32

const (
	reads  opSet = 1<<OpRead | 1<<OpProbe | 1<<OpInspect
	stores opSet = 1<<OpSet | 1<<OpAdd
	writes opSet = stores | 1<<OpUpdate | 1<<OpExpire | 1<<OpDelete
	uses   opSet = reads | stores | 1<<OpUpdate | 1<<OpLoad
	onKeys opSet = uses | writes | 1<<OpExpired | 1<<OpEvicted
	allOps opSet = onKeys | 1<<OpTTL | 1<<OpStored | 1<<OpFlush | 1<<OpRestart
)

func (s opSet) has(o Op) bool { return s>>o&1 != 0 }

// IsRead reports whether o is a client's command that leaves the key as it is.
func (o Op) IsRead() bool { return reads.has(o) }

// IsWrite reports whether o is a client's command that may change the key, its TTL or whether it exists.
func (o Op) IsWrite() bool { return writes.has(o) }

// Stores reports whether o stores a value or a part of one, as a fill does.
func (o Op) Stores() bool { return stores.has(o) }

// UsesValue reports whether o shows that the key's value is wanted or made, unlike a change of its TTL or a removal.
func (o Op) UsesValue() bool { return uses.has(o) }

// IsKeyTraffic reports whether o is something that happened to one key. The answer to drover's own probe is not.
func (o Op) IsKeyTraffic() bool { return onKeys.has(o) }

// Known reports whether o is one of the operations.
func (o Op) Known() bool { return allOps.has(o) }

// Outcome says whether a read found its key.
type Outcome uint8

// The outcomes. Plain MONITOR gives only Unknown.
const (
	Unknown Outcome = iota
	Hit
	Miss
)

// Class is all that is kept of a written value, besides its size.
type Class uint8

// The value classes.
const (
	ClassData Class = iota
	ClassNull       // a marker for "this does not exist"
	ClassFlag       // a bare yes or no, such as 1 or true
	// ClassCommon is small data that, but for the times in it, has lately been stored under many other keys.
	ClassCommon
)

// MaxCommonSize is that of the largest value of ClassCommon. It holds an empty collection in any library's envelope.
const MaxCommonSize = 160

// Flags qualify an event.
type Flags uint16

// The flags.
const (
	IfAbsent     Flags = 1 << iota // NX: on OpExpire, only if the key has no TTL
	IfPresent                      // XX: on OpExpire, only if the key has a TTL
	IfLonger                       // GT
	IfShorter                      // LT
	KeepTTL                        // an OpSet that leaves the TTL as it is
	ReturnsOld                     // SET .. GET or GETSET
	Scripted                       // ran inside a script; the client is the script's caller
	Notified                       // known only from a keyspace notification: no client, TTL or value
	Sampled                        // seen in a MONITOR window; with Weight 0 it is evidence, and counted elsewhere
	Own                            // a write of drover's own mitigation; its Weight is 0
	Failover                       // an OpRestart in which another node took over
	AllDatabases                   // FLUSHALL
	Masked                         // parts of the key have been replaced, so it names nothing on the server; Hash is the real key's
	Refused                        // a reply has shown that a conditional write changed nothing
	Failed                         // the reply was an error, so the command changed nothing
	PartMissing                    // a field that was asked for is absent; with Miss all were, and the key may still exist
)

// Event is one thing that happened to one key. It never holds a cached value.
// The key and the client's address are stored in the event's Batch.
type Event struct {
	Time Time
	// Hash identifies the key within its database; see HashKey.
	Hash uint64
	// TTL is the time to live that was set. Zero means none: on OpExpire, and on OpSet without
	// KeepTTL, the key then lives for ever.
	TTL time.Duration
	// Conn tells client connections apart; see ConnID. Zero means unknown.
	Conn uint32
	// Size is the length in bytes of the value that was written or, if the reply is seen, read.
	Size uint32
	// Weight is the number of real events this one stands for: 1 unless the source samples.
	Weight uint32
	DB     uint32

	text      uint32 // offset of the key in Batch.text; the client follows it
	keyLen    uint16
	clientLen uint8
	hiddenLen uint8 // of what SetHidden stores after the client

	Op   Op
	Verb Verb
	// Part is a small hash of the fields or members of an OpAdd, in any order. It tells one load that is
	// stored in several commands from several loads. A read of fields whose reply is seen has it too.
	Part    uint16
	Flags   Flags
	Outcome Outcome
	Class   Class
}

// Took returns how long an OpLoad took. It is kept in TTL, so that an Event stays small.
func (e *Event) Took() time.Duration { return e.TTL }

// HashKey hashes a key together with its database.
func HashKey(db uint32, key []byte) uint64 {
	return xxh3.Hash(key) ^ uint64(db)*0x9e3779b97f4a7c15
}

// ConnID condenses a client's address, as MONITOR prints it, into a well-mixed non-zero number.
func ConnID(client []byte) uint32 { return uint32(xxh3.Hash(client)) | 1 }
