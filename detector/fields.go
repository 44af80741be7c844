package detector

import (
	"math/bits"
	"slices"

	"github.com/drover/drover/collector"
)

// A reply says that a field is absent, and not whether its hash is. A hash is taken for one cached
// object, so that a miss of a field is a miss of the key, until its fields are seen to be loaded one
// by one. From then on each field is judged as a key of its own.

const hashSlots = 1 << 15 // 1 MiB

// hashState is what is known of a key whose fields are read.
type hashState struct {
	key uint64
	// lostAt is when the key, or some field of it, was last lost, and loss is how.
	lostAt instant
	// otherWriteAt is the time of the last write that may have stored any field.
	otherWriteAt instant
	// filled is the Part that was last stored after a miss of just that Part.
	filled  uint16
	loss    loss
	byField bool
}

// hashTable holds the state of recent hashes. A newcomer takes the place of an older one.
type hashTable struct{ slots *[hashSlots]hashState }

func (t *hashTable) find(key uint64) *hashState {
	if t.slots == nil || t.slots[key%hashSlots].key != key {
		return nil
	}
	return &t.slots[key%hashSlots]
}

func (t *hashTable) admit(key uint64) *hashState {
	if t.slots == nil {
		t.slots = new([hashSlots]hashState)
	}
	h := &t.slots[key%hashSlots]
	if h.key != key {
		*h = hashState{key: key}
	}
	return h
}

func (t *hashTable) byField(key uint64) bool {
	h := t.find(key)
	return h != nil && h.byField
}

func (t *hashTable) noteLoss(key uint64, how loss, now instant) {
	if h := t.find(key); h != nil {
		h.lostAt, h.loss = now, how
	}
}

func (t *hashTable) noteOtherWrite(key uint64, now instant) {
	if h := t.find(key); h != nil {
		h.otherWriteAt = now
	}
}

// mayHaveFilled reports whether a write under another Part may have answered a field's miss.
func (t *hashTable) mayHaveFilled(s *suspect) bool {
	h := t.find(s.whole)
	return h == nil || h.otherWriteAt >= s.at
}

// optionalFields holds the latest Parts that a pattern's keys have been seen to exist without.
type optionalFields struct {
	parts [8]uint16
	next  uint8
}

func (o *optionalFields) has(part uint16) bool { return slices.Contains(o.parts[:], part) }

func (o *optionalFields) add(part uint16) {
	if !o.has(part) {
		o.parts[int(o.next)%len(o.parts)] = part
		o.next++
	}
}

// fieldOf returns the state of the fields that e names. It never takes the place of k, their key.
func (d *Detector) fieldOf(k *keyState, p *pattern, e *collector.Event) *keyState {
	hi, lo := bits.Mul64(e.Hash^uint64(e.Part), 0x9e3779b97f4a7c15)
	hash := hi ^ lo
	if d.keys.pairOf(hash)>>1 == d.keys.pairOf(e.Hash)>>1 {
		hash ^= 2 << pairShift
	}
	f := d.keys.find(hash)
	if f == nil {
		kept := d.keys.scratch
		if f = d.admit(hash); f == k { // neither found room
			*k, f = kept, &keyState{hash: hash}
		}
	}
	f.pattern = p.id.place()
	return f
}

// followKey notes that a hash is gone as a whole, for its fields to learn when they are next seen.
func (d *Detector) followKey(h *hashState, k *keyState, p *pattern) {
	if k.deadline != 0 && d.now >= k.deadline && !k.absent() && k.seenAt < k.deadline {
		d.vanish(k, p, expired)
	}
	if k.presence == gone {
		h.lostAt, h.loss = d.now, k.loss
	}
}

func (d *Detector) readField(k *keyState, p *pattern, e *collector.Event) {
	h, f := d.hashes.admit(e.Hash), d.fieldOf(k, p, e)
	d.followKey(h, k, p)
	switch {
	case h.byField:
		d.readEntry(h, k, f, p, e)
	case e.Outcome == collector.Miss:
		d.missOfObject(h, k, f, p, e)
	default:
		if e.Outcome == collector.Hit {
			f.presence, f.waiting = present, 0
			f.marks |= wasCached
		}
		d.read(k, p, e)
	}
	if e.Outcome == collector.Hit && e.Flags&collector.PartMissing != 0 {
		p.total.Misses += uint64(e.Weight)
	}
	f.touch(d.now, e.Weight)
}

// missOfObject handles the miss of a field in a hash that is taken for one object.
func (d *Detector) missOfObject(h *hashState, k, f *keyState, p *pattern, e *collector.Event) {
	wasHeld := f.presence == present && f.seenAt > h.lostAt
	if k.presence == present && f.missing() && k.writtenAt < f.waitingSince && !f.has(wasCached) && k.seenAt > f.seenAt {
		p.optional.add(e.Part)
	}
	if !f.missing() || d.now.Sub(f.seenAt) > maxLoadTime {
		d.loseField(h, f, p)
		f.presence, f.waiting, f.waitingSince = missed, 0, d.now
	}
	f.waiting += e.Weight
	f.readers |= readerBit(e.Conn)

	if k.absent() || wasHeld || k.presence == unknown && !p.optional.has(e.Part) {
		d.read(k, p, e)
		return
	}
	p.total.Misses += uint64(e.Weight)
	doubtful := *e
	doubtful.Outcome = collector.Unknown
	d.read(k, p, &doubtful)
}

// loseField works out how a field that has just missed was lost, if it was ever there.
func (d *Detector) loseField(h *hashState, f *keyState, p *pattern) {
	switch {
	case f.presence != present:
	case h.lostAt >= f.seenAt:
		d.vanish(f, p, h.loss)
	case f.heatAt(d.now) >= busyWorth:
		d.vanish(f, p, expired)
	default:
		d.vanish(f, p, neverSeen) // in a large hash it is most likely another field with the same Part
	}
}

// readEntry handles the read of a field that is a cache entry of its own.
func (d *Detector) readEntry(h *hashState, k, f *keyState, p *pattern, e *collector.Event) {
	switch e.Outcome {
	case collector.Hit:
		d.firstHit(k, p, e)
	case collector.Miss:
		d.loseField(h, f, p)
	case collector.Unknown:
	}
	d.read(f, p, e)
	if f.tracked != 0 {
		d.tracked.at(f).reads += uint64(e.Weight)
	}
}

// writeField handles the storing of a part of a value, which may be a field that is being waited for.
func (d *Detector) writeField(k *keyState, p *pattern, e *collector.Event) {
	h := d.hashes.find(e.Hash)
	if h == nil {
		d.write(k, p, e)
		return
	}
	f, stored := d.fieldOf(k, p, e), e.Flags&collector.Failed == 0
	d.followKey(h, k, p)
	if !h.byField && f.missing() {
		keyWasThere := k.presence == present && k.writtenAt < f.waitingSince
		h.byField, h.filled = keyWasThere || h.filled != 0 && h.filled != e.Part, e.Part
	}
	if !h.byField {
		if d.write(k, p, e); stored {
			f.presence, f.waiting = present, 0
		}
		f.touch(d.now, e.Weight)
		return
	}
	if f.presence == unknown && f.waiting == 0 {
		h.otherWriteAt = d.now
	}
	d.write(f, p, e)
	if f.touch(d.now, e.Weight); stored {
		if k.absent() {
			k.deadline = 0
		}
		k.presence, k.writtenAt, k.waiting, k.readers = present, d.now, 0, 0
	}
}
