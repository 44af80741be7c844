package app

import (
	"maps"
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
)

// logRoutes shows a database's log to every keyspace, since any may be the cache in front of it.
// One detector, the host, counts the statements and lists the logs among its sources.
type logRoutes struct {
	states map[string]*collector.SourceState
	host   *detector.Detector
	// nodes holds the Redis nodes of each detector that has any.
	nodes map[*detector.Detector]map[string]bool
}

func (r *logRoutes) has(b *collector.Batch) bool { return isLog(b, r.states[b.Node] != nil) }

// isLog reports whether b comes from a database's log. known says that its node has been seen to be one.
func isLog(b *collector.Batch, known bool) bool {
	if b.State != nil {
		return b.State.Log
	}
	return len(b.Statements) > 0 || len(b.Events) == 0 && b.Keyspace == "" && known
}

func (r *logRoutes) noteNode(d *detector.Detector, b *collector.Batch) {
	switch {
	case b.State == nil:
	case b.State.Gone:
		if delete(r.nodes[d], b.Node); len(r.nodes[d]) == 0 {
			delete(r.nodes, d)
		}
	case r.nodes[d] == nil:
		r.nodes[d] = map[string]bool{b.Node: true}
	default:
		r.nodes[d][b.Node] = true
	}
}

func (c *cache) observeLog(b *collector.Batch, request func([]collector.SampleRequest)) {
	r := &c.logs
	c.chooseLogHost()
	if b.State != nil {
		r.states[b.Node] = b.State
	}
	if len(c.detectors.all) > 1 || len(r.nodes) > 0 {
		b.Until = 0 // Redis keeps the time
	}
	r.host.Observe(b)
	request(r.host.NextSampleRequests())
	if len(b.Statements) == 0 {
		return
	}
	echo := *b
	echo.Echo, echo.State, echo.Unparsed, echo.Dropped = true, nil, 0, 0
	for _, d := range c.detectors.all {
		if d != r.host && r.nodes[d] != nil {
			d.Observe(&echo)
			request(d.NextSampleRequests())
		}
	}
}

// chooseLogHost moves the logs on from a keyspace that has lost its nodes, as an address does
// when it turns out to be part of a cluster.
func (c *cache) chooseLogHost() {
	r := &c.logs
	if r.nodes[r.host] != nil {
		return
	}
	i := slices.IndexFunc(c.detectors.all, func(d *detector.Detector) bool { return r.nodes[d] != nil })
	if i < 0 {
		if r.host == nil {
			r.host = c.detectors.of("")
		}
		return
	}
	old := r.host
	r.host = c.detectors.all[i]
	for _, name := range slices.Sorted(maps.Keys(r.states)) {
		old.Observe(&collector.Batch{Node: name, State: &collector.SourceState{Log: true, Gone: true}})
		r.host.Observe(&collector.Batch{Node: name, State: r.states[name]})
	}
	if old != nil {
		c.detectors.dropIfUnused(old)
	}
}
