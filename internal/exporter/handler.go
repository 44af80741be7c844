package exporter

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/render"
)

const (
	defaultMetricsPath = "/metrics"

	reportPath  = "/api/v1/report"
	healthyPath = "/-/healthy"
	readyPath   = "/-/ready"
)

var plainPath = regexp.MustCompile(`^(/[\w~-][\w.~-]*)+$`)

// Options set up a handler.
type Options struct {
	// Report returns the latest masked snapshot, without waiting.
	Report func() *detector.Report
	// Age returns how long ago that snapshot was taken. Without it, snapshots count as fresh.
	Age func() time.Duration
	// Ready reports whether the sources have been attached.
	Ready func() bool
	// TelemetryPath defaults to /metrics.
	TelemetryPath string
	Logger        *slog.Logger
}

// CheckTelemetryPath says why metrics cannot be served at path, if they cannot.
func CheckTelemetryPath(path string) error {
	if path != "" && (!plainPath.MatchString(path) || slices.Contains([]string{reportPath, healthyPath, readyPath}, path)) {
		return fmt.Errorf("cannot serve metrics at %q: set --web.telemetry-path to a plain, unused path such as /metrics", path)
	}
	return nil
}

// NewHandler returns drover's read-only HTTP interface.
func NewHandler(o Options) (http.Handler, error) {
	if err := CheckTelemetryPath(o.TelemetryPath); err != nil {
		return nil, err
	}
	metricsPath := cmp.Or(o.TelemetryPath, defaultMetricsPath)
	mux := newMux(metricsPath, newMetrics(o.Report, o.Age), o.Logger)
	mux.Handle("GET "+readyPath, readiness(o.Ready, "drover is not attached to its sources yet; "+reportPath+" says why."))
	mux.HandleFunc("GET "+reportPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = render.JSON(w, o.Report())
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", render.LivePolicy())
		live := render.Live{MetricsPath: metricsPath, ReportPath: reportPath, Incident: r.URL.Query().Get("incident")}
		if o.Age != nil {
			live.Age = o.Age()
		}
		_ = render.Page(w, o.Report(), live)
	})
	return uncached(mux), nil
}

// newMux serves metrics and health. Here and in all handlers, a failed write means that the client
// has gone, and there is nobody to tell.
func newMux(metricsPath string, own prometheus.Collector, logger *slog.Logger) *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(own, version.NewCollector("drover"),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET "+metricsPath, promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(logger.Handler(), slog.LevelError),
		ErrorHandling: promhttp.ContinueOnError,
	}))
	mux.HandleFunc("GET "+healthyPath, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "drover is healthy.")
	})
	return mux
}

func readiness(ready func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "drover is ready.")
	}
}

func uncached(h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		h.ServeHTTP(w, r)
	}
}
