package exporter

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// crowded has far more of everything than is exported, under awkward names, some of them twice.
func crowded() *report.Report {
	r := &report.Report{
		Sources:    []report.Source{{Name: "a:6379", Up: true}, {Name: "b:6379"}},
		BlindSpots: []report.BlindSpot{{Kind: report.Penetration}},
		Totals:     []report.KindTotal{{Kind: report.Stampede, Incidents: 7, Critical: 2, OriginLoads: 900}},
	}
	for n := range 1022 {
		name := fmt.Sprintf("node%d:6379", n)
		r.Sources = append(r.Sources, report.Source{Name: name, Shard: name, Up: n != 999, Cost: float64(n) / 1000})
		r.Shards = append(r.Shards, report.Shard{Name: name, Keyspace: "c", Skew: float64(n)})
	}
	for n := range 3000 {
		name := fmt.Sprintf("k\xff\"\n\\%d", n/2)
		r.TopKeys = append(r.TopKeys, report.TopKey{Key: name, Count: 9, Rate: 1.5})
		r.Patterns = append(r.Patterns, report.PatternStats{
			Pattern: name + "*", Traffic: report.Traffic{Reads: 1}, Total: report.Traffic{Reads: 40}, TTL: report.TTLRange{Min: 1, Mean: 2, Max: 3},
		})
		long := strings.Repeat("é", 500)
		r.Queries = append(r.Queries, report.Query{Query: long + fmt.Sprint("\xff", n) + long, Count: 9, Seconds: 1, NoRows: 2})
		r.Forecasts = append(r.Forecasts, report.Forecast{Kind: report.Stampede, Key: name, Pattern: "p", ExpectedLoads: uint64(n)})
		r.Incidents = append(r.Incidents, report.Incident{
			Kind: report.Kinds()[n%len(report.Kinds())], Key: name, Pattern: fmt.Sprint("p", n/40), OriginLoads: uint64(n), Start: time.Unix(1, 0),
			Severity: report.Critical,
		}, report.Incident{Kind: report.Kinds()[n%len(report.Kinds())], Standing: true, Key: name, NormalRate: float64(n)})
	}
	r.Mitigation = report.MitigationReport{
		Mode: "on", ReloadFailed: true, Totals: []report.MitigationTotal{{Action: report.Spread, Result: report.Done, Count: 70}},
	}
	for n := range 200 {
		r.Mitigation.Rules = append(r.Mitigation.Rules, report.RuleStatus{Rule: fmt.Sprint("r", n/2, ":{id}"), BreakerOpen: n == 199, Misrouted: n == 198})
	}
	r.Mitigation.Rules[101].Stopped = []report.StoppedAction{{Action: report.TTLBump}}
	r.Log = report.LogStatus{Read: true, Partial: true}
	r.Queries = append(r.Queries, report.Query{Query: "SELECT a FROM rare", Count: 3, Pattern: "p"})
	return mask.New(mask.Masked, nil, "").Report(r)
}

func handler(t testing.TB, r *report.Report) http.Handler {
	t.Helper()
	h, err := NewHandler(Options{
		Report: func() *report.Report { return r }, History: history.NewMemory(), Age: func() time.Duration { return 2 * time.Second },
		Ready: func() bool { return false }, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func request(h http.Handler, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func wantSeries(t *testing.T, body string, series ...string) {
	t.Helper()
	for _, s := range series {
		if !strings.Contains(body, "\n"+s+"\n") {
			t.Errorf("no series %s", s)
		}
	}
}

func TestCountersExistFromTheFirstScrape(t *testing.T) {
	body := request(handler(t, &report.Report{}), http.MethodGet, "/metrics").Body.String()
	for _, kind := range report.Kinds() {
		for _, name := range []string{"incidents_total", "critical_incidents_total", "incident_origin_loads_total", "open_incidents", "blind"} {
			wantSeries(t, body, fmt.Sprintf("drover_%s{kind=%q} 0", name, kind))
		}
	}
	for _, action := range report.Actions() {
		for _, result := range report.Results() {
			wantSeries(t, body, fmt.Sprintf("drover_mitigations_total{action=%q,result=%q} 0", action, result))
		}
	}
	wantSeries(t, body, `drover_mitigation_mode{mode="off"} 1`, `drover_mitigation_mode{mode="on"} 0`, `drover_mitigation_reload_failed 0`)
}

func TestACrowdedReportGivesCleanCappedMetrics(t *testing.T) {
	body := request(handler(t, crowded()), http.MethodGet, "/metrics").Body.String()
	wantSeries(t, body,
		`drover_incidents_total{kind="stampede"} 7`, `drover_critical_incidents_total{kind="stampede"} 2`, `drover_blind{kind="penetration"} 1`,
		`drover_last_incident_origin_loads{kind="stampede",node="",pattern="p74"} 2996`, `drover_source_up{source="a:6379"} 1`, `drover_source_up{source="b:6379"} 0`,
		`drover_forecast_expected_loads{key="k\\xff\"\\n\\\\1499",keyspace="",kind="stampede",pattern="p"} 2998`,
		`drover_top_key_commands_per_second{db="0",key="k\\xff\"\\n\\\\19",keyspace="",pattern=""} 1.5`, `drover_pattern_reads_total{pattern="k\\xff\"\\n\\\\99*"} 40`)
	wantSeries(t, body, `drover_source_up{source="node999:6379"} 0`, `drover_sources{state="up"} 1022`, `drover_sources{state="down"} 2`,
		`drover_max_estimated_cost_ratio 1.021`, `drover_shard_skew_ratio{keyspace="c",shard="node1021:6379"} 1021`)
	wantSeries(t, body, `drover_query_executions_total{query="SELECT a FROM rare"} 3`, `drover_query_log_partial 1`)
	wantSeries(t, body, `drover_mitigations_total{action="spread",result="done"} 70`, `drover_mitigation_mode{mode="on"} 1`, `drover_mitigation_reload_failed 1`,
		`drover_mitigation_breaker_open{rule="r99:{id}"} 1`, `drover_mitigation_origin_misrouted{rule="r99:{id}"} 1`,
		`drover_mitigation_stopped_actions{rule="r50:{id}"} 1`, `drover_mitigation_breaker_open{rule="r0:{id}"} 0`)
	if got := strings.Count(body, "\ndrover_query_executions_total{"); got != maxQueries {
		t.Errorf("%d queries are exported, want %d though they are equal once cut", got, maxQueries)
	}
	if series := strings.Count(body, "\n") - strings.Count("\n"+body, "\n#"); series >= 2000 {
		t.Errorf("%d series", series)
	}
	wantCleanAndDocumented(t, body)
}

func wantCleanAndDocumented(t *testing.T, body string) {
	t.Helper()
	promtool := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(body)
	if out, err := promtool.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("promtool: %v\n%s", err, out)
	}

	manual, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`# TYPE (drover_\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(string(manual), "`"+name[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", name[1])
		}
	}
}

func TestForecastsCountDownToZero(t *testing.T) {
	end := time.Unix(1000, 0)
	r := &report.Report{End: end, Forecasts: []report.Forecast{
		{Kind: report.Stampede, Pattern: "a:*", Key: "a:1", DueAt: end.Add(time.Second), ExpectedLoads: 30},
		{Kind: report.SynchronizedExpiry, Pattern: "b:*", DueAt: end.Add(time.Minute), ExpectedLoads: 400},
		{Kind: report.SynchronizedExpiry, Pattern: "b:*", DueAt: end.Add(time.Hour), ExpectedLoads: 900},
	}}
	wantSeries(t, request(handler(t, r), http.MethodGet, "/metrics").Body.String(),
		`drover_forecast_due_seconds{key="a:1",keyspace="",kind="stampede",pattern="a:*"} 0`,
		`drover_forecast_due_seconds{key="",keyspace="",kind="synchronized_expiry",pattern="b:*"} 58`,
		`drover_forecast_expected_loads{key="",keyspace="",kind="synchronized_expiry",pattern="b:*"} 400`)
}

func TestSeparateServersKeepTheirOwnSeries(t *testing.T) {
	r := &report.Report{Estimated: true}
	for n, name := range []string{"a:1", "b:1"} {
		r.Sources = append(r.Sources, report.Source{
			Name: name, Shard: name, Up: true, Replica: n == 1, Coverage: 0.25, MissCoverage: 1, Cost: 0.02, CostSeconds: 3, CommandRate: 9000,
		})
		r.TopKeys = append(r.TopKeys, report.TopKey{Key: "k", Keyspace: name, Rate: float64(n)})
		r.Incidents = append(r.Incidents, report.Incident{Kind: report.Stampede, Pattern: "k", Node: name, OriginLoads: uint64(n)})
		r.Forecasts = append(r.Forecasts, report.Forecast{Kind: report.Stampede, Pattern: "k", Key: "k", Node: name, ExpectedLoads: uint64(n)})
	}
	body := request(handler(t, r), http.MethodGet, "/metrics").Body.String()
	for n, name := range []string{"a:1", "b:1"} {
		wantSeries(t, body,
			fmt.Sprintf(`drover_top_key_commands_per_second{db="0",key="k",keyspace=%q,pattern=""} %d`, name, n),
			fmt.Sprintf(`drover_last_incident_origin_loads{kind="stampede",node=%q,pattern="k"} %d`, name, n),
			fmt.Sprintf(`drover_forecast_expected_loads{key="k",keyspace=%q,kind="stampede",pattern="k"} %d`, name, n))
	}
	wantSeries(t, body, `drover_rates_estimated 1`, `drover_min_coverage_ratio 0.25`, `drover_source_info{role="replica",shard="b:1",source="b:1"} 1`,
		`drover_source_coverage_ratio{source="a:1"} 0.25`, `drover_source_miss_coverage_ratio{source="a:1"} 1`, `drover_source_commands_per_second{source="a:1"} 9000`,
		`drover_source_estimated_cost_ratio{source="a:1"} 0.02`, `drover_source_estimated_cost_seconds_total{source="a:1"} 3`)
}

func TestALogIsNoSecondNode(t *testing.T) {
	r := &report.Report{
		Sources:   []report.Source{{Name: "a:1", Up: true, Coverage: 1}, {Name: "db.log", Log: true}},
		Incidents: []report.Incident{{Kind: report.Stampede, Pattern: "k", Node: "a:1", Query: "SELECT a FROM b"}},
	}
	wantSeries(t, request(handler(t, r), http.MethodGet, "/metrics").Body.String(), `drover_min_coverage_ratio 1`, `drover_source_up{source="db.log"} 0`,
		`drover_last_incident_info{cause="",key="",kind="stampede",node="",pattern="k",query="SELECT a FROM b",severity=""} 1`)
}

func TestRoutes(t *testing.T) {
	h := handler(t, &report.Report{})
	for path, want := range map[string]int{"/": 200, "/metrics": 200, reportPath: 200, healthyPath: 200, readyPath: 503, "/other": 404} {
		if got := request(h, http.MethodGet, path).Code; got != want {
			t.Errorf("GET %s: %d, want %d", path, got, want)
		}
		if got := request(h, http.MethodPost, path).Code; want != 404 && got != http.StatusMethodNotAllowed {
			t.Errorf("POST %s: %d", path, got)
		}
	}
	for _, path := range []string{"metrics", "/", "/a/../b", "/{x}", readyPath} {
		if CheckTelemetryPath(path) == nil {
			t.Errorf("%q is taken as a path for metrics", path)
		}
	}
}

func BenchmarkScrape(b *testing.B) {
	h := handler(b, crowded())
	for b.Loop() {
		request(h, http.MethodGet, "/metrics")
	}
}
