package detector

import (
	"github.com/drover/drover/collector"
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

func (t *topKeys) count(batch *collector.Batch, e *collector.Event) {
	for _, top := range t.All() {
		if name := top.Add(e.Hash, e.Weight); name != nil {
			name.db, name.key = e.DB, append(name.key[:0], batch.Key(e)...)
		}
	}
}

func (t *topKeys) rotate() { t.Rotate(sketch.NewTopK[keyName](keptTopKeys, topKeysWidth)) }
