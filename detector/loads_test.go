package detector_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func TestReportedLoadsAreCountedAndJudged(t *testing.T) {
	d, b := detector.New(detector.Config{Thresholds: detector.DefaultThresholds()}), collector.NewBatch()
	now := collector.TimeOf(time.Date(2026, 5, 7, 0, 0, 0, 0, time.UTC))
	const found, absent = 100, 500
	for i := range found + absent {
		key := fmt.Appendf(nil, "user:%d", i)
		e := b.Add(key, []byte("10.0.0.9:1"))
		e.Time, e.Hash, e.Op, e.Outcome, e.TTL = now.Add(time.Duration(i)*10*milli), collector.HashKey(0, key), collector.OpLoad, collector.Hit, 40*milli
		if i >= found {
			e.Outcome = collector.Miss
		}
	}
	d.Observe(b)
	d.Finish()

	r := d.Report()
	if got := r.Patterns[0].Total; got != (report.Traffic{Fills: found, OriginLoads: found + absent, LoadsByCause: report.Causes{Absent: absent, Unknown: found}}) {
		t.Errorf("the pattern has %+v", got)
	}
	if len(r.Incidents) != 1 || r.Incidents[0].Kind != report.Penetration || r.Incidents[0].OriginLoads != absent {
		t.Errorf("want a penetration of %d loads, got %+v", absent, r.Incidents)
	}
}

func TestASourceThatIsDownBlindsEveryKind(t *testing.T) {
	spots := detector.BlindSpotsOf("a:1", collector.SourceState{})
	for i, kind := range report.Kinds() {
		if len(spots) != len(report.Kinds()) || spots[i].Kind != kind {
			t.Fatalf("the detector's kinds are not those of report.Kinds: %+v", spots)
		}
	}
}

// Reads have no outcome until a recording's first miss. A later write to such a key must not pass for a slow load.
func TestAReadWithNoOutcomeTimesNoLoad(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 50*milli, 200, func(at time.Duration, i int) {
		l.send(at, i, "GET", fmt.Sprint("product:", 500+i))
		l.set(8*second+at, i+1, fmt.Sprint("product:", 500+i), time.Hour)
	})
	every(100*milli, 20*second, 2, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("product:", i), 5*milli, time.Hour) })
	l.hits(second, 20*second, 200, "product:0")
	every(12*second, 18*second, 100, func(at time.Duration, i int) { l.miss(at, stranger, fmt.Sprint("product:", 900000+i)) })
	if in := only(t, l.play(t, true), report.Penetration); in.OriginLoads < 580 || in.OriginLoads > 620 {
		t.Errorf("got %d loads, want 600", in.OriginLoads)
	}
}

func TestACacheThatHitsPoorlyIsStillScanned(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 25*second, 200, func(at time.Duration, i int) { l.miss(at, i, fmt.Sprint("offer:", 100000+i*7919%90000)) })
	every(0, 25*second, 40, func(at time.Duration, i int) {
		if l.load(at, i, fmt.Sprint("offer:", i), 5*milli, time.Hour); i%4 > 0 {
			l.send(at+second, i+1, "GET", fmt.Sprint("offer:", i))
		}
	})
	every(15*second, 21*second, 150, func(at time.Duration, i int) { l.miss(at, stranger, fmt.Sprint("offer:", 900000+i)) })
	found := slices.DeleteFunc(l.play(t, true).Incidents, func(in report.Incident) bool { return in.Standing })
	if len(found) != 1 || found[0].Kind != report.Penetration || found[0].OriginLoads < 850 || found[0].OriginLoads > 950 {
		t.Errorf("want one scan of 900 loads, got %+v", found)
	}
}
