package sqlmatch

import (
	"slices"
	"strings"

	"github.com/drover/drover/detector/internal/model"
)

// A query loads a pattern if nearly all its executions answer misses of that pattern, and no other pattern fits as well.
// A pattern may have several queries.

const (
	maxCandidates = 16
	// A link takes leastShare of a query's executions, and holds down to keptShare.
	leastShare, keptShare = 0.7, 0.5
	// Below fewestHits of the reads, hits cannot be told from statements that went unmatched.
	fewestHits = 0.1
	// Small ids match by chance. It takes fewestAnswered keys if they are half of the pattern's misses or the names agree, and
	// otherwise manyAnswered. By timing it takes fewestTimed statements.
	fewestAnswered, manyAnswered, fewestTimed = 3, 8, 12
	// A pattern must fit winningLead times as well as any other, and keptLead times to keep the link.
	winningLead, keptLead = 1.3, 1.1
	// After linkMemory absences, older evidence counts half.
	linkMemory = 1024
)

// link is what is known of the queries that load a pattern.
type link struct {
	// query is the main one. It is sole if there is no other, and ids or the user say so.
	query *query
	sole  bool
	// absences counts the times that a key was missing.
	absences   uint64
	candidates []candidate
	// place is the position, among a key's ids, of the one that its query holds.
	place uint8
	// recalled holds the queries that loaded it in an earlier run, and have not run since.
	recalled []candidateMemory
	coverage
}

// candidate is the evidence that one query loads a pattern.
type candidate struct {
	query model.Handle[query]
	// since is the number of the query's executions that have been forgotten.
	since uint64
	// shared counts its executions with the id of a key that missed, and answered those keys.
	shared, answered uint64
	// timed counts those that ran within a load, and unclear those that may have done so by chance.
	timed, unclear uint64
	// caused counts those that an incident in the pattern accounts for.
	caused uint64
	// named is true if the query's table is named as the keys are. compared is true once that is known.
	named, compared bool
}

// suitors are the two patterns that fit a query best.
type suitors struct {
	pattern      *model.Pattern
	best, second float64
	sure         bool
	// share is the largest part of its executions that has the ids of one pattern.
	share float64
}

func (c *candidate) shareOf(n uint64, q *query) float64 {
	return min(float64(n)/float64(max(q.tried-c.since, 1)), 1)
}

// candidateFor returns nil if there is no room.
func (k *link) candidateFor(q *query, queries *queryTable) *candidate {
	if i := slices.IndexFunc(k.candidates, func(c candidate) bool { return c.query == q.id }); i >= 0 {
		return &k.candidates[i]
	}
	if len(k.candidates) < maxCandidates {
		k.candidates = append(k.candidates, candidate{query: q.id})
		return &k.candidates[len(k.candidates)-1]
	}
	var weakest *candidate
	least := float64(fewestTimed)
	for i := range k.candidates {
		c, worth := &k.candidates[i], 0.0
		if other := queries.Get(c.query); other != nil {
			n := max(c.shared, c.timed, c.caused)
			worth = float64(n) * c.shareOf(n, other) * c.shareOf(n, other)
		}
		if worth < least {
			weakest, least = c, worth
		}
	}
	if weakest != nil {
		*weakest = candidate{query: q.id}
	}
	return weakest
}

// weigh says how well a pattern fits a query, and whether that would do for a link.
func (l *Log) weigh(p *model.Pattern, c *candidate, q *query) (fit float64, sure bool) {
	need := leastShare
	if q.loads == p {
		need = keptShare
	}
	if share := c.shareOf(c.shared, q); c.answered >= fewestAnswered {
		if !c.compared {
			c.named, c.compared = namesAgree(p.Glob, q.Text), true
		}
		ofMisses := min(float64(c.answered)/float64(max(l.links.Of(p).absences, 1)), 1)
		if q.suitors.share, fit = max(q.suitors.share, share), share*(1+ofMisses)/2; c.named {
			fit *= 2
		}
		// While a cache is cold, a query that runs on hits too mostly answers misses. What it has to spare gives it away.
		spare := 1 - share - l.siblingsShare(q)
		if hits := p.HitShare(); hits >= fewestHits && spare >= max(hits/2, fewestHits) && spare <= 1-need {
			return fit, false
		}
		sure = (c.named || (2*ofMisses >= 1 || c.answered >= manyAnswered) && !l.hasRival(p, c)) && spare <= 1-need
	}
	var byTime float64
	if c.timed >= fewestTimed {
		byTime = float64(c.timed) / float64(max(q.tried-c.since-min(c.unclear, q.tried-c.since), c.timed))
	}
	if byTime = max(byTime, c.shareOf(c.caused, q)); byTime >= need {
		return fit + byTime/2, true
	}
	return fit, sure
}

// hasRival reports whether another query fits a pattern about as well, in a log whose times cannot tell which of the two loads it.
func (l *Log) hasRival(p *model.Pattern, c *candidate) bool {
	return l.wholeSeconds && slices.ContainsFunc(l.links.Of(p).candidates, func(other candidate) bool {
		return other.query != c.query && 2*other.answered >= c.answered && other.shareOf(other.shared, l.queries.Get(other.query)) >= keptShare
	})
}

// reviewLinks links each query to the pattern that fits it best, if there is no doubt.
func (l *Log) reviewLinks() {
	for _, q := range l.queries.byHash {
		q.suitors = suitors{}
	}
	for p := range l.model.Patterns() {
		k := l.links.Of(p)
		k.candidates = slices.DeleteFunc(k.candidates, func(c candidate) bool { return l.queries.Get(c.query) == nil })
		if k.absences > linkMemory {
			l.fade(k)
		}
		for i := 0; i < len(k.candidates) && p.MayBeCache() && p.StatedQuery == ""; i++ {
			q := l.queries.Get(k.candidates[i].query)
			fit, sure := l.weigh(p, &k.candidates[i], q)
			if s := &q.suitors; fit > s.best {
				s.pattern, s.best, s.second, s.sure = p, fit, s.best, sure
			} else {
				s.second = max(s.second, fit)
			}
		}
	}
	for _, q := range l.queries.byHash {
		switch s := &q.suitors; {
		case q.loads != nil && q.loads.StatedQuery != "":
		case s.sure && (s.best >= winningLead*s.second || q.loads == s.pattern && s.best >= keptLead*s.second):
			q.loads = s.pattern
		default:
			q.loads = nil
		}
	}
	for p := range l.model.Patterns() {
		if p.StatedQuery == "" {
			l.chooseMainQuery(p)
		}
	}
}

func (l *Log) fade(k *link) {
	k.absences /= 2
	for i := range k.candidates {
		c := &k.candidates[i]
		c.since += (l.queries.Get(c.query).tried - c.since) / 2
		for _, n := range [...]*uint64{&c.shared, &c.answered, &c.timed, &c.unclear, &c.caused} {
			*n /= 2
		}
	}
}

func (l *Log) chooseMainQuery(p *model.Pattern) {
	k, most := l.links.Of(p), uint64(0)
	k.query, k.sole = nil, false
	for i := range k.candidates {
		c := &k.candidates[i]
		if q := l.queries.Get(c.query); q.loads == p {
			k.sole = k.query == nil && c.answered >= fewestAnswered
			if n := max(c.shared, c.timed, c.caused); n >= most {
				k.query, most = q, n
			}
		}
	}
}

// Forget parts a pattern from its queries.
func (l *Log) Forget(p *model.Pattern) {
	for _, q := range l.queries.byHash {
		if q.loads == p {
			q.loads = nil
		}
	}
	*l.links.Of(p) = link{}
}

func (l *Log) applyStatedLinks(q *query) {
	for _, p := range l.model.NamedPatterns() {
		if k := l.links.Of(p); p.StatedQuery != "" && k.query == nil && strings.Contains(bareSQL(q.Text), bareSQL(p.StatedQuery)) {
			k.query, k.sole, q.loads = q, true, p
		}
	}
}
