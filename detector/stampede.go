package detector

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// burst is a run of writes to one key that follows many reads: a stampede, if they are all fills.
type burst struct {
	// before is the key as the first write found it.
	before      keyState
	first, last instant
	// owed counts the reads that could still be followed by a fill.
	owed, misses uint64
	loads        uint64
	// gap is the pause in the writes that ends the burst.
	gap  time.Duration
	part uint16
	// sure is true when the key is known to have been absent, so each write is a fill. Otherwise
	// the burst is judged by its shape, once it is over.
	sure bool
	// overrun is true when there were more writes than reads to explain them.
	overrun bool
	// laterReads counts the reads since the first write.
	laterReads uint64
	// expected is the number of reads that the key would get in one load time.
	expected float64
	locked   bool
	lockTTL  time.Duration
	clients  clientTally
	incident *incident
}

// startBurst is called for the first write after enough reads to make a stampede.
func (d *Detector) startBurst(k *keyState, p *pattern, e *collector.Event) {
	waited := d.now.Sub(k.waitingSince)
	sure := k.presence == missed || k.presence == gone && !p.habits.oftenRewritten()
	if !sure && k.writtenAt != 0 && d.now.Sub(k.writtenAt) < time.Second {
		return
	}
	t := d.track(k, e, forStampede)
	if t == nil {
		return
	}
	b := &burst{
		before: *k, first: d.now, last: d.now, part: e.Part, sure: sure,
		loads: uint64(e.Weight), owed: uint64(k.waiting - min(e.Weight, k.waiting)),
	}
	b.expected = t.meanReads * waited.Seconds()
	if k.presence == missed {
		b.misses = uint64(k.waiting)
	}
	if sure {
		b.gap = min(max(500*time.Millisecond, waited*5/2), maxLoadTime)
		b.clients.add(d.hostOf(e), uint64(e.Weight))
	} else {
		// Fills come at the pace of the reads that caused them.
		b.gap = min(max(6*waited/time.Duration(k.waiting), 300*time.Millisecond), 2*time.Second)
	}
	d.tracked.watch(t)
	t.burst, k.owed = b, 0
	d.resumePileUp(t)
}

func (s *trackedKeys) watch(t *trackedKey) {
	if !slices.Contains(s.bursting, t) {
		s.bursting = append(s.bursting, t)
	}
}

// continuesBurst counts a write toward the key's burst, and reports whether it belongs there.
func (d *Detector) continuesBurst(k *keyState, p *pattern, e *collector.Event) bool {
	if k.tracked == 0 || d.tracked.at(k).burst == nil {
		return false
	}
	t := d.tracked.at(k)
	b, weight := t.burst, uint64(e.Weight)
	missedAgain := k.missing()
	// Losing the key again in mid-stampede prolongs the stampede. Any other time, it starts anew.
	if d.now.Sub(b.last) > b.gap || missedAgain && (b.incident == nil || b.owed == 0 || k.loss == expired && k.deadline <= d.now) {
		d.endBurst(t)
		return false
	}
	switch {
	case missedAgain:
		b.owed += uint64(k.waiting)
		if k.presence == missed {
			b.misses += uint64(k.waiting)
		}
	case e.Op == collector.OpAdd && e.Part != b.part:
		return true // more of a value that is already counted
	case !b.sure && b.before.readers&readerBit(e.Conn) == 0:
		b.overrun = true
		return false
	case b.owed == 0:
		b.overrun = b.overrun || d.now.Sub(b.last) > 0
		return b.sure
	default:
		b.laterReads += uint64(k.waiting)
	}
	b.owed -= min(weight, b.owed)
	b.loads += weight
	b.last = d.now
	b.clients.add(d.hostOf(e), weight)
	if !b.sure {
		return true
	}
	d.countFill(k, p, e)
	if b.incident != nil {
		d.addLoads(b.incident, d.now, weight)
		b.incident.Misses = b.misses
	} else if b.loads >= uint64(p.thresholds.StampedeLoads) {
		d.openStampede(t, p, b.before.waitingSince)
	}
	return true
}

func (d *Detector) openStampede(t *trackedKey, p *pattern, start instant) {
	b := t.burst
	start = max(start, b.first.Add(-maxLoadTime))
	in := d.newIncident(Stampede, p, t, start)
	in.Cause, in.Misses, in.clients = causeOf(&b.before, t.key, start), b.misses, &b.clients
	in.LoadSeconds = b.first.Sub(start).Seconds()
	in.TTLSeconds = max(b.before.ttl(), t.state.ttl()).Seconds()
	b.incident, b.gap = in, max(b.gap, time.Second)
	t.state.marks &^= singleFlight
	t.state.loadTime = coarsen(b.first.Sub(start))
	in.ReadRate = t.meanReads
	if t.seconds == 0 || t.state.loss == rolledOver {
		in.ReadRate = float64(b.before.waiting) / max(b.first.Sub(b.before.waitingSince).Seconds(), 0.001)
	}
	d.addLoads(in, b.last, b.loads)
	d.open(in)
}

func causeOf(k *keyState, key string, start instant) Cause {
	switch {
	case k.writtenAt == 0 && k.loss != deleted && slotBeganAt(key, start):
		return CauseSlotRollover
	case k.presence == present || k.loss == expired:
		return CauseExpiry
	case k.loss == deleted:
		return CauseInvalidation
	case k.loss == evicted:
		return CauseEviction
	}
	return CauseColdStart
}

// looksLikeStampede judges a burst on a key that was not seen to be absent: there are no
// notifications, or the library keeps the expiry inside the value.
func (b *burst) looksLikeStampede(p *pattern) bool {
	k, loads := &b.before, float64(b.loads)
	if b.overrun || b.loads < uint64(p.thresholds.StampedeLoads) || p.habits.readModifyWrite() {
		return false
	}
	span, quiet := b.last.Sub(b.first), b.first.Sub(k.waitingSince)
	// A key that was long read and never written, and then written by its readers, all at once.
	readRate := float64(k.waiting) / max(quiet.Seconds(), 0.001)
	if quiet >= 5*span && float64(k.waiting) >= 3*loads && k.presence != gone {
		return loads <= readRate*max(1.5*span.Seconds(), 2)
	}
	// A key whose fills came as fast as its reads, and then stopped while the reads went on.
	keptPace := float64(b.laterReads) <= 3*loads
	if k.presence == gone {
		return keptPace && b.first.Sub(k.writtenAt) >= 5*span
	}
	return k.presence == unknown && keptPace && !p.habits.oftenRewritten()
}

// refreshedByFew reports whether a few of a live key's readers rewrote it at the same moment, as
// processes do that each have a lock of their own and keep the expiry inside the value.
func (b *burst) refreshedByFew(p *pattern) bool {
	return !b.sure && !b.overrun && b.loads >= 3 && b.loads < uint64(p.thresholds.StampedeLoads) &&
		b.first.Sub(b.before.waitingSince) >= 100*b.last.Sub(b.first) && !p.habits.oftenRewritten()
}

func (d *Detector) endBurst(t *trackedKey) {
	b, p := t.burst, d.patternOf(t)
	switch {
	case !b.sure && b.looksLikeStampede(p):
		p.total.Fills += b.loads - 1
		p.total.OriginLoads += b.loads - 1
		start := b.before.waitingSince
		if !b.before.absent() {
			// The fills are spread as the misses were, which is over one load time.
			start = max(start, b.first.Add(-b.last.Sub(b.first)))
			b.before.loss = neverSeen
			if b.before.waiting >= uint32(2*b.loads) {
				b.before.loss = expired
			}
		}
		d.openStampede(t, p, start)
	case b.sure && b.incident == nil && b.owed >= 3*b.loads, b.refreshedByFew(p):
		t.state.marks |= singleFlight
	}
	if b.incident == nil && (b.sure || b.refreshedByFew(p)) {
		d.noteFailingLock(t, p)
	}
	if b.incident != nil {
		if b.incident.Defence = b.failingLock(); b.incident.Defence == ShortLock {
			b.incident.LockSeconds = b.lockTTL.Seconds()
		}
		d.end(b.incident, b.last)
	}
	t.burst = nil
}

// reviewBursts ends the bursts that have died down, and looks at the keys that no fill comes for.
func (d *Detector) reviewBursts() {
	d.tracked.bursting = slices.DeleteFunc(d.tracked.bursting, func(t *trackedKey) bool {
		if b := t.burst; b != nil && (d.now.Sub(b.last) > b.gap || b.sure && b.owed == 0 && d.now.Sub(b.last) > step || d.ending) {
			d.endBurst(t)
		}
		if t.pileUp != nil {
			d.reviewPileUp(t)
		}
		return t.burst == nil && t.pileUp == nil
	})
}
