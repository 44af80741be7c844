package report

import (
	"fmt"
	"strings"
)

// MonitorOff says why a node is watched without MONITOR.
type MonitorOff struct {
	Reason string `json:"reason"`
	// Remedies are the ways to see the node's commands, best first. Any one is enough.
	Remedies []Remedy `json:"remedies"`
	// Meanwhile says what notifications still show, or how to get them.
	Meanwhile Remedy `json:"meanwhile"`
	// RanksKeys is true while HOTKEYS stands in for MONITOR's reads.
	RanksKeys bool `json:"ranks_keys,omitempty"`
}

// MonitorOffLead begins the text of a MonitorOff.
const MonitorOffLead = "MONITOR is off. "

// Edited returns a copy with edit applied to each text. It is nil if m is.
func (m *MonitorOff) Edited(edit func(string) string) *MonitorOff {
	if m == nil {
		return nil
	}
	out := &MonitorOff{Reason: edit(m.Reason), Remedies: []Remedy{}, Meanwhile: Remedy{edit(m.Meanwhile.Text), edit(m.Meanwhile.Command)}, RanksKeys: m.RanksKeys}
	for _, r := range m.Remedies {
		out.Remedies = append(out.Remedies, Remedy{edit(r.Text), edit(r.Command)})
	}
	return out
}

// String gives the reason and the remedies.
func (m *MonitorOff) String() string {
	text := MonitorOffLead + m.Reason
	for n, remedy := range m.Remedies {
		text += fmt.Sprintf(" (%d) %s", n+1, remedy)
	}
	return text
}

// Remedy is advice, and the command or flag that carries it out, if there is one.
type Remedy struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func (r Remedy) String() string { return strings.TrimSpace(r.Text + " " + r.Command) }
