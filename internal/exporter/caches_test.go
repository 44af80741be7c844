package exporter

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

func kafkaReport() report.KafkaReport {
	return report.KafkaReport{
		Topics: []report.Topic{{Name: "ev", Role: report.EventsTopic, Messages: 5, Bytes: 600, QueuedBytes: 70, Dropped: 8, Skipped: map[string]uint64{"corrupt": 2}}},
		Forwarders: []report.Forwarder{
			{Name: "h1", Cache: "live", Up: true, LagSeconds: 0.5}, {Name: "h\xff\n", Cache: "live"}, {Name: "h1", Cache: "replay", Up: true},
		},
	}
}

// consumer has lost its topic. One of its caches is hours behind, and one has moved away.
func consumer() *report.Report {
	past := ordinary(500)
	past.Incidents[0].DetectedAt = time.Unix(500, 0)
	r := report.JoinCaches(map[string]*report.Report{
		"live": ordinary(90000), "replay": ordinary(1000), "odd\xff\"": ordinary(1), "moved": {Incidents: past.Incidents, Totals: past.Totals},
	})
	r.Sources = append(r.Sources, report.Source{Name: "kafka"})
	r.BlindSpots = append(r.BlindSpots, report.BlindSpot{Kind: report.Stampede})
	r.Kafka = kafkaReport()
	return mask.New(mask.Masked, nil, "").Report(r)
}

func forwarder(t *testing.T) http.Handler {
	t.Helper()
	r := &report.Report{
		Commands: 9, Dropped: report.Dropped{Events: 3}, Caches: []report.Cache{{Name: "live"}},
		Sources: []report.Source{{Cache: "live", Name: "a:1", Up: true}}, Kafka: report.KafkaReport{Topics: kafkaReport().Topics},
	}
	h, err := NewForwarderHandler(ForwarderOptions{
		Status: func() *report.Report { return r }, Ready: func() bool { return false }, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestEachCacheHasItsOwnSeriesInItsOwnTime(t *testing.T) {
	body := scraped(handler(t, consumer()))
	for cache, end := range map[string]int{"live": 90000, "replay": 1000, `odd\xff"`: 1} {
		wantSeries(t, body,
			fmt.Sprintf(`drover_forecast_due_seconds{cache=%q,key="p:1",keyspace="",kind="stampede",pattern="p:*"} 58`, cache),
			fmt.Sprintf(`drover_recent_incident_timestamp_seconds{cache=%q,kind="stampede",min_severity="warning",pattern="p:*"} %d`, cache, end),
			fmt.Sprintf(`drover_pattern_reads_total{cache=%q,pattern="p:*"} 700`, cache),
			fmt.Sprintf(`drover_blind{cache=%q,kind="stampede"} 0`, cache),
			fmt.Sprintf(`drover_commands_total{cache=%q} 900`, cache))
	}
	wantSeries(t, body, `drover_source_up{source="kafka"} 0`, `drover_blind{kind="stampede"} 1`, `drover_mitigation_reload_failed 0`,
		`drover_incidents_total{cache="moved",kind="stampede"} 1`,
		`drover_recent_incident_timestamp_seconds{cache="moved",kind="stampede",min_severity="warning",pattern="p:*"} 500`,
		`drover_kafka_up{role="events",topic="ev"} 0`, `drover_kafka_skipped_messages_total{reason="corrupt",role="events",topic="ev"} 2`,
		`drover_forwarder_up{cache="live",forwarder="h\\xff\\n"} 0`, `drover_forwarder_lag_seconds{cache="live",forwarder="h1"} 0.5`,
		`drover_forwarders{cache="live",state="down"} 1`)
	for line := range strings.Lines(body) {
		if strings.Contains(line, `cache="moved"`) && (!strings.Contains(line, "incident") || strings.Contains(line, "open")) {
			t.Errorf("a cache that has moved away has %s", line)
		}
	}
	wantCleanAndDocumented(t, body)
}

func TestAConsumerWithoutCachesClaimsNothing(t *testing.T) {
	for line := range strings.Lines(scraped(handler(t, report.JoinCaches(nil)))) {
		if !strings.Contains(line, "drover_mitigation") {
			t.Error(line)
		}
	}
}

func TestAForwarderSharesOnlyTheNamesThatAreNotAddedUp(t *testing.T) {
	h := forwarder(t)
	body, consumed := scraped(h), scraped(handler(t, consumer()))
	wantSeries(t, body, `drover_source_up{cache="live",source="a:1"} 1`, `drover_forward_commands_total{cache="live"} 9`,
		`drover_forward_dropped_events_total{cache="live"} 3`, `drover_kafka_dropped_total{cache="live",role="events",topic="ev"} 8`)
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "# TYPE") && strings.Contains(consumed, line) && !strings.Contains(line, "_kafka_") && !strings.Contains(line, "_source_up") {
			t.Errorf("a consumer also has %s", line)
		}
	}
	wantCleanAndDocumented(t, body)
	for path, want := range map[string]int{"/": 200, healthyPath: 200, readyPath: 503, reportPath: 404} {
		if got := request(h, http.MethodGet, path).Code; got != want {
			t.Errorf("GET %s: %d, want %d", path, got, want)
		}
	}
}

// fleet has caches that each fill every cap.
func fleet(caches int) *report.Report {
	full, reports := crowded(), map[string]*report.Report{}
	full.Sources, full.Shards, full.Patterns, full.Queries = full.Sources[2:50], full.Shards[:48], full.Patterns[:220], full.Queries[:40]
	full.Incidents, full.Forecasts = full.Incidents[:440], full.Forecasts[:70]
	for n := range full.Queries {
		full.Queries[n].Pattern = "p"
	}
	var kafka report.KafkaReport
	for n := range caches {
		reports[fmt.Sprint("c", n)] = full
		for host := range 10 {
			kafka.Forwarders = append(kafka.Forwarders, report.Forwarder{Name: fmt.Sprint("h", host), Cache: fmt.Sprint("c", n)})
		}
	}
	r := report.JoinCaches(reports)
	r.Kafka = kafka
	return r
}

func TestManyCachesShareTheCaps(t *testing.T) {
	body := scraped(handler(t, fleet(64)))
	series := strings.Count(body, "\n") - strings.Count("\n"+body, "\n#")
	if t.Log(series, "series"); series >= 21000 {
		t.Error("that is too many")
	}
	for _, cache := range []string{"c0", "c63"} {
		for name, want := range map[string]int{"incidents_total": 5, "source_up": maxSources, "pattern_reads_total": 6, "top_key_window_commands": 2} {
			if got := strings.Count(body, fmt.Sprintf("\ndrover_%s{cache=%q", name, cache)); got != want {
				t.Errorf("%s has %d of %s, want %d", cache, got, name, want)
			}
		}
	}
}

func BenchmarkScrapeOf64Caches(b *testing.B) {
	h := handler(b, fleet(64))
	for b.Loop() {
		request(h, http.MethodGet, "/metrics")
	}
}
