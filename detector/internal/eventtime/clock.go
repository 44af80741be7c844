// Package eventtime keeps the detector's time, which comes from events and never from a clock.
package eventtime

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// MaxDisorder is how late an event may be and still count as happening now. One that is later
	// shows a clock that was set back, or the start of another recording.
	MaxDisorder = 5 * time.Second
	// maxSilence is how much of a gap is gone through step by step. What is pending after that waits
	// for a time that is wrong, and may be years away.
	maxSilence = 10 * time.Minute
	// While a recording's clock is behind, time passes at catchUpPace eighths of its speed.
	catchUpPace, eighths = 7, 8
)

// Driven is what a Clock drives.
type Driven interface {
	// Tick does the work for the Step that ends at the given time.
	Tick(at Time)
	// Idle reports whether ticks have nothing to do until the next event.
	Idle() bool
	// ForgetTimes drops all that was measured against a clock that has been restarted. Counts stay.
	ForgetTimes()
}

// Clock is the detector's view of event time. Only its methods change it.
type Clock struct {
	Now      Time
	nextTick Time
	// pendingJump is a time far from now that waits for the next one to confirm it.
	pendingJump Time
	// First is the first time seen, and Since is when the clock was last restarted.
	First, Since Time
	// Furthest is how far the clock had come before it jumped back.
	Furthest Time
	// WindowStart is where the span that top keys and pattern statistics cover begins.
	WindowStart, rotatedAt Time
	// ResumedAt is when the latest long silence ended. Anything may have happened in it unseen.
	ResumedAt Time
	// late is the latest time of a recording whose clock was set back a little, and lateNow is what
	// it was taken for.
	late, lateNow Time
	// Replayed is true once the clock has gone back, so that the same events may come again.
	Replayed bool
	// Ending is true while all that is pending must be judged with the evidence at hand.
	Ending bool

	driven Driven
}

// NewClock returns a clock that has seen no time.
func NewClock(driven Driven) Clock { return Clock{driven: driven} }

// StepTo moves the clock to a time within the current Step, which most are. It reports whether t is one.
func (c *Clock) StepTo(t Time) bool {
	if t < c.Now || t >= c.nextTick {
		return false
	}
	c.Now, c.pendingJump = t, 0
	return true
}

// Follow moves the clock to t. A time far from now may be wild, so the clock jumps only when the next
// time agrees. If that is not among the later events, it waits, and the event counts as happening now.
// inOrder says that the times come from one recording, so that disorder shows a clock that was set back.
func (c *Clock) Follow(t Time, later []collector.Event, inOrder bool) {
	if t <= 0 {
		c.Now = max(c.Now, 1) // so that keys count as seen
		return
	}
	if t == c.pendingJump {
		return
	}
	if c.pendingJump != 0 && c.confirmsJump(t, c.pendingJump) {
		c.jump(c.pendingJump)
	}
	c.pendingJump = 0
	distance := t.Sub(c.Now)
	if distance < 0 && distance >= -MaxDisorder && inOrder {
		c.followLate(t)
		return
	}
	if c.First == 0 || distance >= -MaxDisorder && distance <= time.Second {
		c.Advance(t)
		return
	}
	next := slices.IndexFunc(later, func(e collector.Event) bool {
		return e.Time != t && e.Time > 0 && e.Op != collector.OpTTL && e.Op != collector.OpStored
	})
	if next >= 0 && c.confirmsJump(later[next].Time, t) || next < 0 && distance.Abs() <= MaxDisorder {
		c.jump(t)
	} else {
		c.pendingJump = t
	}
}

// followLate lets time pass a little slower until a clock that was set back has caught up. If it
// stood still, the events of seconds would seem to come at once.
func (c *Clock) followLate(t Time) {
	switch {
	case c.Now == c.lateNow && t < c.late:
		return
	case c.Now == c.lateNow:
		c.Advance(c.Now.Add(t.Sub(c.late) * catchUpPace / eighths))
	case c.Now.Sub(t) < time.Second:
		return // mere disorder
	}
	c.late, c.lateNow = t, c.Now
}

// confirmsJump reports whether next, the time after a far one, has left the present behind too.
func (c *Clock) confirmsJump(next, far Time) bool { return next.Sub(far).Abs() < next.Sub(c.Now).Abs() }

// jump moves the clock to a time far from now.
func (c *Clock) jump(to Time) {
	if to > c.Now && (c.Now != c.First || to.Sub(c.Now) <= maxSilence) {
		if to.Sub(c.Now) > MaxDisorder {
			c.ResumedAt = to
		}
		c.Advance(to)
		return
	}
	if c.Now == c.First { // the only time so far was the wild one
		c.First, c.WindowStart = to, to
	}
	c.Restart(to)
}

// Advance moves the clock to a time that is not in doubt, with a tick for each Step on the way.
func (c *Clock) Advance(to Time) {
	if c.First == 0 {
		c.First = to
		c.start(to)
	}
	for from := c.Now; c.nextTick <= to; {
		if c.driven.Idle() || c.Now.Sub(from) > maxSilence {
			c.nextTick = Floor(to, Step)
		}
		c.Now = c.nextTick
		c.driven.Tick(c.Now)
		c.nextTick = c.Now.Add(Step)
	}
	c.Now = max(c.Now, to)
}

func (c *Clock) start(at Time) {
	c.Now, c.Since, c.rotatedAt = at, at, at
	c.nextTick = Floor(at, Step).Add(Step)
	if c.WindowStart == 0 || at < c.WindowStart {
		c.WindowStart = at
	}
}

// Restart has all that is pending judged, and starts afresh at a time that has nothing to do with now.
func (c *Clock) Restart(at Time) {
	c.lastTick()
	if c.Now > c.Since { // otherwise the first time was wild
		c.Furthest = max(c.Furthest, c.Now)
	}
	c.First, c.ResumedAt, c.Replayed = min(c.First, at), 0, true
	c.start(at)
	c.driven.ForgetTimes()
}

// Finish has all that is pending judged, at the end of the input.
func (c *Clock) Finish() {
	// Nothing can confirm a last jump, so it is believed if it is short.
	if jump := c.pendingJump.Sub(c.Now); jump > 0 && jump <= maxSilence {
		c.Advance(c.pendingJump)
	}
	c.lastTick()
}

func (c *Clock) lastTick() {
	c.Ending = true
	c.driven.Tick(c.nextTick)
	c.Ending = false
}

// Every reports whether the tick at the given time is to do the work that is due once in each period.
func (c *Clock) Every(period time.Duration, at Time) bool { return IsWhole(at, period) || c.Ending }

// Rotate starts a new window if the current one has lasted for so long, and reports whether it has.
func (c *Clock) Rotate(at Time, window time.Duration) bool {
	if window == 0 || at.Sub(c.rotatedAt) < window {
		return false
	}
	c.WindowStart, c.rotatedAt = c.rotatedAt, at
	return true
}
