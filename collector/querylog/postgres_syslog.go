package querylog

import (
	"bytes"
	"strings"
	"time"

	"github.com/drover/drover/collector"
)

const (
	syslogStampLen = len("Jan  2 15:04:05")
	maxHeader      = 256
)

// syslogHeader is what syslog, the journal or a log service puts before a line.
type syslogHeader struct {
	stamp []byte
	pid   uint32
	// piece is m in [n-m], -1 for [n], whose meaning depends on the server's settings, or zero.
	piece int
	body  []byte
}

func readSyslogHeader(line []byte) (h syslogHeader, ok bool) {
	// On the wire, "<134>1 " comes first, and perhaps a length before that.
	if n := countDigits(line); hasPrefix(line[n:], " <") {
		line = line[n+1:]
	}
	if hasPrefix(line, "<") {
		if line, ok = cutPrefix(line[1+countDigits(line[1:]):], ">"); !ok {
			return h, false
		}
		line, _ = cutPrefix(line, "1 ")
	}
	short := len(line) > syslogStampLen && line[3] == ' ' && line[6] == ' ' && line[9] == ':' && line[12] == ':' && isUpper(line[0])
	if !short && (!startsWithStamp(line) || line[10] != 'T') {
		return h, false
	}
	space := bytes.IndexByte(line[syslogStampLen:], ' ')
	if space < 0 {
		return h, false
	}
	h.stamp, h.body = line[:syslogStampLen+space], line[syslogStampLen+space+1:]
	if startsWithStamp(h.body) || hasPrefix(h.body, "\t") {
		return h, true // a container runtime or a log service has added only the time
	}
	head := h.body[:min(len(h.body), maxHeader)]
	end, separator := bytes.Index(head, []byte(": ")), len(": ")
	if dash := bytes.Index(head[:max(end, 0)], []byte(" - ")); dash >= 0 {
		end, separator = dash, len(" - ")
	} else if end < 0 {
		end, separator = bytes.Index(head, []byte(" - ")), len(" - ")
	}
	if l, _ := levelAtEnd(head[:max(end, 0)]); end < 0 || l != noLevel {
		return h, true
	}
	h.pid, h.body = findPID(head[:end]), h.body[end+separator:]
	h.body, _ = cutPrefix(h.body, "- ")
	h.readPiece()
	return h, true
}

func (h *syslogHeader) readPiece() {
	rest, ok := cutPrefix(h.body, "[")
	if ok && len(rest) > 0 && isUpper(rest[0]) { // Heroku names the database first
		rest, ok = cutPrefix(rest[max(bytes.IndexByte(rest, ']'), 0):], "] [")
	}
	n, piece := countDigits(rest), -1
	if !ok || n == 0 {
		return
	}
	if rest, ok = cutPrefix(rest[n:], "-"); ok {
		n = countDigits(rest)
		piece, rest = decimal(rest[:n]), rest[n:]
	}
	if rest, ok = cutPrefix(rest, "]"); ok {
		h.piece = piece
		h.body, _ = cutPrefix(rest, " ")
	}
}

type syslogReader struct {
	unescaped []byte
	lastStamp [syslogStampLen]byte
	lastTime  collector.Time
}

// unescape puts back the tabs and line ends that rsyslog writes in octal. The result is valid
// until the next call.
func (s *syslogReader) unescape(body []byte) []byte {
	out := s.unescaped[:0]
	for {
		before, after, found := bytes.Cut(body, []byte("#01"))
		if !found && len(out) == 0 {
			return body
		}
		out = append(out, before...)
		switch {
		case !found:
			s.unescaped = out
			return out
		case hasPrefix(after, "2#011"):
			out, body = append(out, '\n'), after[len("2#011"):]
		case len(after) > 0 && (after[0] == '1' || after[0] == '2' || after[0] == '5'):
			out, body = append(out, 8+after[0]-'0'), after[1:]
		default:
			out, body = append(out, "#01"...), after
		}
	}
}

// refine returns the header's time if the server's own, in whole seconds, is missing or less exact.
func (s *syslogReader) refine(c *clock, h *syslogHeader, own collector.Time) (t collector.Time, wholeSeconds bool) {
	if isDigit(h.stamp[0]) {
		// A log service may have copied the server's time, and added ".000".
		if part, _ := fraction(h.stamp[min(stampLen, len(h.stamp)):]); own == 0 || part != 0 {
			if t, wholeSeconds, _ = c.parse(h.stamp); own == 0 || t >= own && t.Sub(own) < time.Second {
				return t, wholeSeconds
			}
		}
	}
	if own != 0 {
		return own, true
	}
	if stamp := [syslogStampLen]byte(h.stamp); stamp != s.lastStamp {
		s.lastStamp, s.lastTime = stamp, yearlessTime(c, h.stamp)
	}
	part, digits := fraction(h.stamp[syslogStampLen:])
	if s.lastTime == 0 {
		return 0, false
	}
	return s.lastTime.Add(part), digits == 0
}

// yearlessTime takes the last year in which the date is past, give or take a wrong zone.
func yearlessTime(c *clock, stamp []byte) collector.Time {
	const leapCycle, slack = 4, 26 * time.Hour
	month := strings.Index("JanFebMarAprMayJunJulAugSepOctNovDec", string(stamp[:3]))
	latest := c.now().Add(slack)
	for year := latest.Year(); month >= 0 && year >= latest.Year()-leapCycle; year-- {
		t := c.civil(year, month/3+1, decimal(skipSpaces(stamp[4:6])), decimal(stamp[7:9]), decimal(stamp[10:12]), decimal(stamp[13:15]), nil)
		if t != 0 && t <= collector.TimeOf(latest) {
			return t
		}
	}
	return 0
}
