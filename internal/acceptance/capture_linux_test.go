package acceptance

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func urlOf(addr string) string { return "redis://:" + password + "@" + addr }

func portOf(addr string) []uint16 { return []uint16{netip.MustParseAddrPort(addr).Port()} }

// capturing starts drover run on loopback, and waits until it is ready.
func capturing(t *testing.T, ports []uint16, addrs ...string) *service {
	return launch(t, func(ctx context.Context, s app.Settings) error {
		s.CaptureInterface, s.CapturePorts, s.Redis.EnableNotifications = "lo", ports, true
		return app.Run(ctx, app.RunOptions{Settings: s, Addrs: addrs})
	}).ready()
}

// caughtUp returns the report once drover has passed a time and every incident is over.
func (s *service) caughtUp(with time.Time) (r *report.Report) {
	s.t.Helper()
	s.await("drover to catch up and close its incidents", func() bool {
		r = s.report()
		return r.End.After(with) && !slices.ContainsFunc(r.Incidents, func(i report.Incident) bool { return i.Open() })
	})
	return r
}

func (s *service) wantNoSecret(others ...string) {
	s.t.Helper()
	_, report := get(s.t, s.addr, "/api/v1/report")
	_, page := get(s.t, s.addr, "/")
	for _, output := range append(others, report, page, s.metrics(), s.log.String()) {
		if strings.Contains(output, password) || strings.Contains(output, shop.ValueMark) {
			s.t.Errorf("a password or a value shows in:\n%q", output)
		}
	}
}

func TestCapture(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"each request counts once, and no MONITOR is sent": capturedOnce,
		"a probe reaches the key's node in a cluster":      probedInCluster,
		"separate servers are refused":                     separateServersAreRefused,
	})
}

func capturedOnce(t *testing.T) {
	server := startRedis(t, "AEm") // every event that could count twice
	alone, beside := capturing(t, portOf(server.Addr())), capturing(t, nil, urlOf(server.Addr()))
	client := connect(t, server.Addr(), 0)
	client.Set(t.Context(), "page:front", shop.ValueMark, time.Hour)
	for range 50 {
		client.Get(t.Context(), "page:front")
		client.Get(t.Context(), "page:gone")
	}
	client.Set(t.Context(), "page:brief", shop.ValueMark, time.Millisecond)
	sent := time.Now()

	direct := alone.caughtUp(sent)
	beside.await("the expiry", func() bool { return beside.report().Events > direct.Events })
	added := beside.caughtUp(time.Now())
	if direct.Events != 102 || added.Events != 103 || added.Commands != direct.Commands {
		t.Errorf("%d events of %d commands alone, and %d of %d beside the server; want 102, and an expiry more",
			direct.Events, direct.Commands, added.Events, added.Commands)
	}
	if stats := client.Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "cmdstat_monitor") || !strings.Contains(stats, "cmdstat_get") {
		t.Errorf("want GET and no MONITOR in:\n%s", stats)
	}
	for s, sources := range map[*service]float64{alone: 1, beside: 2} {
		if up := s.sum("drover_source_up"); up != sources || s.sum("drover_source_up", `source="lo:`) != 1 {
			t.Errorf("%v sources are up, want %v with the capture", up, sources)
		}
		s.wantNoSecret()
	}
}

func probedInCluster(t *testing.T) {
	nodes := testenv.Cluster(t, 2)
	key, due := "page:{a}", time.Now().Add(10*time.Minute) // slot 15495
	nodes[1].Do("SET", key, "a cached page", "PXAT", due.UnixMilli())
	wantForecast(t, capturing(t, nil, nodes[0].Addr()), nodes[1], key, due)
}

// wantForecast reads a key whose TTL only a probe can tell.
func wantForecast(t *testing.T, s *service, holder *testenv.Node, key string, due time.Time) {
	t.Helper()
	var forecasts []report.Forecast
	readThrough(t, holder.Client, []string{key}, func(reads int) bool {
		if reads%25 == 0 {
			forecasts = s.report().Forecasts
		}
		return len(forecasts) > 0
	})
	if f := forecasts[0]; len(forecasts) != 1 || f.Key != key || f.DueAt.Sub(due).Abs() > time.Second {
		t.Errorf("want a stampede due at %v, got %+v", due, forecasts)
	}
}

func separateServersAreRefused(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), kafkaPatience)
	defer cancel()
	s := defaultSettings(&transcript{})
	s.CaptureInterface = "lo"
	err := app.Run(ctx, app.RunOptions{Settings: s, Addrs: []string{testenv.Redis(t).Addr(), testenv.Redis(t).Addr()}})
	if err == nil || !strings.Contains(err.Error(), "hold separate keys") {
		t.Errorf("got %v", err)
	}
}
