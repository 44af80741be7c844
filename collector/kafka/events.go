package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/merge"
	"github.com/drover/drover/collector/wire"
)

// Events is a collector.Source of what forwarders write to a topic, for this consumer's share of the caches.
type Events struct {
	config       Config
	topic, group string
	log          *slog.Logger

	topicSource
	forwarders []merge.Forwarder // guarded by statusMu

	// mu guards the rest.
	mu              sync.Mutex
	sink            collector.Sink
	merger          *merge.Merger
	decoder         *wire.Decoder
	messages, bytes uint64
	assigned        bool
	// problem is the transport's, and upgrade the lasting one of a newer version.
	problem, upgrade string
}

// NewEvents returns a source that reads topic as a member of group. It does not connect.
func NewEvents(c Config, topic, group string) *Events {
	e := &Events{config: c, topic: topic, group: group, log: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), decoder: wire.NewDecoder()}
	e.merger = merge.New(func(b *collector.Batch) *collector.Batch { return e.sink(b) }, time.Now)
	e.publish()
	return e
}

// Forwarders may be called from any goroutine.
func (e *Events) Forwarders() []merge.Forwarder {
	e.statusMu.Lock()
	defer e.statusMu.Unlock()
	return slices.Clone(e.forwarders)
}

// Run reads until ctx ends, hands over what still waits, and fails as Consume does. It calls sink one
// call at a time. While that blocks, the backlog stays in Kafka.
func (e *Events) Run(ctx context.Context, sink collector.Sink) error {
	e.sink = sink
	done := make(chan error)
	go func() { done <- Consume(ctx, e.config, e.topic, e.group, e.handler()) }()
	ticker := time.NewTicker(merge.TickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			e.update(e.merger.Tick)
		case err := <-done:
			e.update(func() {
				e.assigned = false
				e.merger.Flush()
			})
			return err
		}
	}
}

func (e *Events) handler() Handler {
	return Handler{
		Message:   e.take,
		Oversized: func() { e.update(func() { e.merger.Skip(merge.Oversized) }) },
		Corrupt:   func() { e.update(func() { e.merger.Skip(merge.Corrupt) }) },
		Assigned: func(partitions []int) {
			e.update(func() {
				e.assigned = true
				e.merger.Assign(partitions)
				e.merger.SetUp(e.up())
			})
		},
		Problem: func(problem string) {
			e.update(func() {
				e.problem = problem
				e.merger.SetUp(e.up())
			})
		},
	}
}

func (e *Events) up() bool { return e.assigned && e.problem == "" }

func (e *Events) take(partition int, _, value []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.messages, e.bytes = e.messages+1, e.bytes+uint64(len(value))
	message, err := e.decoder.Open(value)
	switch {
	case err == nil:
		e.merger.Add(partition, message.Header, message)
	case errors.Is(err, wire.ErrForeign):
		e.merger.Skip(merge.Foreign)
	case errors.Is(err, wire.ErrOversized):
		e.merger.Skip(merge.Oversized)
	case errors.Is(err, wire.ErrNewer):
		if e.merger.Skip(merge.NewerVersion); e.upgrade == "" {
			e.upgrade = "messages in " + e.topic + " are skipped: " + err.Error()
			e.log.Warn("a forwarder is newer than this drover", "topic", e.topic, "err", err)
		}
	default:
		e.merger.Skip(merge.Corrupt)
	}
}

// update makes a change, and publishes the status that follows.
func (e *Events) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.publish()
}

// publish shows the topic as up once it has an assignment, even an empty one. A message of a newer
// version leaves a Problem although it is up.
func (e *Events) publish() {
	status := Status{
		Up: e.up(), Problem: cmp.Or(e.problem, e.upgrade), Messages: e.messages, Bytes: e.bytes,
		QueuedBytes: uint64(e.merger.Held()), Skipped: e.merger.Skipped(),
	}
	forwarders := e.merger.Forwarders()
	e.statusMu.Lock()
	defer e.statusMu.Unlock()
	e.status, e.forwarders = status, forwarders
}
