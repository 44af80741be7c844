package shop

import (
	"errors"
	"sync"
	"time"
)

// maxLedgerKeys bounds the keys that are counted one by one. Patterns are always counted.
const maxLedgerKeys = 50_000

// Loads counts calls to the origin.
type Loads struct {
	Found, NotFound, Failed uint64
	// OverHTTP counts those of them that came through an Endpoint.
	OverHTTP uint64
	// First and Last are when the earliest and the latest of them began.
	First, Last time.Time
}

// Total counts the loads whatever their result.
func (l Loads) Total() uint64 { return l.Found + l.NotFound + l.Failed }

// load is one call to the origin.
type load struct {
	began    time.Time
	err      error
	overHTTP bool
}

func (l Loads) with(one load) Loads {
	if one.overHTTP {
		l.OverHTTP++
	}
	switch {
	case one.err == nil:
		l.Found++
	case errors.Is(one.err, ErrNotFound):
		l.NotFound++
	default:
		l.Failed++
	}
	if l.First.IsZero() || one.began.Before(l.First) {
		l.First = one.began
	}
	if one.began.After(l.Last) {
		l.Last = one.began
	}
	return l
}

// Reads counts the lookups that reached Redis.
type Reads struct {
	Total, Misses uint64
	// BusiestKey is the most that went to any one key.
	BusiestKey uint64
}

// Ledger is the shop's own count of the reads and origin loads that requests and Endpoints caused:
// the truth that drover's figures are held to. Warming is not in it.
type Ledger struct {
	mu       sync.Mutex
	keys     map[string]Loads
	patterns map[string]Loads
	unlisted uint64
	reads    map[string]Reads
	keyReads map[string]uint64
}

func newLedger() *Ledger {
	return &Ledger{
		keys: map[string]Loads{}, patterns: map[string]Loads{},
		reads: map[string]Reads{}, keyReads: map[string]uint64{},
	}
}

func (l *Ledger) record(pattern, key string, one load) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.patterns[pattern] = l.patterns[pattern].with(one)
	if loads, ok := l.keys[key]; ok || len(l.keys) < maxLedgerKeys {
		l.keys[key] = loads.with(one)
	} else {
		l.unlisted++
	}
}

func (l *Ledger) recordRead(pattern, key string, missed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	reads := l.reads[pattern]
	reads.Total++
	if missed {
		reads.Misses++
	}
	if n, ok := l.keyReads[key]; ok || len(l.keyReads) < maxLedgerKeys {
		l.keyReads[key], reads.BusiestKey = n+1, max(reads.BusiestKey, n+1)
	}
	l.reads[pattern] = reads
}

// Reads returns the reads of the Family with that pattern.
func (l *Ledger) Reads(pattern string) Reads {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reads[pattern]
}

// Key returns the loads of one key.
func (l *Ledger) Key(key string) Loads {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keys[key]
}

// Pattern returns the loads of the Family with that pattern.
func (l *Ledger) Pattern(pattern string) Loads {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.patterns[pattern]
}

// Unlisted counts the loads that Key does not show because the ledger was full.
func (l *Ledger) Unlisted() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unlisted
}
