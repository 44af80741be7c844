// Package crowd makes the largest reports that a detector gives, for benchmarks of the outputs.
package crowd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

const (
	// Shapes is more than a detector keeps patterns of.
	Shapes = 400
	// Stampedes is enough to fill both the history and the room for incidents that last.
	Stampedes = 2400

	together = Stampedes / 2
	loads    = 12
	nodes    = 1024
	queries  = 1024
	rules    = 100

	firstPort = 5000
)

// Watch returns a live detector that has seen so many stampedes, of which the latest still last,
// among so many shapes of key. Every other key has a part to mask.
func Watch(ctx context.Context, stampedes, shapes int) (*detector.Detector, error) {
	var lines bytes.Buffer
	now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	send := func(host, port int, format string, key string) {
		now = now.Add(10 * time.Microsecond)
		fmt.Fprintf(&lines, "%d.%06d [0 10.0.0.%d:%d] "+format+"\n", now.Unix(), now.Nanosecond()/1000, host, firstPort+port, key)
	}
	const get, set = `"GET" %q`, `"SET" %q "{}" "EX" "300"`
	keyOf := func(n int) string {
		shape := n % shapes
		name := fmt.Sprintf("shop%c:shelf%c", 'a'+shape%26, 'a'+shape/26)
		if n%2 == 0 {
			return fmt.Sprintf("%s:%08x-10cf-448a-bdf8-210fed363c90", name, n)
		}
		return fmt.Sprintf("%s:%d", name, n)
	}
	for n := range 20 * shapes {
		send(1, 0, get, keyOf(stampedes+n))
		send(1, 0, set, keyOf(stampedes+n))
	}
	for first := 0; first < stampedes; first += together {
		now = now.Add(5 * time.Second)
		for _, command := range []string{get, set} {
			for n := first; n < min(first+together, stampedes); n++ {
				for host := range loads {
					send(host, n, command, keyOf(n)) // keys that one connection writes together would be one stampede
				}
			}
			now = now.Add(20 * time.Millisecond)
		}
	}
	return observe(ctx, &lines)
}

func observe(ctx context.Context, lines io.Reader) (*detector.Detector, error) {
	d := detector.New(detector.Config{Thresholds: detector.DefaultThresholds(), Window: time.Minute})
	return d, monitor.NewReader(lines, monitor.Options{Node: "10.0.1.0:6379"}).Run(ctx, func(b *collector.Batch) *collector.Batch {
		for n := range b.Events {
			if e := &b.Events[n]; e.Op.IsRead() {
				e.Outcome = collector.Miss // as notifications would tell
			}
		}
		d.Observe(b)
		b.Reset()
		return b
	})
}

// Fill adds to a report of Watch what MONITOR cannot show: the largest cluster with a capture, a
// database's log, mitigation, and incidents of every kind.
func Fill(r *report.Report) {
	for n := range r.Incidents {
		if i := &r.Incidents[n]; n%3 == 0 {
			i.Kind, i.Severity = report.Kinds()[n%len(report.Kinds())], report.Critical
		}
	}
	for n := len(r.Sources); n < nodes; n++ {
		name := fmt.Sprintf("10.0.%d.%d:6379", 1+n/256, n%256)
		r.Sources = append(r.Sources, report.Source{Name: name, Shard: name, Up: true, Coverage: 0.03, Cost: 0.012, Capture: n == 1})
		r.Shards = append(r.Shards, report.Shard{Name: name, Keyspace: "cluster", CommandRate: 1234.5, Skew: 1})
	}
	for n := range queries {
		r.Queries = append(r.Queries, report.Query{
			Query: fmt.Sprintf("SELECT id, name, price, stock FROM shelf_%d WHERE id = ? AND deleted_at IS NULL", n),
			Count: 1000, Seconds: 1.25, Pattern: r.Patterns[n%len(r.Patterns)].Pattern,
		})
	}
	r.Log.Read = true
	for _, k := range r.TopKeys {
		r.TopBandwidth = append(r.TopBandwidth, report.BandwidthKey{Key: k.Key, Pattern: k.Pattern, Bytes: 1 << 20, Rate: 1 << 14})
		r.Forecasts = append(r.Forecasts, report.Forecast{
			Kind: report.Stampede, Key: k.Key, Pattern: k.Pattern, Cause: report.CauseExpiry, DueAt: r.End.Add(time.Minute), ExpectedLoads: loads,
		})
	}
	r.Mitigation.Mode = "on"
	for n := range rules {
		r.Mitigation.Rules = append(r.Mitigation.Rules, report.RuleStatus{Rule: fmt.Sprintf("shelf%d:{id}", n)})
	}
}

// Fleet joins so many caches, which each have the report r, as the reader of a Kafka topic does.
func Fleet(r *report.Report, caches int) *report.Report {
	reports := map[string]*report.Report{}
	for n := range caches {
		reports[fmt.Sprint("cache", n)] = r
	}
	return report.JoinCaches(reports)
}
