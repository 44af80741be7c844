package app

import (
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// merger merges the reports of the same detectors time after time. Unlike report.Merge, it keeps a pattern's totals from
// falling when one keyspace gives the pattern up and another has it still.
type merger struct {
	last map[*detector.Detector]map[string]report.Traffic
	// left holds what the keyspaces had counted when they gave a pattern up.
	left map[string]report.Traffic
}

func (g *merger) merge(detectors []*detector.Detector, reports []*report.Report) *report.Report {
	if len(detectors) == 1 && len(g.last) == 0 {
		return reports[0]
	}
	now := map[*detector.Detector]map[string]report.Traffic{}
	for i, d := range detectors {
		now[d] = make(map[string]report.Traffic, len(reports[i].Patterns))
		for _, p := range reports[i].Patterns {
			now[d][p.Pattern] = p.Total
		}
	}
	m, left := report.Merge(reports...), map[string]report.Traffic{}
	for i := range m.Patterns {
		p := &m.Patterns[i]
		gone := g.left[p.Pattern]
		for d, patterns := range g.last {
			if before := patterns[p.Pattern]; now[d][p.Pattern].Below(before) {
				gone = gone.Plus(before)
			}
		}
		p.Total, left[p.Pattern] = p.Total.Plus(gone), gone
	}
	g.last, g.left = now, left
	return m
}
