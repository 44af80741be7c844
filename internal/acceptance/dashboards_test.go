package acceptance

import (
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
)

// awkwardName names a pattern with what means something in a regular expression or a PromQL string.
const awkwardName = `"it's" (a+b)\d|$/ [*]`

// feedPrometheus starts two drovers. One watches a troubled shop with its query log and mitigates,
// and the other watches an idle cluster.
func feedPrometheus(t *testing.T) (prometheus *testenv.WebServer, troubled, idle string) {
	db := postgres(t, "log_min_duration_statement=0")
	g := newGuarded(t, compileDrover(t))
	stampeding := shop.Family{Pattern: "page:*", TTL: 6 * time.Second, Origin: db.origin(t, "pages", 400*time.Millisecond)}
	bumped := slowFamily("menu:*", time.Hour)
	g.save(ruleWithoutOrigin(bumped, "ttl_bump: {by: 2s, max_stale: 1m}"),
		"patterns: [{match: 'page:*', name: "+strconv.Quote(awkwardName)+"}]\n")
	cluster := watchFleet(t, testenv.Cluster(t, 2)[0].Addr())
	d := g.start("--mitigate=on", "--redis.monitor-budget=100%", "--query-log", db.log)
	prometheus = testenv.Prometheus(t, testenv.Options{Targets: []string{d.addr, cluster.Addr()}, Interval: 500 * time.Millisecond})

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() { stop(); running.Wait() })
	running.Go(func() {
		steady := shop.Pace{Rate: 80, For: patience}
		if err := g.Run(ctx,
			shop.OneKey{Pace: steady, Family: stampeding, ID: "1"},
			shop.Scan{Pace: shop.Pace{Rate: 5, For: 4 * time.Second}, Family: stampeding, From: 2},
			shop.OneKey{Pace: steady, Family: bumped, ID: "1", FirstTTL: 6 * time.Second},
		); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	return prometheus, d.addr, cluster.Addr()
}

func TestEveryDashboardQueryReturnsData(t *testing.T) {
	t.Parallel()
	overview, drillDown := readBoards(t)
	prometheus, troubled, idle := feedPrometheus(t)
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	await := func(what string, cond func() bool) {
		t.Helper()
		testenv.Eventually(t, patience, what, func() bool { <-pace.C; return cond() })
	}

	var chosen choices
	await("the variables to offer both drovers and the patterns", func() bool {
		chosen = drillDown.chooseAll(t, prometheus)
		return len(chosen["instance"]) == 2 && len(chosen["pattern"]) >= 2
	})
	label := mask.Escape(awkwardName)
	if !slices.Contains(chosen["pattern"], label) {
		t.Fatalf("$pattern offers %q, and not %s", chosen["pattern"], label)
	}
	chosen["pattern"] = []string{label}

	metricName := regexp.MustCompile(`(\w+)\{`)
	for _, c := range []struct {
		board
		choices
	}{{overview, overview.chooseAll(t, prometheus)}, {drillDown, chosen}} {
		pending := c.queries()
		// A query with `or` returns data even if one of its metrics does not exist.
		for _, query := range c.queries() {
			for _, name := range metricName.FindAllStringSubmatch(query, -1) {
				pending[name[1]] = name[1]
			}
		}
		// These drovers use no Kafka and no capture, and see nothing standing. TestDashboardsTellCachesApart has such.
		maps.DeleteFunc(pending, func(_, query string) bool { return needsFleet.MatchString(query) })
		t.Cleanup(func() {
			for _, name := range slices.Sorted(maps.Keys(pending)) {
				t.Errorf("%s: no data for %s: %s", c.Title, name, c.fill(pending[name]))
			}
		})
		await(c.Title+" to have data", func() bool {
			maps.DeleteFunc(pending, func(_, query string) bool {
				return slices.ContainsFunc(prometheus.Query(t, c.fill(query)), func(s testenv.Sample) bool { return !math.IsNaN(s.Value) })
			})
			return len(pending) == 0
		})
	}

	for name, query := range drillDown.queries() {
		for _, s := range prometheus.Query(t, chosen.fill(query)) {
			if pattern, ok := s.Labels["pattern"]; ok && pattern != label {
				t.Errorf("the drill-down's %s shows the pattern %s", name, pattern)
			}
		}
	}
	for instance, want := range map[string]string{troubled: "No: stampede", idle: "Yes"} {
		chosen["instance"] = []string{instance}
		await("the verdict "+want, func() bool { return overview.verdict(t, prometheus, chosen) == want })
	}
}
