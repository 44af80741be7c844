package app

import (
	"cmp"
	"maps"
	"slices"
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

	mu      sync.Mutex
	dropped map[place]*collector.Batch // by node: what dropped batches said, without their events
}

type place struct{ keyspace, node string }

func newQueue(size int) *queue {
	return &queue{
		filled:  make(chan *collector.Batch, size),
		free:    make(chan *collector.Batch, size),
		dropped: map[place]*collector.Batch{},
	}
}

// put is a collector.Sink that never waits for the detector.
func (q *queue) put(b *collector.Batch) *collector.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	place, noBuffers := place{b.Keyspace, b.Node}, hasNoBuffers(b)
	if dropped := q.dropped[place]; dropped != nil {
		b.Commands += dropped.Commands
		b.Unparsed += dropped.Unparsed
		b.Dropped += dropped.Dropped
		b.Until = max(b.Until, dropped.Until)
		b.State = cmp.Or(b.State, dropped.State)
		delete(q.dropped, place)
	}
	select {
	case q.filled <- b:
	default:
		q.dropped[place] = &collector.Batch{
			Node: b.Node, Keyspace: b.Keyspace, Until: b.Until, State: b.State,
			Commands: b.Commands, Unparsed: b.Unparsed, Dropped: b.Dropped + uint64(b.Traffic()+len(b.Statements)),
		}
		b.Reset()
		return b
	}
	if noBuffers {
		return &collector.Batch{}
	}
	select {
	case empty := <-q.free:
		return empty
	default:
		return collector.NewBatch()
	}
}

// putBlocking is the sink of a source that can wait. Its backlog then costs no other source an event.
func (q *queue) putBlocking(b *collector.Batch) *collector.Batch {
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
		for _, dropped := range q.takeDropped() {
			observe(dropped)
		}
	}
}

// hasNoBuffers reports whether b came without buffers, so that its sender needs none back.
func hasNoBuffers(b *collector.Batch) bool { return cap(b.Events) == 0 && cap(b.Statements) == 0 }

// recycle takes back a batch that came from q.filled.
func (q *queue) recycle(b *collector.Batch) {
	if hasNoBuffers(b) {
		return
	}
	b.Reset()
	select {
	case q.free <- b:
	default:
	}
}

// takeDropped returns the accounts that no later batch has carried. While older batches are still
// queued it returns none, so that a source's states stay in order.
func (q *queue) takeDropped() []*collector.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.filled) > 0 {
		return nil
	}
	dropped := slices.Collect(maps.Values(q.dropped))
	clear(q.dropped)
	return dropped
}
