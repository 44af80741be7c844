package exporter

import (
	"cmp"
	"slices"

	"github.com/drover/drover/report"
)

const maxForwarders = 256 // 2 series each

// kafkaMetrics are those of a process's traffic with Kafka. A process without any exports none.
type kafkaMetrics struct {
	up, messages, bytes, queued, dropped, skipped metric
	forwarders, forwarderUp, forwarderLag         metric
}

func newKafkaMetrics() kafkaMetrics {
	return kafkaMetrics{
		up:       gauge("kafka_up", "1 while the topic can be read or written.", "role", "topic"),
		messages: counter("kafka_messages_total", "Messages read, or written and acknowledged.", "role", "topic"),
		bytes:    counter("kafka_bytes_total", "Bytes of the messages read, or written and acknowledged.", "role", "topic"),
		queued:   gauge("kafka_queued_bytes", "Bytes that wait to be written.", "role", "topic"),
		dropped:  counter("kafka_dropped_total", "Events, or incidents, that were never written.", "role", "topic"),
		skipped:  counter("kafka_skipped_messages_total", "Messages that were read and not used.", "role", "topic", "reason"),

		forwarders:   gauge("forwarders", "Forwarders that are up or down, with those that have no series of their own.", "state"),
		forwarderUp:  gauge("forwarder_up", "0 once a forwarder has stopped or fallen silent.", "forwarder"),
		forwarderLag: gauge("forwarder_lag_seconds", "How old a forwarder's latest message was when it was read.", "forwarder"),
	}
}

func (m *kafkaMetrics) collect(into families, r *report.KafkaReport) {
	m.collectTopics(scrape{into: into}, r.Topics)
	m.collectForwarders(into, r.Forwarders)
}

func (m *kafkaMetrics) collectTopics(s scrape, topics []report.Topic) {
	for _, t := range topics {
		role := string(t.Role)
		s.put(m.up, oneIf(t.Up), role, t.Name)
		s.put(m.messages, float64(t.Messages), role, t.Name)
		s.put(m.bytes, float64(t.Bytes), role, t.Name)
		s.put(m.queued, float64(t.QueuedBytes), role, t.Name)
		s.put(m.dropped, float64(t.Dropped), role, t.Name)
		for reason, count := range t.Skipped {
			s.put(m.skipped, float64(count), role, t.Name, reason)
		}
	}
}

// collectForwarders counts all forwarders. Past the cap, those that are down keep their own series.
func (m *kafkaMetrics) collectForwarders(into families, forwarders []report.Forwarder) {
	type states struct{ up, down float64 }
	caches, seen := map[string]states{}, labelSet{limit: maxForwarders}
	for _, f := range slices.SortedStableFunc(slices.Values(forwarders), func(a, b report.Forwarder) int {
		return cmp.Or(cmp.Compare(oneIf(a.Up), oneIf(b.Up)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Cache, b.Cache))
	}) {
		caches[f.Cache] = states{caches[f.Cache].up + oneIf(f.Up), caches[f.Cache].down + oneIf(!f.Up)}
		if s := (scrape{into: into, cache: f.Cache}); seen.admit(f.Cache + "\n" + f.Name) {
			s.put(m.forwarderUp, oneIf(f.Up), f.Name)
			s.put(m.forwarderLag, f.LagSeconds, f.Name)
		}
	}
	for cache, count := range caches {
		s := scrape{into: into, cache: cache}
		s.put(m.forwarders, count.up, "up")
		s.put(m.forwarders, count.down, "down")
	}
}
