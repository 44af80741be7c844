package exporter

import (
	"cmp"
	"slices"

	"github.com/drover/drover/report"
)

func (m *metrics) collectMitigation(s scrape, r *report.MitigationReport) {
	for _, action := range report.Actions() {
		for _, result := range report.Results() {
			var count uint64
			if n := slices.IndexFunc(r.Totals, func(t report.MitigationTotal) bool { return t.Action == action && t.Result == result }); n >= 0 {
				count = r.Totals[n].Count
			}
			s.put(m.mitigations, float64(count), string(action), string(result))
		}
	}
	for _, mode := range []string{"off", "dry-run", "on"} {
		s.put(m.mode, oneIf(mode == cmp.Or(r.Mode, "off")), mode)
	}
	s.put(m.reloadFailed, oneIf(r.ReloadFailed))

	// Rules in trouble come first, so that the cap hides none of them behind sound ones.
	rules := mergeRules(r.Rules)
	sound := func(r report.RuleStatus) float64 {
		return oneIf(!r.BreakerOpen && !r.Misrouted && len(r.Stopped) == 0)
	}
	slices.SortStableFunc(rules, func(a, b report.RuleStatus) int { return cmp.Compare(sound(a), sound(b)) })
	for _, rule := range rules[:min(len(rules), maxRules)] {
		s.put(m.breakerOpen, oneIf(rule.BreakerOpen), rule.Rule)
		s.put(m.misrouted, oneIf(rule.Misrouted), rule.Rule)
		s.put(m.stopped, float64(len(rule.Stopped)), rule.Rule)
	}
}

// mergeRules makes one of the rules that match the same keys in different databases or servers.
func mergeRules(rules []report.RuleStatus) (merged []report.RuleStatus) {
	places := map[string]int{}
	for _, rule := range rules {
		n, seen := places[rule.Rule]
		if !seen {
			places[rule.Rule], merged = len(merged), append(merged, rule)
			continue
		}
		into := &merged[n]
		into.BreakerOpen, into.Misrouted = into.BreakerOpen || rule.BreakerOpen, into.Misrouted || rule.Misrouted
		into.Stopped = slices.Concat(into.Stopped, rule.Stopped)
	}
	return merged
}
