package sim

import (
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/drover/drover/detector"
)

// Goal is the least that each share of a Tally may be.
const Goal = 0.99

// Tally counts verdicts of one kind, over both views.
type Tally struct {
	// Episodes had to be reported. Of them, Found were; Exact also in time, with the right cause and loads.
	Episodes, Found, Exact int
	// Excused episodes could not be seen in the monitor view.
	Excused int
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

// Score holds a Tally for each kind.
type Score map[detector.Kind]*Tally

func (s Score) of(kind detector.Kind) *Tally {
	if s[kind] == nil {
		s[kind] = &Tally{}
	}
	return s[kind]
}

// String is a table with a row for each kind.
func (s Score) String() string {
	var table strings.Builder
	fmt.Fprintf(&table, "%-20s %8s %8s %9s %7s %9s %9s\n", "kind", "episodes", "excused", "precision", "recall", "exact", "forecasts")
	for _, kind := range detector.Kinds() {
		t := s.of(kind)
		fmt.Fprintf(&table, "%-20s %8d %8d %9.3f %7.3f %9s %9s\n", kind, t.Episodes, t.Excused, t.Precision(), t.Recall(),
			fmt.Sprintf("%d/%d", t.Exact, t.Found), fmt.Sprintf("%d/%d", t.Foreseen, t.Outlooks))
	}
	return table.String()
}

// RunMany runs n seeds from first on, on every core. It returns their total, with an entry for
// every kind, and the results that have faults.
func RunMany(first uint64, n int) (total Score, failed []Result) {
	results, workers := make([]Result, n), runtime.GOMAXPROCS(0)
	next := make(chan int)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := range next {
				results[i] = Run(first + uint64(i))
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
		for _, kind := range detector.Kinds() {
			sum, t := total.of(kind), r.Score.of(kind)
			*sum = Tally{
				Episodes: sum.Episodes + t.Episodes, Found: sum.Found + t.Found, Exact: sum.Exact + t.Exact, Excused: sum.Excused + t.Excused,
				Reported: sum.Reported + t.Reported, False: sum.False + t.False,
				Outlooks: sum.Outlooks + t.Outlooks, Foreseen: sum.Foreseen + t.Foreseen,
			}
		}
		if len(r.Faults) > 0 {
			failed = append(failed, r)
		}
	}
	return total, failed
}
