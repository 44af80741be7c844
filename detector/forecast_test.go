package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func onlyForecast(t *testing.T, r *report.Report, kind report.Kind, due time.Duration, loads uint64) report.Forecast {
	t.Helper()
	if len(r.Forecasts) != 1 || r.Forecasts[0].Kind != kind {
		t.Fatalf("want one forecast of a %s, got %+v", kind, r.Forecasts)
	}
	f := r.Forecasts[0]
	near(t, "the due time", f.DueAt, due, 250*milli)
	if 4*f.ExpectedLoads < 3*loads || 3*f.ExpectedLoads > 4*loads {
		t.Errorf("expected loads = %d, want about %d", f.ExpectedLoads, loads)
	}
	return f
}

func TestForecastTakesTheLoadTimeFromTheKeyThenThePatternThenAssumes(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(l *timeline)
		loads   uint64
	}{
		"key": {func(l *timeline) {
			l.load(0, 0, "page:other", 20*milli, time.Hour*2)
			l.load(0, 1, "page:home", 400*milli, 300*second)
		}, 200},
		"pattern": {func(l *timeline) {
			l.load(0, 0, "page:other", 200*milli, time.Hour*2)
			l.set(400*milli, 1, "page:home", 300*second)
		}, 100},
		"assumed": {func(l *timeline) { l.set(400*milli, 1, "page:home", 300*second) }, 50},
	} {
		l := newTimeline()
		c.prepare(l)
		l.hits(500*milli, 5*second, 500, "page:home")
		t.Run(name, func(t *testing.T) {
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				if f := onlyForecast(t, r, report.Stampede, 300400*milli, c.loads); f.LoadAssumed != (name == "assumed") {
					t.Errorf("got %+v", f)
				}
			})
		})
	}
}

func TestWritesUpdateTheForecast(t *testing.T) {
	for due, command := range map[time.Duration][]string{
		604 * second: {"SET", "page:home", row, "EX", "600"},
		64 * second:  {"EXPIRE", "page:home", "60"},
		300 * second: {"EXPIRE", "page:home", "60", "GT"},
		0:            {"DEL", "page:home"},
		1:            {"PERSIST", "page:home"},
		2:            {"EXPIRE", "page:home", "7200"},
	} {
		l := newTimeline()
		l.set(0, 0, "page:home", 300*second)
		l.hits(milli, 4*second, 500, "page:home")
		l.send(4*second, 0, command...)
		if r := l.play(t, true); due > second {
			onlyForecast(t, r, report.Stampede, due, 50)
		} else if len(r.Forecasts) > 0 {
			t.Errorf("after %v: %+v", command, r.Forecasts)
		}
	}
}

func TestALockedKeyIsNotForecast(t *testing.T) {
	l := newTimeline()
	l.miss(0, 0, "page:home")
	l.send(milli, 0, "SET", "lock:page:home", "token", "NX", "PX", "10000")
	l.set(200*milli, 0, "page:home", 300*second)
	l.hits(300*milli, 4*second, 500, "page:home")
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		if len(r.Forecasts) > 0 {
			t.Errorf("got %+v", r.Forecasts)
		}
	})
}

func TestWaveForecast(t *testing.T) {
	batch := func(jitter time.Duration) *report.Report {
		l := newTimeline()
		every(0, 2*second, 6000, func(at time.Duration, i int) {
			l.set(at, i, fmt.Sprint("price:", i), 300*second+jitter*time.Duration(i*7919%1000)/1000)
		})
		every(2*second, 12*second, 2000, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("price:", i*7%12000)) })
		return l.play(t, false)
	}
	onlyForecast(t, batch(0), report.SynchronizedExpiry, 300*second, 12000)
	if r := batch(time.Minute); len(r.Forecasts) > 0 {
		t.Errorf("with jitter: %+v", r.Forecasts)
	}
}

func TestSlotKeysAreForecastLinkedAndExplained(t *testing.T) {
	const period = 10 * second // epoch is 7 s into one
	until := func(end time.Duration) *timeline {
		l := newTimeline()
		every(0, end, 200, func(at time.Duration, i int) {
			key := fmt.Sprint("rank:", epoch.Add(at).Unix()/10)
			if (at+7*second)%period < 250*milli {
				l.load(at, i, key, 250*milli, time.Minute)
			} else {
				l.send(at, i, "GET", key)
			}
		})
		return l
	}
	onlyForecast(t, until(2500*milli).play(t, true), report.Stampede, 3*second, 20)
	until(18*second).inBothViews(t, func(t *testing.T, r *report.Report) {
		onlyForecast(t, r, report.Stampede, 23*second, 50)
		if len(r.Incidents) != 2 {
			t.Fatalf("got %+v", r.Incidents)
		}
		in := r.Incidents[1]
		if in.Cause != report.CauseSlotRollover || in.Repeat.Count != 2 || in.Repeat.EverySeconds != 10 {
			t.Errorf("got %+v", in)
		}
		near(t, "the next", in.NextDueAt, 23*second, 0)
	})
}

func TestRepeatsAreLinkedToTheTTL(t *testing.T) {
	l := newTimeline()
	for round := range 4 {
		start := time.Duration(round) * (300*second + 400*milli)
		l.hits(max(start-2*second, 0), start-10*milli, 100, "page:home")
		every(start, start+200*milli, 100, func(at time.Duration, i int) { l.load(at, i, "page:home", 210*milli, 300*second) })
	}
	r := l.play(t, true)
	if last := r.Incidents[len(r.Incidents)-1].Repeat; last.Count != 4 || last.EverySeconds != 300 || last.Because != report.RepeatsWithTTL {
		t.Errorf("got %+v", r.Incidents)
	}
}
