//go:build full && unix

package acceptance

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func (d *guard) signal(s syscall.Signal) {
	d.t.Helper()
	if err := d.process.Signal(s); err != nil {
		d.t.Fatal(err)
	}
}

func reloadsOnHangup(g *guarded) {
	dropped, added := slowFamily("menu:*", time.Hour), slowFamily("display:*", time.Hour)
	g.save(g.rule(dropped, "refresh: {ttl: 1h}"))
	d := g.start("--mitigate=on")
	g.save(g.rule(added, "refresh: {ttl: 1h}"))
	d.signal(syscall.SIGHUP)
	d.await("the new rule", func() bool { return d.report().Mitigation.Rules[0].Rule == "display:{id}" })

	g.save(g.rule(dropped, "refersh: {ttl: 1h}"))
	d.signal(syscall.SIGHUP)
	d.await("the bad file to be refused, with its fault", func() bool {
		return d.report().Mitigation.ReloadFailed && strings.Contains(d.log.String(), "refersh")
	})
	pace := shop.Pace{Rate: 80, For: 8 * time.Second}
	g.play(
		shop.OneKey{Pace: pace, Family: added, ID: "1", FirstTTL: 6 * time.Second},
		shop.OneKey{Pace: pace, Family: dropped, ID: "1", FirstTTL: 6 * time.Second},
	)
	g.wantRefreshed(added, 1)
	if loads := g.Ledger().Pattern(dropped.Pattern); loads.OverHTTP > 0 || loads.Total() == 0 {
		g.t.Errorf("the dropped rule's key should expire, got %+v", loads)
	}
}

// stallingOrigin answers a number of loads, and keeps the later ones waiting.
type stallingOrigin struct {
	shop.Origin
	answers int32
	loads   atomic.Int32
	waiting atomic.Int32
}

func (o *stallingOrigin) Load(ctx context.Context, id string) ([]byte, error) {
	if o.loads.Add(1) <= o.answers {
		return o.Origin.Load(ctx, id)
	}
	o.waiting.Add(1)
	defer o.waiting.Add(-1)
	<-ctx.Done()
	return nil, ctx.Err()
}

// killedInMidAction kills a drover during a refresh's load, after a marker was written but not yet
// confirmed, and part of the way through a wave.
func killedInMidAction(g *guarded) {
	const keys = 400
	refreshed, bumped := slowFamily("display:*", time.Hour), slowFamily("menu:*", time.Hour)
	dead := shop.Family{Pattern: "product:*", TTL: time.Hour, Origin: shop.Memory{Has: shop.UpTo(1)}}
	wave, _ := timedFamily("price:*")
	refreshing, confirming := &stallingOrigin{}, &stallingOrigin{Origin: dead.Origin, answers: 2} // the absent id, and one that exists
	g.save(
		g.rule(shop.Family{Pattern: refreshed.Pattern, Origin: refreshing}, "refresh: {ttl: 1h}"),
		g.rule(shop.Family{Pattern: dead.Pattern, Origin: confirming}, `null_marker: {value: "null", ttl: 30s}`),
		ruleWithoutOrigin(bumped, "ttl_bump: {by: 1m, max_stale: 5m}"),
		ruleWithoutOrigin(wave, "spread: {jitter: 1m}", "rate: 20"),
	)
	g.warm(wave, keys, time.Minute)
	d := g.start("--mitigate=on")
	pace := shop.Pace{Rate: 60, For: time.Hour}
	g.begin(
		shop.OneKey{Pace: pace, Family: bumped, ID: "1", FirstTTL: 5 * time.Second},
		shop.OneKey{Pace: pace, Family: refreshed, ID: "1", FirstTTL: 8 * time.Second},
		shop.Absent{Pace: shop.Pace{Rate: 60, After: 4500 * time.Millisecond, For: time.Hour}, Family: dead, ID: "404"},
	)
	testenv.Eventually(g.t, fleetPatience, "two loads under way", func() bool { return refreshing.waiting.Load() > 0 && confirming.waiting.Load() > 0 })
	d.signal(syscall.SIGKILL)

	left := g.redis.Keys(g.t.Context(), "*").Val()
	for _, key := range left {
		if ttl, err := g.redis.Do(g.t.Context(), "PTTL", key).Int(); err != nil || ttl == -1 {
			g.t.Errorf("%s has no TTL (%v)", key, err)
		}
	}
	own := slices.DeleteFunc(slices.Clone(left), func(key string) bool { return !strings.HasPrefix(key, "drover:") })
	g.t.Logf("%d keys were left, among them %q", len(left), own)
	if len(own) < 2 || !slices.Contains(left, "product:404") {
		g.t.Error("want two locks and a marker left, as proof that the actions were under way")
	}
}

func refreshesThroughFailover(t *testing.T, binary string) {
	login := []string{"--requirepass", password, "--masterauth", password, "--notify-keyspace-events", withNotifications}
	nodes := testenv.Cluster(t, 3, login...)
	primary, replica := nodes[0], testenv.ClusterNode(t, login...) // {b} is in a low slot
	replica.Meet(nodes...)
	replica.Follow(primary)
	for _, n := range nodes[1:] {
		n.Await("slave "+primary.ID(), "CLUSTER", "NODES")
	}
	before, after := guardedAt(t, binary, primary.Addr()), guardedAt(t, binary, replica.Addr())
	f := slowFamily("{b}:display:*", time.Hour)
	before.save(strings.Replace(before.rule(f, "refresh: {ttl: 18s}"), "{b}", `\\{b}`, 1))
	d := before.start("--mitigate=on")
	before.play(shop.OneKey{Pace: shop.Pace{Rate: 80, For: 7 * time.Second}, Family: f, ID: "1", FirstTTL: 6 * time.Second})
	before.wantRefreshed(f, 1)
	due := time.Now().Add(primary.Client.PTTL(t.Context(), f.Key("1")).Val())

	primary.Stop()
	replica.Await("role:master", "INFO", "replication")
	replica.Await("cluster_state:ok", "CLUSTER", "INFO")
	t.Logf("the replica took over %v before the key was due", time.Until(due).Round(time.Second))
	after.play(shop.OneKey{Pace: shop.Pace{Rate: 80, For: time.Until(due) + 2*time.Second}, Family: f, ID: "1", NoWarmUp: true})
	before.wantRefreshed(f, 2) // the endpoint is the first shop's
	if reads := after.Ledger().Reads(f.Pattern); reads.Total == 0 || reads.Misses > 0 {
		t.Errorf("after the failover: %+v", reads)
	}
	d.awaitDone(report.Refresh, 2)
}
