package report

// Finding is a change that is worth making. Findings are listed best saving first.
type Finding struct {
	Cache string      `json:"cache,omitempty"`
	Kind  FindingKind `json:"kind"`
	// Keyspace, Pattern, Key and Query say what it is about, as far as they apply.
	Keyspace string `json:"keyspace,omitempty"`
	Pattern  string `json:"pattern,omitempty"`
	DB       uint32 `json:"db,omitempty"`
	Key      string `json:"key,omitempty"`
	Query    string `json:"query,omitempty"`
	// Text says what it costs, why, what to change, and the price of that. The names above stand between backticks.
	Text string `json:"text"`
	// Fix names the change, as in Advice.
	Fix    string `json:"fix"`
	Saving Saving `json:"saving"`
}

// FindingKind says what a finding is about.
type FindingKind string

// The kinds of finding.
const (
	LongerTTL        FindingKind = "longer_ttl"
	ShorterTTL       FindingKind = "shorter_ttl"
	MoreMemory       FindingKind = "more_memory"
	LessMemory       FindingKind = "less_memory"
	UnreadValues     FindingKind = "unread_values"
	DuplicateLoads   FindingKind = "duplicate_loads"
	AbsentIDs        FindingKind = "absent_ids"
	BigKeyInUse      FindingKind = "big_key"
	GrowthWithoutTTL FindingKind = "growth_without_ttl"
	UncachedQuery    FindingKind = "uncached_query"
)

// FindingKinds lists every kind of finding.
func FindingKinds() []FindingKind {
	return []FindingKind{
		LongerTTL, ShorterTTL, MoreMemory, LessMemory, UnreadValues, DuplicateLoads, AbsentIDs, BigKeyInUse, GrowthWithoutTTL, UncachedQuery,
	}
}

// Saving is what a change would save. What it does not save is zero.
type Saving struct {
	OriginSecondsPerMinute float64 `json:"origin_seconds_per_minute,omitempty"`
	LoadsPerMinute         float64 `json:"origin_loads_per_minute,omitempty"`
	Bytes                  uint64  `json:"bytes,omitempty"`
	BytesPerSecond         float64 `json:"bytes_per_second,omitempty"`
	// GrowthPerHour is the growth of memory that would end.
	GrowthPerHour float64 `json:"growth_bytes_per_hour,omitempty"`
}
