package acceptance

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/drover/drover/internal/exporter"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// needsFleet matches a query that begins with a metric that comes only with Kafka, a capture, something standing, or something to save.
var needsFleet = regexp.MustCompile(`^[^{]*drover_(kafka|forward|forwarder|standing|capture|top_bandwidth|finding|big_key|\w+_option|pattern_(stored|field_misses|refused_writes|errors|\w+_bytes))_`)

// serveFleet serves the metrics of a consumer with two caches, one of them troubled, and of a forwarder.
func serveFleet(t *testing.T, troubled string) (targets []string) {
	t.Helper()
	cache := func(keys uint64, incidents ...report.Incident) *report.Report {
		return &report.Report{
			End: time.Now(), Incidents: incidents, Sources: []report.Source{{Name: "a:1", Up: true, Capture: true}},
			TopBandwidth: []report.BandwidthKey{{Key: "p:1", Pattern: "p:*"}},
			Patterns: []report.PatternStats{{
				Pattern: "p:*", DistinctKeys: keys, Total: report.Traffic{OriginLoads: 1}, Stored: &report.Stored{Bytes: 1},
				TTL: report.TTLRange{Mean: 1}, TTLOptions: []report.TTLOption{{TTLSeconds: 2}},
			}},
			BigKeys: []report.BigKey{{Key: "p:1", Pattern: "p:*", Rate: 1e6}}, MemoryOptions: []report.MemoryOption{{Bytes: 1, Current: true}},
			Findings: []report.Finding{{Pattern: "p:*", Saving: report.Saving{OriginSecondsPerMinute: 1, LoadsPerMinute: 1, Bytes: 1, BytesPerSecond: 1, GrowthPerHour: 1}}},
		}
	}
	stampede := report.Incident{Kind: report.Stampede, Pattern: "p:*", Start: time.Now(), End: time.Now()}
	standing := report.Incident{Kind: report.Penetration, Standing: true, Pattern: "p:*", Start: time.Now(), NormalRate: 40}
	r := report.JoinCaches(map[string]*report.Report{troubled: cache(1, stampede), "calm": cache(2, standing)})
	r.Kafka = report.KafkaReport{
		Topics:     []report.Topic{{Name: "ev", Role: report.EventsTopic, Up: true, Skipped: map[string]uint64{"corrupt": 1}}},
		Forwarders: []report.Forwarder{{Name: "h1", Cache: troubled, Up: true}},
	}
	serve := func(h http.Handler, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	got, logger := func() *report.Report { return r }, slog.New(slog.DiscardHandler)
	return []string{
		serve(exporter.NewHandler(exporter.Options{Report: got, Logger: logger})),
		serve(exporter.NewForwarderHandler(exporter.ForwarderOptions{Status: got, Logger: logger})),
	}
}

func TestDashboardsTellCachesApart(t *testing.T) {
	t.Parallel()
	const troubled = `"it's" (a+b)`
	overview, drillDown := readBoards(t)
	prometheus := testenv.Prometheus(t, testenv.Options{Targets: serveFleet(t, troubled), Interval: 500 * time.Millisecond})
	var chosen choices
	testenv.Eventually(t, patience, "both processes to be scraped", func() bool {
		chosen = drillDown.chooseAll(t, prometheus)
		return len(chosen["instance"]) == 2 && len(chosen["pattern"]) == 1
	})
	queries := overview.queries()
	for _, b := range []board{overview, drillDown} {
		for name, query := range b.queries() {
			if needsFleet.MatchString(query) {
				testenv.Eventually(t, patience, "data for "+name, func() bool { return len(prometheus.Query(t, chosen.fill(query))) > 0 })
			}
		}
	}
	if got := prometheus.Query(t, chosen.fill(queries["Patterns/E"])); len(got) != 2 {
		t.Errorf("want the pattern once for each cache, got %v", got)
	}
	for cache, want := range map[string]string{troubled: "No: stampede", "calm": "Yes"} {
		chosen["cache"] = []string{cache}
		if got := overview.verdict(t, prometheus, chosen); got != want {
			t.Errorf("the verdict on %s is %q, want %q", cache, got, want)
		}
		for name, query := range queries {
			for _, s := range prometheus.Query(t, chosen.fill(query)) {
				if shown, ok := s.Labels["cache"]; ok && shown != cache {
					t.Errorf("with %s chosen, %s shows %s", cache, name, shown)
				}
			}
		}
		if len(prometheus.Query(t, chosen.fill(queries["Mitigation/A"]))) == 0 {
			t.Errorf("with %s chosen, what is about the whole process is hidden", cache)
		}
	}
}
