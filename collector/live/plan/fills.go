package plan

import (
	"cmp"
	"time"

	"github.com/drover/drover/collector"
)

const (
	longestBurst = 30 * time.Second
	// longestWait is how long after the last miss the first fill is waited for, if the misses came in one clump.
	longestWait = 3 * time.Second
	// shortestFills is the least time for which fills are expected to come.
	shortestFills = 50 * time.Millisecond
	// enoughFills in windows show a stampede, whatever the budget leaves unseen.
	enoughFills = 12
	// With a fill for every fewLoadsShare reads, most readers are being held back.
	fewLoadsShare = 3
	// overtaking is how far the notifications and a window may be out of step.
	overtaking = 50 * time.Millisecond
)

// means is how long the reserve could keep a window open: all of it, and the part that may be spent on a chance.
type means struct {
	all, spare time.Duration
	// overrun is how much longer than planned a window stays open. On a saturated server that is most of it.
	overrun time.Duration
}

// burst is a run of misses whose fills are worth counting. They begin when the misses stop, and go on
// for about as long. Windows cover as much of that time as the budget allows, and each fill in them
// stands for its share of the rest.
type burst struct {
	hash        uint64
	first, last time.Time
	misses      uint32
	longestGap  time.Duration
	glanced     bool

	// filledAt is when a window first showed the key to be there, and lastFill when one last showed a fill.
	filledAt, lastFill time.Time
	// fills counts those in windows, and weighed what they stand for. part tells a fill from more of its value.
	fills, weighed uint32
	// hits counts the reads in windows since it was filled.
	hits uint32
	part uint16

	// seenTo is when the last window closed, and share is of the time that windows are to cover.
	seenTo time.Time
	share  float64
	// The fills in the first weightFor of the open window have this weight.
	weight    float64
	weightFor time.Duration
	weights   Dither
}

func (b *burst) noteMiss(now time.Time) {
	if b.misses++; b.filledAt.IsZero() {
		b.longestGap = max(b.longestGap, min(now.Sub(b.last), 16*b.meanGap()))
		b.last, b.weightFor = now, 0
	}
}

func (b *burst) wasFilledBefore(now time.Time) bool {
	return !b.filledAt.IsZero() && now.Sub(b.filledAt) > overtaking
}

func (b *burst) meanGap() time.Duration { return b.last.Sub(b.first) / time.Duration(b.misses) }

// loadTime is how long the origin takes, at the least.
func (b *burst) loadTime() time.Duration { return cmp.Or(b.filledAt, b.last).Sub(b.first) }

// fillsBegin is when the misses will have paused for so long that the first fill must have landed.
func (b *burst) fillsBegin() time.Time {
	const timerSlack = 4 * time.Millisecond // misses are read in batches
	pause := min(max(6*b.meanGap(), b.longestGap*5/4), b.last.Sub(b.first)/3)
	return b.last.Add(max(pause, timerSlack))
}

func (b *burst) isOver(now time.Time) bool {
	if b.filledAt.IsZero() {
		return now.Sub(b.last) > b.loadTime()+longestWait || b.loadTime() > longestBurst
	}
	// The first load may have been a lucky one, so a pause in the fills must be long to be their end.
	return b.fills >= b.misses && b.wasFilledBefore(now) || b.fills >= enoughFills && b.weighed >= b.misses && b.share < 1 ||
		now.Sub(cmp.Or(b.lastFill, b.filledAt)) > max(b.loadTime()*3/4, shortestFills)
}

// nextStep returns when a window should next be open.
func (b *burst) nextStep(now time.Time, means means) time.Time {
	expected, filled := max(b.loadTime(), shortestFills), !b.filledAt.IsZero()
	switch begin := b.fillsBegin(); {
	case !b.glanced: // at once, for a lock that is being polled or an origin that is very fast
		b.glanced = true
		return now
	case !filled && now.Before(begin):
		if b.share = 1; means.spare > 2*expected {
			return now // so that not even the first fill is lost
		}
		return begin
	case !filled && now.Sub(begin) > expected:
		if b.share = 1; means.spare > 0 {
			return now
		}
		return now.Add(windowEvery)
	}
	b.share = means.all.Seconds() / (2 * expected).Seconds()
	if b.fills < enoughFills {
		b.share = max(b.share, 2*enoughFills/float64(b.misses))
	}
	// A fill that windows have caught is hardly the only one. If a lock in each process lets few through, they come now or never.
	if b.fills > 0 && b.fills < enoughFills && b.hits > fewLoadsShare*b.fills {
		b.share = 1
	}
	if b.share >= 1 || b.seenTo.Before(b.last) {
		return now
	}
	return b.seenTo.Add(time.Duration(float64(focusStep+means.overrun) * (1/b.share - 1)))
}

// open shares out the time that has gone unseen among the first fills of a window that is likely to last for so long.
func (b *burst) open(now time.Time, lasting time.Duration) {
	unseen := min(now.Sub(b.last), now.Sub(b.seenTo))
	if b.weightFor = max(unseen, focusStep); b.share < 1 {
		b.weightFor = min(b.weightFor, lasting)
	}
	b.weight = 1 + unseen.Seconds()/b.weightFor.Seconds()
}

// see takes in an event of the key, so long into a window. It returns the weight of a fill, or else 0.
func (b *burst) see(e *collector.Event, into time.Duration, now time.Time) (weight uint32) {
	isWrite := e.Op.Stores()
	if b.filledAt.IsZero() && (isWrite || e.Outcome == collector.Hit && now.After(b.fillsBegin())) {
		b.filledAt = now
	}
	if e.Outcome == collector.Hit && !b.filledAt.IsZero() {
		b.hits++
	}
	if !isWrite || b.fills > 0 && e.Op == collector.OpAdd && e.Part != b.part {
		return 0
	}
	if weight = 1; into < b.weightFor {
		// There are no more loads than misses, and it takes several fills to stand for them all.
		most := min(b.misses-min(b.weighed, b.misses), 2*b.misses/enoughFills)
		weight = max(min(b.weights.Next(b.weight), most), 1)
	}
	b.fills, b.weighed, b.part, b.lastFill = b.fills+1, b.weighed+weight, e.Part, now
	return weight
}
