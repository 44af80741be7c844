package penetration

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

// followStanding learns the seconds in which no incident can have begun unnoticed, and reports their flow while it is high.
func (j *Judge) followStanding(s *state, p *model.Pattern, settled eventtime.Time) {
	f, r, to := &s.flow, &s.standing, settled
	if !j.Model.Ending {
		to = to.Add(-p.Thresholds.ScanFor)
	}
	lookups := f.learn(p, to, s.suspects().rateAt, s.fresh.incident != nil && !s.scan.bySuspects)
	if r.incident == nil {
		if !j.beginStanding(s, p, to, settled) {
			return
		}
		s.describeStanding(j.Incidents, f.absent.Rate()*f.learnedTo.Sub(r.incident.Began).Seconds())
		j.Incidents.Open(r.incident)
	} else {
		s.describeStanding(j.Incidents, lookups)
	}
	if to.Sub(f.lastHigh) >= normal.Linger || j.Model.Ending {
		j.Incidents.End(r.incident, f.lastHigh)
		r.reset()
	}
}

func (j *Judge) beginStanding(s *state, p *model.Pattern, learned, settled eventtime.Time) bool {
	f, from := &s.flow, settled.Add(-p.Thresholds.ScanFor)
	if f.absent.Rate() < p.Thresholds.ScanRate || learned.Sub(f.lastHigh) > time.Second || f.since.Add(-time.Second) > from {
		return false
	}
	// A slow origin's first misses look unfilled in windows, until their fills come. A scan that begins then hides that they do.
	if j.Model.Sampling() && (f.absent.Age() < p.Thresholds.ScanFor || s.fresh.incident != nil || s.lastEnd > from) {
		return false
	}
	if eventtime.Rate(&p.History.Absent, from, settled, step) < p.Thresholds.ScanRate {
		return false
	}
	marked := isMarked(p, from, settled)
	if !marked && !j.reachesOrigin(s, p, from, settled) {
		return false
	}
	if s.fresh.incident == nil && s.fresh.clients != nil {
		s.standing, s.fresh = s.fresh, run{}
	} else {
		s.standing.clients = &model.Clients{}
	}
	in := j.prepare(p, max(f.since.Add(-step), j.Model.Since), marked)
	in.Standing, in.Tally, s.standing.incident = true, s.standing.clients, in
	return true
}

func (s *state) describeStanding(log *incident.Log, lookups float64) {
	in := s.standing.incident
	in.NormalRate = s.flow.absent.Rate()
	log.AddEarlierLoads(in, uint64(math.Round(lookups)))
	s.standing.describe()
}
