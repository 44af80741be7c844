package report

import (
	"cmp"
	"slices"
	"time"
)

// Merge joins the reports of separate keyspaces. Their keys stay apart, and patterns of the same
// name are added up.
func Merge(reports ...*Report) *Report {
	if len(reports) == 1 {
		return reports[0]
	}
	m := emptyReport()
	patternAt := map[string]int{}
	for _, r := range reports {
		m.addSpan(r)
		m.addCounts(r)
		m.Incidents, m.Forecasts = append(m.Incidents, r.Incidents...), append(m.Forecasts, r.Forecasts...)
		m.TopKeys, m.TopBandwidth = append(m.TopKeys, r.TopKeys...), append(m.TopBandwidth, r.TopBandwidth...)
		m.BigKeys, m.MemoryOptions = append(m.BigKeys, r.BigKeys...), append(m.MemoryOptions, r.MemoryOptions...)
		m.addQueries(r)
		m.Notes, m.Sources, m.Shards = append(m.Notes, r.Notes...), append(m.Sources, r.Sources...), append(m.Shards, r.Shards...)
		for _, spot := range r.BlindSpots {
			if !slices.Contains(m.BlindSpots, spot) {
				m.BlindSpots = append(m.BlindSpots, spot)
			}
		}
		for _, p := range r.Patterns {
			if i, ok := patternAt[p.Pattern]; ok {
				m.Patterns[i].Add(&p)
			} else {
				patternAt[p.Pattern], m.Patterns = len(m.Patterns), append(m.Patterns, p)
			}
		}
	}
	slices.SortStableFunc(m.Queries, ByCost)
	slices.SortStableFunc(m.Incidents, ByStart)
	slices.SortStableFunc(m.Forecasts, ByDueTime)
	slices.SortFunc(m.Patterns, ByTraffic)
	slices.SortStableFunc(m.TopKeys, byCommands)
	m.TopKeys = m.TopKeys[:min(len(m.TopKeys), MaxTopKeys)]
	slices.SortStableFunc(m.TopBandwidth, byBytes)
	m.TopBandwidth = m.TopBandwidth[:min(len(m.TopBandwidth), MaxTopKeys)]
	m.BigKeys = Biggest(m.BigKeys)
	return m
}

func emptyReport() *Report {
	r := &Report{
		Incidents: []Incident{}, Forecasts: []Forecast{}, TopKeys: []TopKey{}, Patterns: []PatternStats{},
		Queries: []Query{}, BlindSpots: []BlindSpot{}, Notes: []Note{}, Sources: []Source{}, Shards: []Shard{},
	}
	for _, kind := range Kinds() {
		r.Totals = append(r.Totals, KindTotal{Kind: kind})
	}
	return r
}

func (r *Report) addSpan(other *Report) {
	r.Start, r.WindowStart = earlier(r.Start, other.Start), earlier(r.WindowStart, other.WindowStart)
	if other.End.After(r.End) {
		r.End = other.End
	}
}

func (r *Report) addQueries(other *Report) {
	for _, q := range other.Queries {
		if i := slices.IndexFunc(r.Queries, func(known Query) bool { return known.Query == q.Query }); i >= 0 {
			r.Queries[i].Add(q)
		} else {
			r.Queries = append(r.Queries, q)
		}
	}
}

func (r *Report) addCounts(other *Report) {
	r.Estimated, r.Rolling = r.Estimated || other.Estimated, r.Rolling || other.Rolling
	r.Log = LogStatus{r.Log.Read || other.Log.Read, r.Log.Partial || other.Log.Partial, cmp.Or(r.Log.SkewSeconds, other.Log.SkewSeconds)}
	r.Commands += other.Commands
	r.Statements += other.Statements
	r.Unparsed += other.Unparsed
	r.Events += other.Events
	r.OriginLoads += other.OriginLoads
	r.Dropped.Events += other.Dropped.Events
	r.Dropped.Keys += other.Dropped.Keys
	r.Dropped.Patterns += other.Dropped.Patterns
	r.Dropped.Incidents += other.Dropped.Incidents
	for _, total := range other.Totals {
		i := slices.IndexFunc(r.Totals, func(t KindTotal) bool { return t.Kind == total.Kind })
		r.Totals[i].Incidents += total.Incidents
		r.Totals[i].Critical += total.Critical
		r.Totals[i].Standing += total.Standing
		r.Totals[i].CriticalCost += total.CriticalCost
		r.Totals[i].OriginLoads += total.OriginLoads
	}
}

// Add adds another pattern's figures. Loads that were not timed are taken to be like the rest.
func (p *PatternStats) Add(other *PatternStats) {
	p.TTLOptions, p.Unread = addTTLOptions(p, other), addUnread(p, other)
	ours, theirs := float64(p.OriginLoads), float64(other.OriginLoads)
	mean := func(a, b float64) float64 { return (cmp.Or(a, b)*ours + cmp.Or(b, a)*theirs) / max(ours+theirs, 1) }
	p.LoadSeconds = mean(p.LoadSeconds, other.LoadSeconds)
	p.OriginSeconds = mean(p.OriginSeconds/max(ours, 1), other.OriginSeconds/max(theirs, 1)) * (ours + theirs)
	p.Logged = (p.Logged || ours == 0) && (other.Logged || theirs == 0) && ours+theirs > 0
	switch {
	case p.TTL == TTLRange{}:
		p.TTL = other.TTL
	case other.TTL != TTLRange{}:
		share := writeShare(other, p)
		p.TTL = TTLRange{min(p.TTL.Min, other.TTL.Min), p.TTL.Mean + share*(other.TTL.Mean-p.TTL.Mean), max(p.TTL.Max, other.TTL.Max)}
	}
	p.Traffic, p.Total = p.Plus(other.Traffic), p.Total.Plus(other.Total)
	p.DistinctKeys += other.DistinctKeys
	p.Stored = p.Stored.Plus(other.Stored)
	p.Estimated = p.Estimated || other.Estimated
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func byCommands(a, b TopKey) int    { return cmp.Compare(b.Count, a.Count) }
func byBytes(a, b BandwidthKey) int { return cmp.Compare(b.Bytes, a.Bytes) }

// ByStart is the order of a report's incidents.
func ByStart(a, b Incident) int { return a.Start.Compare(b.Start) }

// ByDueTime is the order of its forecasts.
func ByDueTime(a, b Forecast) int { return a.DueAt.Compare(b.DueAt) }

// ByTraffic is the order of its patterns.
func ByTraffic(a, b PatternStats) int {
	return cmp.Or(cmp.Compare(b.Reads+b.Writes, a.Reads+a.Writes), cmp.Compare(b.Stored.bytes(), a.Stored.bytes()),
		cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Cache, b.Cache))
}
