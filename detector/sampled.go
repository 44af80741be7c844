package detector

import (
	"cmp"
	"math"
	"time"

	"github.com/drover/drover/collector"
)

// On a busy server MONITOR is on only in short windows, while notifications report every miss. So
// misses are counted, and the windows only show what becomes of them. A miss with no fill in sight
// means nothing here: most fills are out of sight.

const (
	// sampleHeat is the most heat that one sample gives, so that three make a key worth tracking.
	sampleHeat = 6
	// sampledFills is the number of fills in a window that confirms a stampede. No lock lets so
	// many through in so short a time.
	sampledFills = 6
	// overtaking is how far the notifications and a window, or a primary and its replica, may be
	// out of step.
	overtaking = 50 * time.Millisecond
	// countDelay is how long after a write the node's own count may take to show it.
	countDelay = 1500 * time.Millisecond
	// maxSampleWait is how long a miss waits for a window to show what happens to its kind.
	maxSampleWait = 4 * time.Second
)

// fillSample is what the windows have shown of a pattern's misses on keys not known to exist.
type fillSample struct {
	misses, fills, nulls float64
	at                   instant
	lastFill, lookedAt   instant
	carry                float64
	// tooYoung is the share of the current misses that is new since a load time ago.
	tooYoung float64
}

func (s *fillSample) age(now instant) {
	const memory = 6 * time.Second
	if elapsed := now.Sub(s.at); elapsed >= step {
		keep := math.Exp(-elapsed.Seconds() / memory.Seconds())
		s.misses, s.fills, s.nulls, s.at = s.misses*keep, s.fills*keep, s.nulls*keep, now
	}
}

// unfilledShare returns the share of misses that get no data, or 0 if chance could explain it.
// Where every miss is filled, a window holds as many fills as misses, but for those that are too young.
func (s *fillSample) unfilledShare(now instant) float64 {
	s.age(now)
	excess := s.misses - s.fills
	if excess < 3.2*math.Sqrt(s.misses+s.fills) || excess < 0.3*s.misses || excess <= 0 {
		return 0
	}
	return excess / s.misses
}

// observeSample handles a command that was seen in a window.
func (d *Detector) observeSample(k *keyState, p *pattern, e *collector.Event) {
	d.noteSampling()
	p.sample.age(d.now)
	switch {
	case e.Op.IsRead():
		p.total.Reads += uint64(e.Weight)
		d.sampledRead(k, p, e)
	case e.Op == collector.OpSet || e.Op == collector.OpAdd:
		p.total.Writes += uint64(e.Weight)
		d.sampledWrite(k, p, e)
	case e.Op == collector.OpUpdate:
		d.update(k, p, e)
	case e.Op == collector.OpExpire:
		d.setTTL(k, p, e)
	case e.Op == collector.OpDelete:
		d.endUnprovenBurst(k)
		d.remove(k, p, e)
	}
	if d.scriptRead = 0; e.Flags&collector.Scripted != 0 && e.Op.IsRead() {
		d.scriptRead = k.hash
	}
}

func (d *Detector) sampledRead(k *keyState, p *pattern, e *collector.Event) {
	switch {
	case e.Op == collector.OpInspect:
		return
	case e.Outcome == collector.Miss:
		d.endUnprovenBurst(k)
		if k.tracked != 0 && d.tracked.at(k).pileUp != nil {
			d.tracked.at(k).pileUp.missesInWindows++
		}
		if k.mayNotExist() && (k.waiting <= 2 || d.now.Sub(k.waitingSince) > p.patience()) {
			p.sample.misses += 1 - p.sample.tooYoung
			if p.scan.clients != nil {
				p.scan.clients.add(d.hostOf(e), 1)
			}
		}
		return
	case e.Outcome == collector.Unknown:
		if k.deadline != 0 && d.now >= k.deadline && !k.absent() {
			d.vanish(k, p, expired)
			k.waitingSince = k.deadline
		}
		if k.absent() {
			return
		}
	case k.missing() && e.Time < k.waitingSince.Add(time.Millisecond):
		return // from before the key went missing
	default:
		if k.missing() {
			d.sawFilled(k, p, e)
		}
		d.firstHit(k, p, e)
		if missed := d.patterns.get(d.markers.missedBeside(d.batch.Key(e), p, d.now)); missed != nil {
			missed.sample.fills++
		}
	}
	if b := d.burstOf(k); b != nil && (b.guessed || d.now.Sub(b.first) < b.first.Sub(b.before.waitingSince)) {
		b.laterReads++
	}
	k.waiting, k.waitingSince, k.readers = 1, d.now, readerBit(e.Conn)
}

// endUnprovenBurst is for a key that is gone again after a fill. Its misses may then be those of many
// absences, each of which was loaded once.
func (d *Detector) endUnprovenBurst(k *keyState) {
	if b := d.burstOf(k); b != nil && b.sampled && b.incident == nil {
		d.endBurst(d.tracked.at(k))
	}
}

// mayNotExist reports whether nothing shows that the origin has the key's id, or that a marker covers it.
func (k *keyState) mayNotExist() bool { return !k.has(wasCached | markerUsed) }

func (d *Detector) sampledWrite(k *keyState, p *pattern, e *collector.Event) {
	if absence := d.now.Sub(k.waitingSince); k.presence == gone && k.tracked != 0 && !d.source.state.Misses && absence < maxLoadTime {
		// With no word of the misses, they are taken to have come at the key's usual rate.
		if t := d.tracked.at(k); t.writeRate < t.meanReads/10 {
			k.waiting = uint32(t.meanReads * absence.Seconds())
		}
	}
	switch {
	case d.isClaim(k, e), e.Flags&collector.Scripted != 0 && d.scriptRead == k.hash:
		p.habits.claims += uint64(e.Weight)
		d.noteLock(p, e)
	case k.missing() && d.now.Sub(k.seenAt) < max(p.patience(), p.fillGap()):
		d.endUnprovenBurst(k)
		d.sampledFill(k, p, e)
		d.sawFilled(k, p, e)
		d.sampleBurst(k, p, e)
	case d.burstOf(k) != nil:
		d.sampleBurst(k, p, e)
	case k.waiting > 0 && k.readers == readerBit(e.Conn) && d.now.Sub(k.waitingSince) < sameWrite:
		p.habits.rewrites += uint64(e.Weight)
	case e.Class == collector.ClassData && e.TTL > 0:
		p.habits.preloads++
	}
	d.noteTinyWrite(p, e)
	if e.Flags&collector.IfAbsent == 0 || k.presence != present {
		d.store(k, p, e)
	}
}

func (d *Detector) sampledFill(k *keyState, p *pattern, e *collector.Event) {
	// The history already has this fill, from its miss.
	weighed := Traffic{Fills: uint64(e.Weight), OriginLoads: uint64(e.Weight)}
	p.total, p.history.recorded = p.total.plus(weighed), p.history.recorded.plus(weighed)
	p.sample.lastFill = d.now
	if e.Class == collector.ClassNull {
		p.sample.nulls++
		return
	}
	if k.mayNotExist() {
		p.sample.fills++
	}
	if k.loss.due() && e.TTL > 0 {
		p.wave.newTTLs.add(e.TTL.Seconds())
	}
	p.habits.filled(e.Class, false)
	if waited := d.now.Sub(k.waitingSince); k.waiting == 1 && waited <= maxLoadTime {
		p.loadTimes.add(waited)
	}
}

// sawFilled handles the first sign, a hit or a write, that a missing key has been filled.
func (d *Detector) sawFilled(k *keyState, p *pattern, e *collector.Event) {
	if e.Class != collector.ClassNull {
		p.habits.answered++
	}
	fresh := d.now.Sub(k.seenAt) < max(time.Second, k.seenAt.Sub(k.waitingSince))
	if int(k.waiting) >= p.thresholds.StampedeLoads && fresh && !p.habits.otherUse() {
		if t := d.track(k, e, forStampede); t != nil {
			if t.burst != nil {
				d.endBurst(t)
			}
			t.burst = &burst{
				before: *k, first: d.now, last: d.now, sampled: true, misses: uint64(k.waiting), guessed: k.presence == gone,
				gap: min(max(time.Second, d.now.Sub(k.waitingSince)), maxLoadTime),
			}
			d.tracked.watch(t)
			d.resumePileUp(t)
		}
	}
	k.writtenAt = d.now
}

// sampleBurst counts a fill that a window caught. Enough of them show that every miss was a load.
func (d *Detector) sampleBurst(k *keyState, p *pattern, e *collector.Event) {
	if d.burstOf(k) == nil {
		return
	}
	t := d.tracked.at(k)
	b := t.burst
	b.sampled = true // it may have begun while MONITOR was still on
	if b.fillsSeen == 0 {
		b.part = e.Part
	} else if e.Op == collector.OpAdd && e.Part != b.part {
		return
	}
	b.fillsSeen++
	// A fill with no weight is from a window that was asked for, and stands for any number.
	weight := cmp.Or(uint64(e.Weight), b.misses)
	b.fillsWeighed += weight
	b.fillsVariance += float64(weight) * float64(weight-1)
	b.last, b.bounded = d.now, d.source.state.WriteCalls != nil
	if b.bounded {
		b.gap = max(b.gap, countDelay)
	}
	b.clients.add(d.hostOf(e), 1)
	d.estimateBurst(t, p, false)
}

// estimateBurst books the loads that a burst's fills stand for, up to its misses and the writes that Redis has counted. Once it is over, all the
// misses are taken for loads if chance can explain the difference.
func (d *Detector) estimateBurst(t *trackedKey, p *pattern, over bool) {
	b := t.burst
	loads, doubt := min(b.misses, b.fillsWeighed), 2*math.Sqrt(b.fillsVariance)
	meanWeight := float64(b.fillsWeighed) / float64(max(b.fillsSeen, 1))
	if over && !b.guessed && float64(b.misses-loads) <= 3*math.Sqrt(float64(b.misses)*max(meanWeight-1, 0)) {
		loads = b.misses
	}
	if b.bounded {
		loads = min(loads, max(d.history.writeCalls.Sum(b.before.waitingSince, d.now.Add(step)), uint64(b.fillsSeen)))
	}
	if b.incident == nil {
		least := max(float64(b.fillsWeighed)-doubt, float64(b.fillsSeen))
		// Where the misses are only guessed, the key may have been filled unseen long before.
		if b.fillsSeen < min(sampledFills, p.thresholds.StampedeLoads) || min(least, float64(loads)) < float64(p.thresholds.StampedeLoads) ||
			b.guessed && b.laterReads > 3*uint64(b.fillsSeen) {
			return
		}
	}
	more := loads - min(b.loads, loads)
	b.loads += more
	p.total.Fills += more
	p.total.OriginLoads += more
	if b.incident == nil {
		d.openStampede(t, p, b.before.waitingSince)
	} else {
		d.addLoads(b.incident, d.now, more)
		b.incident.Estimated, b.incident.Misses = true, b.misses
	}
}

// presumeFill books the first miss of a key as its reload, since the fill will most likely go unseen.
func (d *Detector) presumeFill(k *keyState, p *pattern, e *collector.Event) {
	if !p.mayBeCache() {
		return
	}
	weight := uint64(e.Weight)
	for _, s := range [...]*series{&p.history.firstFills, &p.history.fills, &d.history.firstFills, &d.history.fills} {
		s.Add(d.now, weight)
	}
	d.history.lastFill = d.now
	switch {
	case k.loss.due():
		k.deadline = 0 // the deadlines of a sample of writes cannot show a cohort
		p.wave.noteReload(k, e, d.now)
		p.wave.loads.Add(d.now, weight)
	case k.loss.inBulk():
		d.history.reloads.Add(d.now, weight)
		d.history.reloadFills.Add(d.now, weight)
	}
}

// settleSampled judges a miss by what the windows have shown of its pattern.
func (d *Detector) settleSampled(s *suspect) (done bool) {
	sample := &s.pattern.sample
	share := sample.unfilledShare(d.now)
	if share == 0 {
		return d.now.Sub(s.at) >= maxSampleWait
	}
	sample.carry += share * float64(s.weight)
	s.weight = uint32(sample.carry)
	if sample.carry -= float64(s.weight); s.weight > 0 {
		s.nullFill = 2*sample.nulls > sample.misses-sample.fills
		s.pattern.habits.unanswered++
		d.countAbsent(s)
	}
	return true
}
