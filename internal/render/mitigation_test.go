package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/detector"
)

func TestMitigationIsToldTroubleFirst(t *testing.T) {
	m := detector.MitigationReport{
		Mode: "on", ReloadFailed: true,
		Totals: []detector.MitigationTotal{{Action: detector.Refresh, Result: detector.Done, Count: 1200}, {Action: detector.Refresh, Result: detector.Failed}},
		Rules: []detector.RuleStatus{
			{Rule: "sound:{id}"},
			{Rule: "p:{id}", BreakerOpen: true, Misrouted: true, Stopped: []detector.StoppedAction{{Action: detector.TTLBump, Reason: "it reloads"}}},
			{Rule: "q:{id}", Held: []detector.StoppedAction{{Action: detector.Refresh, Reason: "MONITOR is off"}}},
		},
	}
	for n := range 11 {
		m.Recent = append(m.Recent, detector.Mitigation{Action: detector.Refresh, Key: fmt.Sprint("p:", n), Count: 1, Result: detector.Done, Reason: "it was due"})
	}
	m.Recent = append(m.Recent, detector.Mitigation{Action: detector.Spread, Rule: "p:{id}", Count: 500, Result: detector.Done, Reason: "a wave"})
	flat := func(m detector.MitigationReport) string {
		var out strings.Builder
		if err := Text(&out, &detector.Report{Mitigation: m}); err != nil {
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
	if got := flat(detector.MitigationReport{Mode: "dry-run"}); !strings.Contains(got, "nothing was written No action has been due.") {
		t.Errorf("a dry run:\n%s", got)
	}
	if got := flat(detector.MitigationReport{Mode: "off"}); strings.Contains(got, "itigation") {
		t.Errorf("off:\n%s", got)
	}
}
