package querylog

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// alwaysLogged is the default of Percona's slow_query_log_always_write_time, from which on
	// statements are not sampled.
	alwaysLogged = 10 * time.Second
	maxSeconds   = math.MaxUint32
	maxStampLen  = len("2006-01-02T15:04:05.999999999+07:00")
	maxShapes    = 4096
)

// slowHeader is what comes before an entry's Query_time line.
type slowHeader struct {
	line    uint64 // zero if there is none
	user    bool   // its User@Host line has been seen
	stamped bool   // it has a time of its own
	facts   mysqlFacts
}

// slowState is what reading a slow log needs beyond the record in hand.
type slowState struct {
	next    slowHeader
	mariaDB bool
	// stamp is the last time written. It is read only if needed, as the short form has no zone.
	stamp []byte
	// Of the entry in hand:
	timed, sawUse, sawSet bool
	// tellsRows remembers rowsTell by the hash of a query.
	tellsRows map[uint64]bool
}

func isSlowHeader(text []byte) bool {
	stamp, timed := bytes.CutPrefix(text, []byte("# Time: "))
	return timed && (startsWithStamp(stamp) || mysqlStampLen(stamp) > 0) ||
		hasPrefix(text, "# User@Host: ") || hasPrefix(text, "# Thread_id: ") || hasPrefix(text, "# Query_time: ")
}

// takeSlow reads a line that is not within quotes, and reports whether it was the server's own.
func (m *mysqlLog) takeSlow(text []byte) bool {
	r, s := &m.record, &m.slow
	beforeSQL := r.open && len(r.sql) == 0 && s.next.line == 0
	switch {
	case len(text) == 0 || text[0] != '#':
		return beforeSQL && m.takePrelude(text)
	case isSlowHeader(text) && (!beforeSQL || !hasPrefix(text, "# Thread_id: ")):
		return m.takeSlowHeader(text)
	case beforeSQL && hasPrefix(text, "# administrator command: "):
		r.reset()
	case beforeSQL && !s.sawSet:
		r.facts.readFields(text)
	case s.next.line != 0:
		s.next.facts.readFields(text)
	default:
		return false
	}
	return true
}

func (m *mysqlLog) takeSlowHeader(text []byte) bool {
	r, s := &m.record, &m.slow
	last := hasPrefix(text, "# Query_time: ")
	// In unfinished SQL, these lines are comments unless they add up to a header.
	if r.cut || len(r.sql) == 0 || r.terminated() || r.quotes.open() || last && s.next.line != 0 {
		m.finish()
	} else if last {
		return false
	}
	stamp, stamped := bytes.CutPrefix(text, []byte("# Time: "))
	user := hasPrefix(text, "# User@Host: ")
	if stamped || user && s.next.user {
		m.dropSlowHeader()
	}
	if s.next.line == 0 {
		s.next = slowHeader{line: m.number}
	}
	m.skipping = false
	switch {
	case stamped:
		s.stamp, s.next.stamped = append(s.stamp[:0], stamp[:min(len(stamp), maxStampLen)]...), true
	case user:
		s.next.user = true
		if at := bytes.LastIndexByte(text, ':'); bytes.HasSuffix(text[:at], []byte(" Id")) {
			s.next.facts.thread = decimal(bytes.TrimSpace(text[at+1:]))
		}
	case last:
		m.startSlow(text)
	default:
		s.next.facts.readFields(text)
		s.mariaDB = s.mariaDB || bytes.Contains(text, []byte(" QC_hit: "))
	}
	return true
}

// dropSlowHeader counts a header that no Query_time line followed.
func (m *mysqlLog) dropSlowHeader() {
	if line := m.slow.next.line; line != 0 && !m.record.open {
		m.out.unparsed(line)
		m.skipping = true
	}
	m.slow.next = slowHeader{}
}

func (m *mysqlLog) startSlow(text []byte) {
	r, s := &m.record, &m.slow
	m.kind = mysqlSlow
	r.open, r.executed, r.line, r.facts = true, true, s.next.line, s.next.facts
	r.facts.rows = -1
	r.facts.readFields(text)
	s.timed, s.sawUse, s.sawSet = false, false, false
	if s.next.stamped && startsWithStamp(s.stamp) && m.setTime(s.stamp) {
		m.timeSlow(m.clock.last, m.clock.wholeSeconds)
	}
	s.next = slowHeader{}
}

// timeSlow takes the time of an entry. MySQL gives that of its end, and MariaDB that of its start.
// From 8.0.14 on MySQL's SET timestamp is the start too, but those versions have a finer time.
func (m *mysqlLog) timeSlow(t collector.Time, wholeSeconds bool) {
	f := &m.record.facts
	if !m.slow.mariaDB {
		t = t.Add(-f.duration)
	}
	f.start, f.wholeSeconds, m.slow.timed, m.out.clock.written = t, wholeSeconds, true, t.Add(f.duration)
}

// takePrelude reads the "use db;" and "SET timestamp=1;" that the server puts before the SQL.
// A second of either is the client's own statement.
func (m *mysqlLog) takePrelude(text []byte) bool {
	s := &m.slow
	if !s.sawSet && bytes.HasSuffix(bytes.TrimRight(text, " "), []byte(";")) {
		if !s.sawUse && hasPrefix(text, "use ") {
			s.sawUse = true
			return true
		}
		if hasPrefix(text, "SET timestamp=") || hasPrefix(text, "SET insert_id=") || hasPrefix(text, "SET last_insert_id=") {
			_, value, found := bytes.Cut(text, []byte("timestamp="))
			s.sawSet = found
			if epoch, whole := mysqlSeconds(value); epoch > 0 && !s.timed {
				m.setInstant(collector.Time(epoch), whole)
				m.timeSlow(m.clock.last, whole)
			}
			return true
		}
	}
	if !s.timed && (len(s.stamp) > 0 && m.setTime(s.stamp) || m.clock.last != 0) {
		m.timeSlow(m.clock.last, true)
	}
	return false
}

// readFields reads a line of "Name: value" pairs.
func (f *mysqlFacts) readFields(text []byte) {
	if hasPrefix(text, "# explain: ") {
		return
	}
	for {
		colon := bytes.IndexByte(text, ':')
		if colon < 0 {
			return
		}
		name := text[bytes.LastIndexByte(text[:colon], ' ')+1 : colon]
		text = skipBlanks(text[colon+1:])
		switch string(name) {
		case "Query_time":
			f.duration, _ = mysqlSeconds(text)
		case "Rows_sent":
			f.rows = decimal(text[:countDigits(text)])
		case "Thread_id":
			f.thread = decimal(text[:countDigits(text)])
		case "Errno", "Last_errno", "Killed":
			f.failed = f.failed || !hasPrefix(text, "0")
		case "Log_slow_rate_limit":
			f.oneIn = decimal(text[:countDigits(text)])
		}
	}
}

// mysqlSeconds reads the number at the start of b. It returns zero for one that is out of range,
// as when the server's clock stepped back during a statement.
func mysqlSeconds(b []byte) (d time.Duration, whole bool) {
	digits := countDigits(b)
	seconds := int64(decimal(b[:digits]))
	if seconds < 0 || seconds > maxSeconds {
		return 0, true
	}
	part, n := fraction(b[digits:])
	return time.Duration(seconds)*time.Second + part, n == 0
}

// rowsTell reports whether the rows that a query sent say what it found. Writes and SELECT INTO send
// none whatever they find, and an aggregate sends one.
func (s *slowState) rowsTell(q *collector.Query) bool {
	if q.Kind != collector.QueryRead && q.Kind != collector.QueryLookup {
		return false
	}
	tells, known := s.tellsRows[q.Hash]
	if known {
		return tells
	}
	if s.tellsRows == nil || len(s.tellsRows) >= maxShapes {
		s.tellsRows = make(map[uint64]bool)
	}
	text := strings.ToLower(q.Text)
	tells = !strings.HasPrefix(text, "call ") && !strings.Contains(text, " into ") && !isAggregate(text)
	s.tellsRows[q.Hash] = tells
	return tells
}

func isAggregate(lower string) bool {
	columns, _, _ := strings.Cut(lower, " from ")
	columns = strings.NewReplacer(" (", "( ", "(", "( ", ",", " ").Replace(columns)
	for word := range strings.FieldsSeq(columns) {
		switch word {
		case "exists(":
			return true
		case "count(", "sum(", "avg(", "min(", "max(", "group_concat(", "json_arrayagg(", "json_objectagg(":
			return !strings.Contains(lower, " group by ")
		}
	}
	return false
}
