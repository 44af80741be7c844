package safety

import (
	"fmt"
	"math/bits"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
)

// leastLimit is the lowest limit that is advised. Below it, a healthy subscriber would often be dropped.
const leastLimit = 64 << 10

// Reason says what MONITOR would risk.
func (v Verdict) Reason() string {
	n := v.Node
	limit := "the pubsub limit"
	if n.LimitAssumed {
		limit += ", assumed because CONFIG does not tell"
	}
	hold := fmt.Sprintf("If drover stalled, Redis would hold up to %s for it (%s)", Size(n.Limit), limit)
	if n.OtherMonitors == 1 {
		hold += ", and as much for 1 other monitor"
	} else if n.OtherMonitors > 1 {
		hold += fmt.Sprintf(", and as much for each of %d other monitors", n.OtherMonitors)
	}
	switch v.Obstacle {
	case Unsubscribed:
		return "Only a subscriber has a limit on the memory that Redis holds for it if it stalls."
	case MemoryUnknown:
		return "Without INFO and its maxmemory, drover cannot tell whether the node has memory to spare for a reader that stalls."
	case NoLimit:
		return "If drover stalled, Redis would hold its output without end, because the pubsub limit is 0."
	case NoRoom:
		return hold + ". This node can spare only " + Size(n.Room()) + "."
	case NoSecondRoom:
		return hold + ". A busy node needs twice that unless drover may use XREAD, and this one can spare only " + Size(n.Room()) + "."
	case LargeCommands:
		return "The node has lately taken a command of 1 MB or more, or a script of 25,000 calls. " +
			"Redis serves nobody while it prints one for MONITOR."
	case None:
	}
	return ""
}

// Remedy says how to remove the obstacle by a change to the node. It is empty if only a grant would.
func (v Verdict) Remedy() report.Remedy {
	n := v.Node
	switch v.Obstacle {
	case None, Unsubscribed, MemoryUnknown:
		return report.Remedy{}
	case LargeCommands:
		return report.Remedy{Text: "Split such values or scripts. MONITOR returns a minute after the last one, and later if they keep coming back."}
	case NoLimit, NoRoom, NoSecondRoom:
	}
	limit := v.fittingLimit()
	setting := fmt.Sprintf(`CONFIG SET client-output-buffer-limit "pubsub %s %s 60"`, configSize(limit), configSize(limit/4))
	switch {
	case limit < leastLimit:
		return report.Remedy{Text: "No pubsub limit is small enough. Raise maxmemory, and then set a lower limit:", Command: fmt.Sprintf(
			`CONFIG SET maxmemory %dmb client-output-buffer-limit "pubsub 4mb 1mb 60"`, n.UsedMemory>>20+int64(16*(1+n.OtherMonitors)))}
	case n.LimitAssumed:
		return report.Remedy{
			Text: "Lower the pubsub limit, which applies to every subscriber, here or in your provider's settings. " +
				"Then tell drover with --redis.pubsub-limit " + configSize(limit) + ":",
			Command: setting,
		}
	}
	return report.Remedy{Text: "Lower the pubsub limit, which applies to every subscriber:", Command: setting}
}

// fittingLimit returns a round limit that would still fit after the node has taken more keys.
func (v Verdict) fittingLimit() int64 {
	n := v.Node
	if n.MaxMemory == 0 {
		return DefaultLimit
	}
	buffers := int64(1 + n.OtherMonitors)
	if v.Obstacle == NoSecondRoom {
		buffers *= 2
	}
	room := n.allowance() / buffers
	if room < leastLimit {
		room = n.Spare() / 2 / buffers
	}
	return min(int64(1)<<bits.Len64(uint64(room))/2, DefaultLimit)
}

// WorstCase says what MONITOR could do to the node in spite of the obstacle.
func (v Verdict) WorstCase() string {
	n := v.Node
	const stalled = "a stalled drover could make Redis "
	switch {
	case v.Obstacle == LargeCommands:
		return "Redis stalls for up to 60 ms for each MB of such a command, about 400 ms for 8 MB"
	case !n.MemoryKnown && n.Limit > 0 && !n.Unsubscribed:
		return stalled + "evict " + Size(n.Limit) + " of keys, or refuse writes"
	case !n.MemoryKnown:
		return stalled + "evict 100% of its keys, or run out of memory"
	case n.MaxMemory == 0:
		return stalled + "grow by all its traffic, 100 MB a second or more, until its host runs out of memory"
	case n.Limit == 0 || n.Unsubscribed:
		return fmt.Sprintf("%sfill all its %s, and so evict 100%% of the keys that it may evict and refuse writes", stalled, Size(n.MaxMemory))
	}
	held := n.Limit * int64(1+n.OtherMonitors)
	if v.Obstacle == NoSecondRoom {
		held += n.Limit
	}
	excess := max(held-n.Spare(), 0)
	if float64(excess) >= n.Evictable*float64(n.MaxMemory) {
		if n.Evictable > 0 {
			return fmt.Sprintf("%sevict 100%% of the keys that it may evict, and refuse writes: it would need %s more than it has", stalled, Size(excess))
		}
		return fmt.Sprintf("%srefuse every write: it would need %s more than it has", stalled, Size(excess))
	}
	return fmt.Sprintf("%sevict %s of keys, %.0f%% of this cache", stalled, Size(excess), 100*float64(excess)/float64(n.MaxMemory))
}

// Size writes bytes for people.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// configSize writes whole kibibytes as Redis reads them.
func configSize(bytes int64) string {
	if bytes >= 1<<20 {
		return fmt.Sprintf("%dmb", bytes>>20)
	}
	return fmt.Sprintf("%dkb", bytes>>10)
}
