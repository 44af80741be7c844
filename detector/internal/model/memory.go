package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// After a pause of up to shortPause, rates are taken to be what they were.
	shortPause = 10 * time.Minute
	// What shows within resumeWithin of a run's start goes on from where the last one stopped. It may take samples as long to show it.
	resumeWithin = 30 * time.Second
	// It takes knowingSpan of whole traffic to know that something is not there.
	knowingSpan = 10 * time.Second
	// What is known of maxRecalledKeys popular keys is kept, for keptUnseen after each was last busy.
	maxRecalledKeys, keptUnseen = 512, 24 * time.Hour
)

// Memory is what a model knows beside its patterns, as it is stored. It holds keys only as hashes.
type Memory struct {
	At Time `json:"at"`
	// Watched is for how long the writes have been seen, short pauses left out.
	Watched time.Duration `json:"watched"`
	// Complete is true if the cache was in use, and all its commands were seen.
	Complete bool        `json:"complete"`
	Keys     []KeyMemory `json:"keys"`
}

// KeyMemory is what is known of a popular key.
type KeyMemory struct {
	Hash         uint64        `json:"hash"`
	SeenAt       Time          `json:"seen_at"`
	Deadline     Time          `json:"deadline,omitempty"`
	LoadTime     time.Duration `json:"load_time,omitempty"`
	SingleFlight bool          `json:"single_flight,omitempty"`
	Refreshes    int           `json:"refreshes,omitempty"`
}

// earlier is what is known of the run before this one.
type earlier struct {
	watched, pause    time.Duration
	resumed, complete bool
	// keys holds those that have not been tracked since.
	keys map[uint64]KeyMemory
}

// Memory returns what there is to store.
func (m *Model) Memory() Memory {
	watched := m.Now.Sub(m.Since)
	hidden := m.Sources.Any(func(s *collector.SourceState) bool { return !s.Log && !s.BesideCapture && (!s.Up || !s.Commands) })
	out := Memory{At: m.Now, Watched: watched}
	out.Complete = !hidden && !m.Sampling() && watched >= knowingSpan &&
		m.History.Reads.Sum(m.Now.Add(-knowingSpan), m.Now) >= uint64(m.Config.Thresholds.PopularRate*knowingSpan.Seconds())
	if m.earlier.resumed {
		out.Watched += m.earlier.watched
	}
	for t := range m.TrackedKeys {
		k := KeyMemory{t.Key.hash, m.Now, m.DeadlineOf(t), t.Key.loadTime.duration(), t.Key.SingleFlight(), t.Refreshes}
		if k != (KeyMemory{Hash: k.Hash, SeenAt: k.SeenAt}) {
			out.Keys = append(out.Keys, k)
		}
	}
	for _, k := range m.earlier.keys {
		if m.Now.Sub(k.SeenAt) < keptUnseen {
			out.Keys = append(out.Keys, k)
		}
	}
	if len(out.Keys) > maxRecalledKeys {
		heat := func(k KeyMemory) uint16 { return cmp.Or(m.keys.find(k.Hash), new(Key)).heatAt(m.Now) }
		slices.SortFunc(out.Keys, func(a, b KeyMemory) int {
			return cmp.Or(cmp.Compare(b.SeenAt, a.SeenAt), cmp.Compare(heat(b), heat(a)))
		})
		out.Keys = out.Keys[:maxRecalledKeys]
	}
	return out
}

// Recall takes in what an earlier run has stored, just before the first event, whose time is now.
func (m *Model) Recall(from *Memory, now Time) {
	pause := now.Sub(from.At)
	m.earlier = earlier{watched: from.Watched, pause: max(pause, 0), resumed: pause.Abs() <= shortPause, keys: map[uint64]KeyMemory{}}
	m.earlier.complete = m.earlier.resumed && from.Complete
	for _, k := range from.Keys[:min(len(from.Keys), maxRecalledKeys)] {
		m.earlier.keys[k.Hash] = k
	}
}

// Resumed reports whether this run has followed another after a short pause.
func (m *Model) Resumed() bool { return m.earlier.resumed }

// Resuming reports whether what was going on at the end of that run may still show again at the given time. Until then it must be
// passed on, or a second restart would make it part of the ordinary day.
func (m *Model) Resuming(at Time) bool { return m.earlier.resumed && at.Sub(m.Since) <= resumeWithin }

// KnewAll reports whether that run saw all commands up to its end and this one does, so that what it did not know of is new.
func (m *Model) KnewAll() bool { return m.earlier.complete && !m.Sampling() }

// Watched returns a function that tells for how long a pattern's writes have been seen whose keys, with a given TTL, are still there.
func (m *Model) Watched(p *Pattern) func(ttl time.Duration) time.Duration {
	return func(ttl time.Duration) time.Duration {
		since := m.Now.Sub(m.Since)
		return min(ttl, since) + max(min(ttl-since-m.earlier.pause, m.earlier.watched)-p.recalledLag, 0)
	}
}

// recallKey is for a key that has just begun to be tracked.
func (m *Model) recallKey(t *TrackedKey) {
	was, known := m.earlier.keys[t.Key.hash]
	if !known {
		return
	}
	delete(m.earlier.keys, was.Hash)
	t.recalledDeadline, t.Refreshes = was.Deadline, was.Refreshes
	if was.LoadTime > 0 {
		t.Key.loadTime = cmp.Or(t.Key.loadTime, coarsen(was.LoadTime))
	}
	if was.SingleFlight {
		t.Key.marks |= singleFlight
	}
}

// DeadlineOf returns when a key expires, if need be as an earlier run knew it. The key may have been written since, so that is good only for a forecast.
func (m *Model) DeadlineOf(t *TrackedKey) Time {
	if k := t.Key; k.deadline != 0 || k.writtenAt != 0 || k.Loss() != NeverSeen || t.retimedAt != 0 || t.recalledDeadline <= m.Now {
		return k.deadline
	}
	return t.recalledDeadline
}
