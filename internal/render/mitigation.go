package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxMitigations = 10

// mitigation tells what needs mending, then the totals, then the latest actions.
func (d *document) mitigation(r *report.MitigationReport) {
	switch r.Mode {
	case "", "off":
		return
	case "dry-run":
		d.heading("Mitigation, as a dry run: nothing was written")
	default:
		d.heading("Mitigation")
	}
	if r.ReloadFailed {
		d.say("The rules could not be reloaded, so the old ones still hold. The log says why.")
	}
	for _, rule := range r.Rules {
		d.ruleTrouble(rule)
	}
	for _, action := range report.Actions() {
		var counts []string
		for _, total := range r.Totals {
			if total.Action == action && total.Count > 0 {
				counts = append(counts, units.Number(total.Count)+" "+resultName(total.Result))
			}
		}
		if len(counts) > 0 {
			d.say(fmt.Sprintf("%s: %s.", action, strings.Join(counts, ", ")))
		}
	}
	if len(r.Recent) == 0 {
		if !slices.ContainsFunc(r.Rules, func(rule report.RuleStatus) bool { return len(rule.Held) > 0 }) {
			d.say("No action has been due.")
		}
		return
	}
	d.heading("Latest mitigations")
	latest := slices.Clone(r.Recent[max(len(r.Recent)-maxMitigations, 0):])
	slices.Reverse(latest)
	d.actions(latest)
	d.more(len(r.Recent) - maxMitigations)
}

func (d *document) actions(actions []report.Mitigation) {
	for _, m := range actions {
		subject := quoted(d.shortened(cmp.Or(m.Key, m.Rule)))
		if m.Key == "" && m.Result != report.Failed {
			subject = units.Counted(m.Count, "key") + " of " + subject
		}
		d.add(hanging, fmt.Sprintf("%s %s of %s%s, %s: %s", d.clock(m.At), m.Action, subject, database(m.DB), resultName(m.Result), sentence(m.Reason)))
	}
}

func (d *document) ruleTrouble(r report.RuleStatus) {
	tell := func(trouble string) { d.add(hanging, quoted(shortened(r.Rule))+": "+sentence(trouble)) }
	if r.BreakerOpen {
		tell("its origin keeps failing, and is given a rest. Nothing is loaded meanwhile")
	}
	if r.Misrouted {
		tell(`its origin says "not found" for ids that are cached, so no null marker is written. Check its URL or query`)
	}
	for _, held := range r.Held {
		tell(string(held.Action) + " cannot act: " + held.Reason)
	}
	for _, stopped := range r.Stopped {
		tell(string(stopped.Action) + " is stopped until the rules are reloaded: " + stopped.Reason)
	}
}

func resultName(r report.Result) string {
	if r == report.DryRun {
		return "not carried out"
	}
	return string(r)
}
