package model

// Handle refers to an entry of a Table, and does not keep it alive. Indexes of thousands of keys or
// statements hold handles: pointers would hold on to as many entries that have left their table.
// Its low half is the entry's place, and its high half counts those that have had that place.
type Handle[T any] uint32

const nextTenant = 1 << 16

func (h Handle[T]) place() uint16 { return uint16(h) }

// Table gives each of its entries a place, and reuses the places of those that have left.
type Table[T any] struct {
	// all holds vacant at the first place, and at each that is free.
	all     []*T
	vacant  *T
	handles []Handle[T]
	free    []uint16
}

// NewTable returns an empty table, whose free places hold vacant.
func NewTable[T any](vacant *T) Table[T] {
	return Table[T]{all: []*T{vacant}, vacant: vacant, handles: []Handle[T]{0}}
}

func (t *Table[T]) len() int { return len(t.all) - len(t.free) - 1 }

// Put adds an entry.
func (t *Table[T]) Put(entry *T) Handle[T] {
	if len(t.free) == 0 {
		t.free = append(t.free, uint16(len(t.all)))
		t.all, t.handles = append(t.all, nil), append(t.handles, Handle[T](len(t.all)))
	}
	place := t.free[len(t.free)-1]
	t.all[place], t.free = entry, t.free[:len(t.free)-1]
	return t.handles[place]
}

// Remove frees an entry's place.
func (t *Table[T]) Remove(h Handle[T]) {
	t.all[h.place()], t.free = t.vacant, append(t.free, h.place())
	t.handles[h.place()] += nextTenant
}

// Get returns nil once the entry has left.
func (t *Table[T]) Get(h Handle[T]) *T {
	if h == 0 || t.handles[h.place()] != h || t.all[h.place()] == t.vacant {
		return nil
	}
	return t.all[h.place()]
}
