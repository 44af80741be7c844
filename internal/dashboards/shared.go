package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

const (
	perSecond = units.CountsPerSecond
	noLog     = "No query log is followed"
	noCluster = "No cluster is watched"
)

// rate is the sum of a counter's rates, by some labels or none.
func rate(by, counter string) string {
	if by != "" {
		by = " by (" + by + ") "
	}
	return "sum" + by + "(rate(" + counter + "[$__rate_interval]))"
}

// absorbed is the share of reads that caused no origin load. Unlike a hit ratio, it needs no
// keyspace notifications, and does not count a miss that waited for another's load.
func absorbed(by string) string {
	return "clamp_min(1 - " + rate(by, "drover_pattern_origin_loads_total{SCOPE}") +
		" / (" + rate(by, "drover_pattern_reads_total{SCOPE}") + " > 0), 0)"
}

func absorbedFigure(width uint32) panel {
	return figure{
		title: "Reads absorbed", width: width, unit: units.PercentUnit, empty: "No reads", expr: absorbed(""),
		about: "The share of reads that caused no load from the origin.",
	}
}

func loadsFigure(width uint32) panel {
	return figure{
		title: "Origin loads", width: width, unit: perSecond, empty: "No traffic",
		about: "What the cache lets through to the database: fills, and misses that found nothing there.",
		expr:  rate("", "drover_pattern_origin_loads_total{SCOPE}"),
	}
}

func nextDueFigure(width uint32) panel {
	return figure{
		title: "Next trouble due in", width: width, unit: units.Seconds, empty: "Nothing due",
		about: "The time until the soonest forecast stampede or wave of expiries.",
		expr:  "min(drover_forecast_due_seconds{SCOPE})",
	}
}

func incidentList(title string, width uint32) panel {
	const inRange = "(drover_last_incident_start_timestamp_seconds{SCOPE} > time() - $__range_s)"
	return list{
		title: title, width: width, empty: "No incident began in this time range",
		about:  "The latest incident of each kind in each pattern. drover's own page has every incident, with its story and advice.",
		labels: []string{"cache", "kind", "severity", "pattern", "key", "cause", "query"},
		columns: []column{
			{"Began", units.DateTimeFromNow, "1000 * " + describedIncidents(inRange)},
			{"Origin loads", units.Short, describedIncidents("(drover_last_incident_origin_loads{SCOPE} and " + inRange + ")")},
		},
	}
}

func forecastList(width uint32) panel {
	return list{
		title: "Coming expiries", width: width, empty: "Nothing is due", ascending: true,
		about:  "Stampedes and waves that are forecast from the TTLs seen. A wave has no key. A row goes once a rewrite or a fix removes the risk.",
		labels: []string{"cache", "kind", "pattern", "key"},
		columns: []column{
			{"Due in", units.Seconds, "min by (cache, kind, pattern, key) (drover_forecast_due_seconds{SCOPE})"},
			{"Expected loads", units.Short, "max by (cache, kind, pattern, key) (drover_forecast_expected_loads{SCOPE})"},
		},
	}
}

func trafficChart(width uint32) panel {
	return chart{
		title: "Reads, misses and origin loads", width: width, unit: perSecond,
		about: "A cache that works keeps origin loads far below reads. Misses need keyspace notifications or a capture. A brief stampede is averaged over the step: look for its mark.",
		lines: []series{
			{"reads", rate("", "drover_pattern_reads_total{SCOPE}")},
			{"misses", rate("", "drover_pattern_misses_total{SCOPE}")},
			{"origin loads", rate("", "drover_pattern_origin_loads_total{SCOPE}")},
		},
	}
}

func topKeyList(width uint32) panel {
	const by = "sum by (cache, key, pattern, db, keyspace) "
	return list{
		title: "Top keys", width: width, empty: "No key here is among the 20 busiest",
		about:  "Those among each drover's 20 busiest keys. The window is the last one to two minutes.",
		labels: []string{"cache", "key", "pattern", "db", "keyspace"},
		columns: []column{
			{"Commands", perSecond, by + "(drover_top_key_commands_per_second{SCOPE})"},
			{"In the window", units.Short, by + "(drover_top_key_window_commands{SCOPE})"},
		},
	}
}

// queryCharts show the queries that pass a PromQL filter, which may be empty.
func queryCharts(filter string) []panel {
	top := func(counter string) []series {
		return []series{{"{{cache}} {{query}}", "topk(10, sum by (cache, query) (rate(" + counter + "{TARGETS}[$__rate_interval])" + filter + "))"}}
	}
	empty := noLog
	if filter != "" {
		empty = "No logged query is known to load this pattern"
	}
	return []panel{
		chart{
			title: "Executions by query", width: 8, unit: perSecond, empty: empty, lines: top("drover_query_executions_total"),
			about: "The most frequent queries in the database's log, without their literals.",
		},
		chart{
			title: "Database time by query", width: 8, unit: "suffix: s/s", empty: empty, lines: top("drover_query_seconds_total"),
			about: "Seconds spent each second, which is how many run at once on average. It is 0 if the log has no durations.",
		},
		chart{
			title: "Queries that find no row", width: 8, unit: perSecond, empty: empty, lines: top("drover_query_no_rows_total"),
			about: "The sign of penetration: ids that do not exist are never cached. It is 0 if the log has no row counts.",
		},
	}
}

func shardRow(title string) row {
	return row{title, []panel{
		chart{
			title: "Shard skew", width: 12, unit: "suffix:×", empty: noCluster,
			about: "Each shard's commands over the mean of its cluster; 1 is even. A hot key shows as one shard far above the rest.",
			lines: []series{{"{{cache}} {{shard}}", "max by (cache, keyspace, shard) (drover_shard_skew_ratio{TARGETS})"}},
		},
		chart{
			title: "Commands by shard", width: 12, unit: perSecond, empty: noCluster,
			about: "Commands on each primary and its replicas, by the servers' own count.",
			lines: []series{{"{{cache}} {{shard}}", "max by (cache, keyspace, shard) (drover_shard_commands_per_second{TARGETS})"}},
		},
	}}
}

func mitigationRow(title string) row {
	return row{title, []panel{
		chart{
			title: "Mitigations", width: 12, unit: perSecond, empty: "No action was due",
			about: "Keys that an action was due for, by result: done, dry_run, skipped (needless or unsafe), limited (by a cap) or failed.",
			lines: []series{{"{{action}} {{result}}", rate("action, result", "drover_mitigations_total{PROCESSES}") +
				" and sum by (action, result) (drover_mitigations_total{PROCESSES}) > 0"}},
		},
		list{
			title: "Rules", width: 12, empty: "No rule is in force", labels: []string{"rule"},
			about: "An open breaker gives the origin a rest after failures. A misrouted origin does not find ids that are cached. An action that has no effect is given up.",
			columns: []column{
				{"Breaker open", "bool_yes_no", "max by (rule) (drover_mitigation_breaker_open{PROCESSES})"},
				{"Origin misrouted", "bool_yes_no", "max by (rule) (drover_mitigation_origin_misrouted{PROCESSES})"},
				{"Actions given up", units.Short, "max by (rule) (drover_mitigation_stopped_actions{PROCESSES})"},
			},
		},
	}}
}

func costCharts() []panel {
	return []panel{
		chart{
			title: "Cost to Redis", width: 8, unit: units.PercentUnit,
			about: "The estimated share of a core that watching costs each node, notifications included.",
			lines: []series{{"{{cache}} {{source}}", rate("cache, source", "drover_source_estimated_cost_seconds_total{TARGETS}")}},
		},
		chart{
			title: "Coverage", width: 8, unit: units.PercentUnit,
			about: "The share of the time in which each node was seen. drover samples a busy node to stay within its budget, and scales the counts up.",
			lines: []series{
				{"commands {{cache}} {{source}}", "min by (cache, source) (drover_source_coverage_ratio{TARGETS})"},
				{"misses {{cache}} {{source}}", "min by (cache, source) (drover_source_miss_coverage_ratio{TARGETS})"},
			},
		},
		chart{
			title: "Dropped", width: 8, unit: perSecond,
			about: "What did not fit in fixed memory, or could not be read. Dropped events mean that drover fell behind or a capture has gaps, and that counts are too low.",
			lines: []series{
				{"{{what}}", rate("what", "drover_dropped_total{TARGETS}")},
				{"unparsed lines", rate("", "drover_unparsed_total{TARGETS}")},
			},
		},
	}
}
