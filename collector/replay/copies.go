package replay

import (
	"log/slog"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	tableSlots = 1 << 14
	// maxLag is how long after a write its copy may show that a node is a replica.
	maxLag = 2 * time.Second
	// usualLag is how far a replica's file may be behind its primary's, or a capture ahead of MONITOR.
	usualLag = 50 * time.Millisecond
	// A connection that has made linkRun writes in a row may be a primary's, though others wrote before it, as after a failover.
	linkRun = 16
)

// node is what is known of the server behind one recording.
type node struct {
	name string
	// state is its reader's. told is true once that has been delivered, with joins and replica.
	state                *collector.SourceState
	told, joins, replica bool
	endedAt              collector.Time
	// The log says once that it repeats another file, and once that it is a replica.
	loggedRepeat, loggedReplica bool

	// writer is the connection that wrote last, run counts its writes in a row, and hadOthers is true if another came before it.
	writer    uint32
	run       int
	hadOthers bool
	// primary is the node whose writes the writer repeats.
	primary *node
}

// update takes in a batch's state. beside says that other recordings are already under way.
func (n *node) update(b *collector.Batch, beside bool) {
	n.joins = n.joins || n.state == nil && beside
	n.name, n.state, n.told = b.Node, b.State, false
}

// news returns the node's state if that has changed.
func (n *node) news() *collector.SourceState {
	if n.told || n.state == nil {
		return nil
	}
	state := *n.state
	n.told, state.Joins, state.Replica = true, state.Joins || n.joins, state.Replica || n.replica
	return &state
}

func (n *node) captured() bool { return n.state != nil && n.state.Capture }

func (n *node) covers(t collector.Time) bool { return n.endedAt == 0 || t.Sub(n.endedAt) < usualLag }

// sighting is the latest event with some hash.
type sighting struct {
	hash uint64
	time collector.Time
	node *node
	conn uint32
	// count is the number of such writes in a row that the connection has made, and deadline is true if the last gave its TTL as one.
	count    uint16
	deadline bool
}

// copies takes out the events that another recording has shown: where two are of one server, and a replica's copies of its primary's writes.
type copies struct {
	logger         *slog.Logger
	events, writes [tableSlots]sighting
	// readers holds connections that have lately read. A primary's connection to its replica never does.
	readers [tableSlots]uint32
}

// remove works in place on some of b's events, and takes what it removes off b's count of commands.
func (c *copies) remove(n *node, b *collector.Batch, events []collector.Event) []collector.Event {
	// What was saved of a live server has been seen to.
	mayReplicate := n.state != nil && !n.state.Live
	var lastCommand collector.Time
	return slices.DeleteFunc(events, func(e collector.Event) bool {
		isCopy := c.isRepeated(n, &e) || mayReplicate && c.isReplicated(n, &e)
		if isCopy && e.Flags&collector.Notified == 0 && e.Time != lastCommand {
			b.Commands, lastCommand = b.Commands-min(b.Commands, uint64(e.Weight)), e.Time
		}
		return isCopy
	})
}

// isRepeated finds the same command of the same connection at the same time. A capture dates it a little before MONITOR does.
func (c *copies) isRepeated(n *node, e *collector.Event) bool {
	hash := e.Hash + uint64(e.Conn)*31 + uint64(e.Op)
	seen := &c.events[hash%tableSlots]
	elsewhere := seen.hash == hash && seen.node != nil && seen.node != n && e.Time != 0
	if !elsewhere || seen.time != e.Time && (seen.node.captured() == n.captured() || e.Time.Sub(seen.time) > usualLag) {
		*seen = sighting{hash: hash, time: e.Time, node: n}
		return false
	}
	// Two replicas may well get a write from their primary in the same microsecond.
	if !n.loggedRepeat && e.Op.IsRead() {
		c.logger.Warn("two files hold some of the same commands, which were counted once; give one file for each node and time",
			"file", n.name, "other_file", seen.node.name)
		n.loggedRepeat, seen.node.loggedRepeat = true, true
	}
	return true
}

func (c *copies) isReplicated(n *node, e *collector.Event) bool {
	switch {
	case e.Op.IsRead():
		if e.Flags&collector.Scripted == 0 {
			c.readers[e.Conn>>1%tableSlots] = e.Conn
		}
		return false
	case e.Flags&collector.Notified != 0:
		return n.primary != nil && n.primary.covers(e.Time)
	case e.Conn != n.writer:
		n.writer, n.run, n.hadOthers, n.primary = e.Conn, 0, n.writer != 0, nil
	}
	if n.run++; n.primary != nil && n.primary.covers(e.Time) {
		return true
	}
	n.primary = nil
	return e.Op.IsWrite() && c.matchWrite(n, e)
}

// matchWrite looks for the same write on another node. Shards share no key, so one of the two is then a replica, if its only writer never reads.
func (c *copies) matchWrite(n *node, e *collector.Event) (isCopy bool) {
	hash := e.Hash + uint64(e.Op)
	seen := &c.writes[hash%tableSlots]
	recent := seen.hash == hash && seen.node != nil && e.Time.Sub(seen.time) < maxLag
	if other := seen.node; recent && other != n && other.endedAt == 0 {
		// A primary turns each TTL into a deadline, from which a whole number of milliseconds is hardly ever left.
		original := e.TTL > 0 && e.TTL%time.Millisecond == 0 && seen.deadline
		if other.primary != n && !original && c.follow(n, other) {
			return true
		}
		// Where a replica's clock is behind, its copies come first, and have been counted in place of these.
		if seen.conn == other.writer && (other.primary == n || c.follow(other, n)) && seen.count > 0 {
			seen.count--
			return true
		}
	}
	count := uint16(1)
	if recent && seen.node == n && seen.conn == e.Conn && e.Time.Sub(seen.time) < usualLag {
		count += seen.count
	}
	*seen = sighting{hash: hash, time: e.Time, node: n, conn: e.Conn, count: count, deadline: e.TTL%time.Millisecond != 0}
	return false
}

// follow makes n a replica of another node, if it can be one. Packets hold no replication.
func (c *copies) follow(n, primary *node) bool {
	for primary.primary != nil {
		primary = primary.primary
	}
	if primary == n || n.captured() || n.hadOthers && n.run < linkRun || c.readers[n.writer>>1%tableSlots] == n.writer {
		return false
	}
	if !n.loggedReplica {
		n.loggedReplica = true
		c.logger.Info("a file is of a replica, whose copies of writes are not counted", "file", n.name, "primary", primary.name)
	}
	n.primary, n.replica, n.told = primary, true, n.told && n.replica
	primary.replica, primary.told = false, primary.told && !primary.replica
	return true
}
