package live

import (
	"slices"
	"time"

	"github.com/drover/drover/collector/command"
)

// channelPattern is the one pattern that the documented ACL grants; Redis matches it literally.
const channelPattern = "__keyevent@*__:*"

// removalsPattern matches "expired" and "evicted" alone, so that the server sends no miss or write.
const removalsPattern = "__keyevent@*__:e[xv][pi][ic][rt]ed"

// turn is what a connection carries for a while. The zero value is nothing.
type turn struct {
	monitor, subscribe bool
	// lease is the time after which the server ends the turn. With none, it stands until drover ends it.
	lease time.Duration
	key   leaseKey
	// weight is the number of notifications that each one seen stands for.
	weight float64
	// sampled is true while windows on another connection stand in for MONITOR.
	sampled bool
}

func (t turn) isOn() bool { return t.monitor || t.subscribe }

// commands returns those that start the turn and, for a lease, end it.
func (t turn) commands(can Abilities) (commands [][]string) {
	if t.lease > 0 {
		return t.key.commands(can.pattern(), t.lease)
	}
	if !t.isOn() {
		return [][]string{{command.OwnPing}}
	}
	// In RESP2 a subscriber may not send MONITOR. The subscription is made even when the server sends
	// no notifications, since it puts the connection under the pubsub buffer limit.
	if t.monitor {
		commands = append(commands, []string{"MONITOR"})
	}
	if t.subscribe {
		commands = append(commands, []string{command.OwnPSubscribe, can.pattern()})
	}
	return commands
}

// opener returns the position of the command whose reply shows that a turn has begun.
func opener(commands [][]string) int {
	if i := slices.IndexFunc(commands, func(args []string) bool { return args[0] == command.OwnPSubscribe }); i >= 0 {
		return i
	}
	return len(commands) - 1
}
