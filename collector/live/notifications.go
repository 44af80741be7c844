package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	notifySetting = "notify-keyspace-events"
	// neededFlags asks for key events, on misses, expiries and evictions.
	neededFlags = "Emxe"
	// removalFlags leaves out the misses, which a capture shows at no cost to the server.
	removalFlags = "Exe"
	// writeFlags adds those on strings, hashes and removals.
	writeFlags = "$gh"
	enableFlag = "--redis.enable-notifications"
)

// notifications is what is known of a node's notify-keyspace-events.
type notifications struct {
	// known is false when the server does not let drover read the flags.
	known bool
	// flags are those that are set or, if they are not known, those whose events have been seen.
	flags string
	// setRefused is true when drover was asked to add flags and the server did not let it.
	setRefused bool
	// probed is true when a miss was caused, to see whether a server that hides its flags reports it.
	probed bool
	// needWrites is true when there is no MONITOR to show the fills.
	needWrites bool
	// removalsOnly is true when a capture shows all but expiries and evictions.
	removalsOnly bool
}

func (n notifications) has(flag rune) bool {
	inAll := flag != 'E' && flag != 'm' // what A stands for
	return strings.ContainsRune(n.flags, flag) || inAll && strings.Contains(n.flags, "A")
}

func (n notifications) misses() bool    { return n.has('E') && n.has('m') }
func (n notifications) writes() bool    { return n.has('E') && n.has('$') }
func (n notifications) evictions() bool { return n.has('E') && n.has('e') }

// infer adds a flag whose event has been seen.
func (n *notifications) infer(flag rune, seen bool) {
	if seen && !n.has(flag) {
		n.flags = "E" + strings.TrimPrefix(n.flags, "E") + string(flag)
	}
}

func (n notifications) needed() string {
	if n.removalsOnly {
		return removalFlags
	}
	if n.needWrites {
		return neededFlags + writeFlags
	}
	return neededFlags
}

// wanted returns the flags that are set, followed by those that drover lacks.
func (n notifications) wanted() string {
	flags := n.flags
	for _, flag := range n.needed() {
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
	case n.wanted() == n.flags, !n.known && n.removalsOnly && n.evictions():
		return ""
	case !n.known && n.misses() && n.needWrites && !n.writes():
		return "CONFIG is refused and no write has been reported yet. Check that " + notifySetting + " includes " + n.needed() + "."
	case !n.known && n.misses() && n.evictions():
		return ""
	case !n.known && n.misses():
		return "CONFIG is refused and no eviction has been reported yet, so drover cannot tell whether one would be. " +
			"Grant +config|get, or check that " + notifySetting + " includes " + neededFlags + "."
	case !n.known && n.probed:
		return fmt.Sprintf("CONFIG is refused, and a probe's miss was not reported. Add %s to %s in your "+
			"provider's settings or, if no flags are set yet, have an administrator run: %s", n.needed(), notifySetting, line)
	case !n.known:
		return fmt.Sprintf("CONFIG is refused, and %s needs +config|get and +config|set. Add %s to %s in your "+
			"provider's settings or, if no flags are set yet, have an administrator run: %s", enableFlag, n.needed(), notifySetting, line)
	case n.setRefused:
		return fmt.Sprintf("Redis refused the CONFIG SET of %s. Grant +config|set, or have an administrator run: %s", enableFlag, line)
	}
	return fmt.Sprintf("Start drover with %s, or run on the server: %s", enableFlag, line)
}

// readNotifications asks for the flags. A server that hides them is no error.
func (c *control) readNotifications(ctx context.Context) (notifications, error) {
	r, err := c.do(ctx, command.Own("CONFIG"), "GET", notifySetting)
	if err != nil && (!refused(err) || isAccessError(err)) {
		return notifications{}, err
	}
	if len(r.items) != 2 {
		return notifications{}, nil
	}
	return notifications{known: true, flags: r.items[1]}, nil
}

// enableNotifications adds the missing flags. Flags that cannot be read are never set, since that
// could remove someone else's.
func (c *control) enableNotifications(ctx context.Context, n notifications) (notifications, error) {
	if !n.known || n.wanted() == n.flags {
		return n, nil
	}
	switch _, err := c.do(ctx, command.Own("CONFIG"), "SET", notifySetting, n.wanted()); {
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

// ownMisses holds the keys of recent probes. A notification names no client, so the miss that a probe
// causes would pass for traffic. The session's lock guards it.
type ownMisses []ownMiss

type ownMiss struct {
	hash uint64
	at   time.Time
}

func (m *ownMisses) expect(hash uint64, now time.Time) {
	m.forget(now)
	*m = append(*m, ownMiss{hash, now})
}

func (m *ownMisses) forget(now time.Time) {
	*m = slices.DeleteFunc(*m, func(miss ownMiss) bool { return now.Sub(miss.at) > time.Second })
}

// claim reports whether a miss of the key was expected, and expects it no more.
func (m *ownMisses) claim(hash uint64, now time.Time) bool {
	m.forget(now)
	i := slices.IndexFunc(*m, func(miss ownMiss) bool { return miss.hash == hash })
	if i >= 0 {
		*m = slices.Delete(*m, i, i+1)
	}
	return i >= 0
}

func (m *ownMisses) dropFrom(b *collector.Batch, now time.Time) {
	if len(*m) > 0 {
		b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Outcome == collector.Miss && m.claim(e.Hash, now) })
	}
}
