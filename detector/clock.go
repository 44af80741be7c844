package detector

import (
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
	// replayed is true once the clock has gone back, so that the same events may come again.
	replayed bool
	// ending is true while all that is pending must be judged with the evidence at hand.
	ending bool
}

// followEvent moves the clock to an event's time, unless the next event shows that time to be wild.
func (d *Detector) followEvent(t instant, later []collector.Event) {
	if t == 0 {
		d.now = max(d.now, 1) // so that keys count as seen
		return
	}
	if d.first != 0 && t.Sub(d.now).Abs() > maxDisorder {
		for i := range later {
			if next := later[i].Time; next != t {
				if next.Sub(d.now).Abs() < t.Sub(next).Abs() && next.Sub(d.now).Abs() < t.Sub(d.now).Abs()/8 {
					return
				}
				break
			}
		}
		if t < d.now {
			d.restartClock(t)
		}
	}
	if t > d.now {
		d.advance(t)
	}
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
	d.now = to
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
	d.Finish()
	d.forgetSuspects()
	d.tracked.init(&d.config)
	d.keys.reset()
	d.log.forgetTimes()
	d.markers, d.history, d.avalancheEnd = markerIndex{}, cacheHistory{}, 0
	d.hashes, d.gaps = hashTable{}, gapHistory{}
	d.first, d.lostAt, d.replayed = min(d.first, at), 0, true
	d.startClock(at)
	d.patterns.forgetTimes()
}
