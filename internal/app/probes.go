package app

import (
	"time"

	"github.com/drover/drover/collector"
)

// Every probeEvery, the TTLs of up to probesPerNode keys for each node are asked for.
const (
	probeEvery    = time.Second
	probesPerNode = 4
)

// prober is a source that can ask its node for a key's TTL, without making the caller wait.
type prober interface {
	Name() string
	Probe(collector.KeyRef) bool
}

func probersByNode(sources []collector.Source) map[string]prober {
	probers := map[string]prober{}
	for _, source := range sources {
		if p, ok := source.(prober); ok {
			probers[p.Name()] = p
		}
	}
	return probers
}

// probe passes the detector's questions on. It asks again later for those that get no answer.
func (p *pipeline) probe(probers map[string]prober) {
	for _, key := range p.detector.NextProbes(probesPerNode * len(probers)) {
		if node, ok := probers[key.Node]; ok {
			node.Probe(key)
		}
	}
}
