package detector

import (
	"time"

	"github.com/drover/drover/collector"
)

// maxLoadTime is the longest that an origin load is believed to take.
const maxLoadTime = 30 * time.Second

func (d *Detector) read(k *keyState, p *pattern, e *collector.Event) {
	p.total.Reads += uint64(e.Weight)
	switch {
	case e.Outcome == collector.Miss:
		if !d.miss(k, p, e) {
			return
		}
	case e.Outcome == collector.Hit:
		if d.captured && k.waiting > 0 && d.overtakesFill(k) {
			return
		}
		if k.presence != present || k.marks&(wasCached|holdsNull) != wasCached || p.isMarker {
			d.firstHit(k, p, e)
		}
	case k.deadline != 0 && d.now >= k.deadline && !k.absent():
		d.vanish(k, p, expired)
	}
	if e.Op == collector.OpInspect {
		return // nobody loads from the origin on the strength of a TTL or TYPE
	}
	if k.waiting == 0 || k.presence != present && d.now.Sub(k.seenAt) > maxLoadTime {
		if k.presence == unknown && k.waiting > 0 {
			k.marks |= wasCached // no fill followed, so that read found the key
		}
		k.waiting, k.waitingSince, k.readers = 0, d.now, 0
	}
	k.waiting += e.Weight
	k.readers |= readerBit(e.Conn)
	if p == d.patterns.overflow {
		if enough := uint32(p.thresholds.StampedeLoads); k.waiting >= enough && k.waiting-e.Weight < enough {
			k.pattern = d.patterns.matchBusy(d.batch.Key(e)).id.place()
		}
	}
}

// overtakesFill reports whether a captured hit may have come ahead of the fill that caused it, as
// Redis does not reply to clients in the order of their commands. The readers then go on waiting.
func (d *Detector) overtakesFill(k *keyState) bool {
	if k.presence == missed {
		k.presence, k.writtenAt = gone, d.now
	}
	return k.presence == gone && d.now.Sub(k.writtenAt) < overtaking
}

// firstHit handles the hits that tell something new; most do not.
func (d *Detector) firstHit(k *keyState, p *pattern, e *collector.Event) {
	if k.absent() { // written unseen
		k.waiting, k.deadline = 0, 0
	}
	k.presence = present
	if k.has(holdsNull) {
		k.marks |= markerUsed
	} else {
		k.marks |= wasCached
	}
	if p.isMarker {
		d.markers.noteHit(d.batch.Key(e), p, d.now)
	}
}

// miss reports whether the read now waits for a fill.
func (d *Detector) miss(k *keyState, p *pattern, e *collector.Event) bool {
	p.total.Misses += uint64(e.Weight)
	sampled := d.source.state.Sampled
	if k.presence == present && d.now.Sub(k.writtenAt) < overtaking && (sampled || d.captured || d.source.state.Replica) {
		// It happened before the fill, or before the fill reached the replica.
		if b := d.burstOf(k); b != nil {
			b.misses += uint64(e.Weight)
			b.owed += uint64(e.Weight)
		}
		return false
	}
	if sampled && k.missing() && k.has(wasCached) && d.now.Sub(k.seenAt) > max(time.Second, p.patience()) {
		k.waiting, k.loss = 0, deleted // it was filled and removed again, both unseen
	}
	if state := &d.source.state; k.presence == unknown && !sampled && (state.Live || state.Capture) {
		k.waiting = 0 // its reads so far came without an outcome, and may have missed as well
	}
	if !k.absent() {
		how := d.unseenLoss(k)
		if sampled && how != neverSeen && how != rolledOver {
			how = deleted // an expiry or an eviction would have been reported
		}
		if how == evicted {
			d.countLoss(&d.history.vanished, e)
		}
		d.vanish(k, p, how)
	}
	k.presence = missed
	if e.Op == collector.OpInspect {
		return false
	}
	if sampled && k.waiting == 0 {
		d.presumeFill(k, p, e)
	}
	if d.log.present && !p.isMarker {
		d.indexMiss(k, p, e, d.now)
	}
	d.suspectMiss(k, p, e)
	if k.waiting == repeatedMisses-1 && d.now.Sub(k.waitingSince) <= repeatedWithin {
		d.track(k, e, forHeat) // so that mitigation has its name
	}
	if (k.tracked != 0 || int(k.waiting) >= p.thresholds.StampedeLoads) && !d.source.state.MissesSampled {
		d.watchPileUp(k, p, e)
	}
	return true
}

// unseenLoss works out how a key came to be absent when no event said so.
func (d *Detector) unseenLoss(k *keyState) loss {
	switch {
	case k.presence == unknown && !k.has(wasCached) && k.waiting == 0:
		return k.loss
	case d.captured && k.presence == unknown && k.writtenAt != 0:
		return deleted // no read has found it since a script had it
	case k.deadline > d.now.Add(time.Second) && k.seenAt < d.resumedAt:
		return neverSeen // this may be another recording, and of another cache
	case k.deadline > d.now.Add(time.Second):
		return evicted
	}
	return expired
}

// vanish records that a key is absent from now on.
func (d *Detector) vanish(k *keyState, p *pattern, how loss) {
	if k.presence == unknown && k.waiting > 0 && how != flushed {
		k.marks |= wasCached
	}
	if k.deadline != 0 && (how != expired || k.deadline > d.now) {
		if how == expired && !d.source.state.Sampled {
			p.deadlines.set(k.hash, d.now, k.ttl(), d.now)
		} else {
			p.deadlines.remove(k.hash, d.now)
		}
	}
	if how != expired {
		k.deadline = 0
	}
	k.presence, k.loss, k.waiting, k.waitingSince, k.readers = gone, how, 0, d.now, 0
}

// serverRemoved handles the notification of an expiry or an eviction.
func (d *Detector) serverRemoved(k *keyState, p *pattern, e *collector.Event) {
	how := expired
	if e.Op == collector.OpEvicted {
		how = evicted
		d.countLoss(&d.history.evictions, e)
	}
	if k.presence == missed && k.waiting > 0 && d.source.state.Sampled && !k.has(holdsNull) {
		p.habits.answered++ // it must have been filled since it missed
	}
	if !k.absent() || d.source.state.Sampled {
		d.vanish(k, p, how)
	}
	k.loss = how
	if !k.has(holdsNull) {
		k.marks |= wasCached
	}
}

func (d *Detector) countLoss(losses *series, e *collector.Event) {
	losses.Add(d.now, uint64(e.Weight))
	d.history.lastLoss, d.lastNode = d.now, d.batch.Node
}
