package app

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// cache is all that goes by one --cache.name, or by none.
type cache struct {
	name      string
	detectors detectors
	logs      logRoutes
	// up holds the nodes that are being watched.
	up map[string]bool
	// remote is set if its events come from forwarders. It has an entry for each keyspace.
	remote map[string]*remoteKeyspace
	// past is what is left of it from before it went to another consumer.
	past *report.Report
	// learning is true if its detectors have had traffic or incidents since rememberedAt.
	learning     bool
	rememberedAt time.Time
	// merger belongs to the publisher.
	merger merger
}

func newCache(name string, config detector.Config) *cache {
	config.Cache = name
	return &cache{
		name: name, up: map[string]bool{},
		detectors: detectors{config: config, byKeyspace: map[string]*detector.Detector{}},
		logs:      logRoutes{states: map[string]*collector.SourceState{}, nodes: map[*detector.Detector]map[string]bool{}},
	}
}

// isNews reports whether a batch tells that its node has gone down or come up.
func (c *cache) isNews(b *collector.Batch) bool {
	if b.State == nil || b.State.Up && c.up[b.Node] {
		return false
	}
	if c.up[b.Node] = true; !b.State.Up || b.State.Gone {
		delete(c.up, b.Node)
	}
	return true
}

// observe hands a batch to the detectors that it concerns, and passes on what they would like to see.
func (c *cache) observe(b *collector.Batch, request func([]collector.SampleRequest)) {
	if c.learning = c.learning || b.Traffic()+len(b.Statements) > 0; c.logs.has(b) {
		c.observeLog(b, request)
		return
	}
	d := c.detectors.of(b.Keyspace)
	c.logs.noteNode(d, b)
	d.Observe(b)
	request(d.NextSampleRequests())
}

func (c *cache) finish() {
	for _, d := range c.detectors.all {
		d.Finish()
	}
}
