package findings

import (
	"time"

	"github.com/drover/drover/report"
)

const (
	// incidentMargin allows for the loads that come before an incident is counted, and after.
	incidentMargin = 1.1
	// Incidents are part of the ordinary traffic once they have gone on for half of the window and for leastSpell,
	// in one that still lasts or in leastRepeats.
	leastSpell   = 30 * time.Second
	leastRepeats = 3
	// stillLasting is how near the end of a recording an incident must reach.
	stillLasting = 5 * time.Second
)

// passing holds the loads of incidents that say nothing of the next minute, by pattern. Those under the empty name may be any pattern's.
type passing map[string]passed

type passed struct {
	report.Causes
	// loads and seconds are those of the incidents that were timed.
	loads, seconds float64
}

// of leaves out the time of an avalanche, of which each pattern's part is not known.
func (p passing) of(pattern string) passed {
	own := p[pattern]
	own.Causes = own.Plus(p[""].Causes)
	return own
}

func passingLoads(r *report.Report) passing {
	type series struct {
		kind    report.Kind
		pattern string
	}
	all := map[series][]*report.Incident{}
	for n := range r.Incidents {
		if i := &r.Incidents[n]; !i.Standing && !i.LogOnly() && (i.Open() || i.End.After(r.WindowStart)) {
			s := series{i.Kind, i.Pattern}
			all[s] = append(all[s], i)
		}
	}
	p := passing{}
	for _, incidents := range all {
		if goOn(incidents, r) {
			continue
		}
		for _, i := range incidents {
			patterns := append([]string{i.Pattern}, i.AlsoPatterns...)
			if i.Kind == report.Avalanche && !i.Surge() {
				patterns = []string{""}
			}
			for _, name := range patterns {
				sum := p[name]
				sum.Causes = sum.Plus(causesOf(i, r))
				if seconds := max(i.OriginSeconds, i.LoadSeconds*float64(i.OriginLoads)); seconds > 0 {
					sum.loads, sum.seconds = sum.loads+float64(i.OriginLoads), sum.seconds+seconds
				}
				p[name] = sum
			}
		}
	}
	return p
}

// goOn reports whether incidents, oldest first, are the rule in r's window.
func goOn(incidents []*report.Incident, r *report.Report) bool {
	spell := max(r.End.Sub(r.WindowStart)/2, leastSpell)
	first, last := incidents[0], incidents[len(incidents)-1]
	if len(incidents) >= leastRepeats && last.Start.Sub(first.Start) >= spell {
		return true
	}
	return first.Kind != report.Avalanche && stillLasts(last, r.End) && r.End.Sub(last.Start) >= spell
}

func stillLasts(i *report.Incident, now time.Time) bool {
	return i.Open() || now.Sub(i.End) < stillLasting
}

// causesOf splits an incident's loads.
func causesOf(i *report.Incident, r *report.Report) (c report.Causes) {
	if i.Kind == report.Penetration {
		return report.Causes{Absent: i.OriginLoads}
	}
	first := min(i.DistinctKeys, i.OriginLoads)
	c.Duplicate = i.OriginLoads - first
	switch {
	case i.Kind == report.SynchronizedExpiry && dueAgain(i, r.End): // its loads are spread over its TTL
		c.Expiry = uint64(float64(first) * max(1-r.End.Sub(r.WindowStart).Seconds()/i.TTLSeconds, 0))
	case i.Kind == report.SynchronizedExpiry:
		c.Expiry = first
	case i.Cause == report.CauseEviction:
		c.Eviction = first
	case i.Kind == report.Avalanche:
		c.Invalidation, c.Unknown = first, first
	}
	return c
}

// dueAgain reports whether a wave's keys are yet to expire again. With a short TTL, it is left to the repeats to show that.
func dueAgain(wave *report.Incident, now time.Time) bool {
	return wave.TTLSeconds >= leastSpell.Seconds() && (wave.Open() || now.Sub(wave.End).Seconds() < wave.TTLSeconds)
}
