package stampede

import (
	"cmp"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/timeslot"
	"github.com/drover/drover/report"
)

const (
	// assumedLoadTime is that of a slowish query. A forecast that rests on it says so.
	assumedLoadTime = 100 * time.Millisecond
	// refreshedAhead is the number of timely rewrites that show a key to be kept fresh.
	refreshedAhead = 3
	// A key that is written once in readsPerWrite reads, or more often, does not live to expire.
	readsPerWrite = 10
	// A window that only looks for a lock can be glanceFactor times shorter than one that counts fills.
	glanceFactor = 10
)

// Forecast appends the popular keys that are about to expire, with nothing to hold their readers back.
func (j *Judge) Forecast(all []report.Forecast) []report.Forecast {
	for t := range j.Model.TrackedKeys {
		if f, due := j.forecast(t); due && !j.Model.HoldsEntries(t) {
			all = append(all, f)
		}
	}
	return all
}

func (j *Judge) forecast(t *model.TrackedKey) (f report.Forecast, ok bool) {
	m := j.Model
	k, p, rate := t.Key, m.LastPatternOf(t), t.ReadRate(m.Now)
	if rate < p.Thresholds.PopularRate || k.Absent() || k.SingleFlight() || !k.HoldsData() ||
		t.Refreshes >= refreshedAhead || t.WriteRate > rate/readsPerWrite || !p.MayBeCache() {
		return f, false
	}
	f = report.Forecast{Kind: report.Stampede, Cause: report.CauseExpiry, Node: t.Node, DB: t.DB, Key: t.Name, Pattern: p.Name, ReadRate: rate}
	due := m.DeadlineOf(t)
	if turn, _, ok := p.Slots.NextTurn(m.Now); ok {
		slot, found := timeslot.Find([]byte(t.Name), m.Now.UTC())
		if current := p.Slots.Current(); !found || !slot.Named.Equal(current.Named) || k.WrittenAt() != 0 && k.WrittenAt().UTC().Before(current.Start) {
			return f, false // a past slot's key, or one that is loaded ahead of its turn
		}
		if due == 0 || turn <= due {
			due, f.Cause = turn, report.CauseSlotRollover
		}
	}
	took := p.LoadTimeOf(k)
	f.LoadAssumed, took = took == 0, cmp.Or(took, assumedLoadTime)
	loads := 1 + rate*took.Seconds()
	f.DueAt, f.LoadSeconds, f.ExpectedLoads = due.UTC(), took.Seconds(), uint64(loads)
	return f, due != 0 && (f.LoadAssumed || judge.MayReach(loads, p.Thresholds.StampedeLoads))
}

// sampleWhenDue asks for a window on a stampede that is forecast for the next second.
func (j *Judge) sampleWhenDue(rated model.KeySecond) {
	m, t := j.Model, rated.Key
	due := m.DeadlineOf(t)
	if wait := due.Sub(rated.At); !m.Sampling() || wait < eventtime.Step || wait >= eventtime.Step+time.Second {
		return
	}
	switch f, ok := j.forecast(t); {
	case !ok:
	case m.Sources.SeeMisses(): // they will tell the source when the fills begin
		m.RequestSample(t.Node, due, glanceFactor*f.ReadRate)
	default:
		m.RequestSample(t.Node, due.Add(time.Duration(f.LoadSeconds*float64(time.Second))), f.ReadRate)
	}
}
