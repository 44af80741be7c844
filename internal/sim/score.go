package sim

import (
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/drover/drover/report"
)

// Goal is the least that each share of a Tally may be.
const Goal = 0.99

// Tally counts verdicts of one kind.
type Tally struct {
	// Episodes had to be reported. Of them, Found were; Exact also in time, with the right cause and loads.
	Episodes, Found, Exact int
	// Excused episodes need not be seen in their view. Of them, FoundAnyway were.
	Excused, FoundAnyway int
	// False counts the Reported incidents that had no episode of their own.
	Reported, False int
	// Foreseen counts the Outlooks at which the forecast was right.
	Outlooks, Foreseen int
}

// Precision is the share of incidents that were real.
func (t *Tally) Precision() float64 { return share(t.Reported-t.False, t.Reported) }

// Recall is the share of episodes that were reported.
func (t *Tally) Recall() float64 { return share(t.Found, t.Episodes) }

// Met reports whether precision, recall, details and forecasts all reach the Goal.
func (t *Tally) Met() bool {
	return t.Episodes > 0 && min(t.Precision(), t.Recall(), share(t.Exact, t.Found), share(t.Foreseen, t.Outlooks)) >= Goal
}

func share(part, whole int) float64 {
	if whole == 0 {
		return 1
	}
	return float64(part) / float64(whole)
}

func (t *Tally) add(u *Tally) {
	*t = Tally{
		Episodes: t.Episodes + u.Episodes, Found: t.Found + u.Found, Exact: t.Exact + u.Exact, Excused: t.Excused + u.Excused,
		FoundAnyway: t.FoundAnyway + u.FoundAnyway,
		Reported:    t.Reported + u.Reported, False: t.False + u.False, Outlooks: t.Outlooks + u.Outlooks, Foreseen: t.Foreseen + u.Foreseen,
	}
}

type subject struct {
	view View
	kind report.Kind
}

// Score holds a Tally for each view and kind.
type Score map[subject]*Tally

func (s Score) of(view View, kind report.Kind) *Tally {
	if s[subject{view, kind}] == nil {
		s[subject{view, kind}] = &Tally{}
	}
	return s[subject{view, kind}]
}

// Sum adds up a kind's tallies in some views.
func (s Score) Sum(kind report.Kind, views ...View) *Tally {
	sum := &Tally{}
	for _, view := range views {
		sum.add(s.of(view, kind))
	}
	return sum
}

// String is a table with a row for each view and kind.
func (s Score) String() string {
	var table strings.Builder
	const row = "%-14s %-20s %8v %8v %9.9v %7.7v %7.7v %9s %9s\n"
	fmt.Fprintf(&table, row, "view", "kind", "episodes", "excused", "precision", "recall", "of all", "exact", "forecasts")
	for _, view := range Views() {
		for _, kind := range report.Kinds() {
			if t := s.of(view, kind); *t != (Tally{}) {
				fmt.Fprintf(&table, row, view, kind, t.Episodes, t.Excused, fmt.Sprintf("%.3f", t.Precision()), fmt.Sprintf("%.3f", t.Recall()),
					fmt.Sprintf("%.3f", share(t.Found+t.FoundAnyway, t.Episodes+t.Excused)),
					fmt.Sprintf("%d/%d", t.Exact, t.Found), fmt.Sprintf("%d/%d", t.Foreseen, t.Outlooks))
			}
		}
	}
	return table.String()
}

// RunMany runs n seeds from first on, on every core. It returns their total, and the results that have faults.
func RunMany(first uint64, n int, views ...View) (total Score, failed []Result) {
	results, workers := make([]Result, n), runtime.GOMAXPROCS(0)
	next := make(chan int)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := range next {
				results[i] = Run(first+uint64(i), views...)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	running.Wait()

	total = Score{}
	for _, r := range results {
		for of, tally := range r.Score {
			total.of(of.view, of.kind).add(tally)
		}
		if len(r.Faults) > 0 {
			failed = append(failed, r)
		}
	}
	return total, failed
}
