package detector

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	maxLearnedPatterns = 384
	// keptForBusyKeys of them are not given to keys that are seen once, so that junk cannot take all.
	keptForBusyKeys = 32
	// idlePattern is how long a pattern may go unused before it gives way to a new one.
	idlePattern = time.Minute
	maxFlushes  = 16
)

// patternSet holds the named patterns, the learned ones and the overflow bucket.
type patternSet struct {
	// The table's places are what keyState.pattern holds. No key is valid for its vacant entry.
	table[pattern]
	overflow *pattern
	named    []*pattern
	tree     keyshape.Tree[pattern]
	active   []*pattern
	// limit is the number of learned patterns from which no more are made.
	limit int
	// crowded is true when a pattern has been refused since room was last made.
	crowded    bool
	roomMadeAt instant
	flushes    []flush
	// refreshNext and forecastNext say whose turn it is to be brought up to date.
	refreshNext, forecastNext int

	config *Config
	now    *instant
}

// flush is the emptying of one database, or of all.
type flush struct {
	at  instant
	db  uint32
	all bool
	// shard is the part of a cluster that was emptied.
	shard string
}

func (s *patternSet) init(config *Config, now *instant) {
	s.config, s.now, s.limit = config, now, maxLearnedPatterns-keptForBusyKeys
	s.table = newTable(&pattern{validFrom: math.MaxInt64})
	s.overflow = s.add(OverflowPattern, &config.Thresholds)
	for i := range config.Patterns {
		named := &config.Patterns[i]
		p := s.add(cmp.Or(named.Name, named.Match), &named.Thresholds)
		p.glob = named.Match
		p.habits.stated, p.habits.proven = named.Use, named.Use == UseCache
		p.isMarker, p.link.stated = p.habits.holdsMarkers(), named.Query
		s.named = append(s.named, p)
	}
	s.tree.Create, s.tree.Merge = s.learn, s.retire
}

func (s *patternSet) add(name string, thresholds *Thresholds) *pattern {
	p := &pattern{name: name, glob: name, thresholds: thresholds, validFrom: *s.now, lastActive: *s.now}
	p.habits.markerName = namesAMarker(name)
	p.isMarker = p.habits.markerName
	p.id = s.put(p)
	return p
}

func (s *patternSet) learn(glob string) *pattern {
	// A name must stand for one pattern, though the user's may be written like a learned one.
	if i := slices.IndexFunc(s.named, func(p *pattern) bool { return p.name == glob }); i >= 0 {
		return s.named[i]
	}
	if s.len()-len(s.named)-1 >= s.limit {
		return nil
	}
	return s.add(glob, &s.config.Thresholds)
}

func (s *patternSet) retire(from, into *pattern) {
	if s.get(from.id) != from || slices.Contains(s.named, from) {
		return
	}
	cmp.Or(into, s.overflow).absorb(from)
	from.unlink()
	s.remove(from.id)
}

// makeRoom retires idle patterns, if others are waiting for their place.
func (s *patternSet) makeRoom() {
	if !s.crowded || s.now.Sub(s.roomMadeAt) < idlePattern/6 {
		return
	}
	s.crowded, s.roomMadeAt = false, *s.now
	s.tree.Forget(func(p *pattern) bool {
		if p.active || s.now.Sub(p.lastActive) < idlePattern {
			return false
		}
		s.retire(p, nil)
		s.overflow.validFrom = *s.now
		return true
	})
}

func (s *patternSet) matchNamed(key []byte) *pattern {
	for i, p := range s.named {
		if keyshape.Match(s.config.Patterns[i].Match, key) {
			return p
		}
	}
	return nil
}

func (s *patternSet) match(key []byte) *pattern {
	if p := s.matchNamed(key); p != nil {
		return p
	}
	if p := s.tree.Find(key); p != nil {
		return p
	}
	s.crowded = true
	return s.overflow
}

// matchBusy is match for a key that could have a stampede. In the overflow bucket it would be judged
// by the habits of strangers.
func (s *patternSet) matchBusy(key []byte) *pattern {
	s.limit += keptForBusyKeys
	s.tree.Reopen()
	p := s.match(key)
	s.limit -= keptForBusyKeys
	return p
}

// nameOf returns the narrowest pattern that key matches. It learns nothing, so that taking a
// report never changes a verdict.
func (s *patternSet) nameOf(key []byte) string {
	if p := s.matchNamed(key); p != nil {
		return p.name
	}
	name := ""
	s.each(func(p *pattern) {
		if len(p.name) > len(name) && keyshape.Match(p.name, key) {
			name = p.name
		}
	})
	return cmp.Or(name, OverflowPattern)
}

// classify puts a key in its pattern. It runs when the key is new, and again after anything
// that concerns all keys: a new window, a flush, or a change of patterns.
func (d *Detector) classify(k *keyState, e *collector.Event) *pattern {
	s := &d.patterns
	p := s.match(d.batch.Key(e))
	if p == s.overflow {
		d.dropped.Patterns++
	}
	if p.firstSeen == 0 {
		if p.firstSeen = d.now; d.source.hidesHits() {
			p.firstSeen = d.since // until now it may have had nothing but hits
		}
	}
	p.habits.hitsUnseen = d.source.hidesHits()
	k.pattern, p.db, p.node = p.id.place(), e.DB, d.batch.Node
	windows := p.window.All()
	for i := range windows {
		windows[i].distinct.Add(e.Hash)
	}
	if k.seenAt == 0 && e.Op < collector.OpExpire && p.slots.noteKey(d.batch.Key(e), d.now) {
		k.loss = rolledOver
	}
	for _, f := range s.flushes {
		if k.seenAt != 0 && k.seenAt <= f.at && k.writtenAt < f.at && (f.all || f.db == e.DB) && !k.absent() &&
			(f.shard == d.source.state.Shard || !d.source.state.Cluster) {
			d.vanish(k, p, flushed)
		}
	}
	return p
}

func (s *patternSet) each(visit func(*pattern)) {
	for _, p := range s.all {
		if p != s.vacant {
			visit(p)
		}
	}
}

func (s *patternSet) activate(p *pattern) {
	p.active = true
	s.active = append(s.active, p)
}

// eachActive visits the patterns that had traffic since the last visit, or were busy at it.
func (s *patternSet) eachActive(visit func(*pattern) (busy bool)) {
	s.active = slices.DeleteFunc(s.active, func(p *pattern) bool {
		p.active = visit(p)
		return !p.active
	})
}

func (s *patternSet) rotate() {
	s.each(func(p *pattern) {
		p.window.Rotate(patternWindow{before: p.total})
		p.validFrom = *s.now
	})
}

func (s *patternSet) flush(f flush) {
	s.flushes = slices.DeleteFunc(s.flushes, func(old flush) bool { return f.shard == old.shard && (f.all || !old.all && old.db == f.db) })
	s.flushes = append(s.flushes[max(len(s.flushes)+1-maxFlushes, 0):], f)
	s.each(func(p *pattern) {
		p.validFrom = f.at
		if f.all || p.db == f.db {
			p.deadlines = deadlineSet{}
		}
	})
}

func (s *patternSet) forgetTimes() {
	s.flushes, s.roomMadeAt = nil, 0
	s.each(func(p *pattern) {
		p.validFrom, p.firstSeen, p.lastActive = *s.now, 0, *s.now
		p.history = history{recorded: p.total}
		p.deadlines, p.scan, p.wave, p.slots = deadlineSet{}, scanState{}, waveState{}, slotState{}
		p.sample, p.link.loggedFills = fillSample{}, series{}
	})
}
