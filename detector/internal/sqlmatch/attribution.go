package sqlmatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/report"
)

const (
	maxAttributions = 32
	// attributionMemory is how long after its end an incident still takes statements from a late log.
	attributionMemory = 10 * time.Minute
	// Of maxShares, keptShares stay when there is no room. A statement that shares an id counts matchWeight times more for that.
	maxShares, keptShares, matchWeight = 32, 24, 4
	// usualSpan is how far back a query's usual rate is taken from.
	usualSpan = 5 * time.Second
	// By timing alone, a query must have been run leastExtra times more than usual.
	leastExtra = 5
	// A share's score is from byLink if it is the pattern's known query, and from byIDs if ids show it. The known query gets
	// linkBonus too, and leastScore is too little.
	byLink, byIDs, linkBonus, leastScore = 1, 2, 0.25, 0.25
	// sameIncident is how far apart the cache's side and the log's side of one incident may be.
	sameIncident = 2 * time.Second
)

// attribution gathers the statements that an incident may have caused.
type attribution struct {
	incident *incident.Incident
	shares   []share
	// query is the one that the incident has been put down to.
	query *query
	// changed is true when the incident has yet to learn of the latest statements.
	changed bool
}

// share is one query's part in an incident or, in a stampede, that of one query with one set of arguments.
type share struct {
	query *query
	args  uint64
	// count is of all its statements in the incident's time, and matched of those that share an id
	// with the incident's keys.
	count, matched      uint64
	spent, matchedSpent time.Duration
	// usual is the query's rate before the incident.
	usual float64
}

// beginAttribution begins to look for an incident's query, among the statements so far and to come.
func (l *Log) beginAttribution(in *incident.Incident) {
	if !l.present || in.Kind == report.HotKey || in.Subject == nil {
		return
	}
	a := &attribution{incident: in}
	l.attributions = append(l.attributions[max(len(l.attributions)+1-maxAttributions, 0):], a)
	l.reconsider(a)
	l.attribute(a)
}

func (l *Log) reconsider(a *attribution) {
	a.shares, a.changed = a.shares[:0], true
	first, earliest := l.judged, a.incident.Began.Add(l.skew.offset-longestLoad)
	for first > 0 && l.added-first < maxKeptStatements && l.ring[(first-1)%maxKeptStatements].at >= earliest {
		first--
	}
	for ; first < l.judged; first++ {
		s := &l.ring[first%maxKeptStatements]
		if q := l.queries.Get(s.query); q != nil {
			missed, _ := l.missOf(s)
			a.consider(s, q, missed, l.skew)
		}
	}
}

func (a *attribution) consider(s *statement, q *query, missed *missedID, skew logSkew) {
	in, at := a.incident, s.at.Add(-skew.offset)
	if at < in.Began.Add(-clockPlay-s.slack()-skew.doubt()) || in.Ended != 0 && at > in.Ended.Add(clockPlay+skew.doubt()) {
		return
	}
	var args uint64
	matched := missed != nil && (missed.pattern == in.Subject.ID || in.Kind == report.Avalanche)
	switch in.Kind {
	case report.Stampede:
		args, matched = s.args, slices.ContainsFunc(s.literals[:], func(id uint64) bool { return slices.Contains(in.IDs, id) })
	case report.Penetration:
		matched = matched && s.rows <= 0 && !missed.filled
	default:
	}
	i := slices.IndexFunc(a.shares, func(sh share) bool { return sh.query == q && sh.args == args })
	if i < 0 {
		from := in.Began.Add(skew.offset - clockPlay - time.Second)
		fresh := share{query: q, args: args, usual: eventtime.Rate(&q.recent, from.Add(-usualSpan), from, step)}
		if len(a.shares) == maxShares { // the least likely gives way
			slices.Reverse(a.shares)
			slices.SortStableFunc(a.shares, func(x, y share) int { return cmp.Compare(y.count+matchWeight*y.matched, x.count+matchWeight*x.matched) })
			a.shares = a.shares[:keptShares]
		}
		i, a.shares = len(a.shares), append(a.shares, fresh)
	}
	sh, weight := &a.shares[i], uint64(s.weight)
	sh.count, sh.spent = sh.count+weight, sh.spent+s.duration*time.Duration(weight)
	if matched {
		sh.matched, sh.matchedSpent = sh.matched+weight, sh.matchedSpent+s.duration*time.Duration(weight)
	}
	a.changed = true
}

// best returns the share that the incident caused, and whether ids show that rather than timing.
func (a *attribution) best(span time.Duration, link *link) (best *share, byID bool) {
	in := a.incident
	linked, loads, bestScore := link.query, float64(max(in.SeenLoads(), 1)), 0.0
	for i := range a.shares {
		sh := &a.shares[i]
		var score float64
		extra := float64(sh.count)
		if in.Kind != report.Stampede || sh.args == 0 {
			extra -= sh.usual * span.Seconds()
		}
		switch {
		case in.Subject.StatedQuery != "" && sh.query != linked:
			continue
		case sh.matched >= 2 && (sh.query == linked || 2*sh.matched >= sh.count || 2*float64(sh.matched) >= loads):
			// Another query may use the same id. The nearer to the number of loads, the better.
			score = byIDs + min(float64(sh.matched)/loads, loads/float64(sh.matched))
		case sh.query == linked && extra >= 2:
			score = byLink + min(extra/loads, 1)/2
		case extra >= max(loads/2, leastExtra) && float64(sh.count) >= 2*sh.usual*span.Seconds() && sh.query.loads == nil:
			score = min(extra/loads, loads/extra)
		}
		if sh.query == linked && score > 0 {
			score += linkBonus
		}
		if score > max(bestScore, leastScore) {
			best, bestScore = sh, score
		}
	}
	return best, bestScore >= byIDs
}

// attribute tells an incident what the database saw of it.
func (l *Log) attribute(a *attribution) {
	in, link := a.incident, l.links.Of(a.incident.Subject)
	span := cmp.Or(in.Ended, l.model.Now).Sub(in.Began) + 2*clockPlay
	sh, byID := a.best(span, link)
	a.changed = false
	if sh == nil {
		if q := link.query; q != nil {
			in.Query = q.Text
		}
		return
	}
	loads, spent := sh.matched, sh.matchedSpent
	if !byID {
		loads, spent = sh.count, sh.spent
		if in.Kind != report.Stampede || sh.args == 0 {
			loads -= min(uint64(sh.usual*span.Seconds()), loads)
			spent = time.Duration(float64(spent) * float64(loads) / float64(sh.count))
		}
	}
	in.Query, in.DatabaseLoads, in.DatabaseSeconds = sh.query.Text, loads, spent.Seconds()
	if a.query != sh.query {
		l.withdrawTwin(in, sh.query)
	}
	a.query = sh.query
	if in.Ended != 0 && l.model.Pattern(in.Subject.ID) != nil && link.query == nil && sh.query.loads == nil && in.Kind != report.Avalanche {
		l.linkTo(in.Subject, sh.query)
	}
	if byID && 2*loads >= in.SeenLoads() {
		in.Unconfirmed = false
	}
	// A load that both sides saw counts once. The log only ever adds to what Redis showed.
	if byID && loads > in.OriginLoads && (in.Ended != 0 || in.Kind == report.Stampede) && !l.sampled() {
		l.incidents.AddLoggedLoads(in, loads-in.OriginLoads)
	}
}

// ReviewAttributions tells the incidents of the statements that have come since.
func (l *Log) ReviewAttributions() {
	l.attributions = slices.DeleteFunc(l.attributions, func(a *attribution) bool {
		in := a.incident
		if a.changed {
			l.attribute(a)
			l.incidents.Amend(in)
		}
		return in.Ended != 0 && l.model.Now.Sub(in.Ended) > attributionMemory
	})
}

// endAttribution leaves out the statements that came after an incident was over, before that was known.
func (l *Log) endAttribution(in *incident.Incident) {
	for _, a := range l.attributions {
		if a.incident != in {
			continue
		}
		if oldest := l.added - min(l.added, maxKeptStatements); oldest == 0 || l.ring[oldest%maxKeptStatements].at < in.Began.Add(l.skew.offset) {
			if in.Kind != report.Penetration { // whose oldest ids may have left the index
				l.reconsider(a)
			}
		}
		l.attribute(a)
	}
}
