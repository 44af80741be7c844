package app

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/config"
)

// liveSources returns what watches Redis as it runs: the servers, the capture, or both as one
// keyspace. With checkOnly nothing is opened, and the sources must not be run.
func (s Settings) liveSources(ctx context.Context, addrs []string, file *config.Config, checkOnly bool) (_ []collector.Source, release func(), _ error) {
	if err := s.checkCapture(); err != nil {
		return nil, nil, err
	}
	if s.CaptureInterface == "" {
		servers, err := s.servers(addrs, file, false)
		return servers, func() {}, err
	}

	var sources []collector.Source
	wire := &liveCapture{flaws: flaws{logger: s.Logger}}
	ports := s.CapturePorts
	if s.Redis.BesideCapture = true; len(addrs) > 0 {
		fleet, err := s.fleet(addrs, file, false)
		if err != nil {
			return nil, nil, err
		}
		servers := newBesideCapture(fleet, s.Logger)
		if len(ports) == 0 && !checkOnly {
			nodes, err := live.Discover(ctx, addrs, s.Redis)
			if err != nil {
				return nil, nil, err
			}
			ports = portsOf(nodes)
			servers.expectedPorts = ports
		}
		sources, wire.name = append(sources, servers), servers.name
	}
	if checkOnly {
		return sources, func() {}, nil
	}
	var err error
	if wire.Live, err = capture.NewLive(s.CaptureInterface, capture.Options{Ports: orDefaultPort(ports), NullMarkers: file.NullMarkers}); err != nil {
		return nil, nil, err
	}
	if wire.name == "" {
		wire.name = wire.Name()
	}
	s.Logger.Info("capturing packets", "interface", s.CaptureInterface, "ports", orDefaultPort(ports))
	return append(sources, wire), wire.Close, nil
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

// portsOf returns the ports that the nodes listen on.
func portsOf(nodes []*live.Source) (ports []uint16) {
	for _, node := range nodes {
		if port, ok := portOf(node.Name()); ok {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return orDefaultPort(slices.Compact(ports))
}

// portOf fails for a unix socket.
func portOf(node string) (uint16, bool) {
	_, text, _ := net.SplitHostPort(node)
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil
}

// liveCapture is an interface's packets as the traffic of one keyspace.
type liveCapture struct {
	*capture.Live
	name  string
	flaws flaws
}

func (c *liveCapture) keyspace() string { return c.name }

// Run implements collector.Source.
func (c *liveCapture) Run(ctx context.Context, sink collector.Sink) error {
	return c.Live.Run(ctx, func(b *collector.Batch) *collector.Batch {
		b.Keyspace = c.name
		c.flaws.observe(b)
		return sink(b)
	})
}

func orDefaultPort(ports []uint16) []uint16 {
	if len(ports) == 0 {
		return []uint16{capture.DefaultPort}
	}
	return ports
}
