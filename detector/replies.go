package detector

import "github.com/drover/drover/collector"

// observeReply handles an event from a capture, which also tells how the command came out.
func (d *Detector) observeReply(k *keyState, p *pattern, e *collector.Event) {
	d.countReply(p, e)
	unchanged := e.Flags&(collector.Failed|collector.Refused) != 0
	switch op := e.Op; {
	case op.IsRead() && unchanged:
		p.total.Reads += uint64(e.Weight)
	case op.IsRead() && (e.Part != 0 || e.Flags&collector.PartMissing != 0):
		d.readField(k, p, e)
	case op.IsRead():
		d.read(k, p, e)
	case op == collector.OpAdd:
		d.writeField(k, p, e)
	case op == collector.OpSet:
		d.write(k, p, e)
	case op == collector.OpExpire:
		if !unchanged {
			d.setTTL(k, p, e)
		}
	case unchanged:
		p.total.Writes += uint64(e.Weight)
	case op == collector.OpDelete:
		d.remove(k, p, e)
	case e.Flags&collector.Scripted != 0:
		d.script(k, p, e)
	default:
		d.hashes.noteLoss(e.Hash, deleted, d.now) // it may be an HDEL
		d.update(k, p, e)
	}
}

func (d *Detector) countReply(p *pattern, e *collector.Event) {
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
	d.countBytes(e)
}

// script handles a script that declared the key. It may have read, filled, locked or deleted it.
func (d *Detector) script(k *keyState, p *pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	if k.tracked != 0 {
		d.tracked.at(k).hot.scripts += uint64(e.Weight)
	}
	d.hashes.noteOtherWrite(e.Hash, d.now)
	if k.writtenAt = d.now; k.missing() {
		k.presence = gone // its readers may still store what they load
		return
	}
	p.habits.updates += uint64(e.Weight)
	d.setDeadline(k, p, 0)
	k.presence, k.waiting = unknown, 0
}

// leaveUnstored records what a write that was refused, or failed, has shown of its key.
func (d *Detector) leaveUnstored(k *keyState, p *pattern, e *collector.Event, claim bool) {
	switch {
	case e.Outcome == collector.Hit:
		if k.presence != present { // written unseen
			k.presence, k.writtenAt, k.waiting, k.readers, k.deadline = present, d.now, 0, 0, 0
		}
	case e.Outcome == collector.Miss && !k.absent():
		d.vanish(k, p, d.unseenLoss(k))
	case claim || !k.missing():
	case d.burstOf(k) != nil:
		d.burstOf(k).unstored, k.waiting = true, 0 // the burst has counted them
	default:
		// One miss has had its load. The next load is of the same absence, and no further lost key.
		k.waiting -= min(k.waiting, e.Weight)
		k.waitingSince, k.owed, k.loss = d.now, 0, neverSeen
		if e.Class != collector.ClassNull {
			k.marks |= wasCached
		}
	}
}
