package report

// Causes splits origin loads by why the key was missing.
type Causes struct {
	// FirstUse is a load of a key that drover has not seen cached.
	FirstUse     uint64 `json:"first_use"`
	Expiry       uint64 `json:"expiry"`
	Eviction     uint64 `json:"eviction"`
	Invalidation uint64 `json:"invalidation"`
	// Absent is a load of an id that does not exist.
	Absent uint64 `json:"absent"`
	// Duplicate is all but the first load of one absence.
	Duplicate uint64 `json:"duplicate"`
	Unknown   uint64 `json:"unknown"`
}

// Sum returns the number of loads.
func (c Causes) Sum() uint64 {
	return c.FirstUse + c.Expiry + c.Eviction + c.Invalidation + c.Absent + c.Duplicate + c.Unknown
}

// Plus returns the sum.
func (c Causes) Plus(d Causes) Causes {
	return Causes{
		c.FirstUse + d.FirstUse, c.Expiry + d.Expiry, c.Eviction + d.Eviction, c.Invalidation + d.Invalidation,
		c.Absent + d.Absent, c.Duplicate + d.Duplicate, c.Unknown + d.Unknown,
	}
}

// Minus returns what was counted since c was d.
func (c Causes) Minus(d Causes) Causes {
	return Causes{
		c.FirstUse - d.FirstUse, c.Expiry - d.Expiry, c.Eviction - d.Eviction, c.Invalidation - d.Invalidation,
		c.Absent - d.Absent, c.Duplicate - d.Duplicate, c.Unknown - d.Unknown,
	}
}
