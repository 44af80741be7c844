package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

const noCapture = "No packets are captured"

func captureRow() row {
	const byKey = "sum by (cache, key, pattern, db, keyspace) "
	byPattern := func(counter string) string { return rate("cache, pattern", counter+"{SCOPE}") }
	return row{"Packet capture", []panel{
		list{
			title: "Keys by bandwidth", width: 12, empty: noCapture, labels: []string{"cache", "key", "pattern", "db", "keyspace"},
			about: "Those among each drover's 20 keys with the most bytes read and written. The window is the last one to two minutes.",
			columns: []column{
				{"Bandwidth", units.BytesPerSecondSI, byKey + "(drover_top_bandwidth_bytes_per_second{SCOPE})"},
				{"In the window", units.BytesSI, byKey + "(drover_top_bandwidth_window_bytes{SCOPE})"},
			},
		},
		list{
			title: "Replies by pattern", width: 12, empty: noCapture, labels: []string{"cache", "pattern"},
			about: "What only replies tell. A refused write is a conditional one, such as SET NX, that changed nothing.",
			columns: []column{
				{"Read", units.BytesPerSecondSI, byPattern("drover_pattern_read_bytes_total")},
				{"Written", units.BytesPerSecondSI, byPattern("drover_pattern_written_bytes_total")},
				{"Field misses", perSecond, byPattern("drover_pattern_field_misses_total")},
				{"Refused writes", perSecond, byPattern("drover_pattern_refused_writes_total")},
				{"Errors", perSecond, byPattern("drover_pattern_errors_total")},
			},
		},
		chart{
			title: "Packets (all patterns)", width: 24, unit: perSecond, empty: noCapture,
			about: "Packets captured, those that the kernel had no room for, and the gaps in connections. With drops or gaps, counts are too low.",
			lines: []series{
				{"captured {{cache}} {{source}}", rate("cache, source", "drover_capture_packets_total{TARGETS}")},
				{"dropped {{cache}} {{source}}", rate("cache, source", "drover_capture_dropped_packets_total{TARGETS}")},
				{"gaps {{cache}} {{source}}", rate("cache, source", "drover_capture_gaps_total{TARGETS}")},
			},
		},
	}}
}
