package model

import (
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// OriginLog knows from a database's log which misses have reached the origin.
type OriginLog interface {
	// NoteMiss takes in the ids of a key that has missed.
	NoteMiss(MissedKey)
	// Literal picks, from the ids of a key, the one that its query is likeliest to hold.
	Literal(p *Pattern, ids []uint64) uint64
	// Awaits reports whether a lookup with no fill should wait for the log, and Clears whether it is known not to have been a load.
	Awaits(*Lookup) bool
	Clears(*Lookup) bool
	// ProvesLoads reports whether a pattern's misses that go unfilled are seen to reach the database.
	ProvesLoads(*Pattern) bool
	// Forget says that a pattern has been given up.
	Forget(*Pattern)
}

// MissedKey tells of a miss, or of its fill.
type MissedKey struct {
	Hash    uint64
	Pattern *Pattern
	// IDs are the hashes that the log would have for the ids in Name. Both are valid only during the call.
	Name []byte
	IDs  []uint64
	At   Time
	// FilledBy is the connection that has just stored data or a marker. It is zero for a miss.
	FilledBy uint32
	// New is false for the fill of a miss that has been told of, and Filled is true if the key now holds data.
	New, Filled bool
}

// logLink is the model's side of a database's log. Its OriginLog is nil until a source reads one.
type logLink struct {
	OriginLog
	// idSpace tells the secret that its literals are keyed with. unmatchable is true when the keys' ids are not.
	idSpace     uint64
	unmatchable bool
	ids         [keyshape.MaxIDs]uint64
}

// UseLog makes the model tell a log of misses, and ask it about them.
func (m *Model) UseLog(log OriginLog) { m.log.OriginLog = log }

// HasLog reports whether a database's log is read.
func (m *Model) HasLog() bool { return m.log.OriginLog != nil }

// LogProvesLoads reports whether a pattern's misses that go unfilled are seen to reach the database.
func (m *Model) LogProvesLoads(p *Pattern) bool {
	return m.log.OriginLog != nil && m.log.ProvesLoads(p)
}

// IDsUnmatchable reports whether the ids in some keys are hashed in another way than the log's literals.
func (m *Model) IDsUnmatchable() bool { return m.log.unmatchable }

// literalIDs appends the hashes that the log would have for the ids in an event's key, the likeliest
// first. Where the log's hashes are keyed, only whoever saw the key could work them out.
func (m *Model) literalIDs(ids []uint64, e *collector.Event) []uint64 {
	switch m.log.idSpace {
	case 0:
		return keyshape.IDs(ids, m.batch.Key(e))
	case m.batch.IDSpace:
		return m.batch.AppendIDs(ids, e)
	}
	return ids
}

// tellLog passes on a key that missed at the given time, for a miss or for its fill.
func (m *Model) tellLog(k *Key, p *Pattern, e *collector.Event, at Time) {
	l := &m.log
	if l.OriginLog == nil {
		return
	}
	l.unmatchable = l.idSpace != m.batch.IDSpace && (l.idSpace != 0 || l.unmatchable || e.Flags&collector.Masked != 0)
	ids := m.literalIDs(l.ids[:0], e)
	if k.tracked != 0 && len(m.tracked.at(k).IDs) == 0 {
		m.tracked.at(k).IDs = slices.Clone(ids)
	}
	var filledBy uint32
	if !e.Op.IsRead() {
		filledBy = max(e.Conn, 1)
	}
	l.NoteMiss(MissedKey{
		Hash: k.hash, Pattern: p, Name: m.batch.Key(e), IDs: ids, At: at, FilledBy: filledBy,
		New: e.Op.IsRead() || k.presence != Missed, Filled: !e.Op.IsRead() && e.Class != collector.ClassNull,
	})
}
