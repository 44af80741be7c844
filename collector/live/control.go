package live

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/keysample"
	"github.com/drover/drover/collector/resp"
)

// control is the connection for the commands that a subscribed one may not send.
type control struct {
	source *Source
	conn   *conn // nil until needed, and after it is lost
	socket atomic.Pointer[conn]
	db     uint32 // the database that conn has selected
	// readOnly is true once conn has asked a cluster's replica to serve its keys.
	readOnly bool
	// hidesCalls is true once the node has refused INFO commandstats.
	hidesCalls bool
}

// use connects if need be, and drops a connection that an exchange may have left out of step.
func (c *control) use(ctx context.Context, exchange func(*conn) error) error {
	if c.conn == nil {
		conn, err := c.source.dial(ctx)
		if err != nil {
			return err
		}
		c.conn = conn
		c.socket.Store(conn)
	}
	err := exchange(c.conn)
	if err != nil && !refused(err) {
		c.close()
	}
	return err
}

func (c *control) do(ctx context.Context, args ...string) (r reply, err error) {
	err = c.use(ctx, func(conn *conn) error {
		r, err = conn.do(args...)
		return err
	})
	return r, err
}

// doAll sends commands in one piece. A refusal is a reply like any other.
func (c *control) doAll(ctx context.Context, commands [][]string) (replies []keysample.Reply, _ error) {
	err := c.use(ctx, func(conn *conn) error {
		if err := conn.send(commands...); err != nil {
			return err
		}
		for range commands {
			r, err := conn.receive()
			refusal, ok := errors.AsType[serverError](err)
			if err != nil && !ok {
				return err
			}
			replies = append(replies, keysample.Reply{Items: r.items, Bytes: r.bytes, Error: string(refusal)})
		}
		return nil
	})
	return replies, err
}

func (c *control) selectDB(ctx context.Context, db uint32) error {
	if db == c.db {
		return nil
	}
	_, err := c.do(ctx, command.OwnSelect, strconv.FormatUint(uint64(db), 10))
	if err == nil {
		c.db = db
	}
	return err
}

// doLong sends a command whose reply may be longer than do keeps. The reply must be of the given
// RESP type; body reads what follows its size.
func (c *control) doLong(ctx context.Context, kind byte, limit int, body func(c *conn, size int) error, args ...string) error {
	return c.use(ctx, func(conn *conn) error {
		if err := conn.send(args); err != nil {
			return err
		}
		header, err := conn.header()
		if err != nil {
			return err
		}
		if resp.IsError(header[0]) {
			_, err := conn.receiveRest(header)
			return err
		}
		size, ok := resp.Length(header)
		if header[0] != kind || !ok || size < 0 || size > limit {
			return errNotRedis
		}
		return body(conn, size)
	})
}

// doText sends a command whose reply is a long text.
func (c *control) doText(ctx context.Context, args ...string) (string, error) {
	const longest = 16 << 20
	var text strings.Builder
	err := c.doLong(ctx, '$', longest, func(c *conn, size int) error {
		_, err := io.CopyN(&text, &c.in, int64(size+len("\r\n")))
		return err
	}, args...)
	return text.String(), err
}

func (c *control) close() {
	if c.conn != nil {
		c.conn.close()
		c.conn, c.db, c.readOnly = nil, 0, false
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
