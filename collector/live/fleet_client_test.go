package live

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
)

// awaitWrite writes a key through the fleet until it arrives on a node that is a primary.
func (w *fleetWatcher) awaitWrite(keyspace *testenv.Node, key string) (client redis.UniversalClient) {
	w.t.Helper()
	testenv.Eventually(w.t, patience, "a write of "+key, func() bool {
		var err error
		client, err = w.Client(keyspace.Addr(), 0)
		return err == nil && client.Set(w.t.Context(), key, "v", 0).Err() == nil
	})
	return client
}

func TestTheClientLogsInAndEndsWithTheRun(t *testing.T) {
	t.Parallel()
	server, file := testenv.Standalone(t, "--requirepass", "right"), filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("right\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var w *fleetWatcher
	var client redis.UniversalClient
	t.Run("while it runs", func(t *testing.T) {
		w = watchFleet(t, Options{Login: Credentials{PasswordFile: file}.Login}, server.Addr())
		client = w.awaitWrite(server, "k")
		if again, _ := w.Client(server.Addr(), 0); again != client {
			t.Error("the client is not kept")
		}
		other, err := w.Client(server.Addr(), 3)
		if err != nil || !errors.Is(other.Get(t.Context(), "k").Err(), redis.Nil) {
			t.Errorf("database 3 should lack the key: %v", err)
		}
		if _, err := w.Client("unknown", 0); !errors.Is(err, errNoPrimary) {
			t.Errorf("an unknown keyspace: %v", err)
		}
	})
	if _, err := w.Client(server.Addr(), 0); err == nil || !errors.Is(client.Ping(t.Context()).Err(), redis.ErrClosed) {
		t.Error("there is still a client after the run")
	}
}

func TestTheClientFollowsAFailover(t *testing.T) {
	t.Parallel()
	first, second := testenv.Standalone(t), testenv.Standalone(t)
	second.Follow(first)
	w := watchFleet(t, Options{}, first.Addr(), second.Addr())
	w.await("one keyspace", func() bool { return w.state(first, first).Up && w.state(first, second).Up })
	before := w.awaitWrite(first, "before")
	first.Do("FAILOVER")
	second.Await("role:master", "INFO", "replication")
	if w.awaitWrite(first, "after") == before || second.Do("GET", "after") != "v" {
		t.Error("the client was not replaced by one of the new primary")
	}
}

func TestTheClientOfAClusterReachesEveryPrimary(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 2, "--requirepass", "right")
	w := watchFleet(t, Options{}, "redis://:right@"+nodes[0].Addr())
	for i := range 20 {
		w.awaitWrite(nodes[0], fmt.Sprint("k", i))
	}
	for _, n := range nodes {
		if n.Client.DBSize(t.Context()).Val() == 0 {
			t.Errorf("%s got no key", n.Addr())
		}
	}
	other, err := w.Client(nodes[0].Addr(), 1)
	if err != nil || other.Set(t.Context(), "k0", "lost", 0).Err() == nil {
		t.Errorf("a write to a database that the cluster lacks should be refused: %v", err)
	}
}
