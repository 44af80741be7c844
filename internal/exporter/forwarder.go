package exporter

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/drover/drover/report"
)

// ForwarderOptions set up a forwarder's handler.
type ForwarderOptions struct {
	// Status returns the latest masked snapshot, without waiting. Only its counts, Sources, Kafka
	// and the name of its one cache are used.
	Status func() *report.Report
	// Ready reports whether the sources have been attached and the topic has been reached.
	Ready func() bool
	// TelemetryPath defaults to /metrics.
	TelemetryPath string
	Logger        *slog.Logger
}

// NewForwarderHandler returns the read-only HTTP interface of drover forward.
func NewForwarderHandler(o ForwarderOptions) (http.Handler, error) {
	if err := CheckTelemetryPath(o.TelemetryPath); err != nil {
		return nil, err
	}
	metricsPath := cmp.Or(o.TelemetryPath, defaultMetricsPath)
	mux := newMux(metricsPath, newForwarderMetrics(o.Status).collect, o.Logger)
	mux.Handle("GET "+readyPath, readiness(o.Ready, "drover is not attached to its sources and to Kafka yet; its log says why."))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "drover forward sends events to Kafka. Its metrics are at %s; incidents are with the drover run that reads them.\n", metricsPath)
	})
	return uncached(mux), nil
}

// forwarderMetrics has names of its own for what a consumer counts again, so that sums over a fleet hold.
type forwarderMetrics struct {
	status  func() *report.Report
	kafka   kafkaMetrics
	packets packetMetrics

	up, commands, statements, events, unparsed, dropped metric
}

func newForwarderMetrics(status func() *report.Report) *forwarderMetrics {
	return &forwarderMetrics{
		status: status, kafka: newKafkaMetrics(), up: sourceUp(), packets: newPacketMetrics("forward_capture_"),
		commands:   counter("forward_commands_total", "Redis commands that the forwarder saw."),
		statements: counter("forward_statements_total", "Executions that the forwarder saw in the database's log."),
		events:     counter("forward_events_total", "Events on keys that the forwarder saw."),
		unparsed:   counter("forward_unparsed_total", "Lines of input that the forwarder could not read."),
		dropped:    counter("forward_dropped_events_total", "Events that were lost before the forwarder could queue them."),
	}
}

func (m *forwarderMetrics) collect(into families) {
	r, s := m.status(), scrape{into: into}
	if len(r.Caches) > 0 {
		s.cache = r.Caches[0].Name
	}
	for _, source := range putSourcesUp(s, m.up, r.Sources) {
		m.packets.collect(s, &source)
	}
	s.put(m.commands, float64(r.Commands))
	s.put(m.statements, float64(r.Statements))
	s.put(m.events, float64(r.Events))
	s.put(m.unparsed, float64(r.Unparsed))
	s.put(m.dropped, float64(r.Dropped.Events))
	m.kafka.collectTopics(s, r.Kafka.Topics)
}
