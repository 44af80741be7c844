package live

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/collector"
)

// seedPatience is how long a seed waits for the one before it, so that a keyspace is named after the
// same seed at every start.
const seedPatience = 200 * time.Millisecond

// Fleet is every node behind some addresses as one collector.Source: separate servers, the nodes of
// clusters, and those that Sentinels know. Each node is watched once, on goroutines of its own.
type Fleet struct {
	opts  Options
	log   *slog.Logger
	seeds []*seed
	// roleNews holds a channel for each seed, to make it read its topology at once.
	roleNews []chan struct{}
	running  sync.WaitGroup
	fail     context.CancelCauseFunc

	sinkMu sync.Mutex
	sink   collector.Sink

	// mu guards the rest. It is never held while waiting for a node.
	mu sync.Mutex
	topology
	members, leaving map[string]*member
	warnedOfExcess   bool
	// clients is nil once Run has ended.
	clients map[clientID]client
}

// NewFleet checks the addresses. It does not connect. opts apply to every node, but for Addr, Place
// and OnInfo.
func NewFleet(addrs []string, opts Options) (*Fleet, error) {
	seeds, err := parseSeeds(addrs, opts)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		opts: opts, log: opts.Logger, seeds: seeds, topology: topology{heard: map[string]*hearsay{}},
		members: map[string]*member{}, leaving: map[string]*member{}, clients: map[clientID]client{},
	}
	if f.log == nil {
		f.log = slog.New(slog.DiscardHandler)
	}
	for range seeds {
		f.roleNews = append(f.roleNews, make(chan struct{}, 1))
	}
	return f, nil
}

// Names returns the seeds' names. Each stands as a node of its own keyspace until it is resolved.
func (f *Fleet) Names() []string {
	var names []string
	for _, s := range f.seeds {
		if !slices.Contains(names, s.name()) {
			names = append(names, s.name())
		}
	}
	return names
}

// Describe implements collector.Source.
func (f *Fleet) Describe() collector.Description {
	d := collector.Description{Nodes: f.Names(), Probe: f.Probe, RequestSample: f.RequestSample, Owner: f.Owner}
	for _, s := range f.seeds {
		d.Addresses = append(d.Addresses, strings.TrimSpace(s.name()+" "+s.master))
	}
	return d
}

// Probe is Source.Probe on the key's node.
func (f *Fleet) Probe(key collector.KeyRef) bool {
	m := f.member(key.Node)
	return m != nil && m.source.Probe(key)
}

// RequestSample is Source.RequestSample on the request's node.
func (f *Fleet) RequestSample(request collector.SampleRequest) {
	if m := f.member(request.Node); m != nil {
		m.source.RequestSample(request)
	}
}

func (f *Fleet) member(name string) *member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[name]
}

// Run watches the nodes until ctx ends, and may be called once. It calls sink one call at a time.
// It returns an error as Source.Run does, but only for a seed, never for a node that was found.
func (f *Fleet) Run(parent context.Context, sink collector.Sink) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	defer f.closeClients()
	f.sink, f.fail = sink, fail
	turn := make(chan struct{})
	close(turn)
	for i, s := range f.seeds {
		mine, next := turn, make(chan struct{})
		f.running.Go(func() {
			defer s.close()
			if v := f.resolve(ctx, s, mine, sync.OnceFunc(func() { close(next) })); v != nil && s.hasTopology() {
				f.follow(ctx, v, f.roleNews[i])
			}
		})
		turn = next
	}
	f.running.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// resolve tries a seed until it answers, and starts to watch its nodes. It returns nil if the run ends.
func (f *Fleet) resolve(ctx context.Context, s *seed, turn <-chan struct{}, passTurn func()) *view {
	defer passTurn()
	var standIn *node
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		groups, err := s.resolve(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			select {
			case <-turn:
			case <-time.After(seedPatience):
			}
			return f.add(ctx, s, groups)
		}
		passTurn()
		if err = s.source.describe(err); f.opts.FailFast || isAccessError(err) {
			f.fail(err)
			return nil
		}
		// Another seed may have led to the same address, and then speaks for it.
		if m := f.member(s.name()); m != nil {
			if m.place.Load().Keyspace != s.name() {
				f.send(gone(s.name(), s.name()))
			}
			standIn = nil
		} else {
			if standIn == nil {
				standIn = newNode(s.source, f.send)
			}
			standIn.down(err)
		}
		if !pause(ctx, jitter(backoff)) {
			return nil
		}
	}
}

func (f *Fleet) add(ctx context.Context, s *seed, groups []group) *view {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := &view{seed: s, groups: groups}
	f.views = append(f.views, v)
	if f.members[s.name()] == nil {
		f.about(s.name()).Info = s.info
	}
	f.arrange(ctx, s)
	if m := f.members[s.name()]; m == nil || m.place.Load().Keyspace != s.name() {
		f.send(gone(s.name(), s.name()))
	}
	return v
}

// follow keeps a view up to date. While no node answers, the last one holds.
func (f *Fleet) follow(ctx context.Context, v *view, news <-chan struct{}) {
	s := v.seed
	if s.asked.conn != nil && len(s.peers) > 1 {
		s.asked.conn.timeout = topologyAnswer
	}
	tick := time.NewTicker(s.source.timing.recheck)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-news:
		}
		groups, err := s.reread(ctx)
		if err != nil {
			groups, err = s.reread(ctx)
		}
		if err != nil {
			s.source.log.Debug("Cannot read the topology", "err", err)
			continue
		}
		f.mu.Lock()
		v.groups = groups
		f.arrange(ctx, nil)
		f.mu.Unlock()
	}
}

// arrange makes the members those of the topology. fresh is the seed that has just been resolved, if any.
func (f *Fleet) arrange(ctx context.Context, fresh *seed) {
	if ctx.Err() != nil {
		return
	}
	nodes, excess := f.nodes()
	if excess > 0 && !f.warnedOfExcess {
		f.warnedOfExcess = true
		f.log.Warn("There are more nodes than one drover watches", "watched", maxNodes, "left_out", excess)
	}
	wanted := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		wanted[n.name] = true
		m := f.members[n.name]
		if m == nil {
			if m = f.start(ctx, n, n.seed == fresh && n.name == fresh.name()); m == nil {
				continue
			}
		}
		m.place.Store(&n.Placement)
		if n.Shard != n.name {
			m.follows = n.Shard
		} else if n.succeeds != "" && n.succeeds != m.succeeded {
			m.follows = n.succeeds
		}
	}
	for name, m := range f.members {
		if !wanted[name] {
			m.stop()
			delete(f.members, name)
			f.leaving[name] = m
			f.about(name).up = false
		}
	}
}

func (f *Fleet) send(b *collector.Batch) *collector.Batch {
	f.sinkMu.Lock()
	defer f.sinkMu.Unlock()
	return f.sink(b)
}

func gone(name, keyspace string) *collector.Batch {
	return &collector.Batch{Node: name, Keyspace: keyspace, State: &collector.SourceState{Live: true, Gone: true}}
}
