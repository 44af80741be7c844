package report

// MaxTopKeys is the length of the lists of top keys.
const MaxTopKeys = 50

// TopKey is one of the busiest keys of the report's window.
type TopKey struct {
	Cache   string `json:"cache,omitempty"`
	DB      uint32 `json:"db"`
	Key     string `json:"key"`
	Pattern string `json:"pattern"`
	// Keyspace tells the keys of separate servers apart.
	Keyspace string `json:"keyspace,omitempty"`
	// Estimated is true when Count rests on samples, or may be too low by up to half.
	Estimated bool `json:"estimated,omitempty"`
	// Count is the number of commands on the key in the window.
	Count uint64 `json:"count"`
	// Rate is its commands a second: lately for a server, on average for a recording.
	Rate float64 `json:"per_second"`
}

// BandwidthKey is one of the keys that moved the most bytes in the report's window.
type BandwidthKey struct {
	Cache    string `json:"cache,omitempty"`
	DB       uint32 `json:"db"`
	Key      string `json:"key"`
	Pattern  string `json:"pattern"`
	Keyspace string `json:"keyspace,omitempty"`
	// Estimated is true when Bytes may be too low, by up to half.
	Estimated bool `json:"estimated,omitempty"`
	// Bytes counts those of the values read and written, and Rate is their mean for a second.
	Bytes uint64  `json:"bytes"`
	Rate  float64 `json:"bytes_per_second"`
}

// Traffic counts what happened in a pattern.
type Traffic struct {
	Reads  uint64 `json:"reads"`
	Misses uint64 `json:"misses"`
	Writes uint64 `json:"writes"`
	// Fills are the writes that stored the result of an origin load.
	Fills uint64 `json:"fills"`
	// OriginLoads are the fills, and the misses that reached the origin and found nothing.
	OriginLoads uint64 `json:"origin_loads"`
	// LoadsByCause sums to OriginLoads.
	LoadsByCause Causes `json:"loads_by_cause"`
	// The rest is known only from a capture. FieldMisses are the misses in which a hash lacked a field.
	FieldMisses   uint64 `json:"field_misses,omitempty"`
	RefusedWrites uint64 `json:"refused_writes,omitempty"`
	Errors        uint64 `json:"errors,omitempty"`
	BytesRead     uint64 `json:"bytes_read,omitempty"`
	BytesWritten  uint64 `json:"bytes_written,omitempty"`
}

// Plus returns the sum.
func (t Traffic) Plus(u Traffic) Traffic {
	return Traffic{
		t.Reads + u.Reads, t.Misses + u.Misses, t.Writes + u.Writes, t.Fills + u.Fills, t.OriginLoads + u.OriginLoads, t.LoadsByCause.Plus(u.LoadsByCause),
		t.FieldMisses + u.FieldMisses, t.RefusedWrites + u.RefusedWrites, t.Errors + u.Errors, t.BytesRead + u.BytesRead, t.BytesWritten + u.BytesWritten,
	}
}

// Minus returns what was counted since t was u.
func (t Traffic) Minus(u Traffic) Traffic {
	return Traffic{
		t.Reads - u.Reads, t.Misses - u.Misses, t.Writes - u.Writes, t.Fills - u.Fills, t.OriginLoads - u.OriginLoads, t.LoadsByCause.Minus(u.LoadsByCause),
		t.FieldMisses - u.FieldMisses, t.RefusedWrites - u.RefusedWrites, t.Errors - u.Errors, t.BytesRead - u.BytesRead, t.BytesWritten - u.BytesWritten,
	}
}

// WithoutLoads returns t as it is where there is no origin.
func (t Traffic) WithoutLoads() Traffic {
	t.Fills, t.OriginLoads, t.LoadsByCause = 0, 0, Causes{}
	return t
}

// Below reports whether t must have started afresh since it was u.
func (t Traffic) Below(u Traffic) bool {
	return t.Reads < u.Reads || t.Misses < u.Misses || t.Writes < u.Writes || t.Fills < u.Fills || t.OriginLoads < u.OriginLoads
}

// PatternStats is a pattern's traffic in the report's window. Patterns are listed busiest first.
type PatternStats struct {
	Cache   string `json:"cache,omitempty"`
	Pattern string `json:"pattern"`
	Traffic
	Estimated    bool   `json:"estimated,omitempty"`
	DistinctKeys uint64 `json:"distinct_keys"`
	// LoadSeconds is the time of one load as the cache shows it, from the miss to the fill. OriginSeconds is that of all, by the
	// database's log if Logged, and else by LoadSeconds. Each is zero if it is not known.
	LoadSeconds   float64 `json:"load_seconds,omitempty"`
	OriginSeconds float64 `json:"origin_seconds,omitempty"`
	Logged        bool    `json:"origin_seconds_from_log,omitempty"`
	// TTL is zero if no write in the window set one.
	TTL TTLRange `json:"ttl_seconds,omitzero"`
	// TTLOptions has a quarter, a half, twice and four times that TTL, or nothing.
	TTLOptions []TTLOption `json:"ttl_options"`
	Unread     Unread      `json:"unread,omitzero"`
	// Stored is nil unless the server's keys are sampled.
	Stored *Stored `json:"stored,omitempty"`
	// Total counts from when the pattern was first seen, and never falls.
	Total Traffic `json:"total"`
}

// OptionsTTL returns the TTL that its options are multiples of.
func (p *PatternStats) OptionsTTL() float64 {
	if len(p.TTLOptions) == 4 {
		return 2 * p.TTLOptions[1].TTLSeconds
	}
	return p.TTL.Mean
}

// OverflowPattern collects the keys for which no pattern could be kept.
const OverflowPattern = "(other)"

// TTLRange sums up the TTLs set in a pattern, in seconds.
type TTLRange struct {
	Min  float64 `json:"min"`
	Mean float64 `json:"mean"`
	Max  float64 `json:"max"`
}
