package sketch

import (
	"cmp"
	"math/bits"
	"slices"
)

// Item is one of the most frequent items of a stream.
type Item[T any] struct {
	Hash uint64
	// The item came at least Count times, and at most Doubt times more.
	Count uint64
	Doubt uint32
	Value T
}

// Exact reports whether Count is right to within 2%.
func (i *Item[T]) Exact() bool { return 50*uint64(i.Doubt) <= i.Count }

// TopK finds the k most frequent hashes. Small counters take all of them, and those that are sure
// to pass the k-th largest enter a list of up to 2k. The list is halved when it fills, which costs
// less than keeping a heap in order.
type TopK[T any] struct {
	counters counters
	items    []Item[T]
	index    []uint16 // open addressing; holds positions in items, plus one
	k        int
	bar      uint32
}

// NewTopK returns a list of k items, at most 8,192, whose counters take about the given bytes.
func NewTopK[T any](k, bytes int) *TopK[T] {
	return &TopK[T]{
		counters: newCounters(bytes / 64),
		items:    make([]Item[T], 0, 2*k),
		index:    make([]uint16, 1<<bits.Len(uint(8*k-1))),
		k:        k,
	}
}

// Warm reads the memory that Add will need for hash, so that it is in the processor's cache by then.
func (t *TopK[T]) Warm(hash uint64) uint32 { return t.counters.block(hash).counts[0] }

// Add counts hash n more times. If hash enters the list by that, Add returns its value for the
// caller to set. The value may hold what an earlier item left, so that buffers can be reused.
func (t *TopK[T]) Add(hash uint64, n uint32) *T {
	most, doubt := t.counters.add(hash, n)
	if most < t.bar {
		return nil
	}
	if at := *t.slot(hash); at != 0 {
		t.items[at-1].Count += uint64(n)
		return nil
	}
	if most-doubt <= t.bar {
		return nil
	}
	if len(t.items) == cap(t.items) {
		t.halve()
	}
	t.items = t.items[:len(t.items)+1]
	item := &t.items[len(t.items)-1]
	item.Hash, item.Count, item.Doubt = hash, uint64(most-doubt), doubt
	*t.slot(hash) = uint16(len(t.items))
	return &item.Value
}

func (t *TopK[T]) slot(hash uint64) *uint16 {
	for i := hash >> 48; ; i++ {
		at := &t.index[i&uint64(len(t.index)-1)]
		if *at == 0 || t.items[*at-1].Hash == hash {
			return at
		}
	}
}

func (t *TopK[T]) halve() {
	slices.SortFunc(t.items, mostFrequentFirst)
	t.items = t.items[:t.k]
	t.bar = uint32(min(t.items[t.k-1].Count, 1<<32-1))
	clear(t.index)
	for i := range t.items {
		*t.slot(t.items[i].Hash) = uint16(i + 1)
	}
}

// Top returns up to k items, most frequent first, without those that are more doubt than count.
// Their values share memory with the list.
func (t *TopK[T]) Top() []Item[T] {
	top := slices.DeleteFunc(slices.Clone(t.items), func(item Item[T]) bool { return item.Count < uint64(item.Doubt) })
	slices.SortFunc(top, mostFrequentFirst)
	return top[:min(len(top), t.k)]
}

func mostFrequentFirst[T any](a, b Item[T]) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Doubt, b.Doubt), cmp.Compare(a.Hash, b.Hash))
}
