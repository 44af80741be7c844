package model

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
)

const (
	// Something busy shows within seenAtOnce of the start of the watch, or within seenInWindows on a sampled server.
	seenAtOnce, seenInWindows = 300 * time.Millisecond, 3 * time.Second
	// An application's processes all begin to read within startUp, and find or fill manyKeys at once.
	startUp, manyKeys = time.Second, 12
)

// FromTheStart reports whether something that first showed on a node at the given time was there when the watch began, or began
// with the application's use of many other keys. It is asked within a minute of that time.
func (m *Model) FromTheStart(node string, at Time) bool {
	slack, h := seenAtOnce, &m.History
	if m.Sampling() {
		slack = seenInWindows
	}
	if at.Sub(max(m.Since, m.Sources.since(node))) <= slack {
		return true
	}
	if h.readSince == 0 || at.Sub(h.readSince) > max(slack, startUp) || m.Sources.HideHits() {
		return false
	}
	used := h.newHits.Sum(h.readSince, m.Now.Add(step))
	if !m.Sampling() { // or else every miss has been taken for one
		used += h.FirstFills.Sum(h.readSince, m.Now.Add(step))
	}
	return used >= manyKeys
}

// noteReading finds when the cache began to be read in earnest.
func (m *Model) noteReading(at Time) {
	h := &m.History
	if h.readSince == 0 && float64(eventtime.LastSecond(&h.Reads, at)) >= m.Config.Thresholds.PopularRate {
		span := time.Second
		if m.Sampling() { // modest traffic shows in few windows
			span = UsualSpan
		}
		h.readSince = h.Reads.Onset(at.Add(-span), at, 1)
	}
}
