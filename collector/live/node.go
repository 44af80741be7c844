package live

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
)

// node is what outlasts a connection to one server.
type node struct {
	source   *Source
	sink     collector.Sink
	state    collector.SourceState
	attaches uint64
	// warned is the remedy that was last logged.
	warned string
}

func newNode(s *Source, sink collector.Sink) *node {
	n := &node{source: s, sink: sink, state: collector.SourceState{Live: true}}
	n.announce()
	return n
}

// announce sends the node's state in a batch of its own.
func (n *node) announce() {
	n.sink(&collector.Batch{Node: n.source.Name(), State: new(n.state)})
}

// down reports that the node cannot be watched, and logs each new reason once.
func (n *node) down(err error) {
	if !n.state.Up && n.state.Problem == err.Error() {
		return
	}
	n.source.log.Warn("Redis is not being watched; drover keeps trying", "err", err)
	n.state.Up, n.state.Problem = false, err.Error()
	n.announce()
}

// see records what the node's notifications show.
func (n *node) see(flags notifications) {
	n.state.Misses, n.state.Evictions, n.state.Remedy = flags.misses(), flags.evictions(), flags.remedy()
	if remedy := n.state.Remedy; remedy != "" && remedy != n.warned {
		n.warned = remedy
		n.source.log.Warn("Redis is not known to send all the notifications that show misses, expiries and evictions. " + remedy)
	}
	n.announce()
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
	s := &stream{node: n, conn: c, changes: make(chan notifications), heard: time.Now()}
	if s.ownCommands, err = attach(c); err != nil {
		return err
	}
	n.state.Up, n.state.Commands, n.state.Problem, n.state.Reconnects = true, true, "", n.attaches
	n.attaches++
	n.source.log.Info("Watching Redis")
	n.see(flags)
	background.Go(func() { control.followNotifications(ctx, flags, s.changes) })

	s.reader = monitor.NewReader(s, monitor.Options{
		Node: n.source.Name(), NullMarkers: n.source.opts.NullMarkers, Live: true,
		OnReply: func(monitor.Reply) { s.ownCommands++ }, OnTimeout: s.beat,
		OnUnparsed: func(line uint64) { n.source.log.Warn("Skipped a line that cannot be read", "line", line) },
	})
	s.reader.SetMisses(flags.misses())
	s.reader.SetMonitoring(true)
	return cmp.Or(s.reader.Run(ctx, s.deliver), io.EOF)
}

// stream is one attached connection.
type stream struct {
	node    *node
	conn    *conn
	reader  *monitor.Reader
	changes chan notifications
	heard   time.Time
	// ownCommands counts the lines that drover's own commands are about to add. They are told by
	// their replies, because a client's address says nothing behind NAT or on a unix socket.
	ownCommands uint64
}

// Read waits for the stream for one heartbeat at most.
func (s *stream) Read(p []byte) (int, error) {
	select {
	case flags := <-s.changes:
		s.reader.SetMisses(flags.misses())
		s.node.see(flags)
	default:
	}
	if err := s.conn.SetDeadline(time.Now().Add(s.node.source.timing.heartbeat)); err != nil {
		return 0, err
	}
	n, err := s.conn.in.Read(p)
	if n > 0 {
		s.heard = time.Now()
	}
	return n, err
}

// beat sends a PING into a silent stream. Its MONITOR line shows that the connection is alive, and
// gives the server's time with no event still in flight.
func (s *stream) beat() error {
	if time.Since(s.heard) > s.node.source.timing.silence {
		return context.DeadlineExceeded
	}
	return s.conn.send([]string{"PING"})
}

func (s *stream) deliver(b *collector.Batch) *collector.Batch {
	own := min(s.ownCommands, b.Commands)
	b.Commands, s.ownCommands, b.Until = b.Commands-own, s.ownCommands-own, s.reader.LastTime()
	if state := &s.node.state; s.reader.Misses() && !state.Misses {
		// A server that hides its flags has sent a miss.
		state.Misses, state.Evictions, state.Remedy = true, true, ""
		b.State = new(*state)
	}
	return s.node.sink(b)
}
