package collector

const (
	// MaxKeyLen is the longest key that is kept whole. A longer one is cut to this length for
	// display, and still told apart by its hash.
	MaxKeyLen = 1024

	maxClientLen = 255
	batchEvents  = 512
	batchText    = 32 << 10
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
	// Until, when set, promises that the source has nothing older to send. It moves time on
	// while there is no traffic.
	Until Time
	// Commands counts the Redis commands behind the events, including those that touch no key.
	Commands uint64
	// Unparsed counts input that could not be read.
	Unparsed uint64
	// Dropped counts events lost just before this batch.
	Dropped uint64
	// State, when set, replaces what is known of the source. It must not change afterwards.
	State *SourceState

	text     []byte
	literals []uint64
}

// NewBatch returns an empty batch.
func NewBatch() *Batch {
	return &Batch{Events: make([]Event, 0, batchEvents), text: make([]byte, 0, batchText)}
}

// Add appends an event with a copy of key and client and a Weight of 1. The caller fills in the
// rest through the pointer, which is valid until the next Add.
func (b *Batch) Add(key, client []byte) *Event {
	key, client = key[:min(len(key), MaxKeyLen)], client[:min(len(client), maxClientLen)]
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

// Full reports whether b should be handed over before more is added.
func (b *Batch) Full() bool {
	return len(b.Events) >= batchEvents || len(b.Statements) >= batchStatements || len(b.text) > batchText-MaxKeyLen-maxClientLen
}

// Reset empties b and keeps its memory.
func (b *Batch) Reset() {
	*b = Batch{Events: b.Events[:0], Statements: b.Statements[:0], text: b.text[:0], literals: b.literals[:0]}
}
