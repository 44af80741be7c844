package querylog

import (
	"bytes"
	"time"

	"github.com/drover/drover/collector/querylog/fingerprint"
	"github.com/drover/drover/collector/unwrap"
)

// maxDoubt is how long a live log may take to close a quote in which a header was seen.
const maxDoubt = 2 * time.Second

// mysqlKind is which of the two logs a record comes from. Their banner is the same.
type mysqlKind uint8

const (
	mysqlUndecided mysqlKind = iota
	mysqlGeneral
	mysqlSlow
)

// mysqlLog reads the general and slow logs of MySQL, Percona Server and MariaDB.
//
// Nothing marks a line that continues a statement. A header within open quotes is therefore either
// part of a literal, or the record after a torn one. Such lines are held in doubt: they are a
// literal if the quote closes as quotes do, and are otherwise read again as records.
type mysqlLog struct {
	out          *output
	fingerprints *fingerprint.Fingerprinter
	salt         salt
	kind         mysqlKind
	record       mysqlRecord
	doubt        mysqlDoubt
	slow         slowState
	clock        mysqlClock
	// number is that of the line in hand, which lags behind out.line while lines are read again.
	number uint64
	// skipping is true within lines that belong to no record, and have been counted as one.
	skipping   bool
	executions uint64
}

// mysqlRecord is the record whose SQL is being read.
type mysqlRecord struct {
	open     bool
	executed bool // false for SQL that is only read to find its end
	line     uint64
	facts    mysqlFacts
	sql      []byte
	quotes   mysqlQuotes
	// whole is the length of sql up to the last semicolon that ended a line.
	whole int
	cut   bool
	// lost is true once the end of a line is missing, and with it the state of the quotes.
	lost bool
}

// mysqlDoubt holds the lines since a header was seen within quotes.
type mysqlDoubt struct {
	lines     []byte
	first     uint64 // the number of the first
	sqlLen    int    // of the record before the first
	since     time.Time
	rereading bool
}

// recogniseMySQL returns a format if line is a banner or the start of a record.
func recogniseMySQL(line []byte, out *output, salt salt) format {
	m := &mysqlLog{out: out, salt: salt}
	if !m.isHeader(line) {
		return nil
	}
	m.fingerprints = fingerprint.New(fingerprint.MySQL)
	m.skipping = out.opts.Live
	return m
}

func (m *mysqlLog) line(l *unwrap.Line) {
	m.number = l.Number
	m.take(l.Text, l.Cut)
}

func (m *mysqlLog) take(text []byte, cut bool) {
	r, d := &m.record, &m.doubt
	if !r.quotes.open() || d.rereading && m.isHeader(text) {
		m.takeUnquoted(text, cut)
		return
	}
	if len(d.lines) == 0 && !d.rereading && m.isHeader(text) {
		d.first, d.sqlLen, d.since = m.number, len(r.sql), m.out.clock.now()
		r.quotes.odd = false
		d.lines = append(append(d.lines, text...), '\n')
		r.add(text, cut)
		m.weighDoubt()
		return
	}
	m.addSQL(text, cut)
}

// addSQL adds a line to the record in hand.
func (m *mysqlLog) addSQL(text []byte, cut bool) {
	m.record.add(text, cut)
	if d := &m.doubt; len(d.lines) > 0 {
		d.lines = append(append(d.lines, text...), '\n')
		m.weighDoubt()
	}
}

func (m *mysqlLog) weighDoubt() {
	r, d := &m.record, &m.doubt
	switch {
	case r.lost: // There is no telling, so none of it may be shown.
		r.sql, d.lines = r.sql[:d.sqlLen], d.lines[:0]
	case r.quotes.odd, len(d.lines) > MaxRecord:
		m.reread()
	case !r.quotes.open():
		d.lines = d.lines[:0]
	case m.out.opts.Live && m.out.clock.now().Sub(d.since) > maxDoubt:
		m.reread()
	}
}

// reread gives up the record in hand as torn, and reads the lines in doubt as records. It doubts
// none of them again, which keeps the work linear.
func (m *mysqlLog) reread() {
	d := &m.doubt
	m.out.unparsed(m.record.line)
	m.record.reset()
	lines := d.lines
	d.lines, d.rereading, m.number = nil, true, d.first
	for line := range bytes.Lines(lines) {
		m.take(line[:len(line)-1], false)
		m.number++
	}
	d.lines, d.rereading = lines[:0], false
}

func (m *mysqlLog) takeUnquoted(text []byte, cut bool) {
	if m.kind != mysqlGeneral && m.takeSlow(text) {
		return
	}
	if m.kind != mysqlSlow || !m.record.open {
		if h, ok := parseGeneralHeader(text); ok {
			m.startGeneral(h, cut)
			return
		}
	}
	switch {
	case isMySQLBanner(text):
		m.finish()
		m.dropSlowHeader()
		m.kind, m.skipping = mysqlUndecided, false
		m.slow.mariaDB = bytes.Contains(text, []byte("MariaDB"))
	case m.kind == mysqlGeneral && startsLikeGeneralHeader(text):
		m.finish()
		m.skip()
	case m.record.open:
		m.slow.next = slowHeader{} // what looked like a header was a comment
		m.addSQL(text, cut)
	case len(bytes.TrimSpace(text)) > 0 && !isMySQLBannerRest(text):
		m.dropSlowHeader()
		m.skip()
	}
}

// skip counts a run of lines that belong to no record, once.
func (m *mysqlLog) skip() {
	if !m.skipping {
		m.out.unparsed(m.number)
	}
	m.skipping = true
}

func (m *mysqlLog) isHeader(text []byte) bool {
	if m.kind != mysqlSlow {
		if _, ok := parseGeneralHeader(text); ok {
			return true
		}
	}
	return m.kind != mysqlGeneral && isSlowHeader(text) || isMySQLBanner(text)
}

// finish ends the record in hand, if any.
func (m *mysqlLog) finish() { m.finishRecord(false) }

// finishRecord is told whether the record ends a file that has no last line end. An editor may
// have dropped that, so only the SQL can show that the record is torn.
func (m *mysqlLog) finishRecord(last bool) {
	r := &m.record
	if !r.open {
		return
	}
	sql, torn := r.sql, r.quotes.open()
	if m.kind == mysqlSlow && !r.cut && !r.terminated() {
		sql, torn = sql[:r.whole], true
	}
	if r.executed && (!torn || m.kind == mysqlSlow && r.whole > 0) {
		fp := m.fingerprints.Fingerprint(sql, nil)
		if m.kind == mysqlGeneral && last && !r.cut && breaksOff(fp.Query.Text) {
			torn = true
		} else {
			m.emit(fp, r.facts, r.cut)
		}
	}
	if r.executed && torn {
		m.out.unparsed(r.line)
	}
	r.reset()
}

func (m *mysqlLog) flush(quiet time.Duration) {
	if len(m.doubt.lines) > 0 && quiet >= maxDoubt {
		m.reread()
	}
	r := &m.record
	if quiet != forever {
		if !r.quotes.open() && (m.kind != mysqlSlow || r.cut || r.terminated()) {
			m.finish()
		}
		return
	}
	m.finishRecord(m.out.unended)
	m.dropSlowHeader()
	m.releaseUntimed()
}

func (m *mysqlLog) count() uint64 { return m.executions }

func (m *mysqlLog) remedy() string {
	switch {
	case m.out.statements == 0 && len(m.clock.untimed) == 0:
		return "The log holds no statements. Set slow_query_log = ON and long_query_time = 0, or general_log = ON, " +
			"with log_output = FILE. A connection keeps its old long_query_time until it reconnects."
	case m.clock.timeless:
		return "Some statements have no time, as the server writes one only when the second changes. Give a longer part of the log."
	}
	return ""
}

func (r *mysqlRecord) reset() { *r = mysqlRecord{sql: r.sql[:0]} }

func (r *mysqlRecord) add(text []byte, cut bool) {
	if r.lost {
		return
	}
	r.quotes.scan(text)
	if cut {
		r.quotes, r.lost = mysqlQuotes{}, true
	}
	if r.cut {
		return
	}
	if len(r.sql) > 0 {
		r.sql = append(r.sql, '\n')
	}
	room := max(MaxRecord-len(r.sql), 0)
	r.sql, r.cut = append(r.sql, text[:min(len(text), room)]...), cut || len(text) > room
	n := len(text)
	for n > 0 && (text[n-1] == ' ' || text[n-1] == '\t') {
		n--
	}
	if n > 0 && text[n-1] == ';' && !r.quotes.open() {
		r.whole = len(r.sql)
	}
}

// terminated reports whether the SQL ends as a slow log's does.
func (r *mysqlRecord) terminated() bool {
	return r.whole > 0 && len(bytes.TrimSpace(r.sql[r.whole:])) == 0
}

func isMySQLBanner(text []byte) bool {
	return bytes.HasSuffix(bytes.TrimRight(text, " "), []byte("started with:")) && bytes.Contains(text, []byte(", Version: "))
}

// startsWithProgram reports whether a banner has nothing before the server's path, which may hold spaces.
func startsWithProgram(banner []byte) bool {
	first := banner[:bytes.IndexAny(banner, " \t")]
	return hasPrefix(first, "/") || bytes.HasSuffix(first, []byte(",")) && hasPrefix(banner[len(first):], " Version: ") || bytes.Contains(first, []byte(`:\`))
}

func isMySQLBannerRest(text []byte) bool {
	return hasPrefix(text, "Tcp port: ") || hasPrefix(text, "TCP Port: ") ||
		hasPrefix(text, "Time") && bytes.Contains(text, []byte("Id Command"))
}
