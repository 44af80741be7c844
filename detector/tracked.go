package detector

import (
	"math"

	"github.com/drover/drover/collector"
)

const (
	maxTracked = 4096
	// Keys that are merely busy may fill this much of the table; the rest is kept for stampedes.
	forHeat     = maxTracked * 3 / 4
	forStampede = maxTracked
	usualBar    = 16
)

// trackedKey is the fuller state of a key that is busy, or is being loaded by many at once.
type trackedKey struct {
	// reads and writes count the current second.
	reads, writes uint64
	// unranked counts the commands that have yet to be added to the top keys.
	unranked uint32
	// samples counts the events behind the current second, if they were seen in windows.
	samples uint32

	state *keyState // nil while the place is free
	key   string
	node  string
	db    uint32
	// field is true if the state is that of one field of the key.
	field bool
	// ids are those that a query for it may hold, and slot is its hash slot if it is in a cluster.
	ids  []uint64
	slot *int
	// lastReads and lastWrites count the last full second.
	lastReads, lastWrites uint64
	// meanReads and writeRate are moving averages over the seconds that it has been tracked.
	meanReads, writeRate float64
	seconds              int
	// refreshes counts the times in a row that it was rewritten or deleted before it could expire.
	refreshes           int
	probedAt, retimedAt instant
	estimate            rateEstimate
	hot                 hotRun
	burst               *burst
	pileUp              *pileUp
}

func (t *trackedKey) count(e *collector.Event) {
	t.unranked += e.Weight
	if e.Flags&collector.Sampled != 0 {
		t.samples++
	}
	if e.Op.IsRead() {
		t.reads += uint64(e.Weight)
	} else if e.Op != collector.OpExpire {
		t.writes += uint64(e.Weight)
	}
}

// readRate returns the key's reads a second.
func (t *trackedKey) readRate(now instant) float64 {
	if t.estimate.samples > 0 {
		return t.estimate.rate() * t.meanReads / max(t.meanReads+t.writeRate, 1)
	}
	if k := t.state; t.seconds < 2 {
		return float64(k.waiting) / max(now.Sub(k.waitingSince), step).Seconds()
	}
	return t.meanReads
}

// closeSecond starts a new second. The first one is only a part, and stays out of the averages.
func (t *trackedKey) closeSecond() {
	const memory = 4 // seconds
	share := 1 / float64(min(max(t.seconds, 1), memory))
	t.meanReads += share * (float64(t.reads) - t.meanReads)
	t.writeRate += share * (float64(t.writes) - t.writeRate)
	if t.burst != nil {
		t.writeRate = 0 // fills say nothing of how the key is used
	}
	t.lastReads, t.lastWrites, t.reads, t.writes = t.reads, t.writes, 0, 0
	t.seconds, t.samples = t.seconds+1, 0
}

// trackedKeys is a bounded table of trackedKey. When it fills, the heat needed to enter it rises.
type trackedKeys struct {
	all  []*trackedKey // indexed by keyState.tracked
	free []uint16
	live int
	// bar is the heat at which a key is tracked.
	bar, lowestBar uint16
	// bursting lists the keys with a burst or a pile-up.
	bursting []*trackedKey
}

func (s *trackedKeys) init(config *Config) {
	lowest := config.Thresholds.HotKeyRate
	for _, named := range config.Patterns {
		lowest = min(lowest, named.Thresholds.HotKeyRate)
	}
	bar := uint16(max(min(usualBar, lowest/2), 1))
	*s = trackedKeys{all: []*trackedKey{nil}, bar: bar, lowestBar: bar}
}

func (s *trackedKeys) at(k *keyState) *trackedKey { return s.all[k.tracked] }

// track returns k's fuller state. It makes one if the table holds fewer than limit keys.
func (d *Detector) track(k *keyState, e *collector.Event, limit int) *trackedKey {
	s := &d.tracked
	if k.tracked != 0 {
		return s.at(k)
	}
	if s.live >= limit || k == &d.keys.scratch {
		d.dropped.Keys++
		return nil
	}
	if last := len(s.free) - 1; last >= 0 {
		k.tracked, s.free = s.free[last], s.free[:last]
	} else {
		k.tracked, s.all = uint16(len(s.all)), append(s.all, new(trackedKey))
	}
	s.live++
	t := s.at(k)
	*t = trackedKey{state: k, key: string(d.batch.Key(e)), node: d.batch.Node, db: e.DB, field: k.hash != e.Hash}
	if d.log.present {
		t.ids = d.literalIDs(nil, e)
	}
	if d.source.state.Cluster {
		t.slot = new(d.batch.Slot(e))
	}
	if limit == forHeat && k.seenAt-k.waitingSince < 1<<heatHalfLife && e.Op.IsRead() {
		t.reads = uint64(min(k.waiting, uint32(k.heat)))
	}
	return t
}

// reviewTracked runs once a second: it judges each key's rate, and lets go of those that cooled.
func (d *Detector) reviewTracked(at instant) {
	d.rankTracked()
	s := &d.tracked
	switch {
	case s.live >= forHeat:
		s.bar = uint16(min(2*int(s.bar), math.MaxUint16))
	case s.live < forHeat/4:
		s.bar = max(s.bar/2, s.lowestBar)
	}
	if s.live == 0 {
		s.all, s.free = s.all[:1], s.free[:0]
	}
	for _, t := range s.all[1:] {
		k := t.state
		if k == nil {
			continue
		}
		if !t.field {
			d.reviewHeat(t, at)
		}
		if d.ending {
			continue
		}
		t.closeSecond()
		if d.sampling() {
			d.lookWhenDue(t, at)
		}
		cooled := k.heatAt(at) <= s.bar/3 && (t.estimate.samples < 3 || s.live >= forHeat/2)
		if cooled && t.burst == nil && t.pileUp == nil && t.hot.incident == nil {
			s.free, k.tracked, t.state = append(s.free, k.tracked), 0, nil
			s.live--
		}
	}
}

// patternOf returns a tracked key's pattern, even if that has changed since the key was last seen.
func (d *Detector) patternOf(t *trackedKey) *pattern {
	if p := d.patterns.all[t.state.pattern]; t.state.seenAt > p.validFrom {
		return p
	}
	return d.patterns.match([]byte(t.key))
}

// lastPatternOf is like patternOf, but learns nothing: taking a report must not change a verdict.
func (d *Detector) lastPatternOf(t *trackedKey) *pattern {
	if p := d.patterns.all[t.state.pattern]; p != d.patterns.vacant {
		return p
	}
	return d.patterns.overflow
}
