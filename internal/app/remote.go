package app

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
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

// remoteCache is what it takes to act on a cache that is seen only through forwarders.
type remoteCache struct {
	// ids holds each node's SourceState.ID.
	ids map[string]string
	// keyspace is that of the servers which are this cache, if any are.
	keyspace string
	// freshAt is when a fresh batch last came, by the wall clock. It is zero after a stale one.
	freshAt time.Time
	// Losses and incidents from before the events were fresh are history, and no reason to act.
	oldLosses  uint64
	freshSince time.Time
}

// route returns the cache that a batch belongs to, or nil if no detector is to see it.
func (p *pipeline) route(b *collector.Batch) *cache {
	switch r := p.remote; {
	case r == nil:
		return p.cacheNamed(p.config.Cache)
	case b.Cache != "":
		return p.routeForwarded(b)
	case len(b.Statements) > 0 || b.State != nil && b.State.Log || r.logs[b.Node] != nil:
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
		if c.remote = (&remoteCache{ids: map[string]string{}}); c.name == p.config.Cache {
			for _, name := range slices.Sorted(maps.Keys(p.remote.logs)) {
				c.observe(p.remote.logs[name], p.look)
			}
		}
	}
	b.Keyspace = "" // a cache is one keyspace, whatever its forwarders call it
	if b.Node == "" || c.logs.isLog(b) {
		return c
	}
	r := c.remote
	if b.State != nil {
		if r.ids[b.Node] = b.State.ID; b.State.Gone {
			delete(r.ids, b.Node)
		}
	}
	switch now := time.Now(); {
	case b.Stale:
		r.freshAt = time.Time{}
	case len(b.Events) > 0 || b.Until != 0:
		if now.Sub(r.freshAt) > freshFor && len(c.detectors.all) > 0 {
			r.oldLosses, r.freshSince = c.detectors.all[0].Losses(), c.detectors.all[0].Now()
		}
		r.freshAt = now
	}
	return c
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
		if len(b.Events) > 0 && c.remote.keyspace == b.Keyspace && c.remote.usable() {
			c.detectors.of("").Observe(&collector.Batch{Events: b.Events})
		}
	}
}

// matchServers finds each cache's servers by their ids, so that nothing is written to a server
// that the events are not from. Only where ids are lacking does --cache.name decide.
func (p *pipeline) matchServers() {
	for _, c := range p.caches {
		ids, keyspaces, comparable := slices.Collect(maps.Values(c.remote.ids)), map[string]bool{}, false
		c.remote.keyspace = ""
		for _, s := range p.remote.servers {
			if !s.state.Up {
				continue
			}
			keyspaces[s.keyspace] = true
			comparable = comparable || s.state.ID != "" && cmp.Or(ids...) != ""
			if s.state.ID != "" && slices.Contains(ids, s.state.ID) {
				c.remote.keyspace = s.keyspace
			}
		}
		if !comparable && len(keyspaces) == 1 && c.name == p.config.Cache {
			c.remote.keyspace = slices.Collect(maps.Keys(keyspaces))[0]
		}
	}
}

func (r *remoteCache) usable() bool { return r.keyspace != "" && time.Since(r.freshAt) <= freshFor }

// serverOf returns the name under which the node that a key was seen on can be asked about it.
func (p *pipeline) serverOf(c *cache, key collector.KeyRef) (node string, ok bool) {
	if c.remote == nil {
		return key.Node, true
	}
	id := c.remote.ids[key.Node]
	for name, s := range p.remote.servers {
		sameNode := s.state.ID == id && id != "" || (id == "" || s.state.ID == "") && !s.state.Cluster && !s.state.Replica
		if s.keyspace == c.remote.keyspace && sameNode {
			return name, c.remote.usable() && !mask.IsSealed(key.Key)
		}
	}
	for _, source := range p.answerers {
		// A capture does not tell which node of a cluster the key is on.
		if fleet, ok := source.(*live.Fleet); ok && id == "" && c.remote.usable() && !mask.IsSealed(key.Key) {
			return fleet.Owner(c.remote.keyspace, key.Key), true
		}
	}
	return "", false
}

// narrow leaves the targets that may be acted on: real keys, and what has happened just now.
func (r *remoteCache) narrow(t *detector.Targets) {
	t.Keyspace, t.Losses = r.keyspace, t.Losses-r.oldLosses
	t.Keys = slices.DeleteFunc(t.Keys, func(k detector.BusyKey) bool { return mask.IsSealed(k.Key) })
	t.Busiest = slices.DeleteFunc(t.Busiest, func(k detector.TopKey) bool { return mask.IsSealed(k.Key) })
	t.Incidents = slices.DeleteFunc(t.Incidents, func(in detector.Incident) bool { return in.Start.Before(r.freshSince) })
}

// remoteNotes tells of the servers and logs that were given and are of no use.
func (p *pipeline) remoteNotes() (notes []detector.Note) {
	for _, name := range slices.Sorted(maps.Keys(p.remote.servers)) {
		s := p.remote.servers[name]
		if !s.state.Up {
			notes = append(notes, detector.Note{Text: name + " can be neither probed nor written to: " + s.state.Problem})
		} else if !s.state.Replica && !slices.ContainsFunc(p.caches, func(c *cache) bool { return c.remote.keyspace == s.keyspace }) {
			notes = append(notes, detector.Note{Text: name + " is part of no cache that this consumer holds, so it is neither probed nor written to."})
		}
	}
	if len(p.remote.logs) > 0 && p.findCache(p.config.Cache) == nil {
		notes = append(notes, detector.Note{Text: "The query logs belong to the cache " + p.config.Cache +
			", which this consumer does not hold. If they are another cache's, name it with --cache.name."})
	}
	return notes
}
