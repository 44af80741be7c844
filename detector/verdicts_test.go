package detector_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// stampede adds a key read 300 times a second that expires at 5 s, with a 200 ms origin.
func (l *timeline) stampede(key string) {
	l.hits(10*milli, 5*second, 300, key)
	l.notify(5*second, "expired", key)
	every(5*second, 5200*milli, 300, func(at time.Duration, i int) { l.load(at, i, key, 200*milli, time.Minute) })
	l.hits(5201*milli, 8*second, 300, key)
}

func TestStampede(t *testing.T) {
	for name, ttlSeen := range map[string]bool{"TTL seen": true, "written before the watch": false} {
		l := newTimeline()
		l.catalogue(8 * second)
		if ttlSeen {
			l.set(0, 0, "display:home", 5*second)
		}
		l.stampede("display:home")
		t.Run(name, func(t *testing.T) {
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				in := only(t, r, report.Stampede)
				if in.Key != "display:home" || in.Pattern != "display:*" || in.OriginLoads != 60 || in.Cause != report.CauseExpiry || in.Hosts != 6 {
					t.Errorf("got %+v", in)
				}
				near(t, "start", in.Start, 5*second, 20*milli)
				near(t, "end", in.End, 5400*milli, 20*milli)
				near(t, "detection", in.DetectedAt, 5600*milli, 500*milli)
			})
		})
	}
}

func TestManyMissesAndOneFillAreNoStampede(t *testing.T) {
	l := newTimeline()
	l.set(0, 0, "display:home", 5*second)
	l.hits(10*milli, 5*second, 300, "display:home")
	every(5*second, 5200*milli, 300, func(at time.Duration, i int) { l.miss(at, i, "display:home") })
	l.set(5200*milli, 0, "display:home", time.Minute)
	l.hits(5201*milli, 8*second, 300, "display:home")
	l.inBothViews(t, quiet)
}

func TestSeverityFollowsTheLoads(t *testing.T) {
	l := newTimeline()
	every(0, 100*milli, 6000, func(at time.Duration, i int) { l.load(at, i, "display:home", 100*milli, time.Minute) })
	r := l.play(t, true)
	if in := only(t, r, report.Stampede); in.Severity != report.Critical || in.Cause != report.CauseColdStart {
		t.Errorf("got %+v", in)
	}
	want := report.KindTotal{Kind: report.Stampede, Incidents: 1, Critical: 1, OriginLoads: 600}
	if r.Totals[1] != want {
		t.Errorf("total = %+v, want %+v", r.Totals[1], want)
	}
}

func TestHotKey(t *testing.T) {
	l := newTimeline()
	l.catalogue(14 * second)
	l.hits(2500*milli, 5*second, 1600, "product:42")
	l.hits(5*second, 6*second, 700, "product:42") // a dip does not split the incident
	l.hits(6*second, 8500*milli, 1600, "product:42")
	l.hits(2*second, 12*second, 900, "product:43")
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		in := only(t, r, report.HotKey)
		if in.Key != "product:42" || in.Reads < 8600 || in.Reads > 8750 {
			t.Errorf("got %+v", in)
		}
		near(t, "start", in.Start, 2500*milli, 100*milli)
		near(t, "end", in.End, 8500*milli, second)
	})
}

func TestNamedPatternsHaveTheirOwnThresholds(t *testing.T) {
	l := newTimeline()
	strict := detector.DefaultThresholds()
	strict.HotKeyRate = 10
	l.config.Patterns = []detector.NamedPattern{{Match: "cart:*", Name: "carts", Thresholds: strict}}
	l.hits(0, 5*second, 15, "cart:7:items")
	l.hits(0, 5*second, 500, "product:1")
	if in := only(t, l.play(t, false), report.HotKey); in.Pattern != "carts" {
		t.Errorf("got %+v", in)
	}
}

func TestScan(t *testing.T) {
	l := newTimeline()
	l.catalogue(16 * second)
	every(3*second, 9*second, 50, func(at time.Duration, i int) { l.miss(at, 2, fmt.Sprint("product:", 900000+i)) })

	in := only(t, l.play(t, true), report.Penetration)
	if in.Pattern != "product:*" || in.OriginLoads != 300 || in.DistinctKeys != 300 || in.Clients[0].Host != "10.0.0.3" {
		t.Errorf("got %+v", in)
	}
	near(t, "start", in.Start, 3*second, 250*milli)
	near(t, "end", in.End, 9*second, 250*milli)
	near(t, "detection", in.DetectedAt, 7*second, second)

	blind := l.play(t, false)
	quiet(t, blind)
	if len(blind.BlindSpots) == 0 || blind.BlindSpots[0].Kind != report.Penetration {
		t.Errorf("without misses, blind spots = %+v", blind.BlindSpots)
	}
}

func TestMissesByDesignAreNoScan(t *testing.T) {
	l := newTimeline()
	l.catalogue(8 * second)
	every(0, 8*second, 100, func(at time.Duration, i int) {
		l.miss(at, i, fmt.Sprint("revoked:", i))
		l.miss(at, i, "flag:maintenance")
	})
	quiet(t, l.play(t, true))
}

func TestSynchronizedExpiry(t *testing.T) {
	for _, ttl := range []time.Duration{6 * second, 5 * time.Minute, 2 * time.Hour} {
		l := newTimeline()
		key := func(i int) string { return fmt.Sprint("price:", i%400) }
		every(0, 200*milli, 2000, func(at time.Duration, i int) { l.set(at, i, key(i), ttl) })
		every(ttl-2*second, ttl, 400, func(at time.Duration, i int) { l.send(at, i, "GET", key(i)) })
		every(ttl+200*milli, ttl+1200*milli, 400, func(at time.Duration, i int) { l.load(at, i, key(i), 10*milli, ttl) })
		every(ttl+1300*milli, ttl+5*second, 400, func(at time.Duration, i int) { l.send(at, i, "GET", key(i)) })
		t.Run(ttl.String(), func(t *testing.T) {
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				in := only(t, r, report.SynchronizedExpiry)
				if in.Pattern != "price:*" || in.OriginLoads < 380 || in.OriginLoads > 400 {
					t.Errorf("got %+v", in)
				}
				near(t, "start", in.Start, ttl, 300*milli)
			})
		})
	}
}

func TestASteadyFlowOfEqualTTLsIsNoWave(t *testing.T) {
	l := newTimeline()
	every(0, 20*second, 300, func(at time.Duration, i int) {
		l.load(at, i, fmt.Sprint("price:", i%1600), 10*milli, 5*second)
	})
	l.inBothViews(t, quiet)
}

func TestRandomWritesToACacheAreNoStampede(t *testing.T) {
	l, r := newTimeline(), rand.New(rand.NewPCG(3, 3))
	ids := rand.NewZipf(r, 1.01, 20, 2000)
	every(0, 100*second, 500, func(at time.Duration, _ int) {
		if key := fmt.Sprint("stock:", ids.Uint64()); r.IntN(10) == 0 {
			l.set(at, r.IntN(24), key, 5*second)
		} else {
			l.send(at, r.IntN(24), "GET", key)
		}
	})
	quiet(t, l.play(t, false))
}

func TestSwitchingAFlagOnDoesNotMakeItsSiblingsAScan(t *testing.T) {
	l := newTimeline()
	every(0, 10*second, 60, func(at time.Duration, i int) { l.miss(at, i, "flag:maintenance") })
	every(0, 300*milli, 100, func(at time.Duration, i int) { l.miss(at, i, "flag:checkout") })
	l.send(300*milli, 0, "SET", "flag:checkout", "1")
	l.hits(301*milli, 10*second, 100, "flag:checkout")
	quiet(t, l.play(t, true))
}

func TestAnIncidentHasTheTrafficAroundIt(t *testing.T) {
	l := newTimeline()
	l.stampede("display:home")
	chart := only(t, l.play(t, true), report.Stampede).Timeline
	near(t, "the chart's start", chart.Start, 0, 0)
	if at := 20; len(chart.Reads) < 31 || chart.Reads[8] != 75 || chart.Misses[at] != 60 || chart.Fills[at]+chart.Fills[at+1] != 60 {
		t.Errorf("got %+v", chart)
	}
}

func TestAStampedeThatShowsAfterItsTrafficHasItsFillsInTheChart(t *testing.T) {
	l := newTimeline()
	l.catalogue(10 * second)
	every(3*second, 3050*milli, 4000, func(at time.Duration, i int) { l.load(at, i, "display:home", 300*milli, time.Minute) })
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		in, fills := only(t, r, report.Stampede), uint64(0)
		for _, n := range in.Timeline.Fills {
			fills += uint64(n)
		}
		if fills != 200 || in.OriginLoads != 200 {
			t.Errorf("%d fills in the chart of %d loads, want 200", fills, in.OriginLoads)
		}
	})
}
