// Package sqlmatch matches the statements in a database's log with the cache's misses. It names the query behind
// a pattern or an incident, and finds the stampedes and penetrations that show in the log alone.
package sqlmatch

import (
	"cmp"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Time is a point in event time.
type Time = eventtime.Time

const (
	step              = eventtime.Step
	maxKeptStatements = 1 << 16
	// logDelay is how long after its time a statement is judged, so that its miss has been seen.
	logDelay = 1250 * time.Millisecond
	// Weights are whole numbers, so in a log that is sampled lightly most are 1. It passes for whole only
	// after sampledMemory such statements in a row.
	sampledMemory = 10_000
	// A statement that is wildTime from its neighbours is taken to have a wrong time, and a log that goes back as far to start anew.
	wildTime = time.Hour
	// The lag falls by a sixty-fourth with each statement that comes sooner.
	lagMemory = 64
	// longestLoad is how long the statements of one load can be apart.
	longestLoad = 5 * time.Second
)

// statement is an execution in the database's log, by the log's own clock.
type statement struct {
	at           Time
	query        model.Handle[query]
	args         uint64
	firstLiteral uint64
	duration     time.Duration
	conn         uint32
	weight       uint32
	rows         int32
	literals     uint8
	wholeSeconds bool
	// ofCache is true once it is known to be the load of a key that missed.
	ofCache, judged bool
	// tried and credited are true once it has counted against its query's links, and for them.
	tried, credited bool
}

// slack is how much later than at it may have begun.
func (s *statement) slack() time.Duration {
	if s.wholeSeconds {
		return time.Second
	}
	return 0
}

// Log is what is known from the database's side. The log may arrive before or after the Redis
// traffic that it belongs to, and by another clock, so each side is indexed for the other to find.
type Log struct {
	model     *model.Model
	incidents *incident.Log
	// keyspaces returns the logs of all the cache's keyspaces, this one among them.
	keyspaces func() []*Log

	// present is true once a source has said that it reads a log.
	present bool
	// alone is true when there is no Redis traffic beside it.
	alone             bool
	statements, reads uint64
	queries           queryTable
	// ring holds the latest statements. Those from judged on wait for Redis's time to catch up.
	ring          []statement
	judged, added uint64
	// began and latest are the times of the first statement and of the newest.
	began, latest Time
	// span is the time that the statements cover, less the jumps of the log's clock.
	span time.Duration
	// rotatedAt is when the queries last began a window.
	rotatedAt Time
	// lag is how late statements have lately come.
	lag                    time.Duration
	countsRows, namesConns bool
	// wholeSeconds is true if the latest statement had no finer time.
	wholeSeconds bool
	// sampledFor is the number of statements for which it still counts as sampled.
	sampledFor int
	// echoed is true when another keyspace gives the verdicts that rest on the log alone.
	echoed bool

	ids     idIndex
	matches []match
	timing  timing
	repeats repeats
	// linksChanged is true when there is evidence that reviewLinks has not seen.
	linksChanged bool
	links        model.PerPattern[link]
	// recalled has, by the hash of a query, the pattern that it loaded in an earlier run.
	recalled     map[uint64]model.Handle[model.Pattern]
	skew         logSkew
	attributions []*attribution
	runs         runTable
}

// New returns a Log that has seen no statement. keyspaces returns those of all the cache's keyspaces, this one among them.
func New(m *model.Model, incidents *incident.Log, muted []string, keyspaces func() []*Log) *Log {
	l := &Log{model: m, incidents: incidents, keyspaces: keyspaces, links: model.AttachToPatterns[link](m)}
	for _, part := range muted {
		l.queries.muted = append(l.queries.muted, bareSQL(part))
	}
	incidents.Opening.Listen(l.beginAttribution)
	incidents.Ending.Listen(l.endAttribution)
	return l
}

func (l *Log) sampled() bool { return l.sampledFor > 0 }

// Observe takes in the statements of the batch that the model has just seen.
func (l *Log) Observe(batch *collector.Batch) {
	m := l.model
	if m.Source().Log || len(batch.Statements) > 0 {
		l.present = true
		m.UseLog(l)
	}
	if len(batch.Statements) == 0 {
		return
	}
	l.echoed, l.alone = batch.Echo, m.Sources.OnlyLogs()
	for i := range batch.Statements {
		from := &batch.Statements[i]
		q := l.queries.of(from.Query)
		if len(l.recalled) > 0 && q.executions == 0 {
			l.recallLink(q)
		}
		if !batch.Echo {
			l.statements++
			q.count(from)
		}
		l.wholeSeconds = from.WholeSeconds
		l.countsRows, l.namesConns = l.countsRows || from.Rows >= 0, l.namesConns || from.Conn != 0
		if !l.isTimely(from.Time, batch.Statements[min(i+1, len(batch.Statements)-1)].Time) {
			continue
		}
		if from.Time < l.latest.Add(-wildTime) || from.Time > l.latest {
			if ahead := from.Time.Sub(l.latest); l.latest != 0 && ahead > 0 {
				l.span += ahead
			}
			l.began, l.latest = cmp.Or(l.began, from.Time), from.Time
		}
		if l.alone && !m.Source().Live { // there is nothing else to move time on
			if m.First != 0 && m.Now.Sub(from.Time) > wildTime {
				m.Restart(from.Time)
			}
			m.Advance(from.Time)
		}
		if l.sampledFor = max(l.sampledFor-1, 0); from.Weight > 1 {
			l.sampledFor = sampledMemory
		}
		l.lag = max(l.lag-l.lag/lagMemory, m.Now.Sub(from.Time.Add(-l.skew.offset))-from.Duration)
		if from.Query.Kind >= collector.QueryRead {
			if !batch.Echo && l.repeats.has(from) {
				q.repeats += uint64(from.Weight)
			}
			l.keepStatement(from, q, batch.Literals(from))
		}
	}
	l.judgeStatements()
}

// isTimely reports whether a statement's time can be believed, given that of the next.
func (l *Log) isTimely(at, next Time) bool {
	// One from the future would hold up all that follow until its time came, long after the log's clock has been set right.
	future := !l.alone && l.model.First != 0 && at.Sub(l.model.Now) > maxSkew+time.Minute
	wild := at.Sub(next).Abs() > wildTime && l.latest != 0 && at.Sub(l.latest).Abs() > wildTime
	return at != 0 && !future && !wild
}

func (l *Log) keepStatement(from *collector.Statement, q *query, literals []uint64) {
	s := statement{
		at: from.Time, query: q.id, args: from.Args, duration: from.Duration, conn: from.Conn,
		weight: from.Weight, rows: from.Rows, wholeSeconds: from.WholeSeconds,
	}
	s.literals = uint8(len(literals))
	l.reads += uint64(s.weight)
	if l.alone { // there is no miss to wait for
		l.judgeStatement(&s)
		return
	}
	if l.ring == nil {
		l.ring = make([]statement, maxKeptStatements)
	}
	if l.added-l.judged == maxKeptStatements {
		l.judgeStatement(&l.ring[l.judged%maxKeptStatements])
		l.judged++
	}
	l.indexStatement(&s, q, literals)
	l.ring[l.added%maxKeptStatements] = s
	l.added++
}

// judgeStatements goes through the statements whose time has come.
func (l *Log) judgeStatements() {
	for ; l.judged < l.added; l.judged++ {
		s := &l.ring[l.judged%maxKeptStatements]
		if s.at.Add(logDelay-l.skew.offset) > l.model.Now && !l.model.Ending {
			return
		}
		l.judgeStatement(s)
	}
}

func (l *Log) judgeStatement(s *statement) {
	q, again := l.queries.Get(s.query), s.judged
	if q == nil {
		return
	}
	if s.judged = true; !again {
		q.recent.Add(s.at, uint64(s.weight))
		if q.since == 0 {
			q.since = s.at
			l.applyStatedLinks(q)
		}
	}
	literals := l.ids.literalsOf(s)
	matches := l.matchesOf(s, literals)
	for _, a := range l.attributions {
		a.consider(s, q, literals, matches, l.skew)
	}
	s.ofCache = len(matches) > 0 || q.loads != nil
	l.learnLinks(s, q, matches)
	if !l.echoed && !again && !q.muted {
		s.ofCache = s.ofCache || l.siblingExplains(s, q, literals)
		l.watchRuns(s, q)
		l.watchEmptyLookups(s, q)
	}
}

// learnLinks weighs a statement that matches a miss, or surely ran while the cache was watched. It uses up the matches.
func (l *Log) learnLinks(s *statement, q *query, matches []match) {
	at, m := s.at.Add(-l.skew.offset), l.model
	if watched := !l.alone && at >= m.Since && at <= m.Now; s.credited || !watched && len(matches) == 0 {
		return
	}
	if !s.tried {
		q.tried++
		l.countStrays(s, q, matches)
		l.creditTiming(s, q, matches)
	}
	s.tried, s.credited, l.linksChanged = true, len(matches) > 0, true
	l.creditIDs(s, q, matches)
}

// slack is that of the latest statement.
func (l *Log) slack() time.Duration { return (&statement{wholeSeconds: l.wholeSeconds}).slack() }

// logTime returns how far the log is likely to be complete, by its own clock.
func (l *Log) logTime() Time {
	return max(l.latest.Add(-step), l.model.Now.Add(l.skew.offset-2*max(l.lag, 0)-step))
}

// Review is for every tick.
func (l *Log) Review(at Time) {
	if !l.present {
		return
	}
	l.judgeStatements()
	if l.linksChanged && l.model.Every(reviewEvery, at) {
		l.linksChanged = false
		l.reviewLinks()
	}
	if m := l.model; m.Config.Window > 0 && at.Sub(l.rotatedAt).Abs() >= m.Config.Window {
		l.rotatedAt = at
		for _, q := range l.queries.byHash {
			q.before.Rotate(cost{q.executions, q.spent})
		}
	}
	l.ReviewAttributions()
	judgedTo := min(l.logTime(), l.model.Now.Add(l.skew.offset-logDelay))
	l.reviewRuns(judgedTo)
	l.reviewEmptyLookups(judgedTo)
}

// Busy reports whether Review has work to do.
func (l *Log) Busy() bool {
	return l.judged != l.added || l.linksChanged || len(l.runs.surging) > 0 || len(l.queries.scanned) > 0
}

// ForgetTimes drops all that was measured against a clock that has been restarted.
func (l *Log) ForgetTimes() {
	l.judged, l.added, l.began, l.latest, l.lag = 0, 0, 0, 0, 0
	l.ids, l.timing, l.skew, l.attributions, l.runs = idIndex{}, timing{}, logSkew{}, nil, runTable{}
	l.queries.scanned = nil
	for _, q := range l.queries.byHash {
		q.recent, q.strays, q.empty, q.since = eventtime.Series{}, eventtime.Series{}, emptyLookups{}, 0
	}
	for p := range l.model.Patterns() {
		l.links.Of(p).loggedFills = eventtime.Series{}
	}
}

// newIncident prepares an incident that shows only in the log. start is by the log's clock.
func (l *Log) newIncident(kind report.Kind, q *query, subject uint64, start Time) *incident.Incident {
	in := l.incidents.Unseen(kind, subject, start.Add(-l.skew.offset))
	in.Query, in.Estimated, in.Chart = q.Text, l.sampled(), incident.Chart{Fills: &q.recent, Ahead: &l.skew.offset}
	return in
}
