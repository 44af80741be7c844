package model

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

const (
	keptTopKeys  = 128
	topKeysBytes = 512 << 10
	// bigKeysBytes is enough where only the big keys are counted.
	bigKeysBytes = 64 << 10
)

// ranking holds the busiest keys of the report's window.
type ranking struct {
	commands topKeys
	bytes    topKeys // empty until a capture shows a size, or a big key is used
	// allBytes is true if bytes counts those of all keys, as a capture can.
	allBytes bool
	// ranked holds the top keys as last reported, until the next batch.
	ranked []report.TopKey
}

type keyName struct {
	db  uint32
	key []byte
}

type topKeys struct {
	sketch.Rolling[*sketch.TopK[keyName]]
	memory int
}

func newTopKeys(memory int) topKeys {
	t := topKeys{memory: memory}
	*t.Window() = sketch.NewTopK[keyName](keptTopKeys, memory)
	return t
}

func (t *topKeys) count(hash uint64, n, db uint32, key []byte) {
	for _, top := range t.All() {
		if name := top.Add(hash, n); name != nil {
			name.db, name.key = db, append(name.key[:0], key...)
		}
	}
}

func (t *topKeys) started() bool { return *t.Window() != nil }

func (r *ranking) rotate() {
	for _, t := range [...]*topKeys{&r.commands, &r.bytes} {
		if t.started() {
			t.Rotate(sketch.NewTopK[keyName](keptTopKeys, t.memory))
		}
	}
}

// countBytes ranks a key by the bytes that a command moved. captured says that those of every command are counted.
func (r *ranking) countBytes(e *collector.Event, size uint32, key []byte, captured bool) {
	if captured && !r.allBytes {
		r.bytes, r.allBytes = newTopKeys(topKeysBytes), true
	} else if !r.bytes.started() {
		r.bytes = newTopKeys(bigKeysBytes)
	}
	r.bytes.count(e.Hash, uint32(min(uint64(size)*uint64(e.Weight), math.MaxUint32)), e.DB, key)
}

func (r *ranking) mostBytes() []sketch.Item[keyName] {
	if !r.bytes.started() {
		return nil
	}
	return (*r.bytes.Window()).Top()
}

// rankTracked adds what the tracked keys have counted by themselves.
func (m *Model) rankTracked() {
	m.ranking.ranked = nil
	for _, t := range m.tracked.all[1:] {
		if t.unranked > 0 {
			m.ranking.commands.count(t.Key.hash, t.unranked, t.DB, []byte(t.Name))
			t.unranked = 0
		}
	}
}

func (m *Model) windowSeconds() float64 { return max(m.Now.Sub(m.WindowStart), time.Second).Seconds() }

// keyspaceLabel tells the keys of separate servers apart, if there are any.
func (m *Model) keyspaceLabel() string {
	if m.Config.Keyspaces > 1 {
		return m.Config.Keyspace
	}
	return ""
}

// TopKeys lists the busiest. They are ranked once for all the snapshots that are taken between two batches.
func (m *Model) TopKeys() []report.TopKey {
	if m.ranking.ranked == nil {
		m.ranking.ranked = m.rankTopKeys()
	}
	return slices.Clone(m.ranking.ranked)
}

func (m *Model) rankTopKeys() []report.TopKey {
	items := (*m.ranking.commands.Window()).Top()
	for i := range items {
		if k := m.keys.find(items[i].Hash); k != nil && k.tracked != 0 {
			items[i].Count += uint64(m.tracked.at(k).unranked)
		}
	}
	slices.SortStableFunc(items, func(a, b sketch.Item[keyName]) int { return cmp.Compare(b.Count, a.Count) })
	top := make([]report.TopKey, min(len(items), report.MaxTopKeys))
	for i, item := range items[:len(top)] {
		top[i] = report.TopKey{
			DB: item.Value.db, Key: string(item.Value.key), Pattern: m.patternName(item.Hash, item.Value.key), Keyspace: m.keyspaceLabel(),
			Count: item.Count, Rate: float64(item.Count) / m.windowSeconds(), Estimated: m.Estimated() || !item.Exact(),
		}
		if k := m.keys.find(item.Hash); k != nil && m.Config.Window > 0 {
			top[i].Rate = m.recentRate(k, top[i].Rate)
		}
	}
	return top
}

// recentRate returns a key's commands a second lately, as far as that is known better than its mean.
func (m *Model) recentRate(k *Key, mean float64) float64 {
	switch t := m.tracked.at(k); {
	case m.Sampling():
		if t != nil && t.Estimate.Samples > 0 {
			return m.EstimatedRate(t)
		}
	case t == nil:
		return min(mean, float64(m.tracked.bar))
	case t.LastReads+t.LastWrites > 0:
		return float64(t.LastReads + t.LastWrites)
	}
	return mean
}

func (m *Model) topBandwidth() (top []report.BandwidthKey) {
	if !m.ranking.allBytes {
		return nil
	}
	items := m.ranking.mostBytes()
	for _, item := range items[:min(len(items), report.MaxTopKeys)] {
		top = append(top, report.BandwidthKey{
			DB: item.Value.db, Key: string(item.Value.key), Pattern: m.patternName(item.Hash, item.Value.key), Keyspace: m.keyspaceLabel(),
			Bytes: item.Count, Rate: float64(item.Count) / m.windowSeconds(), Estimated: !item.Exact(),
		})
	}
	return top
}

func (m *Model) patternName(hash uint64, key []byte) string {
	if k := m.keys.find(hash); k != nil && k.seenAt > m.patterns.all[k.pattern].validFrom {
		return m.patterns.all[k.pattern].Name
	}
	return m.patterns.nameOf(key)
}
