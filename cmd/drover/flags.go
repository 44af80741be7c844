package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
)

type logFlags struct {
	LogLevel  string `name:"log.level" enum:"debug,info,warn,error" default:"${log_level=info}" help:"Least severe messages to log: debug, info, warn or error."`
	LogFormat string `name:"log.format" enum:"logfmt,json" default:"logfmt" help:"Format of the log: logfmt or json."`
}

func (f logFlags) logger() (logger *slog.Logger, flush func()) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	return app.NewLogger(os.Stderr, levels[f.LogLevel], f.LogFormat)
}

// serviceFlags belong to the commands that keep running.
type serviceFlags struct {
	ConfigCheck   bool   `name:"config.check" help:"Check the flags and files, then exit without connecting."`
	ListenAddress string `name:"web.listen-address" default:"${listen_address}" help:"Address to serve HTTP on."`
	WebConfigFile string `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file, for TLS and authentication."`
	TelemetryPath string `name:"web.telemetry-path" default:"/metrics" help:"Path of the metrics."`
}

func (f serviceFlags) webOptions() app.WebOptions {
	return app.WebOptions{ListenAddress: f.ListenAddress, ConfigFile: f.WebConfigFile, TelemetryPath: f.TelemetryPath}
}

// pageFlags belong to the commands that serve the page.
type pageFlags struct {
	ExternalURL string `name:"web.external-url" placeholder:"URL" help:"Address of a proxy in front of drover, to which alerts link. On loopback with no login, the page answers only to its host and to localhost."`
}

// checked passes on how a command ended, and says so if it was a check that passed.
func (f serviceFlags) checked(err error) error {
	if err == nil && f.ConfigCheck {
		fmt.Println("The configuration is valid.")
	}
	return err
}

// sharedFlags mean the same to every command that watches a cache.
type sharedFlags struct {
	redisFlags
	queryLogFlags
	portFlags
	secretFlags
	ConfigFile string    `name:"config.file" placeholder:"FILE" help:"YAML file of thresholds, named patterns, null markers and mitigation rules."`
	Keys       mask.Mode `enum:"masked,full,patterns" default:"masked" help:"How keys show: masked hides tokens and e-mail addresses, full shows them whole, patterns shows no single key."`
}

func (f sharedFlags) settings(logger *slog.Logger, givenSecretOnly bool) (app.Settings, error) {
	secret, err := f.secret(logger, givenSecretOnly)
	return app.Settings{
		ConfigFile: f.ConfigFile, Keys: f.Keys, Secret: secret, Redis: f.redisOptions(), Logs: f.logOptions(), CapturePorts: f.Ports.numbers, Logger: logger,
	}, err
}

// passwordVariable has no flag, because ps shows flags to every user of the host.
const passwordVariable = "DROVER_REDIS_PASSWORD" //nolint:gosec // A name.

// redisFlags say how every node is reached and watched.
type redisFlags struct {
	EnableNotifications bool       `name:"redis.enable-notifications" help:"Add the keyspace notification flags that show misses to those already set on the server."`
	MonitorBudget       percentage `name:"redis.monitor-budget" default:"2%" help:"Share of a core that MONITOR and the key sample may cost each node; with 100% MONITOR is always on, with 0% never."`
	MonitorUnguarded    bool       `name:"redis.monitor-unguarded" help:"Use MONITOR even where it could evict keys or stall the node; drover doctor gives the worst case."`
	PubSubLimit         byteSize   `name:"redis.pubsub-limit" default:"32mb" placeholder:"SIZE" help:"The hard pubsub limit in client-output-buffer-limit, for a node that refuses CONFIG."`
	HotKeys             bool       `name:"redis.hotkeys" help:"Where MONITOR is off, rank hot keys with HOTKEYS (Redis 8.6 and later)."`
	NoKeySample         bool       `name:"redis.no-key-sample" help:"Take no sample of the stored keys' names, TTLs and sizes."`
	NoDiscovery         bool       `name:"redis.no-discovery" help:"Watch only the nodes given, not the rest of their cluster: for a forwarder beside each node."`
	User                string     `name:"redis.user" placeholder:"NAME" help:"ACL user, if the address names none."`
	PasswordFile        string     `name:"redis.password-file" placeholder:"FILE" help:"File that holds the password, read for each new connection ($$${env}). Or put the password itself in DROVER_REDIS_PASSWORD."`
	TLSCAFile           string     `name:"redis.tls-ca-file" placeholder:"FILE" help:"Certificates of the authorities to trust. Any TLS flag turns TLS on for host:port."`
	TLSCertFile         string     `name:"redis.tls-cert-file" placeholder:"FILE" help:"Client certificate."`
	TLSKeyFile          string     `name:"redis.tls-key-file" placeholder:"FILE" help:"Key of the client certificate."`
	TLSServerName       string     `name:"redis.tls-server-name" placeholder:"NAME" help:"Name to expect in the server's certificate, if not its host."`
}

// AfterApply is called by the parser, so that a file that cannot be used stops drover at the start.
func (f redisFlags) AfterApply() error { return f.credentials().Check() }

func (f redisFlags) credentials() app.Credentials {
	return app.Credentials{
		User: f.User, Password: os.Getenv(passwordVariable), PasswordFile: f.PasswordFile,
		CAFile: f.TLSCAFile, CertFile: f.TLSCertFile, KeyFile: f.TLSKeyFile, ServerName: f.TLSServerName,
	}
}

func (f redisFlags) redisOptions() app.RedisOptions {
	return app.RedisOptions{
		EnableNotifications: f.EnableNotifications, Budget: float64(f.MonitorBudget), NoMonitor: f.MonitorBudget == 0,
		Unguarded: f.MonitorUnguarded, PubSubLimit: int64(f.PubSubLimit), HotKeys: f.HotKeys, NoDiscovery: f.NoDiscovery,
		NoKeySample: f.NoKeySample, Login: f.credentials().Login,
	}
}

// byteSize is written as in Redis's configuration.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	size := strings.ToLower(strings.TrimSpace(string(text)))
	n, err := humanize.ParseBytes(strings.NewReplacer("kb", "kib", "mb", "mib", "gb", "gib").Replace(size))
	if err != nil || n < 1<<10 || n > 1<<40 {
		return errors.New("write a size from 1kb to 1024gb as Redis does, such as 4mb; a node with no limit needs --redis.monitor-unguarded")
	}
	*b = byteSize(n)
	return nil
}

// percentage is a share from 0 to 1, written as 0% to 100%.
type percentage float64

func (p *percentage) UnmarshalText(text []byte) error {
	digits, hasSign := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if inRange := n >= 0 && n <= 100; err != nil || !inRange {
		return errors.New("write a percentage from 0% to 100%, such as 2%")
	}
	if !hasSign && n > 0 && n <= 1 {
		return fmt.Errorf("%g could mean %g%% or %.6g%%; write one of those", n, n, 100*n)
	}
	*p = percentage(n / 100)
	return nil
}
