package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/report"
)

// maxHours are kept over all caches: 14 days of 97 caches, in about 12 MB.
const maxHours = 1 << 15

// hourKey is the start of an hour, with the name of a cache for an id.
type hourKey = place

// hour is an hour of one cache's origin loads, as it is stored.
type hour struct {
	Loads [60]uint32 `json:"loads"`
	// Watched has a bit for each minute, the lowest for the first.
	Watched uint64 `json:"watched"`
	stored  bool
}

func (h *hour) add(minute int, loads uint64) {
	h.Loads[minute] = uint32(min(uint64(h.Loads[minute])+loads, math.MaxUint32))
}

// loads holds the origin loads of each cache and minute.
type loads struct {
	hours     map[hourKey]*hour
	unwritten map[hourKey]bool
	removed   []hourKey
	// totals are those of the last report, by cache.
	totals map[string]uint64
}

func newLoads() loads { return loads{hours: map[hourKey]*hour{}, unwritten: map[hourKey]bool{}} }

// observe books what each cache's total has risen by. A total that falls has started again, or has lost a part.
func (l *loads) observe(r *report.Report, now time.Time) {
	totals := map[string]uint64{}
	for _, c := range cachesOf(r) {
		if totals[c.Name] = c.OriginLoads; c.OriginLoads > l.totals[c.Name] {
			l.book(c.Name, earlier(c.End, now), c.OriginLoads-l.totals[c.Name])
		}
	}
	l.totals = totals
	for i := range r.Sources {
		if s := &r.Sources[i]; s.Up && !s.Topic {
			l.book(s.Cache, now, 0)
		}
	}
}

func (l *loads) book(cache string, at time.Time, count uint64) {
	key, minute := hourKey{at.Truncate(time.Hour).UnixMicro(), cache}, at.UTC().Minute()
	h := l.hours[key]
	if h == nil {
		h = new(hour)
		l.hours[key] = h
	}
	if count > 0 {
		h.add(minute, count)
		l.unwritten[key] = true
	}
	if h.Watched&(1<<minute) == 0 {
		h.Watched, l.unwritten[key] = h.Watched|1<<minute, true
	}
}

// load adds the hours of a file to those that were counted without it.
func (l *loads) load(stored map[hourKey]*hour) {
	for key := range l.hours {
		l.unwritten[key] = true
	}
	for key, old := range stored {
		h := cmp.Or(l.hours[key], new(hour))
		if h.stored {
			continue
		}
		for minute, count := range old.Loads {
			h.add(minute, uint64(count))
		}
		h.Watched, h.stored = h.Watched|old.Watched, true
		l.hours[key] = h
	}
}

// trim removes the hours that end before a time, and the oldest of those that are more than most.
func (l *loads) trim(before time.Time, most int) {
	keys := slices.SortedFunc(maps.Keys(l.hours), func(a, b hourKey) int { return cmp.Compare(a.start, b.start) })
	for _, key := range keys {
		if key.start >= before.Add(-time.Hour).UnixMicro() && len(l.hours) <= most {
			return
		}
		if l.hours[key].stored {
			l.removed = append(l.removed, key)
		}
		delete(l.hours, key)
		delete(l.unwritten, key)
	}
}

// cachesOf lists a report's caches, also where there is only one, which has no name.
func cachesOf(r *report.Report) []report.Cache {
	if r.Caches != nil {
		return r.Caches
	}
	return []report.Cache{{End: r.End, OriginLoads: r.OriginLoads}}
}

// earlier keeps an event time from running ahead of the clock.
func earlier(at, now time.Time) time.Time {
	if at.IsZero() || at.After(now) {
		return now
	}
	return at
}
