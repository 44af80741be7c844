package detector

import (
	"cmp"
	"time"

	"github.com/drover/drover/sketch"
)

// pattern is what is known of one family of keys.
type pattern struct {
	// Keys seen up to validFrom must be classified again.
	validFrom instant
	active    bool
	// isMarker is true when the keys are null markers for the keys of another pattern.
	isMarker bool
	id       handle[pattern]
	total    Traffic

	name, glob string
	thresholds *Thresholds
	node       string
	db         uint32
	firstSeen  instant
	lastActive instant
	// countedAt is when its distinct keys were last counted for an incident.
	countedAt instant

	window    sketch.Rolling[patternWindow]
	habits    habits
	loadTimes loadTimes
	deadlines deadlineSet
	history   history
	scan      scanState
	sample    fillSample
	wave      waveState
	link      link
	slots     slotState
	optional  optionalFields
}

// patternWindow sums up a pattern since some point in time.
type patternWindow struct {
	before   Traffic // the totals at that point
	distinct sketch.Distinct
	// reported is the count of distinct that reports show.
	reported sketch.Reading
	ttls     ttlSummary
}

func (w *patternWindow) reportedKeys() uint64 { return max(w.reported.Count, w.distinct.LastCount()) }

// history is a pattern's last minute.
type history struct {
	recorded                         Traffic
	reads, misses, fills, firstFills series
}

// record moves the traffic of the step that ends at the given time into the history.
func (d *Detector) record(p *pattern, end instant) {
	h, at := &p.history, end.Add(-step)
	fresh := p.total.minus(h.recorded)
	if fresh == (Traffic{}) {
		return
	}
	h.recorded, p.lastActive = p.total, end
	h.reads.Add(at, fresh.Reads)
	h.misses.Add(at, fresh.Misses)
	h.fills.Add(at, fresh.Fills)
	p.habits.addReads(fresh.Reads, fresh.Misses)
	if !p.isMarker && !p.habits.otherUse() {
		d.history.reads.Add(at, fresh.Reads)
		d.history.misses.Add(at, fresh.Misses)
		d.history.fills.Add(at, fresh.Fills)
	}
}

// baselineSpan is how far back a pattern's usual rates are taken from.
const baselineSpan = 40 * time.Second

// usualRate returns the mean rate of s before the given time. It is not known until the pattern
// has been watched for a second.
func (p *pattern) usualRate(s *series, before instant) (rate float64, known bool) {
	from := max(before.Add(-baselineSpan), p.firstSeen)
	span := before.Sub(from)
	if span < time.Second {
		return 0, false
	}
	return float64(s.Sum(from, before)) / span.Seconds(), true
}

func (p *pattern) noteTTL(ttl time.Duration) {
	windows := p.window.All()
	for i := range windows {
		windows[i].ttls.merge(ttlSummary{min: ttl, max: ttl, seconds: ttl.Seconds(), n: 1})
	}
}

// absorb takes over the counts of a pattern that turned out to be part of p.
func (p *pattern) absorb(from *pattern) {
	recent := from.total.minus(from.window.Window().before)
	p.total = p.total.plus(recent)
	p.history.recorded = p.history.recorded.plus(recent)
	windows := p.window.All()
	for i := range windows {
		windows[i].distinct.Merge(&from.window.Window().distinct)
		windows[i].ttls.merge(from.window.Window().ttls)
	}
}

type ttlSummary struct {
	min, max time.Duration
	seconds  float64
	n        uint64
}

func (s *ttlSummary) merge(other ttlSummary) {
	if other.n == 0 {
		return
	}
	s.min, s.max = min(cmp.Or(s.min, other.min), other.min), max(s.max, other.max)
	s.seconds += other.seconds
	s.n += other.n
}

func (s *ttlSummary) report() TTLRange {
	if s.n == 0 {
		return TTLRange{}
	}
	return TTLRange{Min: s.min.Seconds(), Mean: s.seconds / float64(s.n), Max: s.max.Seconds()}
}

func (t Traffic) plus(u Traffic) Traffic {
	return Traffic{
		t.Reads + u.Reads, t.Misses + u.Misses, t.Writes + u.Writes, t.Fills + u.Fills, t.OriginLoads + u.OriginLoads,
		t.FieldMisses + u.FieldMisses, t.RefusedWrites + u.RefusedWrites, t.Errors + u.Errors, t.BytesRead + u.BytesRead, t.BytesWritten + u.BytesWritten,
	}
}

func (t Traffic) minus(u Traffic) Traffic {
	return Traffic{
		t.Reads - u.Reads, t.Misses - u.Misses, t.Writes - u.Writes, t.Fills - u.Fills, t.OriginLoads - u.OriginLoads,
		t.FieldMisses - u.FieldMisses, t.RefusedWrites - u.RefusedWrites, t.Errors - u.Errors, t.BytesRead - u.BytesRead, t.BytesWritten - u.BytesWritten,
	}
}

// below reports whether t must have started afresh since it was u.
func (t Traffic) below(u Traffic) bool {
	return t.Reads < u.Reads || t.Misses < u.Misses || t.Writes < u.Writes || t.Fills < u.Fills || t.OriginLoads < u.OriginLoads
}
