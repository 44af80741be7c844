package detector

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxClaims = 32
	// claimMemory is how long after its end an incident still takes statements from a late log.
	claimMemory = 10 * time.Minute
	maxShares   = 32
)

// claim gathers the statements that an incident may have caused.
type claim struct {
	incident *incident
	shares   []share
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

// claimStatements begins to look for an incident's query, among the statements so far and to come.
func (d *Detector) claimStatements(in *incident) {
	if !d.log.present || in.Kind == HotKey || in.pattern == nil {
		return
	}
	c := &claim{incident: in}
	d.log.claims = append(d.log.claims[max(len(d.log.claims)+1-maxClaims, 0):], c)
	d.reconsider(c)
	d.settleClaim(c)
}

func (d *Detector) reconsider(c *claim) {
	l := &d.log
	c.shares, c.changed = c.shares[:0], true
	first, earliest := l.judged, c.incident.start.Add(l.skew.offset-maxLoadTime/6)
	for first > 0 && l.added-first < maxKeptStatements && l.ring[(first-1)%maxKeptStatements].at >= earliest {
		first--
	}
	for ; first < l.judged; first++ {
		s := &l.ring[first%maxKeptStatements]
		if q := l.queries.get(s.query); q != nil {
			missed, _ := d.missOf(s)
			c.consider(s, q, missed, l.skew)
		}
	}
}

func (c *claim) consider(s *statement, q *query, missed *missedID, skew logSkew) {
	in, at := c.incident, s.at.Add(-skew.offset)
	if at < in.start.Add(-clockPlay-s.slack()-skew.doubt()) || in.end != 0 && at > in.end.Add(clockPlay+skew.doubt()) {
		return
	}
	var args uint64
	matched := missed != nil && (missed.pattern == in.pattern.id || in.Kind == Avalanche)
	switch in.Kind {
	case Stampede:
		args, matched = s.args, slices.ContainsFunc(s.literals[:], func(id uint64) bool { return slices.Contains(in.ids, id) })
	case Penetration:
		matched = matched && s.rows <= 0 && !missed.filled
	}
	i := slices.IndexFunc(c.shares, func(sh share) bool { return sh.query == q && sh.args == args })
	if i < 0 {
		from := in.start.Add(skew.offset - clockPlay - time.Second)
		fresh := share{query: q, args: args, usual: float64(q.recent.Sum(from.Add(-5*time.Second), from)) / 5}
		if len(c.shares) == maxShares { // the least likely gives way
			slices.Reverse(c.shares)
			slices.SortStableFunc(c.shares, func(a, b share) int { return cmp.Compare(b.count+4*b.matched, a.count+4*a.matched) })
			c.shares = c.shares[:maxShares*3/4]
		}
		i, c.shares = len(c.shares), append(c.shares, fresh)
	}
	sh, weight := &c.shares[i], uint64(s.weight)
	sh.count, sh.spent = sh.count+weight, sh.spent+s.duration*time.Duration(weight)
	if matched {
		sh.matched, sh.matchedSpent = sh.matched+weight, sh.matchedSpent+s.duration*time.Duration(weight)
	}
	c.changed = true
}

// best returns the share that the incident caused, and whether ids show that rather than timing.
func (c *claim) best(span time.Duration) (best *share, byID bool) {
	in := c.incident
	linked, loads, bestScore := in.pattern.link.query, float64(max(in.seenLoads, 1)), 0.0
	for i := range c.shares {
		sh := &c.shares[i]
		var score float64
		extra := float64(sh.count)
		if in.Kind != Stampede || sh.args == 0 {
			extra -= sh.usual * span.Seconds()
		}
		switch {
		case in.pattern.link.stated != "" && sh.query != linked:
			continue
		case sh.matched >= 2 && (sh.query == linked || 2*sh.matched >= sh.count || 2*float64(sh.matched) >= loads):
			// Another query may use the same id. The nearer to the number of loads, the better.
			score = 2 + min(float64(sh.matched)/loads, loads/float64(sh.matched))
		case sh.query == linked && extra >= 2:
			score = 1 + min(extra/loads, 1)/2
		case extra >= max(loads/2, 5) && float64(sh.count) >= 2*sh.usual*span.Seconds() && sh.query.loads == nil:
			score = min(extra/loads, loads/extra)
		}
		if sh.query == linked && score > 0 {
			score += 0.25
		}
		if score > max(bestScore, 0.25) {
			best, bestScore = sh, score
		}
	}
	return best, bestScore >= 2
}

// settleClaim tells an incident what the database saw of it.
func (d *Detector) settleClaim(c *claim) {
	in := c.incident
	span := cmp.Or(in.end, d.now).Sub(in.start) + 2*clockPlay
	sh, byID := c.best(span)
	c.changed = false
	if sh == nil {
		if q := in.pattern.link.query; q != nil {
			in.Query = q.Text
		}
		return
	}
	loads, spent := sh.matched, sh.matchedSpent
	if !byID {
		loads, spent = sh.count, sh.spent
		if in.Kind != Stampede || sh.args == 0 {
			loads -= min(uint64(sh.usual*span.Seconds()), loads)
			spent = time.Duration(float64(spent) * float64(loads) / float64(sh.count))
		}
	}
	in.Query, in.DatabaseLoads, in.DatabaseSeconds = sh.query.Text, loads, spent.Seconds()
	if in.query != sh.query {
		d.withdrawTwin(in, sh.query)
	}
	in.query = sh.query
	if in.end != 0 && d.patterns.get(in.pattern.id) != nil && in.pattern.link.query == nil && sh.query.loads == nil && in.Kind != Avalanche {
		in.pattern.linkTo(sh.query)
	}
	if byID && 2*loads >= in.seenLoads {
		in.Unconfirmed = false
	}
	// A load that both sides saw counts once. The log only ever adds to what Redis showed.
	if byID && loads > in.OriginLoads && (in.end != 0 || in.Kind == Stampede) && !d.log.sampled() {
		d.addLoggedLoads(in, loads-in.OriginLoads)
	}
}

func (d *Detector) reviewClaims() {
	d.log.claims = slices.DeleteFunc(d.log.claims, func(c *claim) bool {
		in := c.incident
		if c.changed {
			d.settleClaim(c)
			d.incidents.amend(in)
		}
		return in.end != 0 && d.now.Sub(in.end) > claimMemory
	})
}

// endClaim leaves out the statements that came after an incident was over, before that was known.
func (d *Detector) endClaim(in *incident) {
	l := &d.log
	for _, c := range l.claims {
		if c.incident != in {
			continue
		}
		if oldest := l.added - min(l.added, maxKeptStatements); oldest == 0 || l.ring[oldest%maxKeptStatements].at < in.start.Add(l.skew.offset) {
			if in.Kind != Penetration { // whose oldest ids may have left the index
				d.reconsider(c)
			}
		}
		d.settleClaim(c)
	}
}
