// Package kafka carries events, query-log lines and incidents over Apache Kafka.
//
// The transport knows nothing of what it carries. A Producer writes from a queue of fixed size,
// Consume reads a topic as a member of a group, and Tail reads all of it alone. Each gives up on a
// mistake in its settings until it has worked once; from then on it reports trouble and tries again.
package kafka

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"sync"

	"github.com/drover/drover/collector"
)

// MaxMessage is the size of the largest value that is written or handed over.
const MaxMessage = 1 << 20

// Config says how to reach a Kafka cluster.
type Config struct {
	Brokers   []string
	TLS       *tls.Config
	Mechanism string // "", "plain", "scram-sha-256" or "scram-sha-512"
	User      string
	Password  func() (string, error) // read for each new connection
	Logger    *slog.Logger           // may be nil
}

// Record is a message to write.
type Record struct {
	Key, Value []byte
	Weight     uint64 // the events it stands for, for the count of drops
}

// Status is the state of one end of a topic.
type Status struct {
	Up      bool
	Problem string

	Messages, Bytes, QueuedBytes, Dropped uint64

	Skipped map[string]uint64 // messages that a reader could not use, by reason
}

// topicSource is what the readers of a topic have in common.
type topicSource struct {
	// statusMu is never held while the sink runs.
	statusMu sync.Mutex
	status   Status
}

// Describe implements collector.Source.
func (*topicSource) Describe() collector.Description { return collector.Description{CanWait: true} }

// Status may be called from any goroutine. It lists every reason for a skip.
func (t *topicSource) Status() Status {
	t.statusMu.Lock()
	defer t.statusMu.Unlock()
	status := t.status
	status.Skipped = maps.Clone(status.Skipped)
	return status
}

// Handler receives what Consume and Tail read. Calls come one at a time and may block. Any of the
// functions may be nil.
type Handler struct {
	// Assigned gives the whole set of partitions, once nothing written to them can be missed.
	Assigned func(partitions []int)
	// Message may use key and value only until it returns.
	Message func(partition int, key, value []byte)
	// Oversized stands for a message over MaxMessage.
	Oversized func()
	// Corrupt stands for a batch of records that could not be decoded. If nil, Oversized is called.
	Corrupt func()
	// Problem says what keeps messages from arriving, or "" when all is well again.
	Problem func(problem string)
}
