package detector

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/sketch"
)

const (
	step = sketch.SeriesStep
	// maxDisorder is how late an event may be and still count as happening now. One that is later
	// shows a clock that was set back, or the start of another recording.
	maxDisorder = 5 * time.Second
	// maxSilence is how much of a gap is gone through step by step. What is pending after that waits
	// for a time that is wrong, and may be years away.
	maxSilence = 10 * time.Minute
)

// clock is the detector's view of event time.
type clock struct {
	now      instant
	nextTick instant
	// first is the first time seen, and since is when the clock last jumped back.
	first, since           instant
	windowStart, rotatedAt instant
	// furthest is how far the clock had come before it jumped back.
	furthest instant
	// doubted is a time far from now that waits for the next one to bear it out.
	doubted instant
	// resumedAt is when the latest long silence ended. Anything may have happened in it unseen.
	resumedAt instant
	// late is the latest time of a recording whose clock was set back a little, and lateNow is what
	// it was taken for.
	late, lateNow instant
	// replayed is true once the clock has gone back, so that the same events may come again.
	replayed bool
	// ending is true while all that is pending must be judged with the evidence at hand.
	ending bool
}

// follow moves the clock to t. A time far from now may be wild, so the clock leaps only when the next
// time agrees. If that is not among the later events, it waits, and the event counts as happening now.
func (d *Detector) follow(t instant, later []collector.Event) {
	if t <= 0 {
		d.now = max(d.now, 1) // so that keys count as seen
		return
	}
	if t == d.doubted {
		return
	}
	if d.doubted != 0 && d.bearsOut(t, d.doubted) {
		d.leap(d.doubted)
	}
	d.doubted = 0
	distance := t.Sub(d.now)
	if distance < 0 && distance >= -maxDisorder && !d.source.state.Live && len(d.sources.all) <= 1 {
		d.followLate(t)
		return
	}
	if d.first == 0 || distance >= -maxDisorder && distance <= time.Second {
		d.advance(t)
		return
	}
	next := slices.IndexFunc(later, func(e collector.Event) bool { return e.Time != t && e.Time > 0 && e.Op != collector.OpTTL })
	if next >= 0 && d.bearsOut(later[next].Time, t) || next < 0 && distance.Abs() <= maxDisorder {
		d.leap(t)
	} else {
		d.doubted = t
	}
}

// followLate lets time pass a little slower until a clock that was set back has caught up. If it
// stood still, the events of seconds would seem to come at once.
func (d *Detector) followLate(t instant) {
	switch {
	case d.now == d.lateNow && t < d.late:
		return
	case d.now == d.lateNow:
		d.advance(d.now.Add(t.Sub(d.late) * 7 / 8))
	case d.now.Sub(t) < time.Second:
		return // mere disorder
	}
	d.late, d.lateNow = t, d.now
}

// bearsOut reports whether next, the time after a far one, has left the present behind too.
func (d *Detector) bearsOut(next, far instant) bool {
	return next.Sub(far).Abs() < next.Sub(d.now).Abs()
}

// leap moves the clock to a time far from now.
func (d *Detector) leap(to instant) {
	if to > d.now && (d.now != d.first || to.Sub(d.now) <= maxSilence) {
		if to.Sub(d.now) > maxDisorder {
			d.resumedAt = to
		}
		d.advance(to)
		return
	}
	if d.now == d.first { // the only time so far was the wild one
		d.first, d.windowStart = to, to
	}
	d.restartClock(to)
}

func (d *Detector) advance(to instant) {
	if d.first == 0 {
		d.first = to
		d.startClock(to)
	}
	for from := d.now; d.nextTick <= to; {
		if d.idle() || d.now.Sub(from) > maxSilence {
			d.nextTick = to - to%instant(step)
		}
		d.now = d.nextTick
		d.tick(d.now)
		d.nextTick = d.now.Add(step)
	}
	d.now = max(d.now, to)
}

func (d *Detector) startClock(at instant) {
	d.now, d.since, d.rotatedAt = at, at, at
	d.nextTick = (at - at%instant(step)).Add(step)
	if d.windowStart == 0 || at < d.windowStart {
		d.windowStart = at
	}
}

// restartClock drops all that was measured against the old clock. Counts stay.
func (d *Detector) restartClock(at instant) {
	d.judgePending()
	d.forgetSuspects()
	d.tracked.init(&d.config)
	d.keys.reset()
	d.log.forgetTimes()
	d.markers, d.history, d.avalancheEnd = markerIndex{}, cacheHistory{}, 0
	d.hashes, d.gaps = hashTable{}, gapHistory{}
	if d.now > d.since { // otherwise the first time was wild
		d.furthest = max(d.furthest, d.now)
	}
	d.first, d.lostAt, d.resumedAt, d.replayed = min(d.first, at), 0, 0, true
	d.sampledAt, d.looks = 0, nil
	d.startClock(at)
	d.patterns.forgetTimes()
}
