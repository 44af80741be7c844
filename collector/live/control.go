package live

import (
	"context"
	"time"
)

// control is the second connection to a node, for the commands that a subscribed one may not send.
type control struct {
	source *Source
	conn   *conn  // nil until needed, and after it is lost
	db     uint32 // the database that conn has selected
}

func (c *control) do(ctx context.Context, args ...string) (reply, error) {
	if c.conn == nil {
		conn, err := dial(ctx, c.source.server, c.source.timing.answer)
		if err != nil {
			return reply{}, err
		}
		c.conn = conn
	}
	r, err := c.conn.do(args...)
	if err != nil && !refused(err) {
		c.close()
	}
	return r, err
}

func (c *control) close() {
	if c.conn != nil {
		c.conn.close()
		c.conn, c.db = nil, 0
	}
}

// serve rereads the notification flags now and then, and answers probes, until ctx ends. Whether
// the node is up is for the stream to judge, so failures are passed over.
//
// It sets no flags: whoever turns them off while drover is attached has a reason. A server that
// hides them is not asked again, as each refusal lands in its error counts.
func (c *control) serve(ctx context.Context, flags notifications, readings chan<- notifications, answers chan<- answer) {
	defer c.close()
	recheck := time.NewTicker(c.source.timing.recheck)
	defer recheck.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-recheck.C:
			if !flags.known {
				recheck.Stop()
			} else if n, err := c.readNotifications(ctx); err == nil {
				flags.known, flags.flags = n.known, n.flags
				pass(ctx, readings, flags)
			}
		case key := <-c.source.probes:
			if a, ok := c.probe(ctx, key); ok {
				pass(ctx, answers, a)
			}
			pause(ctx, c.source.timing.probeGap)
		}
	}
}

func pass[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}

// pause waits for d and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
