// Package demo holds what drover demo plays: a round of the shop with one incident of each kind,
// a TTL that is too short, and a recording of that round.
package demo

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/redisserver"
	"github.com/drover/drover/internal/shop"
)

const (
	roundLength = time.Minute
	products    = 1000

	bestSellers, bestSellerRate = "home-best-sellers", 400
)

// act is a piece of trouble, and the words that announce it.
type act struct {
	at       time.Duration
	text     string
	workload shop.Workload
}

func catalogue() shop.Family {
	return shop.Family{
		Pattern: "product:*", TTL: 40 * time.Second, Jitter: 40 * time.Second,
		Origin: shop.Memory{Latency: 2 * time.Millisecond, Has: shop.UpTo(products)},
	}
}

func display() shop.Family {
	return shop.Family{Pattern: "display:*", Origin: shop.Memory{Latency: 200 * time.Millisecond}, TTL: 4 * time.Second}
}

func acts() []act {
	const stampede, hotKey, scan, wave = 1 * time.Second, 8 * time.Second, 13 * time.Second, 19 * time.Second
	quick := shop.Memory{Latency: 5 * time.Millisecond}
	return []act{
		{0, "All day, reviews take 60 ms to load and are cached for only 5 s. That is no incident.", shop.Browse{
			Pace:   shop.Pace{Rate: 25, For: roundLength},
			Family: shop.Family{Pattern: "reviews:*", Origin: shop.Memory{Latency: 60 * time.Millisecond}, TTL: 5 * time.Second},
			Items:  100, NoWarmUp: true,
		}},
		{stampede, "The best sellers are read 400 times a second, take 200 ms to load, and expire in 4 s.", shop.OneKey{
			Pace:   shop.Pace{Rate: bestSellerRate, After: stampede, For: 6 * time.Second},
			Family: display(), ID: bestSellers,
		}},
		{hotKey, "A flash sale sends 1,600 reads a second to one key.", shop.OneKey{
			Pace:   shop.Pace{Rate: 1600, After: hotKey, For: 5 * time.Second},
			Family: shop.Family{Pattern: "promo:*", Origin: quick, TTL: time.Hour}, ID: "flash-sale",
		}},
		{scan, "A crawler asks for 100 products a second that do not exist.", shop.Scan{
			Pace: shop.Pace{Rate: 100, After: scan, For: 6 * time.Second}, Family: catalogue(), From: 900_000,
		}},
		{wave, "A job caches 600 prices at once, all with a TTL of 4 s.", shop.Batch{
			Pace:   shop.Pace{Rate: 500, After: wave, For: 6 * time.Second},
			Family: shop.Family{Pattern: "price:*", Origin: quick, TTL: 4 * time.Second}, Items: 600,
		}},
		{36 * time.Second, "Only ordinary traffic now. It all happens again each minute.", nil},
	}
}

// Narrate announces each act of a round that starts now, and returns after the last.
func Narrate(ctx context.Context, say func(text string)) error {
	start := time.Now()
	for _, a := range acts() {
		if err := shop.Sleep(ctx, a.at-time.Since(start)); err != nil {
			return err
		}
		say(a.text)
	}
	return nil
}

// Stage is the shop on a Redis of its own.
type Stage struct {
	server   *redisserver.Server
	shop     *shop.Shop
	endpoint *shop.Endpoint
}

// NewStage starts a private Redis. Without redis-server on PATH, the error wraps exec.ErrNotFound.
func NewStage(ctx context.Context) (*Stage, error) {
	// The server listens on loopback only, but protected mode would turn away 127.0.0.2 and up.
	server, err := redisserver.Start(ctx, redisserver.Options{
		Args: []string{"--notify-keyspace-events", "Emxe", "--protected-mode", "no"},
	})
	if err != nil {
		return nil, err
	}
	s, err := shop.Open(ctx, shop.Options{Addr: server.Addr(), Hosts: 6, Seed: 1})
	if err != nil {
		server.Stop()
		return nil, err
	}
	endpoint, err := s.Serve(ctx, twin())
	if err != nil {
		server.Stop()
		return nil, errors.Join(err, s.Close())
	}
	return &Stage{server: server, shop: s, endpoint: endpoint}, nil
}

// Addr returns the host:port of the private Redis.
func (s *Stage) Addr() string { return s.server.Addr() }

// Round plays one round on the private Redis.
func (s *Stage) Round(ctx context.Context) error { return Round(ctx, s.shop) }

// Round plays healthy traffic for a minute, and each act on top of it.
func Round(ctx context.Context, s *shop.Shop) error {
	workloads := []shop.Workload{
		shop.Browse{Pace: shop.Pace{Rate: 100, For: roundLength}, Family: catalogue(), Items: products},
		shop.Sessions{Pace: shop.Pace{Rate: 15, For: roundLength}, Users: 20},
	}
	for _, a := range acts() {
		if a.workload != nil {
			workloads = append(workloads, a.workload)
		}
	}
	return s.Run(ctx, workloads...)
}

// Close stops the shop and its Redis.
func (s *Stage) Close() {
	_ = errors.Join(s.endpoint.Close(), s.shop.Close()) // the server goes next, whatever became of the connections
	s.server.Stop()
}
