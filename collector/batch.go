package collector

import (
	"encoding/binary"
	"slices"
	"time"
)

const (
	// MaxKeyLen is the longest key that is kept whole. A longer one is cut to this length for
	// display, and still told apart by its hash.
	MaxKeyLen = 1024

	// MaxClientLen is the longest client address that is kept whole.
	MaxClientLen = 255
	// MaxIDs is the most ids that are taken from one key.
	MaxIDs = 6

	batchEvents = 512
	batchText   = 32 << 10
)

// Batch is a run of events from one node, in the order they happened. Batches are reused, so
// whoever keeps a key or a client address must copy it.
type Batch struct {
	Events []Event
	// Statements come from a database's log. With Echo, another keyspace counts them.
	Statements []Statement
	Echo       bool
	// Node is the name of the server or file that the events come from.
	Node string
	// Keyspace names the server, or the cluster, that the node is part of. Keys of different
	// keyspaces have nothing to do with each other.
	Keyspace string
	// Cache is the name under which the batch was forwarded, if it was.
	Cache string
	// Mark is news of that cache as a whole. It takes effect after the batch's events.
	Mark Mark
	// Stale is true when the events were forwarded too long ago to act on, or come from a recording.
	Stale bool
	// IDSpace tells which secret the hashes of literals and ids are keyed with. Zero means none.
	IDSpace uint64
	// Until, when set, promises that the source has nothing older to send. It moves time on
	// while there is no traffic.
	Until Time
	// Commands counts the Redis commands behind the events, including those that touch no key.
	Commands uint64
	// Searches counts the KEYS and SCAN among them. No recording or topic carries it.
	Searches uint64
	// Unparsed counts input that could not be read.
	Unparsed uint64
	// Dropped counts events lost just before this batch.
	Dropped uint64
	// State, when set, replaces what is known of the source. It must not change afterwards.
	State *SourceState

	text     []byte
	literals []uint64
}

// Mark is news of a cache whose events come from forwarders.
type Mark uint8

// The marks.
const (
	NoMark   Mark = iota
	Paused        // no forwarder is left to move its time on
	Released      // another consumer has taken it over
	Vacated       // no forwarder is left to move the time of the batch's keyspace on
)

// NewBatch returns an empty batch.
func NewBatch() *Batch {
	return &Batch{Events: make([]Event, 0, batchEvents), text: make([]byte, 0, batchText)}
}

// Add appends an event with a copy of key and client and a Weight of 1. The caller fills in the
// rest through the pointer, which is valid until the next Add.
func (b *Batch) Add(key, client []byte) *Event {
	key, client = key[:min(len(key), MaxKeyLen)], client[:min(len(client), MaxClientLen)]
	b.Events = append(b.Events, Event{})
	e := &b.Events[len(b.Events)-1]
	e.text, e.keyLen, e.clientLen, e.Weight = uint32(len(b.text)), uint16(len(key)), uint8(len(client)), 1
	b.text = append(append(b.text, key...), client...)
	return e
}

// Key returns the key of one of b's events. It is valid until b is reset.
func (b *Batch) Key(e *Event) []byte { return b.text[e.text : e.text+uint32(e.keyLen)] }

// Client returns the address of the client behind one of b's events, as MONITOR prints it, or
// nothing if it is unknown. It is valid until b is reset.
func (b *Batch) Client(e *Event) []byte {
	start := e.text + uint32(e.keyLen)
	return b.text[start : start+uint32(e.clientLen)]
}

// Where SetHidden puts what follows the slot.
const hiddenStepsAt, hiddenIDsAt = 2, 3

// SetHidden gives the newest event what cannot be worked out from a key that has left the process
// which saw it: the hash slot of the real key, its KeySteps or zero, and the keyed hashes of its ids.
func (b *Batch) SetHidden(slot, steps int, ids []uint64) {
	b.Events[len(b.Events)-1].hiddenLen = uint8(hiddenIDsAt + 8*len(ids))
	b.text = append(binary.LittleEndian.AppendUint16(b.text, uint16(slot)), uint8(steps))
	for _, id := range ids {
		b.text = binary.LittleEndian.AppendUint64(b.text, id)
	}
}

func (b *Batch) hidden(e *Event) []byte {
	start := e.text + uint32(e.keyLen) + uint32(e.clientLen)
	return b.text[start : start+uint32(e.hiddenLen)]
}

// Slot returns the hash slot of the real key of one of b's events.
func (b *Batch) Slot(e *Event) int {
	if e.Flags&Masked != 0 && e.hiddenLen > 0 {
		return int(binary.LittleEndian.Uint16(b.hidden(e)))
	}
	return Slot(string(b.Key(e)))
}

// KeyStep is the step, in bytes, in which Redis allocates a short key's name.
const KeyStep = 16

// KeySteps returns how many of those the real key of one of b's events takes, with the header and the final zero that Redis adds.
func (b *Batch) KeySteps(e *Event) int {
	const added = 4
	if e.Flags&Masked != 0 && e.hiddenLen > 0 && b.hidden(e)[hiddenStepsAt] != 0 {
		return int(b.hidden(e)[hiddenStepsAt])
	}
	return (int(e.keyLen) + added + KeyStep - 1) / KeyStep
}

// AppendIDs appends the ids that SetHidden gave one of b's events.
func (b *Batch) AppendIDs(ids []uint64, e *Event) []uint64 {
	for hidden, at := b.hidden(e), hiddenIDsAt; at < len(hidden); at += 8 {
		ids = append(ids, binary.LittleEndian.Uint64(hidden[at:]))
	}
	return ids
}

// CopyEvent appends a copy of one of from's events.
func (b *Batch) CopyEvent(from *Batch, e *Event) {
	copied := *e
	copied.text = uint32(len(b.text))
	b.Events = append(b.Events, copied)
	b.text = append(b.text, from.text[e.text:][:int(e.keyLen)+int(e.clientLen)+int(e.hiddenLen)]...)
}

// Traffic counts the events, unless they are a page of the key sample, which comes in a batch of its own.
func (b *Batch) Traffic() int {
	if len(b.Events) > 0 && b.Events[0].Op == OpStored {
		return 0
	}
	return len(b.Events)
}

// KeepOnlyReads takes the writes and stored keys out of a replica's batch, because they are counted on its primary.
func (b *Batch) KeepOnlyReads() {
	var lastWrite Time
	b.Events = slices.DeleteFunc(b.Events, func(e Event) bool {
		if !e.Op.IsRead() && e.Flags&Notified == 0 && e.Time != lastWrite {
			b.Commands, lastWrite = b.Commands-min(b.Commands, uint64(e.Weight)), e.Time
		}
		return !e.Op.IsRead()
	})
}

// AheadOfNext reports whether event i is later than the one after it by more than the disorder that
// is usual. Its time is then wild, and whoever merges by time must not follow it.
func AheadOfNext(events []Event, i int, disorder time.Duration) bool {
	return i+1 < len(events) && events[i+1].Time != 0 && events[i].Time.Sub(events[i+1].Time) > disorder
}

// Full reports whether b should be handed over before more is added.
func (b *Batch) Full() bool {
	return len(b.Events) >= batchEvents || len(b.Statements) >= batchStatements || len(b.text) > batchText-MaxKeyLen-MaxClientLen
}

// Held returns the bytes that b's events hold on to.
func (b *Batch) Held() int { return cap(b.text) + 56*cap(b.Events) }

// Reset empties b and keeps its memory.
func (b *Batch) Reset() {
	*b = Batch{Events: b.Events[:0], Statements: b.Statements[:0], text: b.text[:0], literals: b.literals[:0]}
}
