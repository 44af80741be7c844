package detector

import (
	"github.com/drover/drover/sketch"
)

const (
	reportedTopKeys = 50
	keptTopKeys     = 128
	topKeysWidth    = 1 << 15 // 512 KiB
)

type keyName struct {
	db  uint32
	key []byte
}

// topKeys ranks the keys of the report's window.
type topKeys struct {
	sketch.Rolling[*sketch.TopK[keyName]]
}

func newTopKeys() (t topKeys) {
	*t.Window() = sketch.NewTopK[keyName](keptTopKeys, topKeysWidth)
	return t
}

func (t *topKeys) count(hash uint64, n, db uint32, key []byte) {
	for _, top := range t.All() {
		if name := top.Add(hash, n); name != nil {
			name.db, name.key = db, append(name.key[:0], key...)
		}
	}
}

// rankTracked adds what the tracked keys have counted by themselves.
func (d *Detector) rankTracked() {
	for _, t := range d.tracked.all[1:] {
		if t.unranked > 0 {
			d.top.count(t.state.hash, t.unranked, t.db, []byte(t.key))
			t.unranked = 0
		}
	}
}

func (t *topKeys) rotate() { t.Rotate(sketch.NewTopK[keyName](keptTopKeys, topKeysWidth)) }
