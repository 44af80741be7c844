// Package plan decides when a node is watched, so that watching stays within a budget of the node's
// CPU time, and what each event that is seen stands for. It does no I/O and reads no clock.
package plan

import (
	"math/rand/v2"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// MONITOR stays on down to leaveLevel of the budget. It comes back on for good from returnLevel,
	// if it would then take less than returnPart of the income.
	leaveLevel, returnLevel = 10 * time.Millisecond, 60 * time.Millisecond
	// It goes off sooner on a node whose own count shows that it cannot last, to leave some for the windows.
	busyLeaveLevel = maxReserve * 2 / 3
	returnPart     = 0.8
)

// Planner plans for one node. MONITOR stays on while Continuous says so. Otherwise notifications are
// read as Listen says, and MONITOR runs in windows: Open, then Sample and Prolong, then Close.
//
// It is not safe for concurrent use.
type Planner struct {
	load       Load
	budget     budget
	continuous bool
	// seenCost is the share of a core that MONITOR took while it was last on, for a node that hides its load.
	seenCost Meter
	watched  time.Time
	spent    time.Duration

	windows    windows
	listening  listening
	allowances allowances
}

// New returns a planner that lets MONITOR take the given share of a core; from 1 on there is no limit.
func New(share float64, now time.Time, random *rand.Rand) *Planner {
	return &Planner{
		budget: newBudget(share, now), windows: windows{random: random},
		listening: listening{budget: newBudget(notificationFactor*max(share, DefaultBudget), now)},
	}
}

// Attach starts afresh on a node that has just been reached. The budget carries over.
func (p *Planner) Attach(load Load, now time.Time) {
	p.load, p.windows, p.watched = load, windows{random: p.windows.random}, time.Time{}
	p.allowances = allowances{}
	p.continuous = p.affordable(1) && p.budget.level(now) > 0
}

// SetLoad takes in the node's load since the last call.
func (p *Planner) SetLoad(load Load) {
	p.load = load
	p.windows.compare(load)
}

// Continuous reports whether MONITOR can be on all the time.
func (p *Planner) Continuous(now time.Time) bool {
	switch level := p.budget.level(now); {
	case level < leaveLevel, level < busyLeaveLevel && !p.affordable(1):
		p.continuous, p.watched = false, time.Time{}
	case level >= returnLevel && p.affordable(returnPart) && !p.windows.isOpen:
		p.continuous, p.windows.last = true, time.Time{}
	}
	return p.continuous
}

// Watch books a batch that came while MONITOR was on all the time, and took the given bytes.
func (p *Planner) Watch(b *collector.Batch, bytes int, now time.Time) {
	if !p.watched.IsZero() {
		p.seenCost.Add(0, now.Sub(p.watched), time.Second)
	}
	p.watched = now
	p.allowances.spendOn(b)
	p.charge(b, bytes, now, false)
}

// Spend books a cost that windows have besides their lines.
func (p *Planner) Spend(cost time.Duration, now time.Time) {
	p.budget.spend(cost, now, false)
	p.spent += cost
}

// TakeSpent returns the node's CPU time that watching has taken since the last call.
func (p *Planner) TakeSpent() (spent time.Duration) {
	spent, p.spent = p.spent, 0
	return spent
}

// expectedCost is the share of a core that MONITOR would take if it were on.
func (p *Planner) expectedCost() float64 {
	if !p.load.Known {
		return p.seenCost.Rate()
	}
	return p.load.MonitorCost()
}

// affordable reports whether MONITOR could stay on within the given part of the budget.
func (p *Planner) affordable(part float64) bool {
	return p.budget.unlimited() || p.expectedCost() <= part*p.budget.share
}

// charge books a batch of MONITOR lines and notifications, and returns what the lines cost.
func (p *Planner) charge(b *collector.Batch, bytes int, now time.Time, fromReserve bool) time.Duration {
	// ownLines is about how many lines' worth of bytes the replies to drover's own commands take.
	const ownLines = 6
	notifications := 0
	for i := range b.Events {
		if e := &b.Events[i]; e.Outcome == collector.Miss || e.Flags&collector.Notified != 0 {
			notifications++
		}
	}
	p.chargeNotifications(notifications, now)
	commands := float64(b.Commands)
	cost := p.load.PrintCost(commands, float64(bytes-notifications*notificationSize)-smallLine*(commands+ownLines))
	p.budget.spend(cost, now, fromReserve)
	p.spent += cost
	p.seenCost.Add(cost.Seconds(), 0, time.Second)
	return cost
}
