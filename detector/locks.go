package detector

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// maxLockChecks bounds the work that one lock can cause.
const maxLockChecks = 32

// noteLock credits a lock to the keys that are missing now and that it points to: by holding the
// key's name, by its id, or else by coming from the first client to miss.
func (d *Detector) noteLock(p *pattern, e *collector.Event) {
	lock := d.batch.Key(e)
	id := keyshape.ID(lock)
	note(&d.markers.locks, sighting{id: id, at: d.now, pattern: p.id, ttl: e.TTL})
	d.markers.lastLock = d.now

	var guess *pileUp
	watched := d.tracked.bursting
	for _, t := range watched[max(len(watched)-maxLockChecks, 0):] {
		switch k := t.state; {
		case t.pileUp == nil:
		case bytes.Contains(lock, []byte(t.key)) || id == t.pileUp.id && namesNothingElse(p.name, t.key):
			t.pileUp.locked, t.pileUp.lockTTL = true, e.TTL
			return
		case k.waiting <= 2 && k.readers&readerBit(e.Conn) != 0 && d.now.Sub(k.waitingSince) < maxClaimDelay && namesNothingElse(p.name, t.key):
			guess = t.pileUp
		}
	}
	if guess != nil {
		guess.locked, guess.lockTTL = true, e.TTL
	}
}

// namesALock reports whether a key is named as the lock of one that is missing now. A notification
// has nothing else to tell it by.
func (d *Detector) namesALock(e *collector.Event) bool {
	name, watched := d.batch.Key(e), d.tracked.bursting
	return slices.ContainsFunc(watched[max(len(watched)-maxLockChecks, 0):], func(t *trackedKey) bool {
		before, after, found := bytes.Cut(name, []byte(t.key))
		return found && saysLock(string(before)+string(after))
	})
}

// lockOn returns the TTL of a lock on the key's id that was asked for since the key first missed.
func (d *Detector) lockOn(k *keyState, p *pattern, e *collector.Event) (ttl time.Duration, locked bool) {
	since := k.waitingSince.Add(-maxClaimDelay) // the miss may be the check that follows the lock
	if d.markers.lastLock < since {
		return 0, false
	}
	key := d.batch.Key(e)
	id := keyshape.ID(key)
	if !seen(d.markers.locks, id, 0, since) {
		return 0, false
	}
	lock := &d.markers.locks[id%markerSlots]
	of := d.patterns.get(lock.pattern)
	return lock.ttl, of != nil && (strings.Contains(of.name, p.name) || namesNothingElse(of.name, string(key)))
}

var lockWords = [...]string{"lock", "mutex", "lease", "flight", "build", "load", "refresh", "guard", "sync", "semaphore"}

func saysLock(text string) bool {
	return slices.ContainsFunc(lockWords[:], func(word string) bool { return strings.Contains(strings.ToLower(text), word) })
}

// namesNothingElse reports whether each word of a lock's pattern is in key, or says that it is a
// lock. So lock:order:7 is no lock on product:7.
func namesNothingElse(lockPattern, key string) bool {
	for word := range strings.FieldsFuncSeq(lockPattern, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if !strings.Contains(key, word) && !saysLock(word) {
			return false
		}
	}
	return true
}

// failingLock says which lock, if any, let a burst's loads through.
func (b *burst) failingLock() Defence {
	took := b.first.Sub(b.before.waitingSince)
	switch {
	case b.locked && b.lockTTL > 0 && b.lockTTL < took:
		return ShortLock
	case b.locked || b.loads < 2 || b.sampled:
		return ""
	case b.sure() && b.owed >= 2*b.loads && b.last.Sub(b.first) < took:
		return ProcessLock // the rest waited, and each process loaded at its first miss
	case b.loads <= uint64(b.clients.hosts()) && float64(b.before.waiting) <= float64(b.loads) && b.expected >= 3*float64(b.loads):
		return ProcessLock // the rest waited without asking Redis
	case !b.sure() && b.before.presence == present && b.loads <= max(uint64(b.clients.hosts())+1, 9):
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
