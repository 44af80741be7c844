package kafka

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/merge"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/testenv"
)

func awaitEvents(t *testing.T, e *Events, what string, holds func(Status) bool) {
	t.Helper()
	poll, deadline := time.NewTicker(10*time.Millisecond), time.After(20*time.Second)
	defer poll.Stop()
	for !holds(e.Status()) {
		select {
		case <-poll.C:
		case <-deadline:
			t.Fatalf("waiting for %s: %+v, %+v", what, e.Status(), e.Forwarders())
		}
	}
}

func TestEventsSkipsWhatItCannotUse(t *testing.T) {
	t.Parallel()
	broker := testenv.Kafka(t, testenv.KafkaOptions{Topics: map[string]int32{"events": 2}})
	var log bytes.Buffer
	e := NewEvents(Config{Brokers: []string{broker.Addr()}, Logger: slog.New(slog.NewTextHandler(&log, nil))}, "events", "drover")
	if status := e.Status(); status.Up || len(status.Skipped) == 0 {
		t.Errorf("before Run: %+v", status)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var events, pauses atomic.Int64
	done, entered, unblock := make(chan error, 1), make(chan struct{}, 8), make(chan struct{})
	go func() {
		done <- e.Run(ctx, func(b *collector.Batch) *collector.Batch {
			entered <- struct{}{}
			<-unblock
			if events.Add(int64(len(b.Events))); b.Mark == collector.Paused && b.Cache == "shop" {
				pauses.Add(1)
			}
			return collector.NewBatch()
		})
	}()
	awaitEvents(t, e, "an assignment", func(s Status) bool { return s.Up })

	encoder := wire.NewEncoder(wire.Options{Cache: "shop", Sender: "host"})
	b := &collector.Batch{Node: "redis", State: &collector.SourceState{Live: true, Up: true}}
	b.Add([]byte("key"), nil).Time = collector.TimeOf(time.Now())
	encoder.Add(b)
	first, _ := encoder.Close(time.Now(), false)
	encoder.Add(b)
	last, _ := encoder.Close(time.Now(), true)
	newer := bytes.Clone(first)
	newer[len(wire.Magic)]++
	for _, value := range [][]byte{first, first, []byte(`{"some":"other message"}`), first[:len(first)-1], newer, newer, make([]byte, MaxMessage+1), last} {
		broker.Produce("events", []byte("shop"), value)
	}
	<-entered
	if !e.Status().Up || len(e.Forwarders()) > 0 {
		t.Errorf("while the sink blocks: %+v, %+v", e.Status(), e.Forwarders())
	}
	close(unblock)
	awaitEvents(t, e, "the forwarder's end", func(Status) bool { f := e.Forwarders(); return len(f) == 1 && !f[0].Up })

	status := e.Status()
	for reason, want := range map[string]uint64{merge.Redelivered: 1, merge.Foreign: 1, merge.Corrupt: 1, merge.NewerVersion: 2, merge.Oversized: 1} {
		if status.Skipped[reason] != want {
			t.Errorf("skipped as %s: got %d, want %d", reason, status.Skipped[reason], want)
		}
	}
	if !status.Up || !strings.Contains(status.Problem, "upgrade") || events.Load() != 2 || pauses.Load() != 1 {
		t.Errorf("got %+v, %d events and %d pauses", status, events.Load(), pauses.Load())
	}

	broker.Stop()
	awaitEvents(t, e, "news of the outage", func(s Status) bool { return !s.Up && !strings.Contains(s.Problem, "upgrade") })
	broker.Start()
	awaitEvents(t, e, "the broker's return", func(s Status) bool { return s.Up && strings.Contains(s.Problem, "upgrade") })
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
	if n := strings.Count(log.String(), "upgrade"); n != 1 {
		t.Errorf("told %d times to upgrade:\n%s", n, &log)
	}
}

func TestEventsNamesAMissingTopic(t *testing.T) {
	t.Parallel()
	broker := testenv.Kafka(t, testenv.KafkaOptions{})
	err := NewEvents(Config{Brokers: []string{broker.Addr()}}, "absent", "drover").Run(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "absent") {
		t.Errorf("got %v", err)
	}
}
