package model

import (
	"cmp"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/fate"
	"github.com/drover/drover/report"
)

// BulkLoss is the loss of a whole database, or of all.
type BulkLoss struct {
	Cause report.Cause
	At    Time
	Node  string
	DB    uint32
	// Trigger is the command of a flush.
	Trigger report.Trigger
}

// expireIfUnseen takes a key for expired if its deadline has passed, and nothing since has shown it to be there.
func (m *Model) expireIfUnseen(k *Key, p *Pattern) {
	if k.lapsed(m.Now) && k.seenAt < k.deadline {
		m.vanish(k, p, Expired)
	}
}

// unseenLoss works out how a key came to be absent when no event said so.
func (m *Model) unseenLoss(k *Key) Loss {
	early := k.deadline > m.Now.Add(time.Second)
	switch {
	case k.presence == Unknown && !k.has(wasCached) && k.waiting == 0:
		return k.Loss()
	case m.sight.replies && k.presence == Unknown && k.writtenAt != 0:
		return Deleted // no read has found it since a script had it
	case early && k.seenAt < m.ResumedAt:
		return NeverSeen // this may be another recording, and of another cache
	case early:
		return Evicted
	case k.deadline == 0:
		return Vanished
	}
	return Expired
}

// vanish records that a key is absent from now on.
func (m *Model) vanish(k *Key, p *Pattern, how Loss) {
	if k.presence == Unknown && k.waiting > 0 && how != Flushed || how == Expired && k.has(wasLoaded) {
		k.marks |= wasCached
	}
	if (k.deadline != 0 || p.Deadlines.recalled) && (how != Expired || k.deadline > m.Now) {
		if how == Expired && !m.sight.Sampled {
			p.Deadlines.set(k.hash, m.Now, k.TTL(), m.Now)
		} else {
			p.Deadlines.remove(k.hash, m.Now)
		}
	}
	if how != Expired {
		k.deadline = 0
	}
	if how == Expired && !k.fate().Settled() {
		k.setFate(fate.Expired)
	}
	k.setLoss(how)
	k.presence, k.waiting, k.waitingSince, k.readers = Gone, 0, m.Now, 0
}

// serverRemoved handles the notification of an expiry or an eviction.
func (m *Model) serverRemoved(k *Key, p *Pattern, e *collector.Event) {
	how := Expired
	if e.Op == collector.OpEvicted {
		how = Evicted
		m.countLoss(&m.History.Evictions, e)
	}
	if how == Expired && m.sight.Sampled {
		m.noteLapsedLock(m.batch.Key(e))
	}
	if k.presence == Missed && k.waiting > 0 && m.sight.Sampled && !k.has(holdsNull) {
		p.usage.answered++ // it must have been filled since it missed
	}
	removed := m.fateOfRemoved(k, e)
	if !k.Absent() || m.sight.Sampled {
		m.vanish(k, p, how)
	}
	k.setFate(removed)
	k.setLoss(how)
	if !k.has(holdsNull) {
		k.marks |= wasCached
	}
}

func (m *Model) countLoss(losses *Series, e *collector.Event) {
	losses.add(m.Now, uint64(e.Weight))
	m.History.LastLoss, m.History.LastLossOn = m.Now, m.batch.Node
}

// A library that keeps the expiry inside the value finds it too old from a hundredth of the TTL before its end or, if the
// TTL is short, from a tenth.
const earlyShare, shortEarlyShare = 100, 10

func (m *Model) remove(k *Key, p *Pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	if m.noteDelete(k, p, e); k.has(holdsFlag) && m.Now.Sub(k.writtenAt) < NoAnswer {
		p.usage.releases++
	}
	// Such a library deletes a key that it has just found too old, and then loads it. The key may have expired in between.
	readFirst := k.readers.has(e.Conn) && m.Now.Sub(k.seenAt) < time.Second || k.Absent() && m.Now.Sub(k.deadline) < sameWrite
	ttl := k.TTL()
	tooOld := ttl > 0 && m.Now.Sub(k.writtenAt) > ttl-max(ttl/earlyShare, min(ttl/shortEarlyShare, sameWrite))
	if !tooOld || !readFirst {
		m.settleDelete(k, p, e)
	}
	switch {
	case k.Absent() && (!tooOld || !readFirst || !k.Loss().expired()):
		return
	case !tooOld || !readFirst:
		discards := m.justRead(k, e)
		if m.vanish(k, p, Deleted); discards {
			k.readers.add(e.Conn) // it may have found the value stale, and be loading it
		}
		return
	case !k.Absent():
		m.vanish(k, p, Expired)
	}
	if k.waiting == 0 {
		k.waitingSince = m.Now
	}
	k.addReader(e)
}

// loseCache handles a flush or a restart. Keys learn of it when they are next seen.
func (m *Model) loseCache(e *collector.Event) {
	if e.Flags&collector.Failed != 0 {
		return
	}
	cause, everything := report.CauseFlush, e.Flags&collector.AllDatabases != 0
	if e.Op == collector.OpRestart {
		cause, everything = report.CauseRestart, true
		if e.Flags&collector.Failover != 0 {
			cause = report.CauseFailover
		}
	}
	m.CountBulkLoss()
	inUse := m.sight.hidesHits
	for p := range m.Patterns() {
		inUse = inUse || (everything || p.DB == e.DB) && (p.total.Reads > p.total.Misses || p.total.Writes > 0)
	}
	m.patterns.flush(flush{at: m.Now, db: e.DB, all: everything, shard: m.sight.Shard})
	if inUse {
		// A source that learns of the loss late says when it was.
		at := max(min(cmp.Or(e.Time, m.Now), m.Now), m.Now.Add(-eventtime.MaxDisorder))
		m.CacheLost.Send(BulkLoss{Cause: cause, At: at, Node: m.batch.Node, DB: e.DB, Trigger: m.triggerOf(e, "").Trigger})
	}
}

// CountBulkLoss records that the cache was lost in bulk, so that mitigation can fill it again.
func (m *Model) CountBulkLoss() { m.History.BulkLosses++ }

const (
	// An eviction is presumed only in the first quarter of a TTL; later, it may be a refresh ahead of time.
	youngShare = 4
	// refillMemory is the pause in such refills after which their connections are forgotten.
	refillMemory = 5 * time.Second
)

// presumeEvicted reports whether a write is best explained by an eviction, where misses are not
// seen: a reader has stored again, long before its time, a key that used to be only read.
func (m *Model) presumeEvicted(k *Key, p *Pattern, e *collector.Event) bool {
	age, h := m.Now.Sub(k.writtenAt), &m.History
	if m.sight.Misses || k.waiting <= 1 || e.Class != collector.ClassData || age < time.Second || age > k.TTL()/youngShare ||
		m.Now.Sub(k.seenAt) > p.FillTimeout() || p.OftenRewritten() || !p.MayBeCache() {
		return false
	}
	if m.Now.Sub(h.LastLoss) > refillMemory {
		h.Refillers = 0
	}
	h.Refillers.add(e.Conn)
	m.countLoss(&h.Vanished, e)
	m.book(p, load{count: uint64(e.Weight), evidence: byRefill, loss: Evicted, first: true})
	return true
}
