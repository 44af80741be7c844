//go:build full && unix

package acceptance

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func TestKafkaMitigation(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"refresh prevents a stampede": refreshThroughKafka,
		"fresh traffic is acted on":   freshTrafficIsMitigated,
		"not for a backlog":           backlogIsNotMitigated,
		"not for a recording":         recordingIsNotMitigated,
		"not for a masked key":        maskedKeyIsNotMitigated,
		"not on another server":       otherServerIsNotMitigated,
	})
}

func (b bus) mitigate(g *guarded, addr string) *service {
	return b.run(func(o *app.RunOptions) { o.Addrs, o.ConfigFile, o.Mitigate = []string{addr}, g.file, mitigate.On }).ready()
}

func refreshThroughKafka(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	fresh, older := slowFamily("display:*", 6*time.Second), slowFamily("banner:*", time.Hour)
	g.save(g.rule(fresh, "refresh: {ttl: 6s}"), g.rule(older, "refresh: {ttl: 1h}"))
	consumer := b.mitigate(g, g.addr)
	g.warm(older, 1, 10*time.Second) // so its TTL must be asked for
	forwarder := b.forwardRedis("shop", "cache", g.addr).ready()
	steady := shop.Pace{Rate: 80, For: 11 * time.Second}
	g.play(shop.OneKey{Pace: steady, Family: fresh, ID: "1"}, shop.OneKey{Pace: steady, Family: older, ID: "1", NoWarmUp: true})

	g.wantRefreshed(fresh, 2)
	g.wantRefreshed(older, 1)
	for _, p := range consumer.settled().Patterns {
		if strings.Contains(p.Pattern, "drover") {
			t.Errorf("drover's own keys are counted: %+v", p)
		}
	}
	forwarder.stop()
	consumer.await("the last monitor to go with the forwarder", func() bool { return !strings.Contains(g.redis.ClientList(t.Context()).Val(), "flags=O") })
}

// temptation is traffic that draws a marker and a bump when it is fresh, and of a key that drover can name.
func (g *guarded) temptation(id string) (play func()) {
	bumped := slowFamily("menu:*", time.Hour)
	dead := shop.Family{Pattern: "product:*", TTL: time.Hour, Origin: shop.Memory{Has: shop.UpTo(10)}}
	g.save(ruleWithoutOrigin(bumped, "ttl_bump: {by: 1m, max_stale: 5m}"), g.rule(dead, `null_marker: {value: "null", ttl: 30s}`))
	g.warm(dead, 10, time.Hour)
	pace := shop.Pace{Rate: 80, For: 7 * time.Second}
	return func() {
		g.play(shop.Absent{Pace: pace, Family: dead, ID: id}, shop.OneKey{Pace: pace, Family: bumped, ID: id, FirstTTL: 6 * time.Second})
	}
}

func freshTrafficIsMitigated(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	play := g.temptation("404")
	consumer := b.mitigate(g, g.addr)
	b.forwardRedis("", "cache", g.addr).ready()
	play()
	if g.redis.Get(t.Context(), "product:404").Val() != "null" || g.Ledger().Reads("menu:*").Misses > 0 {
		t.Errorf("want a marker and a bump, got %+v", consumer.report().Mitigation)
	}
}

// wantNoAction waits for the stampede that a bump would have prevented, and for some rounds of the mitigator after it.
func wantNoAction(consumer *service) {
	consumer.t.Helper()
	consumer.await("the stampede", func() bool {
		return slices.ContainsFunc(consumer.report().Incidents, func(i report.Incident) bool { return i.Kind == report.Stampede })
	})
	until := time.Now().Add(2 * time.Second)
	consumer.await("the mitigator to have had its turn", func() bool {
		return len(consumer.report().Mitigation.Recent) > 0 || time.Now().After(until)
	})
	if recent := consumer.report().Mitigation.Recent; len(recent) > 0 {
		consumer.t.Errorf("drover acted: %+v", recent)
	}
}

func backlogIsNotMitigated(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	play := g.temptation("404")
	earlier := b.run().ready()
	b.forwardRedis("", "cache", g.addr).ready()
	earlier.settled()
	earlier.stop()
	play()
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 5, For: 4 * time.Second}, Family: slowFamily("footer:*", time.Hour), ID: "1"})
	wantNoAction(b.mitigate(g, g.addr))
}

func recordingIsNotMitigated(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	play := g.temptation("404")
	consumer := b.mitigate(g, g.addr)
	saved, done := filepath.Join(t.TempDir(), "saved.drover"), make(chan error)
	go func() {
		_, err := app.Analyze(t.Context(), app.AnalyzeOptions{Settings: defaultSettings(&transcript{}), Inputs: []string{g.addr}, Duration: 8 * time.Second, Save: saved})
		done <- err
	}()
	play()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	b.send(recording{name: app.DefaultCache, path: saved, keys: mask.Masked}) // of this very server, and only just made
	wantNoAction(consumer)
}

func maskedKeyIsNotMitigated(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	play := g.temptation(keySecret)
	consumer := b.mitigate(g, g.addr)
	b.forwardRedis("", "cache", g.addr).ready()
	play()
	wantNoAction(consumer)
	if keys := g.redis.Keys(t.Context(), "*…*").Val(); len(keys) > 0 {
		t.Errorf("masked keys were written: %q", keys)
	}
}

func otherServerIsNotMitigated(t *testing.T) {
	b, g, other := newBus(t), newGuarded(t, ""), newGuarded(t, "")
	play := g.temptation("404")
	consumer := b.mitigate(g, other.addr)
	b.forwardRedis("", "cache", g.addr).ready()
	play()
	wantNoAction(consumer)
	if notes := fmt.Sprint(consumer.report().Notes); other.redis.DBSize(t.Context()).Val() > 0 || !strings.Contains(notes, "part of no cache") {
		t.Errorf("want the server left empty, and a note on it; got %s", notes)
	}
	if stats := other.redis.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_info") ||
		strings.Contains(stats, "cmdstat_monitor") || strings.Contains(stats, "subscribe") {
		t.Errorf("run must ask its server, and never watch it: %s", stats)
	}
}
