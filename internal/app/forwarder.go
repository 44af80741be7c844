package app

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

const (
	// forwardQueue bounds the messages that wait for a broker, at some millions of events.
	forwardQueue = 32 << 20
	// A message is closed every sendEvery under traffic, and every heartbeat without.
	sendEvery = 50 * time.Millisecond
	heartbeat = 500 * time.Millisecond
)

// forwarder turns batches into the messages of the events topic.
type forwarder struct {
	topics        *topics
	cache, sender string
	// replaying is true for recordings, which wait for the broker rather than lose events.
	replaying bool

	// sending guards what follows it, and is held while a recording waits.
	sending sync.Mutex
	encoder *wire.Encoder
	send    func(last bool)
	hasNews bool
	sentAt  time.Time

	counting sync.Mutex
	tally    detector.Tally
}

func newForwarder(t *topics, replaying bool, o wire.Options) *forwarder {
	f := &forwarder{topics: t, cache: o.Cache, sender: o.Sender, replaying: replaying}
	o.OnFull = func() { f.send(false) }
	f.encoder = wire.NewEncoder(o)
	return f
}

// run sends the batches that read gives to observe, and a last message when it returns.
func (f *forwarder) run(ctx context.Context, read func(observe func(*collector.Batch)) error) error {
	producer := f.topics.forwarded
	f.send = func(last bool) {
		f.hasNews, f.sentAt = false, time.Now()
		record := kafka.Record{Key: []byte(f.cache)}
		if record.Value, record.Weight = f.encoder.Close(f.sentAt, last); !f.replaying || producer.SendWait(ctx, record) != nil {
			producer.Send(record)
		}
	}
	done := make(chan error, 1)
	go func() { done <- read(f.observe) }()
	ticker := time.NewTicker(sendEvery)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			f.sending.Lock()
			if f.hasNews || now.Sub(f.sentAt) >= heartbeat {
				f.send(false)
			}
			f.sending.Unlock()
		case err := <-done:
			if f.send(true); f.replaying && err == nil {
				_ = producer.Flush(ctx) // what is left if ctx ends is counted as dropped
			}
			return err
		}
	}
}

func (f *forwarder) observe(b *collector.Batch) {
	f.sending.Lock()
	defer f.sending.Unlock()
	if b.State != nil {
		b.State = f.restate(b.Node, *b.State)
	}
	f.counting.Lock()
	f.tally.Observe(b)
	f.counting.Unlock()
	f.hasNews = f.hasNews || len(b.Events)+len(b.Statements) > 0
	f.encoder.Add(b)
}

// restate returns a state as a consumer must take it.
func (f *forwarder) restate(node string, s collector.SourceState) *collector.SourceState {
	if f.replaying {
		s.Live, s.ID = false, "" // it may have been a server when it was recorded
	} else if path, err := filepath.Abs(node); err == nil && s.Log && s.ID == "" && node != logfile.Name("-") {
		s.ID = f.sender + ":" + path
	}
	return &s
}

// report returns the sources, counts and topics. Any goroutine may call it.
func (f *forwarder) report() *report.Report {
	f.counting.Lock()
	counts := f.tally.Report()
	f.counting.Unlock()
	r := report.JoinCaches(map[string]*report.Report{f.cache: counts})
	r.Kafka = f.topics.report()
	return r
}
