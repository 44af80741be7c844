package live

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// MONITOR stays on down to leaveLevel of the budget. It comes back on for good from returnLevel,
	// if it would then take less than returnPart of the income.
	leaveLevel, returnLevel = 10 * time.Millisecond, 60 * time.Millisecond
	returnPart              = 0.8

	// Without MONITOR the flow is small, and a gap would lose misses, so leases are no shorter than this.
	minListen = 20 * time.Millisecond
	// idleLag is how far time may move on without a stamp to prove that nothing is in flight.
	idleLag = 200 * time.Millisecond
	// tinyGap is what the server takes between two leases that were queued in time.
	tinyGap = 2 * time.Millisecond
)

// mainPlan runs the main stream: notifications all the time, with MONITOR if the budget allows. In a
// flood of misses the notifications, too, go into windows.
type mainPlan struct {
	*session
	flow, commandRate meter
	bytes             int
	commands          uint64
	lastListen        time.Time
	advanced          time.Time
	weights           dither
}

func (p *mainPlan) wake() <-chan struct{} { return nil }

func (p *mainPlan) next(inFlight int) (lease, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, info := time.Now(), p.survey.Info
	switch level := p.monitorBudget.level(now); {
	case !p.mayMonitor() || level < leaveLevel:
		p.continuous = false
	case p.mayReturn(now) && !p.windowOpen:
		p.continuous = true
	}
	if p.continuous {
		return lease{span: monitorExposure(info, max(p.flow.rate(), info.monitorFlow())) / leasesInFlight, monitor: true, weight: 1}, 0
	}

	l := lease{span: max(exposure(info, p.flow.rate())/leasesInFlight, minListen), weight: 1}
	switch level := p.notificationBudget.level(now); {
	case level < 0:
		if !p.missesSampled && inFlight == 0 {
			p.missesSampled = true
			p.report()
		}
		return l, min(p.notificationBudget.timeToEarn(-level)+time.Millisecond, idleLag)
	case p.missesSampled && level < returnLevel:
		if inFlight > 0 {
			return l, l.span
		}
		l.weight = max(min(now.Sub(p.lastListen), time.Second).Seconds()/l.span.Seconds(), 1)
	case p.missesSampled:
		p.missesSampled = false
		p.report()
	}
	p.lastListen = now
	return l, 0
}

// mayReturn reports whether MONITOR can come back on for good.
func (s *session) mayReturn(now time.Time) bool {
	return s.monitorBudget.level(now) >= returnLevel && s.affordable(returnPart)
}

func (p *mainPlan) began(l lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sampled := !l.monitor && p.mayMonitor(); sampled != p.sampled || !p.state.Up {
		p.sampled = sampled
		p.report()
		p.wakeWindows()
	}
}

func (p *mainPlan) ended(l lease, lasted, gap time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.flow.add(float64(p.bytes), lasted, maxExposure)
	p.commandRate.add(float64(p.commands), lasted, time.Second)
	p.bytes, p.commands = 0, 0
	p.spent += leaseCost
	p.listened += lasted
	if l.monitor {
		p.watched += lasted
		p.seenCost.add(0, lasted, time.Second)
	}

	var lost uint64
	if gap > tinyGap { // drover was late with a lease
		lost = uint64(gap.Seconds() * p.commandRate.rate())
	}
	if lost > 0 || now.Sub(p.advanced) >= p.source.timing.heartbeat {
		p.advanced = now
		p.send(&collector.Batch{Dropped: lost, Until: collector.TimeOf(now).Add(-idleLag)})
	}
}

func (p *mainPlan) take(b *collector.Batch, l lease, bytes int) (*collector.Batch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.bytes, p.commands = p.bytes+bytes, p.commands+b.Commands
	overdrawn := p.charge(b, l, bytes, now)
	if !l.monitor {
		p.sortNotifications(b, l, now)
	}
	if len(b.Events) > 0 {
		p.advanced = now
	}
	if b = p.forward(b, now); overdrawn {
		p.continuous = false
		return b, errHangUp
	}
	return b, nil
}

func (p *mainPlan) sortNotifications(b *collector.Batch, l lease, now time.Time) {
	if p.source.opts.BesideCapture {
		b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Op != collector.OpExpired && e.Op != collector.OpEvicted })
	}
	p.source.ownMisses.dropFrom(b, now)
	isWrite := func(e collector.Event) bool { return e.Op >= collector.OpSet && e.Op <= collector.OpDelete }
	if p.sampled {
		b.Events = slices.DeleteFunc(b.Events, isWrite) // the windows stand for them
	} else if flags := &p.survey.flags; !flags.known && !flags.writes() && slices.ContainsFunc(b.Events, isWrite) {
		flags.infer('$', true)
		p.report()
	}
	for i := range b.Events {
		e := &b.Events[i]
		e.Weight = p.weights.next(l.weight)
		if p.sampled && !p.missesSampled && p.bursts.note(e, now) {
			p.wakeWindows()
		}
	}
}
