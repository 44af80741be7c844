package findings

import (
	"math"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

func named(name string) string { return "`" + name + "`" }

func size(bytes float64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func share(part, whole float64) string { return units.Percent(min(part/whole, 1)) }

// aMinute writes the database's time or, where that is not known, the loads.
func aMinute(s report.Saving) string {
	if s.OriginSecondsPerMinute > 0 && s.OriginSecondsPerMinute >= s.LoadsPerMinute/quickLoadsPerSecond {
		return units.Rounded(s.OriginSecondsPerMinute) + " s a minute"
	}
	return units.Counted(uint64(math.Round(s.LoadsPerMinute)), "load") + " a minute"
}

// costs opens a finding on the loads that have one cause.
func (p *pattern) costs(loads float64, cause string) string {
	lead := named(p.Pattern) + " costs the database "
	if p.Estimated {
		lead += "about "
	}
	lead += aMinute(p.cost(p.loads))
	if p.hadIncident {
		lead += ", incidents aside"
	}
	return lead + "; " + share(loads, p.loads) + " of its loads are " + cause + ". "
}

// expiryCosts owns up to the loads that may be expiries too, since a range of savings reaches into those.
func (p *pattern) expiryCosts() string {
	const many = 0.1
	if p.unknown > many*p.loads {
		return p.costs(p.expiry, "expiries, and the cause of "+share(p.unknown, p.loads)+" is unknown")
	}
	return p.costs(p.expiry, "expiries")
}

// between writes a saving out of whole, of which only the bounds may be known.
func between(least, most, whole float64) string {
	if from, to := share(least, whole), share(most, whole); most > least && from != to {
		return from + " to " + to
	}
	return share(least, whole)
}

// otherTTL is the subject of a sentence on an option.
func (p *pattern) otherTTL(o report.TTLOption) string {
	ttl := "A TTL of "
	if p.TTL.Max > 1.05*p.TTL.Min {
		ttl = "A mean TTL of "
	}
	return ttl + units.TTL(o.TTLSeconds) + " in place of " + units.TTL(p.OptionsTTL())
}

// waitNote leaves out the few seconds that change nothing.
func waitNote(seconds float64, purpose string) string {
	if seconds < 5 {
		return ""
	}
	return " Watch for " + units.TTL(seconds) + " more to " + purpose + "."
}
