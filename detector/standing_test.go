package detector_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// split returns a report's standing incidents, and the others.
func split(r *report.Report) (standing, changes []report.Incident) {
	for _, in := range r.Incidents {
		if in.Standing {
			standing = append(standing, in)
		} else {
			changes = append(changes, in)
		}
	}
	return standing, changes
}

func about(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 0.15*want {
		t.Errorf("%s: %.0f, want about %.0f", what, got, want)
	}
}

// playRate reads one key at a rate that is given for each second, in events of great weight, so that days take little time.
func playRate(seconds int, rate func(second int) float64) *report.Report {
	d, key := detector.New(newTimeline().config), []byte("settings:site")
	b := collector.NewBatch()
	for s := range seconds {
		b.Reset()
		b.Node, b.State = "test", &collector.SourceState{Up: true, Commands: true, Misses: true}
		for i := range 2 {
			e := b.Add(key, []byte("10.0.0.1:1"))
			e.Time, e.Hash = collector.TimeOf(epoch.Add(time.Duration(s)*second+time.Duration(i)*500*milli)), collector.HashKey(0, key)
			e.Op, e.Outcome, e.Weight = collector.OpRead, collector.Hit, uint32(rate(s)/2)
		}
		d.Observe(b)
	}
	d.Finish()
	return d.Report()
}

func steps(rates map[int]float64) func(int) float64 {
	var rate float64
	return func(second int) float64 {
		if next, changes := rates[second]; changes {
			rate = next
		}
		return rate
	}
}

func TestWhenAHotKeyIsStanding(t *testing.T) {
	const minute, hour, day = 60, 3600, 86400
	noise := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		seconds           int
		rate              func(int) float64
		standing, changes int
	}{
		"from the start":             {minute, steps(map[int]float64{0: 2400}), 1, 0},
		"a step up":                  {minute, steps(map[int]float64{0: 200, 20: 2400}), 0, 1},
		"a step on top":              {minute, steps(map[int]float64{0: 1600, 20: 4000, 35: 1600}), 1, 1},
		"a step that lasts an hour":  {hour + 5*minute, steps(map[int]float64{0: 200, 20: 2400}), 1, 1},
		"two steps from near it":     {2 * minute, steps(map[int]float64{0: 700, 20: 2700, 30: 700, 50: 2700, 60: 700}), 0, 2},
		"near it, around a pause":    {2 * minute, steps(map[int]float64{0: 900, 20: 0, 50: 1100}), 1, 0},
		"back after a brief start":   {6 * minute, steps(map[int]float64{0: 2400, 20: 40, 300: 2400}), 1, 1},
		"back after a long time":     {20 * minute, steps(map[int]float64{0: 2400, 600: 40, 900: 2400}), 2, 0},
		"a rise over four hours":     {4 * hour, func(s int) float64 { return 300 + float64(s)/4 }, 1, 0},
		"a rise over a minute":       {3 * minute, func(s int) float64 { return 100 + 30*float64(max(min(s-minute, minute), 0)) }, 0, 1},
		"always near the threshold":  {20 * minute, func(int) float64 { return 700 + 600*noise.Float64() }, 1, 0},
		"a step to the threshold":    {20 * minute, func(s int) float64 { return 100 + float64(min(s/30, 1))*(600+600*noise.Float64()) }, 0, 1},
		"swinging, from a trough":    {3 * minute, func(s int) float64 { return 2000 - 600*math.Sin(float64(s)/3) }, 1, 0},
		"half of each minute":        {20 * minute, func(s int) float64 { return 50 + 3000*float64(1-s/30%2) }, 1, 0},
		"two hours of each day":      {2*day + 4*hour, func(s int) float64 { return 40 + 3000*float64(min(s%day/hour, 1)-min(s%day/(3*hour), 1)) }, 3, 1},
		"a short attack on each day": {2*day + 2*hour, func(s int) float64 { return 40 + 3000*float64(min(s%day/hour, 1)-min(s%day/(hour+5*minute), 1)) }, 0, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := playRate(c.seconds, c.rate)
			standing, changes := split(r)
			if len(standing) != c.standing || len(changes) != c.changes || r.Totals[0].Incidents != uint64(c.changes) {
				t.Errorf("%d standing and %d other incidents, and %d in the totals: %+v", len(standing), len(changes), r.Totals[0].Incidents, r.Incidents)
			}
		})
	}
}

func TestAKeyThatGetsHotterHasAStartOfItsOwn(t *testing.T) {
	standing, changes := split(playRate(60, steps(map[int]float64{0: 1600, 20: 4000, 35: 1600})))
	near(t, "the start", changes[0].Start, 20*second, 1100*milli)
	near(t, "the end", changes[0].End, 35*second, 1100*milli)
	about(t, "the normal under the incident", changes[0].NormalRate, 1600)
	about(t, "the standing rate", standing[0].NormalRate, 1600)
}

func TestAStandingKeyMayRiseWithTheRestOfTheTraffic(t *testing.T) {
	for others, want := range map[float64]int{200: 0, 1: 1} {
		l := newTimeline()
		l.catalogue(20 * second)
		l.hits(0, 20*second, 1200, "settings:site")
		l.hits(10*second, 16*second, 1200, "settings:site")
		every(10*second, 16*second, others, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
		if standing, changes := split(l.play(t, true)); len(standing) != 1 || len(changes) != want {
			t.Errorf("with %.0f more reads of other keys, standing: %+v\nothers: %+v", others, standing, changes)
		}
	}
}

func TestAQuietKeyThatASaleMakesHotIsAChange(t *testing.T) {
	l := newTimeline()
	l.catalogue(16 * second)
	l.hits(0, 10*second, 100, "sale:banner")
	l.hits(10*second, 16*second, 1500, "sale:banner")
	every(10*second, 16*second, 2800, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	if in := only(t, l.play(t, true), report.HotKey); in.Standing {
		t.Errorf("got %+v", in)
	}
}

func TestAKeyThatBecomesHotAfterTheClockWasSetBackIsAChange(t *testing.T) {
	d, b := detector.New(newTimeline().config), collector.NewBatch()
	read := func(key string, from, to time.Duration, weight uint32) {
		every(from, to, 2, func(at time.Duration, _ int) {
			e := b.Add([]byte(key), []byte("10.0.0.1:1"))
			e.Time, e.Hash = collector.TimeOf(epoch.Add(at)), collector.HashKey(0, []byte(key))
			e.Op, e.Outcome, e.Weight = collector.OpRead, collector.Hit, weight
		})
		b.Node = "test"
		d.Observe(b)
		b.Reset()
	}
	read("settings:site", time.Hour, time.Hour+5*second, 1)
	b.State = &collector.SourceState{Up: true, Live: true, Commands: true, Misses: true}
	read("settings:site", time.Hour+5*second, time.Hour+10*second, 1)
	read("settings:site", 0, 20*second, 1)
	read("sale:banner", 20*second, 30*second, 1000)
	if in := only(t, d.Report(), report.HotKey); in.Standing {
		t.Errorf("got %+v", in)
	}
}

// ordinaryDay is the catalogue, with lookups of absent ids from all its clients.
func ordinaryDay(until time.Duration, absentRate float64) *timeline {
	l, r := newTimeline(), rand.New(rand.NewPCG(3, 4))
	l.catalogue(until)
	every(second, until, 600, func(at time.Duration, _ int) { l.send(at, r.IntN(24), "GET", fmt.Sprint("product:", r.IntN(100))) })
	l.absent(0, until, absentRate, func(int) (int, int) { return r.IntN(24), 1000 + r.IntN(1<<40) })
	return l
}

func (l *timeline) absent(from, to time.Duration, rate float64, of func(i int) (client, id int)) {
	every(from, to, rate, func(at time.Duration, i int) {
		client, id := of(i)
		l.miss(at, client, fmt.Sprint("product:", id))
	})
}

func TestALevelFlowOfAbsentIDsIsStanding(t *testing.T) {
	r := ordinaryDay(30*second, 300).play(t, true)
	in := only(t, r, report.Penetration)
	if !in.Standing || in.Severity != report.Warning || slices.ContainsFunc(r.Totals, func(k report.KindTotal) bool { return k.Incidents+k.OriginLoads > 0 }) {
		t.Errorf("got %+v, and the totals %+v", in, r.Totals)
	}
	about(t, "its rate", in.NormalRate, 300)
	about(t, "its loads", float64(in.OriginLoads), 9000)
}

func TestAFlowThatSwingsBecomesTheNormal(t *testing.T) {
	for swing, most := range map[float64]int{0.28: 0, 0.42: 2} {
		l, r := ordinaryDay(110*second, 50), rand.New(rand.NewPCG(23, 24))
		every(0, 110*second, 1, func(at time.Duration, s int) {
			l.absent(at, at+second, 50-100*swing*math.Sin(float64(s)/3), func(int) (int, int) { return r.IntN(24), 1000 + r.IntN(1<<40) })
		})
		if standing, changes := split(l.play(t, true)); len(standing) != 1 || len(changes) > most {
			t.Errorf("by %v: %d standing, and %d others", swing, len(standing), len(changes))
		}
	}
}

// flowOf is a catalogue with absent ids from all its clients, at a rate that is given for each second.
func flowOf(seconds int, rate func(second int) float64) *timeline {
	l, r, until := newTimeline(), rand.New(rand.NewPCG(31, 32)), time.Duration(seconds)*second
	l.catalogue(2 * second)
	every(2*second, until, 40, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	every(0, until, 1, func(at time.Duration, s int) {
		l.absent(at, at+second, rate(s), func(int) (int, int) { return r.IntN(24), 1000 + r.IntN(1<<40) })
	})
	return l
}

func TestWhatIsAChangeInAStandingFlow(t *testing.T) {
	wandering := func(peak float64) func(int) float64 {
		return func(s int) float64 {
			if s >= 500 && s < 510 {
				return peak
			}
			return 60 + 15*math.Sin(float64(s)/5)
		}
	}
	for name, c := range map[string]struct {
		rate    func(int) float64
		changes int
	}{
		"back after a pause":         {steps(map[int]float64{0: 100, 100: 1, 140: 100}), 0},
		"back after a lull":          {steps(map[int]float64{0: 100, 330: 30, 480: 100}), 0},
		"as high as it was at first": {steps(map[int]float64{0: 150, 20: 40, 480: 150}), 1},
		"a peak in one that wanders": {wandering(95), 0},
		"a scan on one that wanders": {wandering(150), 1},
		"that peak in a steady one":  {steps(map[int]float64{0: 60, 500: 95, 510: 60}), 1},
	} {
		if standing, changes := split(flowOf(520, c.rate).play(t, true)); len(standing) != 1 || len(changes) != c.changes {
			t.Errorf("%s: %d standing, and %d others", name, len(standing), len(changes))
		}
	}
}

func TestMoreTrafficBringsItsShareOfAbsentIDs(t *testing.T) {
	l, r := ordinaryDay(30*second, 100), rand.New(rand.NewPCG(5, 6))
	every(15*second, 30*second, 2400, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	l.absent(15*second, 30*second, 300, func(i int) (int, int) { return i, 1000 + r.IntN(1<<40) })
	if in := only(t, l.play(t, true), report.Penetration); !in.Standing {
		t.Errorf("got %+v", in)
	}
}

func TestAScanOnTopOfAStandingFlow(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for name, c := range map[string]struct {
		rate                  float64
		of                    func(i int) (client, id int)
		fewClients, inIDOrder bool
	}{
		"by its size":   {3000, func(i int) (int, int) { return i, 1000 + r.IntN(1<<40) }, false, false},
		"by its client": {40, func(int) (int, int) { return stranger, 1000 + r.IntN(1<<40) }, true, false},
		"walking up":    {40, func(i int) (int, int) { return i, 5_000_000 + 3*i }, false, true},
		"in 6 ranges":   {90, func(i int) (int, int) { return i, 1_000_000*(1+i%6) + i/6 }, false, true},
		"walking down":  {40, func(i int) (int, int) { return i, 5_000_000 - i }, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			l := ordinaryDay(30*second, 2000)
			l.absent(12*second, 22*second, c.rate, c.of)
			standing, changes := split(l.play(t, true))
			if len(standing) != 1 || len(changes) != 1 || changes[0].FewClients != c.fewClients || changes[0].InIDOrder != c.inIDOrder {
				t.Fatalf("standing: %+v\nothers: %+v", standing, changes)
			}
			in := changes[0]
			near(t, "the start", in.Start, 12*second, second)
			near(t, "the end", in.End, 22*second, second)
			about(t, "its loads", float64(in.OriginLoads), 10*c.rate)
			about(t, "the standing rate", standing[0].NormalRate, 2000)
			if c.fewClients && in.Clients[0].Host != strangersHost {
				t.Errorf("its clients are %v", in.Clients)
			}
		})
	}
}

func TestAScanFromTheStartIsNeverStanding(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for name, of := range map[string]func(int) (int, int){
		"from one client": func(int) (int, int) { return stranger, 1000 + r.IntN(1<<40) },
		"in id order":     func(i int) (int, int) { return i, 70_000 + i },
	} {
		l := newTimeline()
		l.catalogue(20 * second)
		l.absent(0, 20*second, 90, of)
		if in := only(t, l.play(t, true), report.Penetration); in.Standing || in.OriginLoads < 1600 {
			t.Errorf("%s: %+v", name, in)
		}
	}
}

func TestABurstOfAScanFromTheStartIsNoStandingFlow(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	of := func(int) (int, int) { return stranger, 1000 + r.IntN(1<<40) }
	l := newTimeline()
	l.catalogue(20 * second)
	l.absent(0, 20*second, 200, of)
	l.absent(second/2, second, 300, of)
	if in := only(t, l.play(t, true), report.Penetration); in.Standing || in.OriginLoads < 3600 {
		t.Errorf("%+v", in)
	}
}

func TestAScanFromTheStartThatStoresMarkersIsNeverStanding(t *testing.T) {
	l, r := newTimeline(), rand.New(rand.NewPCG(25, 26))
	l.catalogue(20 * second)
	every(0, 20*second, 60, func(at time.Duration, _ int) {
		key := fmt.Sprint("product:", 1000+r.IntN(1<<40))
		l.miss(at, stranger, key)
		l.send(at+3*milli, stranger, "SET", key, "null", "EX", "60")
	})
	l.inBothViews(t, func(t *testing.T, r *report.Report) {
		if in := only(t, r, report.Penetration); in.Standing || !in.FewClients {
			t.Errorf("got %+v", in)
		}
	})
}

func TestAScanThatWasUnderWayAtTheStartDoesNotExcuseTheNext(t *testing.T) {
	l, r := ordinaryDay(20*second, 300), rand.New(rand.NewPCG(27, 28))
	every(20*second, 200*second, 50, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	l.absent(180*second, 200*second, 200, func(i int) (int, int) { return i, 1000 + r.IntN(1<<40) })
	if standing, changes := split(l.play(t, true)); len(standing) != 1 || len(changes) != 1 || changes[0].OriginLoads < 3900 {
		t.Errorf("standing: %+v\nothers: %+v", standing, changes)
	}
}

func TestAScanOfAnIdlePatternIsAChangeThoughSomeIDsExist(t *testing.T) {
	l, r := newTimeline(), rand.New(rand.NewPCG(29, 30))
	l.catalogue(3 * second)
	l.hits(3*second, 70*second, 5, "settings:site")
	l.absent(60*second, 70*second, 200, func(i int) (int, int) { return i, 1000 + r.IntN(1<<40) })
	every(60*second, 70*second, 40, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	if in := only(t, l.play(t, true), report.Penetration); in.Standing {
		t.Errorf("got %+v", in)
	}
}

func TestAScanIsCountedApartFromTheDayAroundIt(t *testing.T) {
	type scan struct{ start, end, loads float64 }
	r := rand.New(rand.NewPCG(15, 16))
	from := func(hosts func() int) func(int) (int, int) {
		return func(int) (int, int) { return hosts(), 1000 + r.IntN(1<<40) }
	}
	alone, all := from(func() int { return stranger }), from(func() int { return r.IntN(24) })
	for name, c := range map[string]struct {
		add  func(*timeline)
		want []scan
	}{
		"from the first line":      {func(l *timeline) { l.absent(0, 20*second, 60, alone) }, []scan{{0, 20, 1200}}},
		"through one of the hosts": {func(l *timeline) { l.absent(12*second, 22*second, 70, from(func() int { return 0 })) }, []scan{{12, 22, 700}}},
		"twice from one host": {func(l *timeline) {
			l.absent(10*second, 18*second, 60, alone)
			l.absent(23*second, 30*second, 200, alone)
		}, []scan{{10, 18, 480}, {23, 30, 1400}}},
		"slowing down": {func(l *timeline) {
			l.absent(6*second, 12*second, 600, alone)
			l.absent(12*second, 70*second, 25, alone)
		}, []scan{{6, 70, 5050}}},
		"as the traffic triples": {func(l *timeline) {
			l.absent(10*second, 25*second, 400, all)
			l.absent(20*second, 80*second, 120, all)
			every(20*second, 80*second, 1600, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
		}, []scan{{10, 25, 6000}}},
	} {
		t.Run(name, func(t *testing.T) {
			l := ordinaryDay(80*second, 60)
			c.add(l)
			standing, changes := split(l.play(t, true))
			if len(standing) != 1 || len(changes) != len(c.want) {
				t.Fatalf("standing: %+v\nothers: %+v", standing, changes)
			}
			for i, want := range c.want {
				near(t, "the start", changes[i].Start, time.Duration(want.start)*second, second)
				near(t, "the end", changes[i].End, time.Duration(want.end)*second, 1500*milli)
				about(t, "its loads", float64(changes[i].OriginLoads), want.loads)
				if few := changes[i].FewClients; few != (len(changes[i].Clients) == 1) || few == (name == "as the traffic triples") {
					t.Errorf("few clients: %t, %v", few, changes[i].Clients)
				}
			}
		})
	}
}

func TestAScannerIsToldFromHostsThatComeAndGo(t *testing.T) {
	r := rand.New(rand.NewPCG(17, 18))
	for name, hostAt := range map[string]func(time.Duration) int{
		"a rolling deploy":  func(at time.Duration) int { return int(at/(4*second)) + r.IntN(5) },
		"hundreds of hosts": func(time.Duration) int { return r.IntN(500) },
		"of uneven load":    func(time.Duration) int { return int(400 * math.Pow(r.Float64(), 3)) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newTimeline()
			l.catalogue(second)
			every(0, 36*second, 3000, func(at time.Duration, i int) {
				if at > second && r.IntN(3) == 0 {
					l.send(at, 0, "GET", fmt.Sprint("product:", i%100))
				} else {
					l.miss(at, 0, fmt.Sprint("product:", 1000+r.IntN(1<<40)))
				}
				l.moveLast(hostAt(at))
			})
			l.absent(20*second, 35*second, 50, func(int) (int, int) { return stranger, 1000 + r.IntN(1<<40) })
			_, changes := split(l.play(t, true))
			if len(changes) != 1 || len(changes[0].Clients) != 1 || changes[0].Clients[0].Host != strangersHost {
				t.Fatalf("got %+v", changes)
			}
			about(t, "its loads", float64(changes[0].OriginLoads), 750)
		})
	}
}

func TestAsManyScannersAsHostsAreAChange(t *testing.T) {
	l, r := ordinaryDay(30*second, 600), rand.New(rand.NewPCG(19, 20))
	every(12*second, 26*second, 180, func(at time.Duration, i int) {
		l.miss(at, 0, fmt.Sprint("product:", 1000+r.IntN(1<<40)))
		l.moveLast(i % 6)
	})
	_, changes := split(l.play(t, true))
	if len(changes) != 1 || changes[0].FewClients {
		t.Fatalf("got %+v", changes)
	}
	about(t, "its loads", float64(changes[0].OriginLoads), 14*180)
}

func TestAnApplicationThatStartsHostByHostIsStanding(t *testing.T) {
	l, r := newTimeline(), rand.New(rand.NewPCG(21, 22))
	for host := range 10 {
		every(time.Duration(host)*second, 25*second, 400, func(at time.Duration, i int) {
			switch key := fmt.Sprint("product:", 1000+r.IntN(1<<40)); {
			case i%20 == 1:
				l.load(at, 0, key, 5*milli, time.Hour)
				return
			case i%4 == 0:
				l.miss(at, 0, key)
			case i%2 == 0:
				l.send(at, 0, "GET", fmt.Sprint("product:", r.IntN(500)))
			default:
				l.send(at, 0, "GET", "settings:site")
			}
			l.moveLast(host)
		})
	}
	if standing, changes := split(l.play(t, true)); len(standing) != 2 || len(changes) > 0 {
		t.Errorf("standing: %+v\nothers: %+v", standing, changes)
	}
}

// moveLast gives the last command, which is client 0's, to one of any number of other hosts.
func (l *timeline) moveLast(host int) {
	last := &l.lines[len(l.lines)-1]
	last.reply = strings.Replace(last.reply, "10.0.0.1:", fmt.Sprintf("10.1.%d.%d:", host/256, host%256), 1)
}

func TestRandomIDsInASmallRangeAreNoWalk(t *testing.T) {
	for _, ids := range []int{40, 400, 5000, 100_000} {
		l, r := newTimeline(), rand.New(rand.NewPCG(11, 12))
		l.catalogue(25 * second)
		l.absent(0, 25*second, 800, func(i int) (int, int) { return i, 1000 + r.IntN(ids) })
		if _, changes := split(l.play(t, true)); len(changes) > 0 {
			t.Errorf("%d ids: %+v", ids, changes)
		}
	}
}

func TestANewFlowOfAbsentIDsIsStandingAfterAnHour(t *testing.T) {
	l, r, until := newTimeline(), rand.New(rand.NewPCG(13, 14)), 63*time.Minute
	l.catalogue(2 * second)
	every(2*second, until, 12, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i%100)) })
	l.absent(time.Minute, until, 30, func(i int) (int, int) { return i, 1000 + r.IntN(1<<40) })
	standing, changes := split(l.play(t, true))
	if len(standing) != 1 || len(changes) != 1 {
		t.Fatalf("standing: %+v\nothers: %+v", standing, changes)
	}
	near(t, "the incident's end", changes[0].End, 61*time.Minute, 5*second)
	near(t, "the standing flow's start", standing[0].Start, 61*time.Minute, 5*second)
}

func TestOneScanOverSeveralPatternsIsOneIncident(t *testing.T) {
	l := newTimeline()
	for _, name := range []string{"slug:", "redirect:", "page:"} {
		every(0, second, 50, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint(name, i), 5*milli, time.Hour) })
		every(2*second, 25*second, 100, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint(name, i%50)) })
		every(10*second, 20*second, 40, func(at time.Duration, i int) { l.miss(at, stranger, fmt.Sprint(name, 1000+i*7919)) })
	}
	if in := only(t, l.play(t, true), report.Penetration); in.OriginLoads != 1200 || len(in.AlsoPatterns) != 2 {
		t.Errorf("got %+v", in)
	}
}
