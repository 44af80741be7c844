package model

import (
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// Some applications keep the null marker for product:42 at a second key, such as product:null:42.
// The first key then misses for ever, and the origin is safe all the same.

const (
	// maxMarkerSize holds "null" in any serializer's wrapping.
	maxMarkerSize = 16
	sightingSlots = 1 << 13
	// sameLookup is the span within which an application reads a key and its marker, and markingDelay that in which it stores one.
	sameLookup, markingDelay = 100 * time.Millisecond, 5 * time.Second
	// Ids meet by chance, so it takes leastMarkings to make a pattern one of markers. One with mostDataFills holds data, whatever its name.
	leastMarkings, mostDataFills = 3, 8
)

// marksOthers reports whether the pattern's writes are markers for the misses of another pattern.
func (u *usage) marksOthers() bool {
	return u.markings >= leastMarkings && 2*u.markings >= u.tinyWrites
}

func (u *usage) holdsMarkers() bool {
	if u.stated != UseLearned {
		return u.stated == UseMarkers
	}
	return u.markerName && (u.dataFills < mostDataFills || u.hitsUnseen) || u.marksOthers()
}

// markerIndex remembers recent misses in caches, hits on markers, markers that were absent, and locks that were taken.
type markerIndex struct {
	misses, hits, absent, locks sightings
	lastLock                    Time
}

// sightings holds the latest sighting of each id, as far as there is room.
type sightings struct{ slots *[sightingSlots]sighting }

type sighting struct {
	id      uint64
	at      Time
	pattern Handle[Pattern]
	ttl     time.Duration
}

func (t *sightings) note(s sighting) {
	if t.slots == nil {
		t.slots = new([sightingSlots]sighting)
	}
	t.slots[s.id%sightingSlots] = s
}

// find returns the sighting of id, if that was in a pattern other than p, at or after since.
func (t *sightings) find(id uint64, p Handle[Pattern], since Time) *sighting {
	if t.slots != nil {
		if s := &t.slots[id%sightingSlots]; s.id == id && s.pattern != p && s.at >= since {
			return s
		}
	}
	return nil
}

// missedBeside returns the pattern in which the id of a marker has just missed, if any.
func (m *Model) missedBeside(key []byte, p *Pattern) *Pattern {
	if !p.isMarker {
		return nil
	}
	if s := m.markers.misses.find(keyshape.ID(key), p.ID, m.Now.Add(-time.Second)); s != nil {
		return m.Pattern(s.pattern)
	}
	return nil
}

// noteMarkerMiss is for where hits are not seen: a marker that was looked for, and did not miss, was there.
func (m *Model) noteMarkerMiss(key []byte, p *Pattern) {
	if marked := m.missedBeside(key, p); marked != nil {
		marked.usage.readsMarkers = true
	}
	m.markers.absent.note(sighting{id: keyshape.ID(key), at: m.Now, pattern: p.ID})
}

// covers reports whether a marker answered a lookup.
func (x *markerIndex) covers(l *Lookup) bool {
	p, since := l.Pattern, l.At.Add(-sameLookup)
	if p.usage.hitsUnseen {
		return p.usage.readsMarkers && x.absent.find(l.id, p.ID, since) == nil
	}
	return x.hits.find(l.id, p.ID, since) != nil
}

// noteTinyWrite learns whether p holds markers, from what its writes follow.
func (m *Model) noteTinyWrite(p *Pattern, e *collector.Event) {
	u, misses := &p.usage, &m.markers.misses
	if e.Class == collector.ClassData && e.Size > maxMarkerSize || e.Flags&collector.Notified != 0 {
		u.markings -= min(u.markings, 1)
	} else {
		if e.Class != collector.ClassData || misses.slots != nil && !u.proven {
			u.tinyWrites++
		}
		if misses.slots != nil && u.dataFills <= u.markings+mostDataFills && e.Flags&collector.IfPresent == 0 &&
			misses.find(keyshape.ID(m.batch.Key(e)), p.ID, m.Now.Add(-markingDelay)) != nil {
			u.markings++
		}
	}
	p.isMarker = u.holdsMarkers()
}

// MarkedBy returns the busiest pattern that is named like p without its marker word, or else p.
func (m *Model) MarkedBy(p *Pattern) *Pattern {
	if !p.isMarker {
		return p
	}
	name, marked := keyshape.WithoutMarker(p.Name), p
	for other := range m.Patterns() {
		if !other.isMarker && strings.HasPrefix(other.Name, name) && (marked == p || other.total.Reads > marked.total.Reads) {
			marked = other
		}
	}
	return marked
}
