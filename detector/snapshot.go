package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/sketch"
)

// freshCounts is the number of distinct-key counts that one report of a window brings up to date.
const freshCounts = 8

// Report returns a snapshot that shares nothing that changes with the detector.
func (d *Detector) Report() *Report {
	r := &Report{
		Rolling:  d.config.Window > 0,
		Commands: d.commands, Unparsed: d.unparsed, Events: d.events, Dropped: d.dropped,
		Incidents:    d.incidents.report(),
		Forecasts:    d.forecasts(),
		TopKeys:      d.reportTopKeys(),
		TopBandwidth: d.reportBandwidth(),
		Patterns:     d.reportPatterns(),
		Queries:      d.log.queries.report(),
		Statements:   d.log.statements,
		Log:          d.logStatus(),
		BlindSpots:   d.blindSpots(),
		Notes:        append([]Note{}, d.incidents.notes...),
		Sources:      d.sources.report(),
		Shards:       d.sources.shards(d.config.Keyspace),
		Estimated:    d.estimated(),
	}
	r.Notes = append(r.Notes, d.logNotes(r.Log)...)
	if d.log.echoed {
		r.Sources = slices.DeleteFunc(r.Sources, func(s Source) bool { return s.Log })
	}
	linkForecasts(r.Incidents, r.Forecasts)
	if d.first != 0 {
		r.Start, r.End, r.WindowStart = d.first.UTC(), d.now.UTC(), d.windowStart.UTC()
		if !r.Rolling { // recordings may have been joined newest first
			r.End = max(d.now, d.furthest).UTC()
		}
	}
	for _, kind := range Kinds() {
		r.Totals = append(r.Totals, *d.incidents.total(kind))
	}
	return r
}

func (d *Detector) estimated() bool { return *d.sampledIn.Window() }

func (l *incidentLog) report() []Incident {
	for i := range l.ended {
		if l.ended[i].Advice == nil {
			l.ended[i] = advised(l.ended[i])
		}
	}
	all := append(make([]Incident, 0, len(l.ended)+len(l.open)), l.ended...)
	for _, in := range l.open {
		all = append(all, advised(in.snapshot()))
	}
	slices.SortStableFunc(all, byStart)
	return all
}

// reportTopKeys ranks the keys once for all the snapshots that are taken between two batches.
func (d *Detector) reportTopKeys() []TopKey {
	if d.ranked == nil {
		d.ranked = d.rankTopKeys()
	}
	return slices.Clone(d.ranked)
}

func (d *Detector) rankTopKeys() []TopKey {
	items := (*d.top.Window()).Top()
	for i := range items {
		if k := d.keys.find(items[i].Hash); k != nil && k.tracked != 0 {
			items[i].Count += uint64(d.tracked.at(k).unranked)
		}
	}
	slices.SortStableFunc(items, func(a, b sketch.Item[keyName]) int { return cmp.Compare(b.Count, a.Count) })
	seconds := max(d.now.Sub(d.windowStart), time.Second).Seconds()
	top := make([]TopKey, min(len(items), reportedTopKeys))
	for i, item := range items[:len(top)] {
		top[i] = TopKey{DB: item.Value.db, Key: string(item.Value.key), Count: item.Count, Rate: float64(item.Count) / seconds}
		if top[i].Estimated = d.estimated() || !item.Exact(); d.config.Keyspaces > 1 {
			top[i].Keyspace = d.config.Keyspace
		}
		top[i].Pattern = d.patternName(item.Hash, item.Value.key)
		k := d.keys.find(item.Hash)
		if d.config.Window == 0 || k == nil {
			continue
		}
		if d.sampling() {
			if k.tracked != 0 && d.tracked.at(k).estimate.samples > 0 {
				top[i].Rate = d.estimatedRate(d.tracked.at(k))
			}
			continue
		}
		if k.tracked != 0 && d.tracked.at(k).lastReads+d.tracked.at(k).lastWrites > 0 {
			top[i].Rate = float64(d.tracked.at(k).lastReads + d.tracked.at(k).lastWrites)
		} else if k.tracked == 0 {
			top[i].Rate = min(top[i].Rate, float64(d.tracked.bar))
		}
	}
	return top
}

func (d *Detector) reportPatterns() []PatternStats {
	d.patterns.refreshDistinct()
	stats := make([]PatternStats, 0, d.patterns.len())
	d.patterns.each(func(p *pattern) {
		if p.total == (Traffic{}) {
			return
		}
		w := p.window.Window()
		stats = append(stats, PatternStats{
			Pattern: p.name, Traffic: p.total.minus(w.before), Total: p.total,
			DistinctKeys: w.reportedKeys(), TTL: w.ttls.report(), Estimated: d.estimated(),
		})
	})
	slices.SortFunc(stats, byTraffic)
	return stats
}

// refreshDistinct brings counts of distinct keys up to date. A live report is taken often, so it
// does only a few each time, in turn.
func (s *patternSet) refreshDistinct() {
	refreshed := 0
	for range s.all {
		s.refreshNext = (s.refreshNext + 1) % len(s.all)
		if w := s.all[s.refreshNext].window.Window(); w.reported.Update(&w.distinct) {
			if refreshed++; refreshed == freshCounts && s.config.Window > 0 {
				return
			}
		}
	}
}
