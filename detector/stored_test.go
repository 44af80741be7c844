package detector_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// family is keys that a node holds, by rule, so that there can be millions.
type family struct {
	format string
	db     uint32
	// count is how many there are at a time, and due when one expires. A family without due has no TTL.
	count func(at time.Duration) int
	due   func(i int, at time.Duration) time.Duration
	size  float64
	name  func(i int) string
}

func fixed(n int) func(time.Duration) int { return func(time.Duration) int { return n } }

// chance is a number from 0 to 1 that is always the same for one key.
func chance(i int, seed uint64) float64 { return rand.New(rand.NewPCG(uint64(i), seed)).Float64() }

func dueWithin(from, width time.Duration, seed uint64) func(int, time.Duration) time.Duration {
	return func(i int, _ time.Duration) time.Duration {
		return from + time.Duration(chance(i, seed)*float64(width))
	}
}

type node struct {
	name     string
	state    collector.SourceState
	families []family
}

// keyspace plays live servers, whose keys are drawn: many at first, and then a few each second.
type keyspace struct {
	*detector.Detector
	nodes  []*node
	random *rand.Rand
	now    time.Duration
	// roll is the number of draws in each second after the first ten.
	roll int
	// traffic adds a second's commands to a batch of the first node.
	traffic func(k *keyspace, b *collector.Batch)
}

func newKeyspace(seed uint64, families ...family) *keyspace {
	state := collector.SourceState{Live: true, Up: true, Commands: true, Misses: true, Evictions: true}
	return &keyspace{
		Detector: detector.New(detector.Config{Thresholds: detector.DefaultThresholds()}),
		nodes:    []*node{{"redis", state, families}}, random: rand.New(rand.NewPCG(seed, 1)), roll: 60,
	}
}

func (k *keyspace) event(b *collector.Batch, op collector.Op, after time.Duration, db uint32, key string) *collector.Event {
	e := b.Add([]byte(key), nil)
	e.Op, e.DB, e.Hash, e.Time, e.Conn = op, db, collector.HashKey(db, []byte(key)), collector.TimeOf(epoch.Add(k.now+after)), 1
	return e
}

func (k *keyspace) run(span time.Duration) *report.Report {
	for end := k.now + span; k.now < end; k.now += second {
		for _, n := range k.nodes {
			k.draw(n)
		}
		b := &collector.Batch{Node: k.nodes[0].name, Until: collector.TimeOf(epoch.Add(k.now + second))}
		if k.traffic != nil {
			k.traffic(k, b)
		}
		k.Observe(b)
	}
	return k.Report()
}

func (k *keyspace) draw(n *node) {
	state, total, draws := n.state, 0, k.roll
	state.Holds = &collector.Holdings{Databases: []collector.Database{{DB: 0}, {DB: 1}}}
	for _, f := range n.families {
		count, db := f.count(k.now), &state.Holds.Databases[f.db]
		if total, db.Keys = total+count, db.Keys+uint64(count); f.due != nil {
			db.Expiring += uint64(count)
		}
	}
	if k.now < 10*second {
		draws = 2000
	}
	b := &collector.Batch{Node: n.name, State: &state, Until: collector.TimeOf(epoch.Add(k.now))}
	for range min(draws, total) {
		i, rest := k.random.IntN(total), n.families
		for ; i >= rest[0].count(k.now); rest = rest[1:] {
			i -= rest[0].count(k.now)
		}
		f, name := rest[0], fmt.Sprintf(rest[0].format, i)
		if f.name != nil {
			name = f.name(i)
		}
		e := k.event(b, collector.OpStored, 0, f.db, name)
		if e.Outcome, e.Size = collector.Hit, uint32(f.size*2*chance(i, 0)); f.due != nil {
			e.TTL = f.due(i, k.now) - k.now
		}
	}
	k.Observe(b)
}

func storedOf(r *report.Report, pattern string) report.Stored {
	if i := slices.IndexFunc(r.Patterns, func(p report.PatternStats) bool { return p.Pattern == pattern }); i >= 0 && r.Patterns[i].Stored != nil {
		return *r.Patterns[i].Stored
	}
	return report.Stored{}
}

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if math.Abs(got-want) > share*want {
		t.Errorf("%s is %.0f, want %.0f", what, got, want)
	}
}

func wantStored(t *testing.T, r *report.Report, pattern string, keys, size float64) {
	t.Helper()
	within(t, "keys of "+pattern, float64(storedOf(r, pattern).Keys), keys, 0.15)
	within(t, "bytes of "+pattern, float64(storedOf(r, pattern).Bytes), keys*size, 0.15)
}

func junkName(i int) string {
	word := []byte("tenant")
	for n := i % 5000; n > 0; n /= 20 {
		word = append(word, byte('g'+n%20))
	}
	return fmt.Sprintf("%s:%d", word, i)
}

func TestStoredAcrossDatabasesShardsAndReplicas(t *testing.T) {
	hours := dueWithin(time.Hour, 9*time.Hour, 1)
	k := newKeyspace(1, family{format: "product:%d", count: fixed(500_000), size: 900, due: hours},
		family{format: "product:%d", db: 1, count: fixed(100_000), size: 900}, family{count: fixed(7_000_000), size: 50, name: junkName})
	cluster := k.nodes[0].state
	cluster.Cluster, cluster.Shard = true, "redis"
	k.nodes[0].state = cluster
	other := &node{"other", cluster, []family{{format: "user:%d:cart", count: fixed(2_400_000), size: 200, due: hours}}}
	other.state.Shard = "other"
	replica := *other
	replica.name, replica.state.Replica = "replica", true
	k.nodes = append(k.nodes, other, &replica)

	r := k.run(40 * second)
	wantStored(t, r, "product:*", 600_000, 900)
	wantStored(t, r, "user:*:cart", 2_400_000, 200)
	within(t, "keys without a TTL", float64(storedOf(r, "product:*").KeysWithoutTTL), 100_000, 0.2)
	if r.Events > 0 || r.SawKeys() || len(r.Patterns) > 70 || len(r.Forecasts) > 0 {
		t.Errorf("%d events, %d patterns, forecasts %v", r.Events, len(r.Patterns), r.Forecasts)
	}
}

func TestStoredFollowsChange(t *testing.T) {
	step := func(before, after int) func(time.Duration) int {
		return func(at time.Duration) int { return map[bool]int{true: before, false: after}[at < 30*second] }
	}
	k := newKeyspace(2, family{format: "old:%d", count: step(50_000, 0), size: 100}, family{format: "kept:%d", count: fixed(5_000), size: 300},
		family{format: "most:%d", count: fixed(45_000), size: 100}, family{format: "new:%d", count: step(0, 30_000), size: 500})
	wantStored(t, k.run(30*second), "old:*", 50_000, 100)
	r := k.run(15 * second)
	wantStored(t, r, "kept:*", 5_000, 300)
	wantStored(t, r, "most:*", 45_000, 100)
	wantStored(t, r, "new:*", 30_000, 500)
	if left := storedOf(r, "old:*").Keys; left > 0 {
		t.Errorf("%d deleted keys are still counted", left)
	}
	k.traffic = func(k *keyspace, b *collector.Batch) { k.event(b, collector.OpFlush, 0, 0, "") }
	if r := k.run(second); len(r.Patterns) > 0 {
		t.Errorf("after a flush: %+v", r.Patterns)
	}
}

// reading returns traffic that hits keys of a pattern at random.
func reading(format string, keys, perSecond int) func(*keyspace, *collector.Batch) {
	return func(k *keyspace, b *collector.Batch) {
		for i := range perSecond {
			at := second * time.Duration(i) / time.Duration(perSecond)
			k.event(b, collector.OpRead, at, 0, fmt.Sprintf(format, int(chance(i, uint64(k.now))*float64(keys)))).Outcome = collector.Hit
		}
	}
}

func TestDormantKeysLeaveTheTrafficsPatternsAlone(t *testing.T) {
	k := newKeyspace(3, family{count: fixed(9_500_000), size: 50, name: junkName}, family{format: "product:%d", count: fixed(500_000), size: 900})
	k.run(15 * second)
	k.traffic = func(k *keyspace, b *collector.Batch) {
		reading("product:%d", 1000, 50)(k, b)
		k.event(b, collector.OpRead, 999*milli, 0, junkName(7)).Outcome = collector.Hit
	}
	r := k.run(10 * second)
	wantStored(t, r, "product:*", 500_000, 900)
	if a, b := r.Patterns[0], r.Patterns[1]; a.Pattern != "product:*" || a.Reads != 500 || b.Pattern != "tenantn:*" || r.Dropped.Patterns > 0 || r.Patterns[2].HasTraffic() {
		t.Errorf("got %+v", r.Patterns[:3])
	}
}

func TestWaveOfOldKeysIsForecastOnce(t *testing.T) {
	for _, due := range []time.Duration{10 * time.Minute, 20 * time.Hour} {
		for _, rate := range []int{0, 400} {
			k := newKeyspace(uint64(rate), family{format: "product:%d", count: fixed(20_000), size: 300, due: dueWithin(due, 2*second, 1)},
				family{format: "product:9%05d", count: fixed(60_000), size: 300, due: dueWithin(time.Minute, 2*due, 2)},
				family{format: "sess:%d", count: fixed(20_000), size: 300, due: dueWithin(due, second, 3)})
			k.traffic = reading("product:%d", 20_000, rate)
			r := k.run(30 * second)
			if len(r.Forecasts) != 1 || r.Forecasts[0].Pattern != "product:*" {
				t.Fatalf("in %v, at %d reads a second: %+v", due, rate, r.Forecasts)
			}
			f := r.Forecasts[0]
			near(t, "the wave", f.DueAt, due, second)
			within(t, "its keys", float64(f.DistinctKeys), 20_000, 0.1)
			within(t, "its loads", float64(f.ExpectedLoads), 20_000*(1-math.Exp(-float64(rate)*30/20_000)), 0.35)
			if waves := k.Targets().Waves; len(waves) > 0 {
				t.Errorf("mitigation is told of %v", waves)
			}
		}
	}
}

func TestWavesOfOldKeysStayListed(t *testing.T) {
	const due = 20 * time.Minute
	today, thisMinute := epoch.UTC().Format(time.DateOnly), epoch.Unix()/60
	for name, c := range map[string]struct {
		width time.Duration
		key   func(i int) string
		waves int
	}{
		"written in 25 s": {25 * second, nil, 1},
		"written in 70 s": {70 * second, nil, 1},
		"some ids look like the time": {second, func(i int) string {
			if i%10 == 0 {
				return fmt.Sprintf("product:%d:%d", thisMinute, i)
			}
			return fmt.Sprintf("product:7:%d", i)
		}, 1},
		"named after today":       {second, func(i int) string { return fmt.Sprintf("product:%s:%d", today, i) }, 1},
		"named after this minute": {second, func(i int) string { return fmt.Sprintf("product:%d:%d", thisMinute, i) }, 0},
	} {
		k := newKeyspace(1, family{format: "product:%d", name: c.key, count: fixed(20_000), due: dueWithin(due, c.width, 1)},
			family{format: "user:%d", count: fixed(80_000)})
		k.run(2 * c.width)
		for range 15 {
			r := k.run(3 * second)
			if len(r.Forecasts) != c.waves {
				t.Fatalf("%s, after %v: %+v", name, k.now, r.Forecasts)
			}
			for _, f := range r.Forecasts {
				near(t, name, f.DueAt, due, 3*second)
				within(t, name, float64(f.DistinctKeys), 20_000, 0.15)
			}
		}
	}
}

func TestWideWaveStaysListedAsItNears(t *testing.T) {
	const due = 8 * time.Minute
	k := newKeyspace(1, family{format: "product:%d", count: fixed(1_000_000), due: dueWithin(due, 20*second, 1)})
	k.roll, k.traffic = 600, reading("product:%d", 1_000_000, 50) // the draws are all replaced each minute
	for k.run(30 * second); k.now < due-time.Minute; {
		if r := k.run(30 * second); len(r.Forecasts) != 1 {
			t.Fatalf("after %v: %+v", k.now, r.Forecasts)
		}
	}
}

// Among so many keys, the few draws after the first round do not show that the writes go on.
func TestFlowThatBeganBeforeTheWatchIsNoWave(t *testing.T) {
	const rate, before = 1000, 20
	due := func(i int, _ time.Duration) time.Duration { return time.Hour + time.Duration(i)*second/rate }
	k := newKeyspace(1, family{format: "user:%d", count: fixed(4_000_000)},
		family{format: "product:%d", count: func(at time.Duration) int { return rate * int(before+at/second) }, due: due})
	k.roll, k.traffic = 0, func(k *keyspace, b *collector.Batch) {
		every(0, second, rate, func(at time.Duration, i int) {
			i += rate * int(before+k.now/second)
			e := k.event(b, collector.OpSet, at, 0, fmt.Sprint("product:", i))
			e.TTL, e.Size = due(i, 0)-k.now-at, 300
		})
	}
	for k.now < 90*second {
		if r := k.run(3 * second); len(r.Forecasts) > 0 {
			t.Fatalf("after %v: %+v", k.now, r.Forecasts)
		}
	}
}

func TestSmallDatabaseIsCountedExactly(t *testing.T) {
	const keys, small, huge = 1000, 100, 5_000_000
	k := newKeyspace(1)
	state := k.nodes[0].state
	state.Holds = &collector.Holdings{Databases: []collector.Database{{Keys: keys}}}
	for drawn := 0; drawn < 4*keys; k.now += 3 * second {
		b := &collector.Batch{Node: "redis", State: &state, Until: collector.TimeOf(epoch.Add(k.now))}
		for end := max(drawn+130, keys); drawn < end; drawn++ {
			name, size := fmt.Sprint("product:", drawn%keys), uint32(small)
			if drawn%keys == 300 {
				name, size = "feed:all", huge
			}
			e := k.event(b, collector.OpStored, 0, 0, name)
			e.Outcome, e.Size = collector.Hit, size
		}
		k.Observe(b)
		var bytes uint64
		for _, p := range k.Report().Patterns {
			bytes += p.Stored.Bytes
		}
		within(t, fmt.Sprint("the bytes after ", drawn, " draws"), float64(bytes), huge+(keys-1)*small, 0.001)
	}
}

func TestKeysThatHaveLapsedAreNotDealtOutToTheLiving(t *testing.T) {
	k := newKeyspace(1)
	state := k.nodes[0].state
	state.Holds = &collector.Holdings{Databases: []collector.Database{{Keys: 1200, Expiring: 1200, Lapsed: 200}}}
	b := &collector.Batch{Node: "redis", State: &state, Until: collector.TimeOf(epoch)}
	for i := range 500 {
		e := k.event(b, collector.OpStored, 0, 0, fmt.Sprint("product:", i))
		e.Outcome, e.TTL = collector.Hit, time.Hour
	}
	k.Observe(b)
	k.Observe(&collector.Batch{Node: "redis", Until: b.Until.Add(5 * second)})
	within(t, "the keys", float64(storedOf(k.Report(), "product:*").Keys), 1000, 0)
}

func TestAHugeKeyCountsOnce(t *testing.T) {
	const huge = 600_000_000
	k := newKeyspace(1, family{format: "product:%d", count: fixed(5_000_000), size: 100})
	k.run(15 * second)
	k.traffic = func(k *keyspace, b *collector.Batch) {
		for name, size := range map[string]uint32{"feed:all": huge, "product:0": huge, "flag:on": 60} {
			e := k.event(b, collector.OpStored, 0, 0, name)
			e.Outcome, e.Size, k.traffic = collector.Hit, size, nil
		}
	}
	r := k.run(10 * second)
	wantStored(t, r, "product:*", 5_000_000, 100+huge/5_000_000)
	if wantStored(t, r, "feed:*", 1, huge); len(r.Patterns) != 2 {
		t.Errorf("got %+v", r.Patterns)
	}
}

func TestAPatternThatHasJustBeenDrawnIsNotEmpty(t *testing.T) {
	k := newKeyspace(1, family{format: "product:%d", count: fixed(100_000), size: 100})
	k.traffic = reading("feed:%d", 1, 10)
	k.run(15 * second)
	for i := range 3 {
		b := &collector.Batch{Node: "redis"}
		e := k.event(b, collector.OpStored, 0, 0, "feed:0")
		e.Outcome, e.Size = collector.Hit, 100
		k.Observe(b)
		if p := k.Report().Patterns[0]; p.Stored != nil && p.Stored.Keys == 0 {
			t.Fatalf("after %d draws %s holds nothing", i+1, p.Pattern)
		}
	}
}

func TestSpreadDeadlinesAreNoWave(t *testing.T) {
	flow := func(ttl time.Duration) func(int, time.Duration) time.Duration {
		return func(i int, at time.Duration) time.Duration {
			return at + ttl - (at+time.Duration(chance(i, 1)*float64(ttl)))%ttl
		}
	}
	for name, f := range map[string]family{
		"even":           {count: fixed(100_000), due: dueWithin(time.Minute, 24*time.Hour, 1)},
		"whole seconds":  {count: fixed(100_000), due: func(i int, _ time.Duration) time.Duration { return time.Duration(60+i%300) * second }},
		"a flow of 10 s": {count: fixed(100_000), due: flow(10 * second)},
		"a flow of 2 s":  {count: fixed(100_000), due: flow(2 * second)},
		"a flow of 5 m":  {count: fixed(5_000_000), due: flow(5 * time.Minute)},
		"jitter":         {count: fixed(20_000), due: dueWithin(10*time.Minute, time.Minute, 1)},
		"short jitter":   {count: fixed(20_000), due: dueWithin(2*time.Minute, 12*second, 1)},
		"a daily cycle": {count: fixed(10_000_000), due: func(i int, _ time.Duration) time.Duration {
			return time.Minute + time.Duration((chance(i, 1)+chance(i, 2)+chance(i, 3))*float64(8*time.Hour))
		}},
		"a flow that has just begun": {
			count: func(at time.Duration) int { return 500 * int(3+at/second) },
			due:   func(i int, _ time.Duration) time.Duration { return time.Hour + time.Duration(i)*2*milli },
		},
	} {
		for seed := range uint64(seedsOfSamples) {
			f.format = "product:%d"
			for k := newKeyspace(seed, f); k.now < 45*second; {
				if r := k.run(3 * second); len(r.Forecasts) > 0 {
					t.Fatalf("%s, seed %d, after %v: %+v", name, seed, k.now, r.Forecasts)
				}
			}
		}
	}
}

const seedsOfSamples = 2

func TestOutdatedDeadlinesGo(t *testing.T) {
	const keys = 2000
	rewrite := func(ttl func(i int) time.Duration) func(*keyspace, *collector.Batch) {
		return func(k *keyspace, b *collector.Batch) {
			for i := range keys {
				e := k.event(b, collector.OpSet, 0, 0, fmt.Sprint("product:", i))
				e.TTL, e.Size = ttl(i)-k.now, 300
			}
			k.traffic = reading("product:%d", keys, 400)
		}
	}
	for name, c := range map[string]struct {
		due   func(int, time.Duration) time.Duration
		seen  bool
		waves int
	}{
		"spread in sight":   {dueWithin(time.Hour, time.Hour, 1), true, 0},
		"spread unseen":     {dueWithin(time.Hour, time.Hour, 1), false, 0},
		"postponed in both": {dueWithin(time.Hour, 0, 1), true, 1},
		"postponed unseen":  {dueWithin(time.Hour, 0, 1), false, 1},
	} {
		k := newKeyspace(1, family{format: "product:%d", count: fixed(keys), due: dueWithin(10*time.Minute, second, 1)})
		if r := k.run(20 * second); len(r.Forecasts) != 1 {
			t.Fatalf("%s: at first %+v", name, r.Forecasts)
		}
		if k.nodes[0].families[0].due = c.due; c.seen {
			k.traffic = rewrite(func(i int) time.Duration { return c.due(i, 0) })
		}
		r := k.run(20 * second)
		if len(r.Forecasts) != c.waves {
			t.Fatalf("%s: %+v", name, r.Forecasts)
		}
		for _, f := range r.Forecasts {
			near(t, name, f.DueAt, time.Hour, second)
			within(t, name, float64(f.DistinctKeys), keys, 0.2)
		}
	}
}

func TestWaveOfOldKeysIsFoundWhenItComes(t *testing.T) {
	const keys, due = 20_000, 30 * second
	k := newKeyspace(1, family{format: "product:%d", count: fixed(keys), due: func(_ int, at time.Duration) time.Duration { return due + time.Duration(int(at/due))*time.Hour }})
	k.run(due)
	k.traffic = func(k *keyspace, b *collector.Batch) { // no expiry is reported, and no key has been read before
		every(0, second, 400, func(at time.Duration, i int) {
			key := fmt.Sprint("product:", int(k.now/second)*400+i)
			k.event(b, collector.OpRead, at, 0, key).Outcome = collector.Miss
			e := k.event(b, collector.OpSet, at+milli, 0, key)
			e.TTL, e.Size = time.Hour, 300
		})
	}
	if in := only(t, k.run(5*second), report.SynchronizedExpiry); in.Cause != report.CauseExpiry {
		t.Errorf("the cause is %s", in.Cause)
	}
}

func TestGrowthWithoutTTL(t *testing.T) {
	for name, c := range map[string]struct {
		count     func(at float64) float64
		perSecond float64
	}{
		"steady":  {func(at float64) float64 { return 10_000 + 300*at }, 300},
		"level":   {func(float64) float64 { return 30_000 }, 0},
		"warming": {func(at float64) float64 { return 80_000 * (1 - math.Exp(-at/90)) }, 0},
		"import":  {func(at float64) float64 { return 10_000 + 2000*min(max(at-50, 0), 30) }, 0},
	} {
		k := newKeyspace(1, family{format: "log:%d", size: 200, count: func(at time.Duration) int { return int(c.count(at.Seconds())) }},
			family{format: "user:%d", size: 200, count: fixed(50_000)})
		for k.now < 5*time.Minute {
			r := k.run(15 * second)
			if k.now >= 2*time.Minute || c.perSecond == 0 {
				within(t, fmt.Sprint(name, " growth after ", k.now), storedOf(r, "log:*").GrowthPerHour, c.perSecond*200*3600, 0.3)
			}
			within(t, name+": the growth of another pattern", storedOf(r, "user:*").GrowthPerHour, 0, 0)
		}
	}
}

func TestBigKeysWrittenBeforeTheWatch(t *testing.T) {
	sizes := map[string]uint32{"page:home": 2_000_000, "feed:all": 20_000_000, "prices:all": 90_000_000}
	k := newKeyspace(1)
	k.traffic = func(k *keyspace, b *collector.Batch) {
		for _, ref := range k.NextProbes(5) {
			e := k.event(b, collector.OpTTL, 0, 0, ref.Key)
			e.Outcome, e.Size = collector.Hit, max(sizes[ref.Key], 100)
		}
		reading("product:%d", 60, 600)(k, b)
		for key, rate := range map[string]float64{"page:home": 27, "feed:all": 2, "prices:all": 100} {
			every(0, second, rate, func(at time.Duration, _ int) {
				if e := k.event(b, collector.OpRead, at, 0, key); key == "prices:all" {
					e.Verb = collector.ReadsPart
				}
			})
		}
		slices.SortStableFunc(b.Events, func(a, b collector.Event) int { return int(a.Time - b.Time) })
	}
	r := k.run(40 * second)
	if len(r.BigKeys) != 2 || r.BigKeys[0].Key != "page:home" || r.BigKeys[1].Bytes != 20_000_000 || r.TopBandwidth != nil {
		t.Fatalf("got %+v, and the bandwidth of %v", r.BigKeys, r.TopBandwidth)
	}
	within(t, "the first rate", r.BigKeys[0].Rate, 54e6, 0.1)
	within(t, "the second rate", r.BigKeys[1].Rate, 40e6, 0.1)
}

func TestBigKeyIsNotCrowdedOutByTheSample(t *testing.T) {
	k := newKeyspace(1, family{format: "page:%d", count: fixed(100_000), size: 50_000})
	k.roll, k.traffic = 2000, func(k *keyspace, b *collector.Batch) {
		for i := range 10 {
			every(0, second, 3, func(at time.Duration, _ int) { k.event(b, collector.OpRead, at, 0, fmt.Sprint("feed:", i)) })
		}
		slices.SortStableFunc(b.Events, func(a, b collector.Event) int { return int(a.Time - b.Time) })
		for _, ref := range k.NextProbes(5) {
			e := k.event(b, collector.OpTTL, 999*milli, 0, ref.Key)
			e.Outcome, e.Size = collector.Hit, 2_000_000
		}
	}
	if big := k.run(15 * second).BigKeys; len(big) != 10 {
		t.Errorf("got %+v", big)
	}
}

func TestBigKeysRateLeavesOutTheWaitForMonitor(t *testing.T) {
	k := newKeyspace(1, family{name: func(int) string { return "page:home" }, count: fixed(1), size: 2_000_000})
	k.nodes[0].state.Commands = false
	k.run(40 * second)
	k.nodes[0].state.Commands = true
	k.traffic = func(k *keyspace, b *collector.Batch) {
		every(0, second, 25, func(at time.Duration, _ int) { k.event(b, collector.OpRead, at, 0, "page:home") })
	}
	r := k.run(15 * second)
	if len(r.BigKeys) != 1 {
		t.Fatalf("got %+v", r.BigKeys)
	}
	within(t, "its reads a second", r.BigKeys[0].Rate/float64(r.BigKeys[0].Bytes), 25, 0.1)
}

func TestBigKeysInARecording(t *testing.T) {
	l, value := newTimeline(), string(make([]byte, 50_000))
	l.catalogue(10 * second)
	l.send(0, 1, "SET", "page:home", value)
	l.send(0, 1, "HSET", "prices:all", "eur", value)
	l.send(0, 1, "RPUSH", "feed:all", value)
	every(milli, 10*second, 20, func(at time.Duration, i int) {
		l.send(at, i, "GET", "page:home")
		l.send(at, i, "HGET", "prices:all", "usd")
		l.send(at, i, "LRANGE", "feed:all", "0", fmt.Sprint(i%2*10-1))
	})
	big := l.play(t, false).BigKeys
	if len(big) != 3 || big[0].Key != "page:home" || big[0].Bytes != 50_000 {
		t.Fatalf("got %+v", big)
	}
	for i, want := range []float64{1e6, 5e5, 5e3} {
		within(t, big[i].Key, big[i].Rate, want, 0.05)
	}
}

func TestUnsampledKeysAreABlindSpotOfForecastsOnly(t *testing.T) {
	k := newKeyspace(1)
	if r := k.run(time.Minute); len(r.BlindSpots) > 0 {
		t.Errorf("an empty server has %+v", r.BlindSpots)
	}
	k.nodes[0].state.KeySampleRemedy = "Allow it."
	if r := k.run(second); len(r.BlindSpots) != 1 || r.BlindSpots[0].Remedy != "Allow it." || len(r.Unseen()) > 0 {
		t.Errorf("got %+v", r.BlindSpots)
	}
}

func TestSteadyWritesAreNoWaveToCome(t *testing.T) {
	for _, ttl := range []time.Duration{45 * second, 10 * time.Minute, 6 * time.Hour} {
		for _, rate := range []int{30, 400} {
			k := newKeyspace(1)
			k.traffic = func(k *keyspace, b *collector.Batch) {
				every(0, second, float64(rate), func(at time.Duration, i int) {
					key := fmt.Sprint("product:", i+rate*int(k.now/second))
					k.event(b, collector.OpRead, at, 0, key).Outcome = collector.Miss
					e := k.event(b, collector.OpSet, at+milli, 0, key)
					e.TTL, e.Size = ttl, 300
					k.event(b, collector.OpRead, at+2*milli, 0, key).Outcome = collector.Hit
				})
			}
			for k.now < 90*second {
				if r := k.run(second); len(r.Forecasts) > 0 {
					t.Errorf("%d a second for %v, after %v: %+v", rate, ttl, k.now, r.Forecasts)
					break
				}
			}
		}
	}
}
