package detector_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// playInWindows shows a random one in every few spans of 50 ms, and no notifications.
func (l *timeline) playInWindows(t *testing.T, r *rand.Rand, oneIn int) *report.Report {
	t.Helper()
	const span = 50 * milli
	slices.SortStableFunc(l.lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var stream bytes.Buffer
	round, shown := -1, 0
	for _, line := range l.lines {
		if n := int(line.at/span) / oneIn; n != round {
			round, shown = n, r.IntN(oneIn)
		}
		if int(line.at/span)%oneIn == shown {
			stream.WriteString(line.reply)
		}
	}
	d := detector.New(l.config)
	err := monitor.NewReader(&stream, monitor.Options{Node: "test"}).Run(context.Background(), func(b *collector.Batch) *collector.Batch {
		b.State = &collector.SourceState{Live: true, Up: true, Commands: true, Sampled: true}
		for i := range b.Events {
			b.Events[i].Flags, b.Events[i].Weight = b.Events[i].Flags|collector.Sampled, uint32(oneIn)
		}
		d.Observe(b)
		return collector.NewBatch()
	})
	if err != nil {
		t.Fatal(err)
	}
	d.Finish()
	return d.Report()
}

func TestSampledLoadsStayNearTheWritesThatWereSent(t *testing.T) {
	found := 0
	for seed := range uint64(20) {
		r, l := rand.New(rand.NewPCG(seed, 0)), newTimeline()
		reads, took := 200+500*r.Float64(), time.Duration(200+r.IntN(300))*milli
		ttl := []time.Duration{5 * second, 300 * second, 100 * 24 * time.Hour}[seed%3]
		l.set(0, 0, "home:1", ttl)
		l.hits(0, 14*second, reads, "home:1")
		fills := 0
		for at := 4 * second; at < 13*second; at += 2*second + time.Duration(r.IntN(500))*milli {
			every(at, at+150*milli, 50, func(at time.Duration, i int) { l.send(at, i, "DEL", "home:1") })
			every(at+took, at+2*took, reads, func(at time.Duration, i int) { l.set(at, i, "home:1", ttl); fills++ })
		}
		var loads uint64
		for _, in := range l.playInWindows(t, r, 2+r.IntN(3)).Incidents {
			loads += in.OriginLoads
			if found++; !in.Estimated || !in.NextDueAt.IsZero() {
				t.Errorf("seed %d: %+v", seed, in)
			}
		}
		if float64(loads) > 1.3*float64(fills) {
			t.Errorf("seed %d: %d loads for %d writes", seed, loads, fills)
		}
	}
	if found < 20 {
		t.Errorf("only %d stampedes were found", found)
	}
}

func TestADeleteBeforeEachWriteIsNoSampledStampede(t *testing.T) {
	for seed := range uint64(10) {
		r, l := rand.New(rand.NewPCG(seed, 0)), newTimeline()
		l.hits(0, 20*second, 800, "price:1")
		every(0, 20*second, 15+float64(2*seed), func(at time.Duration, i int) {
			l.send(at, i, "DEL", "price:1")
			l.set(at+15*milli, i, "price:1", time.Minute)
		})
		t.Run(fmt.Sprint(seed), func(t *testing.T) { quiet(t, l.playInWindows(t, r, 3)) })
	}
}
