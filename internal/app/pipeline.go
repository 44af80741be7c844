// Package app wires sources to the detector, and the detector to the outputs.
package app

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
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

// pipeline is the detectors and what comes out of them. One goroutine at a time may use it; any may
// load snapshot, takenAt and attached.
type pipeline struct {
	// config's Cache is the name, if any, of the cache that the process's own sources show.
	config    detector.Config
	caches    []*cache
	departed  []departure
	answerers []answerer
	// topics, remote and saver are nil where they are not used.
	topics *topics
	remote *remote
	saver  *saver
	masker *mask.Masker
	// canMitigate is true for an exporter, whose reports say so even when mitigator is nil: off.
	canMitigate bool
	mitigator   *mitigate.Mitigator
	// pause is how long after the last snapshot the next one is due.
	pause time.Duration

	snapshot atomic.Pointer[report.Report]
	takenAt  atomic.Pointer[time.Time]
	attached atomic.Bool
}

// newPipeline returns a pipeline that hands masked incidents to config.OnIncident.
func newPipeline(config detector.Config, keys mask.Mode, secret string) *pipeline {
	p := &pipeline{masker: mask.New(keys, patternsToMask(config.Patterns), secret)}
	if config.Thresholds == (detector.Thresholds{}) {
		config.Thresholds = detector.DefaultThresholds()
	}
	if notify := config.OnIncident; notify != nil {
		config.OnIncident = func(i report.Incident) {
			p.pause = afterNews
			notify(p.masker.Incident(i))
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
	p.answerers = answerers(sources)
	p.consume(q)
	return wait()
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

func (p *pipeline) publish() *report.Report {
	r := p.report()
	if p.topics != nil {
		p.topics.addTo(r)
	}
	if p.remote != nil {
		p.matchServers()
		r.Notes = append(r.Notes, p.remoteNotes()...)
	}
	if p.canMitigate {
		r.Mitigation = p.mitigator.Report()
	}
	r = p.masker.Report(r)
	now := time.Now()
	p.takenAt.Store(&now)
	p.snapshot.Store(r)
	if p.topics != nil {
		p.topics.sendClosed(r, false)
	}
	if p.pause = afterNothing; p.mitigator != nil {
		p.updateTargets()
		p.pause = whileMitigating
	}
	// Readiness stays: an exporter taken out of service could not tell anyone that Redis is down.
	if attached(r) {
		p.attached.Store(true)
	} else if p.topics != nil && len(r.Kafka.Topics) > 0 && !p.attached.Load() {
		p.pause = min(p.pause, afterTraffic) // a topic sends no batch when it comes up
	}
	return r
}

// finish ends the incidents that are open, and returns the last snapshot.
func (p *pipeline) finish() *report.Report {
	for _, c := range p.caches {
		c.finish()
	}
	return p.publish()
}
