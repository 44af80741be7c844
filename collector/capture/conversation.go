package capture

import (
	"time"

	"github.com/drover/drover/collector"
)

// Where a connection was not followed from its start, requests may be outstanding that were never
// seen, and each reply would then be paired with a later request than its own. That shows sooner or
// later, as a reply too many or one of the wrong type. So replies are paired on trial, and their outcomes
// are held back until the connection has been quiet with nothing outstanding, or has come to that point
// many times in a row. A client that keeps a busy server one request ahead seems to do that too, but
// never rests, so the rounds count only if it has rested for a part of the time.
const (
	quietFor    = 50 * time.Millisecond
	provenAfter = 16
	// waitPerRest is how much longer than it rests a connection on trial may wait for replies.
	waitPerRest = 4
	// provenAtEnd will do when the capture ends, and there is no more evidence to wait for.
	provenAtEnd = 3
	trialFor    = 250 * time.Millisecond
	// replyWait is how long a request's events wait for its reply.
	replyWait = 2 * time.Second
)

// conversation pairs the requests and replies of one connection.
type conversation struct {
	t      *tracker
	client []byte
	conn   uint32
	db     uint32
	// queue is nil while nothing is under way.
	queue    *queue
	requests requestParser
	replies  replyParser

	// at is the time of the segment that is being read, or was last, and seq and ack are its numbers.
	at       collector.Time
	seq, ack uint32

	mode      mode
	replyMode replyMode
	// joined is true once something of the connection has been seen, and fromStart if that was its start.
	joined, fromStart bool
	// certain is true while the next reply is known to be that of the oldest request that has none.
	certain bool
	// rounds counts the times in a row that a reply has left nothing outstanding.
	rounds uint8
	// hasAnswer is true if a reply has been paired since the last of them.
	hasAnswer bool
	// slack is negative if those rounds have had too little rest between them.
	slack time.Duration
}

type mode uint8

const (
	paired     mode = iota
	subscribed      // in RESP2, where messages look like replies
	oneWay          // its replies are not captured
	encrypted
	ignored // a replica's, a monitor's, or not Redis's at all
)

// begin is told of a handshake.
func (c *conversation) begin() {
	c.joined, c.fromStart, c.certain = true, true, true
	c.requests.inStep, c.replies.inStep = true, true
}

// join is told of a connection's first segment in each direction. It was quiet if the capture had been
// complete for a while, and the segment is the client's. That does not prove that nothing is outstanding:
// the server may be stalled, or the silence may lie between two captures.
func (c *conversation) join(quiet bool) {
	if !c.joined {
		c.joined, c.requests.mayType = true, quiet
	}
}

// read takes in the new bytes of a segment, which begin at seq.
func (c *conversation) read(s *segment, data []byte, seq uint32) {
	if !c.certain && c.rounds > 0 {
		c.noteTime(s.time.Sub(c.at))
	}
	c.at, c.seq, c.ack = s.time, seq, s.ack
	switch {
	case c.mode == encrypted:
		c.t.encryptedAt = sightingAt(s.time)
	case c.mode == ignored:
		if s.direction == toClient && isRefusal(data) { // of MONITOR, say, so the connection goes on as before
			c.mode, c.requests, c.replies = paired, requestParser{sawArray: c.requests.sawArray, mayType: true}, replyParser{}
		}
	case s.direction == toServer:
		c.t.requestBytes += uint64(len(data))
		c.readRequests(data)
	default:
		c.requests.mayType = true
		if c.t.replyBytes += uint64(len(data)); c.mode == oneWay {
			c.mode = paired
		}
		if c.mode == paired {
			c.readReplies(data)
		}
	}
	c.tidy()
}

// skip is told of bytes that are missing, and reports whether nothing of note was among them.
func (c *conversation) skip(d direction, n int) (harmless bool) {
	switch {
	case c.mode >= encrypted, d == toClient && c.mode != paired:
		return true
	case d == toServer:
		harmless = c.skipRequestBytes(n)
	default:
		if harmless = c.replies.skip(n); !harmless {
			c.loseReplies()
		}
	}
	c.tidy()
	return harmless
}

// lackReplies is told that the client acknowledges bytes, though none of the server's has been captured.
func (c *conversation) lackReplies() {
	if c.mode <= oneWay {
		if c.loseReplies(); c.mode == oneWay { // once may be a lost packet
			c.t.oneWayAt = sightingAt(c.t.now)
		}
		c.mode = oneWay
	}
}

func (c *conversation) loseReplies() {
	c.replies = replyParser{}
	c.losePairing()
}

// losePairing hands over the requests so far, without what their replies seemed to say if that was on trial.
func (c *conversation) losePairing() {
	if q := c.queue; q != nil {
		q.handOver(c, len(q.requests))
		q.cursor = len(q.requests)
	}
	c.certain, c.rounds, c.slack, c.hasAnswer, c.replies.answering = false, 0, 0, false, false
}

// drained reports whether every request that was seen has had its whole reply.
func (c *conversation) drained() bool {
	return c.replies.betweenReplies() && (c.queue == nil || c.queue.next() == nil)
}

// noteRound is called when a segment of replies has been read.
func (c *conversation) noteRound() {
	if !c.certain && c.hasAnswer && c.drained() {
		c.rounds, c.hasAnswer = c.rounds+1, false
		if c.rounds == provenAfter {
			c.certain, c.rounds, c.slack = c.slack >= 0, 1, 0
		}
	}
}

// noteTime is told how long a connection on trial has been as it is.
func (c *conversation) noteTime(d time.Duration) {
	if c.drained() {
		c.slack += waitPerRest * d
	} else {
		c.slack -= d
	}
}

// tidy hands over what is settled, and gives back the queue if that was all.
func (c *conversation) tidy() {
	q := c.queue
	if q == nil {
		return
	}
	if c.certain || c.mode != paired {
		q.handOver(c, q.settledUpTo(func(*request) bool { return true }))
	}
	if q.head == len(q.requests) && c.requests.betweenCommands() {
		c.t.giveBack(q)
		c.queue = nil
		return
	}
	if q.compact(c.t); q.tooLarge(c.t) {
		c.relieve()
	}
}

// relieve frees memory: first by not waiting for replies, and then by giving up the connection's state.
func (c *conversation) relieve() {
	q := c.queue
	if q.spill(c); q.tooLarge(c.t) {
		c.loseRequests()
		c.t.giveBack(q)
		c.queue = nil
	}
}

func (c *conversation) review(now collector.Time) {
	q := c.queue
	if q == nil {
		return
	}
	if !c.certain && c.rounds > 0 && c.drained() && now.Sub(c.at) >= quietFor {
		c.certain = true
	} else if !c.certain {
		q.handOver(c, q.settledUpTo(func(r *request) bool { return now.Sub(r.at).Abs() >= trialFor }))
	}
	if c.tidy(); c.queue == nil || q.head == len(q.requests) || now.Sub(max(q.requests[q.head].at, q.spilledAt)).Abs() < replyWait {
		return
	}
	if c.certain {
		q.spill(c) // it blocks, or the server is stuck: a reply will still come
	} else {
		c.loseReplies()
	}
	c.tidy()
}

// end hands over all that waits.
func (c *conversation) end(orderly bool) {
	if c.queue == nil {
		return
	}
	if c.drained() && (orderly || c.rounds >= provenAtEnd && c.slack >= 0) {
		c.certain = true
	}
	c.losePairing()
	c.requests = requestParser{}
	c.tidy()
}
