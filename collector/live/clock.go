package live

import (
	"time"

	"github.com/drover/drover/collector"
)

const (
	// sameClock is the offset below which a server's stamps are kept as they are.
	sameClock = 25 * time.Millisecond
	// clockStep is the lag that is taken for a clock that was set back.
	clockStep  = 2 * time.Second
	clockEpoch = 10 * time.Second
)

// clockOffset moves a server's stamps onto drover's clock, so that nodes whose clocks differ can be
// told in one story. A stamp is older than its arrival, so the least lag seen lately is the best guess.
type clockOffset struct {
	least, before time.Duration
	epoch         time.Time
	// corrected is when the last batch arrived.
	corrected time.Time
}

func (c *clockOffset) observe(stamp collector.Time, now time.Time) {
	lag := collector.TimeOf(now).Sub(stamp)
	switch {
	case c.epoch.IsZero() || lag-min(c.least, c.before) > clockStep:
		c.least, c.before, c.epoch = lag, lag, now
	case now.Sub(c.epoch) > clockEpoch:
		c.least, c.before, c.epoch = lag, c.least, now
	default:
		c.least = min(c.least, lag)
	}
}

// shift returns what to add to a stamp.
func (c *clockOffset) shift() time.Duration {
	if lag := min(c.least, c.before); lag.Abs() >= sameClock {
		return lag
	}
	return 0
}

// correct moves the events of a batch that has just arrived onto drover's clock. One shift cannot
// fit a batch with a jump or a wild stamp in it, so a time that cannot be true gives way to the present.
func (c *clockOffset) correct(events []collector.Event, now time.Time) {
	since := c.corrected
	if c.corrected = now; since.IsZero() {
		since = now
	}
	shift, earliest, latest := c.shift(), collector.TimeOf(since).Add(-2*clockStep), collector.TimeOf(now)
	for i := range events {
		e := &events[i]
		if e.Time = e.Time.Add(shift); e.Time < earliest || e.Time > latest {
			e.Time = latest
		}
	}
}
