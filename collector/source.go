package collector

import (
	"context"
	"time"
)

// Source produces events until its input ends or ctx is cancelled.
type Source interface {
	Run(ctx context.Context, sink Sink) error
}

// Sink takes over a filled batch and returns an empty one, which may be the same. The sink of a
// live source never blocks.
type Sink func(filled *Batch) (empty *Batch)

// SourceState says what a source can see of one node. The detector turns what it cannot see
// into blind spots.
type SourceState struct {
	// Live tells a server from a recording.
	Live bool
	// Up is true while the source is attached, and for a recording.
	Up bool
	// Problem says why the source is down and what to do about it. It never holds a password.
	Problem string
	// Commands is true when commands are seen, not only notifications.
	Commands bool
	// Misses is true when the node reports reads of absent keys.
	Misses bool
	// Evictions is true when the node reports evicted keys.
	Evictions bool
	// Remedy says how to get the notifications that are missing.
	Remedy string
	// Reconnects counts the times the source attached again after losing the node.
	Reconnects uint64
	// Log is true for a database's log. Of the fields below, only Remedy applies to one: it says what
	// the log lacks, if anything, and which setting or flag mends that.
	Log bool
	// Gone is true when the node has left its keyspace for good.
	Gone bool

	// Writes is true when notifications stand in for the writes that MONITOR would show, and
	// RanksKeys when HOTKEYS stands in for the reads. MonitorRemedy says how to get MONITOR.
	Writes, RanksKeys bool
	MonitorRemedy     string
	// Sampled is true while commands are seen only in windows, and MissesSampled while misses are.
	Sampled, MissesSampled bool
	// Coverage is the recent share of the time in which commands were seen, and MissCoverage that
	// in which misses were.
	Coverage, MissCoverage float64
	// Cost is the estimated share of a core that watching has lately cost the node. CostSeconds is
	// the total.
	Cost, CostSeconds float64
	// CommandRate is the node's own count of commands a second.
	CommandRate float64

	// Shard names the primary that the node is, or follows.
	Shard            string
	Replica, Cluster bool
}

// KeyRef names a key on a node.
type KeyRef struct {
	Node string
	DB   uint32
	Key  string
	Hash uint64
}

// Look asks a source that samples for a MONITOR window.
type Look struct {
	Node string
	At   Time
	For  time.Duration
}
