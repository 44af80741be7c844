package acceptance

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const fleetPatience = 20 * time.Second

// fleetRig is an exporter that watches every node behind some seeds.
type fleetRig struct {
	*app.Exporter
	t *testing.T
}

func watchFleet(t *testing.T, seeds ...string) fleetRig {
	t.Helper()
	log := &transcript{}
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	fleet, err := live.NewFleet(seeds, live.Options{EnableNotifications: true, Budget: 1, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	e, err := app.Start(ctx, app.Options{Sources: []collector.Source{fleet}, Logger: logger})
	t.Cleanup(stop)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if r := e.Report(); t.Failed() {
			t.Logf("drover's log:\n%s\nsources: %+v\nincidents: %+v\npatterns: %+v", log, r.Sources, r.Incidents, r.Patterns)
		}
		stop()
		if err := e.Wait(); err != nil {
			t.Errorf("the exporter stopped with: %v", err)
		}
		if strings.Contains(log.String(), password) {
			t.Error("the log holds the password")
		}
	})
	return fleetRig{e, t}
}

func (r fleetRig) await(what string, cond func(*report.Report) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, fleetPatience, what, func() bool { return cond(r.Report()) })
}

func asPrimary(n *testenv.Node) string          { return n.Addr() + " leads" }
func asReplica(n, primary *testenv.Node) string { return n.Addr() + " follows " + primary.Addr() }
func asDown(n *testenv.Node) string             { return n.Addr() + " is down" }

// awaitNodes waits until the sources are exactly those described.
func (r fleetRig) awaitNodes(want ...string) {
	r.t.Helper()
	began := time.Now()
	slices.Sort(want)
	r.await(strings.Join(want, ", "), func(snapshot *report.Report) bool {
		var got []string
		for _, s := range snapshot.Sources {
			switch {
			case !s.Up:
				got = append(got, s.Name+" is down")
			case s.Replica:
				got = append(got, s.Name+" follows "+s.Shard)
			case s.Shard == s.Name && s.SeesMisses:
				got = append(got, s.Name+" leads")
			default:
				return false
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
	r.t.Logf("%v until %v", time.Since(began).Round(time.Millisecond), want)
}

// settle waits until drover has passed the present.
func (r fleetRig) settle(more time.Duration) {
	r.t.Helper()
	target := time.Now().Add(more)
	r.await("drover to catch up", func(got *report.Report) bool { return got.End.After(target) })
}

func (r fleetRig) wantTraffic(prefix string, reads, writes uint64) {
	r.t.Helper()
	r.settle(300 * time.Millisecond)
	var gotReads, gotWrites uint64
	for _, p := range r.Report().Patterns {
		if strings.HasPrefix(p.Pattern, prefix) {
			gotReads, gotWrites = gotReads+p.Reads, gotWrites+p.Writes
		}
	}
	if gotReads != reads || gotWrites != writes {
		r.t.Errorf("%s: %d reads and %d writes, want %d and %d", prefix, gotReads, gotWrites, reads, writes)
	}
}

func (r fleetRig) awaitIncident(kind report.Kind) (found report.Incident) {
	r.t.Helper()
	r.await("an incident of kind "+string(kind), func(got *report.Report) bool {
		i := slices.IndexFunc(got.Incidents, func(i report.Incident) bool { return i.Kind == kind })
		if i >= 0 {
			found = got.Incidents[i]
		}
		return i >= 0
	})
	return found
}

func (r fleetRig) wantNoIncident() {
	r.t.Helper()
	r.settle(1500 * time.Millisecond)
	if incidents := r.Report().Incidents; len(incidents) > 0 {
		r.t.Errorf("want no incident, got %+v", incidents)
	}
}

func setKeys(n *testenv.Node, prefix string, count int) {
	for i := range count {
		n.Do("SET", fmt.Sprint(prefix, i), "v")
	}
}

// herd has callers all miss a key, and then all fill it.
func herd(t *testing.T, key string, callers int, nodes ...*testenv.Node) {
	for _, fill := range []bool{false, true} {
		for _, n := range nodes {
			for range callers {
				if fill {
					n.Do("SET", key, "v", "EX", 600)
				} else if n.Client.Get(t.Context(), key).Err() == nil {
					t.Fatalf("%s is there", key)
				}
			}
		}
	}
}

func TestTopology(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"cluster from one seed":       clusterFromOneSeed,
		"primary and replica as two":  primaryAndReplicaGiven,
		"separate servers stay apart": separateServers,
		"masters of a Sentinel":       sentinelMasters,
	})
}

func clusterFromOneSeed(t *testing.T) {
	login := []string{"--requirepass", password, "--masterauth", password}
	nodes := testenv.Cluster(t, 2, login...)
	low, high := nodes[0], nodes[1] // {b} is in a low slot, {a} in a high one
	replica := testenv.ClusterNode(t, login...)
	replica.Meet(nodes...)
	replica.Follow(high)
	r := watchFleet(t, "redis://:"+password+"@"+strings.Replace(low.Addr(), "127.0.0.1", "localhost", 1))
	r.awaitNodes(asPrimary(low), asPrimary(high), asReplica(replica, high))

	setKeys(high, "{a}:item:", 40)
	reader := replica.Client.Conn()
	defer reader.Close()
	reader.ReadOnly(t.Context())
	for range 7 {
		reader.Get(t.Context(), "{a}:item:1")
	}
	r.wantTraffic("{a}:item", 7, 40)

	const key = "{b}:front-page"
	herd(t, key, 60, low)
	in := r.awaitIncident(report.Stampede)
	if slot := int(low.Client.ClusterKeySlot(t.Context(), key).Val()); in.Node != low.Addr() || in.Slot == nil || *in.Slot != slot {
		t.Errorf("want node %s and slot %d, got %+v", low.Addr(), slot, in)
	}
	for _, key := range []string{"", "plain", "{}", "{}{a}", "a{b}{c}", "{{a}}", "a{b", "}a{b}", "\xff\x00{é}"} {
		if want := int(low.Client.ClusterKeySlot(t.Context(), key).Val()); collector.Slot(key) != want {
			t.Errorf("Slot(%q) = %d, want %d", key, collector.Slot(key), want)
		}
	}
	r.await("the busy shard to stand out", func(got *report.Report) bool {
		setKeys(high, "{a}:busy:", 10)
		s := got.Shards
		return len(s) == 2 && s[0].Name == high.Addr() && s[0].Skew > 1.5 && s[1].Skew < 0.5 && s[0].Keyspace == s[1].Keyspace
	})
}

func primaryAndReplicaGiven(t *testing.T) {
	primary, replica := testenv.Standalone(t), testenv.Standalone(t)
	replica.Follow(primary)
	r := watchFleet(t, replica.Addr(), primary.Addr(), strings.Replace(primary.Addr(), "127.0.0.1", "localhost", 1))
	r.awaitNodes(asPrimary(primary), asReplica(replica, primary))
	setKeys(primary, "item:", 40)
	replica.Client.Get(t.Context(), "item:1")
	r.wantTraffic("item", 1, 40)

	// Misses on the replica and fills on the primary are one story.
	for range 60 {
		replica.Client.Get(t.Context(), "front-page")
	}
	r.settle(0)
	for range 60 {
		primary.Do("SET", "front-page", "v")
	}
	if in := r.awaitIncident(report.Stampede); in.Key != "front-page" {
		t.Errorf("got %+v", in)
	}
}

func separateServers(t *testing.T) {
	a, b := testenv.Standalone(t), testenv.Standalone(t)
	r := watchFleet(t, a.Addr(), b.Addr())
	r.awaitNodes(asPrimary(a), asPrimary(b))
	herd(t, "front-page", 60, a, b)
	r.await("a stampede on each server, with its own loads", func(got *report.Report) bool {
		in := got.Incidents
		return len(in) == 2 && in[0].Node != in[1].Node && in[0].OriginLoads == 60 && in[1].OriginLoads == 60
	})
}

func sentinelMasters(t *testing.T) {
	login := []string{"--requirepass", password, "--masterauth", password}
	carts, replica, pages := testenv.Standalone(t, login...), testenv.Standalone(t, login...), testenv.Standalone(t, login...)
	replica.Follow(carts)
	sentinel := testenv.Sentinel(t, "--requirepass", "another")
	sentinel.Monitor("carts", carts)
	sentinel.Monitor("pages", pages)
	address := "redis://:another@" + sentinel.Addr() + "?password=" + password
	watchFleet(t, address).awaitNodes(asPrimary(carts), asReplica(replica, carts), asPrimary(pages))
	watchFleet(t, address+"&master_name=pages").awaitNodes(asPrimary(pages))
}
