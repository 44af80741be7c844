package history

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/drover/drover/report"
)

const (
	// The index holds maxIncidents, or fewer if their names take more than maxNameBytes.
	maxIncidents = 150_000
	maxNameBytes = 32 << 20
	// maxUnwritten incidents are held whole until the disk takes them.
	maxUnwritten = 5000
)

// row is what the index needs of an incident, as it is stored. Times are in Unix microseconds.
type row struct {
	ID    string `json:"id"`
	Start int64  `json:"start"`
	// Last is the end or, while the incident is open, its latest known time.
	Last     int64           `json:"last"`
	Kind     report.Kind     `json:"kind"`
	Severity report.Severity `json:"severity"`
	Standing bool            `json:"standing,omitempty"`
	Cache    string          `json:"cache,omitempty"`
	Pattern  string          `json:"pattern,omitempty"`
	Query    string          `json:"query,omitempty"`
	Key      string          `json:"key,omitempty"`
	Also     []string        `json:"also,omitempty"`
	Loads    uint64          `json:"loads"`
}

func rowOf(in *report.Incident, now time.Time) row {
	return row{
		ID: in.ID, Start: in.Start.UnixMicro(), Last: max(cmp.Or(in.End, now).UnixMicro(), in.Start.UnixMicro()),
		Kind: in.Kind, Severity: in.Severity, Standing: in.Standing, Cache: in.Cache, Pattern: in.Pattern, Query: in.Query,
		Key: in.Key, Also: slices.Concat(in.AlsoKeys, in.AlsoPatterns), Loads: in.OriginLoads,
	}
}

// class is what many incidents have in common, so that it is held, and tested against a filter, only once.
type class struct {
	kind                  report.Kind
	severity              report.Severity
	standing              bool
	cache, pattern, query string
}

// place orders incidents by their start.
type place struct {
	start int64
	id    string
}

func (p place) compare(q place) int {
	if p.start != q.start {
		return cmp.Compare(p.start, q.start)
	}
	return strings.Compare(p.id, q.id)
}

// entry is an incident in the index.
type entry struct {
	place
	last  int64
	loads uint64
	class unique.Handle[class]
	// names is the key and the other names, in lower case.
	key, names string
	// whole is set until the disk has the latest. It is replaced, never changed.
	whole        *report.Incident
	open, stored bool
}

func (r *row) entry() *entry {
	names := r.Key
	if len(r.Also) > 0 {
		names += "\n" + strings.Join(r.Also, "\n")
	}
	return &entry{
		place: place{r.Start, r.ID}, last: r.Last, loads: r.Loads, key: r.Key, names: strings.ToLower(names),
		class: unique.Make(class{r.Kind, r.Severity, r.Standing, r.Cache, r.Pattern, r.Query}),
	}
}

// outline returns the little that is known of an incident without the disk.
func (e *entry) outline() report.Incident {
	c := e.class.Value()
	return report.Incident{
		ID: e.id, Kind: c.kind, Severity: c.severity, Standing: c.standing, Cache: c.cache, Pattern: c.pattern, Query: c.query, Key: e.key,
		Start: time.UnixMicro(e.start).UTC(), DetectedAt: time.UnixMicro(e.start).UTC(), OriginLoads: e.loads,
		Clients: []report.Client{}, Advice: []report.Advice{},
	}
}

// index holds an entry for each incident that is kept.
type index struct {
	// entries are oldest first.
	entries []*entry
	byID    map[string]*entry
	// unwritten has the latest time that each had when it came to differ from the file.
	unwritten map[*entry]int64
	classes   map[unique.Handle[class]]int
	nameBytes int
	// removed lists those that are still to be deleted from the disk.
	removed []place
}

func newIndex() index {
	return index{byID: map[string]*entry{}, unwritten: map[*entry]int64{}, classes: map[unique.Handle[class]]int{}}
}

func (x *index) position(p place) int {
	i, _ := slices.BinarySearchFunc(x.entries, p, func(e *entry, p place) int { return e.compare(p) })
	return i
}

// count adds an entry's names to nameBytes, or with -1 takes them off.
func (x *index) count(e *entry, sign int) {
	size, before := len(e.key)+len(e.names), x.classes[e.class]
	if x.classes[e.class] += sign; before == 0 || before+sign == 0 {
		const overhead = 256
		c := e.class.Value()
		size += overhead + len(c.cache) + len(c.pattern) + len(c.query)
	}
	if x.nameBytes += sign * size; before+sign == 0 {
		delete(x.classes, e.class)
	}
}

// put adds an incident, or replaces the one with its id. now is the latest time of its cache.
func (x *index) put(in report.Incident, now time.Time) {
	r := rowOf(&in, now)
	e, fresh := x.byID[in.ID], r.entry()
	fresh.whole, fresh.open = &in, in.Open()
	if e != nil && e.whole != nil && in.Timeline == nil {
		in.Timeline = e.whole.Timeline
	}
	if e != nil && e.start == fresh.start {
		x.count(e, -1)
		fresh.stored = e.stored
		*e = *fresh
	} else {
		if e != nil {
			x.remove(func(other *entry) bool { return other == e })
		}
		e = fresh
		x.entries, x.byID[e.id] = slices.Insert(x.entries, x.position(e.place), e), e
	}
	x.count(e, 1)
	x.unwritten[e] = cmp.Or(x.unwritten[e], e.last)
}

// canWait reports whether an entry is of a standing condition that has merely gone on, for less than a minute.
func (x *index) canWait(e *entry) bool {
	return e.stored && e.open && e.class.Value().standing && e.last-x.unwritten[e] < time.Minute.Microseconds()
}

// load takes the entries of a file in place of those of an earlier one. What is not yet written is newer, and stays.
func (x *index) load(stored []*entry) {
	x.remove(func(e *entry) bool {
		e.stored = false
		return e.whole == nil
	})
	for _, e := range stored {
		switch newer := x.byID[e.id]; {
		case newer == nil:
			e.stored, x.entries, x.byID[e.id] = true, append(x.entries, e), e
			x.count(e, 1)
		case newer.start == e.start:
			newer.stored = true
		default:
			x.removed = append(x.removed, e.place)
		}
	}
	slices.SortFunc(x.entries, func(a, b *entry) int { return a.compare(b.place) })
}

// remove asks of each entry, oldest first, and returns how many have gone.
func (x *index) remove(goes func(*entry) bool) int {
	before := len(x.entries)
	x.entries = slices.DeleteFunc(x.entries, func(e *entry) bool {
		if !goes(e) {
			return false
		}
		if e.stored {
			x.removed = append(x.removed, e.place)
		}
		x.count(e, -1)
		delete(x.byID, e.id)
		delete(x.unwritten, e)
		return true
	})
	return before - len(x.entries)
}

// shed removes up to n of those among the entries that have ended: old warnings first, then old critical ones. The
// newest tenth goes last, or a history full of critical incidents would keep no new warning.
func (x *index) shed(n int, among func(*entry) bool) (gone int) {
	candidates := slices.DeleteFunc(slices.Clone(x.entries), func(e *entry) bool { return e.open || !among(e) })
	older := candidates[:len(candidates)-len(candidates)/10]
	slices.SortStableFunc(older, func(a, b *entry) int { return cmp.Compare(b.class.Value().severity, a.class.Value().severity) })
	doomed := map[*entry]bool{}
	for _, e := range candidates[:min(n, len(candidates))] {
		doomed[e] = true
	}
	return x.remove(func(e *entry) bool { return doomed[e] })
}

// matching yields the entries that pass a filter, newest first.
func (x *index) matching(f report.Filter) iter.Seq[*entry] {
	type verdict struct{ passes, found bool }
	search, verdicts := strings.ToLower(f.Search), map[unique.Handle[class]]verdict{}
	judge := func(c class) verdict {
		passes := allows(f.Kind, c.kind) && allows(f.Severity, c.severity) && allows(f.Cache, c.cache) && c.hasPattern(f.Pattern) &&
			(f.Standing == nil || *f.Standing == c.standing)
		return verdict{passes, passes && (search == "" || strings.Contains(strings.ToLower(c.pattern+"\n"+c.query), search))}
	}
	since, end := int64(math.MinInt64), len(x.entries)
	if !f.Since.IsZero() {
		since = f.Since.UnixMicro()
	}
	if !f.Until.IsZero() {
		end = x.position(place{start: f.Until.UnixMicro() + 1})
	}
	return func(yield func(*entry) bool) {
		for _, e := range slices.Backward(x.entries[:end]) {
			if e.last < since && !e.open {
				continue
			}
			v, known := verdicts[e.class]
			if !known {
				v = judge(e.class.Value())
				verdicts[e.class] = v
			}
			if v.passes && (v.found || strings.Contains(e.names, search)) && !yield(e) {
				return
			}
		}
	}
}

// hasPattern tells the empty pattern from none at all, as of an avalanche or an incident in a log.
func (c class) hasPattern(wanted string) bool {
	return allows(wanted, c.pattern) || wanted == report.EmptyName && c.pattern == "" && c.query == "" && c.kind != report.Avalanche
}

func allows[T ~string](wanted, value T) bool { return wanted == "" || wanted == value }
