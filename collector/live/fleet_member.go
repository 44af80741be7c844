package live

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector"
)

// member is a node that a fleet watches.
type member struct {
	source *Source
	place  atomic.Pointer[Placement]
	stop   context.CancelFunc
	done   chan struct{}
	// follows names the primary whose keys the node should have if it takes over, and succeeded the
	// one that it last took over from. The fleet's lock guards them.
	follows, succeeded string
}

// start begins to watch a node. It returns nil for one that announces an address that is not valid.
func (f *Fleet) start(ctx context.Context, n placed, isSeed bool) *member {
	m := &member{done: make(chan struct{})}
	m.place.Store(&n.Placement)
	opts := f.opts
	opts.Place = func() Placement { return *m.place.Load() }
	opts.OnInfo = func(info Info) { f.hear(ctx, m, info) }
	var err error
	if m.source, err = n.seed.sourceFor(n.name, opts); err != nil {
		f.log.Debug("Cannot watch a node", "redis", n.name, "err", err)
		return nil
	}
	m.source.discovered = !isSeed
	watching, stop := context.WithCancel(ctx)
	m.stop, f.members[n.name] = stop, m
	before := f.leaving[n.name]
	if before == nil {
		// It is listed before its seed takes leave, so that the fleet never looks complete too early.
		f.send(&collector.Batch{Node: n.name, Keyspace: n.Keyspace, State: &collector.SourceState{Live: true, Shard: n.shardName()}})
	}
	f.running.Go(func() {
		defer close(m.done)
		defer stop()
		if before != nil {
			<-before.done
		}
		keyspace, up := n.Keyspace, false
		err := m.source.Run(watching, func(b *collector.Batch) *collector.Batch {
			if keyspace = b.Keyspace; b.State != nil && !b.State.Gone && b.State.Up != up {
				up = b.State.Up
				f.hearUp(ctx, m, up)
			}
			return f.send(b)
		})
		if err != nil {
			f.fail(err)
		}
		if ctx.Err() == nil {
			f.send(gone(n.name, keyspace))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.leaving[n.name] == m {
			delete(f.leaving, n.name)
		}
	})
	return m
}

func (f *Fleet) hearUp(ctx context.Context, m *member, up bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if name := m.source.Name(); f.members[name] == m {
		f.about(name).up = up
		f.arrange(ctx, nil)
	}
}

// hear takes in a node's INFO, which comes before its first events.
func (f *Fleet) hear(ctx context.Context, m *member, info Info) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := m.source.Name()
	if f.members[name] != m || !info.Known {
		return
	}
	heard := f.about(name)
	before := heard.Info
	if heard.Info = info; info.Replica {
		m.succeeded = ""
	} else {
		heard.keysAsPrimary = info.Keys
		f.checkSuccession(m, before, info)
	}
	if info.Replica != before.Replica || info.Primary != before.Primary || info.RunID != before.RunID || info.ReplicationID != before.ReplicationID {
		f.arrange(ctx, nil)
	}
	if before.Known && info.Replica != before.Replica {
		for _, news := range f.roleNews {
			signal(news)
		}
	}
}

// checkSuccession reports a new primary that has less than half the keys of the one before it.
func (f *Fleet) checkSuccession(m *member, before, now Info) {
	old := f.heard[m.follows]
	if m.follows != "" {
		m.follows, m.succeeded = "", m.follows
	}
	keys := now.Keys
	if before.Replica {
		keys = min(keys, before.Keys) // the reloads may have begun
	}
	if old == nil || f.opts.Passive || 2*keys >= old.keysAsPrimary {
		return
	}
	m.source.log.Warn("Redis has failed over to a node that lacks most of the keys", "keys", keys, "keys_before", old.keysAsPrimary)
	b := &collector.Batch{Node: m.source.Name(), Keyspace: m.place.Load().Keyspace}
	e := b.Add(nil, nil)
	e.Op, e.Flags, e.Time = collector.OpRestart, collector.Failover, collector.TimeOf(time.Now())
	f.send(b)
}
