package app

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

// reads returns a batch with a read of each key.
func reads(keyspace string, at time.Duration, keys ...string) *collector.Batch {
	b := &collector.Batch{Node: keyspace, Keyspace: keyspace}
	for _, key := range keys {
		e := b.Add([]byte(key), nil)
		e.Op, e.Outcome, e.Hash = collector.OpRead, collector.Hit, collector.HashKey(0, []byte(key))
		e.Time = collector.TimeOf(time.Unix(1e9, 0).Add(at))
	}
	return b
}

func TestBatchesGoOnWhileAReportIsMade(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	p, q := newPipeline(detector.Config{}, mask.Full, ""), newQueue(1)
	p.out.addStatus = func(*report.Report) { // the report is not done until ten batches have gone through
		defer close(q.filled)
		for range 10 {
			select {
			case q.filled <- reads("a", 0, "home"):
			case <-ctx.Done():
			}
		}
		p.out.addStatus = func(*report.Report) {}
	}
	p.pause = 0
	if p.consume(q); p.finish().Events != 10 {
		t.Error("batches waited for the report")
	}
}

func TestBatchesGoOnBetweenTheSnapshotsOfTwoDetectors(t *testing.T) {
	p := newPipeline(detector.Config{}, mask.Full, "")
	p.observe(reads("a", 0, "home"), reads("b", 0, "home"))
	s := p.snapshot(func() { p.observe(reads("c", 0, "home")) })
	// c came after a's snapshot, and had a second read after b's.
	if r := p.out.publish(s, false); r.Events != 4 {
		t.Errorf("the report has %d events, want 4", r.Events)
	}
}

func TestANodeThatChangesKeyspaceDuringASnapshotIsStillAwaited(t *testing.T) {
	p, q := newPipeline(detector.Config{}, mask.Full, ""), newQueue(2)
	state := func(node, keyspace string, s collector.SourceState) *collector.Batch {
		return &collector.Batch{Node: node, Keyspace: keyspace, State: &s}
	}
	p.observe(state("a", "a", collector.SourceState{Live: true, Up: true}), state("b", "b", collector.SourceState{Live: true}))
	q.put(state("b", "a", collector.SourceState{Live: true}))
	q.put(state("b", "b", collector.SourceState{Live: true, Gone: true}))
	if r := p.out.publish(p.snapshotWhileReading(q), false); p.out.attached.Load() {
		t.Errorf("ready while b is down: %+v", r.Sources)
	}
	if r := p.publish(); len(r.Sources) != 2 {
		t.Errorf("the next report has %+v", r.Sources)
	}
}

func TestAPatternsTotalDoesNotFallWhenOneKeyspaceWidensIt(t *testing.T) {
	p := newPipeline(detector.Config{}, mask.Full, "")
	readsOfCarts := func() uint64 {
		for _, pattern := range p.publish().Patterns {
			if pattern.Pattern == "user:*:cart" {
				return pattern.Total.Reads
			}
		}
		return 0
	}
	for range 10 {
		p.observe(reads("a", 0, "user:1:cart"), reads("b", 0, "user:1:cart"))
	}
	before := readsOfCarts()
	for first := 'g'; first <= 'z'; first++ {
		for second := 'g'; second <= 'z'; second++ {
			p.observe(reads("a", 0, fmt.Sprintf("user:1:list%c%c", first, second)))
		}
	}
	if after := readsOfCarts(); before != 20 || after != before {
		t.Errorf("the total went from %d to %d", before, after)
	}
}

// BenchmarkReport makes reports on 16 busy caches. Of the time that one takes, ingestion stands
// still for no longer than pause-ms at once.
func BenchmarkReport(b *testing.B) {
	p := newPipeline(detector.Config{Cache: DefaultCache, Window: liveWindow}, mask.Masked, "")
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 1e5)
	for n := range 16 {
		c := p.cacheNamed(fmt.Sprint("cache", n))
		for at := time.Duration(0); at < 10*time.Second; at += 20 * time.Millisecond {
			keys := make([]string, 200)
			for i := range keys {
				keys[i] = fmt.Sprintf("kind%c:part%c:%d", 'g'+i%10, 'g'+i/10%10, zipf.Uint64())
			}
			p.observeIn(c, reads("redis", at, keys...))
		}
	}
	var pauses time.Duration
	for b.Loop() {
		var longest time.Duration
		resumed := time.Now()
		s := p.snapshot(func() { longest, resumed = max(longest, time.Since(resumed)), time.Now() })
		pauses += max(longest, time.Since(resumed))
		p.out.publish(s, false)
	}
	b.ReportMetric(pauses.Seconds()*1000/float64(b.N), "pause-ms")
}
