package querylog

import (
	"bytes"
	"strings"
	"time"

	"github.com/drover/drover/collector"
)

const (
	syslogStampLen = len("Jan  2 15:04:05")
	// journalTab is how journalctl shows a tab.
	journalTab = "        "
)

// stampReader reads the times that wrappers give.
type stampReader struct {
	lastStamp [syslogStampLen]byte
	lastTime  collector.Time
}

// unescapeSyslog puts back the tabs and line ends that rsyslog writes in octal, using buffer if it must.
func unescapeSyslog(buffer *[]byte, body []byte) []byte {
	out := (*buffer)[:0]
	for {
		before, after, found := bytes.Cut(body, []byte("#01"))
		if !found && len(out) == 0 {
			return body
		}
		out = append(out, before...)
		switch {
		case !found:
			*buffer = out
			return out
		case hasPrefix(after, "2#011"):
			out, body = append(out, '\n'), after[len("2#011"):]
		case len(after) > 0 && (after[0] == '1' || after[0] == '5' && (len(after) == 1 || after[1] == '#')):
			out, body = append(out, 8+after[0]-'0'), after[1:]
		default:
			out, body = append(out, "#01"...), after
		}
	}
}

// refine returns the wrapper's time if the server's own, in whole seconds, is missing or less exact.
func (s *stampReader) refine(c *clock, stamp []byte, own collector.Time) (t collector.Time, wholeSeconds bool) {
	if startsWithStamp(stamp) {
		// A log service may have copied the server's time, and added ".000".
		if part, digits := fraction(stamp[stampLen:]); own == 0 || part != 0 && len(stamp) > stampLen+digits {
			if t, wholeSeconds, _ = c.parse(stamp); own == 0 || t >= own && t.Sub(own) < time.Second {
				return t, wholeSeconds
			}
		}
	}
	if own != 0 || len(stamp) < syslogStampLen {
		return own, own != 0
	}
	if short := [syslogStampLen]byte(stamp); short != s.lastStamp {
		s.lastStamp, s.lastTime = short, yearlessTime(c, stamp)
	}
	part, digits := fraction(stamp[syslogStampLen:])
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
