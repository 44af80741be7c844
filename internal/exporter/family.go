package exporter

import (
	"cmp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// metric describes one family of series.
type metric = *familyInfo

type familyInfo struct {
	name, help string
	kind       dto.MetricType
	// labels are sorted by name, and include cache.
	labels []label
}

// label is a name, and the place of its value among the arguments of put. That of cache is last.
type label struct {
	name  string
	place int
}

func counter(name, help string, labels ...string) metric {
	return describe(dto.MetricType_COUNTER, name, help, labels)
}

func gauge(name, help string, labels ...string) metric {
	return describe(dto.MetricType_GAUGE, name, help, labels)
}

func describe(kind dto.MetricType, name, help string, labels []string) metric {
	m := &familyInfo{name: "drover_" + name, help: help, kind: kind}
	for place, name := range append(labels, "cache") {
		m.labels = append(m.labels, label{name, place})
	}
	slices.SortFunc(m.labels, func(a, b label) int { return cmp.Compare(a.name, b.name) })
	return m
}

// families holds the series of one scrape. They bypass the registry, whose checks of each series cost
// more than all else: label values are valid UTF-8 once masked, and sorted drops repeats.
type families map[metric]*dto.MetricFamily

// add appends a series, which lacks the label cache if that is empty.
func (f families) add(m metric, value float64, cache string, values []string) {
	family := f[m]
	if family == nil {
		family = &dto.MetricFamily{Name: &m.name, Help: &m.help, Type: &m.kind}
		f[m] = family
	}
	type pair struct {
		dto.LabelPair
		value string
	}
	count := len(values) + min(len(cache), 1)
	series, pairs := &dto.Metric{Label: make([]*dto.LabelPair, 0, count)}, make([]pair, count)
	for n := range m.labels {
		if l := &m.labels[n]; l.place < count {
			p := &pairs[l.place]
			if p.value = cache; l.place < len(values) {
				p.value = values[l.place]
			}
			p.Name, p.Value = &l.name, &p.value
			series.Label = append(series.Label, &p.LabelPair)
		}
	}
	if m.kind == dto.MetricType_COUNTER {
		series.Counter = &dto.Counter{Value: &value}
	} else {
		series.Gauge = &dto.Gauge{Value: &value}
	}
	family.Metric = append(family.Metric, series)
}

// sorted returns these families and others in the order in which a registry would.
func (f families) sorted(others []*dto.MetricFamily) []*dto.MetricFamily {
	for _, family := range f {
		slices.SortFunc(family.Metric, byLabels)
		family.Metric = slices.CompactFunc(family.Metric, func(a, b *dto.Metric) bool { return byLabels(a, b) == 0 })
		others = append(others, family)
	}
	slices.SortFunc(others, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return others
}

func byLabels(a, b *dto.Metric) int {
	if len(a.Label) != len(b.Label) {
		return len(a.Label) - len(b.Label)
	}
	for n, l := range a.Label {
		if order := strings.Compare(*l.Value, *b.Label[n].Value); order != 0 {
			return order
		}
	}
	return 0
}
