// Package findings says which changes to a cache are worth making, and what each would save. It reads a masked
// report, since its words hold names.
package findings

import (
	"cmp"
	"slices"

	"github.com/drover/drover/report"
)

// MaxPerCache is the most findings that one cache gets.
const MaxPerCache = 20

// Of returns the findings of a masked report, best saving first.
func Of(r *report.Report) []report.Finding { return ranked(find(r, 1)) }

// find returns what reaches the given share of each bar.
func find(r *report.Report, bar float64) (found []report.Finding) {
	caches := map[string]*report.Report{"": r}
	if r.Caches != nil {
		caches = r.ByCache()
	}
	for name, part := range caches {
		c := newCache(part, bar)
		for _, f := range slices.Concat(c.fewerLoads(), c.moreMemory(), c.uncachedQueries(), c.lessStored(), c.bigKeys()) {
			f.Cache = name
			found = append(found, f)
		}
	}
	return found
}

// ranked sorts found, and keeps the best of each cache.
func ranked(found []report.Finding) []report.Finding {
	slices.SortFunc(found, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(weight(b.Saving), weight(a.Saving)), cmp.Compare(a.Cache, b.Cache), cmp.Compare(a.Text, b.Text))
	})
	best, taken := []report.Finding{}, map[string]int{}
	for _, f := range found {
		if taken[f.Cache]++; taken[f.Cache] <= MaxPerCache {
			best = append(best, f)
		}
	}
	return best
}

// cache is one cache's report, as the findings read it.
type cache struct {
	*report.Report
	worth
	patterns []pattern
}

func newCache(r *report.Report, bar float64) *cache {
	c := &cache{Report: r, worth: worth{bar: bar, minutes: r.End.Sub(r.WindowStart).Minutes()}}
	if r.WindowStart.IsZero() {
		c.minutes = 0
	}
	passing := passingLoads(r)
	for n := range r.Patterns {
		p := newPattern(&r.Patterns[n], passing, c.minutes)
		c.allLoads += weight(p.cost(p.loads))
		c.allBytes += float64(p.bytes())
		if p.Pattern != report.OverflowPattern { // it names nothing that could be changed
			c.patterns = append(c.patterns, p)
		}
	}
	return c
}
