package wire

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/drover/drover/collector"
)

// events remembers the keys and clients that the message holds, so that a repeat costs only a
// reference. One that has been pushed out is written again.
type events struct {
	keys                              [1 << 15]knownKey
	clients                           [1 << 12]knownClient
	keyCount, clientCount, lastClient uint32
	hidden                            []byte
	ids                               []uint64
	// warmed only keeps the compiler from dropping the reads of warm.
	warmed uint64
}

type knownKey struct {
	hash uint64
	// ref is its place among the keys of the message with this sequence number.
	sequence, ref uint32
	db            uint32
	// plain is true if nothing in it has to be hidden, which holds for later messages too.
	plain, hasIDs, keyed bool
}

type knownClient struct {
	conn, sequence, ref uint32
	// at and size locate its address in the message's text.
	at, size uint32
}

// timeUnit returns the unit in which the distances between events are whole: MONITOR gives microseconds.
func timeUnit(events []collector.Event, from collector.Time) collector.Time {
	const microsecond = collector.Time(time.Microsecond)
	for i := range events {
		if (sane(events[i].Time)-from)%microsecond != 0 {
			return 1
		}
	}
	return microsecond
}

// warm reads the events' places in the table of keys, so that the waits for memory overlap.
func (c *Encoder) warm(events []collector.Event) {
	var sum uint64
	for i := range events {
		sum += c.keys[events[i].Hash%uint64(len(c.keys))].hash
	}
	c.warmed = sum
}

func (c *Encoder) addEvent(b *collector.Batch, e *collector.Event, unit collector.Time, cluster bool) {
	fieldsAt := len(c.run) + 1
	c.run = append(c.run, byte(e.Op)<<4|byte(e.Outcome)<<2|byte(e.Class), 0)
	at := sane(e.Time)
	c.run, c.time = binary.AppendVarint(c.run, int64((at-c.time)/unit)), at
	keyed := c.addKey(b, e, cluster)

	var fields byte
	if c.addClient(b.Client(e), e.Conn) {
		fields |= hasClient
	}
	if flags := e.Flags &^ collector.Masked; flags != 0 {
		c.run, fields = binary.AppendUvarint(c.run, uint64(flags)), fields|hasFlags
	}
	if e.TTL != 0 {
		c.run, fields = binary.AppendVarint(c.run, int64(e.TTL)), fields|hasTTL
	}
	if e.Size != 0 {
		c.run, fields = binary.AppendUvarint(c.run, uint64(e.Size)), fields|hasSize
	}
	if e.Weight != 1 {
		c.run, fields = binary.AppendUvarint(c.run, uint64(e.Weight)), fields|hasWeight
	}
	part := e.Part
	if e.Op == collector.OpAdd || e.Op.IsRead() && part != 0 { // a member is a value, and is only ever compared with others of its key
		part ^= uint16(c.opts.Secret.key(^e.Hash))
	}
	if part != 0 {
		c.run, fields = binary.AppendUvarint(c.run, uint64(part)), fields|hasPart
	}
	if e.Verb != 0 {
		c.run, fields = binary.AppendUvarint(c.run, uint64(e.Verb)), fields|hasVerb
	}
	if c.run[fieldsAt] = fields; keyed && c.opts.Rehash {
		e.Hash = c.opts.Secret.key(e.Hash)
	}
}

// addKey reports whether the key's hash travels keyed.
func (c *Encoder) addKey(b *collector.Batch, e *collector.Event, cluster bool) bool {
	// Only what may be a miss or a fill is ever matched with a statement.
	needsIDs := c.opts.IDs != nil && e.Op.UsesValue() && (e.Outcome != collector.Hit || !e.Op.IsRead())
	k, sequence := &c.keys[e.Hash%uint64(len(c.keys))], uint32(c.header.Sequence)
	known := k.hash == e.Hash && k.db == e.DB && k.sequence != 0
	if known && k.sequence == sequence && (k.hasIDs || !needsIDs) {
		c.run = binary.AppendUvarint(c.run, uint64(k.ref))
		return k.keyed
	}

	key := b.Key(e)
	shown, guessable := key, false
	if c.opts.Hide != nil && (!known || !k.plain) {
		c.hidden, guessable = c.opts.Hide(c.hidden[:0], key, e.Time)
		shown = c.hidden[:min(len(c.hidden), collector.MaxKeyLen)]
	}
	masked := e.Flags&collector.Masked != 0 || !bytes.Equal(shown, key)
	ownHash := masked || e.Hash != collector.HashKey(e.DB, key)
	keyed := ownHash && guessable
	c.keyCount++
	*k = knownKey{hash: e.Hash, sequence: sequence, ref: c.keyCount, db: e.DB, plain: !masked && !keyed, hasIDs: needsIDs, keyed: keyed}

	fields := bit(e.DB != 0)*hasDB | bit(ownHash)*hasHash | bit(masked)*isMasked | bit(needsIDs)*hasIDs
	c.run = binary.AppendUvarint(append(c.run, 0), uint64(len(shown))<<keyFieldBits|fields)
	c.text = append(c.text, shown...)
	if e.DB != 0 {
		c.run = binary.AppendUvarint(c.run, uint64(e.DB))
	}
	if keyed {
		c.text = binary.LittleEndian.AppendUint64(c.text, c.opts.Secret.key(e.Hash))
	} else if ownHash {
		c.text = binary.LittleEndian.AppendUint64(c.text, e.Hash)
	}
	if masked {
		slot := 0
		if cluster && !keyed {
			slot = b.Slot(e)
		}
		c.run = binary.AppendUvarint(c.run, uint64(b.KeySteps(e)*collector.Slots+slot))
	}
	if needsIDs {
		c.addIDs(b, e)
	}
	return keyed
}

func (c *Encoder) addIDs(b *collector.Batch, e *collector.Event) {
	if b.IDSpace != 0 { // from a recording: its ids and its literals are keyed once more, and still agree
		c.ids = b.AppendIDs(c.ids[:0], e)
	} else {
		c.ids = c.opts.IDs(c.ids[:0], b.Key(e))
	}
	c.run = append(c.run, byte(len(c.ids)))
	for _, id := range c.ids {
		c.text = binary.LittleEndian.AppendUint64(c.text, c.opts.Secret.key(id))
	}
}

// addClient writes nothing, and returns false, if the client is that of the event before.
func (c *Encoder) addClient(address []byte, conn uint32) bool {
	k, sequence := &c.clients[conn>>1%uint32(len(c.clients))], uint32(c.header.Sequence)
	if k.conn == conn && k.sequence == sequence && bytes.Equal(c.text[k.at:][:k.size], address) {
		if k.ref == c.lastClient {
			return false
		}
		c.run, c.lastClient = binary.AppendUvarint(c.run, uint64(k.ref)), k.ref
		return true
	}
	c.clientCount++
	*k, c.lastClient = knownClient{conn, sequence, c.clientCount, uint32(len(c.text)), uint32(len(address))}, c.clientCount
	ownConn := conn != collector.ConnID(address)
	c.run, c.text = binary.AppendUvarint(append(c.run, 0), uint64(len(address))<<1|bit(ownConn)), append(c.text, address...)
	if ownConn {
		c.run = binary.AppendUvarint(c.run, uint64(conn))
	}
	return true
}
