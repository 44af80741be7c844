package detector

// handle refers to an entry of a table, and does not keep it alive. Indexes of thousands of keys or
// statements hold handles: pointers would hold on to as many entries that have left their table.
// Its low half is the entry's place, and its high half counts those that have had that place.
type handle[T any] uint32

func (h handle[T]) place() uint16 { return uint16(h) }

// table gives each of its entries a place, and reuses the places of those that have left.
type table[T any] struct {
	// all holds vacant at the first place, and at each that is free.
	all     []*T
	vacant  *T
	handles []handle[T]
	free    []uint16
}

func newTable[T any](vacant *T) table[T] {
	return table[T]{all: []*T{vacant}, vacant: vacant, handles: []handle[T]{0}}
}

func (t *table[T]) len() int { return len(t.all) - len(t.free) - 1 }

func (t *table[T]) put(entry *T) handle[T] {
	if len(t.free) == 0 {
		t.free = append(t.free, uint16(len(t.all)))
		t.all, t.handles = append(t.all, nil), append(t.handles, handle[T](len(t.all)))
	}
	place := t.free[len(t.free)-1]
	t.all[place], t.free = entry, t.free[:len(t.free)-1]
	return t.handles[place]
}

func (t *table[T]) remove(h handle[T]) {
	t.all[h.place()], t.free = t.vacant, append(t.free, h.place())
	t.handles[h.place()] += 1 << 16
}

// get returns nil once the entry has left.
func (t *table[T]) get(h handle[T]) *T {
	if h == 0 || t.handles[h.place()] != h || t.all[h.place()] == t.vacant {
		return nil
	}
	return t.all[h.place()]
}
