package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxNames = 3

// WriteText writes the verdict, each section, and what each detector will see.
func (r *Report) WriteText(w io.Writer) error {
	var t text
	t.WriteString(r.verdict() + "\n")
	var sources []report.Source
	for _, s := range r.Sections {
		sources = append(sources, report.Source{Name: mask.Printable(s.Name), Up: true, MonitorOff: s.MonitorOff.Edited(mask.Printable)})
	}
	t.WriteString(render.MonitorNotice(sources))
	for _, s := range slices.Concat(r.Sections, r.Rules) {
		t.WriteString("\n" + mask.Printable(strings.TrimSpace(s.Name+"  "+s.Description)) + "\n")
		for _, c := range s.Checks {
			t.row(fmt.Sprintf("  %-4s  %-13s  ", c.Status, c.Name), c.Finding, c.Commands)
		}
	}
	if len(r.LeastACL) > 0 {
		t.WriteString("\nThe least ACL for the rules\n")
		t.row("  ", "Beyond what watching needs, on every node, replicas too:", r.LeastACL)
	}
	t.WriteString("\nWhat each detector will see\n")
	for _, kind := range report.Kinds() {
		word, detail := r.sight(kind)
		t.row(fmt.Sprintf("  %-19s  ", render.KindName(kind)), strings.TrimSpace(word+" "+detail), nil)
	}
	if slices.ContainsFunc(r.Sections, func(s Section) bool { return s.Log && hasCommands(s) }) {
		t.WriteString("\nRun a log's commands at its database's prompt, as an administrator. Logging every statement costs\n" +
			"CPU and disk; see docs/query-logs.md. Nothing has been changed there.\n")
	}
	if len(r.LeastACL) > 0 || slices.ContainsFunc(r.Sections, func(s Section) bool { return !s.Log && hasCommands(s) }) {
		t.WriteString("\nRun a node's commands at its redis-cli prompt, as an administrator. To outlast a restart,\n" +
			"it needs CONFIG REWRITE or ACL SAVE. Nothing has been changed.\n")
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func hasCommands(s Section) bool {
	return s.MonitorOff != nil || slices.ContainsFunc(s.Checks, func(c Check) bool { return len(c.Commands) > 0 })
}

func (r *Report) verdict() string {
	nodes, isUnseen := r.nodes(), func(s *Section) bool { return !s.Sees && !s.BesideCapture }
	unseen, unused := nodes.names(isUnseen), r.names(func(s *Section) bool { return s.BesideCapture && s.HasFailed() })
	switch gaps := r.gaps(); {
	case r.SeesNothing():
		return "drover would see nothing."
	case nodes.SeesNothing():
		return "drover would see only the database's side, and nothing of Redis."
	case len(unseen) > 0:
		return fmt.Sprintf("drover would see only %d of %d nodes, and nothing of %s.", len(nodes.Sections)-len(unseen), len(nodes.Sections), mask.Printable(list(unseen)))
	case len(unused) > 0:
		return "drover would see the packets, but could not use " + mask.Printable(list(unused)) + "."
	case len(r.names(isUnseen)) > 0:
		return "drover would see Redis, but no statement in " + mask.Printable(list(r.names(isUnseen))) + "."
	case len(r.BrokenRules()) > 0:
		return "drover would watch, but " + units.Counted(uint64(len(r.BrokenRules())), "mitigation rule") + " would fail."
	case len(r.names(func(s *Section) bool { return s.fillsUnseen })) > 0:
		return "drover could miss every stampede, wave, scan and avalanche: it has no MONITOR, and too few notifications."
	case len(r.names(func(s *Section) bool { return s.MonitorOff != nil && !s.MonitorOff.RanksKeys })) > 0:
		return "drover would work without MONITOR, and so see no hits or hot keys."
	case gaps > 0:
		return "drover would work, with " + units.Counted(gaps, "gap") + " to close."
	case len(r.names(func(s *Section) bool { return len(s.BlindSpots) > 0 })) > 0:
		return "drover would work, but some incidents could go unseen."
	}
	return "All is well: drover would see every kind of incident."
}

// sight says how well a kind of incident would be seen, and why.
func (r *Report) sight(kind report.Kind) (word, detail string) {
	if nodes := r.nodes(); !nodes.SeesNothing() {
		return nodes.sightInRedis(kind)
	}
	if kind == report.Stampede && !r.SeesNothing() || kind == report.Penetration && len(r.names(func(s *Section) bool { return s.CountsRows })) > 0 {
		return "Seen,", "by its query and with no key."
	}
	return "Blind.", ""
}

func (r *Report) sightInRedis(kind report.Kind) (word, detail string) {
	var reasons, lines []string
	nodes := map[string][]string{}
	for _, s := range r.Sections {
		spots := s.BlindSpots
		if !s.Sees {
			spots = []report.BlindSpot{{Kind: kind, Reason: "Nothing is seen."}}
		}
		for _, spot := range spots {
			if spot.Kind != kind {
				continue
			}
			if nodes[spot.Reason] == nil {
				reasons = append(reasons, spot.Reason)
			}
			nodes[spot.Reason] = append(nodes[spot.Reason], s.Name)
		}
	}
	for _, reason := range reasons {
		if len(nodes[reason]) < len(r.Sections) {
			reason = "On " + list(nodes[reason]) + ": " + reason
		}
		lines = append(lines, reason)
	}
	switch {
	case len(lines) > 0:
		return "May be missed.", strings.Join(lines, "\n")
	case len(r.names(func(s *Section) bool { return s.Sampled })) > 0:
		return "Seen,", "with counts estimated from samples."
	}
	return "Seen.", ""
}

func list(names []string) string {
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}

type text struct{ strings.Builder }

// row writes lines of prose beside a lead. A command is to be copied, so it has one line to itself.
func (t *text) row(lead, prose string, commands []string) {
	indent := strings.Repeat(" ", len(lead))
	for line := range strings.SplitSeq(prose, "\n") {
		t.WriteString(render.Wrap(lead, indent, mask.Printable(line)))
		lead = indent
	}
	for _, command := range commands {
		t.WriteString(indent + "  " + mask.Printable(command) + "\n")
	}
}
