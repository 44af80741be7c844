package querylog

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/drover/drover/collector"
)

// maxPrefix is the length of the longest log_line_prefix, once filled in.
const maxPrefix = 1024

// level is the word between the prefix of a line and its message.
type level uint8

const (
	noLevel level = iota
	levelLog
	levelDetail
	levelError
	levelOther
)

// levelAtEnd needs no space before the word, as a prefix may end in anything.
func levelAtEnd(b []byte) (level, int) {
	if len(b) >= len("LOG") && string(b[len(b)-len("LOG"):]) == "LOG" {
		return levelLog, len("LOG")
	}
	for i, word := range [...]string{"DETAIL", "ERROR", "STATEMENT", "LOCATION", "CONTEXT", "HINT", "QUERY", "WARNING", "NOTICE", "INFO", "DEBUG", "FATAL", "PANIC", "BACKTRACE"} {
		if len(b) >= len(word) && string(b[len(b)-len(word):]) == word {
			return min(levelDetail+level(i), levelOther), len(word)
		}
	}
	return noLevel, 0
}

// splitLine cuts a line at its level, so that the prefix can be anything.
func splitLine(line []byte) (prefix []byte, l level, message []byte) {
	head, colon := line[:min(len(line), maxPrefix)], 0
	if startsWithStamp(head) {
		colon = stampLen - 1
	}
	for colon+1 < len(head) {
		n := bytes.IndexByte(head[colon+1:], ':')
		if n < 0 {
			break
		}
		if colon += n + 1; !isUpper(line[colon-1]) || !hasPrefix(line[colon:], ": ") {
			continue
		}
		if l, n = levelAtEnd(line[:colon]); l == noLevel {
			continue
		}
		message = skipSpaces(line[colon+1:])
		if hasPrefix(message, "00000: ") { // log_error_verbosity = verbose
			message = message[len("00000: "):]
		}
		return line[:colon-n], l, message
	}
	return nil, noLevel, nil
}

// isPostgresText is strict, because many programs write "ERROR: ". Few put two spaces after it.
func isPostgresText(line []byte) bool {
	prefix, l, message := splitLine(line)
	if l == noLevel || line[0] == '\t' || bytes.Contains(prefix, []byte(`":`)) { // or within JSON
		return false
	}
	if event, _, _ := readMessage(message); l == levelLog && event != pgNothing && event != pgTorn {
		return true
	}
	rest := line[len(prefix):]
	return hasPrefix(rest, "LOG:  ") || hasPrefix(rest, "STATEMENT:  ") ||
		l != levelOther && hasPrefix(rest[bytes.IndexByte(rest, ':'):], ":  ") && findPID(prefix, 0) != 0
}

func indexStamp(b []byte) int {
	const year = len("2006")
	for i := 0; i+stampLen <= len(b); i++ {
		if b[i+year] != '-' {
			n := bytes.IndexByte(b[i+year:], '-')
			if n < 0 {
				break
			}
			i += n
		}
		if startsWithStamp(b[i:]) {
			return i
		}
	}
	return -1
}

// findTime reads %m, %n or %t wherever it is in a prefix. %s looks like %t, and is never later.
func findTime(c *clock, prefix []byte) (t collector.Time, wholeSeconds bool) {
	var latest []byte
	for rest := prefix; ; rest = rest[stampLen:] {
		start := indexStamp(rest)
		if start < 0 {
			break
		}
		rest = rest[start:]
		if len(rest) > stampLen+1 && rest[stampLen] == '.' && isDigit(rest[stampLen+1]) {
			if t, _, _ = c.parse(rest); t != 0 {
				return t, false
			}
		} else if latest == nil || bytes.Compare(rest[:stampLen], latest[:stampLen]) > 0 {
			latest = rest
		}
	}
	t, wholeSeconds, _ = c.parse(latest)
	const epochDigits = 10
	for i := 0; ; i++ {
		n := bytes.IndexByte(prefix[i:], '.')
		if n < 0 {
			return t, wholeSeconds
		}
		if i += n; i >= epochDigits && countDigits(prefix[i-epochDigits:]) == epochDigits && countDigits(prefix[i+1:]) == 3 {
			part, _ := fraction(prefix[i:])
			if seconds := decimal(prefix[i-epochDigits : i]); seconds < 1<<32 {
				c.written = collector.Time(seconds * 1e9)
				return c.written.Add(part), false
			}
		}
	}
}

// findPID reads %p in the ways that prefixes commonly give it, or else what stands in for it.
// It passes over a number that is known to be something else.
func findPID(prefix []byte, other uint32) uint32 {
	for rest := prefix; ; {
		open := bytes.IndexByte(rest, '[')
		if open < 0 {
			break
		}
		rest = rest[open+1:]
		// [%p], [%p-%l] and [%p:%l], but neither [%l-1] nor [%h].
		if n := countDigits(rest); n > 0 && n < len(rest) && (rest[n] == ']' || rest[n] == ':' || rest[n] == '-' && !hasPrefix(rest[n:], "-1]") && n != len("2006")) {
			if pid := uint32(decimal(rest[:n])); pid != other {
				return pid
			}
		}
	}
	for _, label := range [...]string{"pid=", `pid="`, "pid:", "proc="} {
		if _, rest, _ := bytes.Cut(prefix, []byte(label)); countDigits(rest) > 0 {
			return uint32(decimal(rest[:countDigits(rest)]))
		}
	}
	return unmarkedPID(prefix, other)
}

// unmarkedPID takes the pid in %c, the backend in %v, the port in %r or a number that stands alone,
// in that order, since such a number may be something else.
func unmarkedPID(prefix []byte, other uint32) uint32 {
	const maxPID, sessionStart, leastJoined = 1 << 22, len("6b38a1c8"), 100
	var backend, port, alone int
	for i := 0; i < len(prefix); i++ {
		if startsWithStamp(prefix[i:]) {
			_, digits := fraction(prefix[i+stampLen:])
			_, zone := zoneAt(prefix[i+stampLen+digits:])
			i += stampLen + digits + zone - 1
			continue
		}
		start, before := i, prefix[max(i-1, 0)]
		for i < len(prefix) && !endsField(prefix[i]) {
			i++
		}
		field := prefix[start:i]
		if len(field) > sessionStart && field[sessionStart] == '.' {
			if pid, err := strconv.ParseUint(string(field[sessionStart+1:]), 16, 32); err == nil {
				return uint32(pid)
			}
		}
		digits := countDigits(field)
		switch n := decimal(field[:digits]); {
		case n < 0 || n >= maxPID:
		case digits < len(field):
			if field[digits] == '/' && decimal(field[digits+1:]) >= 0 {
				backend = cmp.Or(backend, n+1)
			}
		case before == '(':
			port = cmp.Or(port, n)
		case uint32(n) == other:
		case !hasPrefix(prefix[i:], "-1]") && (before != '-' || n >= leastJoined): // neither [%l-1] nor web-1
			alone = cmp.Or(alone, n)
		}
	}
	return uint32(cmp.Or(backend, port, alone))
}

func endsField(c byte) bool {
	return c <= '-' || c >= ':' && c <= '>' || c == '[' || c == ']' || c == '|'
}
