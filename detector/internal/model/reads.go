package model

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
	"github.com/drover/drover/detector/keyshape"
)

// MaxLoadTime is the longest that an origin load is believed to take.
const MaxLoadTime = 30 * time.Second

func (m *Model) read(k *Key, p *Pattern, e *collector.Event) {
	p.total.Reads += uint64(e.Weight)
	switch {
	case e.Outcome == collector.Miss:
		if !m.miss(k, p, e) {
			return
		}
	case e.Outcome == collector.Hit:
		if m.sight.replies && k.waiting > 0 && m.overtakesFill(k) {
			return
		}
		if k.presence != Present || k.marks&(wasCached|holdsNull) != wasCached || p.isMarker {
			m.firstHit(k, p, e)
		}
	case k.lapsed(m.Now):
		m.vanish(k, p, Expired)
	}
	if e.Op == collector.OpInspect {
		return // nobody loads from the origin on the strength of a TTL or TYPE
	}
	if k.waiting == 0 || k.presence != Present && m.Now.Sub(k.seenAt) > MaxLoadTime {
		if k.presence == Unknown && k.waiting > 0 {
			k.marks |= wasCached // no fill followed, so that read found the key
		}
		k.waiting, k.waitingSince, k.readers = 0, m.Now, 0
	}
	k.addReader(e)
	if p.mixed {
		if enough := uint32(p.Thresholds.StampedeLoads); k.waiting >= enough && k.waiting-e.Weight < enough {
			k.pattern = m.patterns.matchBusy(p, m.batch.Key(e)).ID.place()
		}
	}
}

// overtakesFill reports whether a captured hit may have come ahead of the fill that caused it, as
// Redis does not reply to clients in the order of their commands. The readers then go on waiting.
func (m *Model) overtakesFill(k *Key) bool {
	if k.presence == Missed {
		k.presence, k.writtenAt = Gone, m.Now
	}
	return k.presence == Gone && m.Now.Sub(k.writtenAt) < overtaking
}

// firstHit handles the hits that tell something new; most do not.
func (m *Model) firstHit(k *Key, p *Pattern, e *collector.Event) {
	if k.Absent() { // written unseen
		k.waiting, k.deadline = 0, 0
	}
	if k.presence != Present {
		k.setFate(fate.Held)
	}
	k.presence = Present
	if k.has(holdsNull) {
		k.marks |= markerUsed
	} else {
		k.marks |= wasCached
	}
	if p.isMarker {
		m.markers.hits.note(sighting{id: keyshape.ID(m.batch.Key(e)), at: m.Now, pattern: p.ID})
	}
}

// miss reports whether the read now waits for a fill.
func (m *Model) miss(k *Key, p *Pattern, e *collector.Event) bool {
	p.total.Misses += uint64(e.Weight)
	sampled := m.sight.Sampled
	if k.presence == Present && m.Now.Sub(k.writtenAt) < overtaking && (sampled || m.sight.replies || m.sight.Replica) {
		// It happened before the fill, or before the fill reached the replica.
		if r := m.runOf(k); r != nil {
			r.Misses += uint64(e.Weight)
			r.Unfilled += uint64(e.Weight)
		}
		return false
	}
	if sampled && k.missing() && k.has(wasCached) && m.Now.Sub(k.seenAt) > max(time.Second, p.FillTimeout()) && !m.lapsedUnfilled(k, p) {
		k.waiting = 0 // it was filled and removed again, both unseen
		k.setLoss(Deleted)
		k.setFate(fate.Lost)
	}
	if k.presence == Unknown && !sampled && (m.sight.Live || m.sight.replies) {
		k.waiting = 0 // its reads so far came without an outcome, and may have missed as well
	}
	if !k.Absent() {
		how := m.unseenLoss(k)
		if sampled && how != NeverSeen && how != RolledOver {
			how = Deleted // an expiry or an eviction would have been reported
		}
		if how == Evicted {
			m.countLoss(&m.History.Vanished, e)
		}
		m.settleMiss(k)
		m.vanish(k, p, how)
	}
	k.presence = Missed
	if e.Op == collector.OpInspect {
		return false
	}
	if sampled && k.waiting == 0 {
		m.presumeFill(k, p, e)
	}
	if sampled && k.mayNotExist() && !p.isMarker {
		m.missNotified(k, p, e)
	}
	if !p.isMarker {
		m.tellLog(k, p, e, m.Now)
	}
	m.holdMiss(k, p, e)
	if k.Loss().expired() && k.has(wasCached) && k.HoldsData() {
		m.countLapsedMiss(k, p, e)
	}
	if k.tracked != 0 && !sampled && e.Conn != 0 {
		m.tracked.at(k).noteMisser(e, m.hostOf(e), m.Now)
	}
	if k.waiting == repeatedMisses-1 && m.Now.Sub(k.waitingSince) <= repeatedWithin {
		m.track(k, e, forHeat) // so that mitigation has its name
	}
	if (k.tracked != 0 || int(k.waiting) >= p.Thresholds.StampedeLoads) && !m.sight.MissesSampled {
		m.joinWait(k, p, e)
	}
	return true
}

// countLapsedMiss counts the miss of a key that was cached, and has expired.
func (m *Model) countLapsedMiss(k *Key, p *Pattern, e *collector.Event) {
	r, n := &p.Reloads, uint64(e.Weight)
	if r.Misses.add(m.Now, n); k.waiting == 0 {
		r.Missed.add(m.Now, n)
	} else if m.Now.Sub(k.waitingSince) > p.FillTimeout() {
		r.Unanswered.add(m.Now, n)
		r.LastUnanswered = m.Now
	}
}

// lapsedUnfilled reports whether a key has expired with many others, of which windows have lately shown no fill.
func (m *Model) lapsedUnfilled(k *Key, p *Pattern) bool {
	return k.Loss() == Expired && m.Now.Sub(p.sample.lastFill) > NoAnswer &&
		2*p.Reloads.Misses.Sum(m.Now.Add(-NoAnswer), m.Now) >= uint64(p.Thresholds.WaveKeys)
}
