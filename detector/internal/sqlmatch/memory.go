package sqlmatch

import (
	"slices"

	"github.com/drover/drover/detector/internal/model"
)

// LinkMemory is the evidence of which queries load a pattern, as it is stored.
type LinkMemory struct {
	Absences uint64            `json:"absences"`
	Place    uint8             `json:"place"`
	Queries  []candidateMemory `json:"queries"`
}

type candidateMemory struct {
	// Hash is that of the query's text.
	Hash     uint64 `json:"hash"`
	Tried    uint64 `json:"tried"`
	Shared   uint64 `json:"shared"`
	Answered uint64 `json:"answered"`
	Timed    uint64 `json:"timed"`
	Unclear  uint64 `json:"unclear"`
	Caused   uint64 `json:"caused"`
}

// Memory returns what there is to store of a pattern, or nil.
func (l *Log) Memory(p *model.Pattern) *LinkMemory {
	k := l.links.Of(p)
	queries := slices.Clone(k.recalled)
	for _, c := range k.candidates {
		if q := l.queries.Get(c.query); q != nil && q.loads == p {
			queries = append(queries, candidateMemory{q.Hash, q.tried - c.since, c.shared, c.answered, c.timed, c.unclear, c.caused})
		}
	}
	if len(queries) == 0 {
		return nil
	}
	return &LinkMemory{k.absences, k.place, queries[max(len(queries)-maxCandidates, 0):]}
}

// Gist changes with the queries that are linked.
func (m *LinkMemory) Gist() (sum uint64) {
	if m != nil {
		for _, q := range m.Queries {
			sum += q.Hash
		}
	}
	return sum
}

// Recall takes in what an earlier run has stored of a pattern. Each query is linked again when it next runs.
func (l *Log) Recall(p *model.Pattern, from *LinkMemory) {
	k := l.links.Of(p)
	k.absences, k.place, k.recalled = from.Absences, from.Place, slices.Clone(from.Queries)
	if l.recalled == nil {
		l.recalled = map[uint64]model.Handle[model.Pattern]{}
	}
	for _, c := range from.Queries {
		l.recalled[c.Hash] = p.ID
	}
}

func (l *Log) recallLink(q *query) {
	handle, known := l.recalled[q.Hash]
	delete(l.recalled, q.Hash)
	p := l.model.Pattern(handle)
	if !known || p == nil {
		return
	}
	k := l.links.Of(p)
	i := slices.IndexFunc(k.recalled, func(c candidateMemory) bool { return c.Hash == q.Hash })
	if i < 0 {
		return
	}
	was := k.recalled[i]
	if k.recalled = slices.Delete(k.recalled, i, i+1); q.loads != nil || p.StatedQuery != "" {
		return
	}
	if c := k.candidateFor(q, &l.queries); c != nil {
		*c = candidate{query: q.id, since: q.tried, shared: was.Shared, answered: was.Answered, timed: was.Timed, unclear: was.Unclear, caused: was.Caused}
		q.tried, q.loads = q.tried+was.Tried, p
		l.chooseMainQuery(p)
	}
}
