package capture

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	maxQueuedOfFlow = 4 << 20
	// Up to maxSpares queues of up to maxSpareSize bytes are kept for the next connection that needs one.
	maxSpares    = 64
	maxSpareSize = 64 << 10
	// queueCost and requestCost are roughly the sizes of the structs.
	queueCost   = 512
	requestCost = 32
)

// queue holds a connection's requests until their replies come, and the command that is being read.
type queue struct {
	batch    collector.Batch
	requests []request
	// Those before head have been handed over, and those before cursor have had a reply.
	head, cursor int
	spilledAt    collector.Time
	// counted is its size as the tracker knows it.
	counted int

	pending
}

// request is a command, whose events are batch.Events[first:end].
type request struct {
	// at is when it was sent or, once it has been, answered.
	at         collector.Time
	first, end int32
	// seq is a sequence number that the server must have had before it could answer.
	seq uint32
	// db is the database that was selected when it was sent.
	db     uint32
	rule   command.Rule
	effect command.Effect
	state  requestState
	// labelled is true once a reply has been taken for its own.
	labelled bool
	// void is true if it was not run: it was redirected, or its transaction was dropped.
	void bool
}

func (r *request) endsTransaction() bool {
	return r.effect == command.Executes || r.effect == command.Discards || r.effect == command.Resets
}

type requestState uint8

const (
	waiting       requestState = iota
	inTransaction              // the server has queued it
	settled
)

func (t *tracker) lend() *queue {
	if last := len(t.spares) - 1; last >= 0 {
		q := t.spares[last]
		t.spares = t.spares[:last]
		return q
	}
	q := new(queue)
	q.translator.Classifier = t.classifier
	return q
}

func (t *tracker) giveBack(q *queue) {
	t.queued -= q.counted
	if len(t.spares) < t.maySpare && q.footprint() <= maxSpareSize {
		q.batch.Reset()
		q.requests, q.head, q.cursor, q.spilledAt, q.counted, q.text = q.requests[:0], 0, 0, 0, 0, q.text[:0]
		t.spares = append(t.spares, q)
	}
}

func (q *queue) footprint() int {
	return queueCost + q.batch.Held() + requestCost*cap(q.requests) + q.translator.Held() + cap(q.text)
}

// tooLarge brings the tracker's count up to date, and reports whether q should shrink. When memory
// is short, those that have no more than their share are spared.
func (q *queue) tooLarge(t *tracker) bool {
	size := q.footprint()
	t.queued, q.counted = t.queued+size-q.counted, size
	return size > maxQueuedOfFlow || t.queued > t.mayQueue && (size > 2*queueCost || t.queued > t.mayQueue+t.mayQueue/2)
}

func (q *queue) eventsOf(r *request) []collector.Event { return q.batch.Events[r.first:r.end] }

// next moves the cursor to the oldest request that waits for a reply, and returns that, if any.
func (q *queue) next() *request {
	for q.cursor = max(q.cursor, q.head); q.cursor < len(q.requests); q.cursor++ {
		if r := &q.requests[q.cursor]; r.state == waiting {
			return r
		}
	}
	return nil
}

// execute takes in the start of the reply to the EXEC at the cursor. If it has an item for each
// command of the transaction, those wait for a reply once more.
func (q *queue) execute(items int64) bool {
	first := q.transactionStart()
	transaction := q.requests[first:q.cursor]
	for i := range transaction {
		if transaction[i].state == inTransaction {
			items--
		}
	}
	if items != 0 {
		return false
	}
	for i := range transaction {
		if transaction[i].state == inTransaction {
			transaction[i].state = waiting
		}
	}
	q.requests[q.cursor].state, q.cursor = settled, first
	return true
}

// transactionStart returns the first request that may be part of the transaction which ends at the cursor.
func (q *queue) transactionStart() int {
	first := q.cursor
	for first > q.head && !q.requests[first-1].endsTransaction() {
		first--
	}
	return first
}

// settledUpTo returns the end of the run of settled requests at the head that are ripe.
func (q *queue) settledUpTo(ripe func(*request) bool) int {
	end := q.head
	for end < len(q.requests) && q.requests[end].state == settled && ripe(&q.requests[end]) {
		end++
	}
	return end
}

// handOver emits the events of the requests up to end.
func (q *queue) handOver(c *conversation, end int) {
	for ; q.head < end; q.head++ {
		q.emit(c, &q.requests[q.head])
	}
}

func (q *queue) emit(c *conversation, r *request) {
	events := q.eventsOf(r)
	if r.labelled && (!c.certain || r.state != settled) {
		command.Unlabel(events)
	} else if r.void && c.certain {
		return
	}
	for i := range events {
		c.t.emit(&q.batch, &events[i], r.at)
	}
}

// spill emits every event as it is. The requests stay, so that later ones are still paired rightly.
func (q *queue) spill(c *conversation) {
	for i := q.head; i < len(q.requests); i++ {
		r := &q.requests[i]
		q.emit(c, r)
		r.first, r.end, r.rule = 0, 0, command.AnyReply
	}
	if !c.requests.betweenCommands() && int(q.first) < len(q.batch.Events) && !q.own {
		q.emit(c, &request{at: c.at, first: q.first, end: int32(len(q.batch.Events))})
		q.spilled = true
	}
	q.batch, q.first, q.spilledAt = collector.Batch{}, 0, c.t.reviewedAt
}

// compact forgets what has been handed over, on a connection that always has something outstanding.
func (q *queue) compact(t *tracker) {
	const worthwhile = 128
	if q.head < worthwhile || 2*q.head < len(q.requests) {
		return
	}
	gone := q.first
	if q.head < len(q.requests) {
		gone = q.requests[q.head].first
	}
	spare := t.lend()
	for i := int(gone); i < len(q.batch.Events); i++ {
		spare.batch.CopyEvent(&q.batch, &q.batch.Events[i])
	}
	q.batch, spare.batch = spare.batch, q.batch
	t.giveBack(spare)

	q.requests = q.requests[:copy(q.requests, q.requests[q.head:])]
	for i := range q.requests {
		q.requests[i].first, q.requests[i].end = q.requests[i].first-gone, q.requests[i].end-gone
	}
	q.first, q.cursor, q.head = q.first-gone, max(q.cursor-q.head, 0), 0
}
