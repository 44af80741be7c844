package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	burstSlots = 1 << 14
	maxBursts  = 4
	// A run of misses ends with a pause of runGap. It is a burst if it is dense and still young.
	runGap      = 2 * time.Second
	youngRun    = time.Second
	burstMisses = 10
	// A key that was not reported as removed may be one of many that miss all day, so it takes more.
	unprovenBurstMisses = 24
	longestBurst        = 30 * time.Second
)

// missRun is the recent misses of one key.
type missRun struct {
	hash        uint64
	first, last collector.Time
	misses      uint32
	removed     bool
	burst       *burst
}

// burst is a run of misses whose fills are worth a window. They begin when the misses stop.
type burst struct {
	hash        uint64
	first, last time.Time
	misses      uint32
	longestGap  time.Duration
	// fills counts those that windows have caught, and looked is how long they have been open since
	// the last miss.
	fills   int
	looked  time.Duration
	glanced bool
}

func (b *burst) meanGap() time.Duration { return b.last.Sub(b.first) / time.Duration(b.misses) }

// fillsBegin is when the misses will have paused for so long that the first fill must have landed.
func (b *burst) fillsBegin() time.Time {
	const timerSlack = 4 * time.Millisecond // misses are read in batches
	pause := min(max(6*b.meanGap(), b.longestGap*5/4), b.last.Sub(b.first)/3)
	return b.last.Add(max(pause, timerSlack))
}

// burstTable finds the keys whose misses come in a burst, from notifications alone.
type burstTable struct {
	runs   *[burstSlots]missRun
	bursts []*burst
}

// note takes in a notification, and reports whether a burst begins with it.
func (t *burstTable) note(e *collector.Event, now time.Time) bool {
	if t.runs == nil {
		t.runs = new([burstSlots]missRun)
	}
	r, at := &t.runs[e.Hash%burstSlots], collector.TimeOf(now)
	fresh := at.Sub(r.last) < runGap
	if r.hash != e.Hash && fresh && r.misses > 1 && e.Outcome == collector.Miss {
		r.misses-- // a newcomer must wear the resident down
		return false
	}
	if e.Outcome != collector.Miss {
		if r.hash == e.Hash || r.burst == nil || !fresh {
			*r = missRun{hash: e.Hash, last: at, removed: true}
		}
		return false
	}
	if r.hash != e.Hash || !fresh {
		*r = missRun{hash: e.Hash}
	}
	if r.misses++; r.misses == 1 {
		r.first = at
	}
	r.last = at

	if b := r.burst; b != nil {
		b.longestGap = max(b.longestGap, min(now.Sub(b.last), 16*b.meanGap()))
		b.last, b.misses, b.looked = now, b.misses+1, 0
		return false
	}
	needed := uint32(unprovenBurstMisses)
	if r.removed {
		needed = burstMisses
	}
	if r.misses < needed || !r.removed && at.Sub(r.first) > youngRun || len(t.bursts) == maxBursts {
		return false
	}
	r.burst = &burst{hash: e.Hash, first: now.Add(-at.Sub(r.first)), last: now, misses: r.misses}
	t.bursts = append(t.bursts, r.burst)
	return true
}

func (t *burstTable) noteFill(hash uint64) {
	for _, b := range t.bursts {
		if b.hash == hash {
			b.fills++
		}
	}
}

// want reports whether a window of the given span should open now, or else when to ask again.
func (t *burstTable) want(now time.Time, span time.Duration) (open bool, again time.Time) {
	const enoughFills = 10
	again = now.Add(time.Hour)
	t.bursts = slices.DeleteFunc(t.bursts, func(b *burst) bool {
		loadTime, due := b.last.Sub(b.first), b.fillsBegin()
		// Long enough to catch the fills if they come at the pace of the misses, or slower if they are
		// seen to come. With none so far, look once more: the first load may have been a lucky one.
		limit := min(max(10*b.meanGap(), 20*time.Millisecond), 120*time.Millisecond)
		if b.fills > 0 || b.looked >= limit {
			if b.fills == 0 {
				due = due.Add(loadTime / 2)
			}
			limit *= 2
		}
		switch {
		case b.fills >= enoughFills || b.looked >= limit || now.Sub(due) > loadTime+time.Second || loadTime > longestBurst:
			return true
		case open:
		case !b.glanced: // at once, for a lock that is being polled or an origin that is very fast
			open, b.glanced = true, true
		case !now.Before(due):
			open, b.looked = true, b.looked+span
		case due.Before(again):
			again = due
		}
		return false
	})
	return open, again
}
