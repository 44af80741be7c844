package collector

import "context"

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
}

// KeyRef names a key on a node.
type KeyRef struct {
	Node string
	DB   uint32
	Key  string
	Hash uint64
}
