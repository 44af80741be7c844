package report

import (
	"cmp"
	"slices"
)

// Stored is what the server holds of a pattern now, estimated from a sample of its keys.
type Stored struct {
	Keys uint64 `json:"keys"`
	// Bytes is the memory that they take, or zero if the server does not tell.
	Bytes           uint64 `json:"bytes"`
	KeysWithoutTTL  uint64 `json:"keys_without_ttl"`
	BytesWithoutTTL uint64 `json:"bytes_without_ttl"`
	// GrowthPerHour is how fast BytesWithoutTTL has been rising. It is zero unless the rise is sure, and has lasted.
	GrowthPerHour float64 `json:"growth_bytes_per_hour,omitempty"`
}

// Plus returns the sum, and changes neither. It is nil if both are.
func (s *Stored) Plus(t *Stored) *Stored {
	if s == nil || t == nil {
		return cmp.Or(s, t)
	}
	return &Stored{
		s.Keys + t.Keys, s.Bytes + t.Bytes, s.KeysWithoutTTL + t.KeysWithoutTTL, s.BytesWithoutTTL + t.BytesWithoutTTL, s.GrowthPerHour + t.GrowthPerHour,
	}
}

// bytes is zero for nil.
func (s *Stored) bytes() uint64 { return cmp.Or(s, &Stored{}).Bytes }

// BigKey is a large key that is in use. They are listed by Rate, highest first.
type BigKey struct {
	Cache    string `json:"cache,omitempty"`
	DB       uint32 `json:"db"`
	Key      string `json:"key"`
	Pattern  string `json:"pattern"`
	Keyspace string `json:"keyspace,omitempty"`
	// Bytes is its size, and Rate what its reads and writes move in a second.
	Bytes uint64  `json:"bytes"`
	Rate  float64 `json:"bytes_per_second"`
}

// MaxBigKeys is the length of that list for one cache.
const MaxBigKeys = 20

// Biggest sorts keys by their rate, and cuts the list to its length.
func Biggest(keys []BigKey) []BigKey {
	slices.SortStableFunc(keys, func(a, b BigKey) int { return cmp.Compare(b.Rate, a.Rate) })
	return keys[:min(len(keys), MaxBigKeys)]
}

// HasTraffic reports whether anything has happened to the pattern's keys. One that is only stored has none.
func (p *PatternStats) HasTraffic() bool { return p.Total != Traffic{} || p.Traffic != Traffic{} }

// SawKeys reports whether any pattern has had traffic.
func (r *Report) SawKeys() bool {
	return slices.ContainsFunc(r.Patterns, func(p PatternStats) bool { return p.HasTraffic() })
}
