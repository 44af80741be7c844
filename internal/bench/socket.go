package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/bench/strain"
)

func benchSocket(ctx context.Context, ws *workspace) (targets []target, _ error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	for _, c := range []struct {
		name   string
		misses float64
		flags  []string
	}{{"GETs that hit", 0, nil}, {"GETs that miss, with notifications", 1, []string{withNotifications}}} {
		// Deep pipelines of small reads are the least work that Redis can do for a line.
		load := strain.Load{Connections: 4, Pipeline: 512, Keys: 100_000, ValueSize: 1, Misses: c.misses}
		var rates, nanos, redisNanos []float64
		var total flood
		for range ws.runs {
			f, err := watchFlood(ctx, ws, load, c.flags)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			rates, nanos = append(rates, float64(f.sent)/ws.span.Seconds()), append(nanos, float64(f.cpu)/float64(f.sent))
			redisNanos = append(redisNanos, f.redisSeconds*1e9/float64(f.sent))
			total.sent, total.seen, total.reconnects = total.sent+f.sent, total.seen+f.seen, total.reconnects+f.reconnects
		}
		fmt.Printf("  %s: %.0f lines a second, with %.0f ns of CPU a line in drover and %.0f in Redis\n",
			c.name, median(rates), median(nanos), median(redisNanos))
		share := median(nanos) / median(redisNanos) // unlike the rate, this holds on a machine with more cores
		targets = append(targets, target{
			fmt.Sprintf("%s: %d of %d commands seen, %d reconnects (all, and none)", c.name, total.seen, total.sent, total.reconnects),
			total.seen == total.sent && total.reconnects == 0,
		}, target{fmt.Sprintf("%s: drover takes %.2f of Redis's CPU time (at most 1)", c.name, share), share <= 1})
	}
	return targets, nil
}

// flood is what drover made of one run of a load.
type flood struct {
	sent, seen, reconnects uint64
	cpu                    time.Duration
	redisSeconds           float64
}

func watchFlood(ctx context.Context, ws *workspace, load strain.Load, flags []string) (f flood, _ error) {
	const untilReported = 1500 * time.Millisecond // a report is made once a second
	server, err := filledRedis(ctx, load)
	if err != nil {
		return f, err
	}
	defer server.Stop()
	drover, err := strain.Watch(ctx, ws.drover, server.Addr(), append(flags, "--redis.monitor-budget", "100%")...)
	if err != nil {
		return f, err
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: 2, DisableIdentity: true})
	defer client.Close()
	before, beforeErr := redisCPU(ctx, client)
	limited, stop := context.WithTimeout(ctx, ws.span)
	defer stop()
	result, loadErr := load.Run(limited, server.Addr())
	after, afterErr := redisCPU(ctx, client)
	time.Sleep(untilReported)
	report, err := drover.Report(ctx)
	drover.Stop()
	if err := errors.Join(beforeErr, loadErr, afterErr, err); err != nil {
		return f, err
	}
	return flood{
		sent: result.Commands, seen: report.Events, reconnects: report.Sources[0].Reconnects,
		cpu: drover.CPU(), redisSeconds: after - before,
	}, nil
}
