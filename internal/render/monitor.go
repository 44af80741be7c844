package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxMonitorNotices = 2

// MonitorNotice says, for a terminal, where MONITOR is off, why, and how to get it. It is empty if there is no such node.
func MonitorNotice(sources []report.Source) string {
	var t text
	if lines := monitorNotice(sources); len(lines) > 0 {
		t.section(section{Lines: lines})
	}
	return t.String()
}

// monitorNotice tells of nodes with the same best remedy together.
func monitorNotice(sources []report.Source) []line {
	var d document
	d.heading("")
	sources = only(sources, func(s report.Source) bool { return s.Up && s.MonitorOff != nil && len(s.MonitorOff.Remedies) > 0 })
	for n := 0; len(sources) > 0; n++ {
		if n == maxMonitorNotices {
			d.say("MONITOR is off on " + units.Counted(uint64(len(sources)), "more node") + "; the report's JSON says why.")
			break
		}
		first, before := sources[0], len(sources)
		off := first.MonitorOff
		sources = slices.DeleteFunc(sources, func(s report.Source) bool {
			return s.MonitorOff.Remedies[0] == off.Remedies[0] && s.MonitorOff.RanksKeys == off.RanksKeys
		})
		where := bare(first.Name) + inCache(first.Cache)
		if others := before - len(sources) - 1; others > 0 {
			where += " and " + units.Counted(uint64(others), "other node")
		}
		loss := "hits, hot keys and read rates are not seen, and ttl_bump and refresh cannot act"
		if off.RanksKeys {
			loss = "hits are not seen, and hot keys are estimated by HOTKEYS"
		}
		d.say("MONITOR is off on " + where + ", so " + loss + ". " + ownQuotes(off.Reason))
		for i, r := range off.Remedies {
			d.advise(fmt.Sprintf("(%d) ", i+1), r)
		}
		d.advise("", off.Meanwhile)
	}
	return d.last().Lines
}

func (d *document) advise(lead string, r report.Remedy) {
	d.add(hanging, lead+ownQuotes(r.Text))
	if r.Command != "" {
		d.add(remedy, bare(r.Command))
	}
}

// withoutRepeats points to the notice in place of a remedy that it has given.
func withoutRepeats(spots []report.BlindSpot, sources []report.Source) (out []report.BlindSpot) {
	for _, spot := range spots {
		if strings.HasPrefix(spot.Remedy, report.MonitorOffLead) && slices.ContainsFunc(sources, func(s report.Source) bool { return s.MonitorOff != nil }) {
			spot.Remedy = "See the top of this report."
		}
		out = append(out, spot)
	}
	return out
}
