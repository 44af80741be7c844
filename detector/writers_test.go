package detector_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func loadsOf(t *testing.T, r *report.Report, name string) (loads uint64) {
	t.Helper()
	found := false
	for _, p := range r.Patterns {
		if strings.Contains(p.Pattern, name) {
			found, loads = true, loads+max(p.OriginLoads, p.Total.OriginLoads)
		}
	}
	if !found {
		t.Fatalf("no pattern holds %q: %+v", name, r.Patterns)
	}
	return loads
}

// exports adds jobs whose results are polled for. The workers pause from 8 s to 16 s, and all is flushed at 20 s.
func (l *timeline) exports(poller, worker func(job int) int, looksFirst bool) {
	every(0, 26*second, 30, func(at time.Duration, i int) {
		key, done := fmt.Sprintf("export:%d:outcome", 5000+i), at+time.Duration(130+i*37%400)*milli
		if done > 8*second && done < 16*second {
			done = 16*second + (done-8*second)/8
		}
		for ; at < done; at += 200 * milli {
			l.miss(at, poller(i), key)
		}
		if looksFirst {
			l.miss(done-milli/2, worker(i), key)
		}
		l.set(done, worker(i), key, time.Hour)
		l.send(at+milli, poller(i), "GET", key)
	})
	l.send(20*second, 0, "FLUSHALL")
}

// tagged adds a cache whose keys are listed in sets, which are emptied to invalidate them.
func (l *timeline) tagged(setsFirst bool) {
	every(0, 20*second, 40, func(at time.Duration, i int) {
		key, set := fmt.Sprint("view:", i), fmt.Sprint("uses:", i%50)
		l.miss(at, i, set)
		l.send(at+milli/4, i, "DEL", set)
		l.load(at+milli, i, key, 9*milli, time.Hour)
		if at += 10*milli + milli/4; setsFirst {
			at -= milli / 2
		}
		l.send(at, i, "SADD", set, key)
		l.send(at+second, i, "DEL", set)
		l.send(at+second, i, "GET", key)
	})
}

func TestKeysWithNoOrigin(t *testing.T) {
	sameHost := func(first int) func(int) int { return func(job int) int { return first + job%2*6 } }
	for name, c := range map[string]struct {
		prefix string
		play   func(*timeline)
	}{
		"results from another host": {"export", func(l *timeline) { l.exports(func(job int) int { return job % 4 }, sameHost(5), false) }},
		"results from the same":     {"export", func(l *timeline) { l.exports(sameHost(0), sameHost(12), false) }},
		"a worker that looks first": {"export", func(l *timeline) { l.exports(sameHost(0), sameHost(12), true) }},
		"tags after the value":      {"uses", func(l *timeline) { l.tagged(false) }},
		"tags before the value":     {"uses", func(l *timeline) { l.tagged(true) }},
		"the state of many clients": {"draft", func(l *timeline) {
			for user := range 40 {
				key, setAt := fmt.Sprint("draft:", user), 7*second+time.Duration(user)*400*milli
				every(time.Duration(user)*milli, setAt, 2, func(at time.Duration, i int) { l.miss(at, user+i, key) })
				l.set(setAt, user, key, time.Minute)
				l.hits(setAt+milli, 25*second, 2, key)
			}
		}},
		"the state of one, which lapses": {"wrote", func(l *timeline) {
			l.set(0, 0, "wrote:ab12cd34ef56ab78", 2*second)
			every(milli, 2*second, 7, func(at time.Duration, i int) { l.send(at, 6*i, "GET", "wrote:ab12cd34ef56ab78") })
			every(2100*milli, 15*second, 7, func(at time.Duration, i int) { l.miss(at, 6*i, "wrote:ab12cd34ef56ab78") })
			every(15*second, 30*second, 1, func(at time.Duration, i int) { l.set(at, 6*i, "wrote:ab12cd34ef56ab78", 2*second) })
			every(15*second+milli, 30*second, 7, func(at time.Duration, i int) { l.send(at, 6*i, "GET", "wrote:ab12cd34ef56ab78") })
		}},
		"a framework's name": {"celery", func(l *timeline) {
			every(0, 10*second, 30, func(at time.Duration, i int) {
				l.load(at, i, fmt.Sprint("celery-task-meta-", 7000+i), milli/2, time.Hour)
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newTimeline()
			c.play(l)
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				if quiet(t, r); loadsOf(t, r, c.prefix) > 0 {
					t.Errorf("%d origin loads", loadsOf(t, r, c.prefix))
				}
			})
		})
	}
}

func TestAFlushOfWhatReadersStoreUnasked(t *testing.T) {
	for _, refills := range []bool{false, true} {
		l := newTimeline()
		every(0, 10*second, 400, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("visitor:", i*7919%3001)) })
		every(0, 20*second, 3, func(at time.Duration, i int) { l.set(at, i, fmt.Sprint("visitor:", 9000+i), time.Hour) })
		l.send(10*second, 0, "FLUSHDB")
		every(10*second+milli, 20*second, 400, func(at time.Duration, i int) {
			if l.miss(at, i, fmt.Sprint("visitor:", i*7919%6007)); refills {
				l.set(at+30*milli, i, fmt.Sprint("visitor:", i*7919%6007), time.Hour)
			}
		})
		if r := l.play(t, true); refills {
			only(t, r, report.Avalanche)
		} else if quiet(t, r); len(r.Notes) != 1 || !strings.Contains(r.Notes[0].Text, "flush") {
			t.Errorf("got the notes %+v", r.Notes)
		}
	}
}

func TestLoadsThatWereExportedStay(t *testing.T) {
	l := newTimeline()
	l.config.Window = time.Minute
	l.exports(func(int) int { return 0 }, func(int) int { return 1 }, false)
	if loads := loadsOf(t, l.play(t, true), "export"); loads == 0 || loads > 30 {
		t.Errorf("%d loads, want only those before the pattern was known", loads)
	}
}

func TestCachesThatLookLikeOtherUses(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		load   func(l *timeline, at time.Duration, i int, key string)
	}{
		"a framework's name": {"bull:", func(l *timeline, at time.Duration, i int, key string) { l.load(at, i, key, 8*milli, time.Hour) }},
		"another pool for writes": {"breed:", func(l *timeline, at time.Duration, i int, key string) {
			l.miss(at, i%12, key)
			l.miss(at+20*milli, i%12, key)
			l.set(at+21*milli, 12+i%12, key, time.Hour)
		}},
		"a pool that looks again": {"breed:", func(l *timeline, at time.Duration, i int, key string) {
			l.miss(at, i, key)
			l.miss(at+20*milli, i+6, key)
			l.set(at+21*milli, i+6, key, time.Hour)
		}},
		"a hash beside a string": {"breed:", func(l *timeline, at time.Duration, i int, key string) {
			l.miss(at, i, key)
			l.send(at+8*milli, i, "HSET", key, "row", row)
			l.set(at+9*milli, i, fmt.Sprint("stamp:", i), time.Hour)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newTimeline()
			every(0, 16*second, 25, func(at time.Duration, i int) {
				c.load(l, at, i, fmt.Sprint(c.prefix, i))
				l.hits(at+second, at+2*second, 2, fmt.Sprint(c.prefix, i))
			})
			every(8*second, 14*second, 70, func(at time.Duration, i int) { l.miss(at, i, fmt.Sprint(c.prefix, 800_000+i)) })
			r := l.play(t, true)
			if only(t, r, report.Penetration); loadsOf(t, r, c.prefix) < 750 {
				t.Errorf("%d origin loads, want 820", loadsOf(t, r, c.prefix))
			}
		})
	}
}

func TestAStampedeShowsWhereOtherHostsFill(t *testing.T) {
	l := newTimeline()
	load := func(at time.Duration, i int, key string) {
		l.miss(at, i%3, key)
		l.set(at+300*milli, 3+i%3, key, time.Hour)
	}
	every(0, 12*second, 20, func(at time.Duration, i int) { load(at, i, fmt.Sprint("quote:", 100+i)) })
	every(10*second, 10300*milli, 100, func(at time.Duration, i int) { load(at, i, "quote:7") })
	if in := only(t, l.play(t, true), report.Stampede); in.OriginLoads != 30 {
		t.Errorf("got %+v", in)
	}
}

func TestAnOriginThatWasDownIsStillAnOrigin(t *testing.T) {
	l := newTimeline()
	l.catalogue(25 * second)
	l.load(0, 0, "product:500", 5*milli, 3*second)
	every(3100*milli, 15*second, 8, func(at time.Duration, _ int) { l.miss(at, 0, "product:500") })
	l.set(15*second, 0, "product:500", time.Hour)
	for id := 1000; id < 1200; id++ {
		every(5*second, 15*second, 0.4, func(at time.Duration, _ int) { l.miss(at, id, fmt.Sprint("product:", id)) })
		l.set(15*second, id, fmt.Sprint("product:", id), time.Hour)
	}
	r := l.play(t, true)
	if in := only(t, r, report.Stampede); in.Key != "product:500" || loadsOf(t, r, "product") < 300 {
		t.Errorf("got %+v, and %d loads", in, loadsOf(t, r, "product"))
	}
}

func TestAPatternHasTheLoadsOfAScanThatBeganBeforeItsFills(t *testing.T) {
	l := newTimeline()
	l.catalogue(16 * second)
	every(4*second, 14*second, 70, func(at time.Duration, i int) { l.miss(at, i, fmt.Sprint("breed:", 800_000+i)) })
	every(6*second, 16*second, 25, func(at time.Duration, i int) {
		l.load(at, i, fmt.Sprint("breed:", i), 8*milli, time.Hour)
		l.hits(at+20*milli, at+100*milli, 50, fmt.Sprint("breed:", i))
	})
	r := l.play(t, true)
	if in, loads := only(t, r, report.Penetration), loadsOf(t, r, "breed:"); loads < in.OriginLoads+250 || loads > 950 {
		t.Errorf("the pattern has %d loads, of which its scan has %d and its fills 250", loads, in.OriginLoads)
	}
}

func TestAMissThatLedToNoLoadHoldsUpNoVerdict(t *testing.T) {
	l := newTimeline()
	l.catalogue(40 * second)
	every(2*second, 3*second, 20, func(at time.Duration, i int) {
		l.miss(at, stranger, fmt.Sprint("product:", 500+i))
		l.load(at+20*second, i, fmt.Sprint("product:", 500+i), 5*milli, time.Hour)
	})
	l.scan(25*second, 40*second, 100)
	near(t, "the verdict", only(t, l.play(t, true), report.Penetration).DetectedAt, 29*second, second)
}

func TestTheMissesOfAScanByTypeAreNoReads(t *testing.T) {
	l := newTimeline()
	l.catalogue(5 * second)
	l.send(3*second+time.Microsecond, 0, "SCAN", "0", "TYPE", "set")
	l.lines[len(l.lines)-1].notice = notice("keymiss", "product:700") + notice("keymiss", "product:701")
	if misses := l.play(t, true).Patterns[0].Misses; misses != 100 {
		t.Errorf("%d misses, want the catalogue's 100", misses)
	}
}
