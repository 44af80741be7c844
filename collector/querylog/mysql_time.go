package querylog

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog/fingerprint"
)

const (
	// maxUntimed bounds the bytes of the statements that wait for a file's first time.
	maxUntimed      = 4 << 20
	untimedOverhead = 128
)

// mysqlFacts is what a record says about its statement. A number below zero is unknown.
type mysqlFacts struct {
	start        collector.Time // zero if unknown
	wholeSeconds bool
	failed       bool
	duration     time.Duration
	thread, rows int
	oneIn        int // Percona's sample rate
}

type untimedStatement struct {
	fingerprint fingerprint.Result
	facts       mysqlFacts
}

// mysqlClock is the last time in a log. MariaDB, and MySQL before 5.7, write one only when the
// second changes, so a file can begin with none.
type mysqlClock struct {
	last         collector.Time
	wholeSeconds bool

	short     []byte // the last time in the short form
	shortTime collector.Time

	untimed      []untimedStatement
	untimedBytes int
	timeless     bool // a statement was given out with no time
}

// mysqlStampLen returns the length of a time such as "270102  6:05:48" at the start of b, or zero.
func mysqlStampLen(b []byte) int {
	if countDigits(b) != len("060102") || len(b) < len("060102 5:04:05") || b[6] != ' ' {
		return 0
	}
	n := len("060102 15:04:05")
	if b[8] == ':' {
		n--
	}
	if len(b) < n || b[n-3] != ':' || b[n-6] != ':' {
		return 0
	}
	return n
}

// setTime reads a time in either form, and reports whether it is one.
func (m *mysqlLog) setTime(stamp []byte) bool {
	c := &m.clock
	if t, wholeSeconds, n := m.out.clock.parse(stamp); n > 0 {
		m.setInstant(t, wholeSeconds)
		return true
	}
	n := mysqlStampLen(stamp)
	if n == 0 {
		return false
	}
	if string(stamp[:n]) != string(c.short) {
		c.short = append(c.short[:0], stamp[:n]...)
		c.shortTime = m.out.clock.civil(2000+decimal(stamp[:2]), decimal(stamp[2:4]), decimal(stamp[4:6]),
			decimal(skipBlanks(stamp[7:n-6])), decimal(stamp[n-5:n-3]), decimal(stamp[n-2:n]), nil)
	}
	if c.shortTime != 0 {
		m.setInstant(c.shortTime, true)
	}
	return c.shortTime != 0
}

func (m *mysqlLog) setInstant(t collector.Time, wholeSeconds bool) {
	m.clock.last, m.clock.wholeSeconds, m.out.clock.written = t, wholeSeconds, t
	if len(m.clock.untimed) > 0 {
		m.releaseUntimed()
	}
}

// releaseUntimed dates the statements that wait to the second before the first time, the latest
// in which they can have run.
func (m *mysqlLog) releaseUntimed() {
	c := &m.clock
	c.timeless = c.timeless || c.last == 0 && len(c.untimed) > 0
	for _, u := range c.untimed {
		if c.last != 0 {
			u.facts.start = c.last.Add(-time.Second)
		}
		m.add(u.fingerprint, u.facts)
	}
	c.untimed, c.untimedBytes = nil, 0
}

func (m *mysqlLog) emit(fp fingerprint.Result, facts mysqlFacts, cut bool) {
	if cut {
		fp.Args = 0
	}
	if facts.start != 0 {
		m.add(fp, facts)
		return
	}
	facts.wholeSeconds = true
	if m.out.opts.Live {
		facts.start = collector.TimeOf(m.out.clock.now().Truncate(time.Second))
		m.add(fp, facts)
		return
	}
	c := &m.clock
	fp.Literals = slices.Clone(fp.Literals)
	c.untimed = append(c.untimed, untimedStatement{fp, facts})
	if c.untimedBytes += untimedOverhead + len(fp.Query.Text) + 8*len(fp.Literals); c.untimedBytes > maxUntimed {
		m.releaseUntimed()
	}
}

func (m *mysqlLog) add(fp fingerprint.Result, f mysqlFacts) {
	m.executions++
	s := m.out.add(fp)
	s.Time, s.WholeSeconds, s.Duration, s.Conn = f.start, f.wholeSeconds, f.duration, m.salt.conn(uint32(max(f.thread, 0)))
	if f.rows >= 0 && !f.failed && m.slow.rowsTell(fp.Query) {
		s.Rows = int32(min(f.rows, math.MaxInt32))
	}
	if given := m.out.opts.SampleRate; f.oneIn > 1 && f.duration < alwaysLogged && (given <= 0 || given >= 1) {
		s.Weight = uint32(min(f.oneIn, math.MaxInt32))
	}
}
