package live

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// windowEvery is the mean time from one random window to the next, if the budget allows. Without
	// leases each window takes a new connection, so they are fewer.
	windowEvery, unleasedWindowEvery = 250 * time.Millisecond, time.Second
	minWindow                        = 2 * time.Millisecond
	// A window that was asked for is a chain of short leases, so that it can end as soon as it has served.
	focusLease = 4 * time.Millisecond
	maxLook    = 120 * time.Millisecond
	maxLooks   = 16
	// No window stands for more than this.
	longestGap = 5 * time.Second
)

// windowPlan opens MONITOR in windows: at random times to sample the traffic, and at once when a
// burst of misses or the detector asks.
type windowPlan struct {
	*session
	lastRandom, nextRandom time.Time
	// stretch is how much longer than planned the windows last; a server checks timeouts between commands.
	stretch float64
	pending []collector.Look
	weights dither
}

// openWindows runs the second stream while the node is sampled. Whether the node is up is for the
// main stream to judge, so failures are passed over.
func (s *session) openWindows(ctx context.Context) error {
	plan := &windowPlan{session: s, stretch: 1}
	for {
		s.mu.Lock()
		needed := s.sampled
		s.windowOpen = false
		s.mu.Unlock()
		if needed {
			if err := s.follow(ctx, plan); !pause(ctx, jitter(unleasedWindowEvery)) {
				return err
			}
			continue
		}
		select {
		case <-s.windowNews:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *windowPlan) wake() <-chan struct{} { return p.windowNews }
func (p *windowPlan) began(lease)           {}

func (p *windowPlan) next(inFlight int) (l lease, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { p.windowOpen = inFlight > 0 || wait == 0 }()
	now := time.Now()
	// On a quiet server windows follow each other closely, so they must make way for the main stream.
	if !p.sampled || p.continuous || !p.mayMonitor() || p.mayReturn(now) {
		p.lastRandom = time.Time{}
		return l, idleLag
	}
	if level := p.monitorBudget.level(now); level <= 0 {
		return l, p.monitorBudget.timeToEarn(-level) + time.Millisecond
	}
	least := p.survey.Info.leastWindowCost()
	if p.lastRandom.IsZero() {
		p.lastRandom, p.nextRandom = now.Add(-windowEvery), now
		if least > maxSpare {
			p.nextRandom = now.Add(p.monitorBudget.timeToEarn(least))
		}
	}

	again := p.nextRandom
	if inFlight < 2 && p.monitorBudget.reserve > least {
		open, due := p.wantsFocus(now)
		if open {
			return lease{span: focusLease, monitor: true, focus: true}, 0
		}
		if due.Before(again) {
			again = due
		}
	}
	if inFlight > 0 || now.Before(p.nextRandom) {
		return l, max(again.Sub(now), time.Millisecond)
	}
	return p.randomWindow(now, least)
}

func (p *windowPlan) wantsFocus(now time.Time) (open bool, again time.Time) {
	if open, again = p.bursts.want(now, focusLease); open {
		return true, again
	}
	for len(p.source.looks) > 0 {
		look := <-p.source.looks
		if look.For = min(look.For, maxLook); len(p.pending) < maxLooks {
			p.pending = append(p.pending, look)
		}
	}
	// Bursts come without warning and cannot wait, so a third of the reserve is theirs alone.
	affordable := p.monitorBudget.reserve > maxReserve/3
	p.pending = slices.DeleteFunc(p.pending, func(look collector.Look) bool {
		return look.For <= 0 || now.Sub(look.At.UTC()) > time.Second
	})
	for i := range p.pending {
		if due := p.pending[i].At.UTC(); now.Before(due) {
			if due.Before(again) {
				again = due
			}
		} else if affordable {
			p.pending[i].For -= time.Duration(float64(focusLease) * p.stretch)
			return true, again
		}
	}
	return false, again
}

// randomWindow spends the spare budget. Each event in it stands for those since the last one.
func (p *windowPlan) randomWindow(now time.Time, least time.Duration) (lease, time.Duration) {
	// MONITOR slows a busy server down, so it never takes the whole core.
	cost := min(max(p.expectedCost(), p.monitorBudget.share), 0.9)
	needed := min(max(least, time.Duration(float64(minWindow)*p.stretch*cost)), maxSpare)
	if spare := p.monitorBudget.spare; spare < needed {
		p.nextRandom = now.Add(p.monitorBudget.timeToEarn(needed - spare))
		return lease{}, max(p.nextRandom.Sub(now), time.Millisecond)
	}
	span := time.Duration(float64(p.monitorBudget.spare) / cost / p.stretch)
	span = max(min(span, monitorExposure(p.survey.Info, p.survey.Info.monitorFlow())), minWindow).Truncate(time.Millisecond)
	// A window overruns because MONITOR slows the server down, and what arrives meanwhile is served
	// after it. So only the part of the overrun that is not spent on MONITOR stands for traffic.
	weight := min(now.Sub(p.lastRandom), longestGap).Seconds() / span.Seconds() / (1 + (p.stretch-1)*(1-cost))

	every := windowEvery
	if !p.can.Leases() {
		every = unleasedWindowEvery
	}
	if least > maxSpare {
		every = p.monitorBudget.timeToEarn(least)
	}
	p.lastRandom, p.nextRandom = now, now.Add(max(every/2+rand.N(every), span))
	return lease{span: span, monitor: true, weight: max(weight, 1)}, 0
}

func (p *windowPlan) ended(l lease, lasted, _ time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched += lasted
	p.spent += leaseCost
	p.seenCost.add(0, lasted, time.Second/10)
	if !l.focus {
		p.stretch += (min(max(lasted.Seconds()/l.span.Seconds(), 0.5), 20) - p.stretch) / 4
	}
}

func (p *windowPlan) take(b *collector.Batch, l lease, bytes int) (*collector.Batch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	overdrawn := p.charge(b, l, bytes, now)
	// The main stream has the same notifications, and counts every miss.
	b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Flags&collector.Notified != 0 })
	for i := range b.Events {
		e := &b.Events[i]
		if e.Flags, e.Weight = e.Flags|collector.Sampled, 0; e.Outcome != collector.Miss {
			e.Weight = p.weights.next(l.weight)
		}
		if e.Op == collector.OpSet || e.Op == collector.OpAdd {
			p.bursts.noteFill(e.Hash)
		}
	}
	b.Commands = uint64(p.weights.next(l.weight * float64(b.Commands)))
	if b = p.forward(b, now); overdrawn {
		return b, errHangUp
	}
	return b, nil
}
