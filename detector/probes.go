package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// reprobe is how long the answer to a probe is trusted.
const reprobe = time.Minute

// NextProbes returns up to limit popular keys whose deadline is unknown, busiest first. The caller
// asks the server for their TTL, and passes the answers in as OpTTL events.
func (d *Detector) NextProbes(limit int) []collector.KeyRef {
	var undated []*trackedKey
	for _, t := range d.tracked.all[1:] {
		k := t.state
		if k == nil || k.absent() || t.field {
			continue
		}
		// Where writes can go unseen, a deadline is never known for long.
		trusted, sampled := reprobe, d.sources.stateOf(t.node).Sampled
		if sampled {
			trusted = reprobe / 6
		}
		if k.deadline != 0 && !sampled || t.probedAt != 0 && d.now.Sub(t.probedAt) < trusted {
			continue
		}
		if p := d.lastPatternOf(t); t.readRate(d.now) >= p.thresholds.PopularRate && p.mayBeCache() && len(t.key) < collector.MaxKeyLen {
			undated = append(undated, t)
		}
	}
	slices.SortFunc(undated, func(a, b *trackedKey) int { return cmp.Compare(b.readRate(d.now), a.readRate(d.now)) })
	refs := make([]collector.KeyRef, min(len(undated), limit))
	for i, t := range undated[:len(refs)] {
		t.probedAt = d.now
		refs[i] = collector.KeyRef{Node: t.node, DB: t.db, Key: t.key, Hash: t.state.hash}
	}
	return refs
}

// learnTTL takes in the answer to a probe, unless the key has changed since the question.
func (d *Detector) learnTTL(e *collector.Event) {
	k := d.keys.find(e.Hash)
	if k == nil || k.tracked == 0 || k.absent() || e.Outcome != collector.Hit {
		return
	}
	if t := d.tracked.at(k); max(k.writtenAt, t.retimedAt) > t.probedAt {
		return
	}
	k.presence, k.deadline = present, 0
	if e.TTL > 0 {
		k.deadline = cmp.Or(e.Time, d.now).Add(e.TTL)
	}
}
