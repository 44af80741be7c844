package plan

import "time"

// What watching costs Redis, as measured on saturated servers; see docs/performance.md.
const (
	commandCost = 2 * time.Microsecond
	// byteCost is for each byte beyond those of a small command.
	byteCost, fastByteCost = 60 * time.Nanosecond, 25 * time.Nanosecond
	notificationCost       = time.Microsecond

	// The sizes of a small command as a request and as a MONITOR line, and of a notification.
	smallRequest, smallLine, notificationSize = 40, 72, 85
)

// Load is a node's traffic, by its own count.
type Load struct {
	// Known is false when the node does not tell.
	Known bool
	// CommandRate and InputRate are the commands and request bytes a second.
	CommandRate, InputRate float64
	Clients                int
	// Busy is the share of the time in which its main thread runs.
	Busy float64
	// PrintsFast is true from Redis 8 and Valkey 8 on.
	PrintsFast bool
}

// PrintCost estimates the CPU time that MONITOR takes for some commands, given their bytes beyond
// those of small ones.
func (l Load) PrintCost(commands, extraBytes float64) time.Duration {
	perByte := byteCost
	if l.PrintsFast {
		perByte = fastByteCost
	}
	return time.Duration(commands*float64(commandCost) + max(extraBytes, 0)*float64(perByte))
}

// MonitorCost estimates the share of a core that MONITOR would take if it stayed on. Above 1, the
// node could not keep up.
func (l Load) MonitorCost() float64 {
	return l.PrintCost(l.CommandRate, l.InputRate-smallRequest*l.CommandRate).Seconds()
}

// leastWindowCost estimates what the shortest window costs: it holds two rounds of commands from
// every busy client. Most connections of a large pool are idle, so the rate bounds their number.
func (l Load) leastWindowCost() time.Duration {
	const longestRound = 10 * time.Millisecond
	busy := min(float64(l.Clients), max(l.CommandRate*longestRound.Seconds(), 1))
	return time.Duration(2 * busy * l.MonitorCost() / max(l.CommandRate, 1) * float64(time.Second))
}
