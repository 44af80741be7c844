package detector_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
)

// BenchmarkObserve times one event, at 50,000 a second over 100,000 keys of which a few are busy.
func BenchmarkObserve(b *testing.B) {
	set := func(e *collector.Event) { e.Op, e.Size, e.TTL = collector.OpSet, 200, time.Hour }
	for _, c := range []struct {
		name    string
		sampled bool
		// shape makes the nth event, which has the same key as its neighbour if paired.
		paired bool
		shape  func(e *collector.Event, n int)
	}{
		{name: "hits", shape: func(e *collector.Event, _ int) { e.Outcome = collector.Hit }},
		{name: "misses", paired: true, shape: func(e *collector.Event, n int) {
			if e.Outcome = collector.Miss; n%2 == 1 {
				e.Outcome = collector.Unknown
				set(e)
			}
		}},
		{name: "writes", shape: func(e *collector.Event, _ int) { set(e) }},
		{name: "samples", sampled: true, shape: func(e *collector.Event, n int) {
			if e.Flags, e.Weight, e.Outcome = collector.Sampled, 20, collector.Hit; n%10 == 0 {
				e.Outcome = collector.Unknown
				set(e)
			}
		}},
	} {
		b.Run(c.name, func(b *testing.B) { observe(b, traffic(c.paired, c.shape), c.sampled) })
	}
}

func traffic(paired bool, shape func(*collector.Event, int)) (batches []*collector.Batch) {
	ids, client := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 50, 100_000), []byte("10.0.0.1:40000")
	var key []byte
	for range 400 {
		batch := collector.NewBatch()
		for n := 0; !batch.Full(); n++ {
			if !paired || n%2 == 0 {
				key = fmt.Appendf(key[:0], "product:%d", ids.Uint64())
			}
			e := batch.Add(key, client)
			e.Hash, e.Conn = collector.HashKey(0, key), collector.ConnID(client)
			shape(e, n)
		}
		batches = append(batches, batch)
	}
	return batches
}

func observe(b *testing.B, batches []*collector.Batch, sampled bool) {
	b.Helper()
	d := detector.New(detector.Config{Thresholds: detector.DefaultThresholds()})
	d.Observe(&collector.Batch{State: &collector.SourceState{Up: true, Commands: true, Misses: true, Sampled: sampled}})
	now, events := collector.TimeOf(time.Date(2026, 5, 7, 0, 0, 0, 0, time.UTC)), 0
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		batch := batches[n%len(batches)]
		for i := range batch.Events {
			now = now.Add(20 * time.Microsecond)
			batch.Events[i].Time = now
		}
		d.Observe(batch)
		events += len(batch.Events)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(events), "ns/event")
	if r := d.Report(); r.Events != uint64(events) || len(r.Patterns) != 1 {
		b.Fatalf("%d of %d events, in %d patterns", r.Events, events, len(r.Patterns))
	}
}
