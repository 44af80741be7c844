package capture

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// This file follows the commands that change their connection.

// replyMode is what CLIENT REPLY has set.
type replyMode uint8

const (
	repliesOn replyMode = iota
	repliesOff
	skipNextReply
)

// request takes in a command whose events have been added to the queue.
func (c *conversation) request(r request, words *[2]word) {
	q := c.queue
	r.at, r.seq, r.db = c.at, c.seq, c.db
	answered := c.replyMode == repliesOn
	if c.replyMode == skipNextReply {
		c.replyMode = repliesOn
	}
	if c.mode == subscribed && r.effect != command.Subscribes && r.effect != command.Pings {
		c.mode = paired
	}
	switch r.effect {
	case command.Selects:
		if db, ok := words[0].number(); ok {
			c.db = db
		}
	case command.Resets:
		c.db, answered = 0, true
		c.turnRepliesOn()
	case command.Configures:
		answered = c.configure(words, answered)
	case command.Streams:
		c.losePairing()
		c.mode = ignored
	default:
	}
	if !answered || c.mode != paired {
		r.state = settled
	}
	q.requests = append(q.requests, r)
}

// configure follows CLIENT REPLY, and reports whether the command itself is answered.
func (c *conversation) configure(words *[2]word, answered bool) bool {
	switch {
	case !words[0].is("reply"):
		return answered
	case words[1].is("on"):
		c.turnRepliesOn()
		return true
	case words[1].is("off"):
		c.replyMode = repliesOff
	case !words[1].is("skip"):
		return answered
	case c.replyMode != repliesOff:
		c.replyMode = skipNextReply
	}
	return false
}

func (c *conversation) turnRepliesOn() {
	if !c.fromStart && c.replyMode == repliesOn && c.queue.next() != nil {
		c.losePairing() // they may have been off since before the capture
	}
	c.replyMode = repliesOn
}

// unselect moves the requests that followed a SELECT which did not happen back to the database before it.
func (c *conversation) unselect(at int) {
	q := c.queue
	db := q.requests[at].db
	for i := at + 1; i < len(q.requests); i++ {
		r := &q.requests[i]
		for j, events := 0, q.eventsOf(r); j < len(events); j++ {
			if e := &events[j]; e.DB == r.db {
				e.Hash, e.DB = collector.HashKey(db, q.batch.Key(e)), db
			}
		}
		if r.db = db; r.effect == command.Selects || r.effect == command.Resets {
			return
		}
	}
	c.db = db
}
