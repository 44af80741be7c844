//go:build soak

package soak

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// avalancheWindow is how long after a loss the reloads are put down to it.
const avalancheWindow = 15 * time.Second

// upset is something that goes wrong around drover.
type upset struct {
	name  string
	cause func() error
	// empties is true if the cache is lost, which may be an avalanche.
	empties bool
}

func (s *soak) allUpsets() []upset {
	return []upset{
		{name: "stalled scrapers", cause: s.stallScrapers},
		{name: "clocks an hour ahead", cause: func() error { return s.setClocks(time.Hour) }},
		{name: "clocks an hour behind", cause: func() error { return s.setClocks(-time.Hour) }},
		{name: "clocks set right, and a wild time", cause: s.wildTime},
		{name: "restart", cause: s.restart, empties: true},
		{name: "log renamed", cause: s.log.rename},
		{name: "failover", cause: s.failOver},
		{name: "dropped connections", cause: s.dropConnections},
		{name: "log copied and truncated", cause: s.log.copyTruncate},
	}
}

func (s *soak) upset(u upset) {
	s.upsets++
	if err := u.cause(); err != nil {
		s.failf("the upset itself failed: %v", err)
	}
	if u.empties {
		s.sleep(avalancheWindow)
	}
	s.settle(verdictLag)
	s.caused += len(s.claim(func(in report.Incident) bool { return u.empties && in.Kind == report.Avalanche }))
}

// stallScrapers connects one that says nothing, and one that asks for more than the sockets hold
// and never reads. Neither hangs up before the soak ends.
func (s *soak) stallScrapers() error {
	for _, requests := range []int{0, 300} {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.drover.Addr())
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetWriteDeadline(time.Now().Add(patience))
		if _, err := io.WriteString(conn, strings.Repeat("GET /metrics HTTP/1.1\r\nHost: drover\r\n\r\n", requests)); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) setClocks(skew time.Duration) error {
	s.redisClock.steady.Store(int64(skew))
	s.log.clock.steady.Store(int64(skew))
	return nil
}

// wildTime puts one stamp of each server twenty years off: ahead in one round, and back in the next.
func (s *soak) wildTime() error {
	wild := 20 * 365 * 24 * time.Hour
	if s.upsets%2 == 1 {
		wild = -wild
	}
	err := s.setClocks(0)
	s.sleep(2 * time.Second)
	s.redisClock.once.Store(int64(wild))
	s.log.clock.once.Store(int64(wild))
	return err
}

func (s *soak) dropConnections() error {
	for node, proxy := range s.proxies {
		proxy.Reset(node.Addr())
	}
	return nil
}

func (s *soak) restart() error {
	err := s.nodes[0].Restart(s.t.Context())
	s.follow()
	return err
}

// failOver kills the primary, has the Sentinel promote the replica, and brings the old one back as a replica.
func (s *soak) failOver() error {
	ctx, old, heir := s.t.Context(), s.nodes[0], s.nodes[1]
	old.Stop()
	if s.await("the Sentinel to fail over", func() error {
		addr, err := s.sentinel.Client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", master).StringSlice()
		if err != nil || addr[1] == port(heir.Addr()) {
			return err
		}
		return errors.Join(fmt.Errorf("it names %v", addr), s.sentinel.Client.Do(ctx, "SENTINEL", "FAILOVER", master).Err())
	}) {
		s.nodes = [2]*testenv.Node{heir, old}
		s.front.Reset(heir.Addr())
	}
	err := old.Restart(ctx)
	s.follow()
	return err
}

// follow returns once the second node is in step with the first.
func (s *soak) follow() {
	ctx, primary, replica := s.t.Context(), s.nodes[0], s.nodes[1]
	s.await("the replica to be in step", func() error {
		if err := replica.Client.Do(ctx, "REPLICAOF", "127.0.0.1", port(primary.Addr())).Err(); err != nil {
			return err
		}
		if info, err := primary.Client.Info(ctx, "replication").Result(); !strings.Contains(info, "state=online") {
			return errors.Join(err, errors.New("the primary has no replica online"))
		}
		return nil
	})
}
