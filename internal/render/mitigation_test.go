package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestMitigationIsToldTroubleFirst(t *testing.T) {
	m := report.MitigationReport{
		Mode: "on", ReloadFailed: true,
		Totals: []report.MitigationTotal{{Action: report.Refresh, Result: report.Done, Count: 1200}, {Action: report.Refresh, Result: report.Failed}},
		Rules: []report.RuleStatus{
			{Rule: "sound:{id}"},
			{Rule: "p:{id}", BreakerOpen: true, Misrouted: true, Stopped: []report.StoppedAction{{Action: report.TTLBump, Reason: "it reloads"}}},
			{Rule: "q:{id}", Held: []report.StoppedAction{{Action: report.Refresh, Reason: "MONITOR is off"}}},
		},
	}
	for n := range 11 {
		m.Recent = append(m.Recent, report.Mitigation{Action: report.Refresh, Key: fmt.Sprint("p:", n), Count: 1, Result: report.Done, Reason: "it was due"})
	}
	m.Recent = append(m.Recent, report.Mitigation{Action: report.Spread, Rule: "p:{id}", Count: 500, Result: report.Done, Reason: "a wave"})
	flat := func(m report.MitigationReport) string {
		var out strings.Builder
		if err := Text(&out, &report.Report{Mitigation: m}); err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(out.String()), " ")
	}
	got := flat(m)
	rest := got
	for _, want := range []string{
		"could not be reloaded", "`p:{id}`: its origin keeps failing", "no null marker", "ttl_bump is stopped until the rules are reloaded: it reloads.",
		"`q:{id}`: refresh cannot act: MONITOR is off.", "refresh: 1,200 done.", "spread of 500 keys of `p:{id}`, done: a wave.", "refresh of `p:10`, done: it was due.", "`p:2`", "and 2 more",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("no %q in its place in:\n%s", want, got)
		}
	}
	if strings.Contains(got, "sound") || strings.Contains(got, "`p:1`") {
		t.Errorf("too much in:\n%s", got)
	}
	if got := flat(report.MitigationReport{Mode: "dry-run"}); !strings.Contains(got, "nothing was written No action has been due.") {
		t.Errorf("a dry run:\n%s", got)
	}
	if got := flat(report.MitigationReport{Mode: "off"}); strings.Contains(got, "itigation") {
		t.Errorf("off:\n%s", got)
	}
}
