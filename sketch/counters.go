// Package sketch summarises unbounded streams in fixed memory. It works on ready 64-bit hashes
// and on times that the caller supplies. Nothing in it is safe for concurrent use.
package sketch

import (
	"math"
	"math/bits"
)

const ways = 5

// block is one cache line of counters, so an update costs one cache miss.
type block struct {
	counts [ways]uint32
	// inherited is the part of each count that was there when its hash took the counter over.
	inherited [ways]uint32
	tags      [ways]uint32
	_         uint32
}

// counters bounds how often each hash was added, by the Space-Saving algorithm within each block: a
// new hash takes over the lowest counter. A count-min sketch gives only the upper bound, and so
// cannot tell a frequent hash from an unlucky one.
type counters []block

func newCounters(blocks int) counters { return make(counters, 1<<bits.Len(uint(max(blocks-1, 0)))) }

func (c counters) block(hash uint64) *block { return &c[hash>>32&uint64(len(c)-1)] }

// add counts hash n more times. Its true count lies between most-doubt and most.
func (c counters) add(hash uint64, n uint32) (most, doubt uint32) {
	b, tag := c.block(hash), uint32(hash)
	// Choosing by arithmetic spares branches that no processor can predict.
	rank := func(way uint64) uint64 {
		if b.tags[way] == tag {
			return way
		}
		return (uint64(b.counts[way])+1)<<3 | way
	}
	best := min(rank(0), rank(1), rank(2), rank(3), rank(4))
	way := best & 7
	if doubt = b.inherited[way]; best != way {
		doubt = b.counts[way]
	}
	most = uint32(min(uint64(b.counts[way])+uint64(n), math.MaxUint32))
	b.tags[way], b.counts[way], b.inherited[way] = tag, most, doubt
	return most, doubt
}
