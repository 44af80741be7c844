//go:build full && unix

package acceptance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

// TestMitigationUnderLoad has drover's default budget, so MONITOR is mostly off. Its cases need the machine to themselves.
func TestMitigationUnderLoad(t *testing.T) {
	const ttl = 6 * time.Second
	binary := compileDrover(t)
	f := shop.Family{Pattern: "display:*", TTL: ttl, Origin: shop.Memory{Latency: 375 * time.Millisecond}}
	crowd := func(length time.Duration) shop.OneKey {
		return shop.OneKey{Pace: shop.Pace{Rate: 8000, For: length}, Family: f, ID: "1"}
	}
	t.Run("off", func(t *testing.T) {
		g := newGuarded(t, binary)
		g.save(g.rule(f, "refresh: {ttl: 6s}"))
		g.start()
		g.play(crowd(8 * time.Second))
		loads := g.Ledger().Pattern(f.Pattern).Total()
		t.Logf("%d loads at one expiry", loads)
		wantNear(t, "loads", loads, 3000, 0.35)
	})
	t.Run("refresh", func(t *testing.T) {
		g := newGuarded(t, binary)
		g.save(g.rule(f, "refresh: {ttl: 6s}"))
		g.start("--mitigate=on")
		g.play(crowd(2*ttl + time.Second/2))
		g.wantRefreshed(f, 2)
	})
	t.Run("refresh of an older key", func(t *testing.T) {
		g := newGuarded(t, binary)
		g.save(g.rule(f, "refresh: {ttl: 5m}"))
		g.warm(f, 1, 8*time.Second)
		reads := crowd(10 * time.Second)
		reads.NoWarmUp = true
		wait := g.begin(reads)
		g.start("--mitigate=on")
		wait()
		g.wantRefreshed(f, 1)
	})
	t.Run("waves fall tenfold", func(t *testing.T) { wavesFallTenfold(newGuarded(t, binary)) })
	t.Run("ttl_bump", func(t *testing.T) {
		g := newGuarded(t, binary)
		g.save(ruleWithoutOrigin(f, "ttl_bump: {by: 2s, max_stale: 5s}"))
		g.start("--mitigate=on")
		written := time.Now().Add(375 * time.Millisecond)
		g.play(crowd(13 * time.Second))
		g.wantCapped(f, written, ttl+5*time.Second)
	})
}

func TestMitigationAtLength(t *testing.T) {
	binary := compileDrover(t)
	tests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*guarded){
		"prewarm at start and on loss":  prewarmsAtStartAndAfterFlush,
		"prewarm before each turn":      prewarmsEachSlot,
		"two drovers act once":          twoDroversActOnce,
		"a bump with no effect stops":   uselessBumpIsStopped,
		"off writes nothing":            func(g *guarded) { writesNothing(g, "off") },
		"dry-run writes nothing":        func(g *guarded) { writesNothing(g, "dry-run") },
		"SIGHUP reloads the rules":      reloadsOnHangup,
		"SIGKILL leaves no eternal key": killedInMidAction,
	} {
		tests[name] = func(t *testing.T) { test(newGuarded(t, binary)) }
	}
	tests["a cluster fails over"] = func(t *testing.T) { refreshesThroughFailover(t, binary) }
	together(t, tests)
}

func wavesFallTenfold(g *guarded) {
	const keys, ttl = 500, 8 * time.Second
	seen, seenOrigin := timedFamily("price:*")
	older, olderOrigin := timedFamily("rating:*")
	bare, bareOrigin := timedFamily("stock:*")
	g.save(ruleWithoutOrigin(seen, "spread: {jitter: 24s}"), ruleWithoutOrigin(older, "spread: {jitter: 24s}"))
	g.warm(older, keys, ttl)
	g.start("--mitigate=on")
	pace := shop.Pace{Rate: keys, For: ttl + 27*time.Second}
	g.play(
		shop.Batch{Pace: pace, Family: seen, Items: keys, FirstTTL: ttl},
		shop.Batch{Pace: pace, Family: older, Items: keys, NoWarmUp: true},
		shop.Batch{Pace: shop.Pace{Rate: keys, For: ttl + 3*time.Second}, Family: bare, Items: keys, FirstTTL: ttl},
	)
	for pattern, origin := range map[string]*timedOrigin{seen.Pattern: seenOrigin, older.Pattern: olderOrigin} {
		peak, loads := origin.peak(keys), g.Ledger().Pattern(pattern).Total()
		g.t.Logf("%s: a peak of %d loads a second, against %d with no rule", pattern, peak, bareOrigin.peak(keys))
		if 10*peak > bareOrigin.peak(keys) || loads < keys {
			g.t.Errorf("%s: want a tenth of the peak, and each key reloaded within its jitter; %d were", pattern, loads)
		}
	}
}

func prewarmsAtStartAndAfterFlush(g *guarded) {
	f := shop.Family{Pattern: "page:*", TTL: time.Hour, Origin: shop.Memory{}}
	g.save(g.rule(f, "refresh: {ttl: 1h}", `prewarm: {ids: ["home", "help"], rate: 50}`))
	d := g.start("--mitigate=on")
	cached := func(keys ...string) func() bool {
		return func() bool { return g.redis.Exists(g.t.Context(), keys...).Val() == int64(len(keys)) }
	}
	d.await("the listed keys", cached("page:home", "page:help"))

	// Nobody reads after the flush, so only drover can bring a key back.
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 100, For: 4 * time.Second}, Family: f, ID: "sale"})
	flushed := time.Now()
	if err := g.redis.FlushAll(g.t.Context()).Err(); err != nil {
		g.t.Fatal(err)
	}
	d.await("the listed keys and the busy one", cached("page:home", "page:help", "page:sale"))
	loads := g.Ledger().Pattern(f.Pattern)
	g.t.Logf("3 keys were back %v after the flush; %d loads in all", time.Since(flushed).Round(time.Millisecond), loads.Total())
	if loads.Total() != loads.OverHTTP || loads.Total() > 2*5 { // a load may be checked by a second
		g.t.Errorf("got %+v", loads)
	}
}

func prewarmsEachSlot(g *guarded) {
	const keys, learning, turns = 20, 1, 4
	f := shop.Family{Pattern: "chart:*", Slot: 5 * time.Second, TTL: 15 * time.Second, Origin: shop.Memory{Latency: 20 * time.Millisecond}}
	g.save(g.rule(f, "refresh: {ttl: 15s}", "prewarm: {rate: 100}"))
	g.start("--mitigate=on")
	turn := f.NextTurn(time.Now().Add(time.Second))
	wait := g.begin(shop.Batch{Pace: shop.Pace{Rate: 200, For: time.Until(turn) + (learning+turns-1)*f.Slot + 2*time.Second}, Family: f, Items: keys})
	var misses []uint64
	for counted := uint64(0); len(misses) < learning+turns; turn = turn.Add(f.Slot) {
		if err := shop.Sleep(g.t.Context(), time.Until(turn)+time.Second); err != nil {
			g.t.Fatal(err)
		}
		total := g.Ledger().Reads(f.Pattern).Misses
		misses, counted = append(misses, total-counted), total
	}
	wait()
	g.t.Logf("misses at each turn: %v; %d loads by drover", misses, g.Ledger().Pattern(f.Pattern).OverHTTP)
	for _, n := range misses[learning:] {
		if n > 0 {
			g.t.Error("want no miss once the slots are known")
		}
	}
}

func twoDroversActOnce(g *guarded) {
	const ttl = 6 * time.Second
	refreshed, bumped := slowFamily("display:*", ttl), slowFamily("menu:*", time.Hour)
	g.save(g.rule(refreshed, "refresh: {ttl: 6s}"), ruleWithoutOrigin(bumped, "ttl_bump: {by: 2s, max_stale: 4s}"))
	g.start("--mitigate=on")
	g.start("--mitigate=on")
	pace, began := shop.Pace{Rate: 80, For: 2 * ttl}, time.Now()
	g.play(shop.OneKey{Pace: pace, Family: refreshed, ID: "1"}, shop.OneKey{Pace: pace, Family: bumped, ID: "1", FirstTTL: ttl})
	g.wantRefreshed(refreshed, 2)
	g.wantCapped(bumped, began, ttl+4*time.Second)
}

func uselessBumpIsStopped(g *guarded) {
	f := slowFamily("keyv:*", 6*time.Second)
	f.ExpiryInValue = true
	g.save(ruleWithoutOrigin(f, "ttl_bump: {by: 30s, max_stale: 5m}"))
	d := g.start("--mitigate=on")
	began := time.Now()
	g.begin(shop.OneKey{Pace: shop.Pace{Rate: 100, For: time.Hour}, Family: f, ID: "1"})
	d.await("the bump to be stopped", func() bool { return len(d.report().Mitigation.Rules[0].Stopped) > 0 })
	stopped, bumps := d.report().Mitigation.Rules[0].Stopped[0], d.total(report.TTLBump, report.Done)
	g.t.Logf("stopped after %v and %d bumps", time.Since(began).Round(time.Second), bumps)
	if stopped.Action != report.TTLBump || !strings.Contains(stopped.Reason, "inside the value") || bumps > 2 {
		g.t.Errorf("got %+v", stopped)
	}
	loads := g.Ledger().Pattern(f.Pattern).Total()
	d.await("the next expiry", func() bool { return g.Ledger().Pattern(f.Pattern).Total() > loads+10 })
	if after := d.total(report.TTLBump, report.Done); after != bumps {
		g.t.Errorf("%d more bumps after the stop", after-bumps)
	}
}

func writesNothing(g *guarded, mode string) {
	const keys, ttl = 250, 6 * time.Second
	refreshed, bumped := slowFamily("display:*", time.Hour), slowFamily("menu:*", time.Hour)
	wave, _ := timedFamily("price:*")
	dead := shop.Family{Pattern: "product:*", TTL: time.Hour, Origin: shop.Memory{Has: shop.UpTo(10)}}
	g.save(
		g.rule(refreshed, "refresh: {ttl: 1h}", `prewarm: {ids: ["2"], rate: 10}`),
		ruleWithoutOrigin(bumped, "ttl_bump: {by: 1m, max_stale: 5m}"),
		ruleWithoutOrigin(wave, "spread: {jitter: 1m}"),
		g.rule(dead, `null_marker: {value: "null", ttl: 30s}`),
	)
	d := g.start("--mitigate=" + mode)
	pace := shop.Pace{Rate: 60, For: ttl + 2*time.Second}
	g.play(
		shop.OneKey{Pace: pace, Family: refreshed, ID: "1", FirstTTL: ttl},
		shop.OneKey{Pace: pace, Family: bumped, ID: "1", FirstTTL: ttl},
		shop.Batch{Pace: pace, Family: wave, Items: keys, FirstTTL: ttl},
		shop.Absent{Pace: pace, Family: dead, ID: "404"},
	)
	writes := uint64(keys + 2)
	for _, f := range []shop.Family{refreshed, bumped, wave, dead} {
		loads := g.Ledger().Pattern(f.Pattern)
		if writes += loads.Found; loads.OverHTTP > 0 {
			g.t.Errorf("drover loaded %s", f.Pattern)
		}
	}
	if changes := g.redis.InfoMap(g.t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save"); changes != fmt.Sprint(writes) {
		g.t.Errorf("Redis counts %s changes, and the shop made %d", changes, writes)
	}
	for _, action := range report.Actions() {
		if would := d.total(action, report.DryRun); (would > 0) != (mode == "dry-run") || d.total(action, report.Done) > 0 {
			g.t.Errorf("%s: %d would be done, and %d were", action, would, d.total(action, report.Done))
		}
	}
}
