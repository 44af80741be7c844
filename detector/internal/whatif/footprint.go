package whatif

import (
	"math"
	"math/bits"
)

// What a 64-bit Redis spends on a key, besides its name and its value.
const (
	entryBytes  = 24 + 12 // an entry of a hash table, and its share of the buckets; a key with a TTL has two
	objectBytes = 16
	// A value up to embeddedMost shares its object's allocation.
	embeddedMost = 44
	// partBytes is what a small collection spends on each write, beyond the data.
	partBytes = 8
)

// footprint estimates the memory that a key takes.
func footprint(name int, value uint32, expires bool) uint32 {
	n := entryBytes + allocated(uint64(name))
	if value <= embeddedMost {
		n += allocated(objectBytes + stringBytes(uint64(value)))
	} else {
		n += objectBytes + allocated(stringBytes(uint64(value)))
	}
	if expires {
		n += entryBytes
	}
	return uint32(min(n, math.MaxUint32))
}

// stringBytes adds the header and the final zero of a Redis string.
func stringBytes(n uint64) uint64 {
	const short, medium, long = 4, 6, 10
	switch {
	case n <= math.MaxUint8:
		return n + short
	case n <= math.MaxUint16:
		return n + medium
	}
	return n + long
}

// allocated rounds up to one of jemalloc's sizes, of which there are four to each doubling.
func allocated(n uint64) uint64 {
	const finest, eighth = 16, 3
	step := max(uint64(1)<<bits.Len64(n-1)>>eighth, finest)
	return (n + step - 1) / step * step
}
