package detector_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

const (
	hotelQuery = "SELECT name FROM hotels WHERE code = ?"
	roomQuery  = "SELECT beds FROM rooms WHERE hotel = ?"
	visitQuery = "SELECT seen FROM visits WHERE token = ?"
)

func hashed(id string) string { return fmt.Sprintf("%x", xxh3.HashString128(id).Bytes()) }

// randomly calls do at random times, at the given mean rate.
func randomly(rng *rand.Rand, from, to time.Duration, perSecond float64, do func(at time.Duration, i int)) {
	for i := 0; ; i++ {
		if from += time.Duration(rng.ExpFloat64() / perSecond * float64(second)); from >= to {
			return
		}
		do(from, i)
	}
}

// loggedLoad adds a miss, its query, its fill and a later hit.
func (l *timeline) loggedLoad(at time.Duration, worker int, key, query, id string) {
	l.load(at, worker, key, 8*milli, time.Hour)
	l.slowQuery(at+milli, worker, query, id, 1, 3*milli)
	l.send(at+50*milli, worker, "GET", key)
}

func wantLinks(t *testing.T, r *report.Report, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, q := range r.Queries {
		if q.Pattern != "" {
			got[q.Query] = q.Pattern
		}
	}
	if !maps.Equal(got, want) || r.Log.Partial {
		t.Errorf("got %q in a log that is %+v, want %q", got, r.Log, want)
	}
}

func TestHashedKeysAreLinkedByConnectionAndTiming(t *testing.T) {
	t.Parallel()
	both := map[string]string{hotelQuery: "orm:*", roomQuery: "orm:*"}
	for name, c := range map[string]struct {
		rate                 float64
		pooled, wholeSeconds bool
		want                 map[string]string
	}{
		"quiet, with a pool":         {rate: 60, pooled: true, want: both},
		"busy, with a pair for each": {rate: 1500, want: both},
		"busy, with a pool":          {rate: 1500, pooled: true},
		"whole seconds":              {rate: 60, wholeSeconds: true},
	} {
		t.Run(name, func(t *testing.T) {
			l, rng := newTimeline(), rand.New(rand.NewPCG(1, 2))
			l.wholeSeconds = c.wholeSeconds
			randomly(rng, 0, time.Duration(4+300/c.rate)*second, c.rate, func(at time.Duration, i int) {
				l.slowQuery(at-4*milli, i%24, visitQuery, fmt.Sprint("v", i), 1, milli)
				if rng.IntN(3) == 0 {
					l.loggedLoad(at, i%24, "orm:"+hashed(fmt.Sprint(i)), []string{hotelQuery, roomQuery}[rng.IntN(2)], fmt.Sprint(i))
				}
			})
			for i := range l.log {
				if c.pooled {
					l.log[i].conn = rng.IntN(24)
				}
			}
			wantLinks(t, l.play(t, true), c.want)
		})
	}
}

func TestAWarmUpJobDoesNotHideItsQuery(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 2*second, 200, func(at time.Duration, i int) {
		l.slowQuery(at, 0, hotelQuery, fmt.Sprint(9000+i), 1, milli)
		l.send(at+2*milli, 0, "SET", fmt.Sprint("hotel:", 9000+i), "data", "EX", "3600")
	})
	every(3*second, 9*second, 10, func(at time.Duration, i int) {
		l.loggedLoad(at, i, fmt.Sprint("hotel:", 5000+i), hotelQuery, fmt.Sprint(5000+i))
	})
	wantLinks(t, l.play(t, true), map[string]string{hotelQuery: "hotel:*"})
}

func TestAQueryThatRunsOnHitsLoadsNoKey(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 12*second, 30, func(at time.Duration, i int) {
		id := fmt.Sprint(700 + i/3)
		if l.slowQuery(at+2*milli, i, roomQuery, id, 1, milli); i%3 == 0 {
			l.load(at, i, "quote:"+id, 8*milli, time.Hour) // from an origin that is no database
		} else {
			l.send(at, i, "GET", "quote:"+id)
		}
		l.loggedLoad(at, i, fmt.Sprint("hotel:", 5000+i), hotelQuery, fmt.Sprint(5000+i))
	})
	l.stampede("quote:home")
	every(0, 12*second, 100, func(at time.Duration, i int) { l.query(at, i, visitQuery, "home", 1) })
	r := l.play(t, true)
	if in := only(t, r, report.Stampede); in.Query != "" {
		t.Errorf("the stampede is put down to %q", in.Query)
	}
	wantLinks(t, r, map[string]string{hotelQuery: "hotel:*"})
}

func TestAQueryThatRunsOnHitsLoadsNoKeyOfAColdCache(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 12*second, 20, func(at time.Duration, i int) {
		id := fmt.Sprint(700 + i)
		if i%4 == 3 {
			id = fmt.Sprint(700 + i/8*4)
			l.send(at, i, "GET", "quote:"+id)
		} else {
			l.load(at, i, "quote:"+id, 8*milli, time.Hour)
		}
		l.slowQuery(at+8*milli, i, roomQuery, id, 1, milli)
	})
	r := l.play(t, true)
	if q := r.Queries[0]; q.Pattern != "" {
		t.Errorf("got %+v", q)
	}
}

func TestKeysThatMissTogetherAreLinkedOnlyByName(t *testing.T) {
	t.Parallel()
	for keys, want := range map[[2]string]map[string]string{
		{"app:hotel:", "app:room:"}: {hotelQuery: "app:hotel:*", roomQuery: "app:room:*"},
		{"app:h:", "app:r:"}:        nil,
	} {
		l := newTimeline()
		l.wholeSeconds = true
		every(0, 8*second, 12, func(at time.Duration, i int) {
			id := fmt.Sprint(300 + i)
			l.loggedLoad(at, i, keys[0]+id, hotelQuery, id)
			l.loggedLoad(at+10*milli, i, keys[1]+id, roomQuery, id)
		})
		wantLinks(t, l.play(t, true), want)
	}
}

func TestAStatementThatRisesWithTheTrafficIsNoStampede(t *testing.T) {
	t.Parallel()
	for _, took := range []time.Duration{0, milli} {
		for _, lasts := range []time.Duration{second, 6 * second} {
			for _, perRequest := range []bool{true, false} {
				l := newTimeline()
				request := func(at time.Duration, i int) { l.slowQuery(at, i, visitQuery, fmt.Sprint(at), 1, took) }
				every(0, 25*second, 15, request)
				every(12*second, 12*second+lasts, 40, func(at time.Duration, i int) {
					if l.slowQuery(at, i, hotelQuery, "ritz", 1, took); perRequest {
						request(at, i)
						request(at+milli, i)
					}
				})
				want := 0
				if !perRequest && (took == 0 || lasts == second) { // quick loads would have filled a cache long before
					want = 1
				}
				if r := l.play(t, true); len(r.Incidents) != want {
					t.Errorf("%v each for %v, with more requests %v: got %d incidents, want %d", took, lasts, perRequest, len(r.Incidents), want)
				}
			}
		}
	}
}

func TestQueriesAreRankedByTimeAndCanBeMuted(t *testing.T) {
	t.Parallel()
	for unit, want := range map[time.Duration][]string{
		milli: {roomQuery, hotelQuery, "COMMIT", visitQuery},
		0:     {hotelQuery, roomQuery, "COMMIT", visitQuery},
	} {
		l := newTimeline()
		l.config.MutedQueries = []string{`from "Visits"`}
		every(0, 9*second, 50, func(at time.Duration, i int) {
			l.slowQuery(at, i, "COMMIT", "", collector.UnknownRows, 90*unit)
			l.slowQuery(at, i, hotelQuery, fmt.Sprint(i), 1, unit)
		})
		l.slowQuery(second, 0, roomQuery, "7", 1, 800*unit)
		every(4*second, 4200*milli, 200, func(at time.Duration, i int) { l.slowQuery(at, i, visitQuery, "x", 1, 300*unit) })
		r := l.play(t, true)
		quiet(t, r)
		for i, q := range r.Queries {
			if q.Query != want[i] || q.Ranked() != (i < 2) {
				t.Errorf("%d is %+v, want %q", i, q, want[i])
			}
		}
		l.config.MutedQueries = nil
		only(t, l.play(t, true), report.Stampede)
	}
}

func TestAStatementThatNamesNoTableIsRankedIfItIsSlow(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	took := map[string]time.Duration{"SELECT rebuild_totals()": 2 * second, "SELECT pg_advisory_lock(?)": 300 * milli, "SELECT ?": milli, "COMMIT": second}
	for query, each := range took {
		every(0, 9*second, 1, func(at time.Duration, i int) { l.slowQuery(at, i, query, "", collector.UnknownRows, each) })
	}
	var ranked []string
	for _, q := range l.play(t, true).Queries {
		if q.Ranked() {
			ranked = append(ranked, q.Query)
		}
	}
	if want := []string{"SELECT rebuild_totals()", "SELECT pg_advisory_lock(?)"}; !slices.Equal(ranked, want) {
		t.Errorf("got %q, want %q", ranked, want)
	}
}

func TestAnAvalancheCostsAllItsQueries(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	for _, start := range []time.Duration{0, 10 * second} {
		every(start+milli, start+second, 150, func(at time.Duration, i int) {
			l.loggedLoad(at, i, fmt.Sprint("hotel:", i), hotelQuery, fmt.Sprint(i))
			l.loggedLoad(at, i, "orm:"+hashed(fmt.Sprint(i)), roomQuery, fmt.Sprint("r", i))
		})
	}
	every(2*second, 10*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("hotel:", i%150)) })
	every(0, 16*second, 80, func(at time.Duration, i int) { l.query(at, i, visitQuery, fmt.Sprint("v", i), 1) })
	l.hits(12*second, 16*second, 100, "hotel:1")
	l.send(10*second, 0, "FLUSHALL")
	if in := only(t, l.play(t, true), report.Avalanche); in.DatabaseLoads < 290 || in.DatabaseLoads > 300 || in.DatabaseSeconds > 0.91 {
		t.Errorf("got %d loads in %v s, want 300 in 0.9 s", in.DatabaseLoads, in.DatabaseSeconds)
	}
}

func TestAnAvalanchesLoadTakesAsLongAsAllItsStatements(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	for _, start := range []time.Duration{0, 10 * second} {
		every(start+milli, start+second, 150, func(at time.Duration, i int) {
			l.load(at, i, fmt.Sprint("hotel:", i), 250*milli, time.Hour)
			l.slowQuery(at+milli, i, hotelQuery, fmt.Sprint(i), 1, 120*milli)
			l.slowQuery(at+122*milli, i, roomQuery, fmt.Sprint(i), 1, 120*milli)
		})
	}
	every(2*second, 10*second, 300, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("hotel:", i%150)) })
	l.hits(12*second, 16*second, 100, "hotel:1")
	l.send(10*second, 0, "FLUSHALL")
	if in := only(t, l.play(t, true), report.Avalanche); in.OriginSeconds < 33 || in.OriginSeconds > 38 || in.Severity != report.Critical {
		t.Errorf("got %s with %v s, want critical with 36 s", in.Severity, in.OriginSeconds)
	}
}

func TestAScanOfHashedKeysIsCountedOnce(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	l.wholeSeconds = true
	every(0, 20*second, 25, func(at time.Duration, i int) {
		l.loggedLoad(at, i, "orm:"+hashed(fmt.Sprint(i)), hotelQuery, fmt.Sprint(i))
		l.loggedLoad(at, i, "view:"+hashed(fmt.Sprint(i)), roomQuery, fmt.Sprint(i))
	})
	every(8400*milli, 14400*milli, 90, func(at time.Duration, i int) {
		for prefix, query := range map[string]string{"orm:": hotelQuery, "view:": roomQuery} {
			l.miss(at, 1, prefix+hashed(fmt.Sprint("x", i)))
			l.slowQuery(at+milli, 1, query, fmt.Sprint("x", i), 0, milli/10)
		}
	})
	in := only(t, l.play(t, true), report.Penetration)
	if in.OriginLoads < 1000 || in.OriginLoads > 1100 || in.DatabaseLoads < 950 || in.DatabaseLoads > 1150 {
		t.Errorf("got %d loads, %d in the database, want 1080", in.OriginLoads, in.DatabaseLoads)
	}
}

func TestALogLosesNoScanThatReachedTheDatabase(t *testing.T) {
	t.Parallel()
	same := func(id string) string { return id }
	// Each has the form of the ids that exist, that of the absent ones, and what the key makes of an id.
	spellings := []struct {
		real, absent string
		inKey        func(string) string
	}{
		{"%d", "%d", same}, {"LX-%d", "LX-%d", same}, {"old-mill-%d", "old-mill-%d", same}, {"%d", "%d", hashed},
		{"%d", "Q%dZ", strings.ToLower}, {"%d", "a b %d", url.PathEscape}, {"%d", "%d", func(id string) string { return "eu4:" + id + ":7" }},
		{"%d", "' OR %d", func(id string) string {
			if id[0] == '\'' {
				return hashed(id)
			}
			return id
		}},
	}
	for seed := range 4 * len(spellings) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			l, rng, spelling := newTimeline(), rand.New(rand.NewPCG(uint64(seed), 5)), spellings[seed%len(spellings)]
			l.wholeSeconds, l.lateness = rng.IntN(3) == 0, []time.Duration{0, 0, second, 20 * second}[rng.IntN(4)]
			randomly(rng, 0, 18*second, 10+20*rng.Float64(), func(at time.Duration, i int) {
				id := fmt.Sprintf(spelling.real, 1000+i)
				l.loggedLoad(at, i, "hotel:"+spelling.inKey(id), hotelQuery, id)
			})
			randomly(rng, 0, 18*second, 100*rng.Float64(), func(at time.Duration, i int) { l.query(at, i, visitQuery, fmt.Sprint("v", i), 1) })
			quietLog, query, rows := slices.Clone(l.log), []string{hotelQuery, hotelQuery, roomQuery}[rng.IntN(3)], int32(rng.IntN(3)-1)
			randomly(rng, 7*second, time.Duration(12+rng.IntN(4))*second, 50+100*rng.Float64(), func(at time.Duration, i int) {
				id := fmt.Sprintf(spelling.absent, 70000+i)
				l.miss(at, 1, "hotel:"+spelling.inKey(id))
				l.slowQuery(at+milli, 1, query, id, rows, milli)
			})
			with := only(t, l.play(t, true), report.Penetration)
			l.log = nil
			without := only(t, l.play(t, true), report.Penetration)
			if with.Pattern != without.Pattern || 10*with.OriginLoads < 9*without.OriginLoads || 10*with.OriginLoads > 11*without.OriginLoads {
				t.Errorf("%d loads of %q with the log, and %d of %q without", with.OriginLoads, with.Pattern, without.OriginLoads, without.Pattern)
			}
			// Where it could have shown them, a log without the lookups clears the misses.
			if l.log = quietLog; spelling.inKey("1") != hashed("1") && l.lateness <= second {
				quiet(t, l.play(t, true))
			}
		})
	}
}

func TestTheLogAddsNoStandingLookupsToAScan(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	absent := func(at time.Duration, worker, id int) {
		l.miss(at, worker, fmt.Sprint("hotel:", id))
		l.slowQuery(at+milli, worker, hotelQuery, fmt.Sprint(id), 0, milli)
	}
	every(0, 30*second, 120, func(at time.Duration, i int) {
		l.loggedLoad(at, i, fmt.Sprint("hotel:", i), hotelQuery, fmt.Sprint(i))
		absent(at, i, 100000+i*7919%90000)
	})
	every(15*second, 21*second, 300, func(at time.Duration, i int) { absent(at, i, 500000+i*7919%90000) })
	with := l.play(t, true).Incidents
	l.log = nil
	without := l.play(t, true).Incidents
	if len(with) != 2 || len(without) != 2 {
		t.Fatalf("got %+v with the log, and %+v without", with, without)
	}
	about(t, "the scan's loads", float64(with[1].OriginLoads), 1800)
	for i, in := range with {
		if want := float64(without[i].OriginLoads); math.Abs(float64(in.OriginLoads)-want) > want/20 || math.Abs(float64(in.DatabaseLoads)-want) > want/10 {
			t.Errorf("got %d loads, %d in the database, want %v", in.OriginLoads, in.DatabaseLoads, want)
		}
	}
}

func TestAQueryThatWasNotSeenToRiseIsNotBlamed(t *testing.T) {
	t.Parallel()
	// The absent ids were there from the start, or the log is turned on in the middle of their scan.
	for scan, log := range map[time.Duration]time.Duration{0: 0, 8 * second: 12 * second} {
		l := newTimeline()
		every(0, 20*second, 150, func(at time.Duration, i int) {
			l.load(at, i, "orm:"+hashed(fmt.Sprint(i)), 8*milli, time.Hour)
			l.send(at+50*milli, i, "GET", "orm:"+hashed(fmt.Sprint(i)))
		})
		every(scan, 20*second, 90, func(at time.Duration, i int) { l.miss(at, i, "orm:"+hashed(fmt.Sprint("x", i))) })
		every(log, 20*second, 120, func(at time.Duration, i int) { l.query(at, i, visitQuery, fmt.Sprint("v", i), 1) })
		if in := only(t, l.play(t, true), report.Penetration); in.Query != "" || in.Standing != (scan == 0) {
			t.Errorf("from %v: standing %v, put down to %q", scan, in.Standing, in.Query)
		}
	}
}

func TestAStandingFlowIsNotPutDownToAChanceMatch(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 20*second, 100, func(at time.Duration, i int) {
		absent := fmt.Sprint(100000 + i*7919%90000)
		l.loggedLoad(at, i, fmt.Sprint("hotel:", i), hotelQuery, fmt.Sprint(i))
		l.miss(at, i, "hotel:"+absent)
		if l.slowQuery(at+milli, i, hotelQuery, absent, 0, milli); i%1000 == 500 {
			l.slowQuery(at+milli, i, visitQuery, absent, 0, 3*second)
		}
	})
	if in := only(t, l.play(t, true), report.Penetration); !in.Standing || in.Query != hotelQuery {
		t.Errorf("standing %v, put down to %q", in.Standing, in.Query)
	}
}

func TestAShortLogOfEmptyLookupsShowsThemAsStanding(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 3500*milli, 70, func(at time.Duration, i int) { l.query(at, i, roomQuery, fmt.Sprint(i), 0) })
	if in := only(t, l.play(t, true), report.Penetration); !in.Standing || in.OriginLoads != 245 {
		t.Errorf("got %+v", in)
	}
}

func TestTheStatementsOfOneLoadAreOneStampedeInALogAlone(t *testing.T) {
	t.Parallel()
	l := newTimeline()
	every(0, 12*second, 5, func(at time.Duration, i int) { l.query(at, i, visitQuery, fmt.Sprint(i), 1) })
	every(5*second, 5300*milli, 100, func(at time.Duration, i int) {
		l.slowQuery(at, i, hotelQuery, "ritz", 1, milli)
		l.slowQuery(at+2*milli, i, roomQuery, "ritz", 1, 1200*milli)
	})
	if in := only(t, l.play(t, true), report.Stampede); in.Query != roomQuery || in.OriginLoads != 30 || in.Severity != report.Critical {
		t.Errorf("got %+v", in)
	}
}
