package detector_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

// waiters adds a popular key that expires at 3 s and misses until the given time.
func (l *timeline) waiters(until time.Duration) {
	l.set(0, 0, "page:home", 3*second)
	l.hits(milli, 3*second, 300, "page:home")
	every(3*second, until, 300, func(at time.Duration, i int) { l.miss(at, i, "page:home") })
}

func TestALockInEachProcess(t *testing.T) {
	loadedBy := func(processes int) *report.Report {
		l := newTimeline()
		l.waiters(3500 * milli)
		for i := range processes {
			l.set(3500*milli+time.Duration(i)*3*milli, i, "page:home", time.Minute)
		}
		return l.play(t, true)
	}
	if in := only(t, loadedBy(12), report.Stampede); in.Defence != report.ProcessLock {
		t.Errorf("got %+v", in)
	}
	r := loadedBy(4)
	quiet(t, r)
	if len(r.Notes) != 1 || !strings.Contains(r.Notes[0].Text, "inside each process") {
		t.Errorf("notes = %+v", r.Notes)
	}
}

func TestALockThatExpiresBeforeTheLoadEnds(t *testing.T) {
	l := newTimeline()
	l.waiters(5 * second)
	every(3*second+milli, 5*second, 10, func(at time.Duration, i int) {
		l.send(at, i, "SET", "lock:page:home", "token", "NX", "PX", "100")
		l.set(at+2*second, i, "page:home", time.Minute)
	})
	if in := only(t, l.play(t, true), report.Stampede); in.Defence != report.ShortLock || in.LockSeconds != 0.1 {
		t.Errorf("got %+v", in)
	}
}

func TestAnOriginThatNeverAnswers(t *testing.T) {
	l := newTimeline()
	l.waiters(10 * second)
	if in := only(t, l.play(t, true), report.Stampede); !in.Unconfirmed || in.OriginLoads != 2100 || in.Cause != report.CauseExpiry {
		t.Errorf("got %+v", in)
	}
	l.send(3*second+milli, 0, "SET", "page:home:lock", "token", "NX", "EX", "30")
	quiet(t, l.play(t, true))
}

func TestMarkersAtASecondKey(t *testing.T) {
	for _, marker := range []string{"product:null:%d", "gone:%d"} {
		l := newTimeline()
		l.catalogue(12 * second)
		every(2*second, 12*second, 200, func(at time.Duration, i int) {
			id := 900000 + i%20
			l.miss(at, i, fmt.Sprint("product:", id))
			if i >= 20 {
				l.send(at+milli, i, "GET", fmt.Sprintf(marker, id))
				return
			}
			l.miss(at+milli, i, fmt.Sprintf(marker, id))
			l.send(at+4*milli, i, "SET", fmt.Sprintf(marker, id), "1", "EX", "30")
		})
		quiet(t, l.play(t, true))
	}
}

func TestOneAbsentIDOverAndOver(t *testing.T) {
	l := newTimeline()
	l.catalogue(9 * second)
	every(2*second, 7*second, 100, func(at time.Duration, i int) { l.miss(at, i, "product:0900") })
	if in := only(t, l.play(t, true), report.Penetration); in.Key != "product:0900" || in.DistinctKeys != 1 || in.OriginLoads != 500 {
		t.Errorf("got %+v", in)
	}
}

func TestAvalanche(t *testing.T) {
	for cause, lose := range map[report.Cause]func(l *timeline){
		report.CauseFlush: func(l *timeline) { l.send(5*second, 0, "FLUSHALL") },
		report.CauseEviction: func(l *timeline) {
			for i := range 100 {
				l.notify(5*second, "evicted", fmt.Sprint("product:", i))
			}
		},
	} {
		l := newTimeline()
		l.catalogue(5 * second)
		lose(l)
		quiet(t, l.play(t, true))

		every(5010*milli, 5510*milli, 200, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("product:", i), 5*milli, time.Hour) })
		l.hits(5600*milli, 10*second, 100, "product:1")
		in := only(t, l.play(t, true), report.Avalanche)
		if in.Cause != cause || in.OriginLoads != 100 || in.Pattern != "product:*" {
			t.Errorf("got %+v", in)
		}
		near(t, "start", in.Start, 5*second, 250*milli)
	}
}

func TestWithoutNotificationsEarlyRefillsByManyAreAnEvictionStorm(t *testing.T) {
	refilledBy := func(connections int) *report.Report {
		l := newTimeline()
		l.catalogue(10 * second)
		every(6*second, 6500*milli, 200, func(at time.Duration, i int) {
			l.load(at, i%connections, fmt.Sprint("product:", i), 5*milli, time.Hour)
		})
		return l.play(t, false)
	}
	if in := only(t, refilledBy(12), report.Avalanche); in.Cause != report.CauseEviction || in.OriginLoads != 100 {
		t.Errorf("got %+v", in)
	}
	quiet(t, refilledBy(1))
}
