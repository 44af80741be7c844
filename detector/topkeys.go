package detector

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/sketch"
)

const (
	reportedTopKeys = 50
	keptTopKeys     = 128
	topKeysBytes    = 512 << 10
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
	*t.Window() = sketch.NewTopK[keyName](keptTopKeys, topKeysBytes)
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

func (t *topKeys) rotate() { t.Rotate(sketch.NewTopK[keyName](keptTopKeys, topKeysBytes)) }

func (t *topKeys) started() bool { return *t.Window() != nil }

// countBytes ranks a key by the bytes that a command moved.
func (d *Detector) countBytes(e *collector.Event) {
	if !d.bandwidth.started() {
		d.bandwidth = newTopKeys()
	}
	d.bandwidth.count(e.Hash, uint32(min(uint64(e.Size)*uint64(e.Weight), math.MaxUint32)), e.DB, d.batch.Key(e))
}

func (d *Detector) reportBandwidth() (top []BandwidthKey) {
	if !d.bandwidth.started() {
		return nil
	}
	items := (*d.bandwidth.Window()).Top()
	seconds := max(d.now.Sub(d.windowStart), time.Second).Seconds()
	for _, item := range items[:min(len(items), reportedTopKeys)] {
		key := BandwidthKey{
			DB: item.Value.db, Key: string(item.Value.key), Pattern: d.patternName(item.Hash, item.Value.key),
			Bytes: item.Count, Rate: float64(item.Count) / seconds, Estimated: !item.Exact(),
		}
		if d.config.Keyspaces > 1 {
			key.Keyspace = d.config.Keyspace
		}
		top = append(top, key)
	}
	return top
}

func (d *Detector) patternName(hash uint64, key []byte) string {
	if k := d.keys.find(hash); k != nil && k.seenAt > d.patterns.all[k.pattern].validFrom {
		return d.patterns.all[k.pattern].name
	}
	return d.patterns.nameOf(key)
}
