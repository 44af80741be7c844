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

	"github.com/drover/drover/internal/exporter"
)

const shutdownGrace = time.Second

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

// serve listens, and serves in group until ctx ends. It returns the host and port.
func (o WebOptions) serve(ctx context.Context, group *errgroup.Group, handler http.Handler, logger *slog.Logger) (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", cmp.Or(o.ListenAddress, "127.0.0.1:0"))
	if err != nil {
		return "", fmt.Errorf("%w; choose another address with --web.listen-address", err)
	}

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	group.Go(func() error {
		if err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &o.ConfigFile}, logger); !errors.Is(err, http.ErrServerClosed) {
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
	return listener.Addr().String(), nil
}
