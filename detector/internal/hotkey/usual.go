package hotkey

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

const (
	// Fewer other reads a second than leastTail say nothing of how the traffic has grown.
	leastTail = 50
	// A rise to near the threshold is kept from the normal for doubtSeconds, as samples may take that long to show it to be hot.
	doubtSeconds = 30
	// maxRemembered is the number of standing or nearly hot keys whose hours are kept while they are not tracked.
	maxRemembered = 512
)

// usual is a key's normal rate.
type usual struct {
	normal.Level
	// tail is the rest of the traffic in the same seconds, and growth the share by which that is now higher.
	tail      normal.Level
	growth    float64
	fromStart bool
	// sampled is true if it began from an estimate, which has been taken on the high side.
	sampled bool
	// doubted counts the seconds in a row that have been kept from it.
	doubted int
}

// begin is for the first seconds in which a key is tracked, of which one is only a part.
func (u *usual) begin(m *model.Model, t *model.TrackedKey, was keyMemory) {
	rate := float64(rateOf(t, cautionSigmas))
	u.sampled, u.fromStart = t.Estimate.Samples > 0, u.fromStart || m.FromTheStart(t.Node, t.Since)
	switch {
	case !u.fromStart:
		u.Level = normal.Since(0, t.Since.Sub(m.Since))
	case was.Risen || was.Level != nil && m.KnewAll():
		u.Level = was.Level.Level()
	case m.KnewAll() && !m.LastPatternOf(t).Slots.Known():
		u.Level = normal.Since(0, time.Minute)
	default:
		u.Level = normal.Since(max(rate, u.Rate()), 0)
	}
}

// accept makes a rate the normal, as if it had been so for a span.
func (u *usual) accept(rate float64, span time.Duration) {
	u.Accept(rate, span)
	u.tail, u.growth = normal.Level{}, 0
}

// follow lets a key that is warm anyway rise in step with the rest of the traffic. For any other, that is news.
func (u *usual) follow(tail, threshold float64) {
	if u.growth = 0; u.tail.Rate() >= leastTail && u.Rate() >= stillWarm*threshold {
		u.growth = max(tail/u.tail.Rate()-1, 0)
	}
}

func (u *usual) expected() float64 { return (1 + u.growth) * u.Rate() }

func (u *usual) ceiling() float64 {
	if u.sampled {
		return u.expected() + u.Margin(time.Second)
	}
	return u.expected() + u.WideMargin(time.Second)
}

func (u *usual) learn(rate, tail, threshold float64, standing bool) {
	switch warm := rate >= stillWarm*threshold; {
	case warm && rate > u.ceiling() && u.doubted < doubtSeconds:
		u.doubted++
		return
	case standing && !warm: // its pauses say nothing of how hot it is in between
		return
	case rate <= u.ceiling():
		u.doubted = 0
	}
	u.Learn(rate, standing)
	u.tail.Learn(tail, standing)
}

// history holds the hours in which keys have been standing, or nearly so.
type history struct{ byKey map[uint64]*normal.Days }

// identity is a key's hash or, where the name changes with a time slot, its pattern's.
func identity(m *model.Model, t *model.TrackedKey) uint64 {
	if p := m.LastPatternOf(t); p.Slots.Known() {
		return xxh3.HashString(p.Name)
	}
	return t.Key.Hash()
}

// of returns nil for a key that has no hours.
func (h *history) of(m *model.Model, t *model.TrackedKey) *normal.Days {
	return h.byKey[identity(m, t)]
}

func (h *history) note(m *model.Model, t *model.TrackedKey, at eventtime.Time, rate float64) {
	id := identity(m, t)
	r := h.byKey[id]
	if r == nil {
		if h.byKey == nil {
			h.byKey = map[uint64]*normal.Days{}
		}
		if len(h.byKey) == maxRemembered {
			delete(h.byKey, slices.MinFunc(slices.Collect(maps.Keys(h.byKey)), func(a, b uint64) int {
				return cmp.Or(cmp.Compare(h.byKey[a].Last(), h.byKey[b].Last()), cmp.Compare(a, b))
			}))
		}
		r = new(normal.Days)
		h.byKey[id] = r
	}
	r.Note(at, rate)
}
