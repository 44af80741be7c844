package exporter

import (
	"slices"
	"strconv"

	"github.com/drover/drover/report"
)

// packetMetrics count a capture's packets.
type packetMetrics struct{ packets, dropped, gaps metric }

func newPacketMetrics(prefix string) packetMetrics {
	return packetMetrics{
		packets: counter(prefix+"packets_total", "Packets captured on the port.", "source"),
		dropped: counter(prefix+"dropped_packets_total", "Packets that the kernel had no room for.", "source"),
		gaps:    counter(prefix+"gaps_total", "Places where a connection's bytes were missing.", "source"),
	}
}

func (m *packetMetrics) collect(s scrape, source *report.Source) {
	if source.Capture {
		s.put(m.packets, float64(source.Packets), source.Name)
		s.put(m.dropped, float64(source.PacketsDropped), source.Name)
		s.put(m.gaps, float64(source.Gaps), source.Name)
	}
}

// replyMetrics hold what only the replies in a capture tell.
type replyMetrics struct{ fieldMisses, refused, errors, read, written, keyRate, keyBytes metric }

func newReplyMetrics() replyMetrics {
	return replyMetrics{
		fieldMisses: counter("pattern_field_misses_total", "Misses in which a hash lacked a field.", "pattern"),
		refused:     counter("pattern_refused_writes_total", "Conditional writes that changed nothing.", "pattern"),
		errors:      counter("pattern_errors_total", "Commands on a pattern's keys that got an error.", "pattern"),
		read:        counter("pattern_read_bytes_total", "Bytes of values read.", "pattern"),
		written:     counter("pattern_written_bytes_total", "Bytes of values written.", "pattern"),
		keyRate:     gauge("top_bandwidth_bytes_per_second", "Mean rate in the recent window of one of the keys that move the most bytes.", "db", "key", "keyspace", "pattern"),
		keyBytes:    gauge("top_bandwidth_window_bytes", "Bytes read from and written to that key in the recent window.", "db", "key", "keyspace", "pattern"),
	}
}

// collect exports nothing without a capture, where a zero would pass for a measurement.
func (m *replyMetrics) collect(s scrape, r *report.Report) {
	if !slices.ContainsFunc(r.Sources, func(source report.Source) bool { return source.Capture }) {
		return
	}
	patterns := labelSet{limit: s.share(maxPatterns)}
	for _, p := range r.Patterns {
		if patterns.admit(p.Pattern) {
			s.put(m.fieldMisses, float64(p.Total.FieldMisses), p.Pattern)
			s.put(m.refused, float64(p.Total.RefusedWrites), p.Pattern)
			s.put(m.errors, float64(p.Total.Errors), p.Pattern)
			s.put(m.read, float64(p.Total.BytesRead), p.Pattern)
			s.put(m.written, float64(p.Total.BytesWritten), p.Pattern)
		}
	}
	keys := labelSet{limit: s.share(maxTopKeys)}
	for _, k := range r.TopBandwidth {
		if db := strconv.FormatUint(uint64(k.DB), 10); keys.admit(k.Keyspace + "\n" + db + " " + k.Key) {
			s.put(m.keyRate, k.Rate, db, k.Key, k.Keyspace, k.Pattern)
			s.put(m.keyBytes, float64(k.Bytes), db, k.Key, k.Keyspace, k.Pattern)
		}
	}
}
