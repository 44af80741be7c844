package model

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	maxTracked = 4096
	// Keys that are merely busy may fill this much of the table; the rest is kept for runs of fills.
	forHeat = maxTracked * 3 / 4
	forRun  = maxTracked
	// usualBar is the heat at which a key is tracked while the table is roomy: just below a popular key's. One is let go only at a third of
	// the bar, so that it does not come and go.
	usualBar, roomy, cooledShare = 16, forHeat / 4, 3
	// A sampled key is kept while it has had keptSamples lately, and the table is not half full.
	keptSamples = 3
	// rateMemory is the number of seconds that a key's mean rates cover, and sampleMemory how much of its samples a second leaves.
	rateMemory, sampleMemory = 4, 0.85
)

// TrackedKey is the fuller state of a key that is busy, or is being loaded by many at once.
type TrackedKey struct {
	// Reads and Writes count the current second.
	Reads, Writes uint64
	// unranked counts the commands that have yet to be added to the top keys.
	unranked uint32
	// samples counts the events behind the current second, if they were seen in windows.
	samples uint32

	Key  *Key // nil while the place is free
	Name string
	Node string
	DB   uint32
	// Since is when it began to be tracked.
	Since Time
	// Field is true if the state is that of one field of the key.
	Field bool
	// IDs are those that a query for it may hold, and Slot is its hash slot if it is in a cluster.
	IDs  []uint64
	Slot *int
	// LastReads and LastWrites count the last full second.
	LastReads, LastWrites uint64
	// MeanReads and WriteRate are moving averages over the Seconds that it has been tracked.
	MeanReads, WriteRate float64
	Seconds              int
	// Refreshes counts the times in a row that it was rewritten or deleted before it could expire.
	Refreshes int
	// Scripts counts its writes that were scripts whose inside is not seen.
	Scripts  uint64
	Estimate Estimate
	Wait     *Wait
	Run      *Run

	missers             *missers
	fills               fillTimes
	probedAt, retimedAt Time
	recalledDeadline    Time
	place               uint16
	// serial tells it from the keys that had its place before.
	serial uint64
}

// Estimate is a sampled key's rate over the last few seconds. One second of windows holds too few samples.
type Estimate struct {
	count float64
	// Samples is zero while the key is counted in full.
	Samples, Seconds float64
}

// Rate returns the reads or the writes a second, whichever are more.
func (e *Estimate) Rate() float64 { return e.count / e.Seconds }

func (e *Estimate) add(count uint64, samples uint32, span time.Duration) {
	if samples > 0 || e.Samples > 0 && count == 0 {
		*e = Estimate{sampleMemory*e.count + float64(count), sampleMemory*e.Samples + float64(samples), sampleMemory*e.Seconds + span.Seconds()}
	} else {
		*e = Estimate{}
	}
}

// EstimatedRate is a sampled key's commands a second. Chance must not take it above the node's own count.
func (m *Model) EstimatedRate(t *TrackedKey) float64 {
	return min(t.Estimate.Rate(), cmp.Or(m.Sources.Of(t.Node).CommandRate, math.MaxFloat64))
}

func (t *TrackedKey) count(e *collector.Event, now Time) {
	if t.Run != nil && t.Run.missers != nil && e.Outcome == collector.Hit {
		t.Run.noteLook(e, now)
	}
	t.unranked += e.Weight
	if e.Flags&collector.Sampled != 0 {
		t.samples++
	}
	if e.Op.IsRead() {
		t.Reads += uint64(e.Weight)
	} else if e.Op != collector.OpExpire {
		t.Writes += uint64(e.Weight)
	}
}

// ReadRate returns the key's reads a second.
func (t *TrackedKey) ReadRate(now Time) float64 {
	if t.Estimate.Samples > 0 {
		return t.Estimate.Rate() * t.MeanReads / max(t.MeanReads+t.WriteRate, 1)
	}
	if k := t.Key; t.Seconds <= 1 {
		return float64(k.waiting) / max(now.Sub(k.waitingSince), step).Seconds()
	}
	return t.MeanReads
}

// closeSecond starts a new second. The first one is only a part, and stays out of the averages.
func (t *TrackedKey) closeSecond() {
	share := 1 / float64(min(max(t.Seconds, 1), rateMemory))
	t.MeanReads += share * (float64(t.Reads) - t.MeanReads)
	t.WriteRate += share * (float64(t.Writes) - t.WriteRate)
	if t.Run != nil {
		t.WriteRate = 0 // fills say nothing of how the key is used
	}
	t.LastReads, t.LastWrites, t.Reads, t.Writes = t.Reads, t.Writes, 0, 0
	t.Seconds, t.samples = t.Seconds+1, 0
}

// trackedKeys is a bounded table of TrackedKey. When it fills, the heat needed to enter it rises.
type trackedKeys struct {
	all  []*TrackedKey // indexed by Key.tracked
	free []uint16
	live int
	// bar is the heat at which a key is tracked.
	bar, lowestBar uint16
	// wanted lists the keys with a Wait or a Run.
	wanted []*TrackedKey
	serial uint64
}

func (s *trackedKeys) init(config *Config) {
	lowest := config.Thresholds.HotKeyRate
	for _, named := range config.Patterns {
		lowest = min(lowest, named.Thresholds.HotKeyRate)
	}
	bar := uint16(max(min(usualBar, lowest/2), 1))
	*s = trackedKeys{all: []*TrackedKey{nil}, bar: bar, lowestBar: bar, serial: s.serial}
}

func (s *trackedKeys) at(k *Key) *TrackedKey { return s.all[k.tracked] }

func (s *trackedKeys) watch(t *TrackedKey) {
	if !slices.Contains(s.wanted, t) {
		s.wanted = append(s.wanted, t)
	}
}

// TrackedKeys yields those that are whole keys, and no fields.
func (m *Model) TrackedKeys(yield func(*TrackedKey) bool) {
	for _, t := range m.tracked.all[1:] {
		if t.Key != nil && !t.Field && !yield(t) {
			return
		}
	}
}

// HoldsEntries reports whether a key is a hash whose fields are cache entries of their own.
func (m *Model) HoldsEntries(t *TrackedKey) bool { return m.fields.byField(t.Key.hash) }

// track returns k's fuller state. It makes one if the table holds fewer than limit keys.
func (m *Model) track(k *Key, e *collector.Event, limit int) *TrackedKey {
	s := &m.tracked
	if k.tracked != 0 {
		return s.at(k)
	}
	if s.live >= limit || k == &m.keys.scratch {
		m.dropped.Keys++
		return nil
	}
	if last := len(s.free) - 1; last >= 0 {
		k.tracked, s.free = s.free[last], s.free[:last]
	} else {
		k.tracked, s.all = uint16(len(s.all)), append(s.all, new(TrackedKey))
	}
	s.live, s.serial = s.live+1, s.serial+1
	t := s.at(k)
	*t = TrackedKey{Key: k, Name: string(m.batch.Key(e)), Node: m.batch.Node, DB: e.DB, Since: m.Now, Field: k.hash != e.Hash}
	t.place, t.serial = k.tracked, s.serial
	m.recallKey(t)
	if m.log.OriginLog != nil {
		t.IDs = m.literalIDs(nil, e)
	}
	if m.sight.Cluster {
		t.Slot = new(m.batch.Slot(e))
	}
	if limit == forHeat && k.seenAt-k.waitingSince < 1<<heatHalfLife && e.Op.IsRead() {
		t.Reads = uint64(min(k.waiting, uint32(k.heat)))
	}
	return t
}

// ReviewKeys closes the second that ends at the given time for each tracked key, after review has seen it. It lets
// go of those that have cooled, unless review calls them busy.
func (m *Model) ReviewKeys(at Time, review func(*TrackedKey) (busy bool)) {
	m.rankTracked()
	s := &m.tracked
	switch {
	case s.live >= forHeat:
		s.bar = uint16(min(2*int(s.bar), math.MaxUint16))
	case s.live < roomy:
		s.bar = max(s.bar/2, s.lowestBar)
	}
	if s.live == 0 {
		s.all, s.free = s.all[:1], s.free[:0]
	}
	for _, t := range s.all[1:] {
		k, busy := t.Key, false
		if k != nil && !t.Field {
			t.Estimate.add(max(t.Reads, t.Writes), t.samples, min(at.Sub(t.Since)+step, time.Second)) // its first window stands for a step
			busy = review(t)
		}
		if k == nil || m.Ending {
			continue
		}
		t.closeSecond()
		m.KeyRated.Send(KeySecond{t, at})
		cooled := k.heatAt(at) <= s.bar/cooledShare && (t.Estimate.Samples < keptSamples || s.live >= forHeat/2)
		if cooled && t.Run == nil && t.Wait == nil && !busy {
			s.free, k.tracked, t.Key = append(s.free, k.tracked), 0, nil
			s.live--
		}
	}
}

// PatternOf returns a tracked key's pattern, even if that has changed since the key was last seen.
func (m *Model) PatternOf(t *TrackedKey) *Pattern {
	if p := m.patterns.all[t.Key.pattern]; t.Key.seenAt > p.validFrom {
		return p
	}
	return m.patterns.match([]byte(t.Name))
}

// LastPatternOf is like PatternOf, but learns nothing: taking a report must not change a verdict.
func (m *Model) LastPatternOf(t *TrackedKey) *Pattern {
	if p := m.patterns.all[t.Key.pattern]; p != m.patterns.vacant {
		return p
	}
	return m.patterns.overflow
}
