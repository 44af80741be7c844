package model

import (
	"math/bits"
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

// A reply says that a field is absent, and not whether its hash is. A hash is taken for one cached
// object, so that a miss of a field is a miss of the key, until its fields are seen to be loaded one
// by one. From then on each field is judged as a key of its own.

const hashSlots = 1 << 15 // 1 MiB

// hashState is what is known of a key whose fields are read.
type hashState struct {
	key uint64
	// lostAt is when the key, or some field of it, was last lost, and loss is how.
	lostAt Time
	// otherWriteAt is the time of the last write that may have stored any field.
	otherWriteAt Time
	// filled is the Part that was last stored after a miss of just that Part.
	filled  uint16
	loss    Loss
	byField bool
}

// fieldTable holds the state of recent hashes. A newcomer takes the place of an older one.
type fieldTable struct{ slots *[hashSlots]hashState }

func (t *fieldTable) find(key uint64) *hashState {
	if t.slots == nil || t.slots[key%hashSlots].key != key {
		return nil
	}
	return &t.slots[key%hashSlots]
}

func (t *fieldTable) admit(key uint64) *hashState {
	if t.slots == nil {
		t.slots = new([hashSlots]hashState)
	}
	h := &t.slots[key%hashSlots]
	if h.key != key {
		*h = hashState{key: key}
	}
	return h
}

func (t *fieldTable) byField(key uint64) bool {
	h := t.find(key)
	return h != nil && h.byField
}

func (t *fieldTable) noteLoss(key uint64, how Loss, now Time) {
	if h := t.find(key); h != nil {
		h.lostAt, h.loss = now, how
	}
}

func (t *fieldTable) noteOtherWrite(key uint64, now Time) {
	if h := t.find(key); h != nil {
		h.otherWriteAt = now
	}
}

// mayHaveFilled reports whether a write under another Part may have answered a field's miss.
func (t *fieldTable) mayHaveFilled(l *Lookup) bool {
	h := t.find(l.whole)
	return h == nil || h.otherWriteAt >= l.At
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
func (m *Model) fieldOf(k *Key, p *Pattern, e *collector.Event) *Key {
	const goldenRatio = 0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(e.Hash^uint64(e.Part), goldenRatio)
	hash := hi ^ lo
	if m.keys.pairOf(hash)>>1 == m.keys.pairOf(e.Hash)>>1 {
		hash ^= 2 << pairShift
	}
	f := m.keys.find(hash)
	if f == nil {
		kept := m.keys.scratch
		if f = m.admit(hash); f == k { // neither found room
			*k, f = kept, &Key{hash: hash}
		}
	}
	f.pattern = p.ID.place()
	return f
}

// followKey notes that a hash is gone as a whole, for its fields to learn when they are next seen.
func (m *Model) followKey(h *hashState, k *Key, p *Pattern) {
	m.expireIfUnseen(k, p)
	if k.presence == Gone {
		h.lostAt, h.loss = m.Now, k.Loss()
	}
}

func (m *Model) readField(k *Key, p *Pattern, e *collector.Event) {
	h, f := m.fields.admit(e.Hash), m.fieldOf(k, p, e)
	m.followKey(h, k, p)
	switch {
	case h.byField:
		m.readEntry(h, k, f, p, e)
	case e.Outcome == collector.Miss:
		m.missOfObject(h, k, f, p, e)
	default:
		if e.Outcome == collector.Hit {
			f.presence, f.waiting = Present, 0
			f.marks |= wasCached
		}
		m.read(k, p, e)
	}
	if e.Outcome == collector.Hit && e.Flags&collector.PartMissing != 0 {
		p.total.Misses += uint64(e.Weight)
	}
	f.touch(m.Now, e.Weight)
}

// missOfObject handles the miss of a field in a hash that is taken for one object.
func (m *Model) missOfObject(h *hashState, k, f *Key, p *Pattern, e *collector.Event) {
	wasHeld := f.presence == Present && f.seenAt > h.lostAt
	if k.presence == Present && f.missing() && k.writtenAt < f.waitingSince && !f.has(wasCached) && k.seenAt > f.seenAt {
		p.optional.add(e.Part)
	}
	if !f.missing() || m.Now.Sub(f.seenAt) > MaxLoadTime {
		m.loseField(h, f, p)
		f.presence, f.waiting, f.waitingSince = Missed, 0, m.Now
	}
	f.addReader(e)

	if k.Absent() || wasHeld || k.presence == Unknown && !p.optional.has(e.Part) {
		m.read(k, p, e)
		return
	}
	p.total.Misses += uint64(e.Weight)
	doubtful := *e
	doubtful.Outcome = collector.Unknown
	m.read(k, p, &doubtful)
}

// loseField works out how a field that has just missed was lost, if it was ever there.
func (m *Model) loseField(h *hashState, f *Key, p *Pattern) {
	switch {
	case f.presence != Present:
	case h.lostAt >= f.seenAt:
		f.setFate(h.loss.fate())
		m.vanish(f, p, h.loss)
	case f.heatAt(m.Now) >= busyWorth:
		f.setFate(fate.Lost)
		m.vanish(f, p, Expired)
	default:
		m.vanish(f, p, NeverSeen) // in a large hash it is most likely another field with the same Part
	}
}

// readEntry handles the read of a field that is a cache entry of its own.
func (m *Model) readEntry(h *hashState, k, f *Key, p *Pattern, e *collector.Event) {
	switch e.Outcome {
	case collector.Hit:
		m.firstHit(k, p, e)
	case collector.Miss:
		m.loseField(h, f, p)
	case collector.Unknown:
	}
	m.read(f, p, e)
	if f.tracked != 0 {
		m.tracked.at(f).Reads += uint64(e.Weight)
	}
}

// writeField handles the storing of a part of a value, which may be a field that is being waited for.
func (m *Model) writeField(k *Key, p *Pattern, e *collector.Event) {
	h := m.fields.find(e.Hash)
	if h == nil {
		m.write(k, p, e)
		return
	}
	f, stored := m.fieldOf(k, p, e), e.Flags&collector.Failed == 0
	m.followKey(h, k, p)
	if !h.byField && f.missing() {
		keyWasThere := k.presence == Present && k.writtenAt < f.waitingSince
		h.byField, h.filled = keyWasThere || h.filled != 0 && h.filled != e.Part, e.Part
	}
	if !h.byField {
		if m.write(k, p, e); stored {
			f.presence, f.waiting = Present, 0
		}
		f.touch(m.Now, e.Weight)
		return
	}
	if f.presence == Unknown && f.waiting == 0 {
		h.otherWriteAt = m.Now
	}
	m.write(f, p, e)
	if f.touch(m.Now, e.Weight); stored {
		if k.Absent() {
			k.deadline = 0
		}
		k.markWritten(m.Now)
	}
}
