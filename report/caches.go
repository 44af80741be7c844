package report

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"
)

// leastTopKeys is the number of top keys that each cache keeps, however many caches there are.
const leastTopKeys = 5

// Cache is one named cache's own part of the fields that a Report sums up. Each cache has its own
// event time, so "now" is its End and not the report's.
type Cache struct {
	Name        string      `json:"name"`
	Start       time.Time   `json:"start,omitzero"`
	End         time.Time   `json:"end,omitzero"`
	WindowStart time.Time   `json:"window_start,omitzero"`
	Estimated   bool        `json:"estimated"`
	Commands    uint64      `json:"commands"`
	Statements  uint64      `json:"statements"`
	Unparsed    uint64      `json:"unparsed"`
	Events      uint64      `json:"events"`
	OriginLoads uint64      `json:"-"`
	Log         LogStatus   `json:"query_log,omitzero"`
	Totals      []KindTotal `json:"totals"`
	Dropped     Dropped     `json:"dropped"`
}

// JoinCaches makes one report of those of separate caches, given by their names, none of which is
// empty. Unlike Merge it keeps everything apart but the counts. It leaves its inputs as they are.
func JoinCaches(reports map[string]*Report) *Report {
	j := emptyReport()
	j.Caches = []Cache{}
	topKeys := fairTopKeys(reports, func(r *Report) int { return len(r.TopKeys) })
	heavyKeys := fairTopKeys(reports, func(r *Report) int { return len(r.TopBandwidth) })
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		r, own := reports[name], emptyReport()
		own.addCounts(r)
		j.Caches = append(j.Caches, Cache{
			Name: name, Start: r.Start, End: r.End, WindowStart: r.WindowStart, Estimated: r.Estimated,
			Commands: r.Commands, Statements: r.Statements, Unparsed: r.Unparsed, Events: r.Events, OriginLoads: r.OriginLoads,
			Log: r.Log, Totals: own.Totals, Dropped: r.Dropped,
		})
		j.addSpan(r)
		j.addCounts(r)
		if j.Mitigation.Mode == "" {
			j.Mitigation = r.Mitigation
		}
		added := Report{
			Incidents: extend(&j.Incidents, r.Incidents), Forecasts: extend(&j.Forecasts, r.Forecasts),
			TopKeys:      extend(&j.TopKeys, r.TopKeys[:min(len(r.TopKeys), topKeys)]),
			TopBandwidth: extend(&j.TopBandwidth, r.TopBandwidth[:min(len(r.TopBandwidth), heavyKeys)]),
			Patterns:     extend(&j.Patterns, r.Patterns), Queries: extend(&j.Queries, r.Queries),
			BlindSpots: extend(&j.BlindSpots, r.BlindSpots), Notes: extend(&j.Notes, r.Notes),
			Sources: extend(&j.Sources, r.Sources), Shards: extend(&j.Shards, r.Shards),
			BigKeys: extend(&j.BigKeys, r.BigKeys), MemoryOptions: extend(&j.MemoryOptions, r.MemoryOptions), Findings: extend(&j.Findings, r.Findings),
		}
		for field := range added.CacheFields() {
			*field = name
		}
	}
	slices.SortStableFunc(j.Incidents, ByStart)
	dueIn := func(f *Forecast) time.Duration { return f.DueAt.Sub(reports[f.Cache].End) }
	slices.SortStableFunc(j.Forecasts, func(a, b Forecast) int { return cmp.Compare(dueIn(&a), dueIn(&b)) })
	slices.SortStableFunc(j.TopKeys, byCommands)
	slices.SortStableFunc(j.TopBandwidth, byBytes)
	slices.SortStableFunc(j.Queries, ByCost)
	slices.SortFunc(j.Patterns, ByTraffic)
	return j
}

// extend appends more to list, and returns the copies.
func extend[T any](list *[]T, more []T) []T {
	*list = append(*list, more...)
	return (*list)[len(*list)-len(more):]
}

// fairTopKeys returns how many top keys each cache may keep. Room that one leaves goes to the others.
func fairTopKeys(reports map[string]*Report, listed func(*Report) int) int {
	for each := MaxTopKeys; each > leastTopKeys; each-- {
		all := 0
		for _, r := range reports {
			all += min(listed(r), each)
		}
		if all <= MaxTopKeys {
			return each
		}
	}
	return leastTopKeys
}

// CacheFields yields the Cache field of each element of the report's lists.
// Only the owner of those lists may write to them.
func (r *Report) CacheFields() iter.Seq[*string] {
	return func(yield func(*string) bool) {
		_ = yieldCaches(r.Incidents, yield) && yieldCaches(r.Forecasts, yield) && yieldCaches(r.TopKeys, yield) &&
			yieldCaches(r.Patterns, yield) && yieldCaches(r.Queries, yield) && yieldCaches(r.BlindSpots, yield) &&
			yieldCaches(r.Notes, yield) && yieldCaches(r.Sources, yield) && yieldCaches(r.Shards, yield) &&
			yieldCaches(r.TopBandwidth, yield) && yieldCaches(r.BigKeys, yield) && yieldCaches(r.MemoryOptions, yield) && yieldCaches(r.Findings, yield)
	}
}

// ByCache takes a joined report apart again: there is a report for each of Caches, in its own event
// time, and one under the empty name for what belongs to none.
func (r *Report) ByCache() map[string]*Report {
	parts := map[string]*Report{"": {Rolling: r.Rolling}}
	for _, c := range r.Caches {
		parts[c.Name] = &Report{
			Start: c.Start, End: c.End, WindowStart: c.WindowStart, Rolling: r.Rolling, Estimated: c.Estimated,
			Commands: c.Commands, Statements: c.Statements, Unparsed: c.Unparsed, Events: c.Events, OriginLoads: c.OriginLoads,
			Log: c.Log, Totals: c.Totals, Dropped: c.Dropped,
		}
	}
	deal(r, parts, func(r *Report) *[]Incident { return &r.Incidents })
	deal(r, parts, func(r *Report) *[]Forecast { return &r.Forecasts })
	deal(r, parts, func(r *Report) *[]TopKey { return &r.TopKeys })
	deal(r, parts, func(r *Report) *[]BandwidthKey { return &r.TopBandwidth })
	deal(r, parts, func(r *Report) *[]PatternStats { return &r.Patterns })
	deal(r, parts, func(r *Report) *[]Query { return &r.Queries })
	deal(r, parts, func(r *Report) *[]BlindSpot { return &r.BlindSpots })
	deal(r, parts, func(r *Report) *[]Note { return &r.Notes })
	deal(r, parts, func(r *Report) *[]Source { return &r.Sources })
	deal(r, parts, func(r *Report) *[]Shard { return &r.Shards })
	deal(r, parts, func(r *Report) *[]BigKey { return &r.BigKeys })
	deal(r, parts, func(r *Report) *[]MemoryOption { return &r.MemoryOptions })
	deal(r, parts, func(r *Report) *[]Finding { return &r.Findings })
	return parts
}

// inCache is a pointer to something that belongs to a cache.
type inCache[T any] interface {
	*T
	cache() *string
}

func (i *Incident) cache() *string     { return &i.Cache }
func (f *Forecast) cache() *string     { return &f.Cache }
func (k *TopKey) cache() *string       { return &k.Cache }
func (k *BandwidthKey) cache() *string { return &k.Cache }
func (p *PatternStats) cache() *string { return &p.Cache }
func (q *Query) cache() *string        { return &q.Cache }
func (b *BlindSpot) cache() *string    { return &b.Cache }
func (n *Note) cache() *string         { return &n.Cache }
func (s *Source) cache() *string       { return &s.Cache }
func (s *Shard) cache() *string        { return &s.Cache }
func (k *BigKey) cache() *string       { return &k.Cache }
func (o *MemoryOption) cache() *string { return &o.Cache }
func (f *Finding) cache() *string      { return &f.Cache }

func yieldCaches[T any, P inCache[T]](list []T, yield func(*string) bool) bool {
	for n := range list {
		if !yield(P(&list[n]).cache()) {
			return false
		}
	}
	return true
}

// deal hands each element of one of r's lists to the part for its cache.
func deal[T any, P inCache[T]](r *Report, parts map[string]*Report, list func(*Report) *[]T) {
	all := *list(r)
	for n := range all {
		part, known := parts[*P(&all[n]).cache()]
		if !known {
			part = parts[""]
		}
		*list(part) = append(*list(part), all[n])
	}
}
