package live

import "time"

// What watching costs Redis, as measured on saturated servers; see docs/performance.md.
const (
	commandCost = 2 * time.Microsecond
	// byteCost is for each byte beyond those of a small command. Redis 8 and Valkey 8 print faster.
	byteCost, newerByteCost = 60 * time.Nanosecond, 25 * time.Nanosecond
	notificationCost        = time.Microsecond
	leaseCost               = 20 * time.Microsecond

	// The sizes of a small command as a request and as a MONITOR line, and of a notification.
	smallRequest, smallLine, notificationSize = 40, 72, 85
)

// printCost estimates the CPU time that MONITOR takes for some commands, given their bytes beyond
// those of small ones.
func (i Info) printCost(commands, extraBytes float64) time.Duration {
	perByte := byteCost
	if i.major >= 8 {
		perByte = newerByteCost
	}
	return time.Duration(commands*float64(commandCost) + max(extraBytes, 0)*float64(perByte))
}

// MonitorCost estimates the share of a core that MONITOR would take if it stayed on. Above 1, the
// node could not keep up.
func (i Info) MonitorCost() float64 {
	return i.printCost(i.CommandRate, i.InputRate-smallRequest*i.CommandRate).Seconds()
}

// leastWindowCost estimates what the shortest window costs: it holds two rounds of commands from
// every busy client. Most connections of a large pool are idle, so the rate bounds their number.
func (i Info) leastWindowCost() time.Duration {
	const longestRound = 10 * time.Millisecond
	busy := min(float64(i.Clients), max(i.CommandRate*longestRound.Seconds(), 1))
	return time.Duration(2 * busy * i.MonitorCost() / max(i.CommandRate, 1) * float64(time.Second))
}

// monitorFlow estimates the bytes a second that MONITOR would send.
func (i Info) monitorFlow() float64 {
	return (i.InputRate + (smallLine-smallRequest)*i.CommandRate) / max(i.MonitorCost(), 1)
}

const (
	// DefaultBudget is the share of a core that MONITOR may cost a node.
	DefaultBudget = 0.02

	// Unused budget adds up to maxReserve + maxSpare. The reserve is kept for windows that something
	// has asked for, and is filled first by reserveShare of the income.
	maxReserve   = 120 * time.Millisecond
	maxSpare     = 30 * time.Millisecond
	reserveShare = 0.4

	// Notifications cost far less for what they show, and may take this many times the budget.
	notificationFactor = 5
)

// budget is the Redis CPU time that may still be spent. A window can overshoot, and the debt is
// paid off in full before the next.
type budget struct {
	// share is of a core; from 1 on there is no limit.
	share          float64
	reserve, spare time.Duration
	at             time.Time
}

func newBudget(share float64, now time.Time) budget {
	return budget{share: share, reserve: maxReserve, spare: maxSpare, at: now}
}

func (b *budget) unlimited() bool { return b.share >= 1 }

// level returns all that may be spent at the given time.
func (b *budget) level(now time.Time) time.Duration {
	if income := time.Duration(float64(now.Sub(b.at)) * b.share); income > 0 {
		total := min(b.reserve+b.spare+income, maxReserve+maxSpare)
		b.reserve = max(min(b.reserve+time.Duration(float64(income)*reserveShare), maxReserve), total-maxSpare)
		b.spare, b.at = total-b.reserve, now
	}
	return b.reserve + b.spare
}

// spend takes from the reserve or the spare budget first, and from the other when that runs out.
func (b *budget) spend(cost time.Duration, now time.Time, reserveFirst bool) {
	if b.unlimited() {
		return
	}
	total := b.level(now) - cost
	if reserveFirst {
		b.reserve = max(b.reserve-cost, 0)
	} else {
		b.reserve = max(min(b.reserve, total), 0)
	}
	b.spare = total - b.reserve
}

// timeToEarn returns how long it takes to add amount to the budget.
func (b *budget) timeToEarn(amount time.Duration) time.Duration {
	return time.Duration(float64(amount) / b.share)
}

// meter is a rate, averaged over about its memory.
type meter struct {
	sum, seconds float64
}

func (m *meter) add(amount float64, elapsed, memory time.Duration) {
	keep := memory.Seconds() / (memory + elapsed).Seconds()
	m.sum, m.seconds = m.sum*keep+amount, m.seconds*keep+elapsed.Seconds()
}

func (m *meter) rate() float64 {
	if m.seconds == 0 {
		return 0
	}
	return m.sum / m.seconds
}
