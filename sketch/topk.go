package sketch

import (
	"cmp"
	"math/bits"
	"slices"
)

// Item is one of the most frequent items of a stream.
type Item[T any] struct {
	Hash uint64
	// Count is exact from the time the item entered the list, and estimated before.
	Count uint64
	Value T

	rank uint64 // Count plus the sketch's noise at entry: comparable with estimates
}

// TopK finds the k most frequent hashes. A count-min sketch counts all of them, and those whose
// estimate passes the k-th largest enter a list of up to 2k. The list is halved when it fills,
// which costs less than keeping a heap in order.
type TopK[T any] struct {
	counts *CountMin
	items  []Item[T]
	index  []uint16 // open addressing; holds positions in items, plus one
	k      int
	bar    uint32
}

// NewTopK returns a list of k items, at most 8,192, over a count-min sketch of the given width.
func NewTopK[T any](k, width int) *TopK[T] {
	return &TopK[T]{
		counts: NewCountMin(width),
		items:  make([]Item[T], 0, 2*k),
		index:  make([]uint16, 1<<bits.Len(uint(8*k-1))),
		k:      k,
	}
}

// Counts returns the sketch behind the list.
func (t *TopK[T]) Counts() *CountMin { return t.counts }

// Add counts hash n more times. If hash enters the list by that, Add returns its value for the
// caller to set. The value may hold what an earlier item left, so that buffers can be reused.
func (t *TopK[T]) Add(hash uint64, n uint32) *T {
	estimate := t.counts.Add(hash, n)
	if estimate < t.bar {
		return nil
	}
	if at := *t.slot(hash); at != 0 {
		item := &t.items[at-1]
		item.Count += uint64(n)
		item.rank += uint64(n)
		return nil
	}
	if estimate == t.bar {
		return nil
	}
	// Had its count passed the bar before, it would be listed. The rest is a heavy twin's.
	estimate = uint32(min(uint64(estimate), uint64(t.bar)+uint64(n)))
	if len(t.items) == cap(t.items) {
		t.halve()
	}
	t.items = t.items[:len(t.items)+1]
	item := &t.items[len(t.items)-1]
	item.Hash, item.rank = hash, uint64(estimate)
	item.Count = uint64(max(n, estimate-min(estimate, t.counts.noise(hash))))
	*t.slot(hash) = uint16(len(t.items))
	return &item.Value
}

func (t *TopK[T]) slot(hash uint64) *uint16 {
	for i := hash >> 40; ; i++ {
		at := &t.index[i&uint64(len(t.index)-1)]
		if *at == 0 || t.items[*at-1].Hash == hash {
			return at
		}
	}
}

func (t *TopK[T]) halve() {
	slices.SortFunc(t.items, func(a, b Item[T]) int { return cmp.Compare(b.rank, a.rank) })
	t.items = t.items[:t.k]
	t.bar = uint32(min(t.items[t.k-1].rank, 1<<32-1))
	clear(t.index)
	for i := range t.items {
		*t.slot(t.items[i].Hash) = uint16(i + 1)
	}
}

// Top returns up to k items, most frequent first. Their values share memory with the list.
func (t *TopK[T]) Top() []Item[T] {
	top := slices.Clone(t.items)
	slices.SortFunc(top, func(a, b Item[T]) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Hash, b.Hash))
	})
	return top[:min(len(top), t.k)]
}
