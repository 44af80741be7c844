// Package fate says what became of a key's last value, and so why the key had to be loaded. It remembers a sample of the keys
// that the model has had no room for.
package fate

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/report"
)

// Fate is what is known of a key's last value. The first loss after a write stands, as later ones found nothing to remove.
type Fate uint8

// The fates. From New on they are settled: the key is not there.
const (
	Unseen Fate = iota // nothing has shown a value, though the model may have forgotten it
	Held               // it is there, with a deadline or an unknown one
	Kept               // it was stored with no TTL
	New                // it has never been seen cached
	Expired
	Evicted
	Invalidated
	Lost // it was there, and nothing says why it is gone

	// Bits is the room that one takes.
	Bits = 3
)

// Settled reports whether the key is known to be gone, or never to have been there.
func (f Fate) Settled() bool { return f >= New }

// Loads returns n loads of keys with this fate.
func (f Fate) Loads(n uint64) report.Causes {
	switch f {
	case New:
		return report.Causes{FirstUse: n}
	case Expired:
		return report.Causes{Expiry: n}
	case Evicted:
		return report.Causes{Eviction: n}
	case Invalidated:
		return report.Causes{Invalidation: n}
	default:
		return report.Causes{Unknown: n}
	}
}

// Value is what is known of a key. Its deadline is zero if it has none, or that is not known.
type Value struct {
	Fate     Fate
	Deadline eventtime.Time
}

// Absence is a sign that a key is not there.
type Absence struct {
	At eventtime.Time
	// Early is the fate of a value whose time was not up: Invalidated for a delete, and for a miss Evicted if nothing else can explain it.
	Early Fate
}

// play is how much sooner than its deadline a key may expire, as a write is seen a little after the server has run it.
const play = 20 * time.Millisecond

// Decides reports whether enough is known of the value to explain any absence.
func (v Value) Decides() bool {
	return v.Fate.Settled() || v.Fate == Kept || v.Deadline != 0
}

// After returns the value's fate, given that it is absent.
func (v Value) After(a Absence) Fate {
	switch {
	case v.Fate.Settled():
		return v.Fate
	case v.Deadline != 0 && a.At >= v.Deadline.Add(-play):
		return Expired
	case v.Decides(), v.Fate == Held && a.Early == Invalidated:
		return a.Early
	case v.Fate == Held:
		return Lost
	}
	return New
}
