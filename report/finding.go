package report

// Finding is a change that is worth making. Findings are listed best saving first.
type Finding struct {
	Cache string      `json:"cache,omitempty"`
	Kind  FindingKind `json:"kind"`
	// Pattern, Key and Query say what it is about, as far as they apply.
	Pattern string `json:"pattern,omitempty"`
	Key     string `json:"key,omitempty"`
	Query   string `json:"query,omitempty"`
	// Text says what it costs, why, what to change, and the price of that. Names stand between backticks.
	Text   string `json:"text"`
	Saving Saving `json:"saving"`
}

// FindingKind says what a finding asks for.
type FindingKind string

// Saving is what a change would save. What it does not save is zero.
type Saving struct {
	OriginSecondsPerMinute float64 `json:"origin_seconds_per_minute,omitempty"`
	LoadsPerMinute         float64 `json:"origin_loads_per_minute,omitempty"`
	Bytes                  uint64  `json:"bytes,omitempty"`
	BytesPerSecond         float64 `json:"bytes_per_second,omitempty"`
}
