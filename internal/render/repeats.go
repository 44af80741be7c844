package render

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// repeats are the incidents of one kind on one key or pattern.
type repeats struct {
	first, worst, latest *report.Incident
	all                  []*report.Incident // oldest first
	loads                uint64
	// seconds is the sum of their originTime.
	seconds float64
	// partial is true if there may have been more than these.
	partial bool
}

// foldRepeats groups incidents, which come oldest first, and leaves out what is standing. The group of the worst
// incident comes first, and the others follow by what they cost in all.
func foldRepeats(incidents []report.Incident) []repeats {
	type subject struct {
		kind                             report.Kind
		cause                            report.Cause
		db                               uint32
		cache, node, key, pattern, query string
	}
	type id struct{ cache, id string }
	groups := make([]repeats, 0, len(incidents))
	index, byID := make(map[subject]int, len(incidents)), make(map[id]int, len(incidents))
	for n := range incidents {
		i := &incidents[n]
		if i.Standing {
			continue
		}
		s := subject{kind: i.Kind, db: i.DB, cache: i.Cache, node: i.Node, key: i.Key}
		if i.Key == "" { // a key's pattern may change as it is learned
			s.pattern = i.Pattern
		}
		if i.LogOnly() {
			s.query = i.Query
		}
		if i.Kind == report.Avalanche {
			if s.cause = i.Cause; !i.Surge() {
				s.pattern = ""
			}
		}
		place, seen := index[s]
		if i.Repeat.Count > 0 && i.Cause == report.CauseSlotRollover {
			if previous, ok := byID[id{i.Cache, i.Repeat.PreviousID}]; ok {
				place, seen, index[s] = previous, true, previous // a time-slot key has a new name each time
			}
		}
		if !seen {
			place, index[s] = len(groups), len(groups)
			groups = append(groups, repeats{first: i, worst: i})
		}
		byID[id{i.Cache, i.ID}] = place
		g := &groups[place]
		g.all = append(g.all, i)
		g.loads += i.OriginLoads
		g.seconds += originTime(i)
		g.latest = i
		if worseFirst(i, g.worst, originTime(i), originTime(g.worst)) < 0 {
			g.worst = i
		}
	}
	slices.SortStableFunc(groups, func(a, b repeats) int { return worseFirst(a.worst, b.worst, a.seconds, b.seconds) })
	worst := 0
	for n, g := range groups {
		if w := groups[worst].worst; worseFirst(g.worst, w, originTime(g.worst), originTime(w)) < 0 {
			worst = n
		}
	}
	if worst > 0 {
		return slices.Concat(groups[worst:worst+1], groups[:worst], groups[worst+1:])
	}
	return groups
}

// rhythm says how an incident repeats and when it is due again, as far as either is known.
func rhythm(i *report.Incident, told time.Time) string {
	var sentences []string
	if r := i.Repeat; r.EverySeconds > 0 {
		because := ""
		switch {
		case r.Because == report.RepeatsWithSlot:
			because = ", when the slot turns"
		case r.Because == report.RepeatsWithTTL && i.Kind == report.SynchronizedExpiry:
			because = ", the keys' TTL"
		case r.Because == report.RepeatsWithTTL:
			because = ", the key's TTL"
		case i.ExpiresInValue():
			because = ", well within the TTL, so the value probably holds an expiry of its own"
		case i.Cause == report.CauseExpiry && i.TTLSeconds > 0 && r.EverySeconds > i.TTLSeconds && r.EverySeconds <= i.TTLSeconds+3*i.LoadSeconds:
			because = ", the TTL plus the time of the loads"
		}
		sentences = append(sentences, "It repeats every "+units.Seconds(r.EverySeconds)+because+"; "+humanize.Ordinal(r.Count)+" time.")
	} else if r.Count > 0 {
		sentences = append(sentences, "It came back after "+units.Seconds(r.GapSeconds)+"; "+humanize.Ordinal(r.Count)+" time.")
	}
	if !i.NextDueAt.IsZero() {
		sentences = append(sentences, "Next: "+clockAfter(told, i.NextDueAt)+".")
	}
	return strings.Join(sentences, " ")
}

// originTime is what incidents are ranked by. Loads whose time is unknown count as quick lookups, so that all share one order.
func originTime(i *report.Incident) float64 {
	const lookupSeconds = 0.01
	return cmp.Or(i.OriginSeconds, lookupSeconds*float64(i.OriginLoads))
}

func worseFirst(a, b *report.Incident, aSeconds, bSeconds float64) int {
	if a.Severity != b.Severity {
		if a.Severity == report.Critical {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(bSeconds, aSeconds), cmp.Compare(b.PeakRate, a.PeakRate))
}
