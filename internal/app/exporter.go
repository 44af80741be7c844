package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/exporter"
	"github.com/drover/drover/internal/mask"
)

const (
	liveWindow    = time.Minute
	shutdownGrace = time.Second
)

// Options set up an exporter. Only Sources is required.
type Options struct {
	// Sources are taken as live: one that outruns the detector loses events. One with a method
	// Name() string shows as down until it attaches.
	Sources []collector.Source
	// Detector defaults to the default thresholds and a window of one minute. Its OnIncident gets
	// masked incidents, on the detector's goroutine, and must not block.
	Detector   detector.Config
	Keys       mask.Mode
	Web        WebOptions
	Mitigation MitigationOptions
	// Logger must not block; see NewLogger.
	Logger *slog.Logger
}

// WebOptions say where and how to serve HTTP.
type WebOptions struct {
	// ListenAddress defaults to a free port on loopback.
	ListenAddress string
	// ConfigFile is an exporter-toolkit file for TLS and authentication.
	ConfigFile    string
	TelemetryPath string
}

// Check finds the mistakes in o that show without listening.
func (o WebOptions) Check() error {
	if _, _, err := net.SplitHostPort(o.ListenAddress); o.ListenAddress != "" && err != nil {
		return fmt.Errorf("--web.listen-address: %w; write it as host:port, such as 127.0.0.1:10073", err)
	}
	if err := web.Validate(o.ConfigFile); err != nil {
		return fmt.Errorf("--web.config.file %s: %w", o.ConfigFile, err)
	}
	return exporter.CheckTelemetryPath(o.TelemetryPath)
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
	config := o.Detector
	config.Window = cmp.Or(config.Window, liveWindow)
	config.OnIncident = func(i detector.Incident) {
		logIncident(logger, &i)
		if o.Detector.OnIncident != nil {
			o.Detector.OnIncident(i)
		}
	}
	p := newPipeline(config, o.Keys)
	mitigator, err := o.Mitigation.mitigator(o.Sources, p.masker, logger)
	if err != nil {
		return nil, err
	}
	p.canMitigate, p.mitigator = true, mitigator
	p.announce(o.Sources)
	p.publish()

	handler, err := exporter.NewHandler(exporter.Options{
		Report: p.snapshot.Load, Ready: p.attached.Load, TelemetryPath: o.Web.TelemetryPath, Logger: logger,
		Age: func() time.Duration { return time.Since(*p.takenAt.Load()) },
	})
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", cmp.Or(o.Web.ListenAddress, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --web.listen-address", err)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer p.finish()
		return p.watchAndMitigate(ctx, o.Sources)
	})
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	group.Go(func() error {
		if err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &o.Web.ConfigFile}, logger); !errors.Is(err, http.ErrServerClosed) {
			_ = listener.Close() // Serve may have failed before it took the listener over
			return fmt.Errorf("serving HTTP: %w", err)
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // a slow client does not make the shutdown fail
		}
		return nil
	})
	return &Exporter{addr: listener.Addr().String(), pipeline: p, group: group, logger: logger}, nil
}

// Addr returns the host and port that e listens on.
func (e *Exporter) Addr() string { return e.addr }

// Report returns the latest masked snapshot. It must not be changed.
func (e *Exporter) Report() *detector.Report { return e.pipeline.snapshot.Load() }

// Ready reports whether the sources have been attached.
func (e *Exporter) Ready() bool { return e.pipeline.attached.Load() }

// Wait returns when e has stopped: with nil if its context was cancelled.
func (e *Exporter) Wait() error { return e.group.Wait() }
