package mitigate

import (
	"slices"
	"time"

	"github.com/drover/drover/report"
)

// NoReadRates says why the actions on popular keys do nothing where commands are not seen.
const NoReadRates = "MONITOR is off, so there are no read rates to tell which keys are popular"

// hold is a reason for which an action cannot act.
type hold struct {
	report.StoppedAction
	until time.Time
}

// hold puts a reason in the report for a while, and in the log if it is new. It must be one of a few fixed texts.
func (s *scope) hold(action report.Action, reason string, span time.Duration) {
	r, now, why := s.rule, time.Now(), report.StoppedAction{Action: action, Reason: reason}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.holds, func(h hold) bool { return h.StoppedAction == why })
	if i < 0 {
		i, r.holds = len(r.holds), append(r.holds, hold{StoppedAction: why})
	}
	if now.Sub(r.holds[i].until) > time.Minute {
		s.alarm(string(action) + " cannot act: " + reason + ".")
	}
	r.holds[i].until = now.Add(span)
}

// NeedReadRates returns the rule's actions that work only on popular keys.
func (r Rule) NeedReadRates() (actions []report.Action) {
	if r.Bump != nil {
		actions = append(actions, report.TTLBump)
	}
	if r.Refresh != nil {
		actions = append(actions, report.Refresh)
	}
	return actions
}

func (s *scope) holdWithoutReads(targets *report.Targets) {
	if targets.ReadsUnseen {
		for _, action := range s.rule.NeedReadRates() {
			s.hold(action, NoReadRates+"; drover doctor says how to get it", time.Second)
		}
	}
}
