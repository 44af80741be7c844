package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/bench/trace"
)

const (
	maxPerPacket     = time.Microsecond
	capturedCommands = 1_000_000
	manyConnections  = 10_000
)

func benchCapture(ctx context.Context, ws *workspace) ([]target, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	perPacket, _, err := analyzePackets(ctx, ws, 50)
	if err != nil {
		return nil, err
	}
	_, rss, err := analyzePackets(ctx, ws, manyConnections)
	if err != nil {
		return nil, err
	}
	for _, depth := range []int{1, 16} {
		load := smallValues()
		load.Pipeline = depth
		fmt.Printf("  live, pipeline %d\n", depth)
		if err := compareSources(ctx, ws, load); err != nil {
			return nil, err
		}
	}
	return []target{
		{fmt.Sprintf("CPU time is %v a packet (at most %v)", perPacket, maxPerPacket), perPacket <= maxPerPacket},
		{fmt.Sprintf("peak RSS with %d connections is %.1f MiB (at most %d)", manyConnections, float64(rss)/mebibyte, maxAnalyzeRSS/mebibyte), rss <= maxAnalyzeRSS},
	}, nil
}

// analyzePackets counts only the packets that carry a request or a reply.
func analyzePackets(ctx context.Context, ws *workspace, connections int) (perPacket time.Duration, rss int64, _ error) {
	path := filepath.Join(filepath.Dir(ws.standard), "standard.pcap")
	f, err := os.Create(path)
	if err != nil {
		return 0, 0, err
	}
	if err := errors.Join(trace.Packets{Commands: capturedCommands, Connections: connections}.Write(f), f.Close()); err != nil {
		return 0, 0, err
	}
	var drover samples
	for range ws.runs {
		report, err := drover.measure(ctx, ws.drover, "analyze", "--format", "json", path)
		if err != nil {
			return 0, 0, err
		}
		if err := checkAllRead(report, capturedCommands); err != nil {
			return 0, 0, err
		}
	}
	inherited, err := inheritedRSS(ctx)
	perPacket = drover.medianCPU() / (2 * capturedCommands)
	fmt.Printf("  %d packets on %d connections: %s; %v a packet\n", 2*capturedCommands, connections, drover.describe(inherited), perPacket)
	return perPacket, drover.peakRSS, err
}

// watching is one way to watch a server, and what it cost in each run.
type watching struct {
	name  string
	flags []string
	costs
	ratios           []float64
	packets, dropped uint64
}

// compareSources takes turns between an unwatched server and each way to watch it.
func compareSources(ctx context.Context, ws *workspace, load strain.Load) error {
	server, err := filledRedis(ctx, load)
	if err != nil {
		return err
	}
	defer server.Stop()
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: 2, DisableIdentity: true})
	defer client.Close()
	_, port, _ := net.SplitHostPort(server.Addr())

	var unwatched costs
	ways := []*watching{
		{name: "capture", flags: []string{"--capture.interface", "lo", "--capture.port", port}},
		{name: "MONITOR, default budget", flags: []string{"--redis.addr", server.Addr(), withNotifications}},
		{name: "MONITOR, always on", flags: []string{"--redis.addr", server.Addr(), withNotifications, "--redis.monitor-budget", "100%"}},
	}
	for run := range ws.runs {
		if err := client.ConfigSet(ctx, "notify-keyspace-events", "").Err(); err != nil {
			return err
		}
		if err := unwatched.measure(ctx, client, load, ws.span); err != nil {
			return err
		}
		for _, w := range ways {
			if err := w.watch(ctx, ws, client, load); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			w.ratios = append(w.ratios, w.micros[run]/unwatched.micros[run])
		}
	}
	fmt.Printf("    %-24s %s\n", "unwatched", &unwatched)
	for _, w := range ways {
		fmt.Printf("    %-24s %s; ratio %.3f\n", w.name, &w.costs, median(w.ratios))
	}
	capture := ways[0]
	if capture.packets == 0 {
		return errors.New("the capture saw no packet")
	}
	fmt.Printf("    the kernel dropped %d packets and drover read %d: %.3f%% lost\n",
		capture.dropped, capture.packets, 100*float64(capture.dropped)/float64(capture.packets+capture.dropped))
	return nil
}

func (w *watching) watch(ctx context.Context, ws *workspace, client *redis.Client, load strain.Load) error {
	const untilReported = 1500 * time.Millisecond // a source tells its counts once a second
	drover, err := strain.Run(ctx, ws.drover, w.flags...)
	if err != nil {
		return err
	}
	defer drover.Stop()
	if err := w.measure(ctx, client, load, ws.span); err != nil {
		return err
	}
	time.Sleep(untilReported)
	report, err := drover.Report(ctx)
	if err != nil {
		return err
	}
	for _, source := range report.Sources {
		w.packets, w.dropped = w.packets+source.Packets, w.dropped+source.PacketsDropped
	}
	return nil
}
