package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxCaches = 64

// caches answers what differs from one cache of a report to the next.
type caches struct {
	whole cache
	named map[string]cache
}

type cache struct {
	// now is the cache's own event time.
	now time.Time
	// window is the span that its patterns cover.
	window time.Duration
	// nameNodes is true if a node's name tells the reader anything, and blind if misses go unseen.
	nameNodes, blind bool
}

func cachesOf(r *report.Report) caches {
	describe := func(part *report.Report) cache {
		var window time.Duration
		if from := cmp.Or(part.WindowStart, part.Start); !from.IsZero() {
			window = part.End.Sub(from)
		}
		return cache{cmp.Or(part.End, r.End), window, severalServers(part), missesUnseen(part.Nodes())}
	}
	c := caches{whole: describe(r), named: map[string]cache{}}
	if len(r.Caches) > 0 {
		// The other lists are long, and dear to take apart.
		for name, part := range (&report.Report{Caches: r.Caches, Sources: r.Sources}).ByCache() {
			c.named[name] = describe(part)
		}
	}
	return c
}

func (c caches) of(name string) cache {
	if named, ok := c.named[name]; ok {
		return named
	}
	return c.whole
}

func (c caches) dueIn(f *report.Forecast) time.Duration { return f.DueAt.Sub(c.of(f.Cache).now) }

func inCache(name string) string {
	if name == "" {
		return ""
	}
	return " in cache " + quoted(shortened(name))
}

// cacheLead goes before a sentence that is about these caches, if they have names.
func cacheLead(names ...string) string {
	if names[0] == "" {
		return ""
	}
	var all []string
	for _, name := range names {
		all = append(all, quoted(shortened(name)))
	}
	if len(all) == 1 {
		return "Cache " + all[0] + ": "
	}
	return "Caches " + strings.Join(all, ", ") + ": "
}

// fairTable is a table whose rows are taken from the caches in turn, so that a busy one hides no
// other. They keep their order.
func fairTable[T any](d *document, title, header string, rows []T, limit int, cacheOf, row func(T) string) {
	names, _ := grouped(rows, func(r T) (string, string) { return cacheOf(r), "" })
	limit = max(limit, len(names))
	table(d, title, header, inTurn(rows, limit, cacheOf), limit, func(n int) string { return row(rows[n]) + inCache(cacheOf(rows[n])) })
}

// inTurn returns the indexes of all. The first limit of them are taken from the groups in turn, and are in order.
func inTurn[T any](all []T, limit int, groupOf func(T) string) []int {
	indexes, ranks, seen := make([]int, len(all)), make([]int, len(all)), map[string]int{}
	for n, item := range all {
		indexes[n], ranks[n] = n, seen[groupOf(item)]
		seen[groupOf(item)]++
	}
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Or(ranks[a]-ranks[b], a-b) })
	slices.Sort(indexes[:min(len(all), limit)])
	return indexes
}

// caches lists them if there are several. The summary tells of a single one.
func (d *document) caches(r *report.Report) {
	if len(r.Caches) < 2 {
		return
	}
	table(d, "Caches", "commands\tstatements\tincidents\tlatest event (UTC)\tcache", r.Caches, maxCaches, func(c report.Cache) string {
		var incidents uint64
		for _, total := range c.Totals {
			incidents += total.Incidents
		}
		latest, name := "-", bare(shortened(c.Name))
		if !c.End.IsZero() {
			latest = c.End.UTC().Format(time.DateTime)
		}
		if !slices.ContainsFunc(r.Sources, func(s report.Source) bool { return s.Cache == c.Name }) {
			name += " (not watched here now)"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", about(c.Estimated)+units.Number(c.Commands), units.Number(c.Statements), units.Number(incidents), latest, name)
	})
}
