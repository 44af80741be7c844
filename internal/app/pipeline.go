// Package app wires sources to the detector, and the detector to the outputs.
package app

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/render"
)

// The time from one snapshot to the next, by what has happened since.
const (
	afterNews    = 50 * time.Millisecond // an incident opened or closed, or a source changed state
	afterTraffic = 250 * time.Millisecond
	afterNothing = time.Second
	// Deadlines draw near and actions are taken without any traffic.
	whileMitigating = 200 * time.Millisecond
)

const notYetConnected = "not connected yet"

// pipeline is a detector and what comes out of it. One goroutine at a time may use it; any may
// load snapshot, takenAt and attached.
type pipeline struct {
	detectors detectors
	logs      logRoutes
	answerers []answerer
	// up holds the nodes that are being watched.
	up     map[string]bool
	masker *mask.Masker
	// canMitigate is true for an exporter, whose reports say so even when mitigator is nil: off.
	canMitigate bool
	mitigator   *mitigate.Mitigator
	// pause is how long after the last snapshot the next one is due.
	pause time.Duration

	snapshot atomic.Pointer[detector.Report]
	takenAt  atomic.Pointer[time.Time]
	attached atomic.Bool
}

// newPipeline returns a pipeline that hands masked incidents to config.OnIncident.
func newPipeline(config detector.Config, keys mask.Mode) *pipeline {
	p := &pipeline{masker: mask.New(keys, config.Patterns)}
	if config.Thresholds == (detector.Thresholds{}) {
		config.Thresholds = detector.DefaultThresholds()
	}
	notify := config.OnIncident
	config.OnIncident = func(i detector.Incident) {
		p.pause = afterNews
		if notify != nil {
			notify(p.masker.Incident(i))
		}
	}
	p.detectors = detectors{config: config, byKeyspace: map[string]*detector.Detector{}}
	p.up = map[string]bool{}
	p.logs = logRoutes{states: map[string]*collector.SourceState{}, nodes: map[*detector.Detector]map[string]bool{}}
	return p
}

// announce makes the sources that know their nodes show as down until they say otherwise.
func (p *pipeline) announce(sources []collector.Source) {
	var names []string
	for _, source := range sources {
		switch named := source.(type) {
		case interface{ Names() []string }:
			names = append(names, named.Names()...)
		case interface{ Name() string }:
			names = append(names, named.Name())
		}
	}
	p.detectors.config.Keyspaces = len(names)
	for _, name := range names {
		p.observe(&collector.Batch{Node: name, Keyspace: name, State: &collector.SourceState{Live: true, Problem: notYetConnected}})
	}
}

// watch runs live sources until all have ended, one fails or ctx is cancelled, and publishes
// snapshots meanwhile.
func (p *pipeline) watch(ctx context.Context, sources []collector.Source) error {
	q := newQueue(queueBatches)
	group, ctx := errgroup.WithContext(ctx)
	for _, source := range sources {
		sink := q.put
		if log, ok := source.(*liveLog); ok && log.canWait() {
			sink = q.putWhenRoomy
		}
		group.Go(func() error {
			if err := source.Run(ctx, sink); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		})
	}
	go func() {
		_ = group.Wait() // returned below
		close(q.filled)
	}()
	p.answerers = answerers(sources)
	p.consume(q)
	return group.Wait()
}

func (p *pipeline) consume(q *queue) {
	published := time.Now()
	due := time.NewTimer(p.pause)
	defer due.Stop()
	probesDue := time.NewTicker(probeEvery)
	defer probesDue.Stop()
	for {
		select {
		case b, open := <-q.filled:
			if !open {
				p.observe(q.takeOwed()...)
				return
			}
			pause := p.pause
			p.observe(b)
			q.recycle(b)
			if p.pause < pause {
				due.Reset(p.pause - time.Since(published))
			}
		case <-probesDue.C:
			p.probe()
		case <-due.C:
			p.observe(q.takeOwed()...)
			p.publish()
			published = time.Now()
			due.Reset(p.pause)
		}
	}
}

func (p *pipeline) observe(batches ...*collector.Batch) {
	for _, b := range batches {
		switch {
		case b.State != nil && (!b.State.Up || !p.up[b.Node]):
			if p.pause, p.up[b.Node] = afterNews, true; !b.State.Up {
				delete(p.up, b.Node)
			}
		case len(b.Events) > 0 || len(b.Statements) > 0:
			p.pause = min(p.pause, afterTraffic)
		}
		if p.logs.isLog(b) {
			p.observeLog(b)
			continue
		}
		if p.mitigator != nil {
			p.mitigator.Observe(b)
		}
		d := p.detectors.of(b.Keyspace)
		p.logs.noteNode(d, b)
		d.Observe(b)
		p.look(d.NextLooks())
	}
}

func (p *pipeline) publish() *detector.Report {
	r := p.detectors.report()
	if p.canMitigate {
		r.Mitigation = p.mitigator.Report()
	}
	r = p.masker.Report(r)
	now := time.Now()
	p.takenAt.Store(&now)
	p.snapshot.Store(r)
	if p.pause = afterNothing; p.mitigator != nil {
		p.updateTargets()
		p.pause = whileMitigating
	}
	// Readiness stays: an exporter taken out of service could not tell anyone that Redis is down.
	if len(r.Sources) > 0 && !slices.ContainsFunc(r.Sources, func(s detector.Source) bool { return !s.Up && !s.Log }) {
		p.attached.Store(true)
	}
	return r
}

// finish ends the incidents that are open, and returns the last snapshot.
func (p *pipeline) finish() *detector.Report {
	for _, d := range p.detectors.all {
		d.Finish()
	}
	return p.publish()
}

func logIncident(logger *slog.Logger, i *detector.Incident) {
	level, message := slog.LevelWarn, "incident opened"
	if !i.Open() {
		level, message = slog.LevelInfo, "incident closed"
	}
	attrs := []slog.Attr{slog.String("id", i.ID), slog.String("kind", string(i.Kind)), slog.String("severity", string(i.Severity))}
	for _, attr := range []slog.Attr{
		slog.String("cause", string(i.Cause)), slog.String("node", i.Node), slog.String("key", i.Key), slog.String("pattern", i.Pattern),
	} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	attrs = append(attrs, slog.Uint64("origin_loads", i.OriginLoads), slog.String("story", render.Story(i)))
	logger.LogAttrs(context.Background(), level, message, attrs...)
}
