package detector_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

const (
	pageQuery    = "SELECT body FROM pages WHERE name = ?"
	productQuery = "SELECT name FROM products WHERE id = ?"
	userQuery    = "SELECT name FROM users WHERE id = ?"
)

type logged struct {
	at        time.Duration
	conn      int
	query, id string
	rows      int32
	took      time.Duration
}

func (l *timeline) query(at time.Duration, conn int, query, id string, rows int32) {
	l.slowQuery(at, conn, query, id, rows, 10*milli)
}

func (l *timeline) slowQuery(at time.Duration, conn int, query, id string, rows int32, took time.Duration) {
	l.log = append(l.log, logged{at, conn, query, id, rows, took})
}

// playWithLog hands over the statements between the batches of Redis traffic, as they fall due.
func (l *timeline) playWithLog(t *testing.T, stream io.Reader) *report.Report {
	t.Helper()
	slices.SortStableFunc(l.log, func(a, b logged) int { return cmp.Compare(a.at, b.at) })
	d, rest := detector.New(l.config), l.log
	d.Observe(&collector.Batch{Node: "log", State: &collector.SourceState{Up: true, Log: true}})
	logUntil := func(now time.Duration) {
		b := &collector.Batch{Node: "log"}
		for ; len(rest) > 0 && rest[0].at+l.lateness <= now; rest = rest[1:] {
			id, at := collector.HashLiteral([]byte(rest[0].id)), epoch.Add(rest[0].at+l.skew)
			if l.skewUntil != 0 && rest[0].at >= l.skewUntil {
				at = epoch.Add(rest[0].at)
			}
			if l.wholeSeconds {
				at = at.Truncate(second)
			}
			s := b.AddStatement([]uint64{id})
			s.Query = &collector.Query{Text: rest[0].query, Hash: collector.HashLiteral([]byte(rest[0].query)), Kind: collector.QueryLookup}
			if !strings.Contains(rest[0].query, " FROM ") {
				s.Query.Kind = collector.QueryOther
			}
			s.Time, s.Args, s.Rows, s.Duration, s.WholeSeconds = collector.TimeOf(at), id, rest[0].rows, rest[0].took, l.wholeSeconds
			if s.Conn = collector.ConnID(fmt.Append(nil, rest[0].conn)); l.heavyEvery != 0 && len(rest)%l.heavyEvery == 0 {
				s.Weight = 2
			}
		}
		d.Observe(b)
	}
	if len(l.lines) > 0 {
		d.Observe(&collector.Batch{Node: "test", State: &collector.SourceState{Up: true, Commands: true, Misses: true, Evictions: true}})
		reader := monitor.NewReader(iotest.HalfReader(stream), monitor.Options{Node: "test", Live: true})
		reader.SetMonitoring(true)
		err := reader.Run(context.Background(), func(b *collector.Batch) *collector.Batch {
			for all := b.Events; len(all) > 0; all = all[len(b.Events):] {
				b.Events = all[:min(len(all), 16)]
				d.Observe(b)
				logUntil(b.Events[0].Time.UTC().Sub(epoch))
			}
			return collector.NewBatch()
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	logUntil(time.Hour)
	return l.finish(d)
}

// loggedCatalogue is a catalogue whose loads are all in the log, beside another query on small ids.
func (l *timeline) loggedCatalogue(until time.Duration) {
	l.catalogue(until)
	every(0, second, 100, func(at time.Duration, i int) { l.query(at+milli, i, productQuery, fmt.Sprint(i), 1) })
	every(0, until, 150, func(at time.Duration, i int) { l.query(at, i, userQuery, fmt.Sprint(40+i*31%97), 1) })
}

func TestAStampedeNamesItsQueryWhateverTheLogsClock(t *testing.T) {
	for name, adjust := range map[string]func(*timeline){
		"in step":       func(*timeline) {},
		"whole seconds": func(l *timeline) { l.wholeSeconds = true },
		"late":          func(l *timeline) { l.lateness = 20 * second },
		"ahead":         func(l *timeline) { l.skew = 42 * second },
		"behind":        func(l *timeline) { l.skew, l.lateness = -7*second, -7*second },
	} {
		for _, key := range []string{"display:home", "cache_9f86d081884c7d659a2f"} {
			t.Run(name+"/"+key, func(t *testing.T) {
				l := newTimeline()
				adjust(l)
				l.loggedCatalogue(8 * second)
				l.stampede(key)
				every(5*second, 5200*milli, 300, func(at time.Duration, i int) { l.query(at+milli, i, pageQuery, "home", 1) })
				r := l.play(t, true)
				in := only(t, r, report.Stampede)
				if in.Query != pageQuery || in.OriginLoads != 60 || in.DatabaseLoads != 60 || in.DatabaseSeconds != 0.6 {
					t.Errorf("got %+v", in)
				}
				want := map[string]string{pageQuery: in.Pattern, productQuery: "product:*", userQuery: ""}
				for _, q := range r.Queries {
					if q.Pattern != want[q.Query] {
						t.Errorf("%q is tied to %q", q.Query, q.Pattern)
					}
				}
			})
		}
	}
}

func TestALogWhoseClockWasFarAheadRecovers(t *testing.T) {
	l := newTimeline()
	l.loggedCatalogue(8 * second)
	l.skewUntil, l.skew = 2*second, time.Hour
	l.stampede("display:home")
	every(5*second, 5200*milli, 300, func(at time.Duration, i int) { l.query(at+milli, i, pageQuery, "home", 1) })
	// The end of the input must not be what frees the statements.
	every(10*second, 12*time.Minute, 1, func(at time.Duration, _ int) { l.miss(at, 2, "flag:off") })
	if in := only(t, l.play(t, true), report.Stampede); in.Query != pageQuery || in.DatabaseLoads != 60 {
		t.Errorf("got %+v", in)
	}
}

func TestOnlyAWholeLogClearsMisses(t *testing.T) {
	scan := func(l *timeline, queried bool) *report.Report {
		every(3*second, 9*second, 50, func(at time.Duration, i int) {
			if l.miss(at, 2, fmt.Sprint("product:", 900000+i)); queried {
				l.query(at+milli, i, productQuery, fmt.Sprint(900000+i), collector.UnknownRows)
			}
		})
		return l.play(t, true)
	}
	whole := func() *timeline {
		l := newTimeline()
		l.loggedCatalogue(14 * second)
		return l
	}
	r := scan(whole(), true)
	if in := only(t, r, report.Penetration); in.Query != productQuery || in.OriginLoads < 297 || in.OriginLoads > 300 || in.DatabaseLoads < 297 || r.Log.Partial {
		t.Errorf("got %+v in a log that is %+v", in, r.Log)
	}
	quiet(t, scan(whole(), false))
	late := whole()
	late.lateness = 1500 * milli
	quiet(t, scan(late, false))

	for name, kept := range map[string]func(int) bool{"slow only": func(i int) bool { return i%10 == 0 }, "primary only": func(int) bool { return false }} {
		l, i := whole(), 0
		l.log = slices.DeleteFunc(l.log, func(s logged) bool { i++; return s.query == productQuery && !kept(i) })
		if r := scan(l, false); only(t, r, report.Penetration).OriginLoads != 300 || !r.Log.Partial {
			t.Errorf("%s: got %+v in a log that is %+v", name, r.Incidents, r.Log)
		}
	}
}

func TestAMissAQueryAndNoFillProveAScan(t *testing.T) {
	l := newTimeline()
	every(0, 6*second, 50, func(at time.Duration, i int) {
		l.miss(at, 2, fmt.Sprint("product:", 900000+i))
		l.query(at+milli, i, productQuery, fmt.Sprint(900000+i), collector.UnknownRows)
	})
	if in := only(t, l.play(t, true), report.Penetration); in.Query != productQuery || in.Unconfirmed {
		t.Errorf("got %+v", in)
	}
}

func TestALogAlone(t *testing.T) {
	polling := func() *timeline {
		l := newTimeline()
		every(0, 30*second, 40, func(at time.Duration, i int) { l.query(at, i%20, "SELECT id FROM jobs WHERE state = ?", "new", 0) })
		every(0, 30*second, 1, func(at time.Duration, _ int) {
			for conn := range 20 {
				l.query(at, conn, "SELECT value FROM settings WHERE name = ?", "mode", 1)
			}
		})
		return l
	}
	quiet(t, polling().play(t, true))

	l := polling()
	every(12*second, 12200*milli, 300, func(at time.Duration, i int) { l.query(at, i, pageQuery, "home", 1) })
	if in := only(t, l.play(t, true), report.Stampede); in.Query != pageQuery || in.OriginLoads != 60 {
		t.Errorf("got %+v", in)
	}

	l = polling()
	every(10*second, 16*second, 50, func(at time.Duration, i int) { l.query(at, 1, productQuery, fmt.Sprint(900000+i), 0) })
	in := only(t, l.play(t, true), report.Penetration)
	if in.Query != productQuery || in.OriginLoads != 300 {
		t.Errorf("got %+v", in)
	}
	near(t, "start", in.Start, 10*second, 0)
}

func TestASteadyShareOfEmptyLookupsIsStandingAndARiseIsCountedAboveIt(t *testing.T) {
	t.Parallel()
	for _, wholeSeconds := range []bool{false, true} {
		l := newTimeline()
		l.wholeSeconds = wholeSeconds
		lookup := func(at time.Duration, i int) { l.query(at, i%20, productQuery, fmt.Sprint(at), int32(min(i%10, 1))) }
		every(700*milli, 40*second, 600, lookup)
		every(8*second, 13*second, 1200, lookup) // the traffic trebles
		r := l.play(t, true)
		if in := only(t, r, report.Penetration); !in.Standing || slices.ContainsFunc(r.Totals, func(k report.KindTotal) bool { return k.Incidents > 0 }) {
			t.Errorf("got %+v, and the totals %+v", in, r.Totals)
		}
		every(25*second, 32*second, 200, func(at time.Duration, i int) { l.query(at, 1, productQuery, fmt.Sprint(900000+i), 0) })
		r = l.play(t, true)
		r.Incidents = slices.DeleteFunc(r.Incidents, func(in report.Incident) bool { return in.Standing })
		in := only(t, r, report.Penetration)
		near(t, "start", in.Start, 25*second, second)
		near(t, "end", in.End, 32*second, 1500*milli)
		if in.OriginLoads < 1150 || in.OriginLoads > 1500 || in.DatabaseLoads != in.OriginLoads {
			t.Errorf("got %d loads, %d in the database, want about 1400", in.OriginLoads, in.DatabaseLoads)
		}
	}
}

func TestAWaveIsNotTakenForAClockThatIsOffByTheTTL(t *testing.T) {
	for name, adjust := range map[string]func(*timeline){
		"in step":       func(*timeline) {},
		"whole seconds": func(l *timeline) { l.wholeSeconds, l.lateness = true, -500*milli },
		"just behind":   func(l *timeline) { l.skew, l.lateness = -200*milli, -200*milli },
	} {
		l := newTimeline()
		adjust(l)
		for _, start := range []time.Duration{500 * milli, 7500 * milli} {
			every(start, start+400*milli, 1000, func(at time.Duration, i int) {
				l.load(at, i, fmt.Sprint("product:", i), 5*milli, 6500*milli)
				l.query(at+milli, i, productQuery, fmt.Sprint(i), 1)
			})
		}
		l.hits(0, 11*second, 500, "page:home")
		r := l.play(t, true)
		if in := only(t, r, report.SynchronizedExpiry); r.Log.SkewSeconds != 0 || r.Log.Partial || in.DatabaseLoads < 395 {
			t.Errorf("%s: %d loads in a log that is %+v", name, in.DatabaseLoads, r.Log)
		}
	}
}

func TestALogThatLacksMostOfAStampedeIsPartial(t *testing.T) {
	for kept, partial := range map[int]bool{1: true, 20: true, 60: false} {
		l := newTimeline()
		l.stampede("display:home")
		for i := range kept {
			l.query(5*second+time.Duration(i+1)*3*milli, i, pageQuery, "home", 1)
		}
		if r := l.play(t, true); only(t, r, report.Stampede).OriginLoads != 60 || r.Log.Partial != partial {
			t.Errorf("%d of 60 loads: the log is %+v", kept, r.Log)
		}
	}
}

func TestAnEarlierLoadOfTheSameKeyShowsNoSkew(t *testing.T) {
	for _, before := range []time.Duration{800 * milli, 1600 * milli, 2400 * milli} {
		l := newTimeline()
		l.wholeSeconds = before > second
		l.load(5*second-before, 0, "display:home", 10*milli, before-10*milli)
		l.query(5*second-before+milli, 0, pageQuery, "home", 1)
		every(5*second, 5200*milli, 300, func(at time.Duration, i int) {
			l.load(at, i, "display:home", 200*milli, time.Minute)
			l.query(at+milli, i, pageQuery, "home", 1)
		})
		l.hits(5500*milli, 9*second, 100, "display:home")
		r := l.play(t, true)
		if in := only(t, r, report.Stampede); in.Query != pageQuery || in.OriginLoads != 60 || r.Log.SkewSeconds != 0 {
			t.Errorf("%v before: %d loads of %q in a log that is %+v", before, in.OriginLoads, in.Query, r.Log)
		}
	}
}

func TestAStatedLinkIgnoresLayout(t *testing.T) {
	l := newTimeline()
	l.config.Patterns = []detector.NamedPattern{{Match: "display:*", Query: `from "Pages" where name=?`, Thresholds: l.config.Thresholds}}
	l.stampede("display:home")
	l.query(second, 0, pageQuery, "other", 1)
	if in := only(t, l.play(t, true), report.Stampede); in.Query != pageQuery {
		t.Errorf("got %+v", in)
	}
}

func TestConnectionsThatPollTogetherAreNoStampede(t *testing.T) {
	l := newTimeline()
	every(0, 30*second, 0.2, func(at time.Duration, _ int) {
		for conn := range 50 {
			l.query(at, conn, "SELECT value FROM settings WHERE name = ?", "mode", 1)
		}
	})
	quiet(t, l.play(t, true))
}

func TestAReplicaAloneIsABlindSpot(t *testing.T) {
	d := detector.New(newTimeline().config)
	state := collector.SourceState{Live: true, Up: true, Commands: true, Misses: true, Evictions: true, Shard: "a:1"}
	replica := state
	replica.Replica = true
	d.Observe(&collector.Batch{Node: "b:1", State: &replica})
	if spots := d.Report().BlindSpots; len(spots) != len(report.Kinds()) {
		t.Errorf("alone: %+v", spots)
	}
	d.Observe(&collector.Batch{Node: "a:1", State: &state})
	if spots := d.Report().BlindSpots; len(spots) > 0 {
		t.Errorf("with its primary: %+v", spots)
	}
}
