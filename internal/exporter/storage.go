package exporter

import "github.com/drover/drover/report"

// storageMetrics are those of the history on disk. A process that stores none exports none.
type storageMetrics struct{ up, bytes, incidents, dropped metric }

func newStorageMetrics() storageMetrics {
	return storageMetrics{
		up:        gauge("storage_up", "1 while the history is being written to disk."),
		bytes:     gauge("storage_bytes", "Size of the history's file."),
		incidents: gauge("storage_incidents", "Incidents in the history."),
		dropped:   counter("storage_dropped_total", "Incidents and mitigations that found no room in the history before their retention was over."),
	}
}

func (m *storageMetrics) collect(s scrape, r *report.StorageStatus) {
	if r.Enabled {
		s.put(m.up, oneIf(r.Problem == ""))
		s.put(m.bytes, float64(r.Bytes))
		s.put(m.incidents, float64(r.Incidents))
		s.put(m.dropped, float64(r.Dropped))
	}
}
