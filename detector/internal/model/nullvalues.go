package model

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// A library may store anything for "this does not exist": an empty list, or an envelope with the expiry inside. The source
// says only that a small value is common. It is a pattern's marker while it fills far more new ids than it used to, they do
// not come again, and the pattern's other values are larger and varied. A marker is known by its size.

const (
	// The values of the last recentSeconds are set against the last pastValues or so before them.
	recentSeconds, pastValues = 3, 4096
	// A marker takes oddsFactor times its usual odds against the other values, and leastMarked fills more.
	oddsFactor, leastMarked = 3, 10
	// A key that is asked for within sameRequest of its fill has not come again, and one that is left alone for probation has not either.
	sameRequest, probation = 250 * time.Millisecond, 750 * time.Millisecond
	// One in retryShare may, as scanners retry.
	retryShare = 6
	// A pattern is warm from warmReads reads for each first fill.
	warmReads = 1.5
	// With no fills to judge by, a marker is kept for markerMemory, which spans the pauses between windows.
	markerMemory = time.Minute
	// From crowdedFills on, one fill in sparseFills is held, for all.
	crowdedFills, sparseFills = 96, 25 * time.Millisecond

	// Sizes are told apart in classes of sizeStep bytes. A marker may span three, as its ids vary in length, or five from
	// leastTimed bytes on, as its times do.
	leastTimed  = 32
	sizeStep    = 4
	sizeClasses = collector.MaxCommonSize/sizeStep + 2
	// Values below leastRecord are counters, flags and enums. Common ones are too, up to leastCommonRecord.
	leastRecord, leastCommonRecord = 12, 48
)

// valueCounts counts stored values by the class of their size.
type valueCounts struct {
	common, varied [sizeClasses]uint32
	all            uint32
}

func sizeClass(size uint32) int { return int(min(size/sizeStep, sizeClasses-1)) }

// nearClass reports whether a value of one class may be the same marker as one of another.
func nearClass(class, marker int) bool {
	return max(class-marker, marker-class) <= 1+min(marker*sizeStep/leastTimed, 1)
}

func (c *valueCounts) add(other *valueCounts) {
	for i := range sizeClasses {
		c.common[i] += other.common[i]
		c.varied[i] += other.varied[i]
	}
	c.all += other.all
}

func (c *valueCounts) halve() {
	c.all = 0
	for i := range sizeClasses {
		c.common[i], c.varied[i] = c.common[i]/2, c.varied[i]/2
		c.all += c.common[i] + c.varied[i]
	}
}

// against counts the values that are like a common one of a class, the others, and those among them that look like records beside it.
func (c *valueCounts) against(class int) (alike, others, records float64) {
	for i := range sizeClasses {
		switch common, varied := float64(c.common[i]), float64(c.varied[i]); {
		case nearClass(i, class):
			alike += common
		case i < class || i*sizeStep < leastRecord:
		case i*sizeStep >= leastCommonRecord && 2*i >= 3*class:
			records += varied + common
		default:
			records += varied
		}
	}
	return alike, float64(c.all) - alike, records
}

// heldFill is the fill of a new id with a common value.
type heldFill struct {
	Lookup
	class int
	// marked is true once it has been counted as a marker.
	marked bool
}

// nullStudy finds a pattern's marker.
type nullStudy struct {
	// recent has the current second first, which began at since.
	recent [recentSeconds]valueCounts
	past   valueCounts
	since  Time

	held    []heldFill
	skipped uint32
	// class is that of the marker, which holds until knownUntil.
	class      int
	knownUntil Time
}

// age moves the counts on. The past stands still while there is a marker, so that a scan does not become usual.
func (s *nullStudy) age(now Time) {
	if now < s.since {
		s.since, s.knownUntil, s.held = now, 0, nil // the clock has restarted
	}
	for range min(now.Sub(s.since)/time.Second, recentSeconds) {
		if now >= s.knownUntil {
			s.past.add(&s.recent[recentSeconds-1])
		}
		for s.past.all > pastValues {
			s.past.halve()
		}
		copy(s.recent[1:], s.recent[:])
		s.recent[0], s.since = valueCounts{}, now
	}
}

func (s *nullStudy) hold(f heldFill) {
	if n := len(s.held); n >= crowdedFills && f.At.Sub(s.held[n-1].At) < sparseFills {
		s.skipped += f.Weight
		return
	}
	f.Weight, s.skipped = f.Weight+s.skipped, 0
	s.held = append(s.held, f)
}

// classOfStore takes note of a stored value, and returns its class in the pattern, which is never ClassCommon.
func (m *Model) classOfStore(k *Key, p *Pattern, e *collector.Event) collector.Class {
	class, common := e.Class, e.Class == collector.ClassCommon || e.Class == collector.ClassFlag
	if class == collector.ClassCommon {
		class = collector.ClassData
	}
	if class == collector.ClassNull || e.Flags&(collector.Notified|collector.Own) != 0 || p == m.patterns.overflow {
		return class
	}
	if p.nulls == nil {
		p.nulls = new(nullStudy)
	}
	s, size := p.nulls, sizeClass(e.Size)
	if s.age(m.Now); !common {
		s.recent[0].all++
		s.recent[0].varied[size]++
		return class
	}
	s.recent[0].all++
	s.recent[0].common[size]++
	marker := m.Now < s.knownUntil && nearClass(size, s.class) && !k.has(wasCached)
	if k.presence != Present && k.waiting > 0 && (k.isNew() || k.has(holdsNull) && k.mayNotExist()) && p.MayBeCache() {
		l := Lookup{key: k, Hash: k.hash, Pattern: p, At: m.Now, Host: m.hostOf(e), Weight: e.Weight, NullFill: true, sampled: m.sight.Sampled}
		s.hold(heldFill{l, size, marker})
	}
	if marker {
		return collector.ClassNull
	}
	return class
}

// reviewNullValues learns a pattern's marker, or forgets it.
func (m *Model) reviewNullValues(p *Pattern, at Time) {
	s := p.nulls
	if s == nil {
		return
	}
	s.age(m.Now)
	from := at.Add(-recentSeconds * time.Second)
	s.held = slices.DeleteFunc(s.held, func(f heldFill) bool { return f.At < from })
	known := m.Now < s.knownUntil
	if len(s.held) < leastMarked && !known {
		return
	}
	var recent valueCounts
	for i := range s.recent {
		recent.add(&s.recent[i])
	}
	class := s.class
	if !known {
		class = s.likeliest(&recent)
	}
	switch {
	case s.standsOut(class, &recent) && p.MayBeCache() && m.staysAway(s.held, class) && (known || s.addsFills(p, class, from, at)):
		s.class, s.knownUntil = class, m.Now.Add(markerMemory)
		m.markHeld(p)
	case recent.all >= 2*leastMarked || !m.Sampling():
		s.knownUntil = 0
	}
}

// likeliest returns the class whose common values are furthest above their usual share.
func (s *nullStudy) likeliest(recent *valueCounts) (class int) {
	var most float64
	for i, n := range recent.common {
		if excess := float64(n) - float64(s.past.common[i])*float64(recent.all)/float64(s.past.all+1); excess > most {
			class, most = i, excess
		}
	}
	return class
}

// standsOut reports whether common values of a class have grown against records, which a crawler or a flush does not make them do.
func (s *nullStudy) standsOut(class int, recent *valueCounts) bool {
	alikeBefore, othersBefore, records := s.past.against(class)
	alike, others, _ := recent.against(class)
	odds := (alikeBefore + 1) / (othersBefore + 1)
	return records >= fewest && 2*records >= othersBefore && alike >= oddsFactor*odds*(others+fewest)+leastMarked
}

// addsFills reports whether the pattern was warm, and has more first fills now, so that its odds have not changed by chance.
func (s *nullStudy) addsFills(p *Pattern, class int, from, to Time) bool {
	h := &p.History
	if from.Sub(p.firstSeen) < time.Second {
		return false
	}
	reads, _ := p.UsualRate(&h.Reads, from)
	fills, _ := p.UsualRate(&h.FirstFills, from)
	alike, others, _ := s.past.against(class)
	return reads >= warmReads*fills && float64(h.FirstFills.Sum(from, to)) >= fills*to.Sub(from).Seconds()*(1+alike/(alike+others))
}

// staysAway reports whether enough new ids have been filled with values of a class, and hardly any has been used since.
func (m *Model) staysAway(held []heldFill, class int) bool {
	var tried, back int
	for i := range held {
		// Windows show too little of the reads to wait for them.
		if f := &held[i]; nearClass(f.class, class) && (f.sampled || m.Now.Sub(f.At) >= probation) {
			if tried++; m.cameAgain(f) {
				back++
			}
		}
	}
	return tried >= leastMarked && retryShare*back <= tried
}

func (m *Model) cameAgain(f *heldFill) bool {
	k := m.keys.find(f.Hash)
	return k != nil && (k.writtenAt > f.At || k.seenAt.Sub(f.At) > sameRequest)
}

// markHeld counts anew, as markers, the fills that were taken for data before the marker was known.
func (m *Model) markHeld(p *Pattern) {
	for i := range p.nulls.held {
		f := &p.nulls.held[i]
		if f.marked || !nearClass(f.class, p.nulls.class) || m.cameAgain(f) {
			continue
		}
		if f.marked = true; f.key.hash == f.Hash {
			f.key.marks = f.key.marks&^(wasCached|wasLoaded|holdsFlag) | holdsNull
			p.Deadlines.remove(f.Hash, m.Now)
		}
		if f.sampled { // its miss is still pending, and is settled by the share of the fills
			p.sample.fills, p.sample.nulls = max(p.sample.fills-1, 0), p.sample.nulls+1
			continue
		}
		for _, fills := range []*Series{&p.History.FirstFills, &m.History.FirstFills, &p.Losses.Keys, &p.Losses.Loads} {
			fills.counts.Take(f.At, uint64(f.Weight))
		}
		m.History.Explained.add(f.At, uint64(f.Weight))
		m.countAbsent(&f.Lookup)
	}
}
