package model

import (
	"bytes"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	// A lock's token is short, and is stored sooner after a miss than an origin could answer.
	maxTokenSize = 64
	maxLockDelay = 10 * time.Millisecond
	// A lock is seldom taken for more than longestLock, or for longestUnreleased if it is left to expire.
	longestLock, longestUnreleased = 2 * time.Minute, 30 * time.Second
	// maxLockChecks bounds the work that one lock can cause.
	maxLockChecks = 32
)

// takesLock reports whether a write takes a lock rather than stores a value.
func (m *Model) takesLock(k *Key, p *Pattern, e *collector.Event) bool {
	// A notification does not say whether a script was at work, but that is how queues make the hash of a job.
	maybeScripted := e.Flags&collector.Scripted != 0 || isNotifiedPart(e)
	if maybeScripted && k.presence != Present && k.waiting > 0 && m.Now.Sub(k.waitingSince) < time.Millisecond {
		return true // the script checked and then wrote, with no origin in between
	}
	if e.Flags&collector.Notified != 0 {
		return e.Op == collector.OpSet && m.namesALock(m.batch.Key(e))
	}
	if e.Flags&collector.IfAbsent == 0 || e.Op != collector.OpSet || e.Size > maxTokenSize {
		return false
	}
	switch {
	case e.Flags&collector.ReturnsOld != 0, k.has(holdsFlag):
		return true
	case e.Class == collector.ClassNull && e.Size > 0:
		return false
	case k.unfilled > 0 || m.runOf(k) != nil:
		return false
	case k.presence == Present || k.waiting == 0:
		return true
	}
	// A quick origin answers as soon as a lock is taken. But its values stay, and are mostly read.
	stays := e.TTL == 0 || e.TTL > longestLock || e.TTL >= longestUnreleased && outweighs*p.usage.releases <= p.usage.lockWrites
	return m.Now.Sub(k.waitingSince) < maxLockDelay && (!stays || !p.mostlyRead())
}

func (p *Pattern) mostlyRead() bool {
	found := p.total.Reads - min(p.total.Misses, p.total.Reads)
	return found >= allHitReads && found >= readsPerSave*p.total.Writes || p.IsCache()
}

func (s *trackedKeys) latelyWanted() []*TrackedKey {
	return s.wanted[max(len(s.wanted)-maxLockChecks, 0):]
}

// namesALock reports whether a key is named as the lock of one that is missing now. A notification
// has nothing else to tell it by.
func (m *Model) namesALock(name []byte) bool { return m.lockedBy(name) != nil }

func (m *Model) lockedBy(name []byte) *TrackedKey {
	for _, t := range m.tracked.latelyWanted() {
		if before, after, found := bytes.Cut(name, []byte(t.Name)); found && keyshape.SaysLock(string(before)+string(after)) {
			return t
		}
	}
	return nil
}

// noteLapsedLock counts the expiries of a missing key's lock. Each lets one more reader load it, which windows would seldom show.
func (m *Model) noteLapsedLock(name []byte) {
	if t := m.lockedBy(name); t != nil && t.Wait != nil {
		lock := &t.Wait.Lock
		lock.Seen, lock.Lapses = true, lock.Lapses+1
	}
}

// noteLock credits a lock to the keys that are missing now and that it points to: by holding the
// key's name, by its id, or else by coming from the first client to miss.
func (m *Model) noteLock(p *Pattern, e *collector.Event) {
	name, lock := m.batch.Key(e), Lock{Seen: true, TTL: e.TTL}
	id := keyshape.ID(name)
	m.markers.locks.note(sighting{id: id, at: m.Now, pattern: p.ID, ttl: e.TTL})
	m.markers.lastLock = m.Now

	var guess *Wait
	for _, t := range m.tracked.latelyWanted() {
		switch k := t.Key; {
		case t.Wait == nil:
		case bytes.Contains(name, []byte(t.Name)) || id == t.Wait.id && namesNothingElse(p.Name, t.Name):
			lock.Lapses = t.Wait.Lock.Lapses
			t.Wait.Lock = lock
			return
		case k.waiting <= fewReaders && k.readers.has(e.Conn) && m.Now.Sub(k.waitingSince) < maxLockDelay && namesNothingElse(p.Name, t.Name):
			guess = t.Wait
		}
	}
	if guess != nil {
		guess.Lock = lock
	}
}

// lockOn returns the TTL of a lock on the key's id that was asked for since the key first missed.
func (m *Model) lockOn(k *Key, p *Pattern, e *collector.Event) (ttl time.Duration, locked bool) {
	since := k.waitingSince.Add(-maxLockDelay) // the miss may be the check that follows the lock
	if m.markers.lastLock < since {
		return 0, false
	}
	key := m.batch.Key(e)
	lock := m.markers.locks.find(keyshape.ID(key), 0, since)
	if lock == nil {
		return 0, false
	}
	of := m.Pattern(lock.pattern)
	return lock.ttl, of != nil && (strings.Contains(of.Name, p.Name) || namesNothingElse(of.Name, string(key)))
}

// namesNothingElse reports whether each word of a lock's pattern is in key, or says that it is a
// lock. So lock:order:7 is no lock on product:7.
func namesNothingElse(lockPattern, key string) bool {
	for word := range strings.FieldsFuncSeq(lockPattern, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if !strings.Contains(key, word) && !keyshape.SaysLock(word) {
			return false
		}
	}
	return true
}
