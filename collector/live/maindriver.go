package live

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
)

const (
	// idleLag is how far time may move on without a stamp to prove that nothing is in flight.
	idleLag = 200 * time.Millisecond
	// listenSpan is how often a subscription with no lease is held against its budget.
	listenSpan = 50 * time.Millisecond
)

// mainDriver runs the main stream: notifications all the time, with MONITOR if the guard and the budget allow.
type mainDriver struct {
	*session
	// eventRate is for an estimate of what a gap has lost.
	eventRate plan.Meter
	counted   time.Time
	advanced  time.Time
}

func (d *mainDriver) next(now time.Time, busy bool) (turn, time.Duration) {
	heartbeat := d.source.timing.heartbeat
	if d.mayMonitor() && d.plan.Continuous(now) {
		return turn{monitor: true, subscribe: d.can.Together}, heartbeat
	}
	t := turn{sampled: d.mayMonitor()}
	on, lease := d.subscription()
	if !on {
		return t, heartbeat
	}
	span := listenSpan
	if lease > 0 {
		span = lease
	}
	weight, wait := d.plan.Listen(now, span, busy)
	if d.state.Up && d.state.Misses && d.plan.MissesSampled() != d.state.MissesSampled {
		d.report()
	}
	if wait > 0 {
		return t, min(wait, heartbeat)
	}
	if t.subscribe, t.weight = true, weight; lease > 0 {
		t.lease, t.key = lease, d.survey.lease
	}
	return t, span
}

func (d *mainDriver) began(t turn, _ time.Time) {
	changed := t.monitor != d.continuous || t.sampled != d.sampled
	if d.continuous, d.sampled = t.monitor, t.sampled; changed || !d.isAttached {
		d.isAttached = true
		d.report()
		signal(d.windowNews)
	}
}

func (d *mainDriver) ended(lasted time.Duration, _ time.Time) { d.listened += lasted }
func (d *mainDriver) stamp(collector.Time)                    {}

func (d *mainDriver) missed(gap time.Duration) {
	if lost := uint64(gap.Seconds() * d.eventRate.Rate()); lost > 0 && !d.plan.MissesSampled() {
		d.send(&collector.Batch{Dropped: lost})
	}
}

func (d *mainDriver) caughtUp(to time.Time) {
	if now := time.Now(); now.Sub(d.advanced) >= d.source.timing.heartbeat*3/4 {
		d.count(0, now)
		d.advanced = now
		d.send(&collector.Batch{Until: collector.TimeOf(to).Add(-idleLag)})
	}
}

func (d *mainDriver) count(events int, now time.Time) {
	if !d.counted.IsZero() {
		d.eventRate.Add(float64(events), now.Sub(d.counted), time.Second)
	}
	d.counted = now
}

func (d *mainDriver) take(b *collector.Batch, t turn, bytes int, now time.Time) (_ *collector.Batch, urgent bool) {
	d.count(len(b.Events), now)
	if t.monitor {
		d.plan.Watch(b, bytes, now)
		urgent = !d.plan.Continuous(now)
	} else {
		d.sortNotifications(b, now)
		d.plan.Hear(b, bytes, max(t.weight, 1), now)
		if d.sampled && d.plan.FindBursts(b, now) {
			signal(d.windowNews)
		}
	}
	if len(b.Events) > 0 {
		d.advanced = now
	}
	return d.forward(b, now), urgent
}

func (d *mainDriver) sortNotifications(b *collector.Batch, now time.Time) {
	if d.source.opts.BesideCapture {
		b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Op != collector.OpExpired && e.Op != collector.OpEvicted })
	}
	d.source.ownMisses.dropFrom(b, now)
	isWrite := func(e collector.Event) bool { return e.Op.IsWrite() }
	if d.sampled {
		b.Events = slices.DeleteFunc(b.Events, isWrite) // the windows stand for them
	} else if flags := &d.survey.flags; !flags.known && !flags.writes() && slices.ContainsFunc(b.Events, isWrite) {
		flags.infer('$', true)
		d.report()
	}
}
