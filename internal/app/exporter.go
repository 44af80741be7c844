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
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

const liveWindow = time.Minute

// Options set up an exporter. Only Sources is required.
type Options struct {
	// Sources are taken as live: one that outruns the detector loses events. One with a method
	// Name() string shows as down until it attaches.
	Sources []collector.Source
	// Detector defaults to the default thresholds and a window of one minute. Its OnIncident gets
	// masked incidents, on the detector's goroutine, and must not block.
	Detector   detector.Config
	Keys       mask.Mode
	Secret     string
	Web        WebOptions
	Mitigation MitigationOptions
	// Logger must not block; see NewLogger.
	Logger *slog.Logger

	topics *topics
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
	config.OnIncident = func(i report.Incident) {
		logIncident(logger, &i)
		topics.noteIncident(i)
		if o.Detector.OnIncident != nil {
			o.Detector.OnIncident(i)
		}
	}
	p := newPipeline(config, o.Keys, o.Secret)
	mitigator, err := o.Mitigation.mitigator(o.Sources, p.masker, logger)
	if err != nil {
		return nil, err
	}
	if p.canMitigate, p.mitigator, p.topics = true, mitigator, topics; topics.events != nil {
		p.remote = &remote{servers: map[string]server{}, logs: map[string]*collector.Batch{}, secret: wire.NewSecret(o.Secret), logger: logger}
	}
	p.announce(o.Sources)
	p.publish()

	handler, err := exporter.NewHandler(exporter.Options{
		Report: p.snapshot.Load, Ready: p.attached.Load, TelemetryPath: o.Web.TelemetryPath, Logger: logger,
		Age: func() time.Duration { return time.Since(*p.takenAt.Load()) },
	})
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	addr, err := o.Web.serve(ctx, group, handler, logger)
	if err != nil {
		return nil, err
	}
	group.Go(func() error {
		return beside(ctx, topics.incidents, func(ctx context.Context) error {
			defer func() { topics.sendClosed(p.finish(), true) }()
			return p.watchAndMitigate(ctx, o.Sources)
		})
	})
	return &Exporter{addr: addr, pipeline: p, group: group, logger: logger}, nil
}

// Addr returns the host and port that e listens on.
func (e *Exporter) Addr() string { return e.addr }

// Report returns the latest masked snapshot. It must not be changed.
func (e *Exporter) Report() *report.Report { return e.pipeline.snapshot.Load() }

// Ready reports whether the sources have been attached.
func (e *Exporter) Ready() bool { return e.pipeline.attached.Load() }

// Wait returns when e has stopped: with nil if its context was cancelled.
func (e *Exporter) Wait() error { return e.group.Wait() }
