//go:build valkey

package live

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func TestAClusterWithSeveralDatabases(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 2, "--"+clusterDatabases, "4", "--"+notifySetting, "Emxe")
	const key = "b" // in the first node's slots
	fleet := watchFleet(t, Options{}, nodes[0].Addr())
	fleet.awaitWrite(nodes[0], "a")
	fleet.awaitWrite(nodes[0], "c")
	client, err := fleet.Client(nodes[0].Addr(), 3)
	if err != nil {
		t.Fatal(err)
	}
	w := watch(t, Options{Addr: nodes[0].Addr()})
	w.after(0)
	must(t, client.Exists(t.Context(), key))
	must(t, client.Set(t.Context(), key, "v", time.Hour))
	must(t, client.Get(t.Context(), key))
	if nodes[0].Client.Exists(t.Context(), key).Val() != 0 || client.Exists(t.Context(), "a").Val() != 0 {
		t.Error("the client of database 3 uses database 0")
	}
	w.after(0)
	w.source.Probe(collector.KeyRef{DB: 3, Key: key})
	var outcomes []collector.Outcome
	for _, e := range w.await("the TTL", func(s seen) bool { return s.count(collector.OpTTL) > 0 }).events {
		if e.DB == 3 && e.key == key {
			outcomes = append(outcomes, e.Outcome)
		}
	}
	if want := []collector.Outcome{collector.Miss, collector.Unknown, collector.Hit, collector.Hit}; !slices.Equal(outcomes, want) {
		t.Errorf("outcomes %v, want %v", outcomes, want)
	}

	nodes[0].Do("ACL", "SETUSER", "default", "-select")
	if e := newSource(t, Options{Addr: nodes[0].Addr()}).Examine(t.Context()); !e.Refuses("SELECT") {
		t.Errorf("the lack of SELECT goes unnoticed: %+v", e.Permissions)
	}
}
