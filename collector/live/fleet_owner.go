package live

import (
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/collector"
)

// Owner names the primary that holds a key of a keyspace, for a key that was not seen on any node.
// It returns "" if that is not up, or not watched.
func (f *Fleet) Owner(keyspace, key string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	primaries, s := f.primaries(keyspace)
	if s == nil || s.mode != "cluster" {
		if len(primaries) != 1 {
			return ""
		}
		return primaries[0]
	}
	slot := collector.Slot(key)
	for _, v := range f.views {
		for _, g := range v.groups {
			for _, n := range g.nodes {
				if slices.Contains(primaries, n.name) && n.holds(slot) {
					return n.name
				}
			}
		}
	}
	return ""
}

func (n listed) holds(slot int) bool {
	for span := range strings.FieldsSeq(n.allSlots) {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err := strconv.Atoi(from) // fails for a slot on the move, which its old owner still lists
		if err == nil && first <= slot && float64(slot) <= number(to) {
			return true
		}
	}
	return false
}
