package live

import (
	"context"
	"sync"
	"time"

	"github.com/drover/drover/collector"
)

// node is what outlasts a connection to one server.
type node struct {
	source   *Source
	sink     collector.Sink
	clock    serverClock
	state    collector.SourceState
	attaches uint64
	process  process
	// until is the latest time that advance has promised.
	until collector.Time
	// warned is the remedy that was last logged, and wasRefusal the kind of the last failure.
	warned     string
	wasRefusal bool
}

func newNode(s *Source, sink collector.Sink) *node {
	n := &node{source: s, sink: sink}
	n.setState(collector.SourceState{Live: true})
	return n
}

// setState sends the state, if it has changed, in a batch of its own.
func (n *node) setState(state collector.SourceState) {
	if state != n.state {
		n.state = state
		n.sink(&collector.Batch{Node: n.source.Name(), State: &state})
	}
}

// advance moves time on without an event.
func (n *node) advance(until collector.Time) {
	if until != 0 {
		n.until = until
		n.sink(&collector.Batch{Node: n.source.Name(), Until: until})
	}
}

// down reports that the node cannot be watched. An outage is logged once, and again if it turns
// into a refusal, which needs the user. Time goes on meanwhile, so that incidents can end.
func (n *node) down(err error) {
	isRefusal := isAccessError(err)
	if n.state.Problem == "" || isRefusal && !n.wasRefusal {
		n.source.log.Warn("Redis is not being watched; drover keeps trying", "err", err)
	}
	n.wasRefusal = isRefusal
	state := n.state
	state.Up, state.Problem = false, err.Error()
	n.setState(state)
	n.advance(n.clock.now())
}

// see reports the node as attached, with what its notifications show.
func (n *node) see(flags notifications) {
	remedy := flags.remedy()
	if remedy != "" && remedy != n.warned && (flags.known || flags.flags == "") {
		n.warned = remedy
		n.source.log.Warn("Without keyspace notifications, scans of absent ids and eviction storms go unseen. " + remedy)
	}
	n.setState(collector.SourceState{
		Live: true, Up: true, Commands: true, Reconnects: n.attaches - 1,
		Misses: flags.misses(), Evictions: flags.evictions(), Remedy: remedy,
	})
}

// meet reports a restart if the node is not the process that was last watched.
func (n *node) meet(p process) {
	if p.replaces(n.process) {
		n.source.log.Warn("Redis has restarted, or another server has taken its address")
		b := &collector.Batch{Node: n.source.Name()}
		e := b.Add(nil, nil)
		e.Op, e.Time = collector.OpRestart, n.clock.now()
		n.sink(b)
	}
	n.process = p
}

// watch attaches to the node, and reads its stream until that fails or ctx ends.
func (n *node) watch(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // which closes both connections

	control := &control{source: n.source}
	flags, err := control.prepareNotifications(ctx)
	if err != nil {
		return err
	}
	c, err := dial(ctx, n.source.server, n.source.timing.answer)
	if err != nil {
		return err
	}
	process, err := attach(c)
	if err != nil {
		return err
	}
	n.attaches++
	n.source.log.Info("Watching Redis")
	n.meet(process)

	s := newStream(n, c)
	s.setFlags(flags)
	background.Go(func() { control.serve(ctx, flags, s.readings, s.answers) })
	return s.run(ctx)
}

// serverClock tells the server's time from the latest stamp seen. A stamp is older than its
// arrival, so the clock runs behind the server's, never ahead.
type serverClock struct {
	stamp   collector.Time
	arrived time.Time
}

func (c *serverClock) observe(stamp collector.Time) {
	if stamp != 0 && stamp != c.stamp {
		c.stamp, c.arrived = stamp, time.Now()
	}
}

// now returns zero until a stamp has been seen.
func (c *serverClock) now() collector.Time {
	if c.stamp == 0 {
		return 0
	}
	return c.stamp.Add(time.Since(c.arrived))
}
