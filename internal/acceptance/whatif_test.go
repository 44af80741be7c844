package acceptance

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// trial is a cache-aside application on a server of its own, which reads the same keys at the same pace each time.
type trial struct {
	policy    string
	maxMemory uint64
	ttl       time.Duration
	keys      uint64
	// skew is Zipf's exponent; zero is uniform.
	skew float64
	// It reads 25 keys in each round of 10 ms.
	rounds int
	// unseen rounds come before those, and before drover.
	unseen int
	// budget is MONITOR's; zero is no limit.
	budget float64
	// plain leaves the server's notifications off.
	plain bool
}

// play returns the share of the reads that missed and, if watched, drover's report.
func (c trial) play(t *testing.T, watched bool) (missRatio float64, r *report.Report) {
	const perRound, pace = 25, 10 * time.Millisecond
	notifications := withNotifications
	if c.plain {
		notifications = ""
	}
	server := testenv.Redis(t, "--notify-keyspace-events", notifications, "--maxmemory-policy", c.policy,
		"--maxmemory", strconv.FormatUint(c.maxMemory, 10), "--client-output-buffer-limit", "pubsub 8mb 0 0")
	client, ctx := testenv.Client(t, server.Addr()), context.Background()
	var drover *rig
	random := rand.New(rand.NewPCG(1, 2))
	next := func() uint64 { return random.Uint64N(c.keys) }
	if c.skew > 0 {
		next = rand.NewZipf(random, c.skew, 20, c.keys).Uint64
	}
	misses, start := 0, time.Now()
	for round := range c.unseen + c.rounds {
		if round == c.unseen {
			if watched {
				drover = watchAt(t, server, server.Addr(), func(o *live.Options) { o.Budget, o.Unguarded = cmp.Or(c.budget, 1), true })
				testenv.Eventually(t, patience, "drover to attach", drover.Ready)
			}
			misses, start = 0, time.Now().Add(-time.Duration(round)*pace)
		}
		time.Sleep(time.Until(start.Add(time.Duration(round) * pace)))
		reads, fills, ids := client.Pipeline(), client.Pipeline(), []uint64{}
		for len(ids) < perRound {
			if id := next(); !slices.Contains(ids, id) {
				ids = append(ids, id)
				reads.Get(ctx, "product:"+strconv.FormatUint(id, 10))
			}
		}
		replies, _ := reads.Exec(ctx)
		for i, reply := range replies {
			if reply.Err() == redis.Nil { //nolint:errorlint // it is never wrapped
				misses++
				fills.Set(ctx, reply.Args()[1].(string), strings.Repeat("x", 1800+int(ids[i]%2400)), c.ttl)
			}
		}
		if _, err := fills.Exec(ctx); err != nil {
			t.Error(err)
		}
	}
	if end := time.Now(); watched {
		testenv.Eventually(t, patience, "drover to catch up", func() bool { return drover.Report().End.After(end.Add(time.Second)) })
		r = drover.Report()
	}
	return float64(misses) / float64(c.rounds*perRound), r
}

// check makes each change on a real server, all at once, and hands over what came of it.
func check(t *testing.T, changes []trial, judge func(i int, missRatio float64)) {
	ratios, done := make([]float64, len(changes)), make(chan struct{}, len(changes))
	for i, change := range changes {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run("changed", func(t *testing.T) { ratios[i], _ = change.play(t, false) })
		}()
	}
	for range changes {
		<-done
	}
	for i, ratio := range ratios {
		judge(i, ratio)
	}
}

func (c trial) checkMemory(t *testing.T) {
	const within = 0.02
	_, r := c.play(t, true)
	if !slices.ContainsFunc(r.MemoryOptions, func(o report.MemoryOption) bool { return o.Current }) {
		t.Fatalf("no current size: %+v", r.MemoryOptions)
	}
	// A server with less is mostly its own buffers.
	options := slices.DeleteFunc(slices.Clone(r.MemoryOptions), func(o report.MemoryOption) bool { return o.Current || o.Bytes < 2<<20 })
	if len(options) < 3 {
		t.Fatalf("too few sizes: %+v", r.MemoryOptions)
	}
	changes := slices.Repeat([]trial{c}, len(options))
	for i, o := range options {
		changes[i].maxMemory = o.Bytes
	}
	check(t, changes, func(i int, actual float64) {
		o := options[i]
		t.Logf("%8d bytes: %.3f, off by %+.3f, range %v", o.Bytes, actual, o.MissRatio-actual, o.Range)
		if said := cmp.Or(o.Range, &report.Range{Min: o.MissRatio, Max: o.MissRatio}); actual < said.Min-within || actual > said.Max+within {
			t.Errorf("%+v, but the server gave %.3f", o, actual)
		}
	})
}

func (c trial) checkTTLs(t *testing.T) {
	_, r := c.play(t, true)
	if len(r.Patterns) != 1 || len(r.Patterns[0].TTLOptions) != 4 {
		t.Fatalf("want one pattern with four options: %+v", r.Patterns)
	}
	p := r.Patterns[0]
	changes := slices.Repeat([]trial{c}, len(p.TTLOptions))
	for i, o := range p.TTLOptions {
		changes[i].ttl = time.Duration(o.TTLSeconds * float64(time.Second))
	}
	check(t, changes, func(i int, actual float64) {
		o := p.TTLOptions[i]
		off := float64(o.OriginLoads)/(actual*float64(p.Reads)) - 1
		if t.Logf("TTL %v s: off by %+.1f%%", o.TTLSeconds, 100*off); math.Abs(off) > 0.05 {
			t.Errorf("%+v is off by %+.1f%%", o, 100*off)
		}
	})
}

func TestARealServerGivesTheMissRatiosOfOtherSizes(t *testing.T) {
	t.Parallel()
	trial{policy: "allkeys-lru", ttl: time.Hour, keys: 20000, skew: 1.1, rounds: 400}.checkMemory(t)
}
