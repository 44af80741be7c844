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
	few   []uint64
	many  *hyperloglog.Sketch
	added uint64 // to many
	last  Reading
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
	d.added, d.few = uint64(len(d.few)), nil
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
	d.added += other.added
}

// Count returns the number of distinct hashes.
func (d *Distinct) Count() uint64 {
	d.last.Update(d)
	return d.last.Count
}

// LastCount returns what Count last returned, or a better figure if that is free.
func (d *Distinct) LastCount() uint64 {
	if d.many == nil {
		return uint64(len(d.few))
	}
	return max(d.last.Count, exactDistinct)
}

// Reading is a count that is kept while it holds, as counting many hashes takes some 200 µs. Whoever
// keeps one can look at a Distinct without changing what Count returns later.
type Reading struct {
	Count uint64
	of    *hyperloglog.Sketch
	added uint64
}

// Update brings r up to date with d, and reports whether that was slow.
func (r *Reading) Update(d *Distinct) (slow bool) {
	switch {
	case d.many == nil:
		*r = Reading{Count: uint64(len(d.few))}
	case d.many != r.of || d.added-r.added > r.Count/500:
		*r, slow = Reading{Count: d.many.Estimate(), of: d.many, added: d.added}, true
	}
	return slow
}

// Reset forgets everything.
func (d *Distinct) Reset() { *d = Distinct{few: d.few[:0]} }
