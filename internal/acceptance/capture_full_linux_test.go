//go:build full

package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// One run of the shop is watched in four ways at once.
func TestCaptureFindsWhatMonitorDoes(t *testing.T) {
	r, b := watchAttached(t), newBus(t)
	addr := r.server.Addr()
	consumer := b.run()
	b.forward(func(o *app.ForwardOptions) { o.CaptureInterface, o.Addrs = "lo", []string{urlOf(addr)} }).ready()
	consumer.ready().await("the forwarder", func() bool { return consumer.sum("drover_source_up", `source="lo:`) == 1 })
	ways := map[string]*service{"alone": capturing(t, portOf(addr)), "beside the server": capturing(t, nil, urlOf(addr)), "through Kafka": consumer}

	scan := shop.Scan{Pace: shop.Pace{Rate: 80, After: time.Second, For: scene - time.Second}, Family: catalogue(), From: 500_000}
	ledger := r.play(healthyAnd(hotKey("sale"), popularKey(), warmedTogether(), scan)...)
	byMonitor := r.wantIncidents(report.HotKey, report.Stampede, report.SynchronizedExpiry, report.Penetration)
	for name, s := range ways {
		snapshot, found := s.caughtUp(r.Report().End), map[report.Kind]report.Incident{}
		for _, got := range snapshot.Incidents {
			want := byMonitor[got.Kind]
			if found[got.Kind] = got; got.Key != want.Key || got.Pattern != want.Pattern || got.Cause != want.Cause {
				t.Errorf("%s: got %+v, and by MONITOR %+v", name, got, want)
			}
			wantNear(t, name+": loads of the "+string(got.Kind), got.OriginLoads, want.OriginLoads, 0.1)
		}
		if len(snapshot.Incidents) != len(byMonitor) || len(found) != len(byMonitor) {
			t.Fatalf("%s: got %+v", name, snapshot.Incidents)
		}
		checkSeenFromFills(t, found, ledger)
		wantNear(t, name+": commands", snapshot.Commands, r.Report().Commands, 0.02)
		s.wantNoSecret()
	}
	topic := b.unpacked()
	if !strings.Contains(topic, "stock:1") {
		t.Error("the topics hold no key in the clear, so the search for secrets proves nothing")
	}
	consumer.wantNoSecret(topic)
}

func TestCaptureBesideASentinelOutlastsAFailover(t *testing.T) {
	primary, replica, sentinel := testenv.Standalone(t), testenv.Standalone(t), testenv.Sentinel(t)
	replica.Follow(primary)
	sentinel.Monitor("shop", primary)
	sentinel.Await("slaves=1", "INFO", "sentinel")
	due := time.Now().Add(10 * time.Minute)
	primary.Do("SET", "page:front", "a cached page", "PXAT", due.UnixMilli())
	replica.Await("keys=1", "INFO", "keyspace")
	s := capturing(t, nil, sentinel.Addr())

	testenv.Eventually(t, patience, "a failover to begin", func() bool { return sentinel.Client.Do(t.Context(), "SENTINEL", "FAILOVER", "shop").Err() == nil })
	replica.Await("role:master", "INFO", "replication")
	wantForecast(t, s, replica, "page:front", due)
}

func TestAConsumerProbesAClusterThatIsCaptured(t *testing.T) {
	nodes, b := testenv.Cluster(t, 2), newBus(t)
	key, due := "page:{a}", time.Now().Add(10*time.Minute)
	nodes[1].Do("SET", key, "a cached page", "PXAT", due.UnixMilli())
	b.forward(func(o *app.ForwardOptions) {
		o.CaptureInterface, o.CapturePorts = "lo", slices.Concat(portOf(nodes[0].Addr()), portOf(nodes[1].Addr()))
	}).ready()
	wantForecast(t, b.run(func(o *app.RunOptions) { o.Addrs = []string{nodes[0].Addr()} }).ready(), nodes[1], key, due)
}

func TestMitigationActsBesideACapture(t *testing.T) {
	g := newGuarded(t, compileDrover(t))
	family := slowFamily("display:*", 6*time.Second)
	g.save(g.rule(family, "refresh: {ttl: 6s}"))
	d := g.start("--mitigate=on", "--capture.interface=lo")
	wait := g.begin(shop.OneKey{Pace: shop.Pace{Rate: 80, For: 9 * time.Second}, Family: family, ID: "1"})
	d.awaitDone(report.Refresh, 1)
	wait()
	if r := d.report(); len(r.Incidents) > 0 || r.Patterns[0].Misses > 0 {
		t.Errorf("the key was let expire: %+v %+v", r.Incidents, r.Patterns)
	}
}
