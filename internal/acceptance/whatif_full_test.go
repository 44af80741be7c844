//go:build full

package acceptance

import (
	"fmt"
	"testing"
	"time"
)

func TestARealServerGivesTheLoadsOfOtherTTLs(t *testing.T) {
	for _, skew := range []float64{0, 1.1} {
		t.Run(fmt.Sprint("skew ", skew), func(t *testing.T) {
			t.Parallel()
			trial{policy: "noeviction", ttl: 2 * time.Second, keys: 5000, skew: skew, rounds: 1500}.checkTTLs(t)
		})
	}
}

func TestARealServerGivesTheMissRatiosUnderEachPolicy(t *testing.T) {
	for name, c := range map[string]trial{
		"lru":              {policy: "allkeys-lru", keys: 50000, skew: 1.1},
		"lru uniform":      {policy: "allkeys-lru", keys: 8000},
		"lfu":              {policy: "allkeys-lfu", keys: 50000, skew: 1.1},
		"random":           {policy: "allkeys-random", keys: 50000, skew: 1.1},
		"volatile-lru":     {policy: "volatile-lru", keys: 50000, skew: 1.1},
		"volatile-ttl":     {policy: "volatile-ttl", keys: 50000, skew: 1.1},
		"no notifications": {policy: "allkeys-lru", keys: 50000, skew: 1.1, plain: true},
		"warm":             {policy: "allkeys-lru", keys: 50000, skew: 1.1, unseen: 1000},
		"sampled":          {policy: "allkeys-lru", keys: 50000, skew: 1.1, budget: 0.003},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The TTL is long, so that a busy machine, on which the rounds run late, gives the same misses.
			c.maxMemory, c.ttl, c.rounds = 12<<20, time.Hour, 1500
			c.checkMemory(t)
		})
	}
}
