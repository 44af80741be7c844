package stored

import (
	"github.com/drover/drover/detector/internal/model"
)

const maxExamples = 9

// Due is the keys of a group that expire within some span.
type Due struct {
	Keys float64
	// Node and DB are where most of them are, and Examples are the names of a few.
	Node     string
	DB       uint32
	Examples [][]byte
}

// Due estimates the keys of a group that expire between two times. Unlike a count of its Deadlines, it allows for
// keys that were written, or went unseen, after most draws were made.
func (s *Sample) Due(g *Group, from, to model.Time) (due Due) {
	most := 0.0
	for st, scale := range s.drawnStrata {
		if !st.expiring || st.hits[g] == nil {
			continue
		}
		t := st.tally(g, func(k *key) bool {
			member := k.deadline >= from && k.deadline <= to
			if member && len(due.Examples) < maxExamples {
				due.Examples = append(due.Examples, k.name)
			}
			return member
		})
		keys := scale * min(t.keys(), float64(st.keys))
		if due.Keys += keys; keys > most {
			most, due.Node, due.DB = keys, st.node, st.db
		}
	}
	return due
}
