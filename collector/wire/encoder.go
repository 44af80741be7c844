package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/collector"
)

// Options set up an Encoder.
type Options struct {
	Cache, Sender string
	Keyspaces     int
	// Secret defaults to one that nobody else has.
	Secret *Secret
	// Hide, if set, appends to dst what may leave the process of a key that was seen at a time. If the rest
	// is guessable, the key's hash is keyed and its slot withheld.
	Hide func(dst, key []byte, at collector.Time) (shown []byte, guessable bool)
	// Rehash makes Add leave in each event the hash that a reader will find. Estimates depend on hashes.
	Rehash bool
	// IDs, if set, appends the hashes of the parts of a key that a query for it may hold.
	IDs func(ids []uint64, key []byte) []uint64
	// OnFull, if set, is called from within Add when the message is large enough, and must call Close.
	OnFull func()
}

// Encoder gathers batches into messages, each of which can be read without any other.
type Encoder struct {
	opts   Options
	header Header
	packer *zstd.Encoder

	// Numbers and text are kept apart, because each packs better among its own kind.
	numbers, text, body []byte
	// run holds the events and statements of the batch that is being written.
	run  []byte
	time collector.Time

	nodes []*node
	names map[string]uint64
	events
	queries map[uint64]uint64
}

// node is what every message repeats of a source, for a reader that has seen no earlier one.
type node struct {
	name, keyspace string
	state          []byte
	cluster        bool
	// toldIn is the Sequence of the last message that held state.
	toldIn uint64
}

// NewEncoder returns an encoder with an empty message.
func NewEncoder(opts Options) *Encoder {
	if opts.Secret == nil {
		opts.Secret = NewSecret("")
	}
	var instance [8]byte
	_, _ = rand.Read(instance[:]) // never fails
	// Fails only for options that are out of range.
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<19), zstd.WithSingleSegment(true))
	return &Encoder{
		opts: opts, packer: packer, names: map[string]uint64{}, queries: map[uint64]uint64{},
		header: Header{
			Cache: opts.Cache, Sender: opts.Sender, Instance: binary.LittleEndian.Uint64(instance[:]), Sequence: 1,
			IDSpace: opts.Secret.space, Keyspaces: uint64(opts.Keyspaces),
		},
	}
}

// Add appends a batch to the message. It keeps no reference to it.
func (c *Encoder) Add(b *collector.Batch) {
	n := c.noteState(b)
	c.warm(b.Events)
	events, statements := b.Events, b.Statements
	for part := *b; ; part.Commands, part.Unparsed, part.Dropped = 0, 0, 0 {
		unit, eventCount, statementCount := timeUnit(events, c.time), 0, 0
		c.run = c.run[:0]
		for ; eventCount < min(len(events), maxRun) && !c.overfull(); eventCount++ {
			c.addEvent(b, &events[eventCount], unit, n != nil && n.cluster)
		}
		events = events[eventCount:]
		for ; len(events) == 0 && statementCount < min(len(statements), maxRun) && !c.overfull(); statementCount++ {
			c.addStatement(b, &statements[statementCount])
		}
		statements = statements[statementCount:]

		done := len(events)+len(statements) == 0
		if part.Until = 0; done {
			part.Until = b.Until
		}
		c.addHead(&part, n, unit, eventCount, statementCount)
		c.numbers = append(c.numbers, c.run...)
		c.header.Count += uint64(eventCount + statementCount)
		if c.opts.OnFull != nil && (c.size() >= fullBody || len(c.names) >= maxNames/2) {
			c.opts.OnFull()
		}
		if done {
			return
		}
	}
}

func (c *Encoder) size() int { return len(c.numbers) + len(c.text) }

// overfull reports whether a batch must be cut, to keep the message within MaxMessage.
func (c *Encoder) overfull() bool { return c.size()+len(c.run) >= 2*fullBody && c.opts.OnFull != nil }

// noteState returns the batch's node, or nil if it has never told its state.
func (c *Encoder) noteState(b *collector.Batch) *node {
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == b.Node && n.keyspace == b.Keyspace })
	if b.State == nil {
		if i < 0 {
			return nil
		}
		return c.nodes[i]
	}
	if i < 0 {
		i, c.nodes = len(c.nodes), append(c.nodes, &node{name: b.Node, keyspace: b.Keyspace})
	}
	n := c.nodes[i]
	if state, err := json.Marshal(b.State); err == nil && len(state) <= maxState && !bytes.Equal(state, n.state) {
		n.state, n.cluster, n.toldIn = state, b.State.Cluster, 0
	}
	if b.State.Gone {
		c.nodes = slices.Delete(c.nodes, i, i+1)
	}
	return n
}

// addHead writes what comes before a batch's events. Its strings stand among the numbers, because
// the text of its events has been written already.
func (c *Encoder) addHead(b *collector.Batch, n *node, unit collector.Time, events, statements int) {
	c.addName(b.Node)
	c.addName(b.Keyspace)
	var state []byte
	if n != nil && n.toldIn != c.header.Sequence {
		state, n.toldIn = n.state, c.header.Sequence
	}
	c.numbers = append(binary.AppendUvarint(c.numbers, uint64(len(state))), state...)
	c.numbers = appendNumbers(c.numbers, uint64(sane(b.Until)), b.Commands, b.Unparsed, b.Dropped, uint64(unit), uint64(events), uint64(statements))
}

func (c *Encoder) addName(name string) {
	ref := c.names[name]
	if c.numbers = binary.AppendUvarint(c.numbers, ref); ref == 0 {
		c.names[name] = uint64(len(c.names) + 1)
		c.numbers = appendString(c.numbers, name[:min(len(name), maxName)])
	}
}

func (c *Encoder) addStatement(b *collector.Batch, s *collector.Statement) {
	ref := c.queries[s.Query.Hash]
	if c.run = binary.AppendUvarint(c.run, ref); ref == 0 {
		c.queries[s.Query.Hash] = uint64(len(c.queries) + 1)
		text := s.Query.Text[:min(len(s.Query.Text), maxQuery)]
		c.run, c.text = appendNumbers(c.run, uint64(s.Query.Kind), uint64(len(text))), append(c.text, text...)
	}
	at, literals := sane(s.Time), b.Literals(s)
	c.run, c.time = binary.AppendVarint(c.run, int64(at-c.time)), at
	c.run = binary.AppendVarint(binary.AppendVarint(c.run, int64(s.Duration)), int64(s.Rows))
	c.run = appendNumbers(c.run, uint64(s.Conn), uint64(s.Weight), uint64(len(literals))<<1|bit(s.WholeSeconds))
	c.text = binary.LittleEndian.AppendUint64(c.text, c.opts.Secret.key(s.Args))
	for _, hash := range literals {
		c.text = binary.LittleEndian.AppendUint64(c.text, c.opts.Secret.key(hash))
	}
}

// Close returns the message, with the number of its events and statements, and begins the next.
func (c *Encoder) Close(now time.Time, last bool) (message []byte, count uint64) {
	h := &c.header
	for _, n := range c.nodes {
		if n.toldIn != h.Sequence {
			c.addHead(&collector.Batch{Node: n.name, Keyspace: n.keyspace}, n, 1, 0, 0)
		}
	}
	c.body = appendString(appendString(c.body[:0], h.Cache), h.Sender)
	c.body = appendNumbers(c.body, h.Instance, h.Sequence, h.Before, h.Count, uint64(sane(collector.TimeOf(now))),
		h.IDSpace, h.Keyspaces, bit(last), uint64(len(c.text)))
	c.body = append(append(c.body, c.text...), c.numbers...)

	message = append(append(make([]byte, 0, prefixLen+len(c.body)/2), Magic...), Version, 0, 0, 0, 0)
	message = c.packer.EncodeAll(c.body, message)
	binary.LittleEndian.PutUint32(message[len(Magic)+1:], uint32(len(message)-prefixLen))

	count = h.Count
	h.Sequence, h.Before, h.Count = h.Sequence+1, h.Before+count, 0
	c.numbers, c.text, c.time = c.numbers[:0], c.text[:0], 0
	c.keyCount, c.clientCount, c.lastClient = 0, 0, 0
	clear(c.names)
	clear(c.queries)
	return message, count
}

// sane turns a time that no reader would take into "unknown".
func sane(t collector.Time) collector.Time {
	if uint64(t) >= maxTime {
		return 0
	}
	return t
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}
