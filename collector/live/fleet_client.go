package live

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// clientPool is the most connections that a client keeps to one node.
	clientPool    = 8
	clientTimeout = 2 * time.Second
)

var errNoPrimary = errors.New("no primary is known to be up")

type clientID struct {
	keyspace string
	db       uint32
}

// client is good for as long as the primaries stay the same.
type client struct {
	redis.UniversalClient
	primaries []string
}

// Client returns a client of a keyspace's primaries, which logs in as the watchers do. It does no
// I/O. The fleet closes the client after a failover and when Run ends, so ask again for each job.
func (f *Fleet) Client(keyspace string, db uint32) (redis.UniversalClient, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clients == nil {
		return nil, errors.New("the servers are no longer watched")
	}
	primaries, s := f.primaries(keyspace)
	isCluster := s != nil && s.mode == "cluster"
	switch {
	case len(primaries) == 0:
		return nil, errNoPrimary
	case !isCluster && len(primaries) > 1:
		return nil, errors.New("more than one node claims to be the primary")
	}
	id := clientID{keyspace, db}
	old, known := f.clients[id]
	if known && slices.Equal(old.primaries, primaries) {
		return old.UniversalClient, nil
	}
	if known {
		go func() { _ = old.Close() }() // closing may wait for a dead node
	}
	fresh := client{primaries: primaries}
	if isCluster {
		fresh.UniversalClient = clusterClient(s, primaries, db, f.opts)
	} else {
		fresh.UniversalClient = plainClient(f.members[primaries[0]].source, db)
	}
	f.clients[id] = fresh
	return fresh.UniversalClient, nil
}

// primaries names, in order, the nodes that are up and that neither say nor are said to be replicas.
// The seed is one that lists them, a cluster's if there is one.
func (f *Fleet) primaries(keyspace string) (names []string, from *seed) {
	for _, v := range f.views {
		for _, g := range v.groups {
			for _, n := range g.nodes {
				m, heard := f.members[n.name], f.heard[n.name]
				if m == nil || heard == nil || m.place.Load().Keyspace != keyspace || !heard.up || heard.Replica || n.primary != "" {
					continue
				}
				if names = append(names, n.name); from == nil || v.seed.mode == "cluster" {
					from = v.seed
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), from
}

func plainClient(source *Source, db uint32) *redis.Client {
	return redis.NewClient(&redis.Options{
		Network: source.server.Network, Addr: source.Name(), DB: int(db),
		Dialer:     func(ctx context.Context, _, _ string) (net.Conn, error) { return source.dialForClient(ctx) },
		MaxRetries: -1, // a script whose reply was lost may have run
		Protocol:   2, DisableIdentity: true, MaintNotificationsConfig: noMaintenance(),
		PoolSize: clientPool, MaxActiveConns: clientPool, DialerRetries: 1,
		ContextTimeoutEnabled: true, DialTimeout: clientTimeout, ReadTimeout: clientTimeout,
	})
}

func clusterClient(s *seed, primaries []string, db uint32, opts Options) *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: slices.Clone(primaries),
		NewClient: func(node *redis.Options) *redis.Client {
			node.DB = int(db) // a cluster has several from Valkey 9 on; any other refuses the SELECT
			return redis.NewClient(node)
		},
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
			source, err := s.sourceFor(addr, opts)
			if err != nil {
				return nil, err
			}
			return source.dialForClient(ctx)
		},
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: noMaintenance(), DisableRoutingPolicies: true,
		PoolSize: clientPool, MaxActiveConns: clientPool, DialerRetries: 1,
		ContextTimeoutEnabled: true, DialTimeout: clientTimeout, ReadTimeout: clientTimeout,
	})
}

func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// dialForClient returns a socket that is logged in, and that outlives ctx.
func (s *Source) dialForClient(ctx context.Context) (net.Conn, error) {
	c, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.release()
	if err := c.SetDeadline(time.Time{}); err != nil {
		c.close()
		return nil, err
	}
	return c.Conn, nil
}

func (f *Fleet) closeClients() {
	f.mu.Lock()
	clients := f.clients
	f.clients = nil
	f.mu.Unlock()
	for _, c := range clients {
		_ = c.Close() // nothing is buffered
	}
}
