package app

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/exporter"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

const liveWindow = time.Minute

// Options set up an exporter. Only Sources is required.
type Options struct {
	Sources []collector.Source
	// Detector defaults to the default thresholds and a window of one minute. Sinks take the place of its OnIncident.
	Detector   detector.Config
	Keys       mask.Mode
	Secret     string
	Web        WebOptions
	Mitigation MitigationOptions
	// Sinks get the incidents, after the log has.
	Sinks []Sink
	// Logger must not block; see NewLogger.
	Logger *slog.Logger

	topics *topics
	// history defaults to one in memory. The caller closes it.
	history *history.History
}

// Exporter is a running exporter.
type Exporter struct {
	addr     string
	pipeline *pipeline
	group    *errgroup.Group
	logger   *slog.Logger
}

// Start listens, then watches the sources and serves until ctx is cancelled or a source fails.
// When all sources come to an end, it goes on serving their last report.
func Start(ctx context.Context, o Options) (*Exporter, error) {
	if err := o.Web.Check(); err != nil {
		return nil, err
	}
	logger := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	config, topics := o.Detector, cmp.Or(o.topics, new(topics))
	config.Window = cmp.Or(config.Window, liveWindow)
	sinks := append([]Sink{SinkFunc(func(i report.Incident) { logIncident(logger, &i) })}, o.Sinks...)
	if topics.incidents != nil {
		sinks = append(sinks, &topicSink{producer: topics.incidents})
	}
	past := cmp.Or(o.history, history.NewMemory())
	sinks = append(sinks, historySink{past})
	p := newPipeline(config, o.Keys, o.Secret, sinks...)
	if past.Stores() {
		p.history = past
	}
	var err error
	if p.mitigator, err = o.Mitigation.mitigator(p.out.masker, past, logger); err != nil {
		return nil, err
	}
	p.out.addStatus = func(r *report.Report) {
		topics.addTo(r)
		r.Storage = past.Status()
		r.Mitigation = p.mitigator.Report() // a nil one says that it is off
	}
	if topics.events != nil {
		p.remote = &remote{servers: map[string]server{}, logs: map[string]*collector.Batch{}, secret: wire.NewSecret(o.Secret), logger: logger}
	}
	p.announce(o.Sources)
	p.publish()

	handler, err := exporter.NewHandler(exporter.Options{
		Report: p.out.latest.Load, History: past, Ready: p.out.attached.Load, TelemetryPath: o.Web.TelemetryPath, Logger: logger,
		Age: func() time.Duration { return time.Since(*p.out.publishedAt.Load()) }, ExternalURL: o.Web.ExternalURL,
	})
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	addr, err := o.Web.serve(ctx, group, handler, logger)
	if err != nil {
		return nil, err
	}
	watch := func(ctx context.Context) error {
		defer p.finish()
		return p.watchAndMitigate(ctx, o.Sources)
	}
	group.Go(func() error {
		if topics.incidents == nil {
			return watch(ctx)
		}
		return beside(ctx, topics.incidents.Run, watch)
	})
	return &Exporter{addr: addr, pipeline: p, group: group, logger: logger}, nil
}

// Addr returns the host and port that e listens on.
func (e *Exporter) Addr() string { return e.addr }

// Report returns the latest masked snapshot. It must not be changed.
func (e *Exporter) Report() *report.Report { return e.pipeline.out.latest.Load() }

// Ready reports whether the sources have been attached.
func (e *Exporter) Ready() bool { return e.pipeline.out.attached.Load() }

// Wait returns when e has stopped: with nil if its context was cancelled.
func (e *Exporter) Wait() error { return e.group.Wait() }
