package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// ErrIncidents is in the error of a gate that has found what it looks for.
var ErrIncidents = errors.New("failed")

// Gate judges a report for --fail-on. It goes by the totals, which also hold the incidents that have left the list.
// It fails with another error than ErrIncidents if there was no traffic to judge. A pass may come with a doubt, which is one line.
func Gate(r *Report, least report.Severity) (doubt string, _ error) {
	gate := "--fail-on " + string(least)
	if found := incidentsFrom(r, least); len(found) > 0 {
		return "", fmt.Errorf("%s %w: %s", gate, ErrIncidents, strings.Join(found, ", "))
	}
	if logAlone := len(r.Nodes()) == 0 && r.Statements > 0; !r.SawKeys() && !logAlone {
		return "", fmt.Errorf("%s cannot pass a run in which no key was seen; check the address and the report's blind spots, and that the load runs while drover watches", gate)
	}
	// A blind spot fails nothing: healthy runs have them too, such as a capture with a script in it, or a primary with a replica.
	var unseen, doubts []string
	for _, kind := range r.Unseen() {
		unseen = append(unseen, render.KindName(kind))
	}
	if len(unseen) > 0 {
		doubts = append(doubts, "these could go unseen: "+strings.Join(unseen, ", "))
	}
	if r.Estimated {
		doubts = append(doubts, "the traffic was sampled")
	}
	if r.Dropped.Events+r.Unparsed > 0 || slices.ContainsFunc(r.Sources, func(s report.Source) bool { return s.Reconnects > 0 }) {
		doubts = append(doubts, "some of the traffic was lost or could not be read")
	}
	if len(doubts) == 0 {
		return "", nil
	}
	return gate + " passed, but " + strings.Join(doubts, "; ") + ". The report says more.", nil
}

// incidentsFrom counts in words the incidents of at least a severity. A standing one goes by its cost.
func incidentsFrom(r *Report, least report.Severity) (found []string) {
	for _, total := range r.Totals {
		add := func(n uint64, before, after string) {
			if n > 0 {
				found = append(found, units.Number(n)+" "+before+render.KindName(total.Kind)+after)
			}
		}
		add(total.Critical, "critical ", "")
		add(total.CriticalCost, "standing ", " at a critical cost")
		if least == report.Warning {
			add(total.Incidents-total.Critical, "", "")
			add(total.Standing-total.CriticalCost, "standing ", "")
		}
	}
	return found
}
