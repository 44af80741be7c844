package sqlmatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	maxAttributions = 32
	// attributionMemory is how long after its end an incident still takes statements from a late log.
	attributionMemory = 10 * time.Minute
	// Of maxShares, keptShares stay when there is no room. A statement that shares an id counts matchWeight times more for that.
	maxShares, keptShares, matchWeight = 96, 72, 4
	// usualSpan is how far back a query's usual rate is taken from.
	usualSpan = 5 * time.Second
	// By timing alone, a query must have been run leastExtra times more than usual.
	leastExtra = 5
	// A share's score is from byLink if it is the pattern's known query, and from byIDs if ids show it. The known query gets
	// linkBonus too, and leastScore is too little.
	byLink, byIDs, linkBonus, leastScore = 1, 2, 0.25, 0.25
	// The share that took most time gets costBonus. One that leads no other by clearLead links its query to no pattern.
	costBonus, clearLead = 0.25, 0.15
	// sameIncident is how far apart the cache's side and the log's side of one incident may be.
	sameIncident = 2 * time.Second
)

// attribution gathers the statements that an incident may have caused.
type attribution struct {
	incident *incident.Incident
	shares   []share
	// query is the one that the incident has been put down to.
	query *query
	// byID is true if ids show that, and alone if no other query comes near.
	byID, alone bool
	// amidOthers is true if the pattern has absent ids that are not the incident's, which ids do not tell from its own.
	amidOthers bool
	// settled is true once the log has had time to show all of the incident.
	settled bool
	bill    bill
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
	// before is the rate of a stampede's very statement while the key was cached. It is negative until it is needed.
	before float64
}

// cost is some statements and their time.
type cost struct {
	loads uint64
	spent time.Duration
}

// bill is the cost that an incident has been told of, and the part of it that its lead has.
type bill struct{ own, passed cost }

// charge sets an incident's own cost. The parts of a scan have statements of their own, which add to their lead's.
func (l *Log) charge(in *incident.Incident, b *bill, now cost) {
	add := func(in *incident.Incident, told *cost) {
		spent := time.Duration(math.Round(in.DatabaseSeconds*float64(time.Second))) + now.spent - told.spent
		in.DatabaseLoads, in.DatabaseSeconds, *told = in.DatabaseLoads+now.loads-told.loads, spent.Seconds(), now
	}
	add(in, &b.own)
	if lead := in.Lead(); lead != nil && in.Kind == report.Penetration {
		add(lead, &b.passed)
		l.incidents.Amend(lead)
	}
}

// beginAttribution begins to look for an incident's query, among the statements so far and to come.
func (l *Log) beginAttribution(in *incident.Incident) {
	if !l.present || in.Kind == report.HotKey || in.Subject == nil {
		return
	}
	a := &attribution{incident: in}
	if p := in.Subject; in.Kind == report.Penetration {
		absent := eventtime.Rate(&p.History.Absent, max(in.Began.Add(-usualSpan), p.WatchedSince()), in.Began, time.Second)
		a.amidOthers = in.Standing || absent >= p.Thresholds.ScanRate/ebbShare
	}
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
			literals := l.ids.literalsOf(s)
			a.consider(s, q, literals, l.matchesOf(s, literals), l.skew)
		}
	}
}

func (a *attribution) consider(s *statement, q *query, literals []uint64, matches []match, skew logSkew) {
	in, at := a.incident, s.at.Add(-skew.offset)
	if at < in.Began.Add(-clockPlay-s.slack()-skew.doubt()) || in.Ended != 0 && at > in.Ended.Add(clockPlay+skew.doubt()) {
		return
	}
	var args uint64
	var matched bool
	switch in.Kind {
	case report.Stampede:
		args, matched = s.args, slices.ContainsFunc(literals, func(id uint64) bool { return slices.Contains(in.IDs, id) })
	case report.Penetration:
		matched = s.rows <= 0 && slices.ContainsFunc(matches, func(m match) bool { return m.pattern == in.Subject.ID && !m.filled })
	default:
		matched = slices.ContainsFunc(matches, func(m match) bool { return m.pattern == in.Subject.ID || in.Kind == report.Avalanche })
	}
	i := slices.IndexFunc(a.shares, func(sh share) bool { return sh.query == q && sh.args == args })
	if i < 0 {
		fresh := share{query: q, args: args, before: -1, usual: q.usualRate(in.Began.Add(skew.offset - clockPlay - time.Second))}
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

// usualRate is the query's rate just before a time. If that seems to hold another incident, it is that of a typical second.
func (q *query) usualRate(before Time) float64 {
	rate := eventtime.Rate(&q.recent, before.Add(-usualSpan), before, step)
	if rate <= 1 || before.Sub(q.since) <= usualSpan {
		return rate
	}
	seconds := make([]uint64, 0, model.UsualSpan/time.Second)
	for t := before; t > q.since && len(seconds) < cap(seconds); t = t.Add(-time.Second) {
		seconds = append(seconds, eventtime.LastSecond(&q.recent, t))
	}
	slices.Sort(seconds)
	if typical := float64(seconds[len(seconds)/2] + 1); rate > 2*typical {
		return typical
	}
	return rate
}

// runsOnHits reports whether a stampede's statement was run about as often while the key was still cached.
func (l *Log) runsOnHits(a *attribution, sh *share, span time.Duration) bool {
	if sh.before < 0 {
		to, n := a.incident.Began.Add(l.skew.offset-clockPlay), 0
		for i := l.judged; i > 0 && l.added-i < maxKeptStatements; i-- {
			s := &l.ring[(i-1)%maxKeptStatements]
			if s.at < to.Add(-usualSpan) {
				break
			}
			if s.query == sh.query.id && s.args == sh.args && !s.ofCache && s.at.Add(s.slack()) < to {
				n += int(s.weight)
			}
		}
		sh.before = float64(n) / usualSpan.Seconds()
	}
	return 2*sh.before*span.Seconds() >= float64(sh.count)
}

// extra returns what a share has beyond the query's usual rate.
func (sh *share) extra(span time.Duration) cost {
	if sh.args != 0 {
		return cost{sh.count, sh.spent}
	}
	loads := sh.count - min(uint64(sh.usual*span.Seconds()), sh.count)
	return cost{loads, time.Duration(float64(sh.spent) * float64(loads) / float64(sh.count))}
}

// rose reports whether a share's query doubled with the incident. Every query seems to, if either was there before the log.
func (l *Log) rose(a *attribution, sh *share, span time.Duration) bool {
	in := a.incident
	return !in.Standing && l.began <= in.Began.Add(l.skew.offset+sameIncident) && float64(sh.count) >= 2*sh.usual*span.Seconds()
}

// score says how likely it is that the incident caused a share.
func (l *Log) score(a *attribution, sh *share, span time.Duration) float64 {
	in, link := a.incident, l.links.Of(a.incident.Subject)
	loads, extra, linked := float64(max(in.SeenLoads(), 1)), float64(sh.extra(span).loads), sh.query.loads == in.Subject
	if in.Standing { // its loads are only summed up
		loads = float64(max(in.OriginLoads, 1))
	}
	var score float64
	switch {
	case in.Subject.StatedQuery != "" && sh.query != link.query:
	case sh.matched >= 2 && (linked || 2*sh.matched >= sh.count || 2*float64(sh.matched) >= loads):
		// Another query may use the same id. The nearer to the number of loads, the better.
		score = byIDs + min(float64(sh.matched)/loads, loads/float64(sh.matched))
	case l.isTakenByAnotherPart(a, sh.query):
	case sh.query == link.query && link.sole && extra >= 2:
		score = byLink + min(extra/loads, 1)/2
	case extra >= max(loads/2, leastExtra) && (linked || l.rose(a, sh, span) && (sh.query.loads == nil || sh.args != 0)):
		score = min(extra/loads, loads/extra)
	}
	switch {
	case score > 0 && linked:
		return score + linkBonus
	case score > 0 && sh.args != 0 && l.runsOnHits(a, sh, span):
		return 0
	}
	return score
}

// isTakenByAnotherPart reports whether a query's statements have been counted for the same scan in another pattern.
func (l *Log) isTakenByAnotherPart(a *attribution, q *query) bool {
	whole := cmp.Or(a.incident.Lead(), a.incident)
	return whole.Kind == report.Penetration && (q.empty.scan != nil && q.empty.scan.open ||
		slices.ContainsFunc(l.attributions, func(other *attribution) bool {
			return other != a && other.query == q && cmp.Or(other.incident.Lead(), other.incident) == whole
		}))
}

// best returns the share that the incident caused, whether ids show that rather than timing, and whether no other comes near.
func (l *Log) best(a *attribution, span time.Duration) (best *share, byID, alone bool) {
	var scores [maxShares]float64
	costliest := time.Duration(1)
	for i := range a.shares {
		if scores[i] = l.score(a, &a.shares[i], span); scores[i] > leastScore {
			costliest = max(costliest, a.shares[i].spent)
		}
	}
	var top, second float64
	for i := range a.shares {
		sh := &a.shares[i]
		switch score := scores[i] + costBonus*float64(sh.spent)/float64(costliest); {
		case scores[i] <= leastScore:
		case score > top:
			best, byID, top, second = sh, scores[i] >= byIDs, score, top
		default:
			second = max(second, score)
		}
	}
	return best, byID, top >= second+clearLead
}

// attributeAll charges an avalanche with every query that rose with it, and names the one that took most time.
func (l *Log) attributeAll(a *attribution, span time.Duration) {
	var all, top cost
	for i := range a.shares {
		sh := &a.shares[i]
		c := sh.extra(span)
		if loader := sh.query.loads != nil || 2*sh.matched >= sh.count; c.loads == 0 || !loader && (!l.rose(a, sh, span) || c.loads < fewestAnswered) {
			continue
		}
		if all = (cost{all.loads + c.loads, all.spent + c.spent}); cmp.Or(cmp.Compare(c.spent, top.spent), cmp.Compare(c.loads, top.loads)) > 0 {
			top, a.query, a.incident.Query = c, sh.query, sh.query.Text
		}
	}
	l.charge(a.incident, &a.bill, all)
}

// attribute tells an incident what the database saw of it.
func (l *Log) attribute(a *attribution) {
	in, link := a.incident, l.links.Of(a.incident.Subject)
	span := cmp.Or(in.Ended, l.judgedTo()).Sub(in.Began) + 2*clockPlay
	if a.changed = false; link.sole && a.query == nil {
		in.Query = link.query.Text
	}
	if in.Kind == report.Avalanche {
		l.attributeAll(a, span)
		return
	}
	sh, byID, alone := l.best(a, span)
	if sh == nil {
		return
	}
	c := cost{sh.matched, sh.matchedSpent}
	if !byID {
		c = sh.extra(span)
	}
	if a.amidOthers && c.loads > in.OriginLoads {
		c = cost{in.OriginLoads, time.Duration(float64(c.spent) * float64(in.OriginLoads) / float64(c.loads))}
	}
	l.charge(in, &a.bill, c)
	if a.query != sh.query {
		l.withdrawTwin(in, sh.query)
	}
	in.Query, a.query, a.byID, a.alone = sh.query.Text, sh.query, byID, alone
	if byID && 2*c.loads >= in.SeenLoads() {
		in.Unconfirmed = false
	}
	// A load that both sides saw counts once. The log only ever adds to what Redis showed.
	if byID && c.loads > in.OriginLoads && (in.Ended != 0 || in.Kind == report.Stampede) && !l.sampled() {
		l.incidents.AddLoggedLoads(in, c.loads-in.OriginLoads)
	}
}

// creditIncident counts an incident's statements toward the link of its query with its pattern.
func (l *Log) creditIncident(a *attribution) {
	if p := a.incident.Subject; a.alone && l.model.Pattern(p.ID) != nil && l.queries.Get(a.query.id) != nil {
		if c := l.links.Of(p).candidateFor(a.query, &l.queries); c != nil {
			c.caused, l.linksChanged = c.caused+a.bill.own.loads, true
		}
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
		if !a.settled && in.Ended != 0 && (l.judgedTo() > in.Ended.Add(sameIncident) || l.model.Ending) {
			a.settled = true
			l.creditIncident(a)
		}
		return in.Ended != 0 && l.model.Now.Sub(in.Ended) > attributionMemory
	})
	if l.model.Ending {
		l.reviewLinks()
	}
}

// endAttribution leaves out the statements that came after an incident was over, before that was known.
func (l *Log) endAttribution(in *incident.Incident) {
	for _, a := range l.attributions {
		if a.incident != in {
			continue
		}
		if oldest := l.added - min(l.added, maxKeptStatements); oldest == 0 || l.ring[oldest%maxKeptStatements].at < in.Began.Add(l.skew.offset) {
			if in.Kind != report.Penetration || !a.byID { // whose oldest ids may have left the index
				l.reconsider(a)
			}
		}
		l.attribute(a)
	}
}
