package stampede

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// One load fills its keys within a fiftieth of its time, from leastTwinGap to longestTwinGap. Their counts differ by a tenth at most.
	twinGapShare, leastTwinGap, longestTwinGap, twinShare = 50, 2 * time.Millisecond, 20 * time.Millisecond, 10
	// If otherKeys of its pattern are loaded with it, at surgeFactor times the usual rate, a key may be one of many that were lost.
	otherKeys, surgeFactor = 8, 2
)

// twin is a run as it was when its incident opened.
type twin struct {
	incident      *incident.Incident
	missed, first eventtime.Time
	firstConn     uint32
	loads         uint64
}

func twinOf(in *incident.Incident, r *model.Run) twin {
	return twin{in, r.Before.WaitingSince(), r.First, r.FirstConn, max(r.Misses, r.Loads)}
}

// matches reports whether two keys went missing together, were first written together by one connection, and as often.
func (a *twin) matches(b *twin) bool {
	gap := min(max(a.first.Sub(a.missed)/twinGapShare, leastTwinGap), longestTwinGap)
	return a.incident != nil && a.firstConn == b.firstConn && twinShare*(max(a.loads, b.loads)-min(a.loads, b.loads)) <= a.loads &&
		a.first.Sub(b.first).Abs() <= gap && a.missed.Sub(b.missed).Abs() <= longestTwinGap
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
