package detector

import (
	"slices"
	"time"
)

// Kind is a kind of incident.
type Kind string

// The kinds of incident.
const (
	HotKey             Kind = "hot_key"
	Stampede           Kind = "stampede"
	SynchronizedExpiry Kind = "synchronized_expiry"
	Penetration        Kind = "penetration"
	Avalanche          Kind = "avalanche"
)

// Kinds lists every kind of incident.
func Kinds() []Kind { return []Kind{HotKey, Stampede, SynchronizedExpiry, Penetration, Avalanche} }

// Severity says how much an incident costs the origin.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Cause says why keys were missing.
type Cause string

// The causes.
const (
	CauseExpiry       Cause = "expiry"
	CauseInvalidation Cause = "invalidation"
	CauseEviction     Cause = "eviction"
	CauseColdStart    Cause = "cold_start"
	CauseSlotRollover Cause = "slot_rollover"
	CauseFlush        Cause = "flush"    // of an avalanche
	CauseRestart      Cause = "restart"  // of an avalanche
	CauseFailover     Cause = "failover" // of an avalanche
)

// Report is an immutable snapshot of all that the detector knows. Its lists are never nil.
//
// Fields named Key and Pattern hold raw bytes, which must be masked and escaped on the way out.
// No other field ever holds a key or a part of one. Fields named Cache are empty unless caches have names.
type Report struct {
	// Start and End are the first and the latest event time; zero if no event had a time.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// WindowStart is where the span covered by TopKeys, TopBandwidth and Patterns begins.
	WindowStart time.Time `json:"window_start,omitzero"`

	// Rolling is true when that span is a recent window, and false when it is the whole input.
	Rolling bool `json:"rolling,omitempty"`
	// Estimated is true when counts in the window are scaled up from samples.
	Estimated bool `json:"estimated"`

	Commands   uint64 `json:"commands"`
	Statements uint64 `json:"statements"`
	Unparsed   uint64 `json:"unparsed"`
	Events     uint64 `json:"events"`

	// Incidents holds those that last and the latest that ended, oldest first.
	Incidents  []Incident     `json:"incidents"`
	Forecasts  []Forecast     `json:"forecasts"`
	TopKeys    []TopKey       `json:"top_keys"`
	Patterns   []PatternStats `json:"patterns"`
	Queries    []Query        `json:"queries"`
	BlindSpots []BlindSpot    `json:"blind_spots"`
	Notes      []Note         `json:"notes"`
	Sources    []Source       `json:"sources"`
	// TopBandwidth lists the keys that moved the most bytes. Unlike the other lists, it is nil without a capture.
	TopBandwidth []BandwidthKey `json:"top_bandwidth,omitempty"`
	// Shards lists the shards of a cluster, busiest first.
	Shards []Shard `json:"shards"`
	// Log sums up the database's log.
	Log LogStatus `json:"query_log,omitzero"`
	// Mitigation is filled in by whoever runs mitigation beside the detector.
	Mitigation MitigationReport `json:"mitigation,omitzero"`
	// Caches lists the named caches, by name. Unlike the other lists, it is nil unless JoinCaches made the report.
	Caches []Cache `json:"caches,omitzero"`
	// Kafka is filled in by whoever runs the traffic with Kafka.
	Kafka KafkaReport `json:"kafka,omitzero"`
	// Totals has an entry for each of Kinds, and also counts incidents that left the history.
	Totals  []KindTotal `json:"totals"`
	Dropped Dropped     `json:"dropped"`
}

// Nodes returns the sources that show the cache's side: all but the database's logs, Kafka, and the
// servers whose traffic a capture shows.
func (r *Report) Nodes() []Source {
	return slices.DeleteFunc(slices.Clone(r.Sources), func(s Source) bool { return s.Log || s.Topic || s.BesideCapture })
}

// Incident is one episode of one kind.
type Incident struct {
	ID       string   `json:"id"`
	Cache    string   `json:"cache,omitempty"`
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Cause    Cause    `json:"cause,omitempty"`
	Node     string   `json:"node,omitempty"`
	// Slot is the key's hash slot, in a cluster.
	Slot *int   `json:"slot,omitempty"`
	DB   uint32 `json:"db"`
	// Key is set for the kinds that concern one key, and for a penetration by a single id.
	Key string `json:"key,omitempty"`
	// OneField is true for a stampede on one field of a hash that holds many cache entries.
	OneField bool `json:"one_field,omitempty"`
	// Pattern is, for an avalanche, the one that was reloaded most.
	Pattern string `json:"pattern,omitempty"`

	Start time.Time `json:"start"`
	// End is zero while the incident lasts.
	End        time.Time `json:"end,omitzero"`
	DetectedAt time.Time `json:"detected_at"`

	OriginLoads uint64 `json:"origin_loads"`
	// Estimated is true when the counts rest on samples.
	Estimated bool `json:"estimated,omitempty"`
	// Unconfirmed is true when the loads are inferred from misses alone.
	Unconfirmed  bool   `json:"loads_unconfirmed,omitempty"`
	DistinctKeys uint64 `json:"distinct_keys"`
	Misses       uint64 `json:"misses,omitempty"`
	// Query is the statement behind the loads. An incident that shows only in the database's log has
	// neither Key nor Pattern. DatabaseLoads and DatabaseSeconds are what the log holds of it.
	Query           string  `json:"query,omitempty"`
	DatabaseLoads   uint64  `json:"database_loads,omitempty"`
	DatabaseSeconds float64 `json:"database_seconds,omitempty"`
	// Connections is at least the number of database connections that took part.
	Connections int `json:"connections,omitempty"`
	// Reads and Writes count a hot key's traffic.
	Reads  uint64 `json:"reads,omitempty"`
	Writes uint64 `json:"writes,omitempty"`
	// Scripted is true when many of the writes are scripts whose inside is not seen, and which may only read.
	Scripted bool `json:"scripted,omitempty"`
	// PeakRate is the busiest second: in commands for a hot key, otherwise in origin loads.
	PeakRate float64 `json:"peak_per_second,omitempty"`
	// LoadSeconds is how long the origin took to answer.
	LoadSeconds float64 `json:"load_seconds,omitempty"`
	TTLSeconds  float64 `json:"ttl_seconds,omitempty"`
	// JitterSeconds is the spread of the TTLs of a wave's keys.
	JitterSeconds float64 `json:"jitter_seconds,omitempty"`
	// SlotSeconds is the period of the time slot in the key, if it has one.
	SlotSeconds float64 `json:"slot_seconds,omitempty"`
	// ReadRate is the reads a second beforehand: of the key, the pattern or, for an avalanche, the cache.
	ReadRate float64 `json:"reads_per_second,omitempty"`
	// PatternKeys is the number of keys of the pattern that were in use.
	PatternKeys uint64 `json:"pattern_keys,omitempty"`
	// Defence is a protection that is in place and falls short.
	Defence Defence `json:"failing_defence,omitempty"`
	// LockSeconds is the TTL of the lock, with ShortLock.
	LockSeconds float64 `json:"lock_seconds,omitempty"`
	// Repeat is set from the second time on. NextDueAt is set on the latest, if another is forecast.
	Repeat    Repeat    `json:"repeat,omitzero"`
	NextDueAt time.Time `json:"next_due_at,omitzero"`
	// Hosts counts the client hosts involved, and Clients names the busiest of them.
	Hosts   int      `json:"hosts,omitempty"`
	Clients []Client `json:"clients"`
	Advice  []Advice `json:"advice"`
	// Timeline is kept for the latest 100 incidents. It never changes, and may be shared.
	Timeline *Timeline `json:"timeline,omitempty"`
}

// Open reports whether the incident still lasts.
func (i *Incident) Open() bool { return i.End.IsZero() }

// LogOnly reports whether the incident shows only in the database's log.
func (i *Incident) LogOnly() bool {
	return i.Key == "" && i.Pattern == "" && i.Query != "" && i.Kind != Avalanche
}

// Defence names a protection that falls short.
type Defence string

// The defences.
const (
	// ProcessLock is a lock that works only inside each process, so that each loads once.
	ProcessLock Defence = "process_lock"
	// ShortLock is a shared lock that expires before the load ends.
	ShortLock Defence = "short_lock"
	// NarrowJitter is jitter that still lets keys expire together.
	NarrowJitter Defence = "narrow_jitter"
	// UnusedMarkers are null markers for ids that never come again.
	UnusedMarkers Defence = "unused_markers"
	// IgnoredMarkers are null markers that the application stores, and then takes for a miss.
	IgnoredMarkers Defence = "ignored_markers"
)

// Repeat links an incident to those like it before.
type Repeat struct {
	// Count is 2 for the second time.
	Count      int    `json:"count"`
	PreviousID string `json:"previous_id"`
	// EverySeconds is set if the repeats are regular, and Because if it is known why.
	EverySeconds float64      `json:"every_seconds,omitempty"`
	Because      RepeatReason `json:"because,omitempty"`
	// GapSeconds is the time since the previous one began.
	GapSeconds float64 `json:"gap_seconds"`
}

// RepeatReason says what sets the period of an incident that repeats.
type RepeatReason string

// The reasons.
const (
	RepeatsWithTTL  RepeatReason = "ttl"
	RepeatsWithSlot RepeatReason = "slot"
)

// Client is a host's share of an incident's origin loads.
type Client struct {
	Host  string `json:"host"`
	Loads uint64 `json:"loads"`
}

// Advice is one fix and the reason why it fits.
type Advice struct {
	Fix string `json:"fix"`
	Why string `json:"why"`
}

// Forecast is an incident that is due within the hour. Forecasts are listed soonest first.
type Forecast struct {
	Cache         string    `json:"cache,omitempty"`
	Kind          Kind      `json:"kind"`
	DB            uint32    `json:"db"`
	Key           string    `json:"key,omitempty"`
	Pattern       string    `json:"pattern"`
	DueAt         time.Time `json:"due_at"`
	ExpectedLoads uint64    `json:"expected_loads"`
	Cause         Cause     `json:"cause"`
	Node          string    `json:"node,omitempty"`
	// DistinctKeys is the size of a wave.
	DistinctKeys uint64  `json:"distinct_keys,omitempty"`
	ReadRate     float64 `json:"reads_per_second"`
	LoadSeconds  float64 `json:"load_seconds,omitempty"`
	// LoadAssumed is true when no load of the key or its pattern has been seen.
	LoadAssumed bool `json:"load_time_assumed,omitempty"`
}

// Query is a statement's fingerprint, and the pattern that it loads. Its counts are since the start.
// Queries are listed most frequent first.
type Query struct {
	Cache   string `json:"cache,omitempty"`
	Query   string `json:"query"`
	Count   uint64 `json:"count"`
	Pattern string `json:"pattern,omitempty"`
	// Seconds is the time spent, and NoRows the reads that found nothing, as far as the log says.
	Seconds float64 `json:"seconds,omitempty"`
	NoRows  uint64  `json:"no_rows,omitempty"`
}

// OverflowQuery stands for the queries that are run too rarely to be listed.
const OverflowQuery = "(other)"

// LogStatus sums up the database's log.
type LogStatus struct {
	Read bool `json:"read"`
	// Partial is true when it lacks loads that the cache shows, as a log of slow statements does.
	Partial bool `json:"partial"`
	// SkewSeconds is how far its clock has been found to be ahead of the cache's.
	SkewSeconds float64 `json:"skew_seconds,omitempty"`
}

// BlindSpot is a kind of incident that may go unseen.
type BlindSpot struct {
	Cache  string `json:"cache,omitempty"`
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
}

// Note is an observation that falls short of an incident.
type Note struct {
	Cache   string    `json:"cache,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Key     string    `json:"key,omitempty"`
	Pattern string    `json:"pattern,omitempty"`
	Text    string    `json:"text"`
}

// Source is the state of one server or file.
type Source struct {
	Cache      string `json:"cache,omitempty"`
	Name       string `json:"name"`
	Up         bool   `json:"up"`
	Problem    string `json:"problem,omitempty"`
	SeesMisses bool   `json:"sees_misses"`
	Commands   uint64 `json:"commands"`
	Reconnects uint64 `json:"reconnects"`
	// Log is true for a database's log.
	Log bool `json:"log,omitempty"`
	// Topic is true for the Kafka topic through which the other sources are seen.
	Topic bool `json:"topic,omitempty"`
	// Shard names the primary that the node is, or follows.
	Shard   string `json:"shard,omitempty"`
	Replica bool   `json:"replica,omitempty"`
	// Coverage is the recent share of the time in which commands were seen, and MissCoverage that
	// in which misses were.
	Coverage     float64 `json:"coverage"`
	MissCoverage float64 `json:"miss_coverage"`
	// Cost is the estimated share of a core that watching has lately cost the node. CostSeconds is
	// the total.
	Cost        float64 `json:"cost"`
	CostSeconds float64 `json:"cost_seconds"`
	// CommandRate is the node's own count of commands a second.
	CommandRate float64 `json:"commands_per_second,omitempty"`
	// Capture is true for packets. BesideCapture is true for a server that only adds its expiries and
	// evictions to those, and so has no coverage of its own.
	Capture       bool `json:"capture,omitempty"`
	BesideCapture bool `json:"beside_capture,omitempty"`
	// Packets counts those on the port, PacketsDropped those that the kernel had no room for, and Gaps
	// the places where a connection's bytes were missing.
	Packets        uint64 `json:"packets,omitempty"`
	PacketsDropped uint64 `json:"packets_dropped,omitempty"`
	Gaps           uint64 `json:"gaps,omitempty"`
}

// Shard is a primary of a cluster, with its replicas.
type Shard struct {
	Cache       string  `json:"cache,omitempty"`
	Name        string  `json:"name"`
	Keyspace    string  `json:"keyspace"`
	CommandRate float64 `json:"commands_per_second"`
	// Skew is its rate over the mean of all shards.
	Skew float64 `json:"skew"`
}

// KindTotal counts all incidents of a kind since the start.
type KindTotal struct {
	Kind      Kind   `json:"kind"`
	Incidents uint64 `json:"incidents"`
	// Critical counts those among them that became critical.
	Critical    uint64 `json:"critical"`
	OriginLoads uint64 `json:"origin_loads"`
}

// Dropped counts what did not fit in fixed memory.
type Dropped struct {
	// Events were lost before they reached the detector.
	Events uint64 `json:"events"`
	// Keys counts the times a key's state could not be kept.
	Keys uint64 `json:"keys"`
	// Patterns counts the times a key went to OverflowPattern.
	Patterns uint64 `json:"patterns"`
	// Incidents have left the history.
	Incidents uint64 `json:"incidents"`
}
