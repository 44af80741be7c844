// Package doctor says what drover would see, and how to close each gap. It changes nothing.
//
// Each thing that drover depends on gives a Section of Checks.
package doctor

import (
	"slices"

	"github.com/drover/drover/report"
)

// Status is the outcome of a check.
type Status int

// The statuses, best first.
const (
	OK Status = iota
	// Note is worth knowing, and needs no action.
	Note
	// Gap means that drover would work, and see less or be less safe than it could.
	Gap
	// Failed means that drover could not use the section's subject at all.
	Failed
)

func (s Status) String() string { return [...]string{"ok", "note", "GAP", "FAIL"}[s] }

// Check is one finding.
type Check struct {
	Name    string
	Status  Status
	Finding string
	// Commands close the gap, exactly as they stand.
	Commands []string
}

// Section is the checks of one subject, such as a node.
type Section struct {
	Name, Description string
	Checks            []Check
	// User is the ACL user that drover is on a node.
	User string
	// Sees is true if drover would get any traffic from the subject, and Sampled if only samples.
	Sees, Sampled bool
	// MonitorOff is set for a node on which MONITOR would be off against the user's wish.
	MonitorOff *report.MonitorOff
	BlindSpots []report.BlindSpot
	// Log is true for a database's log, and CountsRows if that says how many rows a statement read.
	Log, CountsRows bool
	// BesideCapture is true for a node that only adds to a capture, so that Sees does not apply.
	BesideCapture, addsEvictions bool
	// readsUnseen is true for a node that would give no read rates.
	readsUnseen bool
	// fillsUnseen is true for a node that would show something, but not both the misses and the writes.
	fillsUnseen bool
}

// HasFailed reports whether drover could not use the subject at all.
func (s Section) HasFailed() bool {
	return slices.ContainsFunc(s.Checks, func(c Check) bool { return c.Status == Failed })
}

// Report is the outcome of all checks.
type Report struct {
	Sections []Section
	// Rules has a section for each mitigation rule, and LeastACL the commands that permit them all.
	Rules    []Section
	LeastACL []string
}

// SeesNothing reports whether running drover would be of no use.
func (r *Report) SeesNothing() bool {
	return len(r.names(func(s *Section) bool { return s.Sees })) == 0
}

func (r *Report) names(holds func(*Section) bool) (names []string) {
	for i := range r.Sections {
		if s := &r.Sections[i]; holds(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// nodes returns the part of the report that is about Redis's traffic.
func (r *Report) nodes() *Report {
	return &Report{Sections: slices.DeleteFunc(slices.Clone(r.Sections), func(s Section) bool { return s.Log || s.BesideCapture })}
}

func (r *Report) gaps() (n uint64) {
	for _, s := range slices.Concat(r.Sections, r.Rules) {
		for _, c := range s.Checks {
			if c.Status >= Gap {
				n++
			}
		}
	}
	return n
}
