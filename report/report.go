// Package report holds what the detector says of a cache. Every output reads it, and it imports nothing of drover.
package report

import (
	"cmp"
	"slices"
	"time"
)

// Report is an immutable snapshot of all that the detector knows. Its lists are never nil.
//
// Fields named Key and Pattern, or AlsoKeys and AlsoPatterns, hold raw bytes, which must be masked and escaped on the way out.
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
	// OriginLoads counts those of all patterns, each once, or with a log alone its ranked queries. The history draws it.
	OriginLoads uint64 `json:"-"`

	// Incidents holds those that last and the latest that ended, oldest first.
	Incidents     []Incident     `json:"incidents"`
	Forecasts     []Forecast     `json:"forecasts"`
	TopKeys       []TopKey       `json:"top_keys"`
	Patterns      []PatternStats `json:"patterns"`
	Queries       []Query        `json:"queries"`
	BlindSpots    []BlindSpot    `json:"blind_spots"`
	Notes         []Note         `json:"notes"`
	Sources       []Source       `json:"sources"`
	BigKeys       []BigKey       `json:"big_keys"`
	MemoryOptions []MemoryOption `json:"memory_options"`
	// Findings are filled in once the report is masked, since their text holds names.
	Findings []Finding `json:"findings"`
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
	// Storage is filled in by whoever keeps the history.
	Storage StorageStatus `json:"storage,omitzero"`
	// Comparison is filled in by whoever has an earlier run's report, once both are masked.
	Comparison *Comparison `json:"comparison,omitempty"`
	// Totals has an entry for each of Kinds, and also counts incidents that left the history.
	Totals  []KindTotal `json:"totals"`
	Dropped Dropped     `json:"dropped"`
}

// Nodes returns the sources that show the cache's side: all but the database's logs, Kafka, and the
// servers whose traffic a capture shows.
func (r *Report) Nodes() []Source {
	return slices.DeleteFunc(slices.Clone(r.Sources), func(s Source) bool { return s.Log || s.Topic || s.BesideCapture })
}

// Forecast is an incident that is due within NearForecast or, if it is a wave, within a day. Forecasts are listed soonest first.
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

// NearForecast is how far ahead every kind is forecast.
const NearForecast = time.Hour

// ByWeight orders forecasts for a list that cannot hold all: those that are near first, and then by their loads.
func ByWeight(now time.Time) func(a, b Forecast) int {
	far := func(f *Forecast) time.Duration { return min(max(f.DueAt.Sub(now)-NearForecast, 0), 1) }
	return func(a, b Forecast) int {
		return cmp.Or(cmp.Compare(far(&a), far(&b)), cmp.Compare(b.ExpectedLoads, a.ExpectedLoads))
	}
}

// Query is a statement's fingerprint, and the pattern that it loads. Its counts are since the start.
// Queries are listed in the order of ByCost.
type Query struct {
	Cache   string `json:"cache,omitempty"`
	Query   string `json:"query"`
	Count   uint64 `json:"count"`
	Pattern string `json:"pattern,omitempty"`
	// Seconds is the time spent, and NoRows the reads that found nothing, as far as the log says.
	Seconds float64 `json:"seconds,omitempty"`
	NoRows  uint64  `json:"no_rows,omitempty"`
	// Housekeeping is true for BEGIN, COMMIT, SET and the like, and Muted for a query that the user has muted.
	Housekeeping bool `json:"housekeeping,omitempty"`
	Muted        bool `json:"muted,omitempty"`
	// SpanSeconds is the time that the counts cover.
	SpanSeconds float64 `json:"span_seconds,omitempty"`
	// Uncached is true for a read that is seen to load no pattern. It is false wherever that cannot be told.
	Uncached bool `json:"uncached,omitempty"`
	// Repeats counts the reads that a cache with a TTL of RepeatSpan would have answered, at the least.
	Repeats uint64 `json:"repeats,omitempty"`
}

// RepeatSpan is how long after a read another with the same arguments counts as its repeat.
const RepeatSpan = time.Minute

// PerMinute turns one of its counts, or its seconds, into the mean for a minute. It returns zero if the span is not known.
func (q *Query) PerMinute(total float64) float64 {
	if q.SpanSeconds == 0 {
		return 0
	}
	return total * time.Minute.Seconds() / q.SpanSeconds
}

// Ranked reports whether it belongs in a list of the queries that cost most.
func (q *Query) Ranked() bool { return !q.Housekeeping && !q.Muted }

// ByCost orders queries by their time or, where the log has none, by their count. The overflow follows, and then those that are not ranked.
func ByCost(a, b Query) int {
	tier := func(q *Query) int {
		switch {
		case !q.Ranked():
			return 1
		case q.Query == OverflowQuery:
			return 0
		}
		return -1
	}
	return cmp.Or(cmp.Compare(tier(&a), tier(&b)), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Count, a.Count))
}

// Add adds the counts of another query.
func (q *Query) Add(other Query) {
	if q.Query != OverflowQuery {
		q.Pattern, q.Repeats = cmp.Or(q.Pattern, other.Pattern), q.Repeats+other.Repeats
		q.Uncached = (q.Uncached || q.Count == 0) && (other.Uncached || other.Count == 0) && q.Count+other.Count > 0 && q.Pattern == ""
	}
	q.Count, q.NoRows, q.Seconds = q.Count+other.Count, q.NoRows+other.NoRows, q.Seconds+other.Seconds
	q.SpanSeconds = max(q.SpanSeconds, other.SpanSeconds)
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
	// ForecastOnly is true if the incidents themselves are seen, and only their forecasts may be missing.
	ForecastOnly bool `json:"forecast_only,omitempty"`
}

// Unseen lists the kinds whose incidents may go unseen.
func (r *Report) Unseen() (kinds []Kind) {
	for _, spot := range r.BlindSpots {
		if !spot.ForecastOnly && !slices.Contains(kinds, spot.Kind) {
			kinds = append(kinds, spot.Kind)
		}
	}
	return kinds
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
	// MonitorOff says why MONITOR is off, unless that is the user's wish.
	MonitorOff *MonitorOff `json:"monitor_off,omitempty"`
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
	// Standing counts the standing conditions, which are in none of the above, and CriticalCost those of them that had one.
	Standing     uint64 `json:"standing,omitempty"`
	CriticalCost uint64 `json:"standing_at_critical_cost,omitempty"`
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
