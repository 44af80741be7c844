package detector

import (
	"time"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Config sets up a Detector.
type Config struct {
	Thresholds Thresholds
	// Patterns are tried in order, before any learned pattern.
	Patterns []NamedPattern
	// MutedQueries are parts of the queries that raise no incident and are not ranked.
	MutedQueries []string
	// Window is the least span that top keys and pattern statistics cover; they cover up to
	// twice that. Zero means the whole input.
	Window time.Duration
	// Cache names the cache in incidents. It is empty unless several may be watched.
	Cache string
	// Keyspace names the server or cluster. Keyspaces is the number of detectors that share the
	// memory one would get alone.
	Keyspace  string
	Keyspaces int
	// Siblings, if set, returns the detectors of all the cache's keyspaces. One goroutine must own them all.
	Siblings func() []*Detector
	// Recall, if set, returns what an earlier detector of the same keyspace had learned, or nil. It is called once, at the
	// first batch that has a time, when the keyspace's nodes are known.
	Recall func() *Memory
	// OnIncident, if set, is called when an incident opens and again when it ends.
	OnIncident func(report.Incident)
}

type (
	// NamedPattern is a pattern that the user states.
	NamedPattern = model.NamedPattern
	// Use says what a pattern's keys are for.
	Use = model.Use
	// Thresholds say where an incident begins.
	Thresholds = model.Thresholds
)

// The uses.
const (
	UseLearned = model.UseLearned
	UseCache   = model.UseCache
	UseMarkers = model.UseMarkers
	UseOther   = model.UseOther
)

// DefaultThresholds returns the thresholds that hold unless the user sets others.
func DefaultThresholds() Thresholds {
	return Thresholds{
		HotKeyRate:      1000,
		HotKeyFor:       2 * time.Second,
		StampedeLoads:   10,
		WaveKeys:        200,
		ScanRate:        20,
		ScanFor:         3 * time.Second,
		AvalancheKeys:   30,
		PopularRate:     20,
		CriticalSeconds: 30,
		CriticalLoads:   500,
	}
}
