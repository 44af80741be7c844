package replay

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/drover/drover/collector"
)

// longGap is a jump in a recording's time that is believed only if the next time agrees.
const longGap = 5 * time.Second

// cursor is a place in a recording that is being read.
type cursor struct {
	// batch holds the next event, at index, and is nil at the end. ahead is the batch after it.
	batch, ahead *collector.Batch
	index        int
	// due is the time of that event, or else of the last.
	due collector.Time
	// err is set once the reader has ended.
	err error

	pull  func() (*collector.Batch, bool)
	stop  func()
	spare *collector.Batch
}

// newCursor starts read as a coroutine, so that a reader which pushes can be pulled.
func newCursor(ctx context.Context, start collector.Time, read func(context.Context, collector.Sink) error) *cursor {
	c := &cursor{due: start}
	c.pull, c.stop = iter.Pull(func(yield func(*collector.Batch) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		c.err = read(ctx, func(b *collector.Batch) *collector.Batch {
			if !yield(b) {
				cancel()
			}
			if c.spare == nil {
				return collector.NewBatch()
			}
			return collector.Discard(c.spare)
		})
	})
	c.ahead, _ = c.pull()
	c.nextBatch()
	return c
}

func (c *cursor) nextBatch() {
	c.spare, c.batch, c.index = c.batch, c.ahead, 0
	if c.ahead, _ = c.pull(); c.batch == nil {
		c.spare = nil
	} else if len(c.batch.Events) == 0 && len(c.batch.Statements) > 0 {
		c.due = cmp.Or(c.batch.Statements[0].Time, c.due)
	} else if len(c.batch.Events) == 0 {
		c.due = max(c.due, c.batch.Until)
	} else {
		c.date()
	}
}

// take returns the batch's events up to a time.
func (c *cursor) take(until collector.Time) []collector.Event {
	from := c.index
	for !c.atEndOfBatch() && c.due <= until {
		c.index++
		c.date()
	}
	return c.batch.Events[from:c.index]
}

func (c *cursor) atEndOfBatch() bool { return c.index == len(c.batch.Events) }

// date finds when the next event is due. A wild time is replaced, or the file would wait until all others had ended.
func (c *cursor) date() {
	if c.atEndOfBatch() {
		return
	}
	e := &c.batch.Events[c.index]
	if e.Time.Sub(c.due) > longGap {
		if next := c.timeAfter(e.Time); next != 0 && e.Time.Sub(next) > longGap {
			e.Time = cmp.Or(c.due, next)
		}
	}
	c.due = cmp.Or(e.Time, c.due)
}

// timeAfter returns the next time in sight that is not t, or zero.
func (c *cursor) timeAfter(t collector.Time) collector.Time {
	later := [2][]collector.Event{c.batch.Events[c.index:]}
	if c.ahead != nil {
		later[1] = c.ahead.Events
	}
	for _, events := range later {
		for i := range events {
			if next := events[i].Time; next != t && next != 0 {
				return next
			}
		}
	}
	return 0
}
