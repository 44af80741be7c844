package replay

import (
	"context"
	"sync"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// maxBacklog is how many batches of a pipe may wait for the other inputs.
	maxBacklog = 256
	// A pipe is live if its events are dated within liveWithin of this machine's clock.
	liveWithin = 10 * time.Second
	// quietAfter is longer than tcpdump holds packets back.
	quietAfter = 2 * time.Second
	pollEvery  = 10 * time.Millisecond
)

// pipeSet reads several pipes at once. If one waited for another, an idle node would stop the reading of a
// busy one, whose server would then have to keep MONITOR's output.
type pipeSet struct {
	mu sync.Mutex
	// lead is how far the servers' clocks are ahead of this machine's, once a pipe has proved live.
	lead time.Duration
	live bool
}

// backlog is what a pipe has given, and the merge has yet to take. The set's lock guards it.
type backlog struct {
	set     *pipeSet
	batches []*collector.Batch
	ended   bool
	err     error
}

// fill reads the pipe to its end.
func (q *backlog) fill(ctx context.Context, read func(collector.Sink) error) {
	err := read(func(b *collector.Batch) *collector.Batch {
		for ctx.Err() == nil {
			if next := q.put(b); next != nil {
				return next
			}
			time.Sleep(pollEvery)
		}
		return collector.Discard(b)
	})
	q.set.mu.Lock()
	defer q.set.mu.Unlock()
	q.ended, q.err = true, err
}

// put returns the batch to fill next, or nil if there is no room.
func (q *backlog) put(b *collector.Batch) *collector.Batch {
	s := q.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(b.Events); n > 0 {
		if lead := time.Until(b.Events[n-1].Time.UTC()); lead.Abs() < liveWithin && (!s.live || lead > s.lead) {
			s.lead, s.live = lead, true
		}
	}
	n := len(q.batches)
	if n > 0 && join(q.batches[n-1], b) {
		return collector.Discard(b)
	} else if n == maxBacklog {
		return nil
	}
	q.batches = append(q.batches, b)
	return collector.NewBatch()
}

// join adds b to the batch before it, if it can. A live pipe gives a batch for nearly every command.
func join(to, b *collector.Batch) bool {
	isOpen := func(b *collector.Batch) bool {
		return !b.Full() && len(b.Statements) == 0 && b.Until == 0 && b.Mark == collector.NoMark
	}
	if !isOpen(to) || !isOpen(b) || b.State != nil || b.Dropped > 0 || b.Node != to.Node || b.Keyspace != to.Keyspace {
		return false
	}
	for i := range b.Events {
		to.CopyEvent(b, &b.Events[i])
	}
	to.Commands, to.Searches, to.Unparsed = to.Commands+b.Commands, to.Searches+b.Searches, to.Unparsed+b.Unparsed
	return true
}

// drain gives the pipe's batches to sink. While it is quiet among live ones, empty batches move its time on.
// A pipe of older traffic is only slow, and is waited for.
func (q *backlog) drain(ctx context.Context, sink collector.Sink) error {
	var node, keyspace string
	for heardAt := time.Now(); ctx.Err() == nil; {
		var b *collector.Batch
		q.set.mu.Lock()
		if len(q.batches) > 0 {
			b, q.batches[0], q.batches = q.batches[0], nil, q.batches[1:]
		}
		ended, live, past := q.ended, q.set.live, time.Now().Add(q.set.lead-quietAfter)
		q.set.mu.Unlock()
		switch {
		case b != nil:
			node, keyspace, heardAt = b.Node, b.Keyspace, time.Now()
			sink(b)
			continue
		case ended:
			return q.err
		case live && time.Since(heardAt) >= quietAfter:
			sink(&collector.Batch{Node: node, Keyspace: keyspace, Until: collector.TimeOf(past)})
		}
		time.Sleep(pollEvery)
	}
	return ctx.Err()
}
