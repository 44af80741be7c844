package capture

import "github.com/drover/drover/collector/command"

// This file gives each reply to its request.

// awaited returns the request that the next reply belongs to, if it can be to any that was seen.
func (c *conversation) awaited() *request {
	if c.queue == nil {
		return nil
	}
	if r := c.queue.next(); r != nil && after(c.ack, r.seq) {
		return r
	}
	return nil
}

// pushed is told of a RESP3 push, which is all the reply that a subscription gets.
func (c *conversation) pushed() {
	if r := c.awaited(); r != nil && r.effect == command.Subscribes {
		r.state = settled
	}
}

// beginReply pairs a reply with its request, and reports whether its items and its end matter.
func (c *conversation) beginReply(reply token) bool {
	r := c.awaited()
	for ; r != nil && r.effect == command.Subscribes && reply.Kind != command.Error; r = c.awaited() {
		if reply.Kind == command.List && !c.replies.resp3 {
			c.loseReplies()
			c.mode = subscribed
			return false
		}
		r.state = settled
	}
	q := c.queue
	switch {
	case r == nil:
		c.replyMode = repliesOn // if it was off, the server has refused that
	case reply.word == wordQueued && r.effect != command.Executes:
		r.state, q.cursor = inTransaction, q.cursor+1
		return false
	case r.effect == command.Executes && reply.Kind == command.List:
		if q.execute(reply.N) {
			c.replies.items = 0 // each is now a reply of its own
			return false
		}
	case r.rule.Fits(reply.Reply, int(r.end-r.first)):
		r.labelled = true
		return true
	}
	c.losePairing()
	return false
}

// endReply labels the events of the request at the cursor.
func (c *conversation) endReply(reply token, size int64) {
	q := c.queue
	r := &q.requests[q.cursor]
	r.state, r.at, c.hasAnswer = settled, c.at, true
	r.rule.Label(q.eventsOf(r), reply.Reply, size)
	r.void = reply.word == wordElsewhere
	failed := reply.Kind == command.Error
	switch {
	case r.effect == command.Selects && failed:
		c.unselect(q.cursor)
	case r.endsTransaction():
		for i, first := q.cursor, q.transactionStart(); i >= first; i-- {
			if dropped := &q.requests[i]; dropped.state == inTransaction {
				if dropped.state, dropped.void = settled, true; dropped.effect == command.Selects {
					c.unselect(i)
				}
			}
		}
	}
}
