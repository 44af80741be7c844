package model

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/report"
)

const (
	maxLearnedPatterns = 384
	// keptForBusyKeys of them are not given to keys that are seen once, so that junk cannot take all.
	keptForBusyKeys = 32
	// idlePattern is how long a pattern may go unused before it gives way to a new one. Room is made at most once in roomEvery.
	idlePattern, roomEvery = time.Minute, 10 * time.Second
	maxFlushes             = 16
)

// patternSet holds the named patterns, the learned ones and the overflow bucket.
type patternSet struct {
	// The table's places are what Key.pattern holds. No key is valid for its vacant entry.
	Table[Pattern]
	overflow *Pattern
	named    []*Pattern
	tree     keyshape.Tree[Pattern]
	active   []*Pattern
	// limit is the number of learned patterns from which no more are made.
	limit int
	// crowded is true when a pattern has been refused since room was last made.
	crowded    bool
	roomMadeAt Time
	flushes    []flush
	// refreshNext says whose turn it is to be counted.
	refreshNext int
	attachments int
	// changes counts the patterns that have come, gone or been renamed.
	changes uint64

	config *Config
	now    *Time
	log    *logLink
}

// flush is the emptying of one database, or of all.
type flush struct {
	at  Time
	db  uint32
	all bool
	// shard is the part of a cluster that was emptied.
	shard string
}

func (s *patternSet) init(config *Config, now *Time, log *logLink) {
	s.config, s.now, s.log, s.limit = config, now, log, maxLearnedPatterns-keptForBusyKeys
	s.Table = NewTable(&Pattern{validFrom: math.MaxInt64})
	s.overflow = s.add(report.OverflowPattern, &config.Thresholds)
	for i := range config.Patterns {
		named := &config.Patterns[i]
		p := s.add(cmp.Or(named.Name, named.Match), &named.Thresholds)
		p.Glob, p.StatedQuery = named.Match, named.Query
		p.usage.stated, p.usage.proven = named.Use, named.Use == UseCache
		p.isMarker = p.usage.holdsMarkers()
		s.named = append(s.named, p)
	}
	s.overflow.mixed = true
	s.tree.Create, s.tree.Merge, s.tree.Rename, s.tree.Matters = s.learn, s.retire, s.rename, s.matters
}

func (s *patternSet) add(name string, thresholds *Thresholds) *Pattern {
	p := &Pattern{Name: name, Glob: name, Thresholds: thresholds, validFrom: *s.now, lastActive: *s.now}
	p.usage.markerName = keyshape.SaysMarker(name)
	p.isMarker = p.usage.markerName
	p.ID = s.Put(p)
	s.changes++
	return p
}

func (s *patternSet) learn(glob string) *Pattern {
	// A name must stand for one pattern, though the user's may be written like a learned one.
	if i := slices.IndexFunc(s.named, func(p *Pattern) bool { return p.Name == glob }); i >= 0 {
		return s.named[i]
	}
	if s.len()-len(s.named)-1 >= s.limit {
		return nil
	}
	return s.add(glob, &s.config.Thresholds)
}

// rename leaves alone the user's patterns, and their names.
func (s *patternSet) rename(p *Pattern, glob string) {
	if !slices.ContainsFunc(s.named, func(named *Pattern) bool { return named == p || named.Name == glob }) {
		p.Name, p.Glob = glob, glob
		s.changes++
	}
}

// matters reports whether a pattern is a cache, or busy with more than its own writes.
func (s *patternSet) matters(p *Pattern) bool {
	return p.IsCache() || p.total.Reads >= uint64(p.Thresholds.PopularRate)+readsPerSave*p.total.Writes
}

func (s *patternSet) retire(from, into *Pattern) {
	if s.Get(from.ID) != from || slices.Contains(s.named, from) {
		return
	}
	into = cmp.Or(into, s.overflow)
	into.absorb(from)
	into.mixed = true
	if s.log.OriginLog != nil {
		s.log.Forget(from)
	}
	s.Remove(from.ID)
	s.changes++
}

// makeRoom retires idle patterns, if others are waiting for their place.
func (s *patternSet) makeRoom() {
	if !s.crowded || s.now.Sub(s.roomMadeAt) < roomEvery {
		return
	}
	s.crowded, s.roomMadeAt = false, *s.now
	s.tree.Forget(func(p *Pattern) bool {
		if p.active || s.now.Sub(p.lastActive) < idlePattern {
			return false
		}
		s.retire(p, nil)
		s.overflow.validFrom = *s.now
		return true
	})
}

func (s *patternSet) matchNamed(key []byte) *Pattern {
	for i, p := range s.named {
		if keyshape.Match(s.config.Patterns[i].Match, key) {
			return p
		}
	}
	return nil
}

func (s *patternSet) match(key []byte) *Pattern {
	if p := s.matchNamed(key); p != nil {
		return p
	}
	if p := s.tree.Find(key); p != nil {
		return p
	}
	s.crowded = true
	return s.overflow
}

// matchBusy is match for a key that could have a stampede. In a mixed pattern it would be judged
// by the usage of unrelated keys.
func (s *patternSet) matchBusy(mixed *Pattern, key []byte) *Pattern {
	if mixed != s.overflow && (mixed.MayBeCache() || slices.Contains(s.named, mixed)) {
		return mixed
	}
	s.limit += keptForBusyKeys
	s.tree.Reopen()
	p := s.tree.FindBusy(key)
	s.limit -= keptForBusyKeys
	s.crowded = s.crowded || p == nil
	return cmp.Or(p, mixed)
}

// nameOf returns the narrowest pattern that key matches. It learns nothing, so that taking a
// report never changes a verdict.
func (s *patternSet) nameOf(key []byte) string {
	if p := s.matchNamed(key); p != nil {
		return p.Name
	}
	name := ""
	for p := range s.each {
		if len(p.Name) > len(name) && keyshape.Match(p.Name, key) {
			name = p.Name
		}
	}
	return cmp.Or(name, report.OverflowPattern)
}

// classify puts a key in its pattern. It runs when the key is new, and again after anything
// that concerns all keys: a new window, a flush, or a change of patterns.
func (m *Model) classify(k *Key, e *collector.Event) *Pattern {
	s := &m.patterns
	p := s.match(m.batch.Key(e))
	if p == s.overflow {
		m.dropped.Patterns++
	}
	if p.firstSeen == 0 {
		if p.firstSeen = m.Now; m.sight.hidesHits {
			p.firstSeen = m.Since // until now it may have had nothing but hits
		}
	}
	k.pattern, p.DB, p.Node, p.usage.hitsUnseen = p.ID.place(), e.DB, m.batch.Node, m.sight.hidesHits
	if k.seenAt == 0 {
		if m.noteAsker(p, e); e.Op.IsRead() && e.Outcome != collector.Miss {
			m.History.newHits.add(m.Now, 1)
		}
		if e.Op.IsRead() {
			p.causes.noteNewRead()
		}
	}
	windows := p.window.All()
	for i := range windows {
		windows[i].distinct.Add(e.Hash)
	}
	if k.seenAt == 0 && e.Op.UsesValue() && p.Slots.noteKey(m.batch.Key(e), m.Now) {
		k.setLoss(RolledOver)
	} else if k.seenAt == 0 && e.Op.IsRead() && m.Lapsing != nil && m.Lapsing(p) {
		k.setLoss(Expired)
	}
	for _, f := range s.flushes {
		if k.seenAt != 0 && k.seenAt <= f.at && k.writtenAt < f.at && (f.all || f.db == e.DB) && !k.Absent() &&
			(f.shard == m.sight.Shard || !m.sight.Cluster) {
			m.settleIfThere(k, p, f.at)
			m.vanish(k, p, Flushed)
		}
	}
	return p
}

func (s *patternSet) each(yield func(*Pattern) bool) {
	for _, p := range s.all {
		if p != s.vacant && !yield(p) {
			return
		}
	}
}

// Patterns yields them all.
func (m *Model) Patterns() iter.Seq[*Pattern] { return m.patterns.each }

// PatternsInTurn yields each once, from the one after that which it yielded last with the same turn.
func (m *Model) PatternsInTurn(turn *int) iter.Seq[*Pattern] {
	return func(yield func(*Pattern) bool) {
		s := &m.patterns
		for range s.all {
			*turn = (*turn + 1) % len(s.all)
			if p := s.all[*turn]; p != s.vacant && !yield(p) {
				return
			}
		}
	}
}

// Pattern returns nil for one that has been given up.
func (m *Model) Pattern(h Handle[Pattern]) *Pattern { return m.patterns.Get(h) }

// KnownPattern returns the pattern that the traffic has taught for keys like this one, or nil. It learns nothing.
func (m *Model) KnownPattern(key []byte) *Pattern {
	if p := m.patterns.matchNamed(key); p != nil {
		return p
	}
	return m.patterns.tree.Peek(key)
}

// PatternNamed returns nil if there is none of that name.
func (m *Model) PatternNamed(name string) *Pattern {
	for p := range m.Patterns() {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// PatternChanges grows whenever KnownPattern may give another answer.
func (m *Model) PatternChanges() uint64 { return m.patterns.changes }

// NamedPatterns returns those that the user has stated.
func (m *Model) NamedPatterns() []*Pattern { return m.patterns.named }

// Overflow returns the bucket of the keys for which no pattern could be kept.
func (m *Model) Overflow() *Pattern { return m.patterns.overflow }

// Overflows reports whether keys of that bucket were read within the report's window.
func (m *Model) Overflows() bool {
	o := m.patterns.overflow
	return o.total.Reads > o.window.Window().before.Reads
}

func (s *patternSet) activate(p *Pattern) {
	if !p.active {
		p.active, s.active = true, append(s.active, p)
	}
}

func (s *patternSet) rotate() {
	for p := range s.each {
		p.window.Rotate(patternWindow{before: p.total, timedBefore: p.timed})
		p.validFrom = *s.now
	}
}

func (s *patternSet) flush(f flush) {
	s.flushes = slices.DeleteFunc(s.flushes, func(old flush) bool { return f.shard == old.shard && (f.all || !old.all && old.db == f.db) })
	s.flushes = append(s.flushes[max(len(s.flushes)+1-maxFlushes, 0):], f)
	for p := range s.each {
		if p.validFrom = f.at; f.all || p.DB == f.db {
			p.Deadlines = Deadlines{}
			p.causes.forgotten.Flush(f.at)
		}
	}
}

func (s *patternSet) forgetTimes() {
	s.flushes, s.roomMadeAt = nil, 0
	for p := range s.each {
		p.validFrom, p.firstSeen, p.lastActive, p.recorded, p.Losses = *s.now, 0, *s.now, p.total, Losses{}
		p.History, p.Reloads, p.Deadlines, p.Slots, p.sample = PatternHistory{}, Reloads{}, Deadlines{}, Slots{}, fillSample{}
		p.followedUntil, p.causes = 0, causes{}
	}
}
