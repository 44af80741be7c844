package app

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

// freshFor is how long after its last fresh batch a forwarded cache may still be acted on.
const freshFor = 3 * time.Second

// remote is the part of a pipeline whose events come from forwarders. Its own servers are then
// only asked and written to, and its own logs count only while it holds the cache that they belong to.
type remote struct {
	// servers holds the nodes behind --redis.addr, by name.
	servers map[string]server
	logs    map[string]*collector.Batch
	// secret keys its own logs, which match the keys of the forwarders that share it.
	secret *wire.Secret
	logger *slog.Logger
}

type server struct {
	keyspace string
	state    collector.SourceState
}

// remoteKeyspace is what it takes to act on servers that are seen only through forwarders.
type remoteKeyspace struct {
	nodes map[string]remoteNode
	// keyspace is what the same servers are called behind --redis.addr, if they are there.
	keyspace string
	// freshAt is when a fresh batch last came, by the wall clock. It is zero after a stale one.
	freshAt time.Time
	// Losses and incidents from before the events were fresh are history, and no reason to act.
	oldLosses  uint64
	freshSince time.Time
}

type remoteNode struct {
	id string
	up bool
}

// route returns the cache that a batch belongs to, or nil if no detector is to see it.
func (p *pipeline) route(b *collector.Batch) *cache {
	switch r := p.remote; {
	case r == nil:
		return p.cacheNamed(p.config.Cache)
	case b.Cache != "":
		return p.routeForwarded(b)
	case isLog(b, r.logs[b.Node] != nil):
		r.secret.Apply(b)
		if b.State != nil {
			r.logs[b.Node] = &collector.Batch{Node: b.Node, State: b.State, IDSpace: b.IDSpace}
		}
		return p.findCache(p.config.Cache)
	default:
		p.observeServer(b)
		return nil
	}
}

func (p *pipeline) routeForwarded(b *collector.Batch) *cache {
	c := p.findCache(b.Cache)
	if c == nil && b.Mark != collector.NoMark && b.Node == "" {
		return nil
	}
	if c == nil {
		p.remote.logger.Info("watching a cache through its forwarders", "cache", mask.Printable(b.Cache))
		c = p.cacheNamed(b.Cache)
		c.detectors.config.Keyspaces = 1 // any more take smaller shares
		if c.remote = map[string]*remoteKeyspace{}; c.name == p.config.Cache {
			for _, name := range slices.Sorted(maps.Keys(p.remote.logs)) {
				c.observe(p.remote.logs[name], p.requestSamples)
			}
		}
	}
	if b.Node == "" || c.logs.has(b) {
		return c
	}
	r := c.remoteOf(b.Keyspace)
	if b.State != nil {
		if r.nodes[b.Node] = (remoteNode{b.State.ID, b.State.Up}); b.State.Gone {
			delete(r.nodes, b.Node)
		}
	}
	switch now := time.Now(); {
	case b.Stale:
		r.freshAt = time.Time{}
	case len(b.Events) > 0 || b.Until != 0:
		if d := c.detectors.byKeyspace[b.Keyspace]; d != nil && now.Sub(r.freshAt) > freshFor {
			r.oldLosses, r.freshSince = d.Losses(), d.Now()
		}
		r.freshAt = now
	}
	return c
}

func (c *cache) remoteOf(keyspace string) *remoteKeyspace {
	if c.remote[keyspace] == nil {
		c.remote[keyspace] = &remoteKeyspace{nodes: map[string]remoteNode{}}
	}
	return c.remote[keyspace]
}

// observeServer takes in a server's state, and passes its answers to the cache that asked.
func (p *pipeline) observeServer(b *collector.Batch) {
	if b.State != nil {
		if p.remote.servers[b.Node] = (server{b.Keyspace, *b.State}); b.State.Gone {
			delete(p.remote.servers, b.Node)
		}
	}
	b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Op != collector.OpTTL })
	for _, c := range p.caches {
		for name, r := range c.remote {
			if len(b.Events) > 0 && r.keyspace == b.Keyspace && r.usable() {
				c.detectors.of(name).Observe(&collector.Batch{Events: b.Events})
			}
		}
	}
}

// matchServers finds each cache's servers by their ids, so that nothing is written to a server
// that the events are not from. Only where ids are lacking does --cache.name decide.
func (p *pipeline) matchServers() {
	for _, c := range p.caches {
		for _, r := range c.remote {
			r.match(p.remote.servers, c.name == p.config.Cache && len(c.remote) == 1)
		}
	}
}

func (r *remoteKeyspace) match(servers map[string]server, named bool) {
	keyspaces, comparable := map[string]bool{}, false
	r.keyspace = ""
	for _, s := range servers {
		if !s.state.Up {
			continue
		}
		keyspaces[s.keyspace] = true
		for _, n := range r.nodes {
			comparable = comparable || s.state.ID != "" && n.id != ""
			if n.up && n.id != "" && n.id == s.state.ID { // one that is down may have left the keyspace to a stranger
				r.keyspace = s.keyspace
			}
		}
	}
	if !comparable && len(keyspaces) == 1 && named {
		r.keyspace = slices.Collect(maps.Keys(keyspaces))[0]
	}
}

func (r *remoteKeyspace) usable() bool { return r.keyspace != "" && time.Since(r.freshAt) <= freshFor }

// serverOf returns the name under which the node that a key was seen on can be asked about it.
func (p *pipeline) serverOf(c *cache, keyspace string, key collector.KeyRef) (node string, ok bool) {
	if c.remote == nil {
		return key.Node, true
	}
	r := c.remoteOf(keyspace)
	if !r.usable() || mask.IsSealed(key.Key) {
		return "", false
	}
	id := r.nodes[key.Node].id
	for name, s := range p.remote.servers {
		sameNode := s.state.ID == id && id != "" || (id == "" || s.state.ID == "") && !s.state.Cluster && !s.state.Replica
		if s.keyspace == r.keyspace && sameNode {
			return name, true
		}
	}
	for _, source := range p.sources {
		// A capture does not tell which node of a cluster the key is on.
		if source.Owner != nil && id == "" {
			return source.Owner(r.keyspace, key.Key), true
		}
	}
	return "", false
}

// narrow leaves the targets that may be acted on: real keys, and what has happened just now.
func (r *remoteKeyspace) narrow(t *report.Targets) {
	t.Keyspace, t.Losses = r.keyspace, t.Losses-r.oldLosses
	t.Keys = slices.DeleteFunc(t.Keys, func(k report.BusyKey) bool { return mask.IsSealed(k.Key) })
	t.Busiest = slices.DeleteFunc(t.Busiest, func(k report.TopKey) bool { return mask.IsSealed(k.Key) })
	t.Incidents = slices.DeleteFunc(t.Incidents, func(in report.Incident) bool { return in.Start.Before(r.freshSince) })
}

// remoteNotes tells of the servers and logs that were given and are of no use.
func (p *pipeline) remoteNotes() (notes []report.Note) {
	held := map[string]bool{}
	for _, c := range p.caches {
		for _, r := range c.remote {
			held[r.keyspace] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.remote.servers)) {
		s := p.remote.servers[name]
		if !s.state.Up {
			notes = append(notes, report.Note{Text: name + " can be neither probed nor written to: " + s.state.Problem})
		} else if !s.state.Replica && !held[s.keyspace] {
			notes = append(notes, report.Note{Text: name + " is part of no cache that this consumer holds, so it is neither probed nor written to."})
		}
	}
	if len(p.remote.logs) > 0 && p.findCache(p.config.Cache) == nil {
		notes = append(notes, report.Note{Text: "The query logs belong to the cache " + p.config.Cache +
			", which this consumer does not hold. If they are another cache's, name it with --cache.name."})
	}
	return notes
}
