package merge

import (
	"time"

	"github.com/drover/drover/collector"
)

const (
	// maxSkew is how far clocks may seem apart without being corrected. In a backlog, neighbouring
	// messages of idle forwarders are a second apart.
	maxSkew = 1500 * time.Millisecond
	// steadyFor is how long, by its own clock, a forwarder must stay equally far behind to show that
	// the cause is its clock. One that delivers an old queue catches up.
	steadyFor = 3 * time.Second
)

// clock is the consumer's own time.
type clock struct {
	source func() time.Time
	last   time.Time
	now    collector.Time
	// running leaves out long waits for the sink. listening also leaves out all work on a backlog,
	// so a forwarder that is not heard while it passes has really said nothing.
	running, listening time.Duration
	// behind is true when the latest message was old.
	behind bool
}

func (c *clock) read() (passed time.Duration) {
	t := c.source()
	passed, c.last, c.now = t.Sub(c.last), t, collector.TimeOf(t)
	return passed
}

func (c *clock) advance() {
	passed := c.read()
	c.running += passed
	c.listening += passed
}

func (c *clock) advanceAfterSink() {
	if passed := c.read(); passed < longStall {
		if c.running += passed; !c.behind {
			c.listening += passed
		}
	}
}

// skew is what is known of a forwarder's clock.
type skew struct {
	// shift is added to its times, to match the clock of the host named against.
	shift   time.Duration
	against string
	// It has seemed ahead by about suspected since a time of its own.
	suspected time.Duration
	since     collector.Time
}

// reference returns the time now by the other live forwarders, and whose clock that is. It prefers
// clocks that need no correction, or corrections would feed on each other.
func (c *cache) reference(f *forwarder) (at collector.Time, by *forwarder) {
	for _, other := range c.forwarders {
		if other == f || !other.active() || !other.roles().liveRedis {
			continue
		}
		t := other.sentAt.Add(other.shift + c.m.listening - other.heard)
		if by == nil || other.shift == 0 && by.shift != 0 || (other.shift == 0) == (by.shift == 0) && t > at {
			at, by = t, other
		}
	}
	return at, by
}

// compareClock sets f's shift from a message sent at sentAt, which the others' clocks put at ref.
// leapt is true unless that time follows on from one that f has just given.
func (c *cache) compareClock(f *forwarder, sentAt, ref collector.Time, by *forwarder, leapt bool) {
	apart, age := sentAt.Sub(ref), c.m.now.Sub(sentAt)
	ahead, agreesWithUs := apart+f.shift, age.Abs() <= maxSkew
	switch {
	case apart.Abs() <= maxSkew && (ahead.Abs() > maxSkew || apart.Abs() < maxSkew/2), apart > 0 && agreesWithUs && f.shift <= 0:
		f.skew = skew{}
		return
	case ahead.Abs() <= maxSkew:
		f.since = 0
		return
	case ahead > 0:
		// One event from the future would make all the others late, so this cannot wait for proof. But
		// a forwarder that merely got its queue out before the others did is not ahead.
		if !leapt && age-f.shift > -maxSkew {
			return
		}
	case agreesWithUs: // so it is no old queue
	case f.since == 0 || (ahead-f.suspected).Abs() > maxSkew || sentAt < f.since:
		f.suspected, f.since = ahead, sentAt
		return
	case sentAt.Sub(f.since) < steadyFor:
		return
	}
	f.skew = skew{shift: -apart, against: by.sender}
}

// dropCommonShift goes back to the true time once the wrong clock that the others were matched to
// has been set or forgotten.
func (c *cache) dropCommonShift() {
	var shifted bool
	for _, f := range c.forwarders {
		if !f.roles().liveRedis {
			continue
		}
		if f.shift == 0 || f.active() && f.age.Abs() > maxSkew {
			return
		}
		shifted = shifted || f.active()
	}
	if !shifted {
		return
	}
	c.flush()
	c.reached = 0
	for _, f := range c.forwarders {
		f.skew, f.promised = skew{}, 0
	}
}
