package plan

import (
	"math"
	"time"
)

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

// Meter is a rate, averaged over about its memory.
type Meter struct {
	sum, seconds float64
}

// Add takes in an amount, and the time that has passed with it.
func (m *Meter) Add(amount float64, elapsed, memory time.Duration) {
	keep := memory.Seconds() / (memory + elapsed).Seconds()
	m.sum, m.seconds = m.sum*keep+amount, m.seconds*keep+elapsed.Seconds()
}

// Rate returns the amount a second.
func (m *Meter) Rate() float64 {
	if m.seconds == 0 {
		return 0
	}
	return m.sum / m.seconds
}

// Dither turns fractions into whole numbers with the right sum.
type Dither float64

// Next returns the whole part of amount and of what earlier calls left over.
func (d *Dither) Next(amount float64) uint32 {
	whole, rest := math.Modf(float64(*d) + amount)
	*d = Dither(rest)
	return uint32(min(whole, math.MaxUint32))
}
