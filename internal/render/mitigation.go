package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/detector/units"
)

const maxMitigations = 10

// mitigation tells what needs mending, then the totals, then the latest actions.
func (t *text) mitigation(r *detector.MitigationReport) {
	switch r.Mode {
	case "", "off":
		return
	case "dry-run":
		t.heading("Mitigation, as a dry run: nothing was written")
	default:
		t.heading("Mitigation")
	}
	if r.ReloadFailed {
		t.paragraph("  ", "The rules could not be reloaded, so the old ones still hold. The log says why.")
	}
	for _, rule := range r.Rules {
		t.ruleTrouble(rule)
	}
	for _, action := range detector.Actions() {
		var counts []string
		for _, total := range r.Totals {
			if total.Action == action && total.Count > 0 {
				counts = append(counts, units.Number(total.Count)+" "+resultName(total.Result))
			}
		}
		if len(counts) > 0 {
			t.paragraph("  ", fmt.Sprintf("%s: %s.", action, strings.Join(counts, ", ")))
		}
	}
	if len(r.Recent) == 0 {
		t.paragraph("  ", "No action has been due.")
		return
	}
	t.heading("Latest mitigations")
	latest := slices.Clone(r.Recent[max(len(r.Recent)-maxMitigations, 0):])
	slices.Reverse(latest)
	for _, m := range latest {
		subject := "`" + shortened(cmp.Or(m.Key, m.Rule)) + "`"
		if m.Key == "" && m.Result != detector.Failed {
			subject = units.Counted(m.Count, "key") + " of " + subject
		}
		t.WriteString(Wrap("  "+clock(m.At)+" ", "    ", fmt.Sprintf("%s of %s%s, %s: %s", m.Action, subject, database(m.DB), resultName(m.Result), sentence(m.Reason))))
	}
	t.more(len(r.Recent) - maxMitigations)
}

func (t *text) ruleTrouble(r detector.RuleStatus) {
	tell := func(trouble string) { t.WriteString(Wrap("  ", "    ", "`"+shortened(r.Rule)+"`: "+sentence(trouble))) }
	if r.BreakerOpen {
		tell("its origin keeps failing, and is given a rest. Nothing is loaded meanwhile")
	}
	if r.Misrouted {
		tell(`its origin says "not found" for ids that are cached, so no null marker is written. Check its URL or query`)
	}
	for _, stopped := range r.Stopped {
		tell(string(stopped.Action) + " is stopped until the rules are reloaded: " + stopped.Reason)
	}
}

func resultName(r detector.Result) string {
	if r == detector.DryRun {
		return "not carried out"
	}
	return string(r)
}
