package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	costsTitle = "Costs"
	maxCosts   = 10
	maxBigKeys = 10
)

// costliestFirst returns the patterns that have loads or stored keys.
func costliestFirst(patterns []report.PatternStats) (ranked []*report.PatternStats) {
	for n := range patterns {
		if s := &patterns[n]; s.OriginLoads > 0 || s.Stored != nil && s.Stored.Keys > 0 {
			ranked = append(ranked, s)
		}
	}
	stored := func(s *report.PatternStats) uint64 { return cmp.Or(s.Stored, &report.Stored{}).Bytes }
	slices.SortStableFunc(ranked, func(a, b *report.PatternStats) int {
		return cmp.Or(cmp.Compare(b.OriginSeconds, a.OriginSeconds), cmp.Compare(b.OriginLoads, a.OriginLoads), cmp.Compare(stored(b), stored(a)))
	})
	return ranked
}

// aMinute turns a figure of the cache's window into that of a minute.
func (c cache) aMinute(figure float64) float64 { return 60 * figure / max(c.window.Seconds(), 1) }

// costs ranks the patterns by what they cost the database. A page draws the causes, and needs no words for them.
func (d *document) costs(r *report.Report, c caches, tellCauses bool) {
	ranked := costliestFirst(r.Patterns)
	if len(ranked) == 0 {
		return
	}
	var filters []report.Filter
	var untimed, unsampled bool
	header := "database time a minute\tloads a minute\t"
	if tellCauses {
		header += "why\t"
	}
	sampled := slices.ContainsFunc(ranked, func(s *report.PatternStats) bool { return s.Stored != nil })
	if sampled {
		header += "stored keys\tmemory\t"
	}
	cacheOf := func(s *report.PatternStats) string { return s.Cache }
	fairTable(d, costsTitle+fromSamples(r.Estimated), header+"pattern", ranked, maxCosts, cacheOf, func(s *report.PatternStats) string {
		filters = append(filters, filterOf(s))
		own := c.of(s.Cache)
		seconds, loads, stored := units.Seconds(own.aMinute(s.OriginSeconds)), units.Rounded(own.aMinute(float64(s.OriginLoads))), ""
		if s.OriginLoads == 0 { // or none that could be seen
			seconds, loads = "-", "-"
		} else if s.OriginSeconds == 0 {
			seconds, untimed = "?", true
		}
		if s.Stored != nil {
			stored = units.Number(s.Stored.Keys) + "\t" + sizeIfKnown(s.Stored.Bytes) + "\t"
		} else if sampled {
			stored, unsampled = "?\t?\t", true
		}
		if tellCauses {
			stored = mainCauses(s.LoadsByCause) + "\t" + stored
		}
		return fmt.Sprintf("%s\t%s\t%s%s", seconds, loads, stored, bare(d.shortened(s.Pattern)))
	})
	d.last().Filters = filters
	if untimed {
		d.add(aside, "A time of ? means that "+whyUntimed(r.Log)+".")
	}
	if unsampled {
		d.add(aside, "Stored keys are ? where the sample of the server's keys holds none.")
	}
}

// mainCauses names the two commonest.
func mainCauses(c report.Causes) string {
	causes := causesOf(c)
	slices.SortStableFunc(causes, func(a, b cause) int { return cmp.Compare(b.Loads, a.Loads) })
	var words []string
	for _, cause := range causes[:min(len(causes), 2)] {
		words = append(words, cause.Share+" "+cause.Name)
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}

func whyUntimed(log report.LogStatus) string {
	if log.Read {
		return "no load could be timed, by the cache or by the log"
	}
	return "no load could be timed; " + bare("--query-log") + " would tell"
}

func filterOf(s *report.PatternStats) report.Filter {
	return report.Filter{Pattern: s.Pattern, Cache: s.Cache}
}

func sizeIfKnown(bytes uint64) string {
	if bytes == 0 {
		return "?"
	}
	return humanize.Bytes(bytes)
}

// uncachedQueries has the units of costs, so that the two compare.
func (d *document) uncachedQueries(queries []report.Query) {
	queries = only(queries, func(q report.Query) bool { return q.Uncached && q.Ranked() })
	cacheOf := func(q report.Query) string { return q.Cache }
	fairTable(d, "Uncached queries", "database time a minute\truns a minute\trepeats\tquery", queries, maxCosts/2, cacheOf, func(q report.Query) string {
		seconds := "?"
		if q.Seconds > 0 {
			seconds = units.Seconds(q.PerMinute(q.Seconds))
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s", seconds, units.Rounded(q.PerMinute(float64(q.Count))),
			units.Percent(float64(q.Repeats)/float64(max(q.Count, 1))), bare(d.shortened(q.Query)))
	})
}

func (d *document) bigKeys(keys []report.BigKey) {
	cacheOf := func(k report.BigKey) string { return k.Cache }
	fairTable(d, "Big keys", "size\tmoved a second\tkey", keys, maxBigKeys, cacheOf, func(k report.BigKey) string {
		return fmt.Sprintf("%s\t%s\t%s%s", humanize.Bytes(k.Bytes), humanize.Bytes(uint64(k.Rate)), bare(d.shortened(k.Key)), database(k.DB)+on(k.Keyspace))
	})
}
