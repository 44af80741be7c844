package detector

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	maxSuspects = 1 << 15
	// leastPatience is how long every suspect waits before it is judged.
	leastPatience = 750 * time.Millisecond
)

// suspect is a lookup that may have been for an id that does not exist: a miss, until it is filled,
// or a fill with a null marker, unless real data replaces it.
type suspect struct {
	key      *keyState
	hash, id uint64
	// whole is the hash of the key, if the lookup was of a field that is an entry of its own.
	whole uint64
	// literal is id as the database's log would hash it.
	literal  uint64
	pattern  *pattern
	at       instant
	host     string
	weight   uint32
	nullFill bool
	// plain is true for a null marker that could also be an ordinary value.
	plain bool
	// sampled is true when its fill would most likely go unseen.
	sampled bool
}

// suspectQueue holds the suspects, oldest first. As it fills it takes an ever smaller sample, with
// weights to match.
type suspectQueue struct {
	waiting []suspect
	skipped uint32
}

func (q *suspectQueue) len() int { return len(q.waiting) }

// sample returns the weight to give to the next suspect, or 0 to leave it out.
func (q *suspectQueue) sample() uint32 {
	const levels = 12
	level := max(q.len()-maxSuspects/4, 0) * levels / (maxSuspects * 3 / 4)
	if q.skipped++; q.skipped < 1<<level || q.len() == maxSuspects {
		return 0
	}
	weight := q.skipped
	q.skipped = 0
	return weight
}

func (d *Detector) suspectMiss(k *keyState, p *pattern, e *collector.Event) {
	if p.isMarker && p.habits.hitsUnseen {
		d.noteMarkerMiss(d.batch.Key(e), p)
	}
	if p.isMarker || p == d.patterns.overflow {
		return
	}
	if k.has(holdsNull) && k.has(markerUsed) {
		return // the marker did its job, and is due to be renewed
	}
	if k.hash != e.Hash && p.optional.has(e.Part) {
		return
	}
	d.suspect(k, p, e, false)
}

func (d *Detector) suspectNullFill(k *keyState, p *pattern, e *collector.Event) {
	renewal := k.has(holdsNull) && k.absent() && (k.has(markerUsed) || e.Outcome == collector.Unknown && k.loss == expired && k.heat > 1)
	if !renewal && !p.habits.marksOthers() && p != d.patterns.overflow {
		d.suspect(k, p, e, true)
	}
}

func (d *Detector) suspect(k *keyState, p *pattern, e *collector.Event, nullFill bool) {
	weight := d.suspects.sample()
	if weight == 0 {
		return
	}
	s := suspect{
		key: k, hash: k.hash, pattern: p, at: d.now, host: d.hostOf(e),
		weight: weight * e.Weight, nullFill: nullFill, plain: e.Size == 0, sampled: d.source.state.Sampled,
	}
	if k.hash != e.Hash {
		s.whole = e.Hash
	}
	if !nullFill && (p.habits.proven || p.habits.allHit || p.habits.hitsUnseen || d.log.present) {
		s.id = keyshape.ID(d.batch.Key(e))
		d.markers.noteMiss(s.id, p, d.now)
		if s.literal = s.id; d.log.idSpace != 0 {
			var ids [keyshape.MaxIDs]uint64
			d.literalIDs(ids[:0], e)
			s.literal = ids[0]
		}
	}
	k.marks |= suspected
	d.suspects.waiting = append(d.suspects.waiting, s)
}

// settleSuspects judges the suspects that have waited long enough.
func (d *Detector) settleSuspects() {
	all, kept := d.suspects.waiting, 0
	for i := range all {
		s := &all[i]
		ripe := d.ending || d.now.Sub(s.at) >= leastPatience
		if !ripe || !d.settle(s) && !d.ending {
			all[kept] = *s
			kept++
		}
	}
	d.suspects.waiting = all[:kept]
}

// settle judges one suspect, or reports that it is too early to.
func (d *Detector) settle(s *suspect) (done bool) {
	k, p := s.key, s.pattern
	if k.hash != s.hash || k == &d.keys.scratch {
		d.dropped.Keys++
		return true
	}
	patience := p.patience()
	if d.ending && p.loadTimes.n > 0 {
		patience = p.loadTimes.slow
	}
	switch {
	case s.nullFill:
		if k.has(holdsNull) && (!s.plain || p.isCache()) {
			d.countAbsent(s)
		}
	case k.writtenAt >= s.at || k.presence == present:
		// One write answers all the misses that wait for it, but is only one piece of evidence.
		if !k.has(holdsNull) && k.has(suspected) && k.loadTime != 0 && !s.sampled {
			p.habits.answered += uint64(s.weight)
		}
	case d.now.Sub(s.at) < patience:
		return false
	case k.has(wasCached):
		// It exists, or did a moment ago: the origin is slow or down.
	case s.whole != 0 && d.hashes.mayHaveFilled(s):
	case d.log.present && d.awaitsLog(s):
		return false
	case d.log.present && d.clearedByLog(s):
	case s.sampled && !p.link.provesLoads():
		if !d.settleSampled(s) {
			return false
		}
	case !d.markers.covers(s) && !d.excusedByGaps(s):
		p.habits.unanswered += uint64(s.weight)
		k.marks |= bookedAbsent
		d.countAbsent(s)
	}
	k.marks &^= suspected
	return true
}

func (d *Detector) forgetSuspects() { d.suspects.waiting = d.suspects.waiting[:0] }
