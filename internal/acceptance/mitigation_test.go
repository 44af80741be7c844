package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func TestMitigation(t *testing.T) {
	const ttl, length, waveKeys = 6 * time.Second, 11 * time.Second, 250
	g := newGuarded(t, compileDrover(t))
	fresh, older := slowFamily("display:*", ttl), slowFamily("banner:*", time.Hour)
	bumped, unruled := slowFamily("menu:*", time.Hour), slowFamily("footer:*", time.Hour)
	wave, waveOrigin := timedFamily("price:*")
	bareWave, bareOrigin := timedFamily("stock:*")
	tenRows := shop.Memory{Has: shop.UpTo(10)}
	atKey := shop.Family{Pattern: "product:*", TTL: time.Hour, Origin: tenRows}
	beside := shop.Family{Pattern: "author:*", NullPattern: "no-author:*", TTL: time.Hour, Origin: tenRows}
	g.save(
		g.rule(fresh, "refresh: {ttl: 6s}"),
		g.rule(older, "refresh: {ttl: 1h, jitter: 1m}"),
		ruleWithoutOrigin(bumped, "ttl_bump: {by: 2s, max_stale: 4s}"),
		ruleWithoutOrigin(wave, "spread: {jitter: 10s}"),
		g.rule(atKey, `null_marker: {value: "null", ttl: 30s}`),
		g.rule(beside, `null_marker: {key: "no-author:{id}", value: "1", ttl: 30s}`),
	)
	g.warm(atKey, 10, time.Hour)
	g.warm(older, 1, 10*time.Second)
	d := g.start("--mitigate=on", "--redis.monitor-budget=100%") // so that its counts are exact

	steady, began := shop.Pace{Rate: 80, For: length}, time.Now()
	inTurn := shop.Pace{Rate: waveKeys, After: time.Second, For: length - time.Second}
	wait := g.begin(
		shop.OneKey{Pace: steady, Family: fresh, ID: "1"},
		shop.OneKey{Pace: steady, Family: older, ID: "1", NoWarmUp: true},
		shop.OneKey{Pace: steady, Family: bumped, ID: "1", FirstTTL: ttl},
		shop.OneKey{Pace: steady, Family: unruled, ID: "1", FirstTTL: ttl},
		shop.Batch{Pace: inTurn, Family: wave, Items: waveKeys, FirstTTL: ttl},
		shop.Batch{Pace: inTurn, Family: bareWave, Items: waveKeys, FirstTTL: ttl},
		shop.Absent{Pace: steady, Family: atKey, ID: "404"},
		shop.Absent{Pace: steady, Family: beside, ID: "404"},
	)
	d.awaitDone(report.NullMarker, 2)
	ledger, dead := g.Ledger(), []shop.Family{atKey, beside}
	var readsBefore, loadsBefore [2]uint64
	for i, f := range dead {
		readsBefore[i], loadsBefore[i] = ledger.Reads(f.Pattern).Total, ledger.Pattern(f.Pattern).Total()
	}
	wait()

	g.wantRefreshed(fresh, 2)
	g.wantRefreshed(older, 1)
	g.wantCapped(bumped, began, ttl+4*time.Second)
	for i, f := range dead {
		// Without a marker, each read is a load.
		reads, loads := ledger.Reads(f.Pattern).Total-readsBefore[i], ledger.Pattern(f.Pattern).Total()-loadsBefore[i]
		t.Logf("%s: %d loads until it was marked, then %d for %d reads", f.Pattern, loadsBefore[i], loads, reads)
		if reads < 100*max(loads, 1) {
			t.Errorf("%s: want 100 reads or more for each load", f.Pattern)
		}
	}
	spread, bare := waveOrigin.peak(waveKeys), bareOrigin.peak(waveKeys)
	t.Logf("a wave's peak: %d loads a second, and %d with spread", bare, spread)
	if spread == 0 || 3*spread > bare {
		t.Error("want a peak of a third or less")
	}
	if loads := ledger.Pattern(unruled.Pattern); loads.Total() < 2 || loads.First.Sub(began) > ttl+1500*time.Millisecond {
		t.Errorf("the key with no rule should stampede on time, got %+v", loads)
	}

	ended := time.Now()
	d.await("drover to catch up", func() bool { return d.report().End.After(ended) })
	got := d.report()
	for _, action := range got.Mitigation.Recent {
		if strings.HasPrefix(action.Key, "footer:") || action.Result == report.Failed {
			t.Errorf("unexpected: %+v", action)
		}
	}
	// drover has read, locked and rewritten these keys, and none of that is the application's traffic.
	for f, writes := range map[string]uint64{fresh.Pattern: 1, older.Pattern: 0} {
		i := slices.IndexFunc(got.Patterns, func(p report.PatternStats) bool { return strings.HasPrefix(p.Pattern, strings.TrimSuffix(f, "*")) })
		if i < 0 || got.Patterns[i].Writes != writes || got.Patterns[i].Reads > ledger.Reads(f).Total {
			t.Errorf("%s: want %d reads and %d writes, got %+v", f, ledger.Reads(f).Total, writes, got.Patterns)
		}
	}
	for _, p := range got.Patterns {
		if strings.Contains(p.Pattern, "drover") {
			t.Errorf("drover's own keys are counted: %+v", p)
		}
	}
}
