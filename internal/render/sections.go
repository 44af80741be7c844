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

// A report for people shows this much of each list. JSON has it all.
const (
	maxStories   = 10
	maxTopKeys   = 20
	maxPatterns  = 15
	maxNotes     = 10
	maxClients   = 3
	maxNames     = 4
	maxFixes     = 2
	maxForecasts = 10

	maxCell = 120
)

// Verdict sums up a report in one line.
func Verdict(r *report.Report) string {
	var all report.KindTotal
	var kinds []string
	for _, total := range r.Totals {
		all.Incidents += total.Incidents
		all.Critical += total.Critical
		all.OriginLoads += total.OriginLoads
		if total.Incidents > 0 {
			kinds = append(kinds, units.Number(total.Incidents)+" "+KindName(total.Kind))
		}
	}
	if all.Incidents == 0 {
		return quietVerdict(r) + findingsVerdict(r.Findings)
	}
	verdict := units.Counted(all.Incidents, "incident")
	if all.Critical > 0 {
		verdict += ", " + units.Number(all.Critical) + " critical"
	}
	if all.OriginLoads > 0 {
		estimated := slices.ContainsFunc(r.Incidents, func(i report.Incident) bool { return i.Estimated && i.OriginLoads > 0 && !i.Standing })
		verdict += ", " + about(estimated) + units.Counted(all.OriginLoads, "origin load")
	}
	return verdict + " (" + strings.Join(kinds, ", ") + ")."
}

func quietVerdict(r *report.Report) string {
	switch level := standingCount(r); {
	case level != "" && len(r.Unseen()) > 0:
		return level + ". Nothing new was seen to begin, but see the blind spots."
	case level != "":
		return level + ". Nothing new began."
	case len(r.Forecasts) == 0 && r.Commands == 0 && r.Events == 0 && r.Statements == 0:
		return "No traffic was seen, so there is nothing to judge."
	case len(r.Unseen()) > 0:
		return "No incidents found, but some could have gone unseen: see the blind spots."
	case len(r.Forecasts) > 0 && r.Forecasts[len(r.Forecasts)-1].DueAt.Sub(r.End) > report.NearForecast:
		return "No incidents found, but " + units.Number(uint64(len(r.Forecasts))) + " due within a day."
	case len(r.Forecasts) > 0:
		return "No incidents found, but " + units.Number(uint64(len(r.Forecasts))) + " due within the hour."
	}
	return "No incidents found."
}

func (d *document) summary(r *report.Report) {
	read := "Read " + about(r.Estimated) + units.Counted(r.Commands, "command")
	if r.Commands == 0 && r.Events > 0 {
		read = "Read " + units.Counted(r.Events, "notification")
	}
	if statements := units.Counted(r.Statements, "statement"); r.Log.Read && len(r.Nodes()) == 0 {
		read = "Read " + statements
	} else if r.Log.Read {
		read += " and " + statements
	}
	if len(r.Caches) == 1 {
		read += inCache(r.Caches[0].Name)
	}
	if len(r.Caches) > 1 { // each has its own span of time
		read += " in " + units.Counted(uint64(len(r.Caches)), "cache")
	} else if !r.Start.IsZero() {
		read += fmt.Sprintf(" over %s, from %s UTC", units.Seconds(r.End.Sub(r.Start).Seconds()), r.Start.UTC().Format(time.DateTime))
	}
	read += "."
	if r.Unparsed > 0 {
		read += " " + units.Counted(r.Unparsed, "line") + " could not be read."
	}
	read += whatWasLost(r)
	if r.Dropped.Incidents > 0 {
		read += " The report no longer lists " + units.Counted(r.Dropped.Incidents, "incident") + "."
	}
	if len(r.Caches) > 1 {
		d.say(read)
		for _, c := range r.Caches {
			if caveats := logCaveats(c.Log); caveats != "" {
				d.say(cacheLead(c.Name) + caveats[1:])
			}
		}
	} else {
		d.say(read + logCaveats(r.Log))
	}
	d.sampling(r)
}

func (d *document) due(forecasts []report.Forecast, c caches) {
	table(d, dueTitle, "at\tin\texpected loads\twhat", largestWithin(forecasts, maxForecasts), maxForecasts, func(f report.Forecast) string {
		what := quoted(d.shortened(f.Key))
		switch {
		case f.DistinctKeys > 1:
			what = units.Counted(f.DistinctKeys, "key") + " of " + quoted(d.shortened(f.Pattern))
		case f.Key == "" && f.Pattern != "":
			what = "a key of " + quoted(d.shortened(f.Pattern))
		}
		what = KindName(f.Kind) + ": " + what + database(f.DB)
		if c.of(f.Cache).nameNodes {
			what += on(f.Node)
		}
		what += inCache(f.Cache)
		if f.Cause == report.CauseSlotRollover {
			what += ", when the slot turns"
		}
		if f.LoadAssumed {
			what += " (assumes a load takes " + units.Seconds(f.LoadSeconds) + ")"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s", d.clock(f.DueAt), units.Seconds(max(c.dueIn(&f), 0).Seconds()), units.Number(f.ExpectedLoads), what)
	})
}

// largestWithin moves the largest forecast up to the last of the first limit places, if it is due later than those.
func largestWithin(forecasts []report.Forecast, limit int) []report.Forecast {
	largest := 0
	for n, f := range forecasts {
		if f.ExpectedLoads > forecasts[largest].ExpectedLoads {
			largest = n
		}
	}
	if largest < limit {
		return forecasts
	}
	return slices.Concat(forecasts[:limit-1], forecasts[largest:largest+1], forecasts[limit-1:largest], forecasts[largest+1:])
}

// blindSpots tells a reason once, however many kinds it hides, and in however many caches.
func (d *document) blindSpots(spots []report.BlindSpot) {
	if len(spots) > 0 {
		d.heading("Blind spots")
	}
	type telling struct {
		text, remedy string
		named        bool
	}
	causes, kinds := grouped(spots, func(b report.BlindSpot) (report.BlindSpot, string) {
		return report.BlindSpot{Cache: b.Cache, Reason: b.Reason, Remedy: b.Remedy}, KindName(b.Kind)
	})
	tellings, names := grouped(causes, func(b report.BlindSpot) (telling, string) {
		return telling{strings.Join(kinds[b], ", ") + ": " + b.Reason, b.Remedy, b.Cache != ""}, b.Cache
	})
	for _, t := range tellings {
		d.say(cacheLead(names[t]...) + sentence(t.text))
		d.add(remedy, "Remedy: "+ownQuotes(t.remedy))
	}
}

// grouped returns the keys in the order in which they first come, and the words of each.
func grouped[T any, K comparable](all []T, split func(T) (K, string)) (keys []K, words map[K][]string) {
	words = map[K][]string{}
	for _, item := range all {
		key, word := split(item)
		if words[key] == nil {
			keys = append(keys, key)
		}
		words[key] = append(words[key], word)
	}
	return keys, words
}

func (d *document) topKeys(r *report.Report) {
	rate := "average a second"
	if r.Rolling {
		rate = "a second now"
	}
	cacheOf := func(k report.TopKey) string { return k.Cache }
	fairTable(d, "Top keys"+fromSamples(r.Estimated), "commands\t"+rate+"\tkey", r.TopKeys, maxTopKeys, cacheOf, func(k report.TopKey) string {
		return fmt.Sprintf("%s\t%s\t%s%s", about(k.Estimated && !r.Estimated)+units.Number(k.Count), units.Rounded(k.Rate), bare(d.shortened(k.Key)), database(k.DB)+on(k.Keyspace))
	})
}

func (d *document) patterns(patterns []report.PatternStats, c caches, estimated bool) {
	cacheOf := func(p report.PatternStats) string { return p.Cache }
	var filters []report.Filter
	fairTable(d, "Patterns"+fromSamples(estimated), "reads\tmisses\twrites\torigin loads\tkeys\tTTL\tpattern", patterns, maxPatterns, cacheOf, func(p report.PatternStats) string {
		filters = append(filters, report.Filter{Pattern: p.Pattern, Cache: p.Cache})
		misses := units.Number(p.Misses)
		// Where misses are not reported, a zero would pass for a perfect hit ratio.
		if c.of(p.Cache).blind && p.Misses == 0 && p.Reads > 0 {
			misses = "?"
		}
		ttl := "-"
		if p.TTL.Max > 0 {
			ttl = units.Seconds(p.TTL.Max)
			if least := units.Seconds(p.TTL.Min); least != ttl {
				ttl = least + " to " + ttl
			}
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s", units.Number(p.Reads), misses, units.Number(p.Writes),
			units.Number(p.OriginLoads), units.Number(p.DistinctKeys), ttl, bare(d.shortened(p.Pattern)))
	})
	if filters != nil {
		d.last().Filters = filters
	}
}

func (d *document) notes(notes []report.Note) {
	if len(notes) > 0 {
		d.heading("Notes")
	}
	for _, n := range notes[:min(len(notes), maxNotes)] {
		note := sentence(n.Text)
		if subject := cmp.Or(n.Key, n.Pattern); subject != "" {
			note = quoted(d.shortened(subject)) + ": " + note
		}
		if !n.At.IsZero() {
			note = d.clock(n.At) + " " + note
		}
		d.say(cacheLead(n.Cache) + note)
	}
	d.more(len(notes) - maxNotes)
}

func missesUnseen(nodes []report.Source) bool {
	return slices.ContainsFunc(nodes, func(s report.Source) bool { return !s.SeesMisses })
}
