package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

func drillDown() *boardBuilder {
	// A backtick is the one character that would end the raw string in chosenPatterns.
	patterns := variable("pattern", "Pattern", onePattern.expand(`drover_pattern_reads_total{TARGETS, pattern!~".*\\x60.*"}`))
	return onePattern.board(patternUID, "drover / Pattern", "What one pattern of keys costs the database, and why.",
		row{"Is this pattern protected?", []panel{
			absorbedFigure(6), loadsFigure(6),
			figure{
				title: "Distinct keys", width: 6, unit: units.Short, empty: "No traffic",
				about: "An estimate of the keys used in the last one to two minutes.",
				expr:  "sum(drover_pattern_distinct_keys{SCOPE})",
			},
			nextDueFigure(6),
			incidentList("Latest incidents", 24),
		}},
		row{"Origin loads", []panel{
			trafficChart(8),
			chart{
				title: "Fills and writes", width: 8, unit: perSecond,
				about: "A fill stores what the origin gave. Loads above fills found nothing, as in penetration. Writes above fills are updates or warming.",
				lines: []series{
					{"origin loads", rate("", "drover_pattern_origin_loads_total{SCOPE}")},
					{"fills", rate("", "drover_pattern_fills_total{SCOPE}")},
					{"writes", rate("", "drover_pattern_writes_total{SCOPE}")},
				},
			},
			chart{
				title: "Reads absorbed over time", width: 8, unit: units.PercentUnit, empty: "No reads",
				about: "The share of reads that caused no origin load. Dips at a steady beat are keys that expire together.",
				lines: []series{{"{{cache}} {{pattern}}", absorbed("cache, pattern")}},
			},
		}},
		row{"Keys and expiries", []panel{
			topKeyList(12),
			chart{
				title: "Top keys over time", width: 12, unit: perSecond, empty: "No key here is among the 20 busiest",
				about: "A key has a line only while it is among its drover's 20 busiest.",
				lines: []series{{"{{cache}} {{key}} {{keyspace}}", "sum by (cache, key, keyspace) (drover_top_key_commands_per_second{SCOPE})"}},
			},
			forecastList(12),
			chart{
				title: "TTLs set", width: 12, unit: units.Seconds, empty: "No TTL was set",
				about: "If the shortest and the longest are equal there is no jitter, so keys written together expire together.",
				lines: []series{
					{"shortest", `min(drover_pattern_ttl_seconds{SCOPE, stat="min"})`},
					{"mean", `avg(drover_pattern_ttl_seconds{SCOPE, stat="mean"})`},
					{"longest", `max(drover_pattern_ttl_seconds{SCOPE, stat="max"})`},
				},
			},
		}},
		savingsRow(ttlOptionList()),
		row{"Queries that load this pattern", queryCharts(" and on (job, instance, cache, query) drover_query_info{SCOPE}")},
		captureRow(),
		shardRow("Shards (all patterns)"),
		mitigationRow("Mitigation (all patterns)"),
		row{"drover's own cost (all patterns)", costCharts()},
	).WithVariable(patterns)
}
