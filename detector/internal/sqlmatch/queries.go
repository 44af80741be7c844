package sqlmatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

const (
	maxQueries = 1024
	// maxQueryBytes bounds their texts, as generated SQL can take kilobytes for each.
	maxQueryBytes = 3 << 19
	// A report lists the costlyQueries that took most time, and the frequentQueries of the rest.
	costlyQueries, frequentQueries = 50, 200
	// Once an eighth as many statements as the table holds have been turned away, a quarter of it is dropped.
	turnedAwayShare, droppedShare = 8, 4
)

// query is what is known of one shape of statement.
type query struct {
	*collector.Query
	id                 model.Handle[query]
	muted              bool
	chore              chore
	executions, noRows uint64
	spent              time.Duration
	// repeats counts the executions that a cache would have saved.
	repeats uint64
	// before has its executions and their time as the window began.
	before sketch.Rolling[cost]
	// recent counts its executions by the log's clock, and strays those that answered no known miss.
	recent, strays eventtime.Series
	// spareLiterals is the fewest of its literals that have been no key's id.
	spareLiterals uint8
	// tried counts its executions while the cache was watched.
	tried, indexed uint64
	// since is when it was first judged.
	since   Time
	suitors suitors
	skew    skewVote
	// loads is the pattern that it loads, if that has been learned.
	loads *model.Pattern
	empty emptyLookups
}

func (q *query) count(s *collector.Statement) {
	q.executions += uint64(s.Weight)
	q.spent += s.Duration * time.Duration(s.Weight)
	if s.Rows == 0 && q.Kind >= collector.QueryRead {
		q.noRows += uint64(s.Weight)
	}
}

// lately returns how many times its mean time since the start an execution has taken in the window.
func (q *query) lately() float64 {
	before := q.before.Window()
	if q.executions == before.loads {
		return 1
	}
	return (q.spent - before.spent).Seconds() / float64(q.executions-before.loads) * float64(q.executions) / q.spent.Seconds()
}

func (q *query) isHousekeeping() bool {
	return q.chore == sureChore || q.chore == choreIfQuick && q.spent < quickStatement*time.Duration(max(q.executions, 1))
}

// queryTable holds the queries that are run most. The rest are counted together.
type queryTable struct {
	model.Table[query]
	byHash   map[uint64]*query
	overflow *query
	// muted holds parts of queries, as bareSQL gives them.
	muted []string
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
	q := &query{Query: shape, chore: choreOf(shape)}
	if len(t.muted) > 0 && shape.Hash != 0 {
		text := bareSQL(shape.Text)
		q.muted = slices.ContainsFunc(t.muted, func(part string) bool { return strings.Contains(text, part) })
	}
	q.id = t.Put(q)
	return q
}

// makeRoom drops the quarter of the queries that have been run least, apart from the costly ones and those that load a pattern.
func (t *queryTable) makeRoom() {
	t.turnedAway = 0
	_, rest := t.split(len(t.byHash) / droppedShare)
	for _, q := range rest[max(len(rest)-len(t.byHash)/droppedShare, 0):] {
		t.overflow.executions += q.executions
		t.overflow.noRows += q.noRows
		t.overflow.spent += q.spent
		t.textBytes -= len(q.Text)
		delete(t.byHash, q.Hash)
		t.Remove(q.id)
	}
}

// split parts the n queries that took most time, and those that load a pattern, from the rest, which it gives most frequent first.
func (t *queryTable) split(n int) (notable, rest []*query) {
	all := slices.SortedFunc(maps.Values(t.byHash), func(a, b *query) int {
		if a.spent != b.spent {
			return cmp.Compare(b.spent, a.spent)
		}
		return cmp.Or(cmp.Compare(b.executions, a.executions), cmp.Compare(a.Text, b.Text))
	})
	for _, q := range all {
		if q.loads != nil || n > 0 && q.spent > 0 && !q.muted && !q.isHousekeeping() {
			notable, n = append(notable, q), n-1
		} else {
			rest = append(rest, q)
		}
	}
	slices.SortStableFunc(rest, func(a, b *query) int { return cmp.Compare(b.executions, a.executions) })
	return notable, rest
}

func (t *queryTable) listed(uncached func(*query) bool) []report.Query {
	out, other := []report.Query{}, report.Query{Query: report.OverflowQuery}
	if t.overflow != nil {
		other = t.overflow.summed()
	}
	notable, rest := t.split(costlyQueries)
	for i, q := range append(notable, rest...) {
		if i < len(notable)+frequentQueries {
			out = append(out, q.summed())
			out[i].Uncached = uncached(q)
		} else {
			other.Add(q.summed())
		}
	}
	if other.Count > 0 {
		out = append(out, other)
	}
	slices.SortStableFunc(out, report.ByCost)
	return out
}

func (q *query) summed() report.Query {
	out := report.Query{
		Query: q.Text, Count: q.executions, Seconds: q.spent.Seconds(), NoRows: q.noRows, Repeats: q.repeats,
		Muted: q.muted, Housekeeping: q.isHousekeeping(),
	}
	if q.loads != nil {
		out.Pattern = q.loads.Name
	}
	return out
}
