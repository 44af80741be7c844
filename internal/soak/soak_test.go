//go:build soak

package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

var length = flag.Duration("soak", 30*time.Minute, "how long to go on; the first round is always finished")

const (
	// patience bounds every wait. It is long, so that a busy machine fails nothing.
	patience = 90 * time.Second
	// verdictLag is the event time that a verdict may wait for.
	verdictLag = 4 * time.Second
)

// soak is the rig, and the account of what has happened on it.
type soak struct {
	*rig
	began time.Time
	// during names the present step in messages.
	during   string
	failures []string
	// judged holds the ids of the incidents that are accounted for.
	judged map[string]bool
	// uncounted is the statements that drover is already known to have lost.
	uncounted int64

	upsets, found, missed, void, caused, falseAlarms int
}

func TestSoak(t *testing.T) {
	s := &soak{rig: startRig(t), began: time.Now(), judged: map[string]bool{}, during: "the start"}
	gauges := watchGauges(t, s.drover.Addr())
	s.settle(10 * time.Second)
	// The two lists have no common divisor, so each plant comes to follow each upset.
	upsets, plants := s.allUpsets(), s.allPlants()
	for step := 0; (step < len(upsets) || time.Since(s.began) < *length) && !s.crashed(); step++ {
		u, p := upsets[step%len(upsets)], plants[step%len(plants)]
		s.during = fmt.Sprintf("step %d, %s", step+1, u.name)
		s.upset(u)
		s.during += ", then " + string(p.kind)
		s.plant(p, step, gauges)
		s.checkStatements()
	}

	s.during = "the end"
	last, crashed := s.report(), s.crashed()
	growth := s.checkGrowth(gauges)
	log := s.drover.Stop()
	if crashed {
		s.failf("drover has crashed; its log ends:\n%s", log[max(0, len(log)-4000):])
	}
	if s.void > s.found+s.missed {
		s.failf("the machine was too busy to prove anything: %d plants could not be judged", s.void)
	}
	took := time.Since(s.began)
	t.Logf("\n%v, %d upsets, %d commands, %d statements, %d events dropped, %.1f%% of a core\n"+
		"planted: %d found, %d missed, %d not judged\nother incidents: %d caused by a restart, %d false alarms\n%s",
		took.Round(time.Second), s.upsets, last.Commands, last.Statements, last.Dropped.Events, 100*s.drover.CPU().Seconds()/took.Seconds(),
		s.found, s.missed, s.void, s.caused, s.falseAlarms, growth)
	if len(s.failures) > 0 {
		t.Errorf("%d failures:\n%s\ndrover's log: %s", len(s.failures), strings.Join(s.failures, "\n"), keep(log))
	}
}

// keep saves a log beyond the test, and says where.
func keep(log string) string {
	file, err := os.CreateTemp("", "drover-soak-*.log")
	if err != nil {
		return log
	}
	defer file.Close()
	if _, err := file.WriteString(log); err != nil {
		return log
	}
	return file.Name()
}

// failf notes a failure, and lets the soak go on.
func (s *soak) failf(format string, args ...any) {
	failure := fmt.Sprintf("%s, %s: %s", time.Now().Format(time.TimeOnly), s.during, fmt.Sprintf(format, args...))
	s.failures = append(s.failures, failure)
	s.t.Log("FAILURE at " + failure)
}

// await repeats try until it succeeds. If it never does, its last error is a failure.
func (s *soak) await(what string, try func() error) bool {
	for deadline := time.Now().Add(patience); ; s.sleep(250 * time.Millisecond) {
		err := try()
		if err == nil {
			return true
		}
		if time.Now().After(deadline) || s.crashed() {
			s.failf("gave up waiting for %s: %v", what, err)
			return false
		}
	}
}

func (s *soak) sleep(d time.Duration) { _ = shop.Sleep(s.t.Context(), d) }

// report returns an empty report if drover gives none.
func (s *soak) report() *report.Report {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	got, err := s.drover.Report(ctx)
	if err != nil {
		s.failf("no report: %v", err)
		return &report.Report{}
	}
	return got
}

// settle waits for d, and then until drover watches everything, has caught up and has no open incident.
func (s *soak) settle(d time.Duration) {
	s.sleep(d)
	due := time.Now()
	s.await("drover to settle", func() error {
		got := s.report()
		if len(got.Sources) != len(s.nodes)+1 || slices.ContainsFunc(got.Sources, func(s report.Source) bool { return !s.Up }) {
			return fmt.Errorf("want two nodes and a log up, got %+v", got.Sources)
		}
		if got.End.Before(due) || time.Until(got.End) > time.Second {
			return fmt.Errorf("its clock stands at %v", got.End)
		}
		for _, in := range got.Incidents {
			if in.Open() && !s.judged[in.ID] {
				return fmt.Errorf("still open: %s", describe(in))
			}
		}
		return nil
	})
}

// claim returns the new incidents that are expected. Any other new one is a false alarm.
func (s *soak) claim(expected func(report.Incident) bool) (claimed []report.Incident) {
	for _, in := range s.report().Incidents {
		switch {
		case s.judged[in.ID]:
		case expected(in):
			claimed = append(claimed, in)
		default:
			s.falseAlarms++
			s.failf("false alarm: %s", describe(in))
		}
		s.judged[in.ID] = true
	}
	return claimed
}

func describe(in report.Incident) string {
	return fmt.Sprintf("%s %s (cause %q, key %q, pattern %q, query %q) from %s to %s, %d loads, %d in the database, %d keys, estimated %t, unconfirmed %t",
		in.Kind, in.ID, in.Cause, in.Key, in.Pattern, in.Query, in.Start.Format(time.DateTime), in.End.Format(time.DateTime),
		in.OriginLoads, in.DatabaseLoads, in.DistinctKeys, in.Estimated, in.Unconfirmed)
}

// checkStatements holds drover to having read each statement of the log once.
func (s *soak) checkStatements() {
	least := s.log.executed.Load() - s.uncounted
	var read int64
	if !s.await("the log to be read", func() error {
		if read = int64(s.report().Statements); read < least {
			return fmt.Errorf("%d statements are lost", least-read)
		}
		return nil
	}) {
		s.uncounted += least - read
	}
	if extra := read - (s.log.executed.Load() + s.log.others.Load() - s.uncounted); extra > 0 {
		s.failf("%d statements were read twice", extra)
		s.uncounted -= extra
	}
}
