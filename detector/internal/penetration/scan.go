package penetration

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

// scan counts the loads of an open incident in two ways: as all lookups above the normal, and as those of its suspects.
type scan struct {
	start eventtime.Time
	// usual has been the normal since usualFrom. It follows the pattern's traffic.
	usual     level
	usualFrom eventtime.Time
	// lookups counts all since the start, less the normal ones before usualFrom. byHosts and byWalks count those of the suspects.
	lookups, byHosts, byWalks float64
	hosts                     *model.Clients
	// bySuspects is true while they explain the rise. Beside a standing flow, their count is then the better.
	bySuspects, marked bool
	// counted is what the incident has been told, and lastHigh when it last went on.
	counted  uint64
	lastHigh eventtime.Time
}

func (c *scan) excess(to eventtime.Time) float64 {
	return c.lookups - c.usual.rate*to.Sub(c.usualFrom).Seconds()
}

func (c *scan) suspected() float64 {
	if c.byWalks >= walkShare*c.byHosts {
		return c.byWalks
	}
	return c.byHosts
}

// look opens an incident for a rise in the flow, or for suspects whose lookups are lost in it.
func (j *Judge) look(s *state, p *model.Pattern, settled eventtime.Time) {
	m, span, suspects := j.Model, p.Thresholds.ScanFor, s.suspects()
	start, usual, risen := s.flow.rise(p, s.lastEnd, settled)
	if risen && s.isOrdinary(m, p, start, settled, usual) {
		s.flow.accept(p, start, settled)
		risen = false
	}
	suspected := suspects.rate >= p.Thresholds.ScanRate && suspects.last.Sub(max(suspects.since, s.lastEnd)) >= span-step
	if suspected && !s.flow.absent.Known() { // the normal is what the others have asked for since the start
		s.flow.learn(p, settled, suspects.rateAt, false)
	}
	switch {
	case suspected && (!risen || usual.rate >= p.Thresholds.ScanRate || m.Sampling()):
		start, usual = max(suspects.since, s.lastEnd), s.flow.levelIn(p, settled.Add(-span), settled)
	case !risen || p.History.Absent.Sum(settled.Add(-step), settled) == 0 && !m.Ending:
		return
	case s.fresh.since.Sub(start) < step:
		start = max(start, s.fresh.since)
	}
	marked := isMarked(p, settled.Add(-span), settled)
	if marked || j.reachesOrigin(s, p, settled.Add(-span), settled) {
		s.scan = scan{start: start, usual: usual, usualFrom: eventtime.Floor(start, step), hosts: &model.Clients{}, marked: marked, lastHigh: settled}
		j.open(s, p, risen)
	}
}

// isOrdinary reports whether a rise is only to what has been standing at this time of day, or to what windows had not shown before.
func (s *state) isOrdinary(m *model.Model, p *model.Pattern, start, to eventtime.Time, usual level) bool {
	if s.suspects().rate > 0 {
		return false
	}
	rate := eventtime.Rate(&p.History.Absent, start, to, step)
	return s.flow.days.Cover(to, rate, s.standing.incident != nil) || m.Sampling() && !addsMisses(p, start, to, usual)
}

func (j *Judge) open(s *state, p *model.Pattern, risen bool) {
	r, c, absent := &s.fresh, &s.scan, &p.History.Absent
	if r.clients == nil {
		r.clients, r.since = &model.Clients{}, c.start
	}
	from, to := eventtime.Floor(c.start, step), max(r.last, s.suspects().last)
	in := j.prepare(p, c.start, c.marked)
	in.PatternKeys -= min(in.PatternKeys, r.distinct.Count())
	if in.Tally, r.incident = r.clients, in; c.usual.rate >= p.Thresholds.ScanRate {
		in.NormalRate = c.usual.rate
	}
	c.lookups, c.bySuspects = float64(absent.Sum(from, to.Add(step))), !risen
	// Its loads so far are spread as the lookups were, or evenly if only its suspects have shown them.
	loads, end := s.takeSuspects(p, to), eventtime.Floor(to, step).Add(step)
	for at := from; at < end; at = at.Add(step) {
		share := at.Add(step).Sub(from).Seconds() / end.Sub(from).Seconds()
		if !c.bySuspects && c.lookups > 0 {
			share = float64(absent.Sum(from, at.Add(step))) / c.lookups
		}
		j.countUpTo(s, p, share*loads, at)
	}
	r.describe()
	j.Incidents.Open(in)
}

// takeSuspects adds their latest loads, and returns the best count of all.
func (s *state) takeSuspects(p *model.Pattern, to eventtime.Time) (loads float64) {
	c, in := &s.scan, s.fresh.incident
	c.byHosts, c.byWalks = c.byHosts+s.clients.take(c.hosts), c.byWalks+s.walks.take()
	own, excess := c.suspected(), c.excess(to)
	explained := own > 0 && excess-own <= c.usual.margin*to.Sub(c.start).Seconds()
	if c.bySuspects = explained && (c.bySuspects || c.usual.rate >= p.Thresholds.ScanRate); c.bySuspects {
		loads = own
	} else {
		loads = max(own, excess)
	}
	byHosts := 2*c.byHosts > loads
	if in.InIDOrder, in.FewClients = 2*c.byWalks > loads, byHosts && s.clients.few; byHosts && (c.bySuspects || in.Estimated) {
		in.Tally = c.hosts
	}
	return loads
}

func (j *Judge) countUpTo(s *state, p *model.Pattern, loads float64, at eventtime.Time) {
	c := &s.scan
	fresh := max(uint64(math.Round(max(loads, 0))), c.counted) - c.counted
	c.counted += fresh
	if j.Incidents.AddLoads(s.fresh.incident, at, fresh); !c.marked {
		j.Model.ConfirmAbsentLoads(p, fresh)
	}
}

// isSwing reports whether an incident that ends is the second mild rise of a standing flow within a minute. The normal
// has then been learned from the troughs alone.
func (s *state) isSwing(p *model.Pattern, settled eventtime.Time) bool {
	c := &s.scan
	mild := c.usual.rate >= p.Thresholds.ScanRate && float64(c.counted) < c.usual.rate*c.lastHigh.Sub(c.start).Seconds()
	return mild && c.suspected() == 0 && settled.Sub(s.lastEnd) < normal.Linger
}

// follow counts an incident's loads, and ends it when they do or have become the normal.
func (j *Judge) follow(s *state, p *model.Pattern, settled eventtime.Time, wholeSecond bool) {
	m, r, c, suspects := j.Model, &s.fresh, &s.scan, s.suspects()
	last := max(r.last, suspects.last)
	if wholeSecond {
		from := settled.Add(-time.Second)
		c.lookups, c.usualFrom, c.usual = c.excess(from), from, s.flow.levelIn(p, from, settled)
		j.countUpTo(s, p, s.takeSuspects(p, last), last)
		r.describe()
	}
	lately := float64(p.History.Absent.Sum(settled.Add(-time.Second), settled))
	if !c.bySuspects && lately >= c.usual.rate+math.Sqrt(c.usual.rate)+c.usual.margin/2 {
		c.lastHigh = settled
	}
	if suspects.rate >= p.Thresholds.ScanRate/2 {
		c.lastHigh = max(c.lastHigh, suspects.last)
	}
	patience := p.Thresholds.ScanFor
	if m.Sampling() {
		patience *= pauseSpans
	}
	settles := settled.Sub(c.start) >= normal.Settled && !r.incident.InIDOrder && !r.incident.FewClients
	if settled.Sub(c.lastHigh) < patience && !settles && !m.Ending {
		return
	}
	r.describe()
	if j.Incidents.End(r.incident, min(last, c.lastHigh.Add(step))); settles {
		s.flow.accept(p, settled.Add(-catchUp), settled)
		s.flow.since = settled
	} else if s.isSwing(p, settled) {
		s.flow.accept(p, s.lastEnd, settled)
	}
	// The same suspects may come again, and that has a start of its own.
	s.lastEnd, s.walks = settled, walks{}
	s.clients.acquit()
	r.reset()
}
