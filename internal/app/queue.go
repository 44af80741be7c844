package app

import (
	"cmp"
	"sync"
	"time"

	"github.com/drover/drover/collector"
)

// queueBatches bounds the queue at about 130,000 events, in 16 MiB.
const queueBatches = 256

// queue carries batches from live sources to the detector. A source that waited would make Redis
// buffer its output, so a full queue drops events and keeps only the account of them.
type queue struct {
	filled chan *collector.Batch
	free   chan *collector.Batch

	mu   sync.Mutex
	owed map[place]*collector.Batch // by node: what dropped batches said, without their events
}

type place struct{ keyspace, node string }

func newQueue(size int) *queue {
	return &queue{
		filled: make(chan *collector.Batch, size),
		free:   make(chan *collector.Batch, size),
		owed:   map[place]*collector.Batch{},
	}
}

// put is a collector.Sink that never waits for the detector.
func (q *queue) put(b *collector.Batch) *collector.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	place, bare := place{b.Keyspace, b.Node}, isBare(b)
	if owed := q.owed[place]; owed != nil {
		b.Commands += owed.Commands
		b.Unparsed += owed.Unparsed
		b.Dropped += owed.Dropped
		b.Until = max(b.Until, owed.Until)
		b.State = cmp.Or(b.State, owed.State)
		delete(q.owed, place)
	}
	select {
	case q.filled <- b:
	default:
		q.owed[place] = &collector.Batch{
			Node: b.Node, Keyspace: b.Keyspace, Until: b.Until, State: b.State,
			Commands: b.Commands, Unparsed: b.Unparsed, Dropped: b.Dropped + uint64(len(b.Events)+len(b.Statements)),
		}
		b.Reset()
		return b
	}
	if bare {
		return &collector.Batch{}
	}
	select {
	case empty := <-q.free:
		return empty
	default:
		return collector.NewBatch()
	}
}

// putWhenRoomy is the sink of a source that can wait. Its backlog then costs no other source an event.
func (q *queue) putWhenRoomy(b *collector.Batch) *collector.Batch {
	for len(q.filled) > cap(q.filled)/4 {
		time.Sleep(time.Millisecond)
	}
	return q.put(b)
}

// drain hands each batch to observe until the queue is closed.
func (q *queue) drain(observe func(*collector.Batch)) {
	for b := range q.filled {
		observe(b)
		q.recycle(b)
		for _, owed := range q.takeOwed() {
			observe(owed)
		}
	}
}

// isBare reports whether b came without buffers, so that its sender needs none back.
func isBare(b *collector.Batch) bool { return cap(b.Events) == 0 && cap(b.Statements) == 0 }

// recycle takes back a batch that came from q.filled.
func (q *queue) recycle(b *collector.Batch) {
	if isBare(b) {
		return
	}
	b.Reset()
	select {
	case q.free <- b:
	default:
	}
}

// takeOwed returns the accounts that no later batch has carried. While older batches are still
// queued it returns none, so that a source's states stay in order.
func (q *queue) takeOwed() []*collector.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.filled) > 0 {
		return nil
	}
	var owed []*collector.Batch
	for _, b := range q.owed {
		owed = append(owed, b)
	}
	clear(q.owed)
	return owed
}
