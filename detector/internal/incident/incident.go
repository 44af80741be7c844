// Package incident keeps what the judges have found: it opens incidents, counts their loads, ends them, and holds the totals.
package incident

import (
	"cmp"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
)

const (
	step = eventtime.Step
	// keyCountAge is how old a pattern's count of keys may be in an incident of one key. Counting is slow.
	keyCountAge = 2 * time.Second
)

// Incident is one that is still being written. Its judge describes it; only the Log changes its loads and its state.
type Incident struct {
	report.Incident
	// Began and Ended are its Start and End. Ended is zero while it lasts.
	Began, Ended eventtime.Time
	// Subject is nil if it shows only in the database's log.
	Subject *model.Pattern
	// IDs are those of its key.
	IDs []uint64
	// Tally holds its clients, if they are known.
	Tally *model.Clients
	Chart Chart
	// Delay is the time that its loads have taken in all, beyond LoadSeconds each.
	Delay time.Duration

	// seenLoads are the loads that Redis showed, and expected those still to come that OriginLoads already includes.
	seenLoads, expected uint64
	loads               eventtime.Series
	thresholds          *model.Thresholds
	cost                cost
	parts               parts
	// earlier is its part before a restart, if it has one.
	earlier *report.Incident
	// countedTo is how far CountSteps has come.
	countedTo eventtime.Time
	// counted is true once the incident is in the totals, and listed once it is in the log.
	counted, listed bool
}

// SeenLoads returns the number of loads that Redis showed.
func (in *Incident) SeenLoads() uint64 { return in.seenLoads }

// Expect says that so many of the loads to be added next are counted already.
func (in *Incident) Expect(loads uint64) { in.expected = loads }

// OfPattern prepares an incident about a pattern.
func (l *Log) OfPattern(kind report.Kind, p *model.Pattern, start eventtime.Time) *Incident {
	return l.prepare(kind, p, xxh3.HashString(p.Name), start, 0)
}

// OfKey prepares an incident about one key.
func (l *Log) OfKey(kind report.Kind, t *model.TrackedKey, start eventtime.Time) *Incident {
	in := l.prepare(kind, l.model.PatternOf(t), t.Key.Hash(), start, keyCountAge)
	in.Key, in.Node, in.DB, in.DistinctKeys = t.Name, t.Node, t.DB, 1
	in.ReadRate, in.IDs, in.Slot, in.OneField = t.MeanReads, t.IDs, t.Slot, t.Field
	return in
}

func (l *Log) prepare(kind report.Kind, p *model.Pattern, subject uint64, start eventtime.Time, keyCountAge time.Duration) *Incident {
	m, in := l.model, l.Unseen(kind, subject, start)
	in.Subject, in.thresholds, in.Chart = p, p.Thresholds, ChartOf(&p.History.History)
	in.Node, in.DB, in.Pattern, in.Estimated, in.PatternKeys = p.Node, p.DB, p.Name, m.Sampling(), p.CountKeys(m.Now, keyCountAge)
	in.ReadRate, _ = p.UsualRate(&p.History.Reads, start)
	if _, period, ok := p.Slots.NextTurn(m.Now); ok {
		in.SlotSeconds = period.Seconds()
	}
	return in
}

// Unseen prepares an incident that has no part in the cache. subject tells it from others of its kind and time.
func (l *Log) Unseen(kind report.Kind, subject uint64, start eventtime.Time) *Incident {
	return &Incident{
		Incident: report.Incident{ID: l.ID(kind, subject, start), Kind: kind, Severity: report.Warning, Start: start.UTC()},
		Began:    start, thresholds: &l.model.Config.Thresholds,
	}
}

// ID returns an incident's id, which is the same whenever the same events are seen.
func (l *Log) ID(kind report.Kind, subject uint64, start eventtime.Time) string {
	return fmt.Sprintf("%016x", xxh3.HashString(fmt.Sprint(kind, subject, int64(start), l.model.Config.Keyspace+l.cache)))
}

// AddLoads counts origin loads at the time they happened.
func (l *Log) AddLoads(in *Incident, at eventtime.Time, loads uint64) {
	in.seenLoads += loads
	known := min(loads, in.expected)
	in.expected -= known
	l.add(in, at, loads-known)
}

// AddLoggedLoads counts loads that only the database's log has shown so far.
func (l *Log) AddLoggedLoads(in *Incident, loads uint64) {
	in.expected += loads
	l.add(in, cmp.Or(in.Ended, l.model.Now), loads)
}

// AddEarlierLoads counts loads from so long before an incident opens that their times are no longer known.
func (l *Log) AddEarlierLoads(in *Incident, loads uint64) { in.OriginLoads += loads }

func (l *Log) add(in *Incident, at eventtime.Time, loads uint64) {
	if loads == 0 {
		return
	}
	in.OriginLoads += loads
	in.loads.Add(at, loads)
	end := at.Add(step)
	in.PeakRate = max(in.PeakRate, float64(eventtime.LastSecond(&in.loads, end)))
	in.cost.worst = max(in.cost.worst, in.loads.Sum(end.Add(-criticalSpan), end))
	if in.counted {
		l.total(in.Kind).OriginLoads += loads
	}
	if in.parts.adds {
		l.add(in.parts.lead, at, loads)
	}
}

// CountSteps adds the loads of each step that begins before to. The first call starts at from, and later ones where the last ended.
func (l *Log) CountSteps(in *Incident, from, to eventtime.Time, loadsIn func(from, to eventtime.Time) uint64) {
	for in.countedTo = cmp.Or(in.countedTo, from); in.countedTo < to; in.countedTo = in.countedTo.Add(step) {
		l.AddLoads(in, in.countedTo, loadsIn(in.countedTo, in.countedTo.Add(step)))
	}
}

func (in *Incident) snapshot() report.Incident {
	out := in.Incident
	out.Clients = []report.Client{}
	if in.Tally != nil {
		out.Hosts, out.Clients = in.Tally.Hosts(), in.Tally.Busiest()
		if in.Estimated {
			in.Tally.Scale(out.Clients, in.OriginLoads)
		}
	}
	if in.earlier != nil {
		addEarlier(&out, in.earlier)
	}
	return out
}

// advised returns a snapshot with its advice, which is put into words only for those that are shown.
func advised(in report.Incident) report.Incident {
	in.Advice = advice.For(&in)
	return in
}
