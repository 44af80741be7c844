package detector_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// shelf is a warm cache of 800 keys that is read at random, and reloads what it has lost.
type shelf struct {
	*timeline
	random *rand.Rand
	name   func(id int) string
	// freshAt is when each key's latest load ends, and lostAt when all were last lost.
	freshAt map[int]time.Duration
	lostAt  time.Duration
	// took is the load time, if it is not a short one.
	took time.Duration
	// stale is true if a lost key stays in Redis. before, if set, is a key that is read before each.
	stale  bool
	before string
	// discards is true if a reader deletes a stale key before it loads it. Only one reader in beforeEvery reads before, if that is set.
	discards    bool
	beforeEvery int
	// perSecond is the rate of reads, and clients their number, if it is limited.
	perSecond      float64
	clients, loads int
}

func newShelf() *shelf {
	s := &shelf{timeline: newTimeline(), random: rand.New(rand.NewPCG(1, 1)), freshAt: map[int]time.Duration{}, perSecond: 400}
	s.name = func(id int) string { return fmt.Sprint("listing:", id) }
	s.miss(0, 0, "other:1") // so that hits are known for such
	return s
}

func (s *shelf) browse(from, to time.Duration) {
	took := cmp.Or(s.took, 20*milli)
	every(from, to, s.perSecond, func(at time.Duration, i int) {
		id := s.random.IntN(800)
		if s.before != "" && i%max(s.beforeEvery, 1) == 0 {
			s.send(at, i, "GET", s.before)
		}
		if s.clients > 0 {
			i %= s.clients
		}
		fresh := s.lostAt == 0 || s.freshAt[id] > s.lostAt && s.freshAt[id] <= at
		if fresh || s.stale {
			s.send(at, i, "GET", s.name(id))
		} else {
			s.miss(at, i, s.name(id))
		}
		if !fresh && s.discards {
			s.send(at+milli/2, i, "DEL", s.name(id))
		}
		if !fresh {
			s.set(at+took, i, s.name(id), time.Hour)
			if s.loads++; s.freshAt[id] <= s.lostAt {
				s.freshAt[id] = at + took
			}
		}
	})
}

func (s *shelf) unlinkAll(at time.Duration) {
	for id := range 800 {
		s.send(at+time.Duration(id)*time.Microsecond, stranger, "UNLINK", s.name(id))
	}
}

func TestAnInvalidationIsOneAvalancheWithItsTrigger(t *testing.T) {
	const lost = 12 * second
	rename := func(prefix string) func(*shelf) {
		return func(s *shelf) { s.name = func(id int) string { return fmt.Sprint(prefix, id) } }
	}
	bump := func(s *shelf) { s.send(lost, stranger, "INCR", s.before) }
	for name, c := range map[string]struct {
		prepare, lose func(*shelf)
		command, key  string
	}{
		"a mass delete": {func(*shelf) {}, func(s *shelf) { s.unlinkAll(lost) }, "UNLINK", "listing:"},
		"a version in the names": {
			func(s *shelf) {
				s.before, s.name = "shop:build", func(id int) string { return fmt.Sprint("listing:41:", id) }
			},
			func(s *shelf) {
				s.send(lost, stranger, "INCRBY", s.before, "1")
				s.name = func(id int) string { return fmt.Sprint("listing:42:", id) }
			}, "INCRBY", "shop:build",
		},
		"a time that makes values stale": {
			func(s *shelf) { s.before, s.stale = "listings_modified_at", true },
			func(s *shelf) { s.send(lost, stranger, "SET", s.before, "1778155219") }, "SET", "listings_modified_at",
		},
		"a purge that looks first": {func(*shelf) {}, func(s *shelf) {
			for id := range 800 {
				s.send(lost+time.Duration(id)*time.Microsecond, stranger, "EXISTS", s.name(id))
			}
			s.unlinkAll(lost)
		}, "UNLINK", "listing:"},
		"a slow origin": {
			func(s *shelf) { s.before, s.stale, s.took = "shop:mark", true, 3*second },
			func(s *shelf) { s.send(lost, stranger, "ZADD", s.before, "7", "flats") }, "ZADD", "shop:mark",
		},
		"a version that is a word": {
			func(s *shelf) { s.before = "shop:slot"; rename("shop:blue:listing:")(s) },
			func(s *shelf) { s.send(lost, stranger, "SET", s.before, "green"); rename("shop:green:listing:")(s) }, "SET", "shop:slot",
		},
		"a version that each process keeps": {
			func(s *shelf) { s.before, s.beforeEvery = "shop:epoch", 100; rename("listing:41:")(s) },
			func(s *shelf) { bump(s); rename("listing:42:")(s) }, "INCR", "shop:epoch",
		},
		"readers that delete what is stale":  {func(s *shelf) { s.before, s.stale, s.discards = "tag:flats", true, true }, bump, "INCR", "tag:flats"},
		"an application with one connection": {func(s *shelf) { s.before, s.stale, s.clients = "tag:flats", true, 1 }, bump, "INCR", "tag:flats"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShelf()
			c.prepare(s)
			s.browse(0, lost)
			c.lose(s)
			s.lostAt = lost
			s.browse(lost+5*milli, 30*second)
			s.inBothViews(t, func(t *testing.T, r *report.Report) {
				t.Helper()
				in := only(t, r, report.Avalanche)
				if g := in.Trigger; in.Cause != report.CauseInvalidation || g.Command != c.command || g.Client != strangersHost || g.Key[:len(c.key)] != c.key {
					t.Errorf("cause %q, trigger %+v", in.Cause, g)
				}
				near(t, "the start", in.Start, lost, 300*milli)
				about(t, "its loads", float64(in.OriginLoads), float64(s.loads))
			})
		})
	}
}

func TestASurgeWithNoKnownCause(t *testing.T) {
	s := newShelf()
	s.browse(0, 12*second)
	s.lostAt, s.name = 12*second, func(id int) string { return fmt.Sprint("listing:", 5000+id) }
	s.browse(12*second, 30*second)
	in := only(t, s.play(t, true), report.Avalanche)
	if in.Cause != report.CauseUnknown || in.Trigger != (report.Trigger{}) {
		t.Errorf("got %+v", in)
	}
	about(t, "its loads", float64(in.OriginLoads), float64(s.loads))
}

func TestAJobThatRewritesKeysIsNoSurge(t *testing.T) {
	s := newShelf()
	s.before = "catalog_version"
	s.browse(0, 25*second)
	s.send(12*second, stranger, "INCR", s.before)
	every(12*second, 16*second, 200, func(at time.Duration, i int) {
		s.send(at, stranger, "GET", s.name(i))
		s.set(at+2*milli, stranger, s.name(i), time.Hour)
	})
	s.inBothViews(t, quiet)
}

func TestAJobWithSeveralWorkersIsNoSurge(t *testing.T) {
	s := newShelf()
	s.before = "import:cursor"
	s.browse(0, 20*second)
	s.send(12*second, stranger, "SET", s.before, "7")
	every(12*second, 14*second, 400, func(at time.Duration, i int) {
		s.send(at, i%4, "GET", s.name(i))
		s.set(at+4*milli, i%4, s.name(i), time.Hour)
	})
	quiet(t, s.play(t, true))
}

func TestEditorsSavesAreNoSurge(t *testing.T) {
	s := newShelf()
	s.browse(0, 30*second)
	every(8*second, 30*second, 0.3, func(at time.Duration, save int) {
		for i := range 20 {
			key := s.name(1000 + 20*save + i)
			s.send(at-second, i, "GET", key)
			s.send(at, stranger, "DEL", key)
			s.load(at+time.Duration(i+1)*100*milli, i, key, 20*milli, time.Hour)
		}
	})
	s.inBothViews(t, quiet)
}

func TestANewPatternBesideAWarmOneIsOnlyWarming(t *testing.T) {
	s := newShelf()
	s.name = func(id int) string { return fmt.Sprint("shop:blue:listing:", id) }
	s.browse(0, 20*second)
	s.lostAt, s.name = 12*second, func(id int) string { return fmt.Sprint("shop:green:listing:", id) }
	s.browse(12*second, 20*second)
	s.inBothViews(t, quiet)
}

func TestAQuietCachesAvalancheLastsWhileItsLoadsDo(t *testing.T) {
	s := newShelf()
	s.perSecond = 20
	s.browse(0, 12*second)
	s.unlinkAll(12 * second)
	s.lostAt = 12 * second
	s.browse(12*second+5*milli, 200*second)
	in := only(t, s.play(t, true), report.Avalanche)
	if in.OriginLoads < uint64(s.loads)*85/100 || in.End.After(epoch.Add(190*second)) {
		t.Errorf("%d of %d loads, until %v", in.OriginLoads, s.loads, in.End.Sub(epoch))
	}
}

func TestAnAvalancheDoesNotSwallowTheNext(t *testing.T) {
	flush := func(s *shelf, at time.Duration) { s.send(at, stranger, "FLUSHDB") }
	for name, c := range map[string]struct {
		first, next func(*shelf, time.Duration)
		want        []string
	}{
		"two flushes":          {flush, flush, []string{"FLUSHDB", "FLUSHDB"}},
		"a flush and a delete": {flush, (*shelf).unlinkAll, []string{"FLUSHDB", "UNLINK"}},
		"a delete and a flush": {(*shelf).unlinkAll, flush, []string{"UNLINK", "FLUSHDB"}},
		"two deletes":          {(*shelf).unlinkAll, (*shelf).unlinkAll, []string{"UNLINK", "UNLINK"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShelf()
			s.browse(0, 12*second)
			c.first(s, 12*second)
			s.lostAt = 12 * second
			s.browse(12*second+5*milli, 18*second)
			first := s.loads
			c.next(s, 18*second)
			s.lostAt = 18 * second
			s.browse(18*second+5*milli, 35*second)
			r := s.play(t, true)
			var got []string
			for _, in := range r.Incidents {
				got = append(got, in.Trigger.Command)
			}
			if !slices.Equal(got, c.want) {
				t.Fatalf("got %+v", r.Incidents)
			}
			about(t, "the first one's loads", float64(r.Incidents[0].OriginLoads), float64(first))
			about(t, "the second one's loads", float64(r.Incidents[1].OriginLoads), float64(s.loads-first))
		})
	}
}

func TestKeysThatLapseAndAreNeverRefilledAreOneIncident(t *testing.T) {
	l, key := newTimeline(), func(i int) string { return fmt.Sprint("flags:team:", i*i%977%400) }
	every(0, 400*milli, 1000, func(at time.Duration, i int) { l.set(at, stranger, fmt.Sprint("flags:team:", i), 10*second) })
	l.miss(0, 0, "other:1")
	every(second, 10*second, 1500, func(at time.Duration, i int) { l.send(at, i, "GET", key(i)) })
	every(10400*milli, 30400*milli, 1500, func(at time.Duration, i int) { l.miss(at, i, key(i)) })
	in := only(t, l.play(t, true), report.SynchronizedExpiry)
	if !in.Unconfirmed || len(in.AlsoKeys) == 0 {
		t.Errorf("got %+v", in)
	}
	about(t, "its loads", float64(in.OriginLoads), 30_000)
}

// deletedUnderLoad has 100 readers a second, each on a connection of its own, of a key that is deleted at 10 s and takes 600 ms to load.
// then is called for each that misses, when its load would end.
func deletedUnderLoad(then func(l *timeline, at time.Duration, client int, first bool)) *timeline {
	l := newTimeline()
	l.connections = 3000
	l.miss(0, 0, "other:1")
	l.send(10*second-milli, stranger, "DEL", "menu:main")
	every(0, 15*second, 100, func(at time.Duration, i int) {
		if at < 10*second || at > 10595*milli {
			l.send(at+milli, i, "GET", "menu:main")
			return
		}
		l.miss(at, i, "menu:main")
		then(l, at+600*milli, i, at == 10*second)
	})
	return l
}

func TestAStampedeWhoseLoadersLookAgain(t *testing.T) {
	for _, command := range []string{"EXISTS", "GET"} {
		l := deletedUnderLoad(func(l *timeline, at time.Duration, client int, first bool) {
			if l.send(at, client, command, "menu:main"); first {
				l.lines[len(l.lines)-1].notice = notice("keymiss", "menu:main")
				l.set(at+milli/2, client, "menu:main", time.Hour)
			}
		})
		in := only(t, l.play(t, true), report.Stampede)
		if want := (report.Trigger{Command: "DEL", Key: "menu:main", Client: strangersHost}); in.OriginLoads != 60 || in.Defence != report.Recheck || in.Trigger != want {
			t.Errorf("with %s: %+v", command, in)
		}
	}
}

func TestWaitersThatReadWhenTheFillComesAreNoStampede(t *testing.T) {
	quiet(t, deletedUnderLoad(func(l *timeline, at time.Duration, client int, first bool) {
		if first {
			l.set(at, client, "menu:main", time.Hour)
		} else {
			l.send(10605*milli+time.Duration(client%40)*milli, client, "GET", "menu:main")
		}
	}).play(t, true))
}

func TestWaitersThatSleepForALoadTimeAreNoStampede(t *testing.T) {
	for _, command := range []string{"EXISTS", "GET"} {
		quiet(t, deletedUnderLoad(func(l *timeline, at time.Duration, client int, first bool) {
			if first {
				l.set(at, client, "menu:main", time.Hour)
			} else {
				l.send(at+50*milli, client, command, "menu:main")
			}
		}).play(t, true))
	}
}

func TestOneLoadThatFillsTwoKeysIsOneStampede(t *testing.T) {
	l := deletedUnderLoad(func(l *timeline, at time.Duration, client int, _ bool) {
		l.miss(at-600*milli, client, "built:menu")
		l.set(at, client, "menu:main", time.Hour)
		l.set(at+3*milli, client, "built:menu", time.Hour)
	})
	if in := only(t, l.play(t, true), report.Stampede); in.OriginLoads != 60 || !slices.Equal(in.AlsoKeys, []string{"built:menu"}) {
		t.Errorf("got %+v", in)
	}
}

func TestShortQuickFillsWithSetNX(t *testing.T) {
	for _, options := range [][]string{{"NX"}, {"NX", "EX", "60"}} {
		l := newTimeline()
		l.miss(0, 0, "other:1")
		l.hits(0, 5*second, 900, "rate:eur")
		l.send(5*second, stranger, "DEL", "rate:eur")
		every(5*second+milli, 5*second+9*milli, 4000, func(at time.Duration, i int) {
			l.miss(at, i, "rate:eur")
			l.send(at+8*milli, i, append([]string{"SET", "rate:eur", "1.0842"}, options...)...)
		})
		if in := only(t, l.play(t, true), report.Stampede); in.OriginLoads != 32 {
			t.Errorf("with %v: %+v", options, in)
		}
	}
}

func TestAKeyThatOneConnectionRewritesHadNoStampede(t *testing.T) {
	l := newTimeline()
	l.hits(0, 40*second, 30, "import:cursor")
	every(25*second, 28*second, 15, func(at time.Duration, _ int) { l.set(at, stranger, "import:cursor", time.Hour) })
	l.inBothViews(t, quiet)
}

func TestSeverityFollowsTheOriginsTime(t *testing.T) {
	for took, want := range map[time.Duration]report.Severity{200 * milli: report.Warning, 2 * second: report.Critical} {
		l := newTimeline()
		every(5*second, 5100*milli, 200, func(at time.Duration, i int) { l.load(at, i, "report:year", took, time.Hour) })
		if in := only(t, l.play(t, true), report.Stampede); in.Severity != want || in.OriginSeconds != 20*took.Seconds() {
			t.Errorf("20 loads of %v: %s, %v s", took, in.Severity, in.OriginSeconds)
		}
	}
}

func TestAPeriodIncludesSlowLoads(t *testing.T) {
	l := newTimeline()
	for from := time.Duration(0); from < 48*second; from += 12 * second {
		every(from, from+4*second, 5, func(at time.Duration, i int) { l.load(at, i, "greeting", 4*second, 4200*milli) })
		l.hits(from+4100*milli, from+11800*milli, 5, "greeting")
	}
	r := l.play(t, true)
	if last := r.Incidents[len(r.Incidents)-1]; len(r.Incidents) != 4 || last.Repeat.EverySeconds != 12 || last.Repeat.Because != "" {
		t.Errorf("%d incidents, the last with %+v", len(r.Incidents), last.Repeat)
	}
}

func TestAnExpiryInsideTheValueIsForecastByItsOwnPeriod(t *testing.T) {
	l := newTimeline()
	l.set(0, 0, "page:swap", time.Hour)
	l.hits(milli, 70*second, 200, "page:swap")
	for _, at := range []time.Duration{20 * second, 40 * second, 60 * second} {
		every(at, at+100*milli, 200, func(at time.Duration, i int) { l.set(at, i, "page:swap", time.Hour) })
	}
	r := l.play(t, true)
	if len(r.Incidents) != 3 || len(r.Forecasts) != 1 {
		t.Fatalf("got %+v and %+v", r.Incidents, r.Forecasts)
	}
	near(t, "the next", r.Incidents[2].NextDueAt, 80*second, second/2)
	near(t, "the forecast", r.Forecasts[0].DueAt, 80*second, second/2)
}

func TestALockInTheProcessIsAdvisedOnlyWhereLoadsShareConnections(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		loads, connections int
		want               string
	}{{40, 40, "token_lock"}, {700, 700, "token_lock"}, {5000, 5000, "token_lock"}, {3000, 600, "single_flight"}} {
		l := newTimeline()
		l.connections = c.connections
		l.set(0, 0, "menu", 2*second)
		l.hits(milli, 2*second, 100, "menu")
		every(2*second, 2500*milli, float64(2*c.loads), func(at time.Duration, i int) { l.load(at+milli, i, "menu", 510*milli, time.Hour) })
		if in := only(t, l.play(t, true), report.Stampede); in.LastingFixes()[0].Fix != c.want {
			t.Errorf("%+v: got %s, for %d connections", c, in.LastingFixes()[0].Fix, in.Connections)
		}
	}
}

func TestAFlushThatWasOnlyCountedHasNoTrigger(t *testing.T) {
	t.Parallel()
	d := detector.New(newTimeline().config)
	b := &collector.Batch{Node: "test", State: &collector.SourceState{Up: true, Commands: true, Misses: true, Evictions: true}}
	add := func(at time.Duration, op collector.Op, outcome collector.Outcome, key string) *collector.Event {
		e := b.Add([]byte(key), nil)
		e.Time, e.Op, e.Outcome, e.Size = collector.TimeOf(epoch.Add(at)), op, outcome, uint32(len(row))
		return e
	}
	every(0, 5*second, 200, func(at time.Duration, i int) { add(at, collector.OpRead, collector.Hit, fmt.Sprint("product:", i%200)) })
	add(5*second, collector.OpFlush, 0, "").Flags = collector.AllDatabases
	every(5*second+milli, 6*second, 200, func(at time.Duration, i int) {
		add(at, collector.OpRead, collector.Miss, fmt.Sprint("product:", i))
		add(at+2*milli, collector.OpSet, 0, fmt.Sprint("product:", i))
	})
	d.Observe(b)
	d.Finish()
	if in := only(t, d.Report(), report.Avalanche); in.Cause != report.CauseFlush || in.Trigger != (report.Trigger{}) {
		t.Errorf("got the cause %q and %+v", in.Cause, in.Trigger)
	}
}
