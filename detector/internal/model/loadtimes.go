package model

import (
	"cmp"
	"math/bits"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// loadMemory is the number of loads after which older ones count half, and slowEvery how often the slow time is worked out anew.
	loadMemory, slowEvery = 1024, 32
	slowQuantile, median  = 0.98, 0.5
	// unknownFillTimeout holds until a load has been seen. From then on a fill may take a quarter longer than the slow ones.
	unknownFillTimeout, spareShare = 1250 * time.Millisecond, 4
	leastFillGap                   = 500 * time.Millisecond
	// millisecondBits is about the log2 of a millisecond.
	millisecondBits = 20
)

// loadTimes is a histogram of the time from a miss to its fill, in powers of two from 1 ms.
type loadTimes struct {
	Buckets [16]struct {
		N       uint32        `json:"n,omitempty"`
		Sum     time.Duration `json:"sum,omitempty"`
		Longest time.Duration `json:"longest,omitempty"`
	} `json:"buckets"`
	n uint32
	// slow is the 98th percentile.
	slow time.Duration
}

func (l *loadTimes) add(took time.Duration) {
	b := &l.Buckets[bits.Len64(uint64(took>>millisecondBits))]
	b.N, b.Sum, b.Longest = b.N+1, b.Sum+took, max(b.Longest, took)
	if l.n++; l.n >= loadMemory {
		l.n = 0
		for i := range l.Buckets {
			b := &l.Buckets[i]
			b.Sum = b.Sum / time.Duration(max(b.N, 1)) * time.Duration(b.N/2)
			b.N /= 2
			l.n += b.N
		}
	}
	if took > l.slow || l.n%slowEvery == 0 {
		l.slow = l.Buckets[l.bucketAt(slowQuantile)].Longest
	}
}

// completed works out the rest from buckets that were stored.
func (l *loadTimes) completed() loadTimes {
	out := loadTimes{Buckets: l.Buckets}
	for i := range out.Buckets {
		out.n += out.Buckets[i].N
	}
	out.slow = out.Buckets[out.bucketAt(slowQuantile)].Longest
	return out
}

func (l *loadTimes) bucketAt(quantile float64) (i int) {
	for below := l.Buckets[0].N; float64(below) < quantile*float64(l.n); below += l.Buckets[i].N {
		i++
	}
	return i
}

// typical returns the median load time, or zero if no load has been seen.
func (l *loadTimes) typical() time.Duration {
	b := l.Buckets[l.bucketAt(median)]
	return b.Sum / time.Duration(max(b.N, 1))
}

// fillTimes sums up the fills of one absence. The first is the quickest of them, and the rest may have queued. None can be matched
// with its miss, but their sum does not depend on that.
type fillTimes struct {
	// meanMiss is zero unless all the misses were seen. spent sums up the time from there to each of n fills.
	meanMiss Time
	spent    time.Duration
	n        int64
	// delay is how much longer they have taken than if each were as quick as the first.
	delay time.Duration
}

func (m *Model) beginFills(t *TrackedKey) {
	if t.fills = (fillTimes{}); t.Wait != nil && t.Key.presence == Missed && !m.sight.Sampled {
		t.fills = fillTimes{meanMiss: t.Wait.meanMiss, n: 1, spent: m.Now.Sub(t.Wait.meanMiss)}
	}
}

// timeDuplicate returns the time to book for a further fill of one absence, given that of the first.
func (m *Model) timeDuplicate(k *Key, e *collector.Event, first time.Duration) time.Duration {
	if k.tracked == 0 || e.Weight != 1 || m.tracked.at(k).fills.meanMiss == 0 {
		return first
	}
	f := &m.tracked.at(k).fills
	f.n, f.spent = f.n+1, f.spent+min(m.Now.Sub(f.meanMiss), MaxLoadTime)
	more := max(f.spent-time.Duration(f.n)*first-f.delay, 0)
	f.delay += more
	return first + more
}

// FillDelay returns how much longer the loads of its latest absence have taken in all than if each were as quick as the first.
func (t *TrackedKey) FillDelay() time.Duration { return t.fills.delay }

// timedLoads sums up the loads whose time is known.
type timedLoads struct {
	loads   uint64
	seconds float64
}

func (t *timedLoads) add(n uint64, each time.Duration) {
	if each > 0 {
		t.loads, t.seconds = t.loads+n, t.seconds+float64(n)*each.Seconds()
	}
}

func (t timedLoads) since(before timedLoads) timedLoads {
	return timedLoads{t.loads - before.loads, t.seconds - before.seconds}
}

// meanLoadSeconds returns the mean time of the loads in the window or, if none of those was timed, of earlier ones.
func (p *Pattern) meanLoadSeconds() float64 {
	for _, t := range [...]timedLoads{p.timed.since(p.window.Window().timedBefore), p.timed} {
		if t.loads > 0 {
			return t.seconds / float64(t.loads)
		}
	}
	return p.LoadTime().Seconds()
}

// LoadTime returns the median time from a miss to its fill, or zero if no load has been seen.
func (p *Pattern) LoadTime() time.Duration { return p.loadTimes.typical() }

// LoadTimeOf returns that of a key's latest load, or else the pattern's.
func (p *Pattern) LoadTimeOf(k *Key) time.Duration {
	return cmp.Or(k.loadTime.duration(), p.LoadTime())
}

// SlowLoadTime returns the time within which nearly all loads have ended.
func (p *Pattern) SlowLoadTime() time.Duration { return p.loadTimes.slow }

// FillTimeout is how long a miss may wait for its fill before it counts as never filled.
func (p *Pattern) FillTimeout() time.Duration {
	if p.loadTimes.n == 0 {
		return unknownFillTimeout
	}
	return max(leastFillTimeout, p.loadTimes.slow+p.loadTimes.slow/spareShare+step)
}

// fillGap is the longest pause between the fills that answer one absence of a key.
func (p *Pattern) fillGap() time.Duration { return max(leastFillGap, 2*p.loadTimes.slow) }
