package live

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Keyspace is a cluster, or a primary with its replicas, as it was when it was discovered.
type Keyspace struct {
	Name      string
	seed      *seed
	primaries []string
	opts      Options
}

// Keyspaces is Discover for those who want clients, and watch nothing.
func Keyspaces(ctx context.Context, addrs []string, opts Options) ([]Keyspace, error) {
	nodes, err := discover(ctx, addrs, opts)
	var keyspaces []Keyspace
	for _, n := range nodes {
		i := slices.IndexFunc(keyspaces, func(k Keyspace) bool { return k.Name == n.Keyspace })
		if i < 0 {
			i, keyspaces = len(keyspaces), append(keyspaces, Keyspace{Name: n.Keyspace, opts: opts})
		}
		if k := &keyspaces[i]; n.Shard == n.name {
			if k.primaries = append(k.primaries, n.name); k.seed == nil || n.seed.mode == "cluster" {
				k.seed = n.seed
			}
		}
	}
	return keyspaces, err
}

// Client returns a client like Fleet.Client's, which the caller closes. It does no I/O.
func (k Keyspace) Client(db uint32) (redis.UniversalClient, error) {
	switch {
	case k.seed == nil:
		return nil, errNoPrimary
	case k.seed.mode == "cluster":
		return clusterClient(k.seed, k.primaries, db, k.opts), nil
	}
	source, err := k.seed.sourceFor(k.primaries[0], k.opts)
	if err != nil {
		return nil, err
	}
	return plainClient(source, db), nil
}
