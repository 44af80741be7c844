package exporter

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/report"
)

// collectRecent exports what the alert rules need: when each pattern last had an incident, under labels
// that its repeats share, and what to say about it. Critical incidents have places of their own, so
// that smaller ones neither hide them nor take over their text. Caches do not share these caps: an old series
// that came back with a larger share would pass for a new incident.
func (m *metrics) collectRecent(s scrape, r *report.Report) {
	lastActive := func(i *report.Incident) time.Time {
		if i.Open() {
			return cmp.Or(r.End, i.DetectedAt) // a cache that has moved away has no time
		}
		return i.End
	}
	latestFirst := make([]*report.Incident, 0, len(r.Incidents))
	for n := range slices.Backward(r.Incidents) {
		latestFirst = append(latestFirst, &r.Incidents[n])
	}
	slices.SortStableFunc(latestFirst, func(a, b *report.Incident) int { return lastActive(b).Compare(lastActive(a)) })

	for _, kind := range report.Kinds() {
		for _, least := range []report.Severity{report.Warning, report.Critical} {
			seen := labelSet{limit: maxRecentOthers}
			if kind == report.Stampede {
				seen.limit = maxRecentStampedes
			}
			for _, i := range latestFirst {
				if i.Kind != kind || i.Standing || (least == report.Critical && i.Severity != least) || !seen.admit(i.Pattern) {
					continue
				}
				fix := ""
				if lasting := i.LastingFixes(); len(lasting) > 0 {
					fix = lasting[0].Fix
				}
				s.put(m.recentAt, float64(lastActive(i).UnixMilli())/1000, string(kind), i.Pattern, string(least))
				s.put(m.recentLoads, float64(i.OriginLoads), string(kind), i.Pattern, string(least), i.Key, queryLabel(i.Query), fix)
			}
		}
	}
}
