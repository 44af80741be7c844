package querylog

import (
	"bytes"
	"regexp"
	"strings"
)

// generalHeader is the first line of a record in a general log.
type generalHeader struct {
	stamp    []byte // empty when the second has not changed
	thread   int
	command  []byte
	argument []byte
}

// parseGeneralHeader reads "TIME<tab>ID COMMAND<tab>ARGUMENT".
func parseGeneralHeader(text []byte) (h generalHeader, ok bool) {
	n := 0
	switch {
	case startsWithStamp(text):
		n = stampLen
		for n < len(text) && text[n] > ' ' {
			n++
		}
	case hasPrefix(text, "\t\t"), hasPrefix(text, journalTab+journalTab):
	default:
		if n = mysqlStampLen(text); n == 0 {
			return h, false
		}
	}
	h.stamp = text[:n]
	rest := skipBlanks(text[n:])
	digits := countDigits(rest)
	if digits == 0 && n > 0 {
		return parseCloudSQLHeader(h.stamp, rest)
	}
	if digits == 0 || digits == len(rest) || rest[digits] != ' ' {
		return h, false
	}
	h.thread, rest = decimal(rest[:digits]), rest[digits+1:]
	if hasPrefix(rest, "Query\t") || hasPrefix(rest, "Execute\t") { // nearly every record
		if n = len("Query"); rest[0] == 'E' {
			n = len("Execute")
		}
		h.command, h.argument = rest[:n], skipBlanks(rest[n:])
		return h, true
	}
	// Old servers pad the command with spaces.
	n = 0
	for n < len(rest) && rest[n] != '\t' && !hasPrefix(rest[n:], "  ") {
		n++
	}
	h.command, h.argument = bytes.TrimSuffix(rest[:n], []byte(" ")), skipBlanks(rest[n:])
	return h, isMySQLCommand(h.command)
}

// cloudSQLHeader is what Cloud SQL writes after the time: the user, the host, the id and the server's id.
var cloudSQLHeader = regexp.MustCompile(`^\S*\[\S*] @ \S* \[\S*] *(\d+) +\d+ ([A-Za-z_ ]+)\t?`)

func parseCloudSQLHeader(stamp, rest []byte) (h generalHeader, ok bool) {
	match := cloudSQLHeader.FindSubmatch(rest[:min(len(rest), maxPrefix)])
	if match == nil {
		return h, false
	}
	return generalHeader{stamp, decimal(match[1]), match[2], rest[len(match[0]):]}, isMySQLCommand(match[2])
}

func isMySQLCommand(name []byte) bool {
	switch string(name) {
	case "Query", "Execute", "Prepare", "Close stmt", "Reset stmt", "Long Data", "Fetch", "Bulk_execute",
		"Connect", "Quit", "Init DB", "Change user", "Reset Connection", "Reset connection", "Set option", "Ping",
		"Field List", "Create DB", "Drop DB", "Refresh", "Shutdown", "Statistics", "Processlist", "Kill", "Debug",
		"Sleep", "Time", "Delayed insert", "Daemon", "Error", "Table Dump", "Connect Out", "Binlog Dump",
		"Binlog Dump GTID", "Register Slave", "Register Replica", "Slave_worker", "Slave_IO", "Slave_SQL", "clone",
		"Group Replication Data Stream subscription":
		return true
	}
	return false
}

// startsLikeGeneralHeader is true of a header that is torn. No line of SQL starts that way.
func startsLikeGeneralHeader(text []byte) bool {
	return len(text) >= len("2006-01-02") && countDigits(text) == 4 && text[4] == '-' && text[7] == '-' || mysqlStampLen(text) > 0
}

func (m *mysqlLog) startGeneral(h generalHeader, cut bool) {
	m.finish()
	m.kind, m.skipping = mysqlGeneral, false
	if len(h.stamp) > 0 && !m.setTime(h.stamp) {
		m.skip()
		return
	}
	executed := string(h.command) == "Query" || string(h.command) == "Execute"
	if !executed && string(h.command) != "Prepare" {
		return
	}
	r := &m.record
	r.open, r.executed, r.line = true, executed, m.number
	r.facts = mysqlFacts{start: m.clock.last, wholeSeconds: m.clock.wholeSeconds, thread: h.thread, rows: -1}
	r.add(h.argument, cut)
}

// breaksOff reports whether a query's shape plainly lacks its end.
func breaksOff(shape string) bool {
	return shape == "" || strings.Count(shape, "(") != strings.Count(shape, ")") || strings.ContainsAny(shape[len(shape)-1:], "=<>,.")
}

func skipBlanks(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	return b
}
