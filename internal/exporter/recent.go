package exporter

import (
	"slices"
	"time"

	"github.com/drover/drover/detector"
)

// collectRecent exports what the alert rules need: when each pattern last had an incident, under labels
// that its repeats share, and what to say about it. Critical incidents have places of their own, so
// that smaller ones neither hide them nor take over their text.
func (m *metrics) collectRecent(s scrape, r *detector.Report) {
	lastActive := func(i *detector.Incident) time.Time {
		if i.Open() {
			return r.End
		}
		return i.End
	}
	latestFirst := make([]*detector.Incident, 0, len(r.Incidents))
	for n := range slices.Backward(r.Incidents) {
		latestFirst = append(latestFirst, &r.Incidents[n])
	}
	slices.SortStableFunc(latestFirst, func(a, b *detector.Incident) int { return lastActive(b).Compare(lastActive(a)) })

	for _, kind := range detector.Kinds() {
		for _, least := range []detector.Severity{detector.Warning, detector.Critical} {
			seen := labelSet{limit: s.share(maxRecentOthers)}
			if kind == detector.Stampede {
				seen.limit = s.share(maxRecentStampedes)
			}
			for _, i := range latestFirst {
				if i.Kind != kind || (least == detector.Critical && i.Severity != least) || !seen.admit(i.Pattern) {
					continue
				}
				fix := ""
				if len(i.Advice) > 0 {
					fix = i.Advice[0].Fix
				}
				s.put(m.recentAt, float64(lastActive(i).UnixMilli())/1000, string(kind), i.Pattern, string(least))
				s.put(m.recentLoads, float64(i.OriginLoads), string(kind), i.Pattern, string(least), i.Key, queryLabel(i.Query), fix)
			}
		}
	}
}
