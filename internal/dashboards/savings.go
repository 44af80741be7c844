package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

const noSample = "Stored keys are not sampled"

func savingsRow(last panel) row {
	const (
		byFinding = "max by (cache, kind, fix, pattern, query, keyspace) "
		byPattern = "sum by (cache, pattern) "
		byKey     = "max by (cache, key, pattern, db, keyspace) "
	)
	return row{"Savings", []panel{
		list{
			title: "Findings", width: 24, empty: "No change is worth making", ascending: true,
			labels: []string{"cache", "kind", "fix", "pattern", "query", "keyspace"},
			about:  "Changes that are worth making, best saving first. drover's own page tells each in full, with its price.",
			columns: []column{
				{"Rank", units.Short, byFinding + "(drover_finding_rank{SCOPE})"},
				{"Database time a minute", units.Seconds, "60 * " + byFinding + "(drover_finding_saved_origin_seconds_per_second{SCOPE})"},
				{"Origin loads", perSecond, byFinding + "(drover_finding_saved_origin_loads_per_second{SCOPE})"},
				{"Memory", units.BytesSI, byFinding + "(drover_finding_saved_memory_bytes{SCOPE})"},
				{"Bandwidth", units.BytesPerSecondSI, byFinding + "(drover_finding_saved_bandwidth_bytes_per_second{SCOPE})"},
				{"Growth a day", units.BytesSI, "86400 * " + byFinding + "(drover_finding_saved_growth_bytes_per_second{SCOPE})"},
			},
		},
		chart{
			title: "Database time a minute", width: 12, unit: units.Seconds, empty: "No load was timed",
			about: "What the patterns' loads cost, by the query log or else by the time from a miss to its fill.",
			lines: []series{{"{{cache}} {{pattern}}", "60 * " + byPattern + "(drover_pattern_origin_seconds_per_second{SCOPE})"}},
		},
		chart{
			title: "Origin loads by cause", width: 12, unit: perSecond, empty: "No loads",
			about: "Why keys were missing, in each drover's 15 patterns with the most loads.",
			lines: []series{{"{{cause}}", rate("cause", "drover_pattern_loads_by_cause_total{SCOPE}")}},
		},
		list{
			title: "Stored", width: 12, empty: noSample, labels: []string{"cache", "pattern"},
			about: "What the servers hold of each drover's 15 largest patterns, estimated from a sample.",
			columns: []column{
				{"Memory", units.BytesSI, byPattern + "(drover_pattern_stored_bytes{SCOPE})"},
				{"Keys", units.Short, byPattern + "(drover_pattern_stored_keys{SCOPE})"},
				{"Memory with no TTL", units.BytesSI, byPattern + "(drover_pattern_stored_without_ttl_bytes{SCOPE})"},
				{"Keys with no TTL", units.Short, byPattern + "(drover_pattern_stored_keys_without_ttl{SCOPE})"},
			},
		},
		list{
			title: "Big keys", width: 12, empty: "No big key moves 100 kB/s", labels: []string{"cache", "key", "pattern", "db", "keyspace"},
			about: "The large keys whose reads and writes move most.",
			columns: []column{
				{"Bandwidth", units.BytesPerSecondSI, byKey + "(drover_big_key_bytes_per_second{SCOPE})"},
				{"Size", units.BytesSI, byKey + "(drover_big_key_bytes{SCOPE})"},
			},
		},
		last,
	}}
}

func memoryOptionList() panel {
	const bySize = "max by (cache, keyspace, factor) "
	return list{
		title: "With other memory", width: 24, empty: "Not known yet", ascending: true, labels: []string{"cache", "keyspace", "factor"},
		about: "The same reads in a cache with about that factor times its memory. drover's own page shows how sure each figure is.",
		columns: []column{
			{"Memory", units.BytesSI, bySize + "(drover_memory_option_bytes{TARGETS})"},
			{"Miss ratio", units.PercentUnit, bySize + "(drover_memory_option_miss_ratio{TARGETS})"},
		},
	}
}

func ttlOptionList() panel {
	const byTTL = "sum by (cache, pattern, factor) "
	return list{
		title: "With another TTL", width: 24, empty: "Not among the 5 patterns with the most loads", labels: []string{"cache", "pattern", "factor"},
		about: "The same reads with the TTL multiplied by the factor. drover's own page shows how sure each figure is.",
		columns: []column{
			{"Origin loads", perSecond, byTTL + "(drover_ttl_option_origin_loads_per_second{SCOPE})"},
			{"Memory", units.BytesSI, byTTL + "(drover_ttl_option_bytes{SCOPE})"},
		},
	}
}
