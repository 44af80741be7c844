package sqlmatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	maxQueries = 1024
	// maxQueryBytes bounds their texts, as generated SQL can take kilobytes for each.
	maxQueryBytes   = 3 << 19
	reportedQueries = 200
	// Once an eighth as many statements as the table holds have been turned away, a quarter of it is dropped.
	turnedAwayShare, droppedShare = 8, 4
)

// query is what is known of one shape of statement.
type query struct {
	*collector.Query
	id                 model.Handle[query]
	executions, noRows uint64
	spent              time.Duration
	// recent counts its executions by the log's clock, and judged counts all that were.
	recent  eventtime.Series
	judged  uint64
	indexed uint64
	skew    skewVote
	// loads is the pattern that it loads, if that has been learned.
	loads *model.Pattern
	// lastEmptyRun is when its lookups last stopped finding nothing at some rate.
	lastEmptyRun Time
	empty        emptyLookups
}

func (q *query) count(s *collector.Statement) {
	q.executions += uint64(s.Weight)
	q.spent += s.Duration * time.Duration(s.Weight)
	if s.Rows == 0 && q.Kind >= collector.QueryRead {
		q.noRows += uint64(s.Weight)
	}
}

// queryTable holds the queries that are run most. The rest are counted together.
type queryTable struct {
	model.Table[query]
	byHash   map[uint64]*query
	overflow *query
	// scanned lists those whose lookups have lately found nothing.
	scanned []*query
	// turnedAway counts the statements that have gone to overflow since room was last made.
	turnedAway int
	textBytes  int
}

func (t *queryTable) of(shape *collector.Query) *query {
	if q := t.byHash[shape.Hash]; q != nil {
		return q
	}
	if t.byHash == nil {
		t.Table, t.byHash = model.NewTable[query](nil), map[uint64]*query{}
		t.overflow = t.add(&collector.Query{Text: report.OverflowQuery})
	}
	if len(t.byHash) >= maxQueries || t.textBytes >= maxQueryBytes {
		if t.turnedAway++; t.turnedAway < len(t.byHash)/turnedAwayShare {
			return t.overflow
		}
		t.makeRoom()
	}
	q := t.add(shape)
	t.byHash[shape.Hash], t.textBytes = q, t.textBytes+len(shape.Text)
	return q
}

func (t *queryTable) add(shape *collector.Query) *query {
	q := &query{Query: shape}
	q.id = t.Put(q)
	return q
}

// makeRoom drops the quarter of the queries that have been run least, and load no pattern.
func (t *queryTable) makeRoom() {
	t.turnedAway = 0
	unlinked := slices.DeleteFunc(t.sorted(), func(q *query) bool { return q.loads != nil })
	for _, q := range unlinked[max(len(unlinked)-len(t.byHash)/droppedShare, 0):] {
		t.overflow.executions += q.executions
		t.overflow.noRows += q.noRows
		t.overflow.spent += q.spent
		t.textBytes -= len(q.Text)
		delete(t.byHash, q.Hash)
		t.Remove(q.id)
	}
}

func (t *queryTable) sorted() []*query {
	all := make([]*query, 0, len(t.byHash))
	for _, q := range t.byHash {
		all = append(all, q)
	}
	slices.SortFunc(all, func(a, b *query) int {
		return cmp.Or(cmp.Compare(b.executions, a.executions), cmp.Compare(a.Text, b.Text))
	})
	return all
}

func (t *queryTable) listed() []report.Query {
	out, rest := []report.Query{}, report.Query{Query: report.OverflowQuery}
	if t.overflow != nil {
		rest = t.overflow.summed()
	}
	for i, q := range t.sorted() {
		if i < reportedQueries || q.loads != nil {
			out = append(out, q.summed())
		} else {
			rest.Add(q.summed())
		}
	}
	if rest.Count > 0 {
		out = append(out, rest)
	}
	return out
}

func (q *query) summed() report.Query {
	out := report.Query{Query: q.Text, Count: q.executions, Seconds: q.spent.Seconds(), NoRows: q.noRows}
	if q.loads != nil {
		out.Pattern = q.loads.Name
	}
	return out
}
