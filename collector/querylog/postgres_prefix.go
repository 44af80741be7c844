package querylog

import (
	"bytes"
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
	if l == noLevel || line[0] == '\t' {
		return false
	}
	if event, _, _ := readMessage(message); l == levelLog && event != pgNothing && event != pgTorn {
		return true
	}
	rest := line[len(prefix):]
	return hasPrefix(rest, "LOG:  ") || hasPrefix(rest, "STATEMENT:  ") ||
		l != levelOther && hasPrefix(rest[bytes.IndexByte(rest, ':'):], ":  ") && findPID(prefix) != 0
}

func indexStamp(b []byte) int {
	for i := 0; i+stampLen <= len(b); i++ {
		if b[i+4] == '-' && startsWithStamp(b[i:]) {
			return i
		}
	}
	return -1
}

// findTime reads %m, %t or %n wherever it is in a prefix.
func findTime(c *clock, prefix []byte) (t collector.Time, wholeSeconds bool) {
	if start := indexStamp(prefix); start >= 0 {
		if t, wholeSeconds, _ = c.parse(prefix[start:]); !wholeSeconds && t != 0 {
			return t, false
		}
		prefix = prefix[start+stampLen:]
	}
	const epochDigits = 10
	for i := 0; ; i++ {
		n := bytes.IndexByte(prefix[i:], '.')
		if n < 0 {
			return t, wholeSeconds
		}
		if i += n; i >= epochDigits && countDigits(prefix[i-epochDigits:]) == epochDigits && countDigits(prefix[i+1:]) == 3 {
			part, _ := fraction(prefix[i:])
			if seconds := decimal(prefix[i-epochDigits : i]); seconds < 1<<32 {
				return collector.Time(seconds * 1e9).Add(part), false
			}
		}
	}
}

// findPID reads %p, or the pid in %c, in the ways that prefixes commonly give them.
func findPID(prefix []byte) uint32 {
	for rest := prefix; ; {
		open := bytes.IndexByte(rest, '[')
		if open < 0 {
			break
		}
		rest = rest[open+1:]
		// [%p], [%p-%l] and [%p:%l], but neither [%l-1] nor [%h].
		if n := countDigits(rest); n > 0 && n < len(rest) && (rest[n] == ']' || rest[n] == ':' || rest[n] == '-' && !hasPrefix(rest[n:], "-1]") && n != len("2006")) {
			return uint32(decimal(rest[:n]))
		}
	}
	for _, label := range [...]string{"pid=", "pid:", "postgres.", "proc="} {
		if _, rest, _ := bytes.Cut(prefix, []byte(label)); countDigits(rest) > 0 {
			return uint32(decimal(rest[:countDigits(rest)]))
		}
	}
	if start := indexStamp(prefix); start >= 0 {
		_, digits := fraction(prefix[start+stampLen:])
		_, zone := zoneAt(prefix[start+stampLen+digits:])
		if pid := barePID(prefix[:start]); pid != 0 {
			return pid
		}
		prefix = prefix[start+stampLen+digits+zone:]
	}
	return barePID(prefix)
}

// barePID takes the first session id or number that stands alone.
func barePID(prefix []byte) uint32 {
	for field := range bytes.FieldsFuncSeq(prefix, func(r rune) bool { return r <= '-' || r >= ':' && r <= '>' || r == '[' || r == ']' || r == '|' }) {
		if started, pid, _ := bytes.Cut(field, []byte(".")); len(started) == len("6b38a1c8") {
			if number, err := strconv.ParseUint(string(pid), 16, 32); err == nil {
				return uint32(number)
			}
		}
		if number := decimal(field); number > 0 {
			return uint32(number)
		}
	}
	return 0
}
