package detector

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// A lock's token is short, and is claimed sooner after a miss than an origin could answer.
	maxTokenSize  = 64
	maxClaimDelay = 10 * time.Millisecond
	// sameWrite is the span within which several commands store one value.
	sameWrite = 100 * time.Millisecond
)

// write handles a command that could be a fill: the storing of what an origin load returned.
func (d *Detector) write(k *keyState, p *pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	if k.deadline != 0 && d.now >= k.deadline && !k.absent() && k.seenAt < k.deadline {
		d.vanish(k, p, expired)
	}
	unstored := e.Flags&(collector.Refused|collector.Failed) != 0
	refused := unstored || e.Flags&collector.IfAbsent != 0 && k.presence == present && e.Outcome != collector.Miss ||
		e.Flags&collector.IfPresent != 0 && e.Op == collector.OpSet && k.absent() && e.Outcome != collector.Hit

	claim := d.isClaim(k, e)
	switch {
	case claim:
		p.habits.claims++
		d.noteLock(p, e)
		k.owed = 0
	case d.continuesBurst(k, p, e):
	case e.Op == collector.OpAdd && d.continuesValue(k, e):
	case k.owed > 0 && !k.missing() && d.now.Sub(k.writtenAt) < p.fillGap():
		k.owed -= uint8(min(e.Weight, uint32(k.owed)))
		d.countFill(k, p, e)
	default:
		d.firstWrite(k, p, e)
	}
	if e.Class != collector.ClassData || p.habits.tinyWrites > 0 || e.Size <= maxMarkerSize {
		d.noteTinyWrite(p, e)
	}
	if !refused {
		d.store(k, p, e)
	} else if unstored {
		d.leaveUnstored(k, p, e, claim)
	}
	if claim && !refused {
		k.marks = k.marks&^wasLoaded | holdsFlag
	}
}

// isClaim reports whether a write takes a lock rather than stores a value.
func (d *Detector) isClaim(k *keyState, e *collector.Event) bool {
	// A notification does not say whether a script was at work, but that is how queues make the hash of a job.
	maybeScripted := e.Flags&collector.Scripted != 0 || e.Flags&collector.Notified != 0 && e.Op == collector.OpAdd
	if maybeScripted && k.presence != present && k.waiting > 0 && d.now.Sub(k.waitingSince) < time.Millisecond {
		return true // the script checked and then wrote, with no origin in between
	}
	if e.Flags&collector.Notified != 0 {
		return e.Op == collector.OpSet && d.namesALock(e)
	}
	if e.Flags&collector.IfAbsent == 0 || e.Op != collector.OpSet || e.Size > maxTokenSize {
		return false
	}
	switch {
	case e.Flags&collector.ReturnsOld != 0, k.has(holdsFlag):
		return true
	case e.Class == collector.ClassNull && e.Size > 0:
		return false
	case k.owed > 0 || d.burstOf(k) != nil:
		return false
	case k.presence == present || k.waiting == 0:
		return true
	}
	return d.now.Sub(k.waitingSince) < maxClaimDelay
}

// continuesValue reports whether e adds to a value that was begun a moment ago.
func (d *Detector) continuesValue(k *keyState, e *collector.Event) bool {
	return k.presence == present && uint8(e.Part) != k.part && d.now.Sub(k.writtenAt) < sameWrite
}

// firstWrite judges a write that is not part of a run of fills already under way.
func (d *Detector) firstWrite(k *keyState, p *pattern, e *collector.Event) {
	k.owed, k.part = 0, uint8(e.Part)
	if k.waiting == 0 {
		d.history.otherWrites.Add(d.now, uint64(e.Size/sizeUnit))
		if e.Class == collector.ClassData && e.TTL > 0 {
			p.habits.preloads++
		}
		if k.presence == present {
			p.habits.overwrites++
		}
		return
	}
	wasRead := k.readers&readerBit(e.Conn) != 0 && d.now.Sub(k.seenAt) < maxLoadTime
	switch {
	case k.presence == present && e.Class == collector.ClassNull && k.has(holdsNull) && wasRead:
		if d.log.present {
			d.indexMiss(k, p, e, k.seenAt)
		}
		d.countFill(k, p, e) // the application stores its marker, but does not honour it
		return
	case k.presence == present:
		if !wasRead || !d.presumeEvicted(k, p, e) {
			p.habits.rewrites++
		}
		if k.tracked != 0 && k.deadline != 0 && d.now.Sub(k.writtenAt) > k.ttl()/10 {
			d.tracked.at(k).refreshes++
		}
	case p.habits.readModifyWrite():
		return
	case k.absent() || wasRead || d.now.Sub(k.seenAt) < maxLoadTime/3 && !p.habits.oftenRewritten():
		d.firstFill(k, p, e) // a pool may store on another connection than it read on
	}
	if int(k.waiting) >= p.thresholds.StampedeLoads {
		d.startBurst(k, p, e)
	}
}

// firstFill handles the write that ends a key's absence.
func (d *Detector) firstFill(k *keyState, p *pattern, e *collector.Event) {
	waited := d.now.Sub(k.waitingSince)
	if k.absent() {
		k.owed = uint8(min(k.waiting-min(e.Weight, k.waiting), math.MaxUint8))
	} else if k.has(wasCached) || k.waiting > 1 && waited > p.patience() && k.loss != rolledOver {
		k.loss = expired // with no word of the miss, all that is known is that earlier reads led to no fill
	}
	if k.tracked != 0 {
		if t := d.tracked.at(k); k.loss == deleted {
			t.refreshes++
		} else {
			t.refreshes = 0
		}
	}
	if d.log.present {
		missedAt := k.waitingSince
		if !k.absent() {
			missedAt = k.seenAt
		}
		d.indexMiss(k, p, e, missedAt)
	}
	if e.Class != collector.ClassNull {
		if (k.absent() || k.waiting <= 2) && waited <= maxLoadTime {
			p.loadTimes.add(waited)
			k.loadTime = coarsen(waited)
		}
		if _, locked := d.lockOn(k, p, e); locked {
			k.marks |= singleFlight
		}
		p.wave.sizes.add(float64(e.Size))
		p.habits.filled(e.Class, k.has(bookedAbsent))
		p.habits.hitsUnseen = d.source.hidesHits()
		p.history.firstFills.Add(d.now, uint64(e.Weight))
		d.history.firstFills.Add(d.now, uint64(e.Weight))
		if k.loss.due() {
			p.habits.reloads++
			p.wave.noteReload(k, e, d.now)
		} else if k.loss.inBulk() {
			d.history.reloads.Add(d.now, uint64(e.Weight))
		}
	}
	d.countFill(k, p, e)
	if k.marks &^= bookedAbsent; e.Class == collector.ClassData {
		k.marks |= wasCached | wasLoaded
	}
}

// countFill books one origin load.
func (d *Detector) countFill(k *keyState, p *pattern, e *collector.Event) {
	p.total.Fills += uint64(e.Weight)
	p.total.OriginLoads += uint64(e.Weight)
	d.history.lastFill = d.now
	switch {
	case e.Class == collector.ClassNull:
		d.suspectNullFill(k, p, e)
	case k.loss.due():
		p.wave.loads.Add(d.now, uint64(e.Weight))
	case k.loss.inBulk():
		d.history.reloadFills.Add(d.now, uint64(e.Weight))
	}
}

// store records the value that a write left.
func (d *Detector) store(k *keyState, p *pattern, e *collector.Event) {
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
	if e.TTL > 0 || !keepsTTL || k.absent() {
		k.setTTL(e.TTL)
		d.setDeadline(k, p, e.TTL)
	}
	k.presence, k.writtenAt, k.waiting, k.readers = present, d.now, 0, 0
}

// update handles the writes that no cache makes, such as those of counters and queues.
func (d *Detector) update(k *keyState, p *pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	p.habits.updates += uint64(e.Weight)
	if k.absent() {
		k.deadline = 0
	}
	k.marks &^= holdsNull | wasLoaded
	k.presence, k.writtenAt, k.waiting, k.owed = present, d.now, 0, 0
}

func (d *Detector) setTTL(k *keyState, p *pattern, e *collector.Event) {
	due, hasTTL := d.now.Add(e.TTL), k.deadline != 0
	switch {
	case k.absent(),
		e.Flags&collector.IfAbsent != 0 && hasTTL,
		e.Flags&(collector.IfPresent|collector.IfLonger) != 0 && !hasTTL,
		e.Flags&collector.IfLonger != 0 && due <= k.deadline,
		e.Flags&collector.IfShorter != 0 && hasTTL && due >= k.deadline:
		return
	case d.now.Sub(k.writtenAt) < sameWrite:
		k.setTTL(e.TTL)
	default:
		p.habits.slides += uint64(e.Weight)
	}
	if k.tracked != 0 {
		d.tracked.at(k).retimedAt = d.now
		d.closeValue(k, p, e)
	}
	d.setDeadline(k, p, e.TTL)
}

func (d *Detector) setDeadline(k *keyState, p *pattern, ttl time.Duration) {
	if ttl == 0 {
		if k.deadline != 0 {
			p.deadlines.remove(k.hash, d.now)
		}
		k.deadline = 0
		return
	}
	k.deadline = d.now.Add(ttl)
	p.noteTTL(ttl)
	if !k.has(holdsNull) && !d.source.state.Sampled {
		p.deadlines.set(k.hash, k.deadline, ttl, d.now)
	}
}

func (d *Detector) remove(k *keyState, p *pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	// Libraries that keep the expiry inside the value delete a key that they find too old, and
	// then load it.
	readFirst := k.readers&readerBit(e.Conn) != 0 || k.absent()
	tooOld := k.ttlMillis > 0 && d.now.Sub(k.writtenAt) > k.ttl()-max(k.ttl()/100, min(k.ttl()/10, sameWrite))
	switch {
	case k.absent() && (!tooOld || k.loss != expired):
		return
	case !tooOld || !readFirst:
		d.vanish(k, p, deleted)
		return
	case !k.absent():
		d.vanish(k, p, expired)
	}
	if k.waiting == 0 {
		k.waitingSince = d.now
	}
	k.waiting += e.Weight
	k.readers |= readerBit(e.Conn)
}
