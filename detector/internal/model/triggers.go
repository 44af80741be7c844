package model

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/report"
)

const (
	deleteSlots, maxBumps = 512, 32
	// TriggerMemory is how long a write is remembered as something that may set off loads.
	TriggerMemory = 20 * time.Second
	// A version or a tag is a value of at most versionSize bytes that has been read versionReads times since it last changed, and left
	// alone for versionCalm. Unless its name says what it is, that takes unnamedCalm, since any busy key is written now and then.
	versionSize, versionReads = 128, 5
	versionCalm, unnamedCalm  = 2 * time.Second, 10 * time.Second
)

// Trigger is a write that may set off loads.
type Trigger struct {
	report.Trigger
	At Time
}

// Bump is a write to a key that many read, and that may hold a version, a tag or a time.
type Bump struct {
	Trigger
	// ReadRate is the key's reads a second, and Named is true if its name says that it is one.
	ReadRate float64
	Named    bool
	Pattern  Handle[Pattern]
}

// triggers holds the latest deletes of keys that were in use, by their hash, and the latest bumps.
type triggers struct {
	deletes *[deleteSlots]keyDelete
	bumps   []Bump
}

type keyDelete struct {
	hash uint64
	Trigger
}

// Purge is a delete from the step in which a pattern lately had the most.
type Purge struct {
	Trigger
	// ByReader is true if its client had just read the key, and so may have found it stale.
	ByReader bool
	// most is the count of that step, and count that of the current one.
	most, count uint32
	step        Time
}

func (m *Model) triggerOf(e *collector.Event, key string) Trigger {
	host := m.hostOf(e)
	if e.Op == collector.OpFlush && host == "" { // the server's counters showed it, and they add both commands up
		return Trigger{At: m.Now}
	}
	return Trigger{report.Trigger{Command: e.Command(), Key: key, Client: host}, m.Now}
}

// noteDelete runs before a delete changes its key.
func (m *Model) noteDelete(k *Key, p *Pattern, e *collector.Event) {
	if t := &m.triggers; !k.Absent() && (k.waiting > 0 || k.tracked != 0 || m.sight.hidesHits) {
		if t.deletes == nil {
			t.deletes = new([deleteSlots]keyDelete)
		}
		t.deletes[k.hash%deleteSlots] = keyDelete{k.hash, m.triggerOf(e, "")}
	}
	p.deletes += uint64(e.Weight)
	p.Losses.Deletes.add(m.Now, uint64(e.Weight))
	g := &p.Losses.Purge
	if at := eventtime.Floor(m.Now, step); at != g.step {
		g.step, g.count = at, 0
	}
	// Taken at each doubling, the delete is most likely one of the bulk, and its key is seldom copied.
	if g.count++; g.count >= 2*g.most || m.Now.Sub(g.At) > TriggerMemory {
		g.Trigger, g.most, g.ByReader = m.triggerOf(e, string(m.batch.Key(e))), g.count, m.justRead(k, e)
	}
}

// DeleteOf returns the command that deleted a key, if that is remembered and came at most so long before a time.
func (m *Model) DeleteOf(t *TrackedKey, before Time) (trigger report.Trigger) {
	if all := m.triggers.deletes; all != nil {
		if d := &all[t.Key.hash%deleteSlots]; d.hash == t.Key.hash && before.Sub(d.At) <= TriggerMemory {
			trigger, trigger.Key = d.Trigger.Trigger, t.Name
		}
	}
	return trigger
}

// noteBump runs before a write changes a key that has been read.
func (m *Model) noteBump(k *Key, p *Pattern, e *collector.Event) {
	calm := m.Now.Sub(k.writtenAt)
	if e.Size > versionSize || calm < versionCalm || k.waiting < versionReads && k.tracked == 0 {
		return
	}
	b := Bump{Pattern: p.ID, ReadRate: float64(k.waiting) / max(m.Now.Sub(k.waitingSince), time.Second).Seconds()}
	if k.tracked != 0 {
		b.ReadRate = max(b.ReadRate, m.tracked.at(k).MeanReads)
	}
	all, weakest := &m.triggers.bumps, 0
	*all = slices.DeleteFunc(*all, func(old Bump) bool { return m.Now.Sub(old.At) > TriggerMemory })
	for i := range *all {
		if (*all)[i].ReadRate < (*all)[weakest].ReadRate {
			weakest = i
		}
	}
	if b.ReadRate < 1 || len(*all) == maxBumps && (*all)[weakest].ReadRate >= b.ReadRate {
		return
	}
	b.Trigger = m.triggerOf(e, string(m.batch.Key(e)))
	mayFill := k.missing() && e.Op != collector.OpUpdate && m.Now.Sub(k.waitingSince) < unnamedCalm
	if b.Named = keyshape.SaysVersion(b.Key); !b.Named && (calm < unnamedCalm || mayFill) {
		return
	}
	if len(*all) == maxBumps {
		*all = slices.Delete(*all, weakest, weakest+1)
	}
	*all = append(*all, b)
}

// Bumps returns the latest, oldest first.
func (m *Model) Bumps() []Bump { return m.triggers.bumps }
