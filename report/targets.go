package report

import "time"

// Targets is what mitigation needs to know of one keyspace. Unlike a Report it holds every busy key,
// and it is never shown.
type Targets struct {
	Keyspace string
	// Watched is true when every command on every node is seen.
	Watched bool
	// ScriptsHidden is true when scripts run whose own commands are not seen, as in a capture.
	ScriptsHidden bool
	// ReadsUnseen is true when a node gives no read rates, so that none of its keys is ever popular.
	ReadsUnseen bool
	// Keys lists the keys that are being read, busiest first.
	Keys []BusyKey
	// Busiest lists the top keys of the window, whether or not they are cached now.
	Busiest []TopKey
	// OtherUses holds the globs of the patterns that are markers, locks, sessions or counters.
	OtherUses []string
	// Waves holds the globs of the patterns with a wave forecast, and Turns the time slots in use.
	Waves []Wave
	Turns []Turn
	// WaveSizes holds the configured thresholds. The first whose glob matches a key holds for it, and the last matches all.
	WaveSizes []WaveSize
	// Incidents holds the stampedes and avalanches that have begun lately.
	Incidents []Incident
	// Losses counts the flushes, restarts and avalanches so far.
	Losses uint64
}

// BusyKey is a key that is read often.
type BusyKey struct {
	DB       uint32
	Key      string
	ReadRate float64
	// Popular is true from the pattern's threshold on.
	Popular bool
	// Data is false for a key that is known to hold a marker, a flag or a lock, or to be no cache's.
	Data bool
	// Unfilled is true when it is missed over and over, and nobody fills it.
	Unfilled bool
	Absent   bool
	// LostAt is when a key that was being hit went missing, or else zero.
	LostAt time.Time
	// Deadline, TTL and LoadTime are zero if unknown.
	Deadline      time.Time
	TTL, LoadTime time.Duration
}

// Wave is a set of keys that are due together.
type Wave struct {
	Glob  string
	DueAt time.Time
}

// WaveSize is the least number of a pattern's keys that make a wave.
type WaveSize struct {
	Glob string
	Keys int
}

// WaveConcentration is how many times faster a wave expires than the same keys would in a steady flow.
const WaveConcentration = 3

// Turn is the next turn of a pattern's time slot.
type Turn struct {
	Glob   string
	At     time.Time
	Period time.Duration
	Keys   uint64
}
