package model

import "time"

// Config sets up a Model.
type Config struct {
	Thresholds Thresholds
	// Patterns are tried in order, before any learned pattern.
	Patterns []NamedPattern
	// Window is the least span that top keys and pattern statistics cover. Zero means the whole input.
	Window time.Duration
	// Keyspace names the server or cluster. Keyspaces is the number of models that share the memory one would get alone.
	Keyspace  string
	Keyspaces int
}

// NamedPattern is a pattern that the user states.
type NamedPattern struct {
	// Match is a Redis glob.
	Match string
	// Name stands for the pattern in every output. It defaults to Match.
	Name string
	// Query, if set, is text that the query which loads these keys holds, in any letter case.
	Query      string
	Use        Use
	Thresholds Thresholds
	// WholeKeys exempts its keys from masking.
	WholeKeys bool
}

// Use says what a pattern's keys are for.
type Use uint8

// The uses.
const (
	UseLearned Use = iota // to be learned from the traffic
	UseCache              // a miss reaches an origin
	UseMarkers            // null markers for the keys of other patterns
	UseOther              // there is no origin behind them
)

// Thresholds say where an incident begins. All must be positive.
type Thresholds struct {
	// A key is hot at HotKeyRate reads, or writes, a second for HotKeyFor.
	HotKeyRate float64
	HotKeyFor  time.Duration
	// StampedeLoads is the number of loads of one key, where one would do.
	StampedeLoads int
	// WaveKeys is the number of keys that expire together and are reloaded.
	WaveKeys int
	// A scan is ScanRate loads of absent ids a second, in one pattern, for ScanFor.
	ScanRate float64
	ScanFor  time.Duration
	// AvalancheKeys is the number of keys that are reloaded after the cache is lost in bulk.
	AvalancheKeys int
	// PopularRate is the reads a second from which a key or a pattern is worth a forecast.
	PopularRate float64
	// An incident is critical from CriticalSeconds of the origin's time within 10 s, or from CriticalLoads origin loads
	// within 10 s unless the log shows them to be cheap.
	CriticalSeconds float64
	CriticalLoads   int
}
