package merge

import (
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// never is later than any event, with room to add to it.
const never = collector.Time(math.MaxInt64 - int64(time.Hour))

// message waits in its forwarder's queue. Its batches are decoded one at a time.
type message struct {
	body    Body
	cost    int
	arrival uint64
	// due is when, by running, it stops waiting.
	due time.Duration
	// liveTime is what the clocks of the other live forwarders, if any, said when it was sent.
	sentAt, liveTime collector.Time
	shift            time.Duration
	// lost counts the events and statements missing before it, and unread those still in it.
	lost, unread uint64
}

// head is the batch that a forwarder has next.
type head struct {
	batch *collector.Batch
	view  *view
	// next is the first event that has not been handed on, or for a log the first statement.
	next int
	// ceiling is the latest time that can be believed beside other forwarders.
	ceiling collector.Time
}

// at returns the time at which the head goes on. It is zero for what need not wait.
func (h *head) at() collector.Time {
	switch b := h.batch; {
	case h.next == h.len():
		if b.Until <= h.ceiling {
			return b.Until
		}
	case h.view.state.Log:
		return min(b.Statements[h.next].Time, never)
	case !h.wild(h.next):
		return b.Events[h.next].Time
	}
	return 0
}

func (h *head) len() int {
	if h.view.state.Log {
		return len(h.batch.Statements)
	}
	return len(h.batch.Events)
}

// wild reports whether an event lies so far ahead that it would make all others late.
func (h *head) wild(i int) bool {
	return h.batch.Events[i].Time > h.ceiling || collector.AheadOfNext(h.batch.Events, i, maxLate)
}

// drain hands on, oldest first, all that no forwarder can still undercut or that has waited enough.
func (c *cache) drain() {
	for {
		var first *forwarder
		firstAt, secondAt, horizon := never, never, never
		var rivals int
		var overdue bool
		for _, f := range c.forwarders {
			if c.load(f) {
				rivals++
				overdue = overdue || f.queue[0].due <= c.m.running
				if at := f.head.at(); first == nil || at < firstAt {
					first, firstAt, secondAt = f, at, firstAt
				} else {
					secondAt = min(secondAt, at)
				}
			} else if f.active() && f.roles().timed {
				rivals++
				// What comes from one that is too far behind will be dropped anyway.
				if f.roles().awaited && (f.promised == 0 || f.promised >= c.reached.Add(-maxLate)) {
					horizon = min(horizon, f.promised)
				}
			}
		}
		switch {
		case first == nil:
			return
		case rivals == 1:
			c.passAlone(first)
		case overdue:
			c.passUpTo(first, secondAt)
		case firstAt <= horizon:
			c.passUpTo(first, min(secondAt, horizon))
		default:
			return
		}
	}
}

func (c *cache) flush() {
	for _, f := range c.forwarders {
		for _, msg := range f.queue {
			msg.due = 0
		}
	}
	c.drain()
}

// load reads f's queue up to a batch that must be merged by time, and reports whether there is one.
func (c *cache) load(f *forwarder) bool {
	for f.head.batch == nil && len(f.queue) > 0 {
		msg := f.queue[0]
		c.reportLost(f, msg.lost)
		msg.lost = 0
		b := c.m.newBatch()
		if err := msg.body.Next(b); err != nil {
			c.m.recycle(b)
			c.finishMessage(f, err)
			continue
		}
		msg.unread -= min(msg.unread, uint64(len(b.Events)+len(b.Statements)))
		c.accept(f, msg, b)
	}
	return f.head.batch != nil
}

func (c *cache) finishMessage(f *forwarder, err error) {
	msg := f.queue[0]
	if !errors.Is(err, io.EOF) {
		c.m.Skip(Corrupt)
		c.reportLost(f, msg.unread)
	}
	c.m.held -= msg.cost
	f.queue[0], f.queue, f.introduced = nil, f.queue[1:], true
	if f.ended && len(f.queue) == 0 {
		c.reportDown(f)
	}
}

func (c *cache) reportLost(f *forwarder, lost uint64) {
	if lost > 0 && f.roles().follows != nil { // nothing is lost with a forwarder that only stands by
		b := c.newBatchOf(f.roles().follows)
		b.Dropped = lost
		c.send(b)
	}
}

// accept makes a decoded batch f's head, unless it is not wanted or need not be merged.
func (c *cache) accept(f *forwarder, msg *message, b *collector.Batch) {
	v := c.viewOf(f, b)
	if v == nil {
		c.m.recycle(b)
		return
	}
	if !c.follow(v) {
		if c.m.recycle(b); v.state.Gone {
			c.leave(v)
		}
		return
	}
	if !v.state.Gone {
		c.settle(v)
	}
	h := head{batch: b, view: v, ceiling: never}
	if v.state.Live && f.roles().liveRedis {
		shift(b, msg.shift)
		h.ceiling = min(msg.sentAt.Add(msg.shift+maxLate), never)
	} else if msg.liveTime != 0 {
		h.ceiling = min(msg.liveTime.Add(maxLate), never)
	}
	v.trim(b)
	b.Node, b.State, b.Mark = v.node.name, v.rename(b.State), collector.NoMark
	c.dropReplicated(v, b)
	f.head = h
	c.m.held += batchCost
	// The detector aligns a live log itself, and one that was recorded with Redis is already in place.
	if v.state.Log && (v.state.Live || f.roles().redis) {
		if b.Until != 0 && c.othersKeepTime(f, msg) {
			b.Until = 0
		}
		c.passWhole(f)
	}
}

// othersKeepTime reports whether the time that a log promises could run ahead of another forwarder.
func (c *cache) othersKeepTime(f *forwarder, msg *message) bool {
	ahead := msg.sentAt.Sub(c.m.now) > staleAfter
	return slices.ContainsFunc(c.forwarders, func(other *forwarder) bool {
		return other != f && (len(other.queue) > 0 || other.active() && (ahead || other.roles().timed))
	})
}

func shift(b *collector.Batch, by time.Duration) {
	if by == 0 {
		return
	}
	move := func(t *collector.Time) {
		if *t != 0 {
			*t = t.Add(by)
		}
	}
	for i := range b.Events {
		move(&b.Events[i].Time)
	}
	for i := range b.Statements {
		move(&b.Statements[i].Time)
	}
	move(&b.Until)
}

// passAlone hands on the rest of the head of a forwarder that has the cache to itself.
func (c *cache) passAlone(f *forwarder) {
	h := &f.head
	end := max(lastTime(h.batch), h.batch.Until)
	if moveOn(&f.promised, end); !h.view.state.Log {
		moveOn(&c.reached, end)
	}
	if h.view.state.Log {
		h.batch.Statements = h.batch.Statements[:copy(h.batch.Statements, h.batch.Statements[h.next:])]
	} else if h.next > 0 {
		h.batch.Events = h.batch.Events[:copy(h.batch.Events, h.batch.Events[h.next:])]
	}
	c.passWhole(f)
}

// passUpTo hands on f's head as far as limit, where another forwarder may have something.
func (c *cache) passUpTo(f *forwarder, limit collector.Time) {
	h, out := &f.head, c.m.newBatch()
	b, v := h.batch, h.view
	var end collector.Time
	if v.state.Log {
		for ; h.next < len(b.Statements) && min(b.Statements[h.next].Time, never) <= limit.Add(grain); h.next++ {
			out.CopyStatement(b, &b.Statements[h.next])
		}
		end = lastTime(out)
	} else {
		end = c.cutEvents(f, out, limit.Add(grain))
	}
	if b.Until > h.ceiling {
		b.Until = 0
	}
	done := h.next == h.len() && b.Until <= limit
	if done {
		out.Until, end = b.Until, max(end, b.Until)
	}
	if moveOn(&f.promised, end); !v.state.Log {
		c.reached = max(c.reached, end)
	}

	out.Node, out.IDSpace, out.Stale = b.Node, b.IDSpace, c.stale(v, f.queue[0].sentAt)
	out.Commands, out.Unparsed, out.Dropped = b.Commands, b.Unparsed, out.Dropped+b.Dropped
	b.Commands, b.Unparsed, b.Dropped = 0, 0, 0
	if !v.state.Gone || done && !v.handsOver() {
		out.State, b.State = b.State, nil
	}
	if done && !v.state.Log { // a source is one or the other, but the format allows both
		for i := range b.Statements {
			out.CopyStatement(b, &b.Statements[i])
		}
	}
	if c.send(out); done {
		c.m.recycle(b)
		c.finishHead(f)
	}
}

// cutEvents copies the head's events up to limit, counts those that are out of step as dropped, and
// returns the latest time among the rest.
func (c *cache) cutEvents(f *forwarder, out *collector.Batch, limit collector.Time) (end collector.Time) {
	h, floor := &f.head, c.reached.Add(-maxLate)
	for ; h.next < len(h.batch.Events); h.next++ {
		e := &h.batch.Events[h.next]
		if e.Time < floor && e.Time != 0 || h.wild(h.next) {
			if e.Op != collector.OpStored {
				out.Dropped++
			}
			continue
		}
		if e.Time > limit {
			break
		}
		out.CopyEvent(h.batch, e)
		end = max(end, e.Time)
	}
	if out.Dropped > 0 {
		if f.lateUntil = c.m.listening + silentAfter; end == 0 {
			f.promised = max(f.promised, 1) // it has told its time, and is not worth waiting for
		}
	}
	return end
}

func (c *cache) passWhole(f *forwarder) {
	b, v := f.head.batch, f.head.view
	if b.Stale = c.stale(v, f.queue[0].sentAt); v.handsOver() {
		b.State = nil
	}
	c.send(b)
	c.finishHead(f)
}

func (c *cache) finishHead(f *forwarder) {
	v := f.head.view
	f.head = head{}
	c.m.held -= batchCost
	if v.handsOver() {
		c.leave(v)
	} else if v.state.Gone {
		c.detach(v)
	}
}

func (c *cache) mark(mark collector.Mark) {
	b := c.m.newBatch()
	b.Mark = mark
	c.send(b)
}

func (c *cache) send(b *collector.Batch) {
	if b.Cache = c.name; b.Mark == collector.NoMark {
		n := c.byName[b.Node]
		b.Keyspace, n.told = n.keyspace, true
	}
	c.m.recycle(c.m.sink(b))
	c.m.advanceAfterSink()
}

// lastTime returns the time of b's last event or statement, or zero.
func lastTime(b *collector.Batch) collector.Time {
	switch {
	case b.Traffic() > 0:
		return b.Events[len(b.Events)-1].Time
	case len(b.Statements) > 0:
		return b.Statements[len(b.Statements)-1].Time
	}
	return 0
}

// moveOn moves a time forward, or back with a clock that was set back.
func moveOn(t *collector.Time, to collector.Time) {
	if to > *t || to != 0 && t.Sub(to) > maxLate+time.Second {
		*t = to
	}
}
