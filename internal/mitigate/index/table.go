package index

import (
	"math"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// Never is the deadline of a key that no index stops listing.
const Never = math.MaxInt64

const (
	maxListings = 100_000
	// remember is how long a listing counts after its end. A key that is still there has lost its index.
	remember = 5 * time.Minute
)

// Use says how a rule's keys are listed.
type Use struct {
	// Listed is true if an index names one of them, and Lapses if one does so only for a time.
	Listed, Lapses bool
}

type listing struct {
	index uint64
	// until is its end. keepUntil is when to forget it: an end can be long past, where a score is the time of the write.
	until, keepUntil int64
}

// table holds the listings that end. It keeps hashes, and no member.
type table struct {
	keys  map[uint64][]listing
	size  int
	rules map[string]Use
	// lostUntil is the latest end among the listings that there was no room for.
	lostUntil int64
	sweptAt   time.Time
}

func newTable() table { return table{keys: map[uint64][]listing{}, rules: map[string]Use{}} }

// note records that index lists a key until then.
func (t *table) note(index string, name Name, until int64, certain bool) {
	if use := t.rules[name.Rule]; certain {
		t.rules[name.Rule] = Use{Listed: true, Lapses: use.Lapses || until != Never}
	}
	key, l := xxh3.HashString(name.Key), listing{index: xxh3.HashString(index), until: until}
	if until != Never {
		l.keepUntil = max(until, time.Now().UnixMilli()) + remember.Milliseconds()
	}
	switch i := slices.IndexFunc(t.keys[key], func(other listing) bool { return other.index == l.index }); {
	case i >= 0:
		t.keys[key][i] = l
	case until == Never:
	case t.size < maxListings:
		t.keys[key], t.size = append(t.keys[key], l), t.size+1
	default:
		t.lostUntil = max(t.lostUntil, until)
	}
}

func (t *table) deadline(key string) int64 {
	first := int64(Never)
	for _, l := range t.keys[xxh3.HashString(key)] {
		first = min(first, l.until)
	}
	return first
}

func (t *table) forgetOld(now time.Time) {
	if now.Sub(t.sweptAt) < remember/10 {
		return
	}
	t.sweptAt = now
	for key, all := range t.keys {
		kept := slices.DeleteFunc(all, func(l listing) bool { return now.UnixMilli() > l.keepUntil })
		if t.keys[key], t.size = kept, t.size-len(all)+len(kept); len(kept) == 0 {
			delete(t.keys, key)
		}
	}
}
