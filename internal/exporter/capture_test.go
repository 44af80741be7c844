package exporter

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

// captured has a capture beside its server, and more keys and patterns than are exported.
func captured() *report.Report {
	r := &report.Report{Sources: []report.Source{
		{Name: "eth0", Up: true, Capture: true, SeesMisses: true, Coverage: 1, Packets: 900, PacketsDropped: 7, Gaps: 3},
		{Name: "a:1", Up: true, BesideCapture: true, Cost: 0.25},
	}}
	for n := range 300 {
		r.TopBandwidth = append(r.TopBandwidth, report.BandwidthKey{Key: fmt.Sprint("k", n/2), Pattern: "k*", Bytes: 600, Rate: 10})
		r.Patterns = append(r.Patterns, report.PatternStats{
			Pattern: fmt.Sprint("p", n/2), Total: report.Traffic{FieldMisses: 1, RefusedWrites: 2, Errors: 3, BytesRead: 4, BytesWritten: 5},
		})
	}
	return r
}

func TestTheMetricsOfACapture(t *testing.T) {
	body := "\n" + scraped(handler(t, captured()))
	wantSeries(t, body,
		`drover_capture_packets_total{source="eth0"} 900`, `drover_capture_dropped_packets_total{source="eth0"} 7`, `drover_capture_gaps_total{source="eth0"} 3`,
		`drover_pattern_field_misses_total{pattern="p0"} 1`, `drover_pattern_refused_writes_total{pattern="p0"} 2`, `drover_pattern_errors_total{pattern="p0"} 3`,
		`drover_pattern_read_bytes_total{pattern="p0"} 4`, `drover_pattern_written_bytes_total{pattern="p0"} 5`,
		`drover_top_bandwidth_window_bytes{db="0",key="k0",keyspace="",pattern="k*"} 600`,
		`drover_top_bandwidth_bytes_per_second{db="0",key="k0",keyspace="",pattern="k*"} 10`,
		`drover_min_coverage_ratio 1`, `drover_max_estimated_cost_ratio 0.25`)
	for name, want := range map[string]int{
		"top_bandwidth_window_bytes": maxTopKeys, "pattern_errors_total": maxPatterns, "source_coverage_ratio": 1, "source_sees_misses": 1, "source_up": 2,
	} {
		if got := strings.Count(body, "\ndrover_"+name+"{"); got != want {
			t.Errorf("%d series of %s, want %d", got, name, want)
		}
	}
	wantCleanAndDocumented(t, body)
}

func TestAForwarderCountsItsPackets(t *testing.T) {
	h, err := NewForwarderHandler(ForwarderOptions{Status: captured, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	body := scraped(h)
	wantSeries(t, body, `drover_forward_capture_packets_total{source="eth0"} 900`, `drover_forward_capture_dropped_packets_total{source="eth0"} 7`)
	wantCleanAndDocumented(t, body)
}
