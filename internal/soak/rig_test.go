//go:build soak

package soak

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
)

const (
	master   = "cache"
	articles = 1500
)

// rig is a shop on PostgreSQL and two Redis nodes under a Sentinel, with drover watching.
type rig struct {
	t *testing.T
	// nodes has the primary first.
	nodes    [2]*testenv.Node
	sentinel *testenv.Node
	// proxies are drover's ways to the servers, and front is the shop's way to the primary.
	proxies map[*testenv.Node]*testenv.Proxy
	front   *testenv.Proxy
	// redisClock is that of both nodes.
	redisClock wrongClock
	log        *relay

	shop             *shop.Shop
	catalogue, pages shop.Family
	drover           *strain.Drover
}

// wrongClock says how far from the truth a server's stamps are.
type wrongClock struct{ steady, once atomic.Int64 }

func (c *wrongClock) next() time.Duration { return time.Duration(c.steady.Load() + c.once.Swap(0)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startRig(t *testing.T) *rig {
	r := &rig{t: t, proxies: map[*testenv.Node]*testenv.Proxy{}}
	binary := filepath.Join(t.TempDir(), "drover")
	must(t, strain.Build(t.Context(), binary))
	r.startRedis()
	r.startDatabase()

	var err error
	r.drover, err = strain.Watch(t.Context(), binary, r.proxies[r.sentinel].Addr(), "--query-log", r.log.path)
	must(t, err)
	t.Cleanup(func() { r.drover.Stop() })
	r.log.start(t)
	r.startShop()
	return r
}

func (r *rig) startRedis() {
	var ports []string
	for i := range r.nodes {
		n := testenv.Standalone(r.t, "--notify-keyspace-events", "Emxe")
		r.nodes[i], r.proxies[n] = n, testenv.StartProxy(r.t, n.Addr(), testenv.ShiftStamps(r.redisClock.next))
		ports = append(ports, port(n.Addr())+"\r\n", port(r.proxies[n].Addr())+"\r\n")
	}
	r.nodes[1].Follow(r.nodes[0])
	r.sentinel = testenv.Sentinel(r.t)
	r.sentinel.Monitor(master, r.nodes[0])
	// It fails over only when told to, however slow the machine is.
	r.sentinel.Do("SENTINEL", "SET", master, "down-after-milliseconds", 600_000, "failover-timeout", 30_000)
	// To drover, it names the proxies in place of the nodes.
	r.proxies[r.sentinel] = testenv.StartProxy(r.t, r.sentinel.Addr(), strings.NewReplacer(ports...).Replace)
	r.front = testenv.StartProxy(r.t, r.nodes[0].Addr(), nil)
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func (r *rig) startDatabase() {
	db := testenv.Postgres(r.t, "log_min_duration_statement=0", "log_timezone=UTC")
	pool := db.Open(r.t)
	stocked := func(table string, latency time.Duration) shop.SQL {
		origin := shop.SQL{DB: pool, Driver: db.Driver, Table: table, Latency: latency}
		must(r.t, origin.Stock(r.t.Context(), articles))
		return origin
	}
	r.catalogue = shop.Family{Pattern: "article:*", Origin: stocked("articles", 0), TTL: time.Minute, Jitter: 2 * time.Minute}
	r.pages = shop.Family{Pattern: "page:*", Origin: stocked("pages", 400*time.Millisecond), TTL: time.Minute}
	r.log = newRelay(r.t, db.Log)
}

// startShop keeps healthy traffic going until the test ends.
func (r *rig) startShop() {
	var err error
	r.shop, err = shop.Open(r.t.Context(), shop.Options{Addr: r.front.Addr(), Hosts: 2, Seed: 7})
	must(r.t, err)
	var running sync.WaitGroup
	r.t.Cleanup(func() {
		running.Wait()
		_ = r.shop.Close()
	})
	for _, w := range []shop.Workload{
		shop.Browse{Pace: shop.Pace{Rate: 80, For: *length + time.Hour}, Family: r.catalogue, Items: articles},
		shop.Sessions{Pace: shop.Pace{Rate: 8, For: 10 * time.Second}, Users: 5}, // who log in again each time
	} {
		running.Go(func() {
			for r.t.Context().Err() == nil {
				if err := r.shop.Run(r.t.Context(), w); err != nil && r.t.Context().Err() == nil {
					r.t.Errorf("the healthy traffic has stopped: %v", err)
					return
				}
			}
		})
	}
}

// crashed reports whether drover's port is closed.
func (r *rig) crashed() bool {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.drover.Addr())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
