// Package stampede finds the keys that are loaded from the origin many times where once would do.
package stampede

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.Stampede, Needs: judge.Fills | judge.EveryMiss | judge.Connections}

const (
	// Misses alone are weak evidence, so it takes unansweredFactor times the usual number.
	unansweredFactor = 3
	// On a sampled server the key may be filled and deleted unseen, so windows must show some of the misses.
	leastMissesInWindows = 3
	// Where most readers wait, fewSampledFills in windows may be all that the budget shows of the rest.
	fewSampledFills = 4
	// Fills keep pace with a key's readers if there is one for each readsPerFill of their later reads.
	readsPerFill = 3
)

// Judge finds stampedes among the model's waits and runs.
type Judge struct {
	judge.Base
	keys model.PerKey[state]
	// latest is the last stampede that a run has opened.
	latest twin
}

// state holds the incidents of a key's Wait and of its Run.
type state struct {
	wait, run *incident.Incident
	// counted is how many of the run's loads its incident has.
	counted uint64
}

// New returns a judge.
func New(base judge.Base) *Judge {
	j, m := &Judge{Base: base}, base.Model
	m.WaitReviewed.Listen(j.reviewWait)
	m.RunBegan.Listen(j.beginRun)
	m.RunGrew.Listen(j.reviewRun)
	m.RunEnded.Listen(j.endRun)
	m.KeyRated.Listen(j.sampleWhenDue)
	return j
}

// reviewWait takes the misses of a key for loads, if no fill comes for them.
func (j *Judge) reviewWait(t *model.TrackedKey) {
	m, k, s := j.Model, t.Key, j.keys.Of(t)
	if s.wait == nil && j.isUnanswered(t) {
		in := j.Incidents.OfKey(report.Stampede, t, k.WaitingSince())
		in.Cause, in.Unconfirmed, in.Tally, in.TTLSeconds = causeOf(k, in.Subject, t.Name, in.Began), true, &t.Wait.Clients, k.TTL().Seconds()
		j.countMisses(in, uint64(k.Waiting()))
		j.openWait(in, t)
		m.ConfirmWait(t)
		s.wait = in
	}
	if s.wait == nil {
		return
	}
	if k.Presence() == model.Missed && uint64(k.Waiting()) > s.wait.Misses {
		j.countMisses(s.wait, uint64(k.Waiting()))
	}
	if t.Wait.Over || m.Ending {
		j.Incidents.End(s.wait, k.SeenAt())
		s.wait = nil
	}
}

func (j *Judge) isUnanswered(t *model.TrackedKey) bool {
	m, w := j.Model, t.Wait
	p, waited := m.PatternOf(t), m.Now.Sub(t.Key.WaitingSince())
	if w.Over || w.Lock.Seen || int(t.Key.Waiting()) < unansweredFactor*p.Thresholds.StampedeLoads || waited <= p.FillTimeout() ||
		m.MayBeState(t.Key, p, &w.Clients) {
		return false
	}
	if m.Sources.Of(t.Node).Sampled && w.MissesInWindows < leastMissesInWindows {
		if waited >= model.NoAnswer-time.Second {
			m.SampleWait(t)
		}
		return false
	}
	return waited >= model.NoAnswer
}

// countMisses takes all the misses so far for loads.
func (j *Judge) countMisses(in *incident.Incident, misses uint64) {
	j.Incidents.AddLoads(in, j.Model.Now, misses-min(in.Misses, misses))
	in.Misses = misses
}

// beginRun carries the incident of a key's Wait over to its Run, when the first fill has come at last.
func (j *Judge) beginRun(t *model.TrackedKey) {
	s, r := j.keys.Of(t), t.Run
	*s = state{run: s.wait, counted: r.Loads}
	if in := s.run; in != nil {
		// The loads that timed out will never show as fills, so the misses stay the measure.
		j.countMisses(in, r.Misses)
		in.Expect(r.Misses - min(r.Loads, r.Misses))
		in.LoadSeconds = j.Model.Now.Sub(in.Began).Seconds()
	}
}

func (j *Judge) reviewRun(t *model.TrackedKey) {
	s, r := j.keys.Of(t), t.Run
	if in := s.run; in != nil {
		in.Delay = t.FillDelay()
		j.Incidents.AddLoads(in, j.Model.Now, r.Loads-s.counted)
		in.Misses, in.Estimated = r.Misses, in.Estimated || r.Sample.Used
	} else if j.isStampede(r, j.Model.PatternOf(t)) {
		s.run = j.open(t)
	}
	s.counted = r.Loads
}

func (j *Judge) isStampede(r *model.Run, p *model.Pattern) bool {
	enough := p.Thresholds.StampedeLoads
	switch s := &r.Sample; {
	case p.WrittenUnasked():
		return false
	case r.Sure() && r.Loads >= uint64(enough):
		return true
	case s.Used && r.Lock.Lapses >= uint64(enough):
		return true
	case s.Used:
		// Where the misses are only guessed, the key may have been filled unseen long before.
		if s.Guessed || r.KeptPace() {
			return s.Fills >= min(model.EnoughSampledFills, enough) && j.Model.SampledLoads(r) >= float64(enough) && r.KeptPace()
		}
		return s.Fills >= min(fewSampledFills, enough) && j.Model.SampledLoads(r) >= float64(enough)
	default:
		return !r.Sure() && (r.Over || j.Model.Now.Sub(r.First) >= model.LongestDoubt) && looksLikeStampede(r, p)
	}
}

func (j *Judge) open(t *model.TrackedKey) *incident.Incident {
	r := t.Run
	var defence report.Defence
	if !r.Sure() && !r.Sample.Used {
		defence = failingLock(r) // which tells less once the doubt is gone
	}
	in := j.Incidents.OfKey(report.Stampede, t, j.Model.ConfirmRun(t))
	in.Cause, in.Misses, in.Tally, in.Delay = causeOf(&r.Before, in.Subject, t.Name, in.Began), r.Misses, &r.Clients, t.FillDelay()
	in.LoadSeconds, in.TTLSeconds = r.LoadTime.Seconds(), max(r.Before.TTL(), t.Key.TTL()).Seconds()
	if t.Seconds == 0 || t.Key.Loss() == model.RolledOver {
		in.ReadRate = float64(r.Before.Waiting()) / max(r.Waited(), time.Millisecond).Seconds()
	}
	j.Incidents.AddLoads(in, r.Last, r.Loads)
	in.Connections = r.Loaders()
	if r.Before.Presence() == model.Missed && r.Before.Loss() == model.Vanished && in.TTLSeconds == 0 && j.Model.PatternOf(t).NeverExpires() {
		in.Cause = report.CauseUnknown
	}
	if r.Rechecked {
		in.Defence, defence = report.Recheck, report.Recheck
	}
	j.openRun(in, t)
	in.Defence = defence
	return in
}

func (j *Judge) endRun(t *model.TrackedKey) {
	s, r := j.keys.Of(t), t.Run
	in := s.run
	if s.run = nil; in == nil {
		j.noteFailingLock(t)
		return
	}
	if r.Proof == model.ByShape {
		in.LoadSeconds = r.LoadTime.Seconds()
	} else {
		in.Defence = failingLock(r)
	}
	if in.Defence == report.ShortLock {
		in.LockSeconds = r.Lock.TTL.Seconds()
	}
	in.Unconfirmed, in.Connections = in.Unconfirmed && 2*r.Loads < r.Misses, r.Loaders()
	j.Incidents.End(in, r.Last)
}

func causeOf(k *model.Key, p *model.Pattern, name string, start eventtime.Time) report.Cause {
	switch loss := k.Loss(); {
	case k.WrittenAt() == 0 && loss != model.Deleted && p.Slots.BeganAt(name, start):
		return report.CauseSlotRollover
	case k.Presence() == model.Present || loss == model.Expired || loss == model.Vanished:
		return report.CauseExpiry
	case loss == model.Deleted:
		return report.CauseInvalidation
	case loss == model.Evicted:
		return report.CauseEviction
	}
	return report.CauseColdStart
}
