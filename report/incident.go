package report

import "time"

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
	CauseUnknown      Cause = "unknown"
	CauseFlush        Cause = "flush"    // of an avalanche
	CauseRestart      Cause = "restart"  // of an avalanche
	CauseFailover     Cause = "failover" // of an avalanche
)

// Incident is one episode of one kind.
type Incident struct {
	ID       string   `json:"id"`
	Cache    string   `json:"cache,omitempty"`
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	// Standing is true for a hot key or a flow of absent ids that is part of the ordinary day. It is counted apart, and is never critical.
	Standing bool `json:"standing,omitempty"`
	// CriticalCost is true for a standing one whose loads would make any other critical.
	CriticalCost bool  `json:"critical_cost,omitempty"`
	Cause        Cause `json:"cause,omitempty"`
	// Trigger is the write that set it off, if one was seen.
	Trigger Trigger `json:"trigger,omitzero"`
	Node    string  `json:"node,omitempty"`
	// Slot is the key's hash slot, in a cluster.
	Slot *int   `json:"slot,omitempty"`
	DB   uint32 `json:"db"`
	// Key is set for the kinds that concern one key, and for a penetration by a single id.
	Key string `json:"key,omitempty"`
	// OneField is true for a stampede on one field of a hash that holds many cache entries.
	OneField bool `json:"one_field,omitempty"`
	// Pattern is, for an avalanche, the one that was reloaded most.
	Pattern string `json:"pattern,omitempty"`
	// AlsoPatterns names some other patterns that the same scan or loss took in. AlsoKeys names some keys that were
	// loaded many times: by the same loads as a stampede's Key, or as part of a wave or an avalanche.
	AlsoPatterns []string `json:"also_patterns,omitempty"`
	AlsoKeys     []string `json:"also_keys,omitempty"`

	Start time.Time `json:"start"`
	// End is zero while the incident lasts.
	End        time.Time `json:"end,omitzero"`
	DetectedAt time.Time `json:"detected_at"`

	OriginLoads uint64 `json:"origin_loads"`
	// OriginSeconds is the time that they took, by the log or else by load times. It is zero if neither is known.
	OriginSeconds float64 `json:"origin_seconds,omitempty"`
	// NormalRate is the level of a standing condition, or the level above which an incident is counted: in commands a
	// second for a hot key, otherwise in origin loads.
	NormalRate float64 `json:"normal_per_second,omitempty"`
	// InIDOrder is true for a scan that walks through ids, and FewClients for one from a small share of the pattern's clients.
	InIDOrder  bool `json:"in_id_order,omitempty"`
	FewClients bool `json:"few_clients,omitempty"`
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
	// Connections is about the number that loaded a stampede's key. In a log alone it is at least that of the database's.
	Connections int `json:"connections,omitempty"`
	// Reads and Writes count a hot key's traffic.
	Reads  uint64 `json:"reads,omitempty"`
	Writes uint64 `json:"writes,omitempty"`
	// Scripted is true when many of the writes are scripts whose inside is not seen, and which may only read.
	Scripted bool `json:"scripted,omitempty"`
	// PeakRate is the busiest second: in commands for a hot key, otherwise in origin loads.
	PeakRate float64 `json:"peak_per_second,omitempty"`
	// CurrentRate is the same for the last seconds, while it lasts.
	CurrentRate float64 `json:"current_per_second,omitempty"`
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
	// Timeline is kept for the latest 100 incidents and the largest 100. It never changes, and may be shared.
	Timeline *Timeline `json:"timeline,omitempty"`
}

// Open reports whether the incident still lasts.
func (i *Incident) Open() bool { return i.End.IsZero() }

// Surge reports whether it is an avalanche in some patterns, and not the loss of a whole cache.
func (i *Incident) Surge() bool {
	return i.Kind == Avalanche && (i.Cause == CauseInvalidation || i.Cause == CauseUnknown)
}

// ExpiresInValue reports whether a key's stampedes come well within its TTL, as when the application keeps an expiry in the value.
func (i *Incident) ExpiresInValue() bool {
	return i.Kind == Stampede && i.Cause == CauseExpiry && i.Misses == 0 && i.Repeat.GapSeconds > 0 && 2*i.Repeat.GapSeconds < i.TTLSeconds
}

// LastingFixes returns its advice without the step to take at once.
func (i *Incident) LastingFixes() []Advice {
	if len(i.Advice) > 0 && i.Advice[0].Now {
		return i.Advice[1:]
	}
	return i.Advice
}

// LogOnly reports whether the incident shows only in the database's log.
func (i *Incident) LogOnly() bool {
	return i.Key == "" && i.Pattern == "" && i.Query != "" && i.Kind != Avalanche
}

// Trigger is a write that set off an incident. A field that was not seen is empty, as is a flush's Key.
type Trigger struct {
	Command string `json:"command,omitempty"`
	// Key is the one that was written: the version or tag, or one of those that were deleted.
	Key string `json:"key,omitempty"`
	// Client is a host.
	Client string `json:"client,omitempty"`
	// Keys is the number that were deleted, if it was many.
	Keys uint64 `json:"keys,omitempty"`
}

// Defence names a protection that falls short.
type Defence string

// The defences.
const (
	// ProcessLock is a lock that works only inside each process, so that each loads once.
	ProcessLock Defence = "process_lock"
	// ShortLock is a shared lock that expires before the load ends.
	ShortLock Defence = "short_lock"
	// Recheck is a second look at the key after the load, so that all load and only the first writes.
	Recheck Defence = "recheck"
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
	// Now is true for the step to take at once, which needs no change of code. It comes first, and the lasting fixes follow.
	Now bool `json:"now,omitempty"`
}

// Timeline is the traffic around an incident: that of its pattern or, for an avalanche, of the whole
// cache. For an incident in a database's log alone, Fills holds the query's executions. Its steps grow with the incident, and are 180 at most.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	Reads       []uint32  `json:"reads"`
	Misses      []uint32  `json:"misses"`
	Fills       []uint32  `json:"fills"`
}
