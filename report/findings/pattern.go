package findings

import (
	"cmp"

	"github.com/drover/drover/report"
)

// pattern is a pattern's ordinary traffic, for a minute. The loads of incidents that pass are left out.
type pattern struct {
	*report.PatternStats
	reads, writes, loads                         float64
	expiry, eviction, absent, duplicate, unknown float64
	// loadSeconds is the time of one load, or zero.
	loadSeconds float64
	// hadIncident is true if loads were left out.
	hadIncident bool
}

func newPattern(stats *report.PatternStats, passing passing, minutes float64) pattern {
	p := pattern{PatternStats: stats}
	if minutes < shortestWatch.Minutes() {
		return p
	}
	p.reads, p.writes, p.loads = float64(stats.Reads)/minutes, float64(stats.Writes)/minutes, float64(stats.OriginLoads)/minutes
	ordinary := func(all, passed uint64) float64 {
		left := max(float64(all)-incidentMargin*float64(passed), 0)
		p.loads -= (float64(all) - left) / minutes
		return left / minutes
	}
	all, passed := stats.LoadsByCause, passing.of(stats.Pattern)
	p.loadSeconds = ordinaryLoadSeconds(stats, passed)
	before := p.loads
	p.expiry, p.eviction = ordinary(all.Expiry, passed.Expiry), ordinary(all.Eviction, passed.Eviction)
	p.absent, p.duplicate = ordinary(all.Absent, passed.Absent), ordinary(all.Duplicate, passed.Duplicate)
	p.unknown = ordinary(all.Unknown, passed.Unknown)
	ordinary(all.Invalidation, passed.Invalidation)
	p.hadIncident = p.loads < 0.95*before
	return p
}

// ordinaryLoadSeconds leaves out the loads of incidents, which are often far slower. If the rest is lost in their time, it is not known.
func ordinaryLoadSeconds(stats *report.PatternStats, passed passed) float64 {
	loads := float64(stats.OriginLoads)
	mean := cmp.Or(stats.OriginSeconds/max(loads, 1), stats.LoadSeconds)
	if passed.seconds <= incidentMargin*mean*passed.loads {
		return mean
	}
	return min(mean, max(mean*loads-passed.seconds, 0)/max(loads-passed.loads, 1))
}

// cost is what some loads a minute cost, and so what is saved without them.
func (p *pattern) cost(loads float64) report.Saving {
	return report.Saving{LoadsPerMinute: loads, OriginSecondsPerMinute: loads * p.loadSeconds}
}

// bytes is the pattern's memory, by the sample of stored keys or else by the replay.
func (p *pattern) bytes() uint64 {
	switch {
	case p.Stored != nil:
		return p.Stored.Bytes
	case len(p.TTLOptions) > 0:
		return uint64(max(int64(p.TTLOptions[0].Bytes)-p.TTLOptions[0].MoreBytes, 0))
	}
	return p.Unread.Bytes
}

// firstLoads counts the loads of keys that exist, one for each absence.
func (p *pattern) firstLoads() float64 {
	c := p.LoadsByCause
	return float64(max(c.FirstUse+c.Expiry+c.Eviction+c.Invalidation+c.Unknown, 1))
}
