package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/redisserver"
)

const (
	costGoal          = 1.15
	withNotifications = "--redis.enable-notifications"
)

func saturating(keys, valueSize int, misses float64) strain.Load {
	return strain.Load{Connections: 50, Pipeline: 16, Keys: keys, ValueSize: valueSize, Writes: 0.1, Misses: misses}
}

func smallValues() strain.Load { return saturating(100_000, 100, 0.05) }

func benchCost(ctx context.Context, ws *workspace) ([]target, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	var targets []target
	for _, c := range []struct {
		name    string
		load    strain.Load
		hasGoal bool
	}{
		{"values of 100 B", smallValues(), true},
		{"values of 10 KB", saturating(10_000, 10_000, 0.05), true},
		{"every read misses", saturating(100_000, 100, 1), false},
	} {
		fmt.Printf("  %s\n", c.name)
		ratio, err := compareCost(ctx, ws, c.load)
		if err != nil {
			return nil, err
		}
		if c.hasGoal {
			text := fmt.Sprintf("%s: at most %v times the unwatched CPU per command (%.3f)", c.name, costGoal, ratio)
			targets = append(targets, target{text, ratio <= costGoal})
		}
	}
	return targets, nil
}

// compareCost takes turns between an unwatched and a watched server, and returns the median ratio
// of their CPU per command.
func compareCost(ctx context.Context, ws *workspace, load strain.Load) (float64, error) {
	server, err := filledRedis(ctx, load)
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: 2, DisableIdentity: true})
	defer client.Close()

	var unwatched, watched costs
	var ratios []float64
	for run := range ws.runs {
		if err := client.ConfigSet(ctx, "notify-keyspace-events", "").Err(); err != nil {
			return 0, err
		}
		if err := unwatched.measure(ctx, client, load, ws.span); err != nil {
			return 0, err
		}
		drover, err := strain.Watch(ctx, ws.drover, server.Addr(), withNotifications)
		if err != nil {
			return 0, err
		}
		err = watched.measure(ctx, client, load, ws.span)
		if drover.Stop(); err != nil {
			return 0, err
		}
		ratios = append(ratios, watched.micros[run]/unwatched.micros[run])
	}
	fmt.Printf("    unwatched  %s\n    drover     %s\n    ratio      %.3f (%.3f to %.3f)\n",
		&unwatched, &watched, median(ratios), slices.Min(ratios), slices.Max(ratios))
	return median(ratios), nil
}

func filledRedis(ctx context.Context, load strain.Load) (*redisserver.Server, error) {
	server, err := redisserver.Start(ctx, redisserver.Options{})
	if err != nil {
		return nil, err
	}
	if err := load.Fill(ctx, server.Addr()); err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}

func redisCPU(ctx context.Context, client *redis.Client) (seconds float64, _ error) {
	stats, err := strain.Stats(ctx, client)
	return stats["used_cpu_sys"] + stats["used_cpu_user"], err
}

// costs holds, for each run, Redis's CPU per command, its share of a core, and the p99 latency.
type costs struct{ micros, busy, p99Millis []float64 }

func (c *costs) measure(ctx context.Context, client *redis.Client, load strain.Load, span time.Duration) error {
	runFor := func(d time.Duration) (result strain.Result, cpu float64, err error) {
		limited, stop := context.WithTimeout(ctx, d)
		defer stop()
		if result, err = load.Run(limited, client.Options().Addr); err != nil {
			return result, 0, err
		}
		cpu, err = redisCPU(ctx, client)
		return result, cpu, err
	}
	// The warm-up uses up the budget that drover starts with, which is spent once and not per second.
	_, before, err := runFor(time.Second)
	if err != nil {
		return err
	}
	result, after, err := runFor(span)
	c.micros = append(c.micros, (after-before)*1e6/float64(result.Commands))
	c.busy = append(c.busy, (after-before)/span.Seconds())
	c.p99Millis = append(c.p99Millis, result.P99.Seconds()*1e3)
	return err
}

func (c *costs) String() string {
	return fmt.Sprintf("%.3f µs a command, p99 %.2f ms, Redis %.0f%% busy", median(c.micros), median(c.p99Millis), 100*median(c.busy))
}
