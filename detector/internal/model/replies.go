package model

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

func (m *Model) countReply(p *Pattern, e *collector.Event) {
	weight := uint64(e.Weight)
	if e.Flags&collector.Failed != 0 {
		p.total.Errors += weight
	}
	if e.Flags&collector.Refused != 0 {
		p.total.RefusedWrites += weight
	}
	if e.Flags&collector.PartMissing != 0 {
		p.total.FieldMisses += weight
	}
	if e.Size == 0 {
		return
	}
	if e.Op.IsRead() {
		p.total.BytesRead += weight * uint64(e.Size)
	} else {
		p.total.BytesWritten += weight * uint64(e.Size)
	}
	m.ranking.countBytes(e, e.Size, m.batch.Key(e), true)
}

// script handles a script that declared the key. It may have read, filled, locked or deleted it.
func (m *Model) script(k *Key, p *Pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	if k.tracked != 0 {
		m.tracked.at(k).Scripts += uint64(e.Weight)
	}
	m.fields.noteOtherWrite(e.Hash, m.Now)
	if k.writtenAt = m.Now; k.missing() {
		k.presence = Gone // its readers may still store what they load
		return
	}
	p.usage.updates += uint64(e.Weight)
	m.setDeadline(k, p, 0)
	k.presence, k.waiting, k.marks = Unknown, 0, k.marks&^wasLoaded
	k.setFate(fate.Lost)
}

// leaveUnstored records what a write that was refused, or failed, has shown of its key.
func (m *Model) leaveUnstored(k *Key, p *Pattern, e *collector.Event, isLock bool) {
	switch {
	case e.Outcome == collector.Hit:
		if k.presence != Present { // written unseen
			k.markWritten(m.Now)
			k.deadline = 0
		}
	case e.Outcome == collector.Miss && !k.Absent():
		m.settleMiss(k)
		m.vanish(k, p, m.unseenLoss(k))
	case isLock || !k.missing():
	case m.runOf(k) != nil:
		m.runOf(k).unstored, k.waiting = true, 0 // the run has counted them
	default:
		// One miss has had its load. The next load is of the same absence, and no further lost key.
		k.waiting -= min(k.waiting, e.Weight)
		k.waitingSince, k.unfilled = m.Now, 0
		k.setLoss(NeverSeen)
		if e.Class != collector.ClassNull {
			k.marks |= wasCached
		}
	}
}
