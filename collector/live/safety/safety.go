// Package safety judges whether a node would survive being watched. Redis keeps in memory all that a
// stalled reader does not take, and evicts keys or refuses writes to make room. It does no I/O and
// reads no clock.
package safety

import (
	"math/rand/v2"
	"time"
)

const (
	// DefaultLimit is Redis's own pubsub limit.
	DefaultLimit = 32 << 20
	// evictableShare is the part of a cache that a stalled reader may cost it.
	evictableShare = 0.03

	// LargeCommand is the bytes that MONITOR takes 25 to 60 ms to print.
	LargeCommand = 1 << 20
	// LongScript is the calls of a script that take as long.
	LongScript = 25_000
	// After a large command MONITOR stays off for firstHold, and four times as long each time that one
	// finds it back on. So a job that runs now and then soon stops meeting it.
	firstHold, longestHold = time.Minute, 4 * time.Hour
	// settle keeps MONITOR from flapping on a node whose memory hovers at the line.
	settle = 2 * time.Second

	// A lease must hold for notifications that jump to peakFlow just as drover stalls. The sockets
	// take inSockets of them off the node.
	peakFlow, inSockets      = 64 << 20, 2 << 20
	minExposure, maxExposure = 36 * time.Millisecond, 450 * time.Millisecond
)

// Node is what is known of a node.
type Node struct {
	// MemoryKnown is false when the node does not tell its memory. MaxMemory is 0 if it has no limit.
	MemoryKnown           bool
	UsedMemory, MaxMemory int64
	// Evictable is the share of its keys that it may evict.
	Evictable float64
	// Limit is the hard limit on a subscriber's output buffer; 0 means none. LimitAssumed is true if it
	// could not be read.
	Limit        int64
	LimitAssumed bool
	// Unsubscribed is true if a connection in MONITOR cannot subscribe, so that Limit does not hold for it.
	Unsubscribed bool
	// OtherMonitors counts the connections in MONITOR that are not this drover's.
	OtherMonitors int
	// SecondBuffer is true if a subscription with no lease would run beside MONITOR.
	SecondBuffer bool
	// LargestInput is the largest buffer that a client's command has lately needed.
	LargestInput int64
}

// Spare returns the memory that is left below MaxMemory.
func (n Node) Spare() int64 { return max(n.MaxMemory-n.UsedMemory, 0) }

// allowance is what the node may be made to evict. A volatile policy can take only keys with a TTL.
func (n Node) allowance() int64 {
	return int64(min(evictableShare, n.Evictable/4) * float64(n.MaxMemory))
}

// Room returns the memory that stalled readers may take on a node that has a MaxMemory.
func (n Node) Room() int64 { return n.Spare() + n.allowance() }

// Fits reports whether the node would survive if each reader filled so many buffers.
func (n Node) Fits(buffers int) bool {
	return n.MemoryKnown && n.Limit > 0 && (n.MaxMemory == 0 || n.Room()/int64(buffers*(1+n.OtherMonitors)) >= n.Limit)
}

// Exposure returns how long the node may go on sending notifications to a reader that has stalled.
func (n Node) Exposure() time.Duration {
	if n.MemoryKnown && n.MaxMemory == 0 {
		return maxExposure
	}
	span := time.Duration(min(float64(n.Room()+inSockets)/peakFlow, 1) * float64(time.Second))
	return min(max(span, minExposure), maxExposure)
}

// Obstacle is what keeps MONITOR off.
type Obstacle int

// The obstacles.
const (
	None Obstacle = iota
	Unsubscribed
	MemoryUnknown
	NoLimit
	NoRoom
	// NoSecondRoom is for a node that has room for MONITOR, but not for the second buffer.
	NoSecondRoom
	LargeCommands
)

func (n Node) obstacle() Obstacle {
	switch {
	case n.Unsubscribed:
		return Unsubscribed
	case !n.MemoryKnown:
		return MemoryUnknown
	case n.Limit == 0:
		return NoLimit
	case !n.Fits(1):
		return NoRoom
	case n.SecondBuffer && !n.Fits(2):
		return NoSecondRoom
	}
	return None
}

// Verdict is an obstacle, and the node as it was when that last held.
type Verdict struct {
	Obstacle Obstacle
	Node     Node
}

// Guard judges one node, and remembers what it has seen. The zero value is ready for use.
type Guard struct {
	// held stands until heldUntil, even if the node has changed for the better.
	held      Verdict
	heldUntil time.Time
	// allowed is true while MONITOR may run.
	allowed bool

	largeUntil time.Time
	largeHold  time.Duration
}

// Judge says whether MONITOR may run now.
func (g *Guard) Judge(n Node, now time.Time, random *rand.Rand) Verdict {
	if n.LargestInput >= LargeCommand {
		g.SawLargeCommand(now)
	}
	v := Verdict{n.obstacle(), n}
	switch {
	case v.Obstacle != None:
		if g.held = v; g.allowed {
			g.heldUntil = now.Add(settle)
			if n.OtherMonitors > 0 { // two drovers that have made way for each other must not return together
				g.heldUntil = g.heldUntil.Add(time.Duration(random.Int64N(int64(4 * settle))))
			}
		}
	case now.Before(g.largeUntil):
		v.Obstacle = LargeCommands
	case now.Before(g.heldUntil):
		v = g.held
	}
	g.allowed = v.Obstacle == None
	return v
}

// SawLargeCommand keeps MONITOR off for a while.
func (g *Guard) SawLargeCommand(now time.Time) {
	switch quiet := now.Sub(g.largeUntil); {
	case g.largeHold == 0 || quiet > longestHold:
		g.largeHold = firstHold
	case quiet > 0:
		g.largeHold = min(4*g.largeHold, longestHold)
	}
	g.largeUntil = now.Add(g.largeHold)
}
