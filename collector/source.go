package collector

import (
	"context"
	"time"

	"github.com/drover/drover/report"
)

// Reader produces events until its input ends or ctx is cancelled.
type Reader interface {
	Run(ctx context.Context, sink Sink) error
}

// Source is a Reader of what is happening now. Several run side by side.
type Source interface {
	Reader
	Describe() Description
}

// Description is all that the program knows of a source. Any field may be left out.
type Description struct {
	// Nodes show as down until the source says otherwise. Each is a keyspace of its own, unless
	// Keyspace names one for them all. Capture and BesideCapture are as in their SourceState.
	Nodes                  []string
	Keyspace               string
	Capture, BesideCapture bool
	// Addresses are those that were given, with no password, and with the name of a Sentinel's master if one was chosen.
	Addresses []string
	// CanWait is true if the backlog stays in a file or with a broker while drover is behind. The
	// sink may then block. Any other source loses events instead, and they are counted.
	CanWait bool
	// Probe asks for a key's TTL, and RequestSample for a MONITOR window. They never block, and pass
	// over the nodes of other sources. The answers come as events.
	Probe         func(KeyRef) bool
	RequestSample func(SampleRequest)
	// Owner names the node that holds a key, or none.
	Owner func(keyspace, key string) string
	// Close frees what the source holds, whether or not it has run.
	Close func()
}

// Close closes the sources that hold something.
func Close(sources []Source) {
	for _, source := range sources {
		if d := source.Describe(); d.Close != nil {
			d.Close()
		}
	}
}

// Sink takes over a filled batch and returns an empty one, which may be the same. The sink of a
// Source blocks only if that can wait.
type Sink func(filled *Batch) (empty *Batch)

// Discard is a Sink that keeps nothing.
func Discard(b *Batch) *Batch {
	b.Reset()
	return b
}

// SourceState says what a source can see of one node. The detector turns what it cannot see
// into blind spots. Its JSON form is part of the wire format.
type SourceState struct {
	// ID is the same wherever the node is watched from, and whatever it is called there. It may be empty.
	ID string `json:"id,omitempty"`
	// Replication is the same for a primary and its replicas. It may be empty.
	Replication string `json:"replication,omitempty"`
	// ClusterID is the same for the nodes of one cluster, while they agree on its members. It may be empty.
	ClusterID string `json:"cluster_id,omitempty"`
	// Live tells a server from a recording.
	Live bool `json:"live,omitempty"`
	// Up is true while the source is attached, and for a recording.
	Up bool `json:"up,omitempty"`
	// Problem says why the source is down and what to do about it. It never holds a password.
	Problem string `json:"problem,omitempty"`
	// Commands is true when commands are seen, not only notifications.
	Commands bool `json:"commands,omitempty"`
	// Misses is true when the node reports reads of absent keys.
	Misses bool `json:"misses,omitempty"`
	// Evictions is true when the node reports evicted keys.
	Evictions bool `json:"evictions,omitempty"`
	// Remedy says how to get the notifications that are missing.
	Remedy string `json:"remedy,omitempty"`
	// Reconnects counts the times the source attached again after losing the node.
	Reconnects uint64 `json:"reconnects,omitempty"`
	// Log is true for a database's log. Of the fields below, only Remedy applies to one: it says what
	// the log lacks, if anything, and which setting or flag mends that.
	Log bool `json:"log,omitempty"`
	// Joins is true for a recording that begins while others are under way, so that what it shows at first is not new.
	Joins bool `json:"joins,omitempty"`
	// Gone is true when the node has left its keyspace for good.
	Gone bool `json:"gone,omitempty"`

	// Writes is true when notifications stand in for the writes that MONITOR would show, and
	// RanksKeys when HOTKEYS stands in for the reads. MonitorRemedy says how to get MONITOR.
	Writes        bool   `json:"writes,omitempty"`
	RanksKeys     bool   `json:"ranks_keys,omitempty"`
	MonitorRemedy string `json:"monitor_remedy,omitempty"`
	// MonitorOff is MonitorRemedy in parts. It is nil where MONITOR is on, or the user does not want it.
	MonitorOff *report.MonitorOff `json:"monitor_off,omitempty"`
	// CountsFlushes is true when the node's own counters show the flushes that MONITOR does not.
	CountsFlushes bool `json:"counts_flushes,omitempty"`
	// Sampled is true while commands are seen only in windows, and MissesSampled while misses are.
	Sampled       bool `json:"sampled,omitempty"`
	MissesSampled bool `json:"misses_sampled,omitempty"`
	// Coverage is the recent share of the time in which commands were seen, and MissCoverage that
	// in which misses were.
	Coverage     float64 `json:"coverage,omitempty"`
	MissCoverage float64 `json:"miss_coverage,omitempty"`
	// Cost is the estimated share of a core that watching has lately cost the node. CostSeconds is
	// the total.
	Cost        float64 `json:"cost,omitempty"`
	CostSeconds float64 `json:"cost_seconds,omitempty"`
	// CommandRate is the node's own count of commands a second.
	CommandRate float64 `json:"command_rate,omitempty"`
	// WriteCalls, if set, is its count of the commands that may change a key. It is kept up while commands are sampled.
	WriteCalls *uint64 `json:"write_calls,omitempty"`

	// Capture is true for packets, whose replies give outcomes, sizes and errors. BesideCapture is
	// true for a server that only adds its expiries and evictions to those.
	Capture       bool `json:"capture,omitempty"`
	BesideCapture bool `json:"beside_capture,omitempty"`
	// Packets counts those on the port, and PacketsDropped those that the kernel had no room for.
	Packets        uint64 `json:"packets,omitempty"`
	PacketsDropped uint64 `json:"packets_dropped,omitempty"`
	// Gaps counts the places where a connection's bytes were missing.
	Gaps uint64 `json:"gaps,omitempty"`
	// Scripts and Encrypted are true when scripts, or TLS connections, have lately been seen.
	Scripts   bool `json:"scripts,omitempty"`
	Encrypted bool `json:"encrypted,omitempty"`
	// Flaw says what the capture lately lacks, such as whole packets or one direction, and Remedy how to mend it.
	Flaw string `json:"flaw,omitempty"`

	// Holds is what the node says that it holds. It is nil if it does not say.
	Holds *Holdings `json:"holds,omitempty"`
	// KeySampleRemedy is set when the node's keys cannot be sampled, and says why and what to do about it.
	KeySampleRemedy string `json:"key_sample_remedy,omitempty"`

	// Shard names the primary that the node is, or follows.
	Shard   string `json:"shard,omitempty"`
	Replica bool   `json:"replica,omitempty"`
	Cluster bool   `json:"cluster,omitempty"`
	// Replicas counts those that follow the node, watched or not.
	Replicas int `json:"replicas,omitempty"`
}

// Holdings are a node's own counts of its keys and its memory.
type Holdings struct {
	// Databases lists those that have keys.
	Databases []Database `json:"databases,omitempty"`
	// UsedBytes is the memory that counts toward MaxBytes, which is zero if there is no limit. OverheadBytes is the part of
	// it that would be in use with no keys.
	UsedBytes     uint64 `json:"used_bytes,omitempty"`
	MaxBytes      uint64 `json:"max_bytes,omitempty"`
	OverheadBytes uint64 `json:"overhead_bytes,omitempty"`
	// Policy is its maxmemory-policy.
	Policy string `json:"policy,omitempty"`
}

// Database counts the keys of one database of a node, and those of them that have a TTL.
type Database struct {
	DB       uint32 `json:"db"`
	Keys     uint64 `json:"keys"`
	Expiring uint64 `json:"expiring"`
	// Lapsed estimates those of both that have expired, and that the node has yet to remove. No sample finds them.
	Lapsed uint64 `json:"lapsed,omitempty"`
}

// LacksReadRates reports whether s is of a node that is watched, and does not show how often its keys are read.
func (s *SourceState) LacksReadRates() bool {
	return s.Up && !s.Log && !s.BesideCapture && !s.Commands && !s.RanksKeys
}

// KeyRef names a key on a node.
type KeyRef struct {
	Node string
	DB   uint32
	Key  string
	Hash uint64
}

// SampleRequest asks a source that samples for a MONITOR window.
type SampleRequest struct {
	Node string
	At   Time
	For  time.Duration
}
