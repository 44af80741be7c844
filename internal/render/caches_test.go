package render

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/detector"
)

// consumer holds two caches that are a day apart and alike in their names, and the past of a third.
func consumer() *detector.Report {
	cache := func(end float64, count uint64) *detector.Report {
		r := &detector.Report{
			Start: at(end - 60), End: at(end), Commands: count, Totals: []detector.KindTotal{{Kind: detector.Stampede, Incidents: 1, OriginLoads: 40}},
			Incidents: []detector.Incident{{
				ID: fmt.Sprint(end), Kind: detector.Stampede, Severity: detector.Warning, Key: "menu", Node: "a:1", Start: at(end - 9), End: at(end - 8), OriginLoads: 40,
			}},
			Forecasts:  []detector.Forecast{{Kind: detector.Stampede, Key: "menu", DueAt: at(end + 30), ExpectedLoads: 40}},
			Patterns:   []detector.PatternStats{{Pattern: "menu", Traffic: detector.Traffic{Reads: count}}},
			BlindSpots: []detector.BlindSpot{{Kind: detector.Penetration, Reason: "the traffic is sampled", Remedy: "raise the budget"}},
			Sources:    []detector.Source{{Name: "a:1", Shard: "a:1", Up: true, SeesMisses: count > 9}},
		}
		for n := range min(count, 25) {
			r.TopKeys = append(r.TopKeys, detector.TopKey{Key: fmt.Sprint("k", n), Count: count})
		}
		return r
	}
	r := detector.JoinCaches(map[string]*detector.Report{"shop": cache(86400, 9000), "replay": cache(60, 2), "moved": {}})
	r.BlindSpots = append(r.BlindSpots, detector.BlindSpot{Kind: detector.Stampede, Reason: "Kafka is down", Remedy: "mend it"})
	r.Kafka = detector.KafkaReport{
		Topics: []detector.Topic{{
			Name: "ev", Role: detector.EventsTopic, Problem: "connection refused", Messages: 1200, Bytes: 5 << 20, Skipped: map[string]uint64{"corrupt": 2, "foreign": 0},
		}},
		Forwarders: []detector.Forwarder{{Name: "h1", Cache: "shop", Up: true, LagSeconds: 0.2}, {Name: "h2", Cache: "replay", Problem: "silent for 30 s"}},
	}
	return r
}

func TestPageNamesCachesAndKeepsTheirTimesApart(t *testing.T) {
	r := consumer()
	wantParts(t, livePage(t, r, Live{}), "<h1>A Kafka topic cannot be reached", "</b> Stampede in cache <code>shop</code>", "</b> Stampede in cache <code>replay</code>",
		"<code>a:1</code> in cache <code>shop</code>", `id="forwarders"`, "<span>in 30 s</span>")
	r.Kafka.Topics = nil
	wantParts(t, livePage(t, r, Live{}), "<h1>A forwarder is silent")
	r.Kafka.Forwarders = nil
	r.Incidents[0].End = r.Incidents[0].End.Add(5 * time.Second)
	wantParts(t, livePage(t, r, Live{}), "<h1>The last incident ended at 15:00:57 in cache `replay`")
}
