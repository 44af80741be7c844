// Package shop is a cache-aside application that counts its own origin loads. It drives the demo,
// the tests and the benchmarks.
//
// It is open-loop: requests arrive on schedule however slowly they are answered, as visitors do.
// A closed loop would ease off at the very moment that a stampede begins.
package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
)

const (
	defaultMaxInFlight = 10_000
	connsPerHost       = 8
	localCacheSize     = 10_000
	// redisTimeout is long because a request given up on would be missing from the ledger.
	redisTimeout = 30 * time.Second
)

// Options set up a Shop.
type Options struct {
	// Addr is the host:port of Redis.
	Addr     string
	Password string
	// Hosts is the number of application servers to play, 1 by default. Each connects from its own
	// loopback address where the system has several. Redis 7.0 accepts those only with a password
	// or without protected mode.
	Hosts int
	// MaxInFlight bounds the requests being served, 10,000 by default. Further ones are shed.
	MaxInFlight int
	// Seed fixes the arrival times, ids and TTLs.
	Seed uint64
}

// Stats counts requests. Those that are neither shed nor failed were served.
type Stats struct{ Requests, Shed, Failed uint64 }

// Shop serves workloads. Its methods may be called concurrently.
type Shop struct {
	hosts  []*host
	ledger *Ledger
	slots  chan struct{}
	seed   uint64

	streams, requests, shed, failed atomic.Uint64
}

// host is one application server.
type host struct {
	redis *redis.Client
	// flights are loads from the origin, and localFlights are reads that refill local.
	flights, localFlights singleflight.Group
	local                 *lru.Cache[string, localEntry]
	// refreshing holds the keys that are being refreshed in the background.
	refreshing sync.Map
}

// Open connects to Redis.
func Open(ctx context.Context, opts Options) (*Shop, error) {
	s := &Shop{
		ledger: newLedger(),
		slots:  make(chan struct{}, cmp.Or(opts.MaxInFlight, defaultMaxInFlight)),
		seed:   opts.Seed,
	}
	for i := range max(opts.Hosts, 1) {
		local, err := lru.New[string, localEntry](localCacheSize)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		dialer := net.Dialer{LocalAddr: sourceAddr(ctx, opts.Addr, i)}
		client := redis.NewClient(&redis.Options{
			Addr:            opts.Addr,
			Password:        opts.Password,
			Dialer:          dialer.DialContext,
			Protocol:        2,
			DisableIdentity: true,
			PoolSize:        connsPerHost,
			ReadTimeout:     redisTimeout,
			MaxRetries:      -1, // a repeated SET would look like a second load
		})
		s.hosts = append(s.hosts, &host{redis: client, local: local})
		if err := client.Ping(ctx).Err(); err != nil {
			return nil, errors.Join(fmt.Errorf("connect the shop to %s: %w", opts.Addr, err), s.Close())
		}
	}
	return s, nil
}

// sourceAddr returns the address that a host connects from, or nil to leave it to the system.
func sourceAddr(ctx context.Context, redisAddr string, host int) net.Addr {
	if name, _, _ := net.SplitHostPort(redisAddr); name != "127.0.0.1" {
		return nil
	}
	addr := &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+host%254))}
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", addr.String())
	if err != nil {
		return nil // macOS has only 127.0.0.1
	}
	_ = probe.Close()
	return addr
}

// Close drops the connections to Redis.
func (s *Shop) Close() error {
	var errs []error
	for _, h := range s.hosts {
		errs = append(errs, h.redis.Close())
	}
	return errors.Join(errs...)
}

// Ledger returns the shop's count of its origin loads.
func (s *Shop) Ledger() *Ledger { return s.ledger }

// Stats counts the requests so far.
func (s *Shop) Stats() Stats {
	return Stats{Requests: s.requests.Load(), Shed: s.shed.Load(), Failed: s.failed.Load()}
}

// Run plays the workloads side by side, and returns when their last request is answered or ctx
// ends. A request that fails is counted in Stats and is no error.
func (s *Shop) Run(ctx context.Context, workloads ...Workload) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range workloads {
		rng := rand.New(rand.NewPCG(s.seed, s.streams.Add(1)))
		group.Go(func() error { return w.play(ctx, s, rng) })
	}
	return group.Wait()
}

// Pace says how requests arrive: at random (Poisson) times, Rate a second on average.
type Pace struct {
	Rate float64
	// After delays the workload, with its warm-up.
	After time.Duration
	// For is how long requests arrive, from the end of the warm-up.
	For time.Duration
}

// visit is what one request has to work with.
type visit struct {
	*host
	ledger *Ledger
	// background runs work that the request does not wait for.
	background func(func() error)
	// luck is in [0, 1). It is drawn on arrival, so the order of answers cannot change it.
	luck float64
}

type handler func(context.Context, visit) error

// arrive spreads the requests that next makes over hosts, and waits for their answers.
func (s *Shop) arrive(ctx context.Context, pace Pace, rng *rand.Rand, hosts []*host, next func() handler) error {
	if pace.Rate <= 0 {
		return fmt.Errorf("a workload's rate must be positive, not %v", pace.Rate)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	background := func(work func() error) {
		serving.Go(func() {
			if err := work(); err != nil && ctx.Err() == nil {
				s.failed.Add(1)
			}
		})
	}
	start := time.Now()
	for due := time.Duration(0); due < pace.For; due += time.Duration(rng.ExpFloat64() / pace.Rate * float64(time.Second)) {
		if err := Sleep(ctx, due-time.Since(start)); err != nil {
			return err
		}
		handle := next()
		v := visit{host: hosts[rng.IntN(len(hosts))], ledger: s.ledger, background: background, luck: rng.Float64()}
		s.requests.Add(1)
		select {
		case s.slots <- struct{}{}:
			background(func() error {
				defer func() { <-s.slots }()
				return handle(ctx, v)
			})
		default:
			s.shed.Add(1)
		}
	}
	return nil
}
