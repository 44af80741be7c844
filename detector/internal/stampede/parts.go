package stampede

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// One load fills its keys within twinGap of each other.
	twinGap = 2 * time.Millisecond
	// If otherKeys of its pattern are loaded with it, at surgeFactor times the usual rate, a key may be one of many that were lost.
	otherKeys, surgeFactor = 8, 2
)

// twin is a run as it was when its incident opened.
type twin struct {
	incident            *incident.Incident
	first, last         eventtime.Time
	firstConn, lastConn uint32
	loads               uint64
}

func twinOf(in *incident.Incident, r *model.Run) twin {
	return twin{in, r.First, r.Last, r.FirstConn, r.LastConn, max(r.Misses, r.Loads)}
}

// matches reports whether the same connections wrote two keys at the same moments.
func (a *twin) matches(b *twin) bool {
	return a.incident != nil && a.firstConn == b.firstConn && a.lastConn == b.lastConn && a.loads == b.loads &&
		a.first.Sub(b.first).Abs() <= twinGap && a.last.Sub(b.last).Abs() <= twinGap
}

func (j *Judge) openRun(in *incident.Incident, t *model.TrackedKey) {
	now := twinOf(in, t.Run)
	if j.latest.matches(&now) {
		j.Incidents.Join(in, j.latest.incident)
		return
	}
	j.latest = now
	j.openOfLoss(in, t, t.Run.Before.Loss())
}

func (j *Judge) openWait(in *incident.Incident, t *model.TrackedKey) {
	if in.Cause == report.CauseExpiry {
		missed := j.Model.PatternOf(t).Reloads.Missed.Sum(in.Began.Add(-model.NoAnswer), j.Model.Now)
		j.Incidents.MayBePartOf(in, report.SynchronizedExpiry, missed > otherKeys)
		j.Incidents.Open(in)
		return
	}
	j.openOfLoss(in, t, t.Key.Loss())
}

func (j *Judge) openOfLoss(in *incident.Incident, t *model.TrackedKey, loss model.Loss) {
	m := j.Model
	if loss == model.Deleted {
		in.Trigger = m.DeleteOf(t, in.Began)
	}
	if loss == model.Deleted || loss == model.NeverSeen || loss == model.Vanished {
		p, to := m.PatternOf(t), m.Now.Add(eventtime.Step)
		surges := func(keys *model.Series) bool {
			usual, known := p.UsualRate(keys, in.Began)
			return known && float64(keys.Sum(in.Began, to)) > otherKeys+surgeFactor*usual*m.Now.Sub(in.Began).Seconds()
		}
		j.Incidents.MayBePartOf(in, report.Avalanche, surges(&p.Losses.Keys) || surges(&p.Losses.Stale) || surges(&p.Losses.Deletes))
	}
	j.Incidents.Open(in)
}
