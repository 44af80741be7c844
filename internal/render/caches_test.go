package render

import (
	"fmt"
	"testing"

	"github.com/drover/drover/report"
)

// consumer holds two caches that are a day apart and alike in their names, and the past of a third.
func consumer() *report.Report {
	cache := func(end float64, count uint64) *report.Report {
		r := &report.Report{
			Start: at(end - 60), End: at(end), Commands: count, Totals: []report.KindTotal{{Kind: report.Stampede, Incidents: 1, OriginLoads: 40}},
			Incidents: []report.Incident{{
				ID: fmt.Sprint(end), Kind: report.Stampede, Severity: report.Warning, Key: "menu", Node: "a:1", Start: at(end - 9), End: at(end - 8), OriginLoads: 40,
			}},
			Forecasts:  []report.Forecast{{Kind: report.Stampede, Key: "menu", DueAt: at(end + 30), ExpectedLoads: 40}},
			Patterns:   []report.PatternStats{{Pattern: "menu", Traffic: report.Traffic{Reads: count}}},
			BlindSpots: []report.BlindSpot{{Kind: report.Penetration, Reason: "the traffic is sampled", Remedy: "raise the budget"}},
			Sources:    []report.Source{{Name: "a:1", Shard: "a:1", Up: true, SeesMisses: count > 9}},
		}
		for n := range min(count, 25) {
			r.TopKeys = append(r.TopKeys, report.TopKey{Key: fmt.Sprint("k", n), Count: count})
		}
		return r
	}
	r := report.JoinCaches(map[string]*report.Report{"shop": cache(86400, 9000), "replay": cache(60, 2), "moved": {}})
	r.BlindSpots = append(r.BlindSpots, report.BlindSpot{Kind: report.Stampede, Reason: "Kafka is down", Remedy: "mend it"})
	r.Kafka = report.KafkaReport{
		Topics: []report.Topic{{
			Name: "ev", Role: report.EventsTopic, Problem: "connection refused", Messages: 1200, Bytes: 5 << 20, Skipped: map[string]uint64{"corrupt": 2, "foreign": 0},
		}},
		Forwarders: []report.Forwarder{{Name: "h1", Cache: "shop", Up: true, LagSeconds: 0.2}, {Name: "h2", Cache: "replay", Problem: "silent for 30 s"}},
	}
	return r
}

func TestPageNamesCachesAndKeepsTheirTimesApart(t *testing.T) {
	r := consumer()
	wantParts(t, written(t, liveOf(r).Overview), "<b>A Kafka topic cannot be reached", "<title>Warning stampede: menu in cache shop", "<code>menu</code> in cache <code>replay</code></span>",
		"<code>a:1</code> in cache <code>shop</code>", `id="forwarders"`, "<span>in 30 s</span>")
	r.Kafka.Topics, r.Incidents = nil, nil
	wantParts(t, written(t, liveOf(r).Overview), "<h1>A forwarder is silent")
}
