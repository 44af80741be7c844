package model

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	maxPending = 1 << 15
	// Every lookup waits for leastFillTimeout before it is settled, as even a quick origin has slow moments.
	leastFillTimeout = 750 * time.Millisecond
)

// Lookup may have been for an id that does not exist. It is a miss, until that is filled,
// or a fill with a null marker, unless real data replaces it.
type Lookup struct {
	key      *Key
	Hash, id uint64
	// whole is the hash of the key, if the lookup was of a field that is an entry of its own.
	whole uint64
	// Literal is its id as the database's log would hash it.
	Literal uint64
	// Number is that in its key, if there is one and the pattern's clients are followed.
	Number   uint64
	Pattern  *Pattern
	At       Time
	Host     string
	Weight   uint32
	NullFill bool
	// plain is true for a null marker that could also be an ordinary value.
	plain bool
	// sampled is true when its fill would most likely go unseen.
	sampled bool
}

// Sampled reports whether it is from a sampled server, so that it only stands for some that found nothing.
func (l *Lookup) Sampled() bool { return l.sampled }

// NameOf returns the key of a lookup, if that is busy enough to have its name kept.
func (m *Model) NameOf(l *Lookup) (name string, known bool) {
	if l.key.tracked == 0 {
		return "", false
	}
	return m.tracked.at(l.key).Name, true
}

// pendingMisses holds the lookups that wait for a fill, oldest first. As it fills it takes an ever smaller
// sample, with weights to match.
type pendingMisses struct {
	misses  []Lookup
	skipped uint32
}

func (q *pendingMisses) forget() { q.misses = q.misses[:0] }

// nextWeight returns the weight to give to the next lookup, or 0 to leave it out.
func (q *pendingMisses) nextWeight() uint32 {
	// Beyond whole, the share that is kept halves so many times on the way to a full queue.
	const whole, halvings = maxPending / 4, 12
	level := max(len(q.misses)-whole, 0) * halvings / (maxPending - whole)
	if q.skipped++; q.skipped < 1<<level || len(q.misses) == maxPending {
		return 0
	}
	weight := q.skipped
	q.skipped = 0
	return weight
}

func (m *Model) holdMiss(k *Key, p *Pattern, e *collector.Event) {
	if p.isMarker && p.usage.hitsUnseen {
		m.noteMarkerMiss(m.batch.Key(e), p)
	}
	switch {
	case p.isMarker || p == m.patterns.overflow:
	case k.has(holdsNull) && k.has(markerUsed): // the marker did its job, and is due to be renewed
	case k.hash != e.Hash && p.optional.has(e.Part):
	default:
		m.hold(k, p, e, false)
	}
}

func (m *Model) holdNullFill(k *Key, p *Pattern, e *collector.Event) {
	renewal := k.has(holdsNull) && k.Absent() && (k.has(markerUsed) || e.Outcome == collector.Unknown && k.Loss().expired() && k.heat > 1)
	if !renewal && !p.usage.marksOthers() && p != m.patterns.overflow {
		m.hold(k, p, e, true)
	}
}

func (m *Model) hold(k *Key, p *Pattern, e *collector.Event, nullFill bool) {
	weight := m.pending.nextWeight()
	if weight == 0 {
		return
	}
	l := Lookup{
		key: k, Hash: k.hash, Pattern: p, At: m.Now, Host: m.hostOf(e),
		Weight: weight * e.Weight, NullFill: nullFill, plain: e.Size == 0, sampled: m.sight.Sampled,
	}
	if k.hash != e.Hash {
		l.whole = e.Hash
	} else if !l.sampled && (p.followedUntil >= m.Now || m.Now.Sub(p.firstSeen) < followFor) {
		l.Number = numberIn(m.batch.Key(e))
	}
	if u := &p.usage; !nullFill && (u.proven || u.allHit || u.hitsUnseen || m.log.OriginLog != nil) {
		l.id = keyshape.ID(m.batch.Key(e))
		m.markers.misses.note(sighting{id: l.id, at: m.Now, pattern: p.ID})
		if m.log.OriginLog != nil {
			l.Literal = m.log.Literal(p, m.literalIDs(m.log.ids[:0], e))
		}
	}
	k.marks |= missPending
	m.pending.misses = append(m.pending.misses, l)
}

// resolveMisses settles the lookups that have waited long enough.
func (m *Model) resolveMisses() {
	all, kept := m.pending.misses, 0
	for i := range all {
		l := &all[i]
		ripe := m.Ending || m.Now.Sub(l.At) >= leastFillTimeout
		if !ripe || !m.resolve(l) && !m.Ending {
			all[kept] = *l
			kept++
		}
	}
	m.pending.misses = all[:kept]
}

// resolve settles one lookup, or reports that it is too early to.
func (m *Model) resolve(l *Lookup) (done bool) {
	k, p, log := l.key, l.Pattern, m.log.OriginLog
	if k.hash != l.Hash || k == &m.keys.scratch {
		m.dropped.Keys++
		return true
	}
	timeout := p.FillTimeout()
	if m.Ending && p.loadTimes.n > 0 {
		timeout = p.loadTimes.slow
	}
	switch {
	case l.NullFill:
		if k.has(holdsNull) && (!l.plain || p.IsCache()) {
			m.countAbsent(l)
		}
	case k.writtenAt >= l.At || k.presence == Present:
		// One write answers all the misses that wait for it, but is only one piece of evidence.
		if !k.has(holdsNull) && k.has(missPending) && k.loadTime != 0 && !l.sampled {
			p.usage.answered += uint64(l.Weight)
		}
	case m.Now.Sub(l.At) < timeout:
		return false
	case k.has(wasCached):
		// It exists, or did a moment ago: the origin is slow or down.
	case l.whole != 0 && m.fields.mayHaveFilled(l):
	case log != nil && log.Awaits(l):
		return false
	case log != nil && log.Clears(l):
	case l.sampled && !m.LogProvesLoads(p):
		if !m.resolveSampled(l) {
			return false
		}
	case !m.markers.covers(l) && !m.excusedByGaps(l):
		p.usage.unanswered += uint64(l.Weight)
		k.marks |= bookedAbsent
		m.countAbsent(l)
	}
	k.marks &^= missPending
	return true
}
