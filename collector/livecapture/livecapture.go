// Package livecapture watches one keyspace through the packets on an interface, and through its
// servers for what packets do not show.
package livecapture

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/internal/warn"
	"github.com/drover/drover/collector/live"
)

// Open starts to capture. The servers, if there are any, name the keyspace.
func Open(iface string, o capture.Options, servers *Servers, logger *slog.Logger) (collector.Source, error) {
	o.Ports = orDefaultPort(o.Ports)
	packets, err := capture.NewLive(iface, o)
	if err != nil {
		return nil, err
	}
	c := &source{packets: packets, keyspace: packets.Name(), warnings: warn.Once{Logger: logger}}
	if servers != nil {
		c.keyspace = servers.name
	}
	logger.Info("capturing packets", "interface", iface, "ports", o.Ports)
	return c, nil
}

// PortsOf returns the ports that the nodes listen on.
func PortsOf(nodes []*live.Source) (ports []uint16) {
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

// source is an interface's packets as the traffic of one keyspace.
type source struct {
	packets  *capture.Live
	keyspace string
	warnings warn.Once
}

func (c *source) Describe() collector.Description {
	return collector.Description{Nodes: []string{c.packets.Name()}, Keyspace: c.keyspace, Capture: true, Close: c.packets.Close}
}

func (c *source) Run(ctx context.Context, sink collector.Sink) error {
	return c.packets.Run(ctx, func(b *collector.Batch) *collector.Batch {
		b.Keyspace = c.keyspace
		c.warnings.Flaw(b)
		return sink(b)
	})
}

func orDefaultPort(ports []uint16) []uint16 {
	if len(ports) == 0 {
		return []uint16{capture.DefaultPort}
	}
	return ports
}
