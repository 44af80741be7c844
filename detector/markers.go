package detector

import (
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// Some applications keep the null marker for product:42 at a second key, such as product:null:42.
// The first key then misses for ever, and the origin is safe all the same.

const (
	maxMarkerSize = 16
	markerSlots   = 1 << 13
	// sameLookup is the span within which an application reads a key and its marker.
	sameLookup = 100 * time.Millisecond
)

var markerWord = regexp.MustCompile(`(?i)(^|[^a-z])(null|nil|none|neg|negative|absent|missing|not[-_]?found|tombstone)([^a-z]|$)`)

func namesAMarker(pattern string) bool { return markerWord.MatchString(pattern) }

// marksOthers reports whether the pattern's writes are markers for the misses of another pattern.
func (h *habits) marksOthers() bool { return h.markings >= 3 && 2*h.markings >= h.tinyWrites }

func (h *habits) holdsMarkers() bool {
	if h.stated != UseLearned {
		return h.stated == UseMarkers
	}
	return h.markerName && (h.dataFills < 8 || h.hitsUnseen) || h.marksOthers()
}

// markerIndex remembers, by id, recent misses in caches, hits on markers, markers that were absent, and claims of locks.
type markerIndex struct {
	misses, hits, absent, locks *[markerSlots]sighting
	lastLock                    instant
}

type sighting struct {
	id      uint64
	at      instant
	pattern handle[pattern]
	ttl     time.Duration
}

func note(table **[markerSlots]sighting, s sighting) {
	if *table == nil {
		*table = new([markerSlots]sighting)
	}
	(*table)[s.id%markerSlots] = s
}

// seen reports whether id was seen in a pattern other than p, at or after since.
func seen(table *[markerSlots]sighting, id uint64, p handle[pattern], since instant) bool {
	if table == nil {
		return false
	}
	s := &table[id%markerSlots]
	return s.id == id && s.pattern != p && s.at >= since
}

func (m *markerIndex) noteMiss(id uint64, p *pattern, now instant) {
	note(&m.misses, sighting{id: id, at: now, pattern: p.id})
}

func (m *markerIndex) noteHit(key []byte, p *pattern, now instant) {
	note(&m.hits, sighting{id: keyshape.ID(key), at: now, pattern: p.id})
}

// missedBeside returns the pattern in which the id of a marker has just missed, if any.
func (m *markerIndex) missedBeside(key []byte, p *pattern, now instant) handle[pattern] {
	if !p.isMarker {
		return 0
	}
	if id := keyshape.ID(key); seen(m.misses, id, p.id, now.Add(-time.Second)) {
		return m.misses[id%markerSlots].pattern
	}
	return 0
}

// noteMarkerMiss stands in for noteHit where hits are not seen: a marker that was looked for, and did not miss, was there.
func (d *Detector) noteMarkerMiss(key []byte, p *pattern) {
	if marked := d.patterns.get(d.markers.missedBeside(key, p, d.now)); marked != nil {
		marked.habits.readsMarkers = true
	}
	note(&d.markers.absent, sighting{id: keyshape.ID(key), at: d.now, pattern: p.id})
}

// covers reports whether a marker answered the lookup that s was part of.
func (m *markerIndex) covers(s *suspect) bool {
	since := s.at.Add(-sameLookup)
	if h := &s.pattern.habits; h.hitsUnseen {
		return h.readsMarkers && !seen(m.absent, s.id, s.pattern.id, since)
	}
	return seen(m.hits, s.id, s.pattern.id, since)
}

// noteTinyWrite learns whether p holds markers, from what its writes follow.
func (d *Detector) noteTinyWrite(p *pattern, e *collector.Event) {
	h := &p.habits
	if e.Class == collector.ClassData && e.Size > maxMarkerSize || e.Flags&collector.Notified != 0 {
		h.markings -= min(h.markings, 1)
	} else {
		if e.Class != collector.ClassData || d.markers.misses != nil && !h.proven {
			h.tinyWrites++
		}
		if d.markers.misses != nil && h.dataFills <= h.markings+8 && e.Flags&collector.IfPresent == 0 &&
			seen(d.markers.misses, keyshape.ID(d.batch.Key(e)), p.id, d.now.Add(-maxLoadTime/6)) {
			h.markings++
		}
	}
	p.isMarker = h.holdsMarkers()
}

// markedBy returns the busiest pattern that is named like p without its marker word, or else p.
func (s *patternSet) markedBy(p *pattern) *pattern {
	if !p.isMarker {
		return p
	}
	name, marked := strings.TrimRight(markerWord.ReplaceAllString(p.name, "$1"), ":/._-"), p
	s.each(func(other *pattern) {
		if !other.isMarker && strings.HasPrefix(other.name, name) && (marked == p || other.total.Reads > marked.total.Reads) {
			marked = other
		}
	})
	return marked
}
