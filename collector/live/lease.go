package live

import (
	"cmp"
	"strconv"
	"time"

	"github.com/drover/drover/collector/command"
)

// channelPattern is the one pattern that the documented ACL grants; Redis matches it literally.
const channelPattern = "__keyevent@*__:*"

// removalsPattern matches "expired" and "evicted" alone, so that the server sends no miss or write.
const removalsPattern = "__keyevent@*__:e[xv][pi][ic][rt]ed"

// A reader that stops makes Redis buffer its output, and evict keys or refuse writes to make room.
// So drover reads on leases: a WAIT that cannot be met, with a RESET queued behind it. The streams
// flow while the WAIT lasts, and the server ends them on time even if drover is frozen. A lease
// that is queued behind another follows it with no gap.
const (
	leasesInFlight = 3
	// The leases in flight add up to a span within these bounds.
	minExposure, maxExposure = 24 * time.Millisecond, 300 * time.Millisecond

	// maxBacklog stays below the default soft limit on a subscriber's buffer.
	maxBacklog = 8 << 20
	minFlow    = 2 << 20
)

// lease is a span of watching.
type lease struct {
	span    time.Duration
	monitor bool
	// weight is the number of real events that each one seen stands for.
	weight float64
	// focus is true for a window that something asked for. It is paid from the reserve.
	focus bool
	// asked is when it was sent to the server.
	asked time.Time
}

// couldSpan reports whether the server can have measured d since l was asked for. If not, its clock has jumped.
func (l lease) couldSpan(d time.Duration) bool { return d >= 0 && d <= time.Since(l.asked)+l.span }

// exposure returns how long the node may go on sending to a reader that has stopped, at twice the
// given flow in bytes a second.
func exposure(info Info, flow float64) time.Duration {
	backlog := int64(maxBacklog)
	if headroom, limited := info.Headroom(); limited {
		backlog = min(backlog, headroom/4)
		if info.Evicts { // a full cache has no headroom, but can spare half a percent
			backlog = max(backlog, min(info.MaxMemory/200, maxBacklog))
		}
	}
	span := time.Duration(float64(backlog) / max(2*flow, minFlow) * float64(time.Second))
	return min(max(span, minExposure), maxExposure)
}

// monitorExposure is exposure for MONITOR, whose flow can jump to all that the server can print just
// as the reader stops. That may take half the headroom, or 2% of a cache, beyond what the sockets hold.
func monitorExposure(info Info, flow float64) time.Duration {
	const inSockets, peakFlow, newerPeakFlow = 2 << 20, 20 << 20, 200 << 20
	span := exposure(info, flow)
	headroom, limited := info.Headroom()
	if !limited {
		return span
	}
	backlog, peak := headroom/2, float64(peakFlow)
	if info.Evicts {
		backlog = max(backlog, info.MaxMemory/50)
	}
	if info.major >= 8 {
		peak = newerPeakFlow
	}
	return max(min(span, time.Duration(float64(backlog+inSockets)/peak*float64(time.Second))), minExposure)
}

// opening returns the commands that start the streams on c.
func (l lease) opening(c *conn, can Abilities) [][]string {
	var commands [][]string
	subscribe, watch := []string{command.OwnPSubscribe, channelPattern}, []string{"MONITOR"}
	if can.removalsAlone {
		subscribe[1] = removalsPattern
	}
	if can.RESP3 {
		hello := []string{command.OwnHello, "3"}
		if c.user != "" || c.password != "" { // RESET logs the connection out
			hello = append(hello, "AUTH", cmp.Or(c.user, "default"), c.password)
		}
		commands = append(commands, hello)
	}
	// In RESP2 a subscriber may not send MONITOR. The subscription is made even when the server sends
	// no notifications, since it puts the connection under the pubsub buffer limit.
	if l.monitor {
		commands = append(commands, watch)
	}
	if can.Subscribe {
		commands = append(commands, subscribe)
	}
	return commands
}

// commands returns all of a lease. In MONITOR, the lines of WAIT and PING stamp its start and end.
func (l lease) commands(c *conn, can Abilities) [][]string {
	millis := strconv.FormatInt(max(l.span.Milliseconds(), 1), 10)
	commands := append(l.opening(c, can), []string{command.OwnWait, "9999", millis})
	if l.monitor && can.Ping {
		commands = append(commands, []string{command.OwnPing})
	}
	return append(commands, []string{command.OwnReset})
}
