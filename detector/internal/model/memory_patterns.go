package model

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/detector/timeslot"
)

// PatternMemory is what is known of a pattern, as it is stored. It holds keys only as hashes.
type PatternMemory struct {
	// Path is that of a learned pattern. One that the user has named has only a glob.
	Path       keyshape.Path `json:"path"`
	DB         uint32        `json:"db"`
	LastActive Time          `json:"last_active"`
	// BusyAt is when this was taken, if the pattern was in use then. The rest of a memory may be later.
	BusyAt    Time        `json:"busy_at,omitempty"`
	Mixed     bool        `json:"mixed,omitempty"`
	Usage     usageMemory `json:"usage"`
	LoadTimes loadTimes   `json:"load_times"`
	// Values holds the usual sizes of its values, against which a null marker stands out.
	Values *valueMemory `json:"values,omitempty"`
	Slots  slotMemory   `json:"slots,omitzero"`
	// Deadlines has a storedDeadline for each key whose hash has none of Mask's bits.
	Deadlines []byte `json:"deadlines,omitempty"`
	Mask      uint64 `json:"mask,omitempty"`

	isCache, mayBeCache bool
}

// Gist changes with what the pattern is taken for, with its time slot, and when its keys become four times as many or as few.
func (p *PatternMemory) Gist() string {
	keys := uint64(len(p.Deadlines)/deadlineSize) * (p.Mask + 1)
	return fmt.Sprint(p.Mixed, p.isCache, p.mayBeCache, p.Slots.TurnedAt, p.Slots.Period, bits.Len64(keys/sparse)/2)
}

type usageMemory struct {
	// Counts and Writers are in the order of usage.counts and writers.counts.
	Counts       []uint64 `json:"counts"`
	Writers      []uint32 `json:"writers"`
	WritersReads uint64   `json:"writers_reads"`
	Proven       bool     `json:"proven,omitempty"`
	AllHit       bool     `json:"all_hit,omitempty"`
	ReadsMarkers bool     `json:"reads_markers,omitempty"`
}

type valueMemory struct {
	Common      [sizeClasses]uint32 `json:"common"`
	Varied      [sizeClasses]uint32 `json:"varied"`
	Marker      int                 `json:"marker"`
	MarkerUntil Time                `json:"marker_until"`
}

type slotMemory struct {
	Current  timeslot.Slot `json:"current"`
	Period   time.Duration `json:"period"`
	Keys     uint64        `json:"keys"`
	TurnedAt Time          `json:"turned_at"`
}

// deadlineSize is that of a deadline's hash, time, TTL and weight, which are stored little-endian.
const deadlineSize = 8 + 8 + 4 + 4

// PatternMemories yields each pattern that has been in use, and what there is to store of it.
func (m *Model) PatternMemories(yield func(*Pattern, PatternMemory) bool) {
	for _, p := range m.patterns.named {
		if p.lastActive != 0 && !yield(p, m.memoryOf(p, keyshape.Path{Glob: p.Glob})) {
			return
		}
	}
	for p, path := range m.patterns.tree.Paths {
		if !slices.Contains(m.patterns.named, p) && !yield(p, m.memoryOf(p, path)) {
			return
		}
	}
}

func (m *Model) memoryOf(p *Pattern, path keyshape.Path) PatternMemory {
	u := &p.usage
	out := PatternMemory{
		Path: path, DB: p.DB, LastActive: p.lastActive, Mixed: p.mixed, LoadTimes: p.loadTimes, Mask: p.Deadlines.mask,
		Usage: usageMemory{
			Counts: values(u.counts()), Writers: values(u.writers.counts()), WritersReads: p.total.Reads - u.writers.reads,
			Proven: u.proven && u.stated == UseLearned, AllHit: u.allHit, ReadsMarkers: u.readsMarkers,
		},
	}
	if out.isCache, out.mayBeCache = p.IsCache(), p.MayBeCache(); m.Now.Sub(p.lastActive) < knowingSpan {
		out.BusyAt = m.Now
	}
	if s := p.nulls; s != nil {
		out.Values = &valueMemory{s.past.common, s.past.varied, s.class, s.knownUntil}
	}
	if s := &p.Slots; s.period > 0 {
		out.Slots = slotMemory{s.current, s.period, s.Keys(), s.turnedAt}
	}
	out.Deadlines = make([]byte, 0, deadlineSize*p.Deadlines.Len())
	for _, e := range p.Deadlines.byKey {
		if le := binary.LittleEndian; e.At > m.Now {
			out.Deadlines = le.AppendUint32(le.AppendUint32(le.AppendUint64(le.AppendUint64(out.Deadlines, e.hash), uint64(e.At)), uint32(e.ttl)), e.Weight)
		}
	}
	return out
}

// RecallPattern makes a pattern as it was stored, after Recall. It returns nil if there is no room, or the user no longer names it.
func (m *Model) RecallPattern(from *PatternMemory, now Time) *Pattern {
	var p *Pattern
	if i := slices.IndexFunc(m.patterns.named, func(named *Pattern) bool { return named.Glob == from.Path.Glob }); i >= 0 {
		p = m.patterns.named[i]
	} else if p = m.patterns.tree.Graft(from.Path); p == nil {
		return nil
	}
	p.DB, p.lastActive, p.mixed, p.loadTimes = from.DB, from.LastActive, from.Mixed, from.LoadTimes.completed()
	if p.recalledInUse = from.BusyAt != 0; p.recalledInUse {
		p.recalledLag = max(now.Sub(from.BusyAt)-m.earlier.pause, 0)
	}
	u := &p.usage
	setValues(u.counts(), from.Usage.Counts)
	setValues(u.writers.counts(), from.Usage.Writers)
	u.writers.reads = p.total.Reads - from.Usage.WritersReads // this may wrap, as only the difference is used
	u.proven, u.allHit, u.readsMarkers = u.proven || from.Usage.Proven && u.stated == UseLearned, from.Usage.AllHit, from.Usage.ReadsMarkers
	m.reviewUse(p)
	p.isMarker = u.holdsMarkers()

	if v := from.Values; v != nil {
		p.nulls = &nullStudy{past: valueCounts{common: v.Common, varied: v.Varied}, class: min(max(v.Marker, 0), sizeClasses-1)}
		for i := range sizeClasses {
			p.nulls.past.all += v.Common[i] + v.Varied[i]
		}
		if pause := m.earlier.pause + p.recalledLag; m.Resumed() && v.MarkerUntil > now.Add(-pause) {
			p.nulls.knownUntil = v.MarkerUntil.Add(pause)
		}
	}
	// If its slot has turned since, the first key would pass for the turn.
	if s := from.Slots; now.UTC().Before(s.Current.Start.Add(s.Period)) {
		p.Slots = Slots{current: s.Current, period: s.Period, lastKeys: s.Keys, turnedAt: s.TurnedAt, sampledAt: now, votes: 1}
		p.Reloads.Last = s.TurnedAt
	}
	p.Deadlines.recall(from.Deadlines, from.Mask, now)
	return p
}

// KnewInUse reports whether the run before this one saw all of a pattern's traffic up to its end.
func (m *Model) KnewInUse(p *Pattern) bool { return p.recalledInUse && m.KnewAll() }

func (s *Deadlines) recall(stored []byte, mask uint64, now Time) {
	*s = Deadlines{mask: mask}
	for b := range slices.Chunk(stored[:min(len(stored)/deadlineSize, MaxDeadlines-1)*deadlineSize], deadlineSize) {
		le := binary.LittleEndian
		if e := (Deadline{le.Uint64(b), Time(le.Uint64(b[8:])), max(packedTTL(le.Uint32(b[16:])), 1), le.Uint32(b[20:])}); e.At > now {
			s.byKey = append(s.byKey, e)
		}
	}
	slices.SortFunc(s.byKey, func(a, b Deadline) int { return cmp.Compare(a.hash, b.hash) })
	s.recalled = len(s.byKey) > 0
}

func values[T uint32 | uint64](of []*T) []T {
	out := make([]T, len(of))
	for i, n := range of {
		out[i] = *n
	}
	return out
}

func setValues[T uint32 | uint64](of []*T, to []T) {
	for i := range min(len(of), len(to)) {
		*of[i] = to[i]
	}
}
