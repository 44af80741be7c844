package acceptance

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/redisserver"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// strained is a Redis that holds the keys of a load.
type strained struct {
	t      *testing.T
	server *redisserver.Server
	addr   string
	client *redis.Client
}

func newStrained(t *testing.T, load strain.Load, settings ...string) *strained {
	t.Helper()
	server := testenv.Redis(t, append(settings, "--notify-keyspace-events", withNotifications)...)
	if err := load.Fill(t.Context(), server.Addr()); err != nil {
		t.Fatal(err)
	}
	return &strained{t: t, server: server, addr: server.Addr(), client: testenv.Client(t, server.Addr())}
}

func (s *strained) watch() *rig {
	s.t.Helper()
	r := watchAt(s.t, s.server, s.addr)
	testenv.Eventually(s.t, patience, "drover to attach", r.Ready)
	return r
}

// start runs a load until finish is called.
func (s *strained) start(load strain.Load) (finish func() strain.Result) {
	ctx, stop := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	var result strain.Result
	var err error
	go func() {
		defer close(done)
		result, err = load.Run(ctx, s.addr)
	}()
	return func() strain.Result {
		s.t.Helper()
		stop()
		if <-done; err != nil || result.Commands == 0 {
			s.t.Fatalf("the load ended after %d commands: %v", result.Commands, err)
		}
		return result
	}
}

func (s *strained) stat(name string) float64 {
	s.t.Helper()
	stats, err := strain.Stats(s.t.Context(), s.client)
	value, ok := stats[name]
	if !ok {
		s.t.Fatalf("INFO lacks %s: %v", name, err)
	}
	return value
}

func patternTotal(got *report.Report, pattern string) report.Traffic {
	for _, p := range got.Patterns {
		if p.Pattern == pattern {
			return p.Total
		}
	}
	return report.Traffic{}
}

// pass returns once drover's report has moved d past the present.
func (r *rig) pass(d time.Duration) *report.Report {
	r.t.Helper()
	then := time.Now().Add(d)
	testenv.Eventually(r.t, patience, "drover's time to pass", func() bool { return r.Report().End.After(then) })
	return r.Report()
}

func (r *rig) awaitCoverage(what string, cond func(coverage float64) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, patience, what, func() bool { return cond(r.Report().Sources[0].Coverage) })
}

func smallCommands(rate float64) strain.Load {
	return strain.Load{Connections: 4, Pipeline: 16, Keys: 5000, ValueSize: 20, Writes: 0.1, Rate: rate}
}

func TestBudget(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"5,000 small commands a second are seen in full": seenInFull,
		"while sampled, every miss counts once":          missesWhileSampled,
		"while sampled, a stampede's fills are counted":  stampedesWhileSampled,
		"large values get only rare windows":             largeValues,
	})
}

func seenInFull(t *testing.T) {
	load := smallCommands(5000)
	load.Misses = 0.05
	s := newStrained(t, load)
	r := s.watch()
	finish := s.start(load)
	r.pass(4 * time.Second)
	sent := finish().Commands
	report := r.pass(0)

	seen, missed := patternTotal(report, "item:*"), uint64(s.stat("keyspace_misses"))
	if report.Commands != sent || seen.Reads+seen.Writes != sent || seen.Misses != missed {
		t.Errorf("of %d commands with %d misses, drover counts %d: %+v; dropped: %+v", sent, missed, report.Commands, seen, report.Dropped)
	}
	if report.Estimated || report.Sources[0].Coverage != 1 {
		t.Errorf("the traffic was sampled: %+v", report.Sources[0])
	}
}

func missesWhileSampled(t *testing.T) {
	load := smallCommands(40_000)
	s := newStrained(t, load)
	r := s.watch()
	finish := s.start(load)
	r.awaitCoverage("sampling", func(c float64) bool { return c < 1 })

	store, err := shop.Open(t.Context(), shop.Options{Addr: s.addr, Seed: 7})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	family := catalogue()
	family.TTL, family.Jitter = 5*time.Second, 10*time.Second
	if err := store.Run(t.Context(), shop.Browse{Pace: shop.Pace{Rate: 500, For: 3 * time.Second}, Family: family, Items: articles}); err != nil {
		t.Fatal(err)
	}
	report := r.pass(time.Second)
	finish()

	missed := store.Ledger().Reads(family.Pattern).Misses
	const ownMisses = 10 // of keys that expired while the key sample was asking about them
	own := s.stat("keyspace_misses") - float64(missed)
	if seen := patternTotal(report, family.Pattern).Misses; seen != missed || missed < 20 || own < 0 || own > ownMisses {
		t.Errorf("drover counts %d misses, the shop %d, and Redis %.0f", seen, missed, s.stat("keyspace_misses"))
	}
	if source := report.Sources[0]; !report.Estimated || source.Coverage <= 0 || source.Coverage >= 1 || source.MissCoverage != 1 {
		t.Errorf("want estimates from windows, and all misses; got %v and %+v", report.Estimated, source)
	}
	r.awaitCoverage("MONITOR to come back", func(c float64) bool { return c == 1 })
	r.wantIncidents()
}

func largeValues(t *testing.T) {
	load := strain.Load{Connections: 4, Pipeline: 1, Keys: 20, ValueSize: 300_000, Writes: 1, Rate: 100}
	s := newStrained(t, load)
	r := s.watch()
	finish := s.start(load)
	r.awaitCoverage("sampling", func(c float64) bool { return c < 1 })
	r.pass(time.Second)
	before := s.stat("total_net_output_bytes")
	r.pass(3 * time.Second)
	printed := (s.stat("total_net_output_bytes") - before) / float64(load.ValueSize)
	finish()
	if printed > 15 {
		t.Errorf("MONITOR printed %.0f of 300 values", printed)
	}
}

// The budget that an idle server has saved pays for 150 ms of printing, whatever is printed.
func TestJumpToSaturationEndsTheWindow(t *testing.T) {
	load := strain.Load{Connections: 8, Pipeline: 4, Keys: 100, ValueSize: 10_000, Writes: 1}
	s := newStrained(t, load)
	r := s.watch()
	r.pass(0)
	r.awaitCoverage("MONITOR to be on", func(c float64) bool { return c == 1 })
	finish := s.start(load)
	r.awaitCoverage("sampling", func(c float64) bool { return c < 1 })
	r.pass(0)
	finish()
	// The newest servers print a byte in 25 ns, and the rest is for what was under way.
	const limit = 10 << 20
	if printed := s.stat("total_net_output_bytes"); printed > limit || printed < 1<<20 {
		t.Errorf("Redis sent %.0f bytes, want from 1 to 10 MiB", printed)
	}
}
