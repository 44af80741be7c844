// Package live watches a running Redis: MONITOR and keyspace notifications on one connection,
// attached again whenever it is lost.
package live

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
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
	// set, at every attach. Without it nothing on the server is changed.
	EnableNotifications bool
	// NullMarkers are the values that mean "this does not exist"; see monitor.Options.
	NullMarkers []string
	// FailFast makes any failure of the first attach an error, not only a refusal.
	FailFast bool
	// Logger may be nil.
	Logger *slog.Logger
}

// timing holds the intervals that tests shorten.
type timing struct {
	answer    time.Duration // the wait for a connection, or for a reply while setting it up
	silence   time.Duration // the wait for any byte of the stream, heartbeats included
	heartbeat time.Duration
	recheck   time.Duration // between readings of the notification flags
	probeGap  time.Duration // the least time between two probes
}

// Source is one Redis server as a collector.Source.
type Source struct {
	opts   Options
	server *redis.Options
	log    *slog.Logger
	timing timing

	probes        chan collector.KeyRef
	probesRefused atomic.Bool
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
	return &Source{
		opts:   opts,
		server: server,
		log:    log.With("redis", server.Addr),
		probes: make(chan collector.KeyRef, maxWaitingProbes),
		timing: timing{
			answer: 3 * time.Second, silence: 3 * time.Second, heartbeat: 250 * time.Millisecond,
			recheck: 2 * time.Second, probeGap: 100 * time.Millisecond,
		},
	}, nil
}

// Name returns the server's host:port or socket path, with no credentials.
func (s *Source) Name() string { return s.server.Addr }

// Run watches the server until ctx ends, and then returns nil. It calls sink from one goroutine.
// It returns an error only before it has first attached: when the server refuses the login,
// MONITOR or PSUBSCRIBE and, with FailFast, on any failure.
func (s *Source) Run(ctx context.Context, sink collector.Sink) error {
	n := newNode(s, sink)
	backoff := minBackoff
	for {
		began := time.Now()
		err := n.watch(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // err only says that the connection was closed.
		}
		err = s.describe(err)
		if n.attaches == 0 && (s.opts.FailFast || isAccessError(err)) {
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

// jitter returns between half of d and d.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }
