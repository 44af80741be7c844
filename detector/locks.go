package detector

import (
	"bytes"
	"fmt"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// maxLockChecks bounds the work that one lock can cause.
const maxLockChecks = 32

// noteLock credits a lock to the keys that are missing now and that its name points to.
func (d *Detector) noteLock(e *collector.Event) {
	lock := d.batch.Key(e)
	id := keyshape.ID(lock)
	note(&d.markers.locks, sighting{id: id, at: d.now})
	d.markers.lastLock = d.now

	watched := d.tracked.bursting
	for _, t := range watched[max(len(watched)-maxLockChecks, 0):] {
		if t.pileUp == nil {
			continue
		}
		k := t.state
		firstToMiss := k.waiting <= 2 && k.readers&readerBit(e.Conn) != 0 && d.now.Sub(k.waitingSince) < maxClaimDelay
		if id == t.pileUp.id || firstToMiss || bytes.Contains(lock, []byte(t.key)) {
			t.pileUp.locked, t.pileUp.lockTTL = true, e.TTL
		}
	}
}

// wasLocked reports whether a lock on the key's id was asked for since the key first missed.
func (d *Detector) wasLocked(k *keyState, e *collector.Event) bool {
	since := k.waitingSince.Add(-maxClaimDelay) // the miss may be the check that follows the lock
	return d.markers.lastLock >= since && seen(d.markers.locks, keyshape.ID(d.batch.Key(e)), d.patterns.vacant, since)
}

// failingLock says which lock, if any, let a burst's loads through.
func (b *burst) failingLock() Defence {
	took := b.first.Sub(b.before.waitingSince)
	switch {
	case b.locked && b.lockTTL > 0 && b.lockTTL < took:
		return ShortLock
	case b.locked || b.loads < 2:
		return ""
	case b.sure && b.owed >= 2*b.loads && b.last.Sub(b.first) < took:
		return ProcessLock // the rest waited, and each process loaded at its first miss
	case b.loads <= uint64(b.clients.hosts()) && float64(b.before.waiting) <= float64(b.loads) && b.expected >= 3*float64(b.loads):
		return ProcessLock // the rest waited without asking Redis
	case !b.sure && (b.incident == nil || b.loads <= uint64(b.clients.hosts())+1):
		return ProcessLock // readers of a live key rewrote it, about one on each host
	}
	return ""
}

// noteFailingLock tells of a lock that falls short by too little to make an incident.
func (d *Detector) noteFailingLock(t *trackedKey, p *pattern) {
	b := t.burst
	var text string
	switch b.failingLock() {
	case ShortLock:
		text = fmt.Sprintf("Its lock expires after %v, before the load ends (%v), so it was loaded %d times. Make the lock outlast the load.",
			b.lockTTL, b.first.Sub(b.before.waitingSince).Round(time.Millisecond), b.loads)
	case ProcessLock:
		text = fmt.Sprintf("It was loaded %d times where once would do: its lock seems to work only inside each process. "+
			"The loads will grow with the number of processes; a lock in Redis holds them to one.", b.loads)
	default:
		return
	}
	d.addNote(Note{Key: t.key, Pattern: p.name, Text: text})
}
