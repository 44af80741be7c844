package livecapture

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
)

// startingFor is how long a second keyspace is a mistake in the flags, which stops drover. Later it
// comes of an outage or a failover, when drover is needed most.
const startingFor = 10 * time.Second

// Servers are those whose commands a capture shows. Packets name no keyspace, so the
// servers and the capture all go by the first address, whatever that turns out to be part of.
type Servers struct {
	fleet  *live.Fleet
	name   string
	logger *slog.Logger
	// ExpectedPorts are the capture's, if they were taken from the nodes.
	ExpectedPorts []uint16
	// actual is the fleet's own name for the keyspace, once a node is up.
	actual atomic.Pointer[string]

	// nodes holds the fleet's last word on each node.
	nodes          map[string]server
	warnedOfSecond bool
}

type server struct {
	keyspace string
	up       bool
}

// NewServers takes a fleet that was made with BesideCapture.
func NewServers(fleet *live.Fleet, logger *slog.Logger) *Servers {
	s := &Servers{fleet: fleet, name: fleet.Names()[0], logger: logger, nodes: map[string]server{}}
	s.actual.Store(&s.name)
	return s
}

// Describe implements collector.Source. No sample is taken, as MONITOR is off.
func (s *Servers) Describe() collector.Description {
	return collector.Description{Nodes: s.fleet.Names(), Addresses: s.fleet.Describe().Addresses, Keyspace: s.name, BesideCapture: true, Probe: s.probe}
}

// probe asks the node that holds the key, wherever the key was seen.
func (s *Servers) probe(key collector.KeyRef) bool {
	key.Node = s.fleet.Owner(*s.actual.Load(), key.Key)
	return s.fleet.Probe(key)
}

// Client returns a client of the one keyspace.
func (s *Servers) Client(_ string, db uint32) (redis.UniversalClient, error) {
	return s.fleet.Client(*s.actual.Load(), db)
}

// Run implements collector.Source.
func (s *Servers) Run(parent context.Context, sink collector.Sink) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	began := time.Now()
	err := s.fleet.Run(ctx, func(b *collector.Batch) *collector.Batch {
		if b.State != nil && !s.note(b) {
			return collector.Discard(b)
		}
		if first := *s.actual.Load(); b.Keyspace != first && s.nodes[b.Node].up {
			if err := SeparateError(first, b.Keyspace); time.Since(began) < startingFor {
				fail(err)
			} else if !s.warnedOfSecond {
				s.warnedOfSecond = true
				s.logger.Error("only the first server's expiries and evictions count", "err", err)
			}
			b.Events = b.Events[:0]
		}
		b.Keyspace = s.name
		return sink(b)
	})
	if err == nil && parent.Err() == nil {
		return context.Cause(ctx)
	}
	return err
}

// SeparateError says that two keyspaces cannot share a capture.
func SeparateError(one, other string) error {
	return fmt.Errorf("%s and %s hold separate keys, and one capture cannot keep them apart; "+
		"run a drover for each, with its own --redis.addr and --capture.port", one, other)
}

// note takes in a node's state, and reports whether it still means something under one name.
func (s *Servers) note(b *collector.Batch) bool {
	before, known := s.nodes[b.Node]
	if b.State.Gone {
		if known && before.keyspace != b.Keyspace {
			return false // it only takes leave of a keyspace that it has moved from
		}
		delete(s.nodes, b.Node)
		return true
	}
	s.nodes[b.Node] = server{b.Keyspace, b.State.Up}
	if !b.State.Up {
		return true
	}
	if !s.isUp(*s.actual.Load()) {
		s.actual.Store(new(b.Keyspace))
	}
	if port, ok := portOf(b.Node); ok && s.ExpectedPorts != nil && !slices.Contains(s.ExpectedPorts, port) {
		s.ExpectedPorts = append(slices.Clip(s.ExpectedPorts), port)
		s.logger.Warn("a node has turned up on a port that is not captured, so its commands go unseen; restart drover, or give every port with --capture.port", "redis", b.Node)
	}
	return true
}

func (s *Servers) isUp(keyspace string) bool {
	for _, node := range s.nodes {
		if node.keyspace == keyspace && node.up {
			return true
		}
	}
	return false
}
