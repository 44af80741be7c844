package live

import (
	"context"
	"time"

	"github.com/drover/drover/collector"
)

// What a window costs the node besides its lines: a few commands, and a handshake if it ends with its connection.
const windowOverhead, handshakeCost = 20 * time.Microsecond, 1500 * time.Microsecond

// windowDriver opens MONITOR in the windows that the planner asks for.
type windowDriver struct {
	*session
	// isOpen lasts from the plan for a window to the server's word that it has ended.
	isOpen, isOver bool
	// The span counts from the server's word that it has begun, and so gives endsAt.
	span   time.Duration
	endsAt time.Time
}

// openWindows runs the second stream once the node is sampled. Whether the node is up is for the main
// stream to judge, so failures other than refusals are passed over.
func (s *session) openWindows(ctx context.Context) error {
	for {
		var needed bool
		if s.locked(func() { needed = s.sampled }); !needed {
			select {
			case <-s.windowNews:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := s.follow(ctx, &windowDriver{session: s}, s.windowNews)
		s.locked(func() { s.plan.Close(time.Now(), 0) })
		if !pause(ctx, jitter(time.Second)) || refused(err) {
			return err
		}
	}
}

func (d *windowDriver) next(now time.Time, _ bool) (turn, time.Duration) {
	window, heartbeat := turn{monitor: true, subscribe: d.can.Together}, d.source.timing.heartbeat
	for len(d.source.requests) > 0 {
		d.plan.RequestSample(<-d.source.requests)
	}
	if !d.isOpen {
		if !d.sampled || !d.mayMonitor() || d.plan.Continuous(now) {
			return turn{}, heartbeat
		}
		span, wait := d.plan.Open(now)
		if wait > 0 {
			return turn{}, wait
		}
		d.isOpen, d.isOver, d.span, d.endsAt = true, false, span, time.Time{}
	}
	if d.endsAt.IsZero() {
		return window, heartbeat
	}
	if d.isOver = d.isOver || !d.mayMonitor(); !d.isOver && !now.Before(d.endsAt) {
		more := d.plan.Prolong(now)
		d.isOver, d.endsAt = more == 0, now.Add(more)
	}
	if d.isOver {
		return turn{}, heartbeat
	}
	return window, d.endsAt.Sub(now)
}

func (d *windowDriver) began(t turn, now time.Time) {
	if t.monitor {
		d.endsAt = now.Add(d.span)
	}
}

func (d *windowDriver) ended(lasted time.Duration, now time.Time) {
	d.plan.Close(now, windowOverhead)
	d.isOpen, d.watched = false, d.watched+lasted
}

// missed is called for each new connection.
func (d *windowDriver) missed(time.Duration) {
	if d.survey.TLS {
		d.plan.Spend(handshakeCost, time.Now())
	}
}

func (d *windowDriver) caughtUp(time.Time)      {}
func (d *windowDriver) stamp(at collector.Time) { d.plan.Stamp(at) }

func (d *windowDriver) take(b *collector.Batch, t turn, bytes int, now time.Time) (_ *collector.Batch, urgent bool) {
	if !t.monitor {
		return b, false
	}
	urgent = d.plan.Sample(b, bytes, now) && !d.isOver
	d.isOver = d.isOver || urgent
	return d.forward(b, now), urgent
}
