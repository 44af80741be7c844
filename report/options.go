package report

import (
	"cmp"
	"slices"
)

// TTLOption is what a pattern's reads in the report's window would have led to under another TTL.
type TTLOption struct {
	TTLSeconds  float64 `json:"ttl_seconds"`
	OriginLoads uint64  `json:"origin_loads"`
	// Range holds the least and the most loads, where OriginLoads cannot be told closely.
	Range *Range `json:"origin_loads_range,omitempty"`
	// Bytes is the memory that the pattern would take, and MoreBytes how much more that is than under its own TTL.
	Bytes     uint64 `json:"bytes"`
	MoreBytes int64  `json:"more_bytes"`
	// WaitSeconds is how much longer drover must watch before the figures hold for a cache that runs on.
	WaitSeconds float64 `json:"wait_seconds,omitempty"`
}

// MemoryFactors are the sizes that are tried, as multiples of a maxmemory.
var MemoryFactors = [...]float64{0.125, 0.25, 0.375, 0.5, 0.75, 1, 1.25, 1.5, 2, 4}

// MemoryOption is what the reads of one server or cluster would have led to with another maxmemory. They are listed smallest first.
type MemoryOption struct {
	Cache     string  `json:"cache,omitempty"`
	Keyspace  string  `json:"keyspace,omitempty"`
	Bytes     uint64  `json:"bytes"`
	MissRatio float64 `json:"miss_ratio"`
	// Range holds the least and the most miss ratio, where it cannot be told closely.
	Range *Range `json:"miss_ratio_range,omitempty"`
	// OriginLoads are those of the report's window.
	OriginLoads uint64 `json:"origin_loads"`
	// Current marks the size that the cache has now.
	Current     bool    `json:"current,omitempty"`
	WaitSeconds float64 `json:"wait_seconds,omitempty"`
}

// Range is where a figure lies.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Unread sums up a pattern's values that were replaced, removed or expired without having been read.
type Unread struct {
	// Share is their share of all its values that have ended, and Bytes the memory that such values take at a time.
	Share float64 `json:"share"`
	Bytes uint64  `json:"bytes"`
}

// addTTLOptions adds up the options of two parts of a pattern. The loads of a part that has none are taken to stay as they are.
func addTTLOptions(a, b *PatternStats) []TTLOption {
	if len(a.TTLOptions) == 0 {
		a, b = b, a
	}
	sum := slices.Clone(a.TTLOptions)
	for i := range sum {
		o, other := &sum[i], TTLOption{TTLSeconds: sum[i].TTLSeconds, OriginLoads: b.OriginLoads}
		if i < len(b.TTLOptions) {
			other = b.TTLOptions[i]
		}
		if o.Range != nil || other.Range != nil {
			ours, theirs := o.loadsRange(), other.loadsRange()
			o.Range = &Range{ours.Min + theirs.Min, ours.Max + theirs.Max}
		}
		o.TTLSeconds += (other.TTLSeconds - o.TTLSeconds) * writeShare(b, a)
		o.OriginLoads, o.Bytes, o.MoreBytes = o.OriginLoads+other.OriginLoads, o.Bytes+other.Bytes, o.MoreBytes+other.MoreBytes
		o.WaitSeconds = max(o.WaitSeconds, other.WaitSeconds)
	}
	return sum
}

func (o *TTLOption) loadsRange() Range {
	return *cmp.Or(o.Range, &Range{float64(o.OriginLoads), float64(o.OriginLoads)})
}

func addUnread(a, b *PatternStats) Unread {
	return Unread{Share: a.Unread.Share + (b.Unread.Share-a.Unread.Share)*writeShare(b, a), Bytes: a.Unread.Bytes + b.Unread.Bytes}
}

// writeShare returns the share that one part of a pattern has in the writes of two.
func writeShare(of, other *PatternStats) float64 {
	return float64(of.Writes) / float64(max(of.Writes+other.Writes, 1))
}
