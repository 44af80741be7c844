package querylog

import (
	"bytes"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog/fingerprint"
	"github.com/drover/drover/collector/unwrap"
)

// pgRecord is one message of a PostgreSQL log, whatever its framing.
type pgRecord struct {
	time         collector.Time
	wholeSeconds bool
	pid          uint32
	line         uint64
	// failure is true for an ERROR, of which only the pid matters.
	failure bool
	// cut is true when the message lacks its end, and unended when it may.
	cut, unended    bool
	message, detail []byte
}

// pgEvent is what a message tells.
type pgEvent uint8

const (
	pgNothing   pgEvent = iota
	pgStatement         // the simple protocol
	pgExecute           // the extended protocol
	pgDuration          // of the last statement of the same process
	pgPlan              // from auto_explain
	pgTorn
)

// postgres reads stderr, syslog, csvlog and jsonlog. It tells them apart line by line, because a
// server writes several of them to one directory.
type postgres struct {
	out   *output
	sql   *fingerprint.Fingerprinter
	text  pgText
	csv   pgCSV
	json  pgJSON
	queue *pgQueue
	salt  salt

	params []fingerprint.Param
	// Counts of executions with parameters: all, those that lack them, and those that have one cut.
	bound, lacking, shortened uint64
	timeless                  bool
	// Counts of all executions, and of those that name no connection.
	executions, nameless uint64
}

// isPostgres reports whether only PostgreSQL would write line. See readCSVHead for resaved.
func isPostgres(line []byte, resaved bool) bool {
	return startsCSV(line, resaved) || isPostgresJSON(line) || isPostgresText(line)
}

func recognisePostgres(line []byte, out *output, salt salt) format {
	if !isPostgres(line, !out.opts.Live) {
		return nil
	}
	if out.queue == nil {
		out.queue = &pgQueue{out: out}
	}
	p := &postgres{out: out, sql: fingerprint.New(fingerprint.PostgreSQL), queue: out.queue, salt: salt}
	p.text.pg, p.csv.pg, p.json.pg = p, p, p
	return p
}

func (p *postgres) line(l *unwrap.Line) {
	if !p.csv.take(l.Text, l.Cut) && (!hasPrefix(l.Text, "{") || l.Follows || !p.json.take(l.Text, l.Cut)) {
		p.text.take(l)
	}
}

func (p *postgres) flush(quiet time.Duration) {
	if quiet == forever {
		p.csv.abandon()
	}
	p.text.flush(quiet)
}

func (p *postgres) count() uint64 { return p.executions }

func (p *postgres) remedy() string {
	if p.out.statements == 0 && p.queue.empty() && p.text.count == 0 {
		return "The log holds no statements: set log_min_duration_statement = 0 or log_statement = 'all' in PostgreSQL, and reload it."
	}
	var params, times, connections, wrapper string
	// A few may be torn, or really end in three dots.
	switch few := p.bound / 10; {
	case p.lacking > few:
		params = "The log leaves out the parameters of statements: set log_parameter_max_length = -1 and log_error_verbosity = default."
	case p.shortened > few:
		params = "The log cuts the parameters of statements short: set log_parameter_max_length = -1."
	}
	if p.timeless {
		times = "The log's lines have no time: add %m to log_line_prefix."
	}
	if p.nameless > p.executions/2 {
		connections = "The log's lines do not name their connection, so stampedes cannot be seen in it: add %p to log_line_prefix."
	}
	if p.text.prefixed {
		wrapper = "Statements of several lines are cut short, as each line has a prefix that drover does not know: take that off."
	}
	return sentences(params, times, connections, wrapper)
}

// readMessage says what a message tells. duration is negative if it has none.
func readMessage(message []byte) (event pgEvent, duration time.Duration, sql []byte) {
	duration = -1
	if rest, ok := cutPrefix(message, "duration: "); ok {
		digits := countDigits(rest)
		part, n := fraction(rest[digits:])
		if message, ok = cutPrefix(rest[digits+n:], " ms"); !ok || digits == 0 || digits > 12 {
			return pgTorn, 0, nil
		}
		duration = time.Duration(decimal(rest[:digits]))*time.Millisecond + part/1000
		if message = skipSpaces(message); len(message) == 0 {
			return pgDuration, duration, nil
		}
		if plan, ok := cutPrefix(message, "plan:"); ok {
			return pgPlan, duration, plan
		}
	}
	if sql, ok := cutPrefix(message, "statement:"); ok {
		return pgStatement, duration, sql
	}
	rest, ok := cutPrefix(message, "execute ")
	if !ok || hasPrefix(rest, "fetch from ") {
		return pgNothing, 0, nil
	}
	if _, sql, ok = bytes.Cut(rest, []byte(": ")); !ok && !bytes.HasSuffix(rest, []byte(":")) {
		return pgTorn, 0, nil
	}
	return pgExecute, duration, sql
}

// record takes a whole message. It may overwrite the detail.
func (p *postgres) record(r *pgRecord) {
	if r.time == 0 && p.out.opts.Live {
		r.time = collector.TimeOf(p.out.clock.now())
	}
	if r.pid = p.salt.conn(r.pid); r.failure {
		p.queue.finish(r.pid, 0)
		return
	}
	switch event, duration, sql := readMessage(r.message); event {
	case pgStatement, pgExecute:
		p.execution(r, sql, duration, event == pgExecute)
	case pgDuration:
		p.queue.finish(r.pid, duration)
	case pgPlan:
		if sql, rows, ok := readPlan(sql); ok {
			p.queue.explain(r.pid, p.sql.Fingerprint(sql, nil).Query.Hash, rows)
		}
	case pgTorn:
		p.out.unparsed(r.line)
	case pgNothing:
	}
	p.queue.advance(r.time)
}

func (p *postgres) execution(r *pgRecord, sql []byte, duration time.Duration, extended bool) {
	p.params = p.params[:0]
	if extended {
		p.params = readParams(p.params, r.detail)
	}
	fp := p.sql.Fingerprint(sql, p.params)
	// The server logs only statements that parse, so their quotes and brackets pair up.
	if text := fp.Query.Text; fp.Torn && !r.cut || r.unended && strings.Count(text, "(") != strings.Count(text, ")") {
		p.out.unparsed(r.line)
		return
	}
	switch {
	case !extended || r.cut:
	case fp.Args == 0 && len(p.params) == 0:
		p.bound, p.lacking = p.bound+1, p.lacking+1
	case fp.Args == 0:
		p.bound, p.shortened = p.bound+1, p.shortened+1
	case len(p.params) > 0:
		p.bound++
	}
	if r.cut {
		fp.Args = 0
	}
	p.timeless = p.timeless || r.time == 0
	if p.executions++; r.pid == 0 {
		p.nameless++
	}
	p.queue.push(r, fp, duration, extended)
}

// readParams appends the values in "Parameters: $1 = 'a', $2 = NULL", which it unquotes in place.
func readParams(params []fingerprint.Param, detail []byte) []fingerprint.Param {
	if len(detail) == 0 || !hasPrefix(detail[1:], "arameters: ") {
		return params
	}
	for rest := detail[len("parameters: "):]; hasPrefix(rest, "$"); {
		digits := countDigits(rest[1:])
		value, ok := cutPrefix(rest[1+digits:], " = ")
		if !ok || decimal(rest[1:1+digits]) != len(params)+1 {
			break
		}
		var param fingerprint.Param
		if rest, param.Null = cutPrefix(value, "NULL"); !param.Null {
			if !hasPrefix(value, "'") {
				break
			}
			end := closingQuote(value[1:], '\'')
			if end < 0 {
				return append(params, fingerprint.Param{Cut: true})
			}
			param.Value, rest = undouble(value[1:1+end], '\''), value[end+2:]
			param.Cut = bytes.HasSuffix(param.Value, []byte("..."))
		}
		params = append(params, param)
		rest, _ = cutPrefix(rest, ", ")
	}
	return params
}

// readPlan finds the statement and the rows of the top node in a plan in text form.
func readPlan(plan []byte) (sql []byte, rows int32, ok bool) {
	_, sql, _ = bytes.Cut(plan, []byte("Query Text: "))
	sql, actual, _ := bytes.Cut(sql, []byte(" (actual "))
	_, actual, _ = bytes.Cut(actual, []byte("rows="))
	digits, node := countDigits(actual), bytes.LastIndexByte(sql, '\n')
	if digits == 0 || digits > 9 || node < 0 {
		return nil, 0, false
	}
	sql, _, _ = bytes.Cut(sql[:node], []byte("\nQuery Parameters: "))
	return sql, int32(decimal(actual[:digits])), true
}

// closingQuote returns the index of the first quote that is not doubled, or -1.
func closingQuote(b []byte, quote byte) int {
	for i := 0; ; i += 2 {
		n := bytes.IndexByte(b[i:], quote)
		if n < 0 {
			return -1
		}
		if i += n; i+1 == len(b) || b[i+1] != quote {
			return i
		}
	}
}

// undouble halves the doubled quotes in b, in place.
func undouble(b []byte, quote byte) []byte {
	n := bytes.IndexByte(b, quote)
	if n < 0 {
		return b
	}
	for i := n; i < len(b); i, n = i+1, n+1 {
		if b[n] = b[i]; b[i] == quote {
			i++
		}
	}
	return b[:n]
}

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

func cutPrefix(b []byte, prefix string) ([]byte, bool) {
	if hasPrefix(b, prefix) {
		return b[len(prefix):], true
	}
	return b, false
}

func skipSpaces(b []byte) []byte {
	for len(b) > 0 && b[0] == ' ' {
		b = b[1:]
	}
	return b
}
