package app

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"

	"github.com/prometheus/common/version"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/mask"
)

// RedisOptions say how every node is watched.
type RedisOptions = live.Options

// Credentials supply the user, password and TLS that an address leaves out.
type Credentials = live.Credentials

// LogOptions are the --query-log flags.
type LogOptions = logfile.Options

// Settings are what run and analyze have in common.
type Settings struct {
	// ConfigFile is the YAML file, if there is one.
	ConfigFile string
	Keys       mask.Mode
	// Secret keys every digest and hash that leaves the process. Without one they are keyed at random.
	Secret string
	// Redis holds the --redis.* flags that apply to every node.
	Redis RedisOptions
	// Logs are the database's.
	Logs LogOptions
	// CapturePorts are Redis's in captured packets, if they were given.
	CapturePorts []uint16
	// CaptureInterface, if set, is where run and forward read packets in place of MONITOR.
	CaptureInterface string
	// Logger is required, and must not block; see NewLogger.
	Logger *slog.Logger
}

// RunOptions are the flags of drover run.
type RunOptions struct {
	Settings
	Addrs []string
	// Cache names the cache of Addrs and the logs. With Kafka it defaults to DefaultCache.
	Cache    string
	Kafka    KafkaOptions
	Web      WebOptions
	Storage  StorageOptions
	Mitigate MitigationMode
	// Reload makes the rules be read again from ConfigFile.
	Reload <-chan os.Signal
	// CheckOnly stops after the settings have been checked, with no connection made.
	CheckOnly bool
}

// Run watches Redis servers and query logs, and serves what it finds, until ctx is cancelled.
func Run(ctx context.Context, o RunOptions) error {
	file, err := config.Load(o.ConfigFile)
	if err != nil {
		return err
	}
	topics, err := o.Kafka.open(o.Settings, false)
	if err != nil {
		return err
	}
	o.Redis.Passive = topics.events != nil
	sources, client, err := o.redisSources(ctx, o.Addrs, file, o.CheckOnly)
	if err != nil {
		return err
	}
	defer collector.Close(sources)
	logs, err := o.Logs.Sources(o.Logger)
	if err != nil {
		return err
	}
	defer collector.Close(logs)
	if err := o.Web.Check(); err != nil {
		return err
	}
	past, err := o.openHistory(file, sources)
	if err != nil {
		return err
	}
	defer past.Close()
	mitigation := MitigationOptions{Mode: o.Mitigate, Config: file.Mitigation, Client: client}
	if sources = slices.Concat(sources, logs, topics.sources()); o.CheckOnly {
		_, err := mitigation.mitigator(nil, nil, o.Logger)
		return err
	}
	o.Logger.Info("starting drover", "version", version.Version, "keys", string(o.Keys), "mitigate", string(o.Mitigate))
	config := detectorConfig(file)
	if config.Cache = o.Cache; o.Kafka.inUse() {
		config.Cache = cmp.Or(o.Cache, DefaultCache)
	}
	e, err := Start(ctx, Options{
		Sources: sources, Detector: config, Keys: o.Keys, Secret: o.Secret, Web: o.Web, Mitigation: mitigation, Logger: o.Logger, topics: topics, history: past,
	})
	if err != nil {
		return err
	}
	if err := e.waitReloading(o.Reload, o.ConfigFile); err != nil {
		return err
	}
	o.Logger.Info("stopped")
	return nil
}

func (s Settings) masker(file *config.Config) *mask.Masker {
	return mask.New(s.Keys, patternsToMask(file.Patterns), s.Secret)
}

func detectorConfig(file *config.Config) detector.Config {
	return detector.Config{Thresholds: file.Thresholds, Patterns: file.Patterns, MutedQueries: file.MutedQueries}
}

// beside runs support for as long as work does, and then waits for it to stop. If support ends first,
// work's context ends.
func beside(ctx context.Context, support, work func(context.Context) error) error {
	working, stopWork := context.WithCancel(ctx)
	supporting, stopSupport := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() {
		defer stopWork()
		done <- support(supporting)
	}()
	err := work(working)
	stopSupport()
	return cmp.Or(<-done, err)
}
