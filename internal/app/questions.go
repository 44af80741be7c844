package app

import (
	"time"

	"github.com/drover/drover/collector"
)

// Every probeEvery, the TTLs of up to probesPerKeyspace keys are asked for.
const (
	probeEvery        = time.Second
	probesPerKeyspace = 5
)

// probe passes the questions about TTLs on. Those that get no answer are asked again later.
func (p *pipeline) probe() {
	for _, c := range p.caches {
		for keyspace, d := range c.detectors.byKeyspace {
			for _, key := range d.NextProbes(probesPerKeyspace) {
				p.ask(c, keyspace, key)
			}
		}
	}
}

func (p *pipeline) ask(c *cache, keyspace string, key collector.KeyRef) {
	if p.saver != nil { // the detector may know the key by a keyed hash
		key.Hash = collector.HashKey(key.DB, []byte(key.Key))
	}
	var reachable bool
	if key.Node, reachable = p.serverOf(c, keyspace, key); reachable {
		for _, source := range p.sources {
			if source.Probe != nil {
				source.Probe(key)
			}
		}
	}
}

func (p *pipeline) requestSamples(requests []collector.SampleRequest) {
	for _, request := range requests {
		for _, source := range p.sources {
			if source.RequestSample != nil {
				source.RequestSample(request)
			}
		}
	}
}
