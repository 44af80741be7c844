// Package penetration finds the patterns in which lookups of ids that do not exist keep reaching the origin.
package penetration

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.Penetration, Needs: judge.Fills | judge.Outcomes | judge.Patterns | judge.AllReaders | judge.RowCounts}

const (
	step = eventtime.Step
	// A run that is no incident after patientSpans times the threshold's span starts afresh, so that a later one does not inherit its clients
	// and ids.
	patientSpans = 4
	// A walk is counted exactly and a host may be sampled, so the walk's count is taken if it is two thirds of the hosts'.
	walkShare = 2.0 / 3
)

// Judge finds penetrations.
type Judge struct {
	judge.Base
	patterns model.PerPattern[state]
}

// state is that of one pattern.
type state struct {
	flow    flow
	clients clients
	walks   walks
	// fresh holds the latest lookups, and standing all since its flow was found to be so.
	fresh, standing run
	scan            scan
	// stalled is true while the lookups are put down to an origin that does not answer.
	stalled bool
	// lastEnd is when the last incident ended, and closedAt when the suspects' last second did.
	lastEnd, closedAt eventtime.Time
}

// New returns a judge.
func New(base judge.Base) *Judge {
	j := &Judge{Base: base, patterns: model.AttachToPatterns[state](base.Model)}
	base.Model.FoundAbsent.Listen(j.count)
	base.Model.Glimpsed.Listen(j.glimpse)
	return j
}

// ForgetTimes starts afresh.
func (j *Judge) ForgetTimes() { j.patterns.Reset(j.Model) }

func (j *Judge) count(l *model.Lookup) {
	m, s, weight := j.Model, j.patterns.Of(l.Pattern), float64(l.Weight)
	if s.flow.learnedTo == 0 {
		s.flow.begin(m, l.Pattern, l.At)
	}
	if s.fresh.add(m, l); s.standing.incident != nil && s.isCalm() {
		s.standing.add(m, l)
	}
	if !l.Sampled() {
		m.FollowClients(l.Pattern)
		s.clients.lookUp(l.Host, l.At, weight)
		s.walks.lookUp(l.Number, l.At, weight, true)
	}
	if in := s.fresh.incident; in != nil && l.At >= eventtime.Floor(in.Began, step) {
		if s.scan.lookups += weight; !s.scan.bySuspects {
			j.countUpTo(s, l.Pattern, s.scan.excess(l.At), l.At)
		}
	}
}

func (j *Judge) glimpse(g model.Glimpse) {
	s := j.patterns.Of(g.Pattern)
	s.clients.glimpse(&g, j.Model.Now)
	s.walks.glimpse(&g, j.Model.Now)
	if g.What != model.WindowMiss {
		return
	}
	j.Model.FollowClients(g.Pattern)
	if s.fresh.clients != nil {
		s.fresh.clients.Add(g.Host, 1)
	}
	if s.standing.clients != nil && s.isCalm() {
		s.standing.clients.Add(g.Host, 1)
	}
}

// isCalm reports whether the lookups seem to be only the standing flow's.
func (s *state) isCalm() bool { return s.fresh.incident == nil && s.suspects().rate == 0 }

// ReviewPattern opens, follows and ends a pattern's penetrations.
func (j *Judge) ReviewPattern(p *model.Pattern, at eventtime.Time) (busy bool) {
	m, s := j.Model, j.patterns.Of(p)
	if s.flow.learnedTo == 0 && len(s.clients.hosts) == 0 {
		return false
	}
	// Misses before this time have all been settled.
	settled := at.Add(-(p.FillTimeout() + step - 1).Truncate(step))
	if m.Ending && s.fresh.last != 0 {
		settled = min(at, eventtime.Floor(s.fresh.last, step).Add(step))
	}
	wholeSecond := at.Sub(s.closedAt) >= time.Second || m.Ending
	if wholeSecond {
		s.closedAt = at
		s.clients.closeSecond(p, settled)
		s.walks.closeSecond(p, settled)
	}
	if s.fresh.incident == nil {
		j.look(s, p, settled)
	}
	if wholeSecond && s.flow.learnedTo != 0 {
		j.followStanding(s, p, settled)
	}
	if s.fresh.incident != nil {
		j.follow(s, p, settled, wholeSecond)
	} else if wholeSecond && s.fresh.clients != nil {
		s.forgetOrdinary(p, settled, at)
	}
	return s.fresh.clients != nil || s.standing.incident != nil
}

// forgetOrdinary starts the fresh run anew, unless it may be the start of an incident or of a standing flow.
func (s *state) forgetOrdinary(p *model.Pattern, settled, at eventtime.Time) {
	from := settled.Add(-time.Second)
	usual, lately := s.flow.levelIn(p, from, settled), float64(p.History.Absent.Sum(from, at))
	s.stalled = s.stalled && lately >= p.Thresholds.ScanRate/2
	if lately < usual.rate+usual.margin/2 && s.suspects().rate == 0 || settled.Sub(s.fresh.since) >= patientSpans*p.Thresholds.ScanFor {
		s.fresh.reset()
	}
}

// suspects returns the better of the two sorts, which often describe one scan.
func (s *state) suspects() *evidence {
	if s.walks.sure.rate >= walkShare*s.clients.sure.rate {
		return &s.walks.sure
	}
	return &s.clients.sure
}

func isMarked(p *model.Pattern, from, to eventtime.Time) bool {
	return 2*p.History.Marked.Sum(from, to) >= max(p.History.Absent.Sum(from, to), 1)
}

func (j *Judge) prepare(p *model.Pattern, start eventtime.Time, marked bool) *incident.Incident {
	m := j.Model
	in := j.Incidents.OfPattern(report.Penetration, m.MarkedBy(p), start)
	in.Unconfirmed = !marked && !p.IsCache() && !m.LogProvesLoads(p)
	return in
}
