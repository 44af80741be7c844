package live

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	notifySetting = "notify-keyspace-events"
	// neededFlags asks for key events, on misses, expiries and evictions.
	neededFlags = "Emxe"
	enableFlag  = "--redis.enable-notifications"
)

// notifications is what is known of a node's notify-keyspace-events.
type notifications struct {
	// known is false when the server does not let drover read the flags.
	known bool
	flags string
	// setRefused is true when drover was asked to add flags and the server did not let it.
	setRefused bool
}

func (n notifications) has(flag rune) bool {
	inAll := flag == 'x' || flag == 'e' // A leaves out m
	return strings.ContainsRune(n.flags, flag) || inAll && strings.Contains(n.flags, "A")
}

func (n notifications) misses() bool    { return n.has('E') && n.has('m') }
func (n notifications) evictions() bool { return n.has('E') && n.has('e') }

// wanted returns the flags that are set, followed by those that drover lacks.
func (n notifications) wanted() string {
	flags := n.flags
	for _, flag := range neededFlags {
		if !n.has(flag) {
			flags += string(flag)
		}
	}
	return flags
}

// remedy says how to get the missing notifications, or nothing if none is missing.
func (n notifications) remedy() string {
	line := "CONFIG SET " + notifySetting + " " + n.wanted()
	switch {
	case n.wanted() == n.flags:
		return ""
	case !n.known:
		return fmt.Sprintf("CONFIG is refused, and %s needs +config|get and +config|set. Add %s to %s in your "+
			"provider's settings or, if no flags are set yet, have an administrator run: %s", enableFlag, neededFlags, notifySetting, line)
	case n.setRefused:
		return fmt.Sprintf("Redis refused the CONFIG SET of %s. Grant +config|set, or have an administrator run: %s", enableFlag, line)
	}
	return fmt.Sprintf("Start drover with %s, or run on the server: %s", enableFlag, line)
}

// control is the second connection to a node, for the commands that a subscribed one may not send.
type control struct {
	source *Source
	conn   *conn // nil until needed, and after it is lost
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
		c.conn = nil
	}
}

// readNotifications asks for the flags. A server that hides them is no error.
func (c *control) readNotifications(ctx context.Context) (notifications, error) {
	r, err := c.do(ctx, "CONFIG", "GET", notifySetting)
	if err != nil && (!refused(err) || isAccessError(err)) {
		return notifications{}, err
	}
	if len(r.items) != 2 {
		return notifications{}, nil
	}
	return notifications{known: true, flags: r.items[1]}, nil
}

// prepareNotifications reads the flags and, if the user asked for that, adds the missing ones.
// Flags that cannot be read are never set, since that could remove someone else's.
func (c *control) prepareNotifications(ctx context.Context) (notifications, error) {
	n, err := c.readNotifications(ctx)
	if err != nil || !n.known || !c.source.opts.EnableNotifications || n.wanted() == n.flags {
		return n, err
	}
	switch _, err := c.do(ctx, "CONFIG", "SET", notifySetting, n.wanted()); {
	case refused(err):
		n.setRefused = true
	case err != nil:
		return n, err
	default:
		c.source.log.Info("Turned on keyspace notifications", "was", n.flags, "now", n.wanted())
		n.flags = n.wanted()
	}
	return n, nil
}

// followNotifications reads the flags now and then until ctx ends. It sets none: whoever turns
// them off while drover is attached has a reason. A server that hides them is not asked again, as
// each refusal lands in its error counts.
func (c *control) followNotifications(ctx context.Context, last notifications, readings chan<- notifications) {
	defer c.close()
	for last.known && pause(ctx, c.source.timing.recheck) {
		n, err := c.readNotifications(ctx)
		if err != nil {
			continue // whether the node is up is for the stream to judge
		}
		n.setRefused = last.setRefused
		select {
		case readings <- n:
			last = n
		case <-ctx.Done():
		}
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
