package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// The answer to a probe is trusted for reprobe. Where writes can go unseen, a deadline is never known for long.
const reprobe, sampledReprobe = time.Minute, 10 * time.Second

// One probe in sizeProbeShare is kept for sizes.
const sizeProbeShare = 4

// NextProbes returns up to limit popular keys whose deadline is unknown, busiest first, and then busy keys whose size is.
func (m *Model) NextProbes(limit int) []collector.KeyRef {
	var undated []*TrackedKey
	for t := range m.TrackedKeys {
		trusted, sampled := reprobe, m.Sources.Of(t.Node).Sampled
		if sampled {
			trusted = sampledReprobe
		}
		if k := t.Key; k.Absent() || k.deadline != 0 && !sampled || t.probedAt != 0 && m.Now.Sub(t.probedAt) < trusted {
			continue
		}
		if p := m.LastPatternOf(t); t.ReadRate(m.Now) >= p.Thresholds.PopularRate && p.MayBeCache() && len(t.Name) < collector.MaxKeyLen {
			undated = append(undated, t)
		}
	}
	slices.SortFunc(undated, func(a, b *TrackedKey) int { return cmp.Compare(b.ReadRate(m.Now), a.ReadRate(m.Now)) })
	refs := make([]collector.KeyRef, min(len(undated), limit-min(len(m.sizes.unsized), limit/sizeProbeShare)))
	for i, t := range undated[:len(refs)] {
		t.probedAt = m.Now
		refs[i] = collector.KeyRef{Node: t.Node, DB: t.DB, Key: t.Name, Hash: t.Key.hash}
	}
	return m.sizes.addProbes(refs, limit, m.Now)
}

// learnTTL takes in the answer to a probe, unless the key has changed since the question.
func (m *Model) learnTTL(e *collector.Event) {
	k := m.keys.find(e.Hash)
	if k == nil || k.tracked == 0 || k.Absent() || e.Outcome != collector.Hit {
		return
	}
	t := m.tracked.at(k)
	if max(k.writtenAt, t.retimedAt) > t.probedAt {
		return
	}
	k.presence, k.deadline, t.recalledDeadline = Present, 0, 0
	if e.TTL > 0 {
		k.deadline = cmp.Or(e.Time, m.Now).Add(e.TTL)
	}
}
