package app

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/report"
)

// MitigationMode is the value of --mitigate.
type MitigationMode = mitigate.Mode

// MitigationOptions say whether and how an exporter mitigates. The zero value is off.
type MitigationOptions struct {
	Mode   MitigationMode
	Config mitigate.Config
	Client RedisClient
}

// RedisClient returns a client of the servers to act on.
type RedisClient = func(keyspace string, db uint32) (redis.UniversalClient, error)

// mitigator returns nil if mitigation is off. Otherwise it reads the origins' secrets.
func (o MitigationOptions) mitigator(masker *mask.Masker, past *history.History, logger *slog.Logger) (*mitigate.Mitigator, error) {
	if o.Mode == "" || o.Mode == mitigate.Off {
		return nil, nil
	}
	if o.Client == nil {
		return nil, errors.New("--mitigate needs a server to act on; add --redis.addr")
	}
	return mitigate.New(mitigate.Options{
		Mode: o.Mode, Config: o.Config, Client: o.Client,
		OnAction: func(action report.Mitigation) {
			action = masker.Mitigation(action)
			logMitigation(logger, action)
			past.Mitigation(action)
		},
		OnAlarm: func(rule, text string) {
			logger.Error("mitigation needs attention", "rule", mask.Printable(rule), "reason", mask.Printable(text))
		},
	})
}

func logMitigation(logger *slog.Logger, m report.Mitigation) {
	level := slog.LevelInfo
	if m.Result == report.Failed {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("rule", m.Rule), slog.String("action", string(m.Action))}
	if m.Key != "" {
		attrs = append(attrs, slog.String("key", m.Key))
	}
	attrs = append(attrs, slog.Uint64("count", m.Count), slog.String("result", string(m.Result)), slog.String("reason", m.Reason))
	logger.LogAttrs(context.Background(), level, "mitigation", attrs...)
}

// watchAndMitigate is watch with the mitigator beside it. The sources outlive the mitigator, because
// an action that is under way needs their clients, and their sight of writes, to tidy up.
func (p *pipeline) watchAndMitigate(ctx context.Context, sources []collector.Source) error {
	if p.mitigator == nil {
		return p.watch(ctx, sources)
	}
	return beside(ctx, func(ctx context.Context) error { return p.watch(ctx, sources) }, func(ctx context.Context) error {
		p.mitigator.Run(ctx)
		return nil
	})
}

// showMitigator lets the mitigator see the application's writes, under the name of the servers that it acts on.
func (p *pipeline) showMitigator(c *cache, b *collector.Batch) {
	if p.mitigator == nil || c.logs.has(b) {
		return
	}
	if c.remote != nil {
		forwarded := *b
		forwarded.Keyspace, forwarded.Searches = c.remoteOf(b.Keyspace).keyspace, 1 // a topic does not say, so there may have been one
		b = &forwarded
	}
	p.mitigator.Observe(b)
}

// updateTargets comes after a snapshot, whose forecasts the targets use. No batch is let through
// meanwhile, so that the targets are as new as the last write that the mitigator has seen.
func (p *pipeline) updateTargets() {
	var targets []*report.Targets
	for _, c := range p.caches {
		for _, d := range c.detectors.all {
			if c.remote == nil {
				targets = append(targets, d.Targets())
			} else if r := c.remoteOf(c.detectors.keyspaceOf(d)); r.usable() {
				targets = append(targets, d.Targets())
				r.narrow(targets[len(targets)-1])
			}
		}
	}
	p.mitigator.Update(targets)
}

// Reload replaces the mitigation rules by those of a file, and logs how it went.
func (e *Exporter) Reload(configFile string) {
	m := e.pipeline.mitigator
	if m == nil {
		e.logger.Warn("nothing was reloaded: only mitigation rules can be, and --mitigate is off; other settings need a restart")
		return
	}
	var rules mitigate.Config
	file, err := config.Load(configFile)
	if err == nil {
		rules = file.Mitigation
	}
	if err := m.Reload(rules, err); err != nil {
		e.logger.Error("the rules were not reloaded, and the old ones stay", "err", mask.Printable(err.Error()))
		return
	}
	e.logger.Info("reloaded the mitigation rules; the file's other sections need a restart", "rules", len(rules.Rules))
}

// waitReloading is Wait, with a reload at each signal meanwhile.
func (e *Exporter) waitReloading(signals <-chan os.Signal, configFile string) error {
	stopped := make(chan error, 1)
	go func() { stopped <- e.Wait() }()
	for {
		select {
		case <-signals:
			e.Reload(configFile)
		case err := <-stopped:
			return err
		}
	}
}
