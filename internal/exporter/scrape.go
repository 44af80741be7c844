package exporter

import "slices"

// wholeCaches is the number of caches that each get the whole of every cap. More share as much.
const wholeCaches = 4

// scrape takes the series of one cache among so many, or without a name those of the whole process.
type scrape struct {
	into   families
	cache  string
	caches int
}

func (s scrape) put(m metric, value float64, labels ...string) {
	s.into.add(m, value, s.cache, labels)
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

func (l *labelSet) full() bool { return len(l.values) >= l.limit }

func (l *labelSet) admit(value string) bool {
	if l.full() || slices.Contains(l.values, value) {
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
