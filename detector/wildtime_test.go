package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

const year = 365 * 24 * time.Hour

func TestOneWildTimeChangesNoVerdict(t *testing.T) {
	other := []byte("other:1")
	// The fills of the stampede come from the 130th read to the 160th.
	for place, c := range map[string]struct {
		before int
		add    func(f *feed, wild time.Duration)
	}{
		"first":          {0, func(f *feed, wild time.Duration) { f.add(wild, 0, other, collector.OpRead, collector.Hit) }},
		"within a batch": {135, func(f *feed, wild time.Duration) { f.add(wild, 0, other, collector.OpRead, collector.Hit) }},
		"last":           {299, func(f *feed, wild time.Duration) { f.add(wild, 0, other, collector.OpRead, collector.Hit) }},
		"at the end of a batch": {135, func(f *feed, wild time.Duration) {
			f.add(wild, 0, other, collector.OpRead, collector.Hit)
			f.batch.Until = collector.TimeOf(epoch.Add(wild))
			f.flush()
		}},
		"in Until": {135, func(f *feed, wild time.Duration) {
			f.batch.Until = collector.TimeOf(epoch.Add(wild))
			f.flush()
		}},
	} {
		for _, wild := range []time.Duration{-50 * year, -time.Hour, -time.Minute, time.Minute, time.Hour, 50 * year} {
			t.Run(fmt.Sprint(place, " ", wild), func(t *testing.T) {
				f := newFeed()
				for i := range 300 {
					if i == c.before {
						c.add(f, wild)
					}
					if i < 299 {
						f.display(time.Duration(i)*10*milli, second, i)
					}
				}
				r := f.finish()
				in := only(t, r, report.Stampede)
				if near(t, "start", in.Start, second, 0); in.OriginLoads != 30 {
					t.Errorf("%d loads, want 30", in.OriginLoads)
				}
				// A minute before the first event or after the last may be a true silence.
				if wild.Abs() > time.Minute {
					near(t, "the report's start", r.Start, 0, 0)
					near(t, "the report's end", r.End, 2980*milli, 0)
				}
			})
		}
	}
}

func TestTheClockFollowsAJumpAtTheEdgeOfABatch(t *testing.T) {
	for _, jump := range []time.Duration{-year, -time.Minute, time.Minute, year} {
		t.Run(jump.String(), func(t *testing.T) {
			f := newFeed()
			for _, from := range []time.Duration{0, jump} {
				every(from, from+3*second, 100, func(at time.Duration, i int) {
					f.display(at, from+second, i)
					f.flush()
				})
			}
			r := f.finish()
			if len(r.Incidents) != 2 {
				t.Fatalf("want two stampedes, got %+v", r.Incidents)
			}
			near(t, "the earlier", r.Incidents[0].Start, min(0, jump)+second, 0)
			near(t, "the later", r.Incidents[1].Start, max(0, jump)+second, 0)
		})
	}
}

func TestAStampedeJustAfterTheClockWasSetBackALittle(t *testing.T) {
	l := newTimeline()
	l.hits(6*second, 7*second, 100, "other:1")
	for i := range l.lines {
		l.lines[i].at -= 10 * second
	}
	l.hits(3*second, 5*second, 100, "display:home")
	every(5*second, 5300*milli, 100, func(at time.Duration, i int) { l.load(at, i, "display:home", 300*milli, time.Minute) })
	l.hits(5300*milli, 9*second, 100, "display:home")
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		if in := only(t, r, report.Stampede); in.OriginLoads != 30 || in.LoadSeconds < 0.2 {
			t.Errorf("%d loads of %v s, want 30 of about 0.3", in.OriginLoads, in.LoadSeconds)
		}
	})
}

func TestJoinedRecordingsAreNoLossOfTheCache(t *testing.T) {
	l := newTimeline()
	for _, from := range []time.Duration{0, 40 * second} {
		every(from, from+second, 300, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("product:", i), 5*milli, time.Hour) })
		every(from+2*second, from+10*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%300)) })
	}
	l.inBothViews(t, quiet)
}

func TestRecordingsJoinedNewestFirstSpanBoth(t *testing.T) {
	f := newFeed()
	for _, from := range []time.Duration{time.Hour, 0} {
		for i := range 10 {
			f.add(from+time.Duration(i)*second, 0, []byte("product:1"), collector.OpRead, collector.Hit)
		}
	}
	r := f.finish()
	near(t, "the report's start", r.Start, 0, 0)
	near(t, "the report's end", r.End, time.Hour+9*second, 0)
}
