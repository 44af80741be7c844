package plan

import (
	"time"

	"github.com/drover/drover/collector"
)

// listening is the plan for notifications. They are read all the time, except in a flood.
type listening struct {
	budget  budget
	sampled bool
	// last is when the latest span began.
	last    time.Time
	weights Dither
}

// Listen plans the next span of notifications. It returns the number of events that each one seen
// then stands for, or else how long to wait before asking again. busy says that an earlier span has not ended.
func (p *Planner) Listen(now time.Time, span time.Duration, busy bool) (weight float64, wait time.Duration) {
	l := &p.listening
	weight = 1
	switch level := l.budget.level(now); {
	case level < 0:
		l.sampled = l.sampled || !busy
		return 0, l.budget.timeToEarn(-level) + time.Millisecond
	case l.sampled && level < returnLevel:
		if busy {
			return 0, span
		}
		weight = max(min(now.Sub(l.last), time.Second).Seconds()/span.Seconds(), 1)
	default:
		l.sampled = false
	}
	l.last = now
	return weight, 0
}

// MissesSampled reports whether notifications are read only part of the time.
func (p *Planner) MissesSampled() bool { return p.listening.sampled }

// Hear books a batch of notifications that took the given bytes, and gives its events their weight.
func (p *Planner) Hear(b *collector.Batch, bytes int, weight float64, now time.Time) {
	p.chargeNotifications(bytes/notificationSize, now)
	for i := range b.Events {
		e := &b.Events[i]
		if e.Weight = p.listening.weights.Next(weight); e.Outcome == collector.Miss {
			e.Weight = p.allowances.reads.take(e.Weight, 1)
		}
	}
}

func (p *Planner) chargeNotifications(n int, now time.Time) {
	cost := time.Duration(n) * notificationCost
	p.listening.budget.spend(cost, now, false)
	p.spent += cost
}
