package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

func TestAReplayGivesTheSameIncidentsAndCallbacks(t *testing.T) {
	l := newTimeline()
	l.stampede("display:home")
	first := l.play(t, true)

	var calls []report.Incident
	l.config.OnIncident = func(in report.Incident) { calls = append(calls, in) }
	if diff := cmp.Diff(first, l.play(t, true)); diff != "" {
		t.Error(diff)
	}
	if len(calls) != 2 || !calls[0].Open() || calls[1].Open() || calls[0].ID != first.Incidents[0].ID || calls[1].ID != calls[0].ID {
		t.Errorf("callbacks = %+v", calls)
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	l := newTimeline()
	l.config.Window = time.Minute
	every(0, 120*second, 10, func(start time.Duration, key int) {
		for i := range 10 {
			l.load(start+time.Duration(i)*milli, i, fmt.Sprint("page:", key), 20*milli, time.Hour)
		}
	})
	r := l.play(t, true)
	if len(r.Incidents) > 1000 || r.Totals[1].Incidents != 1200 || len(r.Incidents)+int(r.Dropped.Incidents) != 1200 {
		t.Errorf("%d incidents kept, %d dropped, total %+v", len(r.Incidents), r.Dropped.Incidents, r.Totals[1])
	}
}

func TestAWindowForgetsButTotalsDoNot(t *testing.T) {
	l := newTimeline()
	l.config.Window = 10 * second
	l.hits(0, 5*second, 100, "old:1")
	l.hits(5*second, 35*second, 10, "new:1")
	r := l.play(t, false)
	if len(r.TopKeys) != 1 || r.TopKeys[0].Key != "new:1" || r.TopKeys[0].Count != 150 {
		t.Errorf("top keys = %+v", r.TopKeys)
	}
	if old := r.Patterns[1]; old.Pattern != "old:*" || old.Reads != 0 || old.DistinctKeys != 0 || old.Total.Reads != 500 {
		t.Errorf("old pattern = %+v", old)
	}
}

func TestAWildTimeOrAClockSetBackLosesNothing(t *testing.T) {
	for name, shift := range map[string]func(l *timeline){
		"one line a year ahead": func(l *timeline) {
			l.send(365*24*time.Hour, 0, "GET", "x:1")
			l.lines[len(l.lines)-1].at = 4 * second
		},
		"a later recording first": func(l *timeline) {
			first := len(l.lines)
			l.hits(time.Hour, time.Hour+second, 100, "display:home")
			for i := range l.lines[first:] {
				l.lines[first+i].at = -second
			}
		},
	} {
		l := newTimeline()
		l.stampede("display:home")
		shift(l)
		t.Run(name, func(t *testing.T) {
			near(t, "start", only(t, l.play(t, true), report.Stampede).Start, 5*second, 20*milli)
		})
	}
}
