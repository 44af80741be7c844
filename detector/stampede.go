package detector

import (
	"math"
	"math/bits"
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
	gap   time.Duration
	part  uint16
	proof proof
	// sampled is true when only some of the fills are seen. fillsSeen counts those.
	sampled   bool
	fillsSeen int
	// fillsWeighed is the number that those stand for, with its variance. guessed is true when no miss was seen.
	fillsWeighed  uint64
	fillsVariance float64
	guessed       bool
	// bounded is true if the node counts its writes.
	bounded bool
	// byParts is true if its fills are notified parts of a value, and expiries counts the TTLs that were set after them.
	byParts  bool
	expiries uint64
	// unstored is true when a fill has failed, so that the key goes on missing.
	unstored bool
	// overrun is true when there were more writes than reads to explain them.
	overrun bool
	// strangers counts the writes from connections that had not read the key, and writers is a
	// Bloom filter of all that wrote.
	strangers uint64
	writers   uint32
	// laterReads counts the reads since the first write.
	laterReads uint64
	// expected is the number of reads that the key would get in one load time.
	expected float64
	locked   bool
	lockTTL  time.Duration
	clients  clientTally
	incident *incident
}

// proof is what shows that a burst's writes are fills.
type proof uint8

const (
	inDoubt   proof = iota // the burst will be judged by its shape, once it is over
	byAbsence              // the key is known to have been absent
	byShape
)

func (b *burst) sure() bool { return b.proof != inDoubt }

// longestDoubt is how long the verdict on a burst that is judged by its shape waits for its end.
const longestDoubt = 1500 * time.Millisecond

func (b *burst) over(now instant) bool {
	gap := b.gap
	if !b.sure() && b.loads < 5 { // the quickest loads of a slow origin lie far apart
		gap = max(gap, min(b.first.Sub(b.before.waitingSince)/3, longestDoubt))
	}
	return now.Sub(b.last) > gap
}

// startBurst is called for the first write after enough reads to make a stampede.
func (d *Detector) startBurst(k *keyState, p *pattern, e *collector.Event) {
	waited := d.now.Sub(k.waitingSince)
	// Over a long wait on a quiet key, writes that have nothing to do with its reads add up too.
	brisk := waited <= 2*time.Second || float64(k.waiting) >= p.thresholds.PopularRate*waited.Seconds()
	sure := k.presence == missed || k.presence == gone && brisk && !p.habits.oftenRewritten()
	if !sure && k.writtenAt != 0 && d.now.Sub(k.writtenAt) < time.Second {
		return
	}
	t := d.track(k, e, forStampede)
	if t == nil {
		return
	}
	b := &burst{
		before: *k, first: d.now, last: d.now, part: e.Part, byParts: e.Op == collector.OpAdd && e.Flags&collector.Notified != 0,
		loads: uint64(e.Weight), owed: uint64(k.waiting - min(e.Weight, k.waiting)),
	}
	b.lockTTL, b.locked = d.lockOn(k, p, e)
	b.expected = t.meanReads * waited.Seconds()
	if k.presence == missed {
		b.misses = uint64(k.waiting)
	}
	if sure {
		b.proof = byAbsence
		b.gap = min(max(500*time.Millisecond, waited*5/2), maxLoadTime)
		if k.presence != missed {
			b.gap = min(b.gap, noAnswer)
		}
		b.clients.add(d.hostOf(e), uint64(e.Weight))
	} else {
		// Fills come at the pace of the reads that caused them.
		b.gap = min(max(6*waited/time.Duration(k.waiting), 300*time.Millisecond), 2*time.Second)
		// The fills may outnumber the reads a little, as those of one lookup are not all told apart.
		b.owed += 2
	}
	d.tracked.watch(t)
	t.burst, k.owed = b, 0
	d.resumePileUp(t)
}

func (d *Detector) burstOf(k *keyState) *burst {
	if k.tracked == 0 {
		return nil
	}
	return d.tracked.at(k).burst
}

func (s *trackedKeys) watch(t *trackedKey) {
	if !slices.Contains(s.bursting, t) {
		s.bursting = append(s.bursting, t)
	}
}

// continuesBurst counts a write toward the key's burst, and reports whether it belongs there.
func (d *Detector) continuesBurst(k *keyState, p *pattern, e *collector.Event) bool {
	if d.burstOf(k) == nil {
		return false
	}
	t := d.tracked.at(k)
	b, weight := t.burst, uint64(e.Weight)
	missedAgain := k.missing()
	// A write that comes later than any load takes answers none of the misses before the first.
	if b.incident == nil && !missedAgain && d.now.Sub(b.first) > maxLoadTime {
		d.endBurst(t)
		return false
	}
	// Losing the key again in mid-stampede prolongs the stampede. Any other time, it starts anew.
	if b.over(d.now) || missedAgain && !b.unstored && (b.incident == nil || b.owed == 0 || k.loss == expired && k.deadline <= d.now) {
		d.endBurst(t)
		return false
	}
	switch {
	case missedAgain:
		b.owed += uint64(k.waiting)
		if k.presence == missed {
			b.misses += uint64(k.waiting)
		}
	case e.Op == collector.OpAdd && (e.Part != b.part || b.byParts && (b.expiries > 0 || d.now.Sub(k.writtenAt) < nextPart)):
		return true // more of a value that is already counted
	case b.owed == 0:
		b.overrun = b.overrun || d.now.Sub(b.last) > 0
		return b.sure()
	default:
		b.laterReads, k.waiting = b.laterReads+uint64(k.waiting), 0
	}
	b.owed -= min(weight, b.owed)
	b.loads += weight
	b.last = d.now
	b.clients.add(d.hostOf(e), weight)
	if !b.sure() {
		if b.writers |= readerBit(e.Conn); b.before.readers&readerBit(e.Conn) == 0 {
			b.strangers += weight
		}
		if d.now.Sub(b.first) >= longestDoubt && b.looksLikeStampede(p) {
			d.acceptBurst(t, p)
		}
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

// nextPart is the span within which a notified part of a value is taken for more of the same.
const nextPart = 2 * time.Millisecond

// closeValue handles a TTL during a burst. Notifications do not tell one value's parts from another's, but each value gets one TTL.
func (d *Detector) closeValue(k *keyState, p *pattern, e *collector.Event) {
	if b := d.burstOf(k); b != nil && b.byParts {
		if b.expiries += uint64(e.Weight); b.expiries > b.loads {
			d.continuesBurst(k, p, e)
		}
	}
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
	if 2*b.strangers > b.loads && bits.OnesCount32(b.writers) < 3 {
		return false // one job that writes the key again and again
	}
	span, quiet := b.last.Sub(b.first), b.first.Sub(k.waitingSince)
	// A key that was long read and never written, and then written by its readers, all at once.
	readRate := float64(k.waiting) / max(quiet.Seconds(), 0.001)
	if quiet >= 5*span && float64(k.waiting) >= 3*loads && k.presence != gone {
		return loads <= readRate*max(1.5*span.Seconds(), 2)
	}
	// A key whose fills came as fast as its reads, and then stopped while the reads went on.
	keptPace := float64(b.laterReads) <= 3*loads || b.locked
	if k.presence == gone {
		usual := (loads + float64(b.laterReads)) * p.habits.writeShare()
		return keptPace && b.first.Sub(k.writtenAt) >= 5*span && loads >= usual+5*math.Sqrt(usual)+3
	}
	return k.presence == unknown && keptPace && !p.habits.oftenRewritten()
}

// refreshedByFew reports whether a few of a live key's readers rewrote it at the same moment, as
// processes do that each have a lock of their own and keep the expiry inside the value.
func (b *burst) refreshedByFew(p *pattern) bool {
	return !b.sure() && !b.overrun && b.strangers == 0 && b.loads >= 3 && b.loads < uint64(p.thresholds.StampedeLoads) &&
		b.first.Sub(b.before.waitingSince) >= 100*b.last.Sub(b.first) && !p.habits.oftenRewritten()
}

// acceptBurst takes a burst that was judged by its shape for a stampede.
func (d *Detector) acceptBurst(t *trackedKey, p *pattern) {
	b := t.burst
	p.total.Fills += b.loads - 1
	p.total.OriginLoads += b.loads - 1
	start := b.before.waitingSince
	if !b.before.absent() {
		b.before.loss = neverSeen
		// A key that was read for much longer than a load takes must have been there.
		if span := b.last.Sub(b.first); b.before.waiting >= uint32(2*b.loads) && (b.before.presence == present || !slotBeganAt(t.key, start)) {
			// The fills are spread as the misses were, which is over one load time.
			b.before.loss, start = expired, max(start, b.first.Add(-span))
		}
	}
	defence := b.failingLock()
	b.proof = byShape
	d.openStampede(t, p, start)
	b.incident.Defence = defence
}

func (d *Detector) endBurst(t *trackedKey) {
	b, p := t.burst, d.patternOf(t)
	switch {
	case b.sampled:
		if b.incident != nil {
			d.estimateBurst(t, p, true) // with the misses that were overtaken
			b.last = max(b.last, min(b.first.Add(b.first.Sub(b.before.waitingSince)), d.now))
		} else if !b.guessed && b.laterReads >= uint64(sampledFills+3*b.fillsSeen) {
			t.state.marks |= singleFlight // the windows held its readers, and hardly a fill
		}
	case !b.sure() && b.looksLikeStampede(p):
		d.acceptBurst(t, p)
	case b.sure() && b.incident == nil && b.owed >= 3*b.loads, b.refreshedByFew(p):
		t.state.marks |= singleFlight
	}
	if b.incident == nil && !b.sampled && (b.sure() || b.refreshedByFew(p)) {
		d.noteFailingLock(t, p)
	}
	if b.incident != nil {
		if b.proof != byShape {
			b.incident.Defence = b.failingLock()
		}
		if b.incident.Unconfirmed && 2*b.loads >= b.misses {
			b.incident.Unconfirmed = false
		}
		if took := b.last.Sub(b.first); b.proof == byShape && !b.before.absent() && b.before.loss == expired && took.Seconds() > b.incident.LoadSeconds {
			b.incident.LoadSeconds, t.state.loadTime = took.Seconds(), coarsen(took) // the verdict came before the end
		}
		if b.incident.Defence == ShortLock {
			b.incident.LockSeconds = b.lockTTL.Seconds()
		}
		d.end(b.incident, b.last)
	}
	t.burst = nil
}

// reviewBursts ends the bursts that have died down, and looks at the keys that no fill comes for.
func (d *Detector) reviewBursts() {
	d.tracked.bursting = slices.DeleteFunc(d.tracked.bursting, func(t *trackedKey) bool {
		if b := t.burst; b != nil && b.bounded {
			d.estimateBurst(t, d.patternOf(t), false)
		}
		if b := t.burst; b != nil && (b.over(d.now) || b.sure() && b.owed == 0 && !b.unstored && d.now.Sub(b.last) > step || d.ending) {
			d.endBurst(t)
		}
		if t.pileUp != nil {
			d.reviewPileUp(t)
		}
		return t.burst == nil && t.pileUp == nil
	})
}
