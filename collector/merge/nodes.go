package merge

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// node is a server or a log, under the name by which the detector knows it.
type node struct {
	name, id string
	// suffix is what was added to tell it from another node of the same name.
	suffix string
	views  []*view
	// followed is the one view whose batches are handed on, if any.
	followed *view
	// through is the time of the latest event or statement that was taken from it.
	through collector.Time

	home
	// settledBy is what its home was last chosen by, and told is true once a batch of it has been handed on.
	settledBy ties
	told      bool
}

// view is a node as one forwarder sees it.
type view struct {
	by   *forwarder
	name string
	// keyspace is the forwarder's name for it.
	keyspace string
	state    collector.SourceState
	node     *node
	// stoodBy is true once batches were left out because another view was followed. What is not later
	// than counted has come through that one.
	stoodBy bool
	counted collector.Time
}

// roles sums up a forwarder's views.
type roles struct {
	live, redis, liveRedis bool
	// timed is true when something that it is followed for is merged by time, and awaited when that is up.
	timed, awaited bool
	// follows is a view that is followed, of Redis if possible, and duplicate one that is not.
	follows, duplicate *view
}

func (f *forwarder) roles() *roles {
	if f.known == nil {
		f.known = rolesOf(f.views)
	}
	return f.known
}

func rolesOf(views map[string]*view) *roles {
	r := &roles{}
	for _, v := range views {
		s := &v.state
		r.live, r.redis, r.liveRedis = r.live || s.Live, r.redis || !s.Log, r.liveRedis || s.Live && !s.Log
		if v.node.followed != v {
			if r.duplicate == nil || v.name < r.duplicate.name {
				r.duplicate = v
			}
			continue
		}
		if !s.Log || !s.Live {
			r.timed, r.awaited = true, r.awaited || s.Up
		}
		if first := r.follows; first == nil || first.state.Log && !s.Log || first.state.Log == s.Log && v.name < first.name {
			r.follows = v
		}
	}
	return r
}

// viewOf takes in a batch's news of its node, and returns nil if there is no room for that.
func (c *cache) viewOf(f *forwarder, b *collector.Batch) *view {
	v := f.views[b.Node]
	if v == nil {
		if len(b.Node) > maxName || b.State != nil && len(b.State.Shard) > maxName {
			c.m.Skip(LongName)
			return nil
		}
		v = &view{by: f, name: b.Node, state: collector.SourceState{Log: len(b.Statements) > 0}}
	}
	if s := b.State; s != nil {
		v.keyspace = b.Keyspace
		if s.Up != v.state.Up || s.Live != v.state.Live || s.Log != v.state.Log {
			f.known = nil
		}
		changedID := s.ID != "" && s.ID != v.state.ID
		if v.state = *s; v.node != nil && changedID {
			c.identify(v)
		}
	}
	if v.node == nil && !c.join(v) {
		c.m.Skip(TooManyNodes)
		return nil
	}
	return v
}

// identify deals with a new ID, as when a node is first reached or has been restarted.
func (c *cache) identify(v *view) {
	n, twin := v.node, c.twin(v)
	stillOld := func(other *view) bool { return other != v && other.by.active() && other.state.Up }
	switch {
	case n.id == v.state.ID:
	case twin != nil, slices.ContainsFunc(n.views, stillOld):
		c.leave(v)
	default:
		c.setID(n, v.state.ID)
	}
}

// twin returns the node that other forwarders know by v's ID.
func (c *cache) twin(v *view) *node {
	n := c.byID[v.state.ID]
	if n == nil || slices.ContainsFunc(n.views, func(other *view) bool { return other.by == v.by }) {
		return nil
	}
	return n
}

func (c *cache) setID(n *node, id string) {
	if c.byID[n.id] == n {
		delete(c.byID, n.id)
	}
	if n.id = id; id != "" {
		c.byID[id] = n
	}
}

// join finds v's node, or makes one, and reports whether there was room.
func (c *cache) join(v *view) bool {
	if c.views == maxViews {
		return false
	}
	n := c.twin(v)
	if n == nil {
		if n = c.inherited(v); n == nil {
			if len(c.byName) == maxNodes {
				return false
			}
			n = c.newNode(v)
		}
		if v.state.ID != "" {
			c.setID(n, v.state.ID)
		}
	}
	v.node, n.views = n, append(n.views, v)
	v.by.views[v.name], v.by.known = v, nil
	c.views++
	return true
}

// inherited returns the node that an earlier forwarder on v's host knew by the same name.
func (c *cache) inherited(v *view) *node {
	for _, old := range c.forwarders {
		was := old.views[v.name]
		if was == nil || old.sender != v.by.sender || len(old.queue) > 0 {
			continue
		}
		// A restarted forwarder has no ID for its node until it has reached it.
		unreached := v.state.Live && !v.state.Up && v.state.ID == ""
		if !old.active() || v.by.succeeds(old) && (unreached || v.by.sentAt.Sub(old.sentAt) > staleAfter) {
			return was.node
		}
	}
	return nil
}

func (c *cache) newNode(v *view) *node {
	n := &node{name: v.name}
	for try := 1; c.byName[n.name] != nil; try++ {
		if n.suffix = " on " + v.by.sender; try > 1 {
			n.suffix += fmt.Sprintf(" #%d", try)
		}
		n.name = v.name + n.suffix
	}
	c.byName[n.name] = n
	return n
}

// handsOver reports whether the node is gone only for v's forwarder.
func (v *view) handsOver() bool { return v.state.Gone && len(v.node.views) > 1 }

// leave takes v from its node, which is gone if no other forwarder has it.
func (c *cache) leave(v *view) {
	n := v.node
	if len(n.views) == 1 {
		c.sendState(v, collector.SourceState{Live: v.state.Live, Log: v.state.Log, Gone: true})
	} else if n.followed == v && v.by.active() {
		c.sendDown(v, handingOver(v))
	}
	c.detach(v)
}

func (c *cache) detach(v *view) {
	n := v.node
	if n.followed == v {
		n.followed = nil
	}
	if n.views = slices.DeleteFunc(n.views, func(other *view) bool { return other == v }); len(n.views) == 0 {
		c.setID(n, "")
		delete(c.byName, n.name)
	}
	delete(v.by.views, v.name)
	v.node, v.by.known = nil, nil
	c.views--
}

// follow reports whether v's batches are handed on, and switches to it if the view that was followed has failed.
func (c *cache) follow(v *view) bool {
	n, old := v.node, v.node.followed
	if old == v {
		return true
	}
	if old != nil {
		from, to := old.by, v.by
		// In a backlog, silence shows only in the times on the messages.
		outlived := to.sentAt.Add(to.shift).Sub(from.sentAt.Add(from.shift)) > silentAfter
		absent := len(from.queue) == 0 && (!from.active() || outlived || to.succeeds(from))
		if !absent && (old.state.Up || !v.state.Up) {
			v.stoodBy = true
			return false
		}
		if from.known = nil; from.active() && old.state.Up {
			c.sendDown(old, handingOver(old)) // so that the detector allows for a gap
			v.stoodBy = true
		}
	}
	if v.stoodBy && v.state.Live {
		v.counted = n.through
	}
	n.followed, v.by.known = v, nil
	return true
}

func handingOver(v *view) string {
	return fmt.Sprintf("the forwarder on %s no longer sends it; drover turns to another that does", v.by.sender)
}

// reportDown tells of the live nodes that were watched through a forwarder that is no longer there.
func (c *cache) reportDown(f *forwarder) {
	for _, v := range f.views {
		if v.node.followed == v {
			v.node.settledBy = ties{} // its keyspace may be taken when it is back
			c.sendDown(v, f.absence())
		}
	}
}

func (c *cache) sendDown(v *view, problem string) {
	if state := v.state; state.Live {
		state.Up, state.Gone, state.Problem, state.Cost, state.CommandRate = false, false, problem, 0, 0
		c.sendState(v, state)
	}
}

func (c *cache) sendState(v *view, state collector.SourceState) {
	b := c.newBatchOf(v)
	b.State = v.rename(&state)
	c.send(b)
}

// newBatchOf returns a batch for news of v that comes from no message.
func (c *cache) newBatchOf(v *view) *collector.Batch {
	b := c.m.newBatch()
	b.Node, b.IDSpace, b.Stale = v.node.name, v.by.idSpace, c.stale(v, v.by.sentAt)
	return b
}

func (c *cache) stale(v *view, sentAt collector.Time) bool {
	return !v.state.Live || sentAt < c.m.now.Add(-staleAfter) || sentAt > c.m.now.Add(staleAfter)
}

// rename returns state with its shard named as the detector knows it.
func (v *view) rename(state *collector.SourceState) *collector.SourceState {
	if state == nil || state.Shard == "" {
		return state
	}
	shard := state.Shard + v.node.suffix
	if primary := v.by.views[state.Shard]; primary != nil {
		shard = primary.node.name
	}
	if shard == state.Shard {
		return state
	}
	renamed := *state
	renamed.Shard = shard
	return &renamed
}

// trim removes what has already come through another forwarder, and notes how far the node has come.
func (v *view) trim(b *collector.Batch) {
	if v.counted != 0 {
		// What is older still is no repeat, but comes from a clock that is behind.
		repeated := func(t collector.Time) bool { return t <= v.counted && v.counted.Sub(t) < time.Minute }
		before := len(b.Events)
		b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return repeated(e.Time) })
		b.Statements = slices.DeleteFunc(b.Statements, func(s collector.Statement) bool { return repeated(s.Time) })
		if b.Commands -= min(b.Commands, uint64(before-len(b.Events))); lastTime(b).Sub(v.counted) > maxLate {
			v.counted = 0
		}
	}
	moveOn(&v.node.through, lastTime(b))
}
