// Package live watches running Redis servers through MONITOR and keyspace notifications, within a
// budget and under a guard that keeps a stalled drover from harming them.
package live

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
	"github.com/drover/drover/collector/live/safety"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// Options say which server to watch, and how.
type Options struct {
	// Addr is host:port, or a redis://, rediss:// or unix:// URL that may hold a user and password.
	Addr string
	// EnableNotifications adds the keyspace notification flags that drover needs to those already
	// set, and takes back that for misses at the end. Without it nothing on the server is changed.
	EnableNotifications bool
	// NullMarkers are the values that mean "this does not exist"; see monitor.Options.
	NullMarkers []string
	// FailFast makes any failure of the first attach an error, not only a refusal.
	FailFast bool
	// Budget is the share of a core that MONITOR and the key sample may cost the node. It defaults to plan.DefaultBudget, and
	// from 1 on there is no limit. NoMonitor keeps MONITOR off altogether.
	Budget    float64
	NoMonitor bool
	// Unguarded allows MONITOR, and a subscription with no lease, where the guard would keep them off.
	Unguarded bool
	// PubSubLimit is the hard limit on a subscriber's output buffer, for a node that does not tell it.
	// It defaults to safety.DefaultLimit.
	PubSubLimit int64
	// HotKeys lets HOTKEYS rank the keys of a node that is watched without MONITOR.
	HotKeys bool
	// NoKeySample keeps drover from listing keys, and from asking for their sizes.
	NoKeySample bool
	// NoDiscovery keeps a Fleet to the addresses that it is given, which may not be Sentinels'.
	NoDiscovery bool
	// Passive is for a node whose traffic someone else reports. Nothing on it is watched or changed,
	// whatever the options above say: its batches hold only its state and the answers to probes.
	Passive bool
	// BesideCapture is for a node whose commands a capture shows. Only its expiries, evictions and
	// restarts are reported, and neither MONITOR nor HOTKEYS is ever sent.
	BesideCapture bool
	// Login, if set, completes the options of each new connection: its user, password and TLS.
	Login func(*redis.Options) error
	// Place, if set, says where the node belongs. It is called for every batch, from any goroutine.
	Place func() Placement
	// OnInfo, if set, gets what INFO says at every attach, and then about once a second.
	OnInfo func(Info)
	// Logger may be nil.
	Logger *slog.Logger
}

// Placement is a node's place among the others that are watched.
type Placement struct {
	// Keyspace names the server or cluster, and Shard the primary that the node is or follows.
	Keyspace, Shard string
	// clusterID is the least id among the nodes of its cluster.
	clusterID string
	// PrimaryWatched is true when a replica's writes are counted on its primary.
	PrimaryWatched bool
	// announcedShard is the primary's name in its cluster, where it was given under another.
	announcedShard string
}

// shardName is the same in each process that watches a node of the shard.
func (p Placement) shardName() string { return cmp.Or(p.announcedShard, p.Shard) }

// timing holds the intervals that tests shorten.
type timing struct {
	answer    time.Duration // the wait for a connection, or for a reply while setting it up
	silence   time.Duration // the wait for any byte of the stream, heartbeats included
	heartbeat time.Duration
	recheck   time.Duration // between readings of INFO and the notification flags
	probeGap  time.Duration // the least time between two probes
	courtesy  time.Duration // how long someone else has to read the results of their HOTKEYS run
}

// Source is one Redis server as a collector.Source.
type Source struct {
	sent sentCounts

	opts   Options
	server *redis.Options
	log    *slog.Logger
	timing timing
	// discovered is true for a node that the user did not name. No failure ends its Run.
	discovered bool

	probes        chan collector.KeyRef
	probesRefused atomic.Bool
	requests      chan collector.SampleRequest
	requestNews   chan struct{}
	// ranking is true while HOTKEYS gives results.
	ranking   atomic.Bool
	noHotKeys sync.Once
	ownMisses ownMisses
}

// New checks the address. It does not connect.
func New(opts Options) (*Source, error) {
	server, err := parseAddress(opts.Addr)
	if err != nil {
		return nil, err
	}
	log := opts.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	opts.Budget = cmp.Or(opts.Budget, plan.DefaultBudget)
	opts.PubSubLimit = cmp.Or(opts.PubSubLimit, safety.DefaultLimit)
	if opts.BesideCapture {
		opts.NoMonitor, opts.HotKeys = true, false
	}
	return &Source{
		requests:    make(chan collector.SampleRequest, plan.MaxSampleRequests),
		requestNews: make(chan struct{}, 1),
		opts:        opts,
		server:      server,
		log:         log.With("redis", server.Addr),
		probes:      make(chan collector.KeyRef, maxWaitingProbes),
		timing: timing{
			answer: 3 * time.Second, silence: 2 * time.Second, heartbeat: 250 * time.Millisecond,
			recheck: time.Second, probeGap: 100 * time.Millisecond, courtesy: time.Minute,
		},
	}, nil
}

// Name returns the server's host:port or socket path, with no credentials.
func (s *Source) Name() string { return s.server.Addr }

// Describe implements collector.Source.
func (s *Source) Describe() collector.Description {
	return collector.Description{Nodes: []string{s.Name()}, Probe: s.Probe, RequestSample: s.RequestSample}
}

// Run watches the server until ctx ends, and then returns nil. It calls sink one call at a time.
// It returns an error only before it has first attached: when the server refuses the login,
// or both MONITOR and PSUBSCRIBE and, with FailFast, on any failure.
func (s *Source) Run(ctx context.Context, sink collector.Sink) error {
	n := newNode(s, sink)
	defer n.takeBackMisses(context.WithoutCancel(ctx))
	backoff := minBackoff
	for {
		began := time.Now()
		err := n.watch(ctx)
		if ctx.Err() != nil {
			return nil // err only says that the connection was closed
		}
		if errors.Is(err, errChanged) {
			if time.Since(began) > maxBackoff {
				backoff = minBackoff
			} else if pause(ctx, backoff) {
				backoff = min(2*backoff, maxBackoff)
			}
			continue
		}
		if n.attaches > 0 {
			err = outageError{err}
		}
		err = s.describe(err)
		if n.attaches == 0 && !s.discovered && (s.opts.FailFast || isAccessError(err)) {
			return err
		}
		// A connection that drops at once, as at the buffer limit, must not be retried at full speed.
		if n.state.Up && time.Since(began) > maxBackoff {
			backoff = minBackoff
		}
		n.down(err)
		if !pause(ctx, jitter(backoff)) {
			return nil
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// RequestSample asks for a MONITOR window, if the node is sampled and the budget allows. It never blocks, and
// any goroutine may call it.
func (s *Source) RequestSample(request collector.SampleRequest) {
	if request.Node != s.Name() {
		return
	}
	select {
	case s.requests <- request:
	default:
	}
	signal(s.requestNews)
}

func (s *Source) connectOptions() (*redis.Options, error) {
	server := *s.server
	if s.opts.Login == nil {
		return &server, nil
	}
	err := s.opts.Login(&server)
	if isPlainURL(s.opts.Addr) {
		server.TLSConfig = nil
	}
	return &server, err
}

// port is that of the node, or Redis's usual one for a socket.
func (s *Source) port() string {
	_, port, _ := net.SplitHostPort(s.Name())
	return cmp.Or(port, "6379")
}

func (s *Source) place() Placement {
	if s.opts.Place == nil {
		return Placement{Keyspace: s.Name(), Shard: s.Name()}
	}
	return s.opts.Place()
}

func (s *Source) tell(info Info) {
	if s.opts.OnInfo != nil {
		s.opts.OnInfo(info)
	}
}

// jitter returns between half of d and d.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }
