package detector_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func TestAPatternHasItsOriginTime(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		logged, stampede int
		want             float64
	}{
		"by load times":                  {want: 200 * 0.040},
		"by the log":                     {logged: 200, want: 200 * 0.010},
		"not by a log that lacks most":   {logged: 40, want: 200 * 0.040},
		"with a stampede of a slow load": {stampede: 100, want: 200*0.040 + 100*0.5},
	} {
		l := newTimeline()
		every(0, 10*second, 20, func(at time.Duration, i int) {
			key := fmt.Sprint("product:", 1000+i)
			l.load(at, i, key, 40*milli, time.Hour)
			if l.hits(at+second, at+2*second, 3, key); i < c.logged {
				l.query(at+5*milli, i, productQuery, fmt.Sprint(1000+i), 1)
			}
		})
		for i := range c.stampede {
			l.load(5*second+time.Duration(i)*4*milli, i, "product:7", 500*milli, time.Hour)
		}
		p := l.play(t, true).Patterns[0]
		if math.Abs(p.OriginSeconds-c.want) > c.want/20 || p.Logged != (c.logged == 200) {
			t.Errorf("%s: want %g s, got %+v", name, c.want, p)
		}
	}
}

func TestAStandingFlowIsCountedWithItsCost(t *testing.T) {
	t.Parallel()
	for rate, critical := range map[float64]uint64{30: 0, 80: 1} {
		l := newTimeline()
		l.catalogue(20 * second)
		every(0, 20*second, rate, func(at time.Duration, i int) { l.miss(at, i, fmt.Sprint("product:", 100000+i*7919%90000)) })
		r := l.play(t, true)
		in, want := only(t, r, report.Penetration), report.KindTotal{Kind: report.Penetration, Standing: 1, CriticalCost: critical}
		if !in.Standing || in.Severity != report.Warning || in.CriticalCost != (critical > 0) || r.Totals[3] != want {
			t.Errorf("at %g a second: got %+v and %+v", rate, in, r.Totals)
		}
	}
}
