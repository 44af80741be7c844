package wire

import "encoding/binary"

// cursor reads bytes that nobody vouches for. After a read that is out of bounds it is bad, and gives zeros.
type cursor struct {
	data []byte
	bad  bool
}

func (c *cursor) fail() uint64 {
	c.data, c.bad = nil, true
	return 0
}

// upTo reads a number that is at most limit.
func (c *cursor) upTo(limit uint64) uint64 {
	n, size := binary.Uvarint(c.data)
	if size <= 0 || n > limit {
		return c.fail()
	}
	c.data = c.data[size:]
	return n
}

func (c *cursor) signed() int64 {
	n, size := binary.Varint(c.data)
	if size <= 0 {
		return int64(c.fail())
	}
	c.data = c.data[size:]
	return n
}

func (c *cursor) bytes(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.fail()
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

// field reads bytes that follow their own length.
func (c *cursor) field(limit uint64) []byte { return c.bytes(c.upTo(limit)) }

func (c *cursor) hash() uint64 {
	if taken := c.bytes(8); taken != nil {
		return binary.LittleEndian.Uint64(taken)
	}
	return 0
}
