package render

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/detector"
)

// repeats are the incidents of one kind on one key or pattern.
type repeats struct {
	worst       *detector.Incident
	times       int
	loads       uint64
	first, last time.Time
}

// foldRepeats groups incidents, which come oldest first, and puts the worst group first.
func foldRepeats(incidents []detector.Incident) []repeats {
	type subject struct {
		kind               detector.Kind
		db                 uint32
		node, key, pattern string
	}
	var groups []repeats
	index := map[subject]int{}
	for n := range incidents {
		i := &incidents[n]
		s := subject{kind: i.Kind, db: i.DB, node: i.Node, key: i.Key}
		if i.Key == "" { // a key's pattern may change as it is learned
			s.pattern = i.Pattern
		}
		if _, seen := index[s]; !seen {
			index[s] = len(groups)
			groups = append(groups, repeats{worst: i, first: i.Start})
		}
		g := &groups[index[s]]
		g.times++
		g.loads += i.OriginLoads
		g.last = i.Start
		if worseFirst(i, g.worst, i.OriginLoads, g.worst.OriginLoads) < 0 {
			g.worst = i
		}
	}
	slices.SortStableFunc(groups, func(a, b repeats) int { return worseFirst(a.worst, b.worst, a.loads, b.loads) })
	return groups
}

func worseFirst(a, b *detector.Incident, aLoads, bLoads uint64) int {
	if a.Severity != b.Severity {
		if a.Severity == detector.Critical {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(bLoads, aLoads), cmp.Compare(b.PeakRate, a.PeakRate))
}
