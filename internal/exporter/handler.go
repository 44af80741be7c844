package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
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
	Report func() *report.Report
	// History holds the incidents and loads of this run and of earlier ones.
	History report.History
	// Age returns how long ago that snapshot was taken. Without it, snapshots count as fresh.
	Age func() time.Duration
	// Ready reports whether the sources have been attached.
	Ready func() bool
	// ExternalURL is where people open the page, if that is known.
	ExternalURL string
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
	own := newMetrics(o.Report, o.Age)
	own.pageURL = pageURL(o.ExternalURL)
	mux := newMux(metricsPath, own.collect, o.Logger)
	mux.Handle("GET "+readyPath, readiness(o.Ready, "drover is not attached to its sources yet; "+reportPath+" says why."))
	mux.HandleFunc("GET "+reportPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = render.JSON(w, o.Report())
	})
	pages := newPages(o, metricsPath)
	pages.register(mux)
	return uncached(pages.underPrefix(mux)), nil
}

// newMux serves metrics and health. Here and in all handlers, a failed write means that the client
// has gone, and there is nobody to tell.
func newMux(metricsPath string, collect func(families), logger *slog.Logger) *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(version.NewCollector("drover"),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		own := families{}
		collect(own)
		process, err := registry.Gather()
		return own.sorted(process), err
	})
	// This takes a fraction of the time of promhttp's own gzip. It fails only for a level out of range.
	compressed, _ := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed))

	mux := http.NewServeMux()
	mux.Handle("GET "+metricsPath, compressed(promhttp.HandlerFor(gather, promhttp.HandlerOpts{
		ErrorLog:      scrapeLog{logger},
		ErrorHandling: promhttp.ContinueOnError, DisableCompression: true,
	})))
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

// scrapeLog keeps a scraper that has stalled or left from filling the log: promhttp reports the
// failed write once for each metric.
type scrapeLog struct{ logger *slog.Logger }

func (l scrapeLog) Println(v ...any) {
	level := slog.LevelError
	if err, ok := v[len(v)-1].(error); ok && errors.As(err, new(*net.OpError)) {
		level = slog.LevelDebug
	}
	l.logger.Log(context.Background(), level, strings.TrimSpace(fmt.Sprintln(v...)))
}
