package acceptance

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestWithoutMonitor(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"a stampede and a scan": stampedeAndScanWithoutMonitor,
		"a wave":                waveWithoutMonitor,
		"a flush":               func(t *testing.T) { flushAllUnder(t, watchWithoutMonitor(t)) },
	})
}

func watchWithoutMonitor(t *testing.T) *rig {
	t.Helper()
	server := testenv.Redis(t, "--requirepass", password, "--rename-command", "MONITOR", "")
	r := watch(t, server, func(o *live.Options) { o.EnableNotifications = true })
	testenv.Eventually(t, patience, "drover to attach", r.Ready)
	return r
}

func waveWithoutMonitor(t *testing.T) {
	r := watchWithoutMonitor(t)
	r.pass(time.Second)
	ledger := r.play(healthyAnd(warmedTogether())...)
	wave := r.wantIncidents(report.SynchronizedExpiry)[report.SynchronizedExpiry]
	wantNear(t, "loads of the wave in "+wave.Pattern, wave.OriginLoads, ledger.Pattern("stock:*").Total(), 0.1)
}

func stampedeAndScanWithoutMonitor(t *testing.T) {
	r := watchWithoutMonitor(t)
	scan := shop.Scan{Pace: shop.Pace{Rate: 80, After: time.Second, For: scene - time.Second}, Family: catalogue(), From: 500_000}
	ledger := r.play(healthyAnd(popularKey(), scan)...)

	found := r.wantIncidents(report.Stampede, report.Penetration)
	if key, pattern := found[report.Stampede].Key, found[report.Penetration].Pattern; key != "page:front" || pattern != "article:*" {
		t.Errorf("the stampede is on %q, the scan in %q", key, pattern)
	}
	wantNear(t, "loads of the stampede", found[report.Stampede].OriginLoads, ledger.Key("page:front").Total(), 0.1)
	wantNear(t, "loads of the scan", found[report.Penetration].OriginLoads, ledger.Pattern("article:*").NotFound, 0.1)
	if spots := r.Report().BlindSpots; !slices.ContainsFunc(spots, func(s report.BlindSpot) bool { return s.Kind == report.HotKey }) {
		t.Errorf("hot keys are not among the blind spots: %+v", spots)
	}
}
