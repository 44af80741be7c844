package acceptance

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/report"
)

// stampede deletes a key, misses it in ten rounds, and then fills it in ten more while its readers go on.
func (s *strained) stampede(key string, misses, fills int) {
	s.t.Helper()
	const rounds = 10
	ctx, pace := s.t.Context(), time.NewTicker(12*time.Millisecond)
	defer pace.Stop()
	s.client.Del(ctx, key)
	for round := range 2 * rounds {
		<-pace.C
		_, err := s.client.Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := 0; round >= rounds && i < fills/rounds; i++ {
				p.Set(ctx, key, "a page that took long to put together, and is the same for everyone who asks", time.Hour)
			}
			for range misses / rounds {
				p.Get(ctx, key)
			}
			return nil
		})
		if err != nil && !errors.Is(err, redis.Nil) {
			s.t.Fatal(err)
		}
	}
}

func stampedesWhileSampled(t *testing.T) {
	load := smallCommands(20_000)
	s := newStrained(t, load)
	r := s.watch()
	finish := s.start(load)
	r.awaitCoverage("sampling", func(c float64) bool { return c < 1 })
	r.pass(2 * time.Second)

	const misses = 150
	loads := map[string]int{"home:all": misses, "menu:all": 50, "cart:all": 0}
	for key, fills := range loads {
		s.stampede(key, misses, fills)
		if fills == 0 { // a lock at work
			s.client.Set(t.Context(), key, "loaded once", time.Hour)
		}
		r.pass(time.Second)
	}
	finish()
	got := r.pass(time.Second)

	for key, fills := range loads {
		i := slices.IndexFunc(got.Incidents, func(in report.Incident) bool { return in.Key == key })
		if (i >= 0) != (fills > 0) || len(got.Incidents) != 2 {
			t.Fatalf("%s was filled %d times, and the incidents are %+v", key, fills, got.Incidents)
		}
		if i >= 0 {
			wantNear(t, "loads of "+key, got.Incidents[i].OriginLoads, uint64(fills), 0.3)
		}
	}
	items := patternTotal(got, "item:*")
	if float64(got.Commands) > s.stat("total_commands_processed") || float64(items.Reads) > s.stat("keyspace_hits") {
		t.Errorf("drover has %d commands and %d reads, more than Redis counted", got.Commands, items.Reads)
	}
	wantNear(t, "reads", items.Reads, uint64(s.stat("keyspace_hits")), 0.3)
}
