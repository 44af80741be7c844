// Package sketch summarises unbounded streams in fixed memory. It works on ready 64-bit hashes
// and on times that the caller supplies. Nothing in it is safe for concurrent use.
package sketch

import (
	"math"
	"math/bits"
)

// block holds four rows of four counters in one cache line, so an update costs one cache miss.
type block [16]uint32

// CountMin estimates how often each hash was added. An estimate is never too low. With n
// additions in all, it is too high by more than k·n/Width for at most one hash in k.
type CountMin struct {
	blocks []block
}

// NewCountMin returns a sketch with at least width counters in each of its four rows.
func NewCountMin(width int) *CountMin {
	return &CountMin{blocks: make([]block, 1<<bits.Len(uint(max(width-1, 0)/4)))}
}

// Width returns the number of counters in a row.
func (c *CountMin) Width() int { return 4 * len(c.blocks) }

func (c *CountMin) block(hash uint64) *block { return &c.blocks[hash>>8&uint64(len(c.blocks)-1)] }

func (b *block) counters(hash uint64) (w, x, y, z *uint32) {
	return &b[hash&3], &b[4+hash>>2&3], &b[8+hash>>4&3], &b[12+hash>>6&3]
}

// Add counts hash n more times and returns its estimate. It raises no counter beyond that
// estimate (conservative update), which keeps heavy hashes close to exact.
func (c *CountMin) Add(hash uint64, n uint32) uint32 {
	w, x, y, z := c.block(hash).counters(hash)
	estimate := uint32(min(uint64(min(*w, *x, *y, *z))+uint64(n), math.MaxUint32))
	*w, *x, *y, *z = max(*w, estimate), max(*x, estimate), max(*y, estimate), max(*z, estimate)
	return estimate
}

// Warm reads the memory that Add will need for hash, so that it is in the processor's cache by then.
func (c *CountMin) Warm(hash uint64) uint32 { return c.block(hash)[0] }

// Estimate returns an upper bound of the count of hash.
func (c *CountMin) Estimate(hash uint64) uint32 {
	w, x, y, z := c.block(hash).counters(hash)
	return min(*w, *x, *y, *z)
}

// noise returns what other hashes have typically added to the counters of hash.
func (c *CountMin) noise(hash uint64) uint32 {
	lowest := uint32(math.MaxUint32)
	for _, n := range c.block(hash) {
		lowest = min(lowest, n)
	}
	return lowest
}
