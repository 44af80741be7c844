package sqlmatch

import (
	"time"

	"github.com/drover/drover/detector/internal/model"
)

const (
	idSlots = 1 << 16
	// idWays is the number of places that an id may have. With one, ids that met by chance would lose
	// statements, and counts would depend on how literals were hashed.
	idWays = 4
)

// idIndex remembers the ids in the keys that missed, and those in the statements that read.
type idIndex struct {
	misses *[idSlots]missedID
	reads  *[idSlots]readID
}

type missedID struct {
	id            uint64
	first, last   Time
	pattern       model.Handle[model.Pattern]
	key           uint64
	misses, votes uint32
	votedOn       Time
	// answeredBy is the last query that was matched with it.
	answeredBy model.Handle[query]
	// filled is true once the key has been filled with data.
	filled bool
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

// miss returns what is known of id. Failing that, it returns the place to give it, which holds another id.
func (ix *idIndex) miss(id uint64) *missedID {
	ways := ix.misses[id%idSlots&^(idWays-1):][:idWays]
	oldest := &ways[0]
	for i := range ways {
		if m := &ways[i]; m.id == id {
			return m
		} else if m.last < oldest.last {
			oldest = m
		}
	}
	return oldest
}

// read is to reads what miss is to misses.
func (ix *idIndex) read(id uint64) *readID {
	ways := ix.reads[id%idSlots&^(idWays-1):][:idWays]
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

// knownMiss and knownRead return nil for an id that is not there.
func (ix *idIndex) knownMiss(id uint64) *missedID {
	if ix.misses != nil && id != 0 {
		if m := ix.miss(id); m.id == id {
			return m
		}
	}
	return nil
}

func (ix *idIndex) knownRead(id uint64) *readID {
	if ix.reads != nil && id != 0 {
		if r := ix.read(id); r.id == id {
			return r
		}
	}
	return nil
}
