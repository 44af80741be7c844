package exporter

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// wholeCaches is the number of caches that each get the whole of every cap. More share as much.
const wholeCaches = 4

// metric is one family of series, described without and with the label cache.
type metric struct {
	plain, named *prometheus.Desc
	valueType    prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return family(prometheus.CounterValue, name, help, labels)
}

func gauge(name, help string, labels ...string) metric {
	return family(prometheus.GaugeValue, name, help, labels)
}

func family(valueType prometheus.ValueType, name, help string, labels []string) metric {
	return metric{
		plain:     prometheus.NewDesc("drover_"+name, help, labels, nil),
		named:     prometheus.NewDesc("drover_"+name, help, slices.Concat(labels, []string{"cache"}), nil),
		valueType: valueType,
	}
}

// scrape takes the series of one cache among so many, or without a name those of the whole process.
type scrape struct {
	ch     chan<- prometheus.Metric
	cache  string
	caches int
}

func (s scrape) put(m metric, value float64, labels ...string) {
	desc := m.plain
	if s.cache != "" {
		desc, labels = m.named, append(labels, s.cache)
	}
	series, err := prometheus.NewConstMetric(desc, m.valueType, value, labels...)
	if err != nil {
		series = prometheus.NewInvalidMetric(desc, err)
	}
	s.ch <- series
}

// share returns this cache's part of a cap. Parts are equal, so that no cache's traffic makes another's
// series come and go.
func (s scrape) share(limit int) int {
	return max(limit*wholeCaches/max(s.caches, wholeCaches), 2)
}

// labelSet caps a label's values, and admits each once: long keys can be equal once they are cut.
type labelSet struct {
	limit  int
	values []string
}

func (l *labelSet) admit(value string) bool {
	if len(l.values) >= l.limit || slices.Contains(l.values, value) {
		return false
	}
	l.values = append(l.values, value)
	return true
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
