// Package app wires sources to the detector, and the detector to the outputs.
package app

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/report"
)

// The time from one snapshot to the next, by what has happened since.
const (
	afterNews    = 50 * time.Millisecond // an incident opened or closed, or a source changed state
	afterTraffic = 250 * time.Millisecond
	afterNothing = time.Second
	// Deadlines draw near and actions are taken without any traffic.
	whileMitigating = 200 * time.Millisecond
)

// pipeline takes batches to the detectors, and snapshots of those to a publisher. One goroutine at a
// time may use it.
type pipeline struct {
	// config's Cache is the name, if any, of the cache that the process's own sources show.
	config   detector.Config
	caches   []*cache
	departed []departure
	sources  []collector.Description
	out      *publisher
	// remote, saver and mitigator are nil without --kafka.events-topic, --save and --mitigate.
	remote    *remote
	saver     *saver
	mitigator *mitigate.Mitigator
	// history is nil unless what is learned is stored.
	history *history.History
	// pause is how long after the last report the next snapshot is due.
	pause time.Duration
}

func newPipeline(config detector.Config, keys mask.Mode, secret string, sinks ...Sink) *pipeline {
	p := &pipeline{out: &publisher{masker: mask.New(keys, patternsToMask(config.Patterns), secret), sinks: sinks, addStatus: func(*report.Report) {}}}
	config.Thresholds = cmp.Or(config.Thresholds, detector.DefaultThresholds())
	if len(sinks) > 0 {
		config.OnIncident = func(i report.Incident) {
			p.pause = afterNews
			if c := p.findCache(i.Cache); c != nil {
				c.learning = true
			}
			p.out.push(i)
		}
	}
	p.config = config
	return p
}

// announce makes the sources that know their nodes show as down until they say otherwise.
func (p *pipeline) announce(sources []collector.Source) {
	batches := announcements(sources)
	if p.remote == nil {
		keyspaces := map[string]bool{}
		for _, b := range batches {
			keyspaces[b.Keyspace] = true
		}
		p.expectKeyspaces(len(keyspaces))
	}
	p.observe(batches...)
}

// expectKeyspaces shares out the memory of the detectors that are still to be made.
func (p *pipeline) expectKeyspaces(n int) {
	p.cacheNamed(p.config.Cache).detectors.config.Keyspaces = n
}

// watch runs live sources until all have ended, one fails or ctx is cancelled, and publishes
// snapshots meanwhile.
func (p *pipeline) watch(ctx context.Context, sources []collector.Source) error {
	q, wait := startSources(ctx, sources)
	for _, source := range sources {
		p.sources = append(p.sources, source.Describe())
	}
	p.consume(q)
	return wait()
}

// consume reads q until it is closed. Reports are made beside it, one at a time.
func (p *pipeline) consume(q *queue) {
	published := time.Now()
	var publishing chan struct{} // nil between reports
	due := time.NewTimer(p.pause)
	defer due.Stop()
	probesDue := time.NewTicker(probeEvery)
	defer probesDue.Stop()
	for {
		select {
		case b, open := <-q.filled:
			if !open {
				if p.observe(q.takeDropped()...); publishing != nil {
					<-publishing
				}
				return
			}
			pause := p.pause
			if p.take(q, b); p.pause < pause && publishing == nil {
				due.Reset(p.pause - time.Since(published))
			}
		case <-probesDue.C:
			p.probe()
		case <-due.C:
			p.observe(q.takeDropped()...)
			s := p.snapshotWhileReading(q)
			publishing = make(chan struct{})
			go func(done chan<- struct{}) {
				p.out.publish(s, false)
				close(done)
			}(publishing)
		case <-publishing:
			published, publishing = time.Now(), nil
			due.Reset(p.pause)
		}
	}
}

func (p *pipeline) take(q *queue, b *collector.Batch) {
	p.observe(b)
	q.recycle(b)
}

// snapshotWhileReading reads on between the detectors, up to a node that leaves its keyspace. That node may have
// gone to a detector whose turn is over, and a report that lacks it could make the exporter ready too early.
func (p *pipeline) snapshotWhileReading(q *queue) *snapshot {
	var leaving *collector.Batch
	s := p.snapshot(func() {
		for n := len(q.filled); n > 0 && leaving == nil; n-- {
			if b := <-q.filled; b.State != nil && b.State.Gone {
				leaving = b
			} else {
				p.take(q, b)
			}
		}
	})
	if leaving != nil {
		p.take(q, leaving)
	}
	return s
}

func (p *pipeline) observe(batches ...*collector.Batch) {
	for _, b := range batches {
		if c := p.route(b); c != nil {
			p.observeIn(c, b)
		}
	}
}

func (p *pipeline) observeIn(c *cache, b *collector.Batch) {
	if p.saver != nil {
		p.saver.observe(b, c.detectors.config.Keyspaces)
	}
	if c.isNews(b) || b.Mark != collector.NoMark {
		p.pause = afterNews
	} else if len(b.Events) > 0 || len(b.Statements) > 0 {
		p.pause = min(p.pause, afterTraffic)
	}
	p.showMitigator(c, b)
	if b.Node != "" || b.Mark == collector.NoMark {
		c.observe(b, p.requestSamples)
	}
	switch b.Mark {
	case collector.Paused:
		c.finish()
	case collector.Vacated:
		if d := c.detectors.byKeyspace[b.Keyspace]; d != nil {
			d.Finish()
		}
	case collector.Released:
		p.release(c)
	case collector.NoMark:
	}
}

// snapshot takes each detector's own report, and calls between after each, which may observe batches.
func (p *pipeline) snapshot(between func()) *snapshot {
	if p.pause = afterNothing; p.mitigator != nil {
		p.pause = whileMitigating
	} else if p.config.Cache != "" && !p.out.attached.Load() {
		p.pause = afterTraffic // a topic sends no batch when it comes up
	}
	s := &snapshot{takenAt: time.Now(), named: p.config.Cache != "", departed: slices.Clone(p.departed)}
	if !s.named {
		p.cacheNamed("")
	}
	for _, c := range slices.Clone(p.caches) {
		if c.learning && time.Since(c.rememberedAt) >= rememberEvery {
			p.remember(c)
		}
		s.caches = append(s.caches, c.snapshot(between))
	}
	if p.remote != nil {
		p.matchServers()
		s.notes = p.remoteNotes()
	}
	if p.mitigator != nil {
		p.updateTargets()
	}
	return s
}

// publish makes a report on the caller's goroutine.
func (p *pipeline) publish() *report.Report { return p.out.publish(p.snapshot(func() {}), false) }

// finish ends the incidents that are open, and returns the last report.
func (p *pipeline) finish() *report.Report {
	for _, c := range p.caches {
		p.remember(c) // with its incidents still open, so that the next run goes on with them
		c.finish()
	}
	p.history = nil
	return p.out.publish(p.snapshot(func() {}), true)
}
