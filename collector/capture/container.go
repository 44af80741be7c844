package capture

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"

	"github.com/drover/drover/collector"
)

// The two file formats are read here, in place in a bounded buffer. gopacket/pcapgo sizes its buffers
// by lengths that it finds in the file, copies every packet, and cannot read joined pcap files.

const (
	// maxRecord is the largest packet with its framing. Linux builds none over 512 KiB.
	maxRecord = 1 << 20
	// maxInterfaces bounds the interfaces of one pcapng section.
	maxInterfaces = 1 << 16

	pcapMicro      = 0xa1b2c3d4
	pcapNano       = 0xa1b23c4d
	pcapHeaderSize = 24
	pcapRecordSize = 16

	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockOldPacket = 2
	blockUntimed   = 3
	blockPacket    = 6
	sectionMagic   = 0x1a2b3c4d
	smallestBlock  = 12

	optionEnd        = 0
	optionResolution = 9
	optionOffset     = 14

	// lastSecond is the latest time that pcap can hold, in the year 2106.
	lastSecond = math.MaxUint32
)

var errUntimed = errors.New("the capture's packets have no times: capture again with tcpdump -w")

// damageError says what makes the rest of a file unreadable.
type damageError string

func (e damageError) Error() string { return string(e) }

// byteOrder is a binary.ByteOrder whose methods can be inlined.
type byteOrder struct{ big bool }

func (o byteOrder) u16(b []byte) uint16 {
	if o.big {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (o byteOrder) u32(b []byte) uint32 {
	if o.big {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

func (o byteOrder) u64(b []byte) uint64 {
	if o.big {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}

// IsCapture reports whether head, the first 12 bytes or more of a file, begins a pcap or pcapng capture.
func IsCapture(head []byte) bool {
	_, pcap := pcapOrder(head)
	_, pcapng := sectionOrder(head)
	return pcap || pcapng
}

// pcapOrder recognises a pcap file's header by its magic number and major version.
func pcapOrder(head []byte) (_ byteOrder, ok bool) {
	if len(head) < 6 {
		return byteOrder{}, false
	}
	order := byteOrder{big: head[0] == pcapMicro>>24}
	magic := order.u32(head)
	return order, (magic == pcapMicro || magic == pcapNano) && order.u16(head[4:]) == 2
}

// sectionOrder recognises the header of a pcapng section.
func sectionOrder(head []byte) (_ byteOrder, ok bool) {
	if len(head) < smallestBlock || binary.BigEndian.Uint32(head) != blockSection {
		return byteOrder{}, false
	}
	order := byteOrder{big: head[8] == sectionMagic>>24}
	return order, order.u32(head[8:]) == sectionMagic
}

// tap is an interface that packets were captured on.
type tap struct {
	linkType linkType
	link     link
	known    bool
	// Times are in ticks, of which a second has perSecond, since offset seconds after 1970.
	perSecond uint64
	offset    int64
}

func newTap(t linkType, perSecond uint64) tap {
	l, known := t.layout()
	return tap{linkType: t, link: l, known: known, perSecond: perSecond}
}

func (t *tap) time(ticks uint64) (_ collector.Time, ok bool) {
	seconds := ticks / t.perSecond
	hi, lo := bits.Mul64(ticks%t.perSecond, 1e9)
	nanos, _ := bits.Div64(hi, lo, t.perSecond)
	seconds += uint64(t.offset)
	return collector.Time(seconds*1e9 + nanos), seconds <= lastSecond
}

// record is a packet in a file. Its data is valid until the next is read.
type record struct {
	tap  *tap
	time collector.Time
	data []byte
	lost int
}

// container reads the packets of any run of pcap files and pcapng sections.
type container struct {
	in     *bufio.Reader
	order  byteOrder
	pcapng bool
	taps   []tap
	// nanosPerTick scales the fractions of a second in a pcap file. It is 0 before the first.
	nanosPerTick int64
	record       record
}

// newContainer begins with a buffer of size bytes, and takes one of maxRecord if a packet needs it.
func newContainer(r io.Reader, size int) *container {
	return &container{in: bufio.NewReaderSize(r, size)}
}

// next reads c.record. It returns io.EOF at the end, and io.ErrUnexpectedEOF at a cut.
func (c *container) next() error {
	for {
		head, err := c.in.Peek(smallestBlock)
		if len(head) == 0 {
			return err
		} else if err != nil {
			return cutShort(err)
		}
		found := false
		if order, ok := pcapOrder(head); ok {
			err = c.pcapHeader(order)
		} else if order, ok := sectionOrder(head); ok {
			c.order, c.pcapng, c.taps = order, true, c.taps[:0]
			_, err = c.block(head)
		} else if c.pcapng {
			found, err = c.block(head)
		} else if c.nanosPerTick != 0 {
			return c.pcapRecord(head)
		} else {
			err = errors.New("this is not a pcap or pcapng file: capture with tcpdump -w")
		}
		if found || err != nil {
			return err
		}
	}
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// take returns the next n bytes, which are valid until the next read.
func (c *container) take(n int) ([]byte, error) {
	if n > c.in.Size() {
		c.in = bufio.NewReaderSize(c.in, maxRecord)
	}
	b, err := c.in.Peek(n)
	if err != nil {
		return nil, cutShort(err)
	}
	_, err = c.in.Discard(n)
	return b, err
}

func (c *container) pcapHeader(order byteOrder) error {
	header, err := c.take(pcapHeaderSize)
	if err != nil {
		return err
	}
	c.order, c.pcapng, c.nanosPerTick = order, false, 1000
	if order.u32(header) == pcapNano {
		c.nanosPerTick = 1
	}
	// The upper half of the link type describes checksums.
	c.taps = append(c.taps[:0], newTap(linkType(order.u32(header[20:])), 0))
	if !c.taps[0].known {
		return c.taps[0].linkType.unknown()
	}
	return nil
}

func (c *container) pcapRecord(head []byte) error {
	captured := c.order.u32(head[8:])
	if captured == 0 || captured > maxRecord-pcapRecordSize {
		return damageError(fmt.Sprintf("a packet claims %d bytes", captured))
	}
	b, err := c.take(pcapRecordSize + int(captured))
	if err != nil {
		return err
	}
	at := int64(c.order.u32(b))*1e9 + int64(c.order.u32(b[4:]))*c.nanosPerTick
	c.found(&c.taps[0], collector.Time(at), b[pcapRecordSize:], c.order.u32(b[12:]))
	return nil
}

func (c *container) found(t *tap, at collector.Time, data []byte, original uint32) {
	r := &c.record
	r.tap, r.time, r.data = t, at, data
	r.lost = max(0, int(min(original, maxRecord))-len(data))
}

// block reads a pcapng block, and reports whether it was a packet.
func (c *container) block(head []byte) (found bool, _ error) {
	kind, size := c.order.u32(head), c.order.u32(head[4:])
	wanted := kind == blockPacket || kind == blockOldPacket || kind == blockInterface
	if size < smallestBlock || size%4 != 0 || size > math.MaxInt32 || wanted && size > maxRecord {
		return false, damageError(fmt.Sprintf("a block claims %d bytes", size))
	}
	if kind == blockUntimed {
		return false, errUntimed
	}
	rest := int(size)
	if !wanted { // such as names, statistics and TLS secrets, at any size
		if _, err := c.in.Discard(rest - 4); err != nil {
			return false, cutShort(err)
		}
		rest = 4
	}
	b, err := c.take(rest)
	switch {
	case err != nil:
		return false, err
	case c.order.u32(b[rest-4:]) != size:
		return false, damageError("a block's two lengths differ")
	case !wanted:
		return false, nil
	case kind == blockInterface:
		return false, c.describeTap(b[8 : rest-4])
	}
	return true, c.packetBlock(kind, b[8:rest-4])
}

func (c *container) packetBlock(kind uint32, body []byte) error {
	const fields = 20
	if len(body) < fields || c.order.u32(body[12:]) > uint32(len(body)-fields) {
		return damageError("a packet is longer than its block")
	}
	id := c.order.u32(body)
	if kind == blockOldPacket {
		id = uint32(c.order.u16(body))
	}
	if id >= uint32(len(c.taps)) {
		return damageError("a packet names an interface that is not described")
	}
	at, ok := c.taps[id].time(uint64(c.order.u32(body[4:]))<<32 | uint64(c.order.u32(body[8:])))
	if !ok {
		return damageError("a packet's time is not between 1970 and 2106")
	}
	c.found(&c.taps[id], at, body[fields:][:c.order.u32(body[12:])], c.order.u32(body[16:]))
	return nil
}

func (c *container) describeTap(body []byte) error {
	const fields = 8
	if len(body) < fields {
		return damageError("an interface's description is incomplete")
	}
	if len(c.taps) == maxInterfaces {
		return damageError(fmt.Sprintf("a section has over %d interfaces", maxInterfaces))
	}
	t := newTap(linkType(c.order.u16(body)), 1e6)
	for options := body[fields:]; len(options) >= 4 && c.order.u16(options) != optionEnd; {
		code, size, value := c.order.u16(options), int(c.order.u16(options[2:])), options[4:]
		switch {
		case size > len(value):
			return damageError("an option is longer than its block")
		case code == optionResolution && size == 1:
			if t.perSecond = ticksPerSecond(value[0]); t.perSecond == 0 {
				return damageError("an interface's clock is impossibly fine")
			}
		case code == optionOffset && size == 8:
			t.offset = int64(c.order.u64(value))
		}
		options = value[(size+3)&^3:]
	}
	c.taps = append(c.taps, t)
	return nil
}

// ticksPerSecond decodes a power of ten or, with the top bit set, of two. It returns 0 past 64 bits.
func ticksPerSecond(resolution byte) uint64 {
	switch {
	case resolution >= 0x80:
		return 1 << (resolution - 0x80)
	case resolution > 19:
		return 0
	}
	return uint64(math.Pow10(int(resolution)))
}
