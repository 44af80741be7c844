package sketch

import (
	"slices"

	"github.com/axiomhq/hyperloglog"
)

const (
	// distinctPrecision gives a standard error of 1.15% in 8 KiB.
	distinctPrecision = 13
	exactDistinct     = 64
)

// Distinct counts distinct hashes: exactly while they are few, then in a dense HyperLogLog.
// The zero value is ready to use.
type Distinct struct {
	few      []uint64
	many     *hyperloglog.Sketch
	estimate uint64
	added    uint64 // since estimate was taken
}

// Add counts hash, unless it has been added before.
func (d *Distinct) Add(hash uint64) {
	if d.many == nil {
		if slices.Contains(d.few, hash) {
			return
		}
		if len(d.few) < exactDistinct {
			d.few = append(d.few, hash)
			return
		}
		d.grow()
	}
	d.many.InsertHash(hash)
	d.added++
}

func (d *Distinct) grow() {
	// The precision is a valid constant. Sparse sketches allocate as they fill, so start dense.
	d.many, _ = hyperloglog.NewSketch(distinctPrecision, false)
	for _, hash := range d.few {
		d.many.InsertHash(hash)
	}
	d.estimate, d.few = uint64(len(d.few)), nil
}

// Merge adds all that other has counted.
func (d *Distinct) Merge(other *Distinct) {
	for _, hash := range other.few {
		d.Add(hash)
	}
	if other.many == nil {
		return
	}
	if d.many == nil {
		d.grow()
	}
	_ = d.many.Merge(other.many) // fails only for unequal precisions
	d.added += other.estimate + other.added
}

// Stale reports whether Count would have to do its work again, which takes some 200 µs.
func (d *Distinct) Stale() bool { return d.added > d.estimate/500 }

// Count returns the number of distinct hashes.
func (d *Distinct) Count() uint64 {
	if d.Stale() {
		d.estimate, d.added = d.many.Estimate(), 0
	}
	return d.LastCount()
}

// LastCount returns what Count last returned, or a better figure if that is free.
func (d *Distinct) LastCount() uint64 { return d.estimate + uint64(len(d.few)) }

// Reset forgets everything.
func (d *Distinct) Reset() { *d = Distinct{few: d.few[:0]} }
