package wire

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

const (
	// maxQueryBytes bounds the queries that a decoder keeps from one message to the next. Each takes
	// queryCost besides its text.
	maxQueryBytes = 1 << 20
	queryCost     = 128
	// maxEntries is the most keys, clients or queries in one message.
	maxEntries = 1 << 18
)

// Decoder opens messages. Neither it nor its messages are safe for concurrent use.
type Decoder struct {
	unpacker   *zstd.Decoder
	queries    map[string]*collector.Query
	queryBytes int
	// spareKeys is the table of a message that has been read to its end.
	spareKeys []key
	hashes    []uint64
}

// NewDecoder returns a decoder.
func NewDecoder() *Decoder {
	// Fails only for options that are out of range.
	unpacker, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBody), zstd.WithDecoderMaxWindow(maxBody))
	return &Decoder{unpacker: unpacker, queries: map[string]*collector.Query{}}
}

// Message is an unpacked message, whose batches are read in turn.
type Message struct {
	Header
	decoder       *Decoder
	size          int
	numbers, text cursor
	allText       []byte

	time    collector.Time
	names   []string
	keys    []key
	clients []client
	client  client
	queries []*collector.Query
}

// span locates bytes in a message's text.
type span struct{ at, size uint32 }

type key struct {
	hash      uint64
	text, ids span
	db        uint32
	slot      uint16
	steps     uint8
	masked    bool
}

type client struct {
	address span
	conn    uint32
}

// Open checks and unpacks a message. It keeps no reference to data.
func (d *Decoder) Open(data []byte) (*Message, error) {
	size, err := payloadLen(data)
	if err != nil {
		return nil, err
	}
	if size != len(data)-prefixLen {
		return nil, ErrCorrupt
	}
	body, err := d.unpacker.DecodeAll(data[prefixLen:], nil)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, ErrOversized
	} else if err != nil {
		return nil, ErrCorrupt
	}
	m := &Message{decoder: d, size: cap(body), numbers: cursor{data: body}}
	c := &m.numbers
	m.Header = Header{
		Cache: string(c.field(maxName)), Sender: string(c.field(maxName)),
		Instance: c.upTo(math.MaxUint64), Sequence: c.upTo(math.MaxInt64), Before: c.upTo(math.MaxInt64), Count: c.upTo(maxBody),
		SentAt: collector.Time(c.upTo(maxTime - 1)), IDSpace: c.upTo(math.MaxUint64), Keyspaces: c.upTo(maxNames), Last: c.upTo(1) == 1,
	}
	if m.allText = c.field(maxBody); c.bad {
		return nil, ErrCorrupt
	}
	m.text.data = m.allText
	return m, nil
}

// Size returns the bytes that m holds on to.
func (m *Message) Size() int { return m.size }

// Next fills an empty batch with the next one. It returns io.EOF after the last, and leaves b empty on any error.
func (m *Message) Next(b *collector.Batch) error {
	c := &m.numbers
	if len(c.data) == 0 && !c.bad {
		if cap(m.keys) > cap(m.decoder.spareKeys) {
			m.decoder.spareKeys, m.keys = m.keys[:0], nil
		}
		return io.EOF
	}
	if m.keys == nil {
		m.keys, m.decoder.spareKeys = m.decoder.spareKeys, nil
	}
	b.Node, b.Keyspace, b.IDSpace = m.name(), m.name(), m.IDSpace
	if state := c.field(maxState); len(state) > 0 {
		if b.State = new(collector.SourceState); json.Unmarshal(state, b.State) != nil {
			c.fail()
		}
		dropAbsurdFigures(b.State)
	}
	b.Until = collector.Time(c.upTo(maxTime - 1))
	b.Commands, b.Unparsed, b.Dropped = c.upTo(math.MaxInt64), c.upTo(math.MaxInt64), c.upTo(math.MaxInt64)
	unit, events, statements := int64(c.upTo(uint64(time.Second))), c.upTo(maxRun), c.upTo(maxRun)
	for ; events > 0 && !c.bad; events-- {
		m.readEvent(b, unit)
	}
	for ; statements > 0 && !c.bad; statements-- {
		m.readStatement(b)
	}
	if c.bad || m.text.bad || max(len(m.keys), len(m.clients), len(m.queries)) > maxEntries || len(m.names) > maxNames {
		c.fail()
		b.Reset()
		return ErrCorrupt
	}
	return nil
}

// dropAbsurdFigures zeroes what no server can report, because sums and ratios of it would not be finite.
func dropAbsurdFigures(s *collector.SourceState) {
	const smallest, largest = 1e-30, 1e15
	for _, figure := range [...]*float64{&s.Coverage, &s.MissCoverage, &s.Cost, &s.CostSeconds, &s.CommandRate} {
		if *figure < smallest || *figure > largest {
			*figure = 0
		}
	}
}

func (m *Message) name() string {
	ref := m.numbers.upTo(uint64(len(m.names)))
	if ref == 0 {
		m.names = append(m.names, string(m.numbers.field(maxName)))
		ref = uint64(len(m.names))
	}
	return m.names[ref-1]
}

func (m *Message) readTime(unit int64) collector.Time {
	if m.time += collector.Time(m.numbers.signed() * unit); m.time != sane(m.time) {
		m.numbers.fail()
	}
	return m.time
}

func (m *Message) readSpan(size uint64) span {
	at := len(m.allText) - len(m.text.data)
	return span{uint32(at), uint32(len(m.text.bytes(size)))}
}

func (m *Message) textOf(s span) []byte { return m.allText[s.at:][:s.size] }

func (m *Message) readEvent(b *collector.Batch, unit int64) {
	c := &m.numbers
	head := c.bytes(2)
	if head == nil {
		return
	}
	op, outcome, class, fields := collector.Op(head[0]>>4), collector.Outcome(head[0]>>2&3), collector.Class(head[0]&3), head[1]
	if !op.Known() || outcome > collector.Miss || fields > allFields {
		c.fail()
	}
	at, k := m.readTime(unit), m.readKey()
	if fields&hasClient != 0 {
		m.readClient()
	}
	e := b.Add(m.textOf(k.text), m.textOf(m.client.address))
	e.Time, e.Hash, e.DB, e.Conn, e.Op, e.Outcome, e.Class = at, k.hash, k.db, m.client.conn, op, outcome, class
	if fields&hasFlags != 0 {
		e.Flags = collector.Flags(c.upTo(math.MaxUint16))
	}
	if fields&hasTTL != 0 {
		e.TTL = time.Duration(c.signed())
	}
	if fields&hasSize != 0 {
		e.Size = uint32(c.upTo(math.MaxUint32))
	}
	if fields&hasWeight != 0 {
		e.Weight = uint32(c.upTo(math.MaxUint32))
	}
	if fields&hasPart != 0 {
		e.Part = uint16(c.upTo(math.MaxUint16))
	}
	if fields&hasVerb != 0 {
		e.Verb = collector.Verb(c.upTo(math.MaxUint8))
	}
	if k.masked {
		e.Flags |= collector.Masked
	}
	if k.masked || k.ids.size > 0 {
		b.SetHidden(int(k.slot), int(k.steps), m.hashes(m.textOf(k.ids)))
	}
}

func (m *Message) hashes(text []byte) []uint64 {
	hashes := m.decoder.hashes[:0]
	for c := (cursor{data: text}); len(c.data) > 0; {
		hashes = append(hashes, c.hash())
	}
	m.decoder.hashes = hashes
	return hashes
}

func (m *Message) readKey() *key {
	c := &m.numbers
	if ref := c.upTo(uint64(len(m.keys))); ref != 0 {
		return &m.keys[ref-1]
	}
	fields := c.upTo((collector.MaxKeyLen+1)<<keyFieldBits - 1)
	k := key{text: m.readSpan(fields >> keyFieldBits), masked: fields&isMasked != 0}
	if fields&hasDB != 0 {
		k.db = uint32(c.upTo(math.MaxUint32))
	}
	if fields&hasHash != 0 {
		k.hash = m.text.hash()
	} else {
		k.hash = collector.HashKey(k.db, m.textOf(k.text))
	}
	if k.masked {
		both := c.upTo(math.MaxUint8 * collector.Slots)
		k.slot, k.steps = uint16(both%collector.Slots), uint8(both/collector.Slots)
	}
	if fields&hasIDs != 0 {
		k.ids = m.readSpan(8 * c.upTo(collector.MaxIDs))
	}
	m.keys = append(m.keys, k)
	return &m.keys[len(m.keys)-1]
}

func (m *Message) readClient() {
	c := &m.numbers
	if ref := c.upTo(uint64(len(m.clients))); ref != 0 {
		m.client = m.clients[ref-1]
		return
	}
	fields := c.upTo(collector.MaxClientLen<<1 | 1)
	if m.client.address = m.readSpan(fields >> 1); fields&1 != 0 {
		m.client.conn = uint32(c.upTo(math.MaxUint32))
	} else {
		m.client.conn = collector.ConnID(m.textOf(m.client.address))
	}
	m.clients = append(m.clients, m.client)
}

func (m *Message) readStatement(b *collector.Batch) {
	c := &m.numbers
	ref := c.upTo(uint64(len(m.queries)))
	if ref == 0 {
		kind := collector.QueryKind(c.upTo(uint64(collector.QueryLookup)))
		m.queries = append(m.queries, m.decoder.query(m.text.bytes(c.upTo(maxQuery)), kind))
		ref = uint64(len(m.queries))
	}
	at, took, rows := m.readTime(1), time.Duration(c.signed()), int32(c.signed())
	conn, weight, fields := c.upTo(math.MaxUint32), c.upTo(math.MaxUint32), c.upTo(collector.MaxLiterals<<1|1)
	args := m.text.hash()
	s := b.AddStatement(m.hashes(m.text.bytes(8 * (fields >> 1))))
	s.Time, s.Duration, s.Query, s.Args, s.Rows = at, took, m.queries[ref-1], args, rows
	s.Conn, s.Weight, s.WholeSeconds = uint32(conn), uint32(weight), fields&1 != 0
}

func (d *Decoder) query(text []byte, kind collector.QueryKind) *collector.Query {
	q := d.queries[string(text)]
	if q == nil || q.Kind != kind {
		if d.queryBytes += queryCost + len(text); d.queryBytes > maxQueryBytes {
			clear(d.queries)
			d.queryBytes = queryCost + len(text)
		}
		q = &collector.Query{Text: string(text), Hash: xxh3.Hash(text), Kind: kind}
		d.queries[q.Text] = q
	}
	return q
}
