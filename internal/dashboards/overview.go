package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/units"
)

func overview() *boardBuilder {
	return everything.board(overviewUID, "drover / Overview", "Is the cache protecting the database, and if not, why?",
		row{"Is the cache protecting the database, and if not, why?", []panel{
			verdict(), absorbedFigure(4), loadsFigure(4),
			figure{
				title: "Critical incidents", width: 4, unit: units.Short, empty: "No data", warnFrom: 1,
				about: "Incidents that became critical in this time range, by the origin's time or by their number of loads.",
				expr:  "round(sum(increase(drover_critical_incidents_total{TARGETS}[$__range])))",
			},
			nextDueFigure(4),
			incidentList("Why: the latest incidents", 24),
			standingList(),
		}},
		row{"What reaches the database", []panel{
			trafficChart(8),
			chart{
				title: "Origin loads by pattern", width: 8, unit: perSecond, linked: true,
				about: "The ten patterns that let most through. Click a line to drill down.",
				lines: []series{{"{{cache}} {{pattern}}", "topk(10, " + rate("cache, pattern", "drover_pattern_origin_loads_total{SCOPE}") + ")"}},
			},
			chart{
				title: "Origin loads in incidents", width: 8, unit: perSecond,
				about: "The loads that were part of an incident, by its kind. These are the ones that a fix removes.",
				lines: []series{{"{{kind}}", rate("kind", "drover_incident_origin_loads_total{TARGETS}")}},
			},
			patternList(),
			forecastList(12), topKeyList(12),
		}},
		savingsRow(memoryOptionList()),
		row{"Queries", queryCharts("")},
		captureRow(),
		shardRow("Shards"),
		mitigationRow("Mitigation"),
		kafkaRow(),
		row{"drover itself", append(health(), costCharts()...)},
	)
}

// verdict names the first of its cases that holds. A stampede can begin and end between two
// scrapes, so the counters count as well as the incidents that are open. The counter of a cache
// that has just come to a consumer may never be seen at 0, so the time of its incidents counts too.
func verdict() panel {
	lately := func(kind string) string {
		labels := `{TARGETS, kind="` + kind + `"}`
		return "drover_open_incidents" + labels + " > 0 or increase(drover_incidents_total" + labels + "[5m]) > 0" +
			` or drover_recent_incident_timestamp_seconds{TARGETS, cache!="", kind="` + kind + `"} > time() - 300`
	}
	var (
		words []word
		cases []string
	)
	for value, c := range []struct{ text, color, when string }{
		{"No: avalanche", "red", lately("avalanche")},
		{"No: stampede", "red", lately("stampede")},
		{"No: keys expire together", "red", lately("synchronized_expiry")},
		{"No: penetration", "red", lately("penetration")},
		{"Unknown: drover is down", "orange", "up{PROCESSES} == 0"},
		{"Unknown: Kafka is down", "orange", `drover_kafka_up{PROCESSES, role="events"} == 0`},
		{"Unknown: a source is down", "orange", `drover_sources{TARGETS, state="down"} > 0`},
		{"Yes, but a key is hot", "yellow", lately("hot_key")},
		{"Yes, as far as drover sees", "yellow", "drover_blind{TARGETS} == 1"},
		{"Yes", "green", "drover_blind{TARGETS}"},
	} {
		words = append(words, word{c.text, c.color})
		cases = append(cases, fmt.Sprintf("%d * group(%s)", value, c.when))
	}
	return figure{
		title: "Is the database protected?", width: 8, unit: units.NoUnit, empty: "Unknown: no data",
		about: "No, if an incident that loads the origin is open or began in the last five minutes. The table below says where and why.",
		expr:  strings.Join(cases, "\nor "), words: words,
	}
}

func standingList() panel {
	return list{
		title: "Standing", width: 24, empty: "Nothing is standing", labels: []string{"cache", "kind", "pattern", "key"},
		about:   "Hot keys and flows of absent ids that are part of the ordinary day. The level is in commands for a hot key, otherwise in origin loads.",
		columns: []column{{"Level", perSecond, "max by (cache, kind, pattern, key) (drover_standing_incident_per_second{SCOPE})"}},
	}
}

func patternList() panel {
	return list{
		title: "Patterns", width: 24, empty: "No traffic", labels: []string{"cache", "pattern"},
		about: "The busiest patterns now, those that load the origin most on top. Click one to drill down.",
		columns: []column{
			{"Origin loads", perSecond, rate("cache, pattern", "drover_pattern_origin_loads_total{SCOPE}")},
			{"Reads", perSecond, rate("cache, pattern", "drover_pattern_reads_total{SCOPE}")},
			{"Absorbed", units.PercentUnit, absorbed("cache, pattern")},
			{"Writes", perSecond, rate("cache, pattern", "drover_pattern_writes_total{SCOPE}")},
			{"Distinct keys", units.Short, "sum by (cache, pattern) (drover_pattern_distinct_keys{SCOPE})"},
			{"Mean TTL", units.Seconds, `avg by (cache, pattern) (drover_pattern_ttl_seconds{SCOPE, stat="mean"})`},
		},
	}
}

func health() []panel {
	return []panel{
		figure{
			title: "Sources down", width: 4, unit: units.Short, empty: "No data", warnFrom: 1,
			about: "Redis nodes and query logs that drover is not attached to.",
			expr:  `sum(drover_sources{TARGETS, state="down"})`,
		},
		figure{
			title: "Blind spots", width: 4, unit: units.Short, empty: "No data", warnFrom: 1,
			about: "Kinds of incident that may go unseen. drover's own page gives the reason and the remedy.",
			expr:  "sum(max by (kind) (drover_blind{TARGETS}))",
		},
		figure{
			title: "Mitigation", width: 4, unit: units.NoUnit, empty: "No data",
			about: "Whether drover writes to the cache. Of several drovers, the most active one shows.",
			expr: `2 * group(drover_mitigation_mode{PROCESSES, mode="on"} == 1)` +
				` or max(drover_mitigation_mode{PROCESSES, mode="dry-run"})`,
			words: []word{{"Off", "text"}, {"Dry run", "blue"}, {"On", "green"}},
		},
		figure{
			title: "History", width: 4, unit: units.NoUnit, empty: "Not stored",
			about: "Whether incidents, and what drover has learned, are being written to disk. Of several drovers, the worst shows.",
			expr:  "min(drover_storage_up{PROCESSES})",
			words: []word{{"In memory only", "orange"}, {"On disk", "green"}},
		},
		figure{
			title: "CPU", width: 4, unit: units.PercentUnit, empty: "No data",
			about: "The share of a core that the busiest drover uses on its own host.",
			expr:  "max(rate(process_cpu_seconds_total{PROCESSES}[$__rate_interval]))",
		},
		figure{
			title: "Memory", width: 4, unit: units.BytesIEC, empty: "No data",
			about: "The resident memory of the largest drover.",
			expr:  "max(process_resident_memory_bytes{PROCESSES})",
		},
	}
}
