package detector

import "github.com/drover/drover/report"

// Merger reports on the same detectors time after time. Unlike report.Merge, it keeps a pattern's totals from
// falling when one keyspace gives the pattern up and another has it still.
type Merger struct {
	last map[*Detector]map[string]report.Traffic
	// left holds what the keyspaces had counted when they gave a pattern up.
	left map[string]report.Traffic
}

// Report returns the detectors' reports as one.
func (g *Merger) Report(detectors []*Detector) *report.Report {
	if len(detectors) == 1 && len(g.last) == 0 {
		return detectors[0].Report()
	}
	reports, now := make([]*report.Report, len(detectors)), map[*Detector]map[string]report.Traffic{}
	for i, d := range detectors {
		reports[i] = d.Report()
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
