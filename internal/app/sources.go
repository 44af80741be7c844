package app

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/collector/livecapture"
	"github.com/drover/drover/collector/replay"
	"github.com/drover/drover/internal/config"
)

const notYetConnected = "not connected yet"

// redisSources returns what watches Redis as it runs: the servers, the capture, or both as one keyspace.
// With servers there is a client of them. With checkOnly nothing is opened, and the sources must not be run.
func (s Settings) redisSources(ctx context.Context, addrs []string, file *config.Config, checkOnly bool) (sources []collector.Source, client RedisClient, _ error) {
	if err := s.checkCapture(); err != nil {
		return nil, nil, err
	}
	var servers *livecapture.Servers
	ports := s.CapturePorts
	if s.Redis.BesideCapture = s.CaptureInterface != ""; len(addrs) > 0 {
		options := s.Redis
		options.NullMarkers, options.Logger = file.NullMarkers, s.Logger
		fleet, err := live.NewFleet(addrs, options)
		if err != nil {
			return nil, nil, err
		}
		if s.CaptureInterface == "" {
			return []collector.Source{fleet}, fleet.Client, nil
		}
		servers = livecapture.NewServers(fleet, s.Logger)
		if sources, client = append(sources, servers), servers.Client; len(ports) == 0 && !checkOnly {
			nodes, err := live.Discover(ctx, addrs, s.Redis)
			if err != nil {
				return nil, nil, err
			}
			ports = livecapture.PortsOf(nodes)
			servers.ExpectedPorts = ports
		}
	}
	if s.CaptureInterface == "" || checkOnly {
		return sources, client, nil
	}
	packets, err := livecapture.Open(s.CaptureInterface, capture.Options{Ports: ports, NullMarkers: file.NullMarkers}, servers, s.Logger)
	if err != nil {
		return nil, nil, err
	}
	return append(sources, packets), client, nil
}

func (s Settings) checkCapture() error {
	switch {
	case s.CaptureInterface == "":
		return nil
	case s.Redis.Passive:
		return errors.New("--capture.interface cannot be used beside --kafka.events-topic, whose forwarders do the watching; give it to drover forward, or leave out the topic")
	case s.Redis.HotKeys:
		return errors.New("--redis.hotkeys adds nothing to --capture.interface, which sees every read; leave it out")
	}
	return nil
}

// recordings returns the files, with the logs beside them.
func (s Settings) recordings(ctx context.Context, paths []string, file *config.Config) (*replay.Replay, error) {
	r := &replay.Replay{Paths: paths, Logs: s.Logs, Ports: s.CapturePorts, NullMarkers: file.NullMarkers, Logger: s.Logger}
	return r, r.Survey(ctx)
}

// announcements returns a batch for each node that the sources know of, which shows it as down.
func announcements(sources []collector.Source) (batches []*collector.Batch) {
	for _, source := range sources {
		d := source.Describe()
		for _, name := range d.Nodes {
			state := &collector.SourceState{Live: true, Problem: notYetConnected, Capture: d.Capture, BesideCapture: d.BesideCapture}
			batches = append(batches, &collector.Batch{Node: name, Keyspace: cmp.Or(d.Keyspace, name), State: state})
		}
	}
	return batches
}

// startSources runs live sources into a queue, which is closed when all have ended, one has failed
// or ctx is cancelled. wait then says why.
func startSources(ctx context.Context, sources []collector.Source) (q *queue, wait func() error) {
	q = newQueue(queueBatches)
	group, ctx := errgroup.WithContext(ctx)
	for _, source := range sources {
		sink := q.put
		if source.Describe().CanWait {
			sink = q.putBlocking
		}
		group.Go(func() error {
			if err := source.Run(ctx, sink); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		})
	}
	go func() {
		_ = group.Wait() // wait returns it
		close(q.filled)
	}()
	return q, group.Wait
}
