package detector

import (
	"time"

	"github.com/drover/drover/collector"
)

const (
	maxKeptStatements = 1 << 16
	// keptLiterals is how many of a statement's literals stay with it once it has been indexed.
	keptLiterals = 3
	// logDelay is how long after its time a statement is judged, so that its miss has been seen.
	logDelay = 1250 * time.Millisecond
	// Weights are whole numbers, so in a log that is sampled lightly most are 1. It passes for whole only
	// after sampledMemory such statements in a row.
	sampledMemory = 10_000
)

// statement is an execution in the database's log, by the log's own clock.
type statement struct {
	at           instant
	query        handle[query]
	args         uint64
	literals     [keptLiterals]uint64
	duration     time.Duration
	conn         uint32
	weight       uint32
	rows         int32
	wholeSeconds bool
	// ofCache is true once it is known to be the load of a key that missed.
	ofCache, judged bool
}

// slack is how much later than at it may have begun.
func (s *statement) slack() time.Duration {
	if s.wholeSeconds {
		return time.Second
	}
	return 0
}

// queryLog is what is known from the database's side. The log may arrive before or after the Redis
// traffic that it belongs to, and by another clock, so each side is indexed for the other to find.
type queryLog struct {
	// present is true once a source has said that it reads a log.
	present bool
	// alone is true when there is no Redis traffic beside it.
	alone      bool
	statements uint64
	queries    queryTable
	// ring holds the latest statements. Those from judged on wait for Redis's time to catch up.
	ring          []statement
	judged, added uint64
	// latest is the time of the newest statement, and arrived is when by the detector's clock it came.
	latest, arrived instant
	// lag is how late statements have lately come.
	lag        time.Duration
	countsRows bool
	// sampledFor is the number of statements for which it still counts as sampled.
	sampledFor int
	// echoed is true when another keyspace gives the verdicts that rest on the log alone.
	echoed bool

	// idSpace tells the secret that its literals are keyed with. unmatchable is true when the keys' ids are not.
	idSpace     uint64
	unmatchable bool

	ids    idIndex
	skew   logSkew
	claims []*claim
	bursts repeatTable
}

func (l *queryLog) sampled() bool { return l.sampledFor > 0 }

// observeStatements takes in the statements of a batch.
func (d *Detector) observeStatements(batch *collector.Batch) {
	l := &d.log
	l.present, l.echoed = true, batch.Echo
	l.alone = d.sources.onlyLogs()
	for i := range batch.Statements {
		from := &batch.Statements[i]
		q := l.queries.of(from.Query)
		if !batch.Echo {
			l.statements++
			q.count(from)
		}
		if l.countsRows = l.countsRows || from.Rows >= 0; from.Time == 0 {
			continue
		}
		// It would hold up all that follow until its time came, long after the log's clock has been set right.
		if !l.alone && d.first != 0 && from.Time.Sub(d.now) > maxSkew+time.Minute {
			continue
		}
		// A time that neither neighbour is near is wild.
		if next := batch.Statements[min(i+1, len(batch.Statements)-1)].Time; from.Time.Sub(next).Abs() > time.Hour &&
			l.latest != 0 && from.Time.Sub(l.latest).Abs() > time.Hour {
			continue
		}
		if from.Time < l.latest.Add(-time.Hour) || from.Time > l.latest {
			l.latest = from.Time
		}
		if l.alone && !d.source.state.Live {
			d.followLog(from.Time)
		}
		l.arrived, l.sampledFor = d.now, max(l.sampledFor-1, 0)
		if from.Weight > 1 {
			l.sampledFor = sampledMemory
		}
		l.lag = max(l.lag-l.lag/64, d.now.Sub(from.Time.Add(-l.skew.offset))-from.Duration)
		if from.Query.Kind >= collector.QueryRead {
			d.keepStatement(from, q, batch.Literals(from))
		}
	}
	d.judgeStatements()
}

// followLog moves time on by the log, when there is nothing else.
func (d *Detector) followLog(t instant) {
	if d.first != 0 && d.now.Sub(t) > time.Hour {
		d.restartClock(t)
	}
	d.advance(t)
}

func (d *Detector) keepStatement(from *collector.Statement, q *query, literals []uint64) {
	l := &d.log
	s := statement{
		at: from.Time, query: q.id, args: from.Args, duration: from.Duration, conn: from.Conn,
		weight: from.Weight, rows: from.Rows, wholeSeconds: from.WholeSeconds,
	}
	copy(s.literals[:], literals)
	if l.alone { // there is no miss to wait for
		d.judgeStatement(&s)
		return
	}
	if l.ring == nil {
		l.ring = make([]statement, maxKeptStatements)
	}
	if l.added-l.judged == maxKeptStatements {
		d.judgeStatement(&l.ring[l.judged%maxKeptStatements])
		l.judged++
	}
	d.indexStatement(&s, q, literals)
	l.ring[l.added%maxKeptStatements] = s
	l.added++
}

// judgeStatements goes through the statements whose time has come.
func (d *Detector) judgeStatements() {
	l := &d.log
	for ; l.judged < l.added; l.judged++ {
		s := &l.ring[l.judged%maxKeptStatements]
		if s.at.Add(logDelay-l.skew.offset) > d.now && !d.ending {
			return
		}
		d.judgeStatement(s)
	}
}

func (d *Detector) judgeStatement(s *statement) {
	q, again := d.log.queries.get(s.query), s.judged
	if q == nil {
		return
	}
	if s.judged = true; !again {
		q.recent.Add(s.at, uint64(s.weight))
		if q.judged++; q.judged == 1 {
			d.applyStatedLinks(q)
		}
	}
	missed := d.matchStatement(s, q)
	for _, c := range d.log.claims {
		c.consider(s, q, missed, d.log.skew)
	}
	if !d.log.echoed && !again {
		s.ofCache = s.ofCache || d.siblingExplains(s, q)
		d.watchRepeats(s, q)
		d.watchEmptyLookups(s, q)
	}
}

// logTime returns how far the log is likely to be complete, by its own clock.
func (d *Detector) logTime() instant {
	l := &d.log
	return max(l.latest.Add(-step), d.now.Add(l.skew.offset-2*max(l.lag, 0)-step))
}

// reviewLog runs at every tick.
func (d *Detector) reviewLog() {
	if !d.log.present {
		return
	}
	d.judgeStatements()
	d.reviewClaims()
	judgedTo := min(d.logTime(), d.now.Add(d.log.skew.offset-logDelay))
	d.reviewRepeats(judgedTo)
	d.reviewEmptyLookups(judgedTo)
}

func (l *queryLog) idle() bool {
	return l.judged == l.added && len(l.bursts.surging) == 0 && len(l.queries.scanned) == 0
}

func (l *queryLog) forgetTimes() {
	l.judged, l.added, l.latest, l.lag = 0, 0, 0, 0
	l.ids, l.skew, l.claims, l.bursts = idIndex{}, logSkew{}, nil, repeatTable{}
	for _, q := range l.queries.byHash {
		q.recent, q.empty, q.lastEmptyRun = series{}, emptyLookups{}, 0
	}
}
