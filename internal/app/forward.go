package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/prometheus/common/version"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/replay"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/exporter"
	"github.com/drover/drover/report"
)

// ForwardOptions are the flags and arguments of drover forward.
type ForwardOptions struct {
	Settings
	// Inputs are recordings, which are sent whole, and then Forward returns. Or they are Redis URLs.
	Inputs []string
	Addrs  []string
	Cache  string
	Kafka  KafkaOptions
	Web    WebOptions
	// Name tells this forwarder from others. It defaults to the host's.
	Name string
	// CheckOnly stops after the settings have been checked, with no connection made.
	CheckOnly bool
}

// Forward sends what its sources see to the events topic, until ctx is cancelled or its recordings end.
func Forward(ctx context.Context, o ForwardOptions) error {
	file, err := config.Load(o.ConfigFile)
	if err != nil {
		return err
	}
	topics, err := o.Kafka.open(o.Settings, true)
	if err != nil {
		return err
	}
	paths, urls, err := splitInputs(o.Inputs)
	if err != nil {
		return err
	}
	sources, _, err := o.redisSources(ctx, append(urls, o.Addrs...), file, o.CheckOnly || len(paths) > 0)
	if err != nil {
		return err
	}
	defer collector.Close(sources)
	if sources = append(sources, topics.sources()...); len(paths) > 0 && (len(sources) > 0 || o.CaptureInterface != "") {
		return errors.New("a recording cannot be forwarded beside live sources, because its time is not theirs; run two forwarders, with two names of caches")
	}
	var recordings *replay.Replay
	if len(paths) == 0 {
		logs, err := o.Logs.Sources(o.Logger)
		if err != nil {
			return err
		}
		defer collector.Close(logs)
		sources = append(sources, logs...)
	} else if recordings, err = o.recordings(ctx, paths, file); err != nil {
		return err
	}
	if err := o.Web.Check(); err != nil || o.CheckOnly {
		return err
	}

	host, _ := os.Hostname() // only a name to show
	f := newForwarder(topics, len(paths) > 0, o.sealing(o.masker(file), wire.Options{
		Cache: cmp.Or(o.Cache, DefaultCache), Sender: cmp.Or(o.Name, host, "forwarder"),
	}))
	o.Logger.Info("starting to forward", "version", version.Version, "cache", f.cache, "topic", o.Kafka.EventsTopic, "keys", string(o.Keys))
	err = o.serve(ctx, f, func(ctx context.Context) error {
		return f.run(ctx, func(observe func(*collector.Batch)) error {
			if recordings != nil {
				return recordings.Run(ctx, observe)
			}
			for _, b := range announcements(sources) {
				observe(b)
			}
			q, wait := startSources(ctx, sources)
			q.drain(observe)
			return wait()
		})
	})
	if sent := topics.forwarded.Status(); err == nil && len(paths) > 0 && sent.Dropped > 0 {
		err = fmt.Errorf("%d events did not reach the topic %s: %s", sent.Dropped, o.Kafka.EventsTopic, cmp.Or(sent.Problem, "interrupted"))
	} else if err == nil {
		o.Logger.Info("stopped", "messages", sent.Messages, "bytes", sent.Bytes, "dropped_events", sent.Dropped)
	}
	return err
}

// serve runs work, with the producer and the web server beside it.
func (o ForwardOptions) serve(ctx context.Context, f *forwarder, work func(context.Context) error) error {
	var ready atomic.Bool
	masker := o.masker(new(config.Config))
	handler, err := exporter.NewForwarderHandler(exporter.ForwarderOptions{
		Status:        func() *report.Report { return masker.Report(f.report()) },
		TelemetryPath: o.Web.TelemetryPath, Logger: o.Logger,
		Ready: func() bool { // and stays so, as an exporter does
			if !ready.Load() && attached(f.report()) {
				ready.Store(true)
			}
			return ready.Load()
		},
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if _, err := o.Web.serve(ctx, group, handler, o.Logger); err != nil {
		return err
	}
	group.Go(func() error {
		defer stop()
		return beside(ctx, f.topics.forwarded.Run, work)
	})
	return group.Wait()
}
