package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

const noKafka = "Kafka is not used"

func kafkaRow() row {
	// What one process writes another reads, so the two are never added up.
	const forwarder = " on (job, instance) drover_forward_events_total{PROCESSES})"
	traffic := func(operator string) string {
		return "sum by (topic) (rate(drover_kafka_bytes_total{PROCESSES}[$__rate_interval]) " + operator + forwarder
	}
	return row{"Kafka", []panel{
		chart{
			title: "Kafka traffic", width: 8, unit: units.BytesPerSecondIEC, empty: noKafka,
			about: "What forwarders write, and what consumers read or write. A consumer's traffic is not split by cache.",
			lines: []series{{"forwarders: {{topic}}", traffic("and")}, {"consumers: {{topic}}", traffic("unless")}},
		},
		chart{
			title: "Lost in Kafka", width: 8, unit: perSecond, empty: noKafka,
			about: "Events or incidents that were never written, and messages that were read but could not be used.",
			lines: []series{
				{"dropped {{role}}", rate("role", "drover_kafka_dropped_total{PROCESSES}")},
				{"skipped: {{reason}}", rate("reason", `drover_kafka_skipped_messages_total{PROCESSES, reason!="redelivered"}`)},
			},
		},
		list{
			title: "Forwarders", width: 8, empty: "No forwarder has been heard", labels: []string{"cache", "forwarder"}, ascending: true,
			about: "Forwarders as their consumers see them, the silent ones on top. Lag is the age of the latest message when it was read.",
			columns: []column{
				{"Up", "bool_yes_no", "max by (cache, forwarder) (drover_forwarder_up{TARGETS})"},
				{"Lag", units.Seconds, "max by (cache, forwarder) (drover_forwarder_lag_seconds{TARGETS})"},
			},
		},
	}}
}
