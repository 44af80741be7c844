package sqlmatch

import (
	"time"

	"github.com/drover/drover/detector/internal/model"
)

const (
	idSlots = 1 << 16
	// An id has several places. With one, ids that met by chance would lose statements, and counts would depend on how literals
	// were hashed. Misses have more, as the keys of several patterns may hold the same id.
	readWays, missWays = 4, 8
	missRings          = idSlots / missWays
	maxKeptLiterals    = 1 << 18
)

// idIndex remembers the ids in the keys that missed, and those in the statements that read.
type idIndex struct {
	misses *missTable
	reads  *[idSlots]readID
	// literals is a ring of those of the latest statements.
	literals      *[maxKeptLiterals]uint64
	literalsAdded uint64
}

// missTable is many small rings. The ids lie apart from the entries, and are cut to tags, so that they stay in the processor's cache.
type missTable struct {
	entries [missRings][missWays]missedID
	tags    [missRings][missWays]uint32
	oldest  [missRings]uint8
}

// placeOf returns an id's ring, and its tag, which is never zero.
func placeOf(id uint64) (ring uint64, tag uint32) {
	return id % missRings, max(uint32(id/missRings), 1)
}

// missedID is one id in one absence of a key.
type missedID struct {
	first, last   Time
	key           uint64
	votedOn       Time
	pattern       model.Handle[model.Pattern]
	misses, votes uint32
	// answeredBy is a Bloom filter of the queries that were matched with it.
	answeredBy uint32
	// tookMicros is the time from the miss to its fill.
	tookMicros uint32
	// place is the id's position among those of the key.
	place uint8
	// literal is true if it is the one that the pattern's query is known to hold.
	literal bool
	// filled is true once the key has been filled with data, and logged once that has been counted as a fill that the log has.
	filled, logged bool
	// explained is true once a statement has come by the time that the known skew gives for it.
	explained bool
}

type readID struct {
	id           uint64
	first, last  Time
	query        model.Handle[query]
	slack        time.Duration
	reads, votes uint32
	foundRows    bool
}

// addMiss returns an entry for id, in place of the oldest near it.
func (ix *idIndex) addMiss(id uint64) *missedID {
	if ix.misses == nil {
		ix.misses = new(missTable)
	}
	t := ix.misses
	ring, tag := placeOf(id)
	i := t.oldest[ring]
	t.tags[ring][i], t.oldest[ring] = tag, (i+1)%missWays
	return &t.entries[ring][i]
}

// eachMiss visits the entries of id, oldest first.
func (ix *idIndex) eachMiss(id uint64, visit func(*missedID)) {
	if ix.misses == nil || id == 0 {
		return
	}
	t := ix.misses
	ring, tag := placeOf(id)
	for n := range uint8(missWays) {
		if i := (t.oldest[ring] + n) % missWays; t.tags[ring][i] == tag {
			visit(&t.entries[ring][i])
		}
	}
}

// latestMiss returns the newest entry of id, or nil. A key other than zero narrows the search.
func (ix *idIndex) latestMiss(id, key uint64) (latest *missedID) {
	ix.eachMiss(id, func(m *missedID) {
		if key == 0 || m.key == key {
			latest = m
		}
	})
	return latest
}

// read returns what is known of id. Failing that, it returns the place to give it, which holds another id.
func (ix *idIndex) read(id uint64) *readID {
	if ix.reads == nil {
		ix.reads = new([idSlots]readID)
	}
	ways := ix.reads[id%idSlots&^(readWays-1):][:readWays]
	oldest := &ways[0]
	for i := range ways {
		if r := &ways[i]; r.id == id {
			return r
		} else if r.last < oldest.last {
			oldest = r
		}
	}
	return oldest
}

// knownRead returns nil for an id that is not there.
func (ix *idIndex) knownRead(id uint64) *readID {
	if ix.reads != nil && id != 0 {
		if r := ix.read(id); r.id == id {
			return r
		}
	}
	return nil
}

func (ix *idIndex) keepLiterals(s *statement, literals []uint64) {
	if ix.literals == nil {
		ix.literals = new([maxKeptLiterals]uint64)
	}
	if room := maxKeptLiterals - ix.literalsAdded%maxKeptLiterals; room < uint64(len(literals)) {
		ix.literalsAdded += room
	}
	s.firstLiteral = ix.literalsAdded
	ix.literalsAdded += uint64(copy(ix.literals[s.firstLiteral%maxKeptLiterals:], literals))
}

// literalsOf returns none once they have been overwritten.
func (ix *idIndex) literalsOf(s *statement) []uint64 {
	if ix.literals == nil || ix.literalsAdded-s.firstLiteral > maxKeptLiterals {
		return nil
	}
	return ix.literals[s.firstLiteral%maxKeptLiterals:][:s.literals]
}
