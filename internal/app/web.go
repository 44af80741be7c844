package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"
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
	// ExternalURL is the address under which a proxy serves drover.
	ExternalURL string
}

// Check finds the mistakes in o that show without listening.
func (o WebOptions) Check() error {
	if _, _, err := net.SplitHostPort(o.ListenAddress); o.ListenAddress != "" && err != nil {
		return fmt.Errorf("--web.listen-address: %w; write it as host:port, such as 127.0.0.1:10073", err)
	}
	if u, err := url.Parse(o.ExternalURL); o.ExternalURL != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("--web.external-url: write the address that you open in a browser, such as https://drover.example.com/")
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
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		handler = exporter.LocalOnly(handler, o.hostNames(), o.TelemetryPath, o.loggedIn)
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

func (o WebOptions) hostNames() []string {
	own, _, _ := net.SplitHostPort(o.ListenAddress)
	external, _ := url.Parse(o.ExternalURL) // Check has seen both
	return []string{own, external.Hostname()}
}

// loggedIn reports whether a request that the toolkit has let through has shown a certificate or a
// password. The toolkit reads its file anew for each request, so this does too.
func (o WebOptions) loggedIn(r *http.Request) bool {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return true
	}
	var config struct {
		Users map[string]string `yaml:"basic_auth_users"`
	}
	text, err := os.ReadFile(o.ConfigFile)
	return err == nil && yaml.Unmarshal(text, &config) == nil && len(config.Users) > 0
}
