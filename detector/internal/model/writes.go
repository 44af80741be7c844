package model

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

const (
	// sameWrite is the span within which several commands store one value.
	sameWrite = 100 * time.Millisecond
	// otherConnectionWait is how long after a read a write on another connection can be its fill, as with a pool.
	otherConnectionWait = MaxLoadTime / 3
	// A rewrite in the first tenth of a TTL is part of the same load, and no refresh.
	refreshShare = 10
	// fewReaders is the most reads for which the wait since the first says how long a load takes, if no miss was seen.
	fewReaders = 2
)

// write handles a command that could be a fill: the storing of what an origin load returned.
func (m *Model) write(k *Key, p *Pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	m.expireIfUnseen(k, p)
	unstored := changedNothing(e)
	refused := unstored || e.Flags&collector.IfAbsent != 0 && k.presence == Present && e.Outcome != collector.Miss ||
		e.Flags&collector.IfPresent != 0 && e.Op == collector.OpSet && k.Absent() && e.Outcome != collector.Hit

	isLock, fills := m.takesLock(k, p, e), p.total.Fills
	isWhole := e.Op != collector.OpAdd || !m.continuesValue(k, e)
	switch {
	case isLock:
		p.usage.lockWrites++
		m.noteLock(p, e)
		k.unfilled = 0
	case m.continuesRun(k, p, e):
	case !isWhole:
	case k.unfilled > 0 && !k.missing() && m.Now.Sub(k.writtenAt) < p.fillGap():
		k.unfilled -= uint8(min(e.Weight, uint32(k.unfilled)))
		m.countFill(k, p, e, false, m.timeDuplicate(k, e, k.loadTime.duration()))
	default:
		m.firstWrite(k, p, e)
	}
	if k.presence == Present && p.total.Fills == fills && isWhole && !isLock {
		p.Losses.Rewrites.add(m.Now, uint64(e.Weight))
	}
	if e.Class != collector.ClassData || p.usage.tinyWrites > 0 || e.Size <= maxMarkerSize {
		m.noteTinyWrite(p, e)
	}
	if !refused {
		m.store(k, p, e)
	} else if unstored {
		m.leaveUnstored(k, p, e, isLock)
	}
	if isLock && !refused {
		k.marks = k.marks&^wasLoaded | holdsFlag
	}
}

// continuesValue reports whether e adds to a value that was begun a moment ago.
func (m *Model) continuesValue(k *Key, e *collector.Event) bool {
	return k.presence == Present && uint8(e.Part) != k.part && m.Now.Sub(k.writtenAt) < sameWrite
}

// firstWrite classifies a write that is not part of a run of fills already under way.
func (m *Model) firstWrite(k *Key, p *Pattern, e *collector.Event) {
	k.unfilled, k.part = 0, uint8(e.Part)
	if k.waiting == 0 && m.replacesDiscarded(k, p, e) {
		k.waiting = e.Weight
	}
	if k.waiting == 0 {
		m.History.OtherWrites.add(m.Now, uint64(e.Size/SizeUnit))
		if e.Class == collector.ClassData && e.TTL > 0 {
			p.usage.preloads++
		}
		if k.presence == Present {
			p.usage.overwrites++
		}
		return
	}
	wasRead := k.readers.has(e.Conn) && m.Now.Sub(k.seenAt) < MaxLoadTime
	switch {
	case k.presence == Present && e.Class == collector.ClassNull && k.has(holdsNull) && wasRead:
		m.tellLog(k, p, e, k.seenAt)
		m.countFill(k, p, e, false, 0) // the application stores its marker, but does not honour it
		return
	case k.presence == Present:
		if !wasRead || !m.presumeEvicted(k, p, e) {
			p.usage.rewrites++
		}
		if wasRead && m.Now.Sub(k.writtenAt) > time.Second {
			p.Losses.addStale(e, m.Now)
		}
		if k.tracked != 0 && k.deadline != 0 && m.Now.Sub(k.writtenAt) > k.TTL()/refreshShare {
			m.tracked.at(k).Refreshes++
		}
	case p.ReadModifyWrite() && !k.wantedByMany(p):
		return
	case k.Absent() || wasRead || m.Now.Sub(k.seenAt) < otherConnectionWait && !p.OftenRewritten():
		m.firstFill(k, p, e)
	}
	if int(k.waiting) >= p.Thresholds.StampedeLoads {
		m.beginSeenRun(k, p, e)
	}
}

// replacesDiscarded reports whether a write is from a reader that deleted what it found a load time ago, and is no job.
func (m *Model) replacesDiscarded(k *Key, p *Pattern, e *collector.Event) bool {
	took := m.Now.Sub(k.waitingSince)
	if k.presence != Gone || !k.readers.has(e.Conn) || took < together || took > otherConnectionWait || !p.IsCache() && !p.SeemsCache() {
		return false
	}
	p.Losses.noteRewriter(e.Conn)
	return !p.Losses.RewrittenByOne()
}

// firstFill handles the write that ends a key's absence.
func (m *Model) firstFill(k *Key, p *Pattern, e *collector.Event) {
	waited, missedAt := m.Now.Sub(k.waitingSince), k.seenAt
	if k.Absent() || !m.sight.Misses && waited <= p.FillTimeout() && int(k.waiting) < p.Thresholds.StampedeLoads {
		k.unfilled = uint8(min(k.waiting-min(e.Weight, k.waiting), math.MaxUint8))
	}
	if k.Absent() {
		missedAt = k.waitingSince
	} else if k.has(wasCached) || k.waiting > 1 && waited > p.FillTimeout() && k.Loss() != RolledOver {
		k.setLoss(Vanished) // with no word of the miss, all that is known is that earlier reads led to no fill
		p.Losses.noteRewriter(e.Conn)
	}
	if k.tracked != 0 {
		t := m.tracked.at(k)
		if m.beginFills(t); k.Loss() == Deleted {
			t.Refreshes++
		} else {
			t.Refreshes = 0
		}
	}
	m.tellLog(k, p, e, missedAt)
	var took time.Duration
	if e.Class != collector.ClassNull {
		// Where misses are reported, a read with no outcome has most likely hit, and the write is no answer to it.
		mayHaveMissed := !m.sight.Misses && (k.waiting == 1 || k.waiting <= fewReaders && waited <= p.FillTimeout())
		if (k.Absent() || mayHaveMissed) && waited <= MaxLoadTime {
			// A miss long ago may have led to no load at all. One such wait would pass for a slow origin, and hold up every verdict.
			if latest := m.Now.Sub(k.seenAt); k.waiting <= fewReaders && waited > p.FillTimeout() && latest <= max(2*p.loadTimes.slow, sameLookup) {
				waited = latest
			}
			p.loadTimes.add(waited)
			k.loadTime, took = coarsen(waited), max(waited, time.Nanosecond)
		}
		if _, locked := m.lockOn(k, p, e); locked {
			k.marks |= singleFlight
		}
		p.Reloads.Sizes.add(float64(e.Size))
		p.usage.filled(e.Class, k.has(bookedAbsent))
		if p.usage.hitsUnseen = m.sight.hidesHits; k.Loss().due() {
			p.usage.reloads++
		}
	} else if k.waiting == 1 && waited <= p.FillTimeout() {
		took = waited
	}
	m.countFill(k, p, e, true, took)
	if k.marks &^= bookedAbsent; e.Class == collector.ClassData {
		k.marks |= wasCached | wasLoaded
	}
}

// store records the value that a write left.
func (m *Model) store(k *Key, p *Pattern, e *collector.Event) {
	k.marks &^= holdsNull | holdsFlag | markerUsed
	switch {
	case e.Class == collector.ClassNull:
		k.marks = k.marks&^(wasCached|wasLoaded) | holdsNull
	case e.Class == collector.ClassFlag:
		k.marks = k.marks&^wasLoaded | holdsFlag
	case e.TTL > 0 && e.Size > maxTokenSize:
		k.marks |= wasLoaded
	}
	keepsTTL := e.Op == collector.OpAdd || e.Flags&collector.KeepTTL != 0
	if e.TTL > 0 || !keepsTTL || k.Absent() {
		k.setTTL(e.TTL)
		m.setDeadline(k, p, e.TTL)
	}
	if k.markWritten(m.Now); !keepsTTL && e.TTL == 0 && e.Flags&collector.Notified == 0 {
		k.setFate(fate.Kept)
	}
}

// storeOwn records a value that drover's own mitigation has stored.
func (m *Model) storeOwn(k *Key, p *Pattern, e *collector.Event) {
	if e.Op != collector.OpSet || e.Flags&collector.IfAbsent != 0 && k.presence == Present {
		return
	}
	if k.presence == Missed && k.has(bookedAbsent) {
		e.Class = collector.ClassNull // the rule's marker, whatever it looks like
	}
	m.store(k, p, e)
}

// update handles the writes that no cache makes, such as those of counters and queues.
func (m *Model) update(k *Key, p *Pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	p.usage.updates += uint64(e.Weight)
	if k.Absent() {
		k.deadline = 0
	}
	k.marks &^= holdsNull | wasLoaded
	k.presence, k.writtenAt, k.waiting, k.unfilled = Present, m.Now, 0, 0
	k.setFate(fate.Held)
}

func (m *Model) setTTL(k *Key, p *Pattern, e *collector.Event) {
	due, hasTTL := m.Now.Add(e.TTL), k.deadline != 0
	switch {
	case e.Flags&collector.IfAbsent != 0 && hasTTL,
		e.Flags&(collector.IfPresent|collector.IfLonger) != 0 && !hasTTL,
		e.Flags&collector.IfLonger != 0 && due <= k.deadline,
		e.Flags&collector.IfShorter != 0 && hasTTL && due >= k.deadline:
		return
	case m.Now.Sub(k.writtenAt) < sameWrite:
		k.setTTL(e.TTL)
	default:
		p.usage.slides += uint64(e.Weight)
	}
	if k.tracked != 0 {
		m.tracked.at(k).retimedAt = m.Now
		m.closeValue(k, p, e)
	}
	m.setDeadline(k, p, e.TTL)
}

func (m *Model) setDeadline(k *Key, p *Pattern, ttl time.Duration) {
	if ttl == 0 {
		if k.deadline != 0 || p.Deadlines.recalled {
			p.Deadlines.remove(k.hash, m.Now)
		}
		k.deadline = 0
		return
	}
	k.deadline = m.Now.Add(ttl)
	p.noteTTL(ttl)
	if !k.has(holdsNull) && !m.sight.Sampled {
		p.Deadlines.set(k.hash, k.deadline, ttl, m.Now)
	}
}

// wantedByMany reports whether a key that held data has been seen to miss for many readers in a row. No counter or session does
// that, so it is a cache entry whatever the other keys of its pattern are.
func (k *Key) wantedByMany(p *Pattern) bool {
	return k.presence == Missed && k.has(wasLoaded) && int(k.waiting) >= p.Thresholds.StampedeLoads && p.usage.stated != UseOther
}
