package live

import (
	"context"
	"sync/atomic"
	"time"
)

// control is the connection for the commands that a subscribed one may not send.
type control struct {
	source *Source
	conn   *conn // nil until needed, and after it is lost
	socket atomic.Pointer[conn]
	db     uint32 // the database that conn has selected
}

func (c *control) do(ctx context.Context, args ...string) (reply, error) {
	if c.conn == nil {
		conn, err := c.source.dial(ctx)
		if err != nil {
			return reply{}, err
		}
		c.conn = conn
		c.socket.Store(conn)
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

// interrupt makes a question that is under way fail at once. Any goroutine may call it.
func (c *control) interrupt() {
	if socket := c.socket.Load(); socket != nil {
		_ = socket.Close()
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
