package app

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestGate(t *testing.T) {
	total := func(k report.KindTotal) func(*Report) {
		k.Kind = report.Penetration
		return func(r *Report) { r.Totals = []report.KindTotal{k} } // with none of them left in the list
	}
	blind := func(kind report.Kind) func(*Report) {
		return func(r *Report) { r.BlindSpots = []report.BlindSpot{{Kind: kind}} }
	}
	for _, c := range []struct {
		change    func(*Report)
		least     report.Severity
		incidents bool
		want      string
	}{
		{func(*Report) {}, report.Warning, false, "[] <nil>"},
		{total(report.KindTotal{Incidents: 2}), report.Critical, false, "[] <nil>"},
		{total(report.KindTotal{Standing: 2}), report.Critical, false, "[] <nil>"},
		{total(report.KindTotal{Incidents: 3, Critical: 1}), report.Warning, true, "failed: 1 critical penetration, 2 penetration"},
		{total(report.KindTotal{Standing: 1}), report.Warning, true, "failed: 1 standing penetration"},
		{total(report.KindTotal{Standing: 2, CriticalCost: 1}), report.Critical, true, "failed: 1 standing penetration at a critical cost"},
		{func(r *Report) { r.Patterns[0].Traffic = report.Traffic{Writes: 1} }, report.Critical, false, "[] <nil>"},
		{func(r *Report) { r.Patterns, r.Statements = nil, 9 }, report.Critical, false, "no key was seen"},
		{func(r *Report) { r.Patterns, r.Sources, r.Statements = nil, nil, 9 }, report.Critical, false, "[] <nil>"},
		{blind(report.Stampede), report.Critical, false, "could go unseen: stampede. The report says more.] <nil>"},
		{blind(report.Avalanche), report.Critical, false, "could go unseen: avalanche. The report says more.] <nil>"},
		{func(r *Report) { r.Dropped.Events = 1 }, report.Critical, false, "passed, but some of the traffic was lost"},
	} {
		r := &Report{Sources: []report.Source{{Up: true}}, Patterns: []report.PatternStats{{Traffic: report.Traffic{Reads: 1}}}}
		c.change(r)
		doubt, err := Gate(r, c.least)
		if got := fmt.Sprintf("[%s] %v", doubt, err); !strings.Contains(got, c.want) || errors.Is(err, ErrIncidents) != c.incidents {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
