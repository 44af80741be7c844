package model

import (
	"math"

	"github.com/drover/drover/collector"
)

// Watcher follows a sample of the keys, event by event.
type Watcher interface {
	// SawKey is called once the model has taken in an event of such a key. filled says that it has taken the event for a fill.
	SawKey(k *Key, p *Pattern, e *collector.Event, filled bool)
	// SawOther is called for what is no key's traffic: a flush, a restart, or an answer to one of drover's own questions.
	SawOther(e *collector.Event)
}

const markBits = 1 << 18

// Watch says which keys a Watcher gets: each pattern's WatchShare, and those that are marked. It may get a few more.
type Watch struct {
	Watcher
	marks [markBits / wordBits]uint64
}

// Mark adds a key.
func (w *Watch) Mark(hash uint64) { w.marks[hash%markBits/wordBits] |= 1 << (hash % wordBits) }

// Unmark removes them all.
func (w *Watch) Unmark() { clear(w.marks[:]) }

func (w *Watch) wants(p *Pattern, hash uint64) bool {
	return p.Watches(hash) || w.marks[hash%markBits/wordBits]>>(hash%wordBits)&1 != 0
}

const drawShift = 32

// Draw turns a key's hash into a number from 0 to 1. A share of the keys is those whose draw is below it.
func Draw(hash uint64) float64 { return float64(^hash>>drawShift) / (1 << drawShift) }

// Watches reports whether a key is within the pattern's WatchShare.
func (p *Pattern) Watches(hash uint64) bool { return uint32(hash>>drawShift) >= p.unwatched }

// WatchShare returns the share of its keys that the Watcher gets. At first that is all.
func (p *Pattern) WatchShare() float64 { return 1 - float64(p.unwatched)/(1<<drawShift) }

// SetWatchShare changes it.
func (p *Pattern) SetWatchShare(share float64) {
	p.unwatched = uint32(min((1-share)*(1<<drawShift), math.MaxUint32))
}

// Reads returns the number since the pattern was first seen.
func (p *Pattern) Reads() uint64 { return p.total.Reads }

// NameBytes returns the room that Redis needs for the key's name, in an event that the Watcher is given. Masking does not change it.
func (m *Model) NameBytes(e *collector.Event) int { return m.batch.KeySteps(e) * collector.KeyStep }
