package model

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
	"github.com/drover/drover/report"
)

// A key's Loss is the likeliest story, which judges need at once. Its fate is only what the evidence shows, and gives each load its cause.

const (
	// The sample of forgotten keys holds one for each pairsPerForgotten pairs of slots: 26,214 keys, in 0.5 MiB at most.
	pairsPerForgotten = 5
	// A pattern is warm if under one in readsPerNewLoad of the latest warmMemory keys that were new to drover had to be loaded.
	readsPerNewLoad, warmMemory = 10, 256
	// outdatedFor is how long loads are put down to a bump after a judge has last seen its effect.
	outdatedFor = time.Minute
)

// causes is what a pattern needs to explain the loads of keys that have no state.
type causes struct {
	forgotten fate.Forgotten
	// newReads counts the keys that were first seen in a read, and newLoads those of them that were then loaded.
	newReads, newLoads uint32
	// outdated counts the loads that a bump has caused, less those that have been put down to it.
	outdated   uint64
	outdatedAt Time
}

func (c *causes) noteNewRead() {
	if c.newReads++; c.newReads == warmMemory {
		c.newReads, c.newLoads = c.newReads/2, c.newLoads/2
	}
}

// warm reports whether the keys that drover has not seen are there all the same, as they are older than it.
func (c *causes) warm() bool { return c.newReads >= readsPerNewLoad*(c.newLoads+2) }

// fate returns that of the fields of a hash which was lost in this way.
func (l Loss) fate() fate.Fate {
	switch l {
	case Expired:
		return fate.Expired
	case Evicted:
		return fate.Evicted
	case Deleted, Flushed:
		return fate.Invalidated
	default:
		return fate.Lost
	}
}

func (k *Key) value(now Time) fate.Value {
	v := fate.Value{Fate: k.fate(), Deadline: k.deadline}
	if v.Fate == fate.Unseen && k.has(wasCached) {
		v.Fate = fate.Held
	} else if v.Fate == fate.Unseen && v.Deadline > now { // a GETEX or an EXPIRE may have found nothing
		v.Deadline = 0
	}
	return v
}

// settleDelete runs before a delete changes its key. A notification or a reply says whether that was there.
func (m *Model) settleDelete(k *Key, p *Pattern, e *collector.Event) {
	switch {
	case e.Flags&collector.Notified != 0, e.Outcome == collector.Hit:
		k.setFate(fate.Invalidated)
	case e.Outcome == collector.Miss:
		m.settleMiss(k)
	default:
		m.settleIfThere(k, p, m.Now)
	}
}

// settleIfThere runs before a delete or a flush that may have found nothing.
func (m *Model) settleIfThere(k *Key, p *Pattern, at Time) {
	v := k.value(m.Now)
	switch {
	case m.sight.Sampled && k.presence == Missed && m.Now.Sub(k.seenAt) > p.FillTimeout():
		v = fate.Value{Fate: fate.Held} // it was filled unseen
	case k.Absent():
		return
	case v.Fate == fate.Unseen && k.waiting > 0 && m.Now.Sub(k.waitingSince) > p.FillTimeout():
		v.Fate = fate.Held // no fill followed, so that read found the key
	}
	f := p.causes.forgotten.Settle(k.hash, v, fate.Absence{At: at, Early: fate.Invalidated})
	if f == fate.New && (p.causes.warm() || m.sight.Sampled) {
		f = fate.Invalidated
	}
	k.setFate(f)
}

// fateOfRemoved returns that of a key whose expiry or eviction has been notified.
func (m *Model) fateOfRemoved(k *Key, e *collector.Event) fate.Fate {
	switch {
	case m.Now.Sub(k.writtenAt) < overtaking && k.deadline > m.Now.Add(overtaking) && e.Op == collector.OpExpired:
		return k.fate() // it is of the value before, and came on another connection
	case e.Op == collector.OpExpired, k.deadline != 0 && k.deadline <= m.Now && !m.sight.Sampled:
		return fate.Expired
	}
	return fate.Evicted
}

// settleMiss runs before a key that was not known to be absent is taken to be. What the key cannot tell is left until it is
// loaded, since most such misses may be of ids that do not exist.
func (m *Model) settleMiss(k *Key) {
	switch v := k.value(m.Now); {
	case v.Fate.Settled():
	case m.sight.Sampled && m.sight.Misses && v.Fate != fate.Unseen:
		k.setFate(fate.Lost) // an expiry would have been reported
	case v.Decides():
		k.setFate(v.After(fate.Absence{At: m.Now, Early: m.earlyFate(k.seenAt)}))
	}
}

// earlyFate returns that of a key which has missed before its time. Only an eviction leaves no command, so it must be
// that if all commands have been seen, unless it would have been reported.
func (m *Model) earlyFate(seenAt Time) fate.Fate {
	s := m.sight
	if s.Evictions || s.Sampled || s.Scripts || s.Encrypted || !s.Commands || seenAt < m.History.EventsLostAt || seenAt < m.ResumedAt {
		return fate.Lost
	}
	return fate.Evicted
}

// causeOf returns the cause of the first load since a key went missing.
func (m *Model) causeOf(k *Key, p *Pattern, n uint64) report.Causes {
	c, v, absence := &p.causes, k.value(m.Now), fate.Absence{At: k.seenAt, Early: fate.Lost}
	if k.presence == Missed {
		absence = fate.Absence{At: k.waitingSince, Early: m.earlyFate(k.seenAt)}
	} else if v.Fate == fate.Unseen && k.Loss() == Vanished {
		v.Fate = fate.Held
	}
	if v.Fate == fate.Unseen {
		c.newLoads++
	}
	f := c.forgotten.Settle(k.hash, v, absence)
	switch {
	case f != fate.New:
	case m.sight.Sampled: // it may have been stored and deleted between windows
		f = fate.Lost
	case c.outdated >= n && m.Now.Sub(c.outdatedAt) < outdatedFor:
		c.outdated, f = c.outdated-n, fate.Invalidated
	}
	k.setFate(f)
	return f.Loads(n)
}

// ConfirmOutdated says that some loads of new keys were caused by a bump of the version in their names. With a window
// the totals are counters, which must not fall, so the loads to come make up for them.
func (m *Model) ConfirmOutdated(p *Pattern, n uint64) {
	c := &p.causes
	if m.Config.Window == 0 {
		for _, t := range [...]*report.Causes{&p.total.LoadsByCause, &p.recorded.LoadsByCause} {
			moved := min(n, t.FirstUse)
			t.FirstUse, t.Invalidation = t.FirstUse-moved, t.Invalidation+moved
		}
		return
	}
	if m.Now.Sub(c.outdatedAt) >= outdatedFor {
		c.outdated = 0
	}
	c.outdated, c.outdatedAt = c.outdated+n, m.Now
}

// forget runs before a key gives up its slot.
func (m *Model) forget(k *Key) {
	p, v := m.patterns.all[k.pattern], k.value(m.Now)
	if v.Fate == fate.Unseen || v.Fate == fate.New || p == m.patterns.vacant || !p.causes.forgotten.Samples(k.hash) || p.OtherUse() {
		return
	}
	for _, f := range m.patterns.flushes {
		if k.seenAt <= f.at && (f.all || f.db == p.DB) {
			v.Fate = v.After(fate.Absence{At: f.at, Early: fate.Invalidated})
		}
	}
	before := p.causes.forgotten.Len()
	p.causes.forgotten.Add(k.hash, v, m.Now)
	if m.keys.forgotten += p.causes.forgotten.Len() - before; m.keys.forgotten >= m.keys.size/pairsPerForgotten {
		m.thinForgotten()
	}
}

// thinForgotten takes room from the pattern that has most, so that a small one keeps all its keys.
func (m *Model) thinForgotten() {
	largest, all := &m.patterns.overflow.causes.forgotten, 0
	for p := range m.Patterns() {
		f := &p.causes.forgotten
		if all += f.Len(); f.Len() > largest.Len() {
			largest = f
		}
	}
	if all >= m.keys.size/pairsPerForgotten {
		all -= largest.Len()
		largest.Thin(m.Now)
		all += largest.Len()
	}
	m.keys.forgotten = all
}
