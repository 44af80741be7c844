package render

import (
	"fmt"
	"math"
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	maxQueries = 10
	// maxQueryLength is what a story shows of a query. JSON has it all.
	maxQueryLength = 300
)

// logStory tells an incident that only the database saw.
func logStory(i *report.Incident) string {
	if i.Kind == report.Penetration {
		return fmt.Sprintf("The database was asked for %s that do not exist, starting at %s. It ran %s %s%s%s.",
			about(i.Estimated)+units.Counted(i.DistinctKeys, "id"), clock(i.Start),
			about(i.Estimated)+units.Counted(i.OriginLoads, "lookup"), lasted(i), peak(i), spent(i))
	}
	var from string
	if i.Connections > 0 {
		from = " from at least " + units.Counted(uint64(i.Connections), "connection")
	}
	span := lasted(i)
	if i.End.Equal(i.Start) { // a log of whole seconds
		span = "within a second"
	}
	return fmt.Sprintf("At %s the database ran one statement %s with the same parameters,%s %s%s. "+
		"No key was seen to miss, so an entry may have expired in a cache that drover does not watch, such as Caffeine inside the application.",
		clock(i.Start), about(i.Estimated)+units.Counted(i.OriginLoads, "time"), from, span, spent(i))
}

// databaseSide is a sentence on what the log holds of an incident in the cache.
func databaseSide(i *report.Incident) string {
	if i.DatabaseLoads == 0 || i.LogOnly() {
		return ""
	}
	what := "load"
	if i.Kind == report.Avalanche { // all its queries count, and a load may run several
		what = "statement"
	}
	return " The database logged " + units.Counted(i.DatabaseLoads, what) + spent(i) + "."
}

func spent(i *report.Incident) string {
	if i.DatabaseSeconds == 0 {
		return ""
	}
	return ", and spent " + units.Seconds(i.DatabaseSeconds) + " on them"
}

func queryLine(i *report.Incident) string {
	if i.Query == "" {
		return ""
	}
	return "Query: " + quoted(Cut(i.Query, maxQueryLength))
}

// logCaveats says what a reader must know before trusting the log's figures.
func logCaveats(log report.LogStatus) (sentences string) {
	if log.Partial {
		sentences = " The query log is partial, so its counts may be too low."
	}
	if log.SkewSeconds != 0 {
		way := "ahead of"
		if log.SkewSeconds < 0 {
			way = "behind"
		}
		sentences += " The log's clock is " + units.Seconds(math.Abs(log.SkewSeconds)) + " " + way + " the cache's, which is allowed for."
	}
	return sentences
}

func (d *document) queries(queries []report.Query, log report.LogStatus) {
	title := "Queries"
	if log.Partial {
		title += ", from a partial log"
	}
	queries = slices.DeleteFunc(slices.Clone(queries), func(q report.Query) bool { return !q.Ranked() })
	cacheOf := func(q report.Query) string { return q.Cache }
	fairTable(d, title, "executions\ttime\tno rows\tquery", queries, maxQueries, cacheOf, func(q report.Query) string {
		// A log may hold neither figure, and a zero would pass for one.
		seconds, noRows, query := "-", "-", bare(d.shortened(q.Query))
		if q.Seconds > 0 {
			seconds = units.Seconds(q.Seconds)
		}
		if q.NoRows > 0 {
			noRows = units.Number(q.NoRows)
		}
		if q.Pattern != "" {
			query += "  (loads " + bare(d.shortened(q.Pattern)) + ")"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s", units.Number(q.Count), seconds, noRows, query)
	})
}
