package querylog

import (
	"fmt"
	"time"

	"github.com/drover/drover/collector"
)

const (
	stampLen   = len("2006-01-02 15:04:05")
	maxZoneLen = len("+05:30:00")
)

// clock turns the times in a log into instants, and remembers what it had to assume.
type clock struct {
	zone, local *time.Location
	now         func() time.Time
	// remedy says which zone was assumed, if any.
	remedy string

	// The last second that was read, as most records share it with the one before.
	lastStamp  [stampLen]byte
	lastZone   []byte
	lastSecond collector.Time
	// written is when the last record that had a time was written, in whole seconds or finer.
	written collector.Time
}

func newClock(zone *time.Location) *clock {
	return &clock{zone: zone, local: time.Local, now: time.Now}
}

// parse reads a time such as "2027-01-02 07:05:50.122 KST" or "2027-01-02T07:05:50+09:00" at the
// start of b. The fraction and the zone are optional. n is its length, or zero if there is none.
func (c *clock) parse(b []byte) (t collector.Time, wholeSeconds bool, n int) {
	if !startsWithStamp(b) {
		return 0, false, 0
	}
	nanos, digits := fraction(b[stampLen:])
	zone, zoneLen := zoneAt(b[stampLen+digits:])
	if stamp := [stampLen]byte(b); stamp != c.lastStamp || string(zone) != string(c.lastZone) {
		second := c.civil(decimal(b[:4]), decimal(b[5:7]), decimal(b[8:10]), decimal(b[11:13]), decimal(b[14:16]), decimal(b[17:19]), zone)
		if second == 0 {
			return 0, false, 0
		}
		c.lastStamp, c.lastZone, c.lastSecond = stamp, append(c.lastZone[:0], zone...), second
	}
	c.written = c.lastSecond
	return c.lastSecond.Add(nanos), digits == 0, stampLen + digits + zoneLen
}

// civil converts a reading of the wall clock in a zone, which is an offset, an abbreviation or empty.
// It returns zero for a time that cannot be. It is too slow to call for every record.
func (c *clock) civil(year, month, day, hour, minute, second int, zone []byte) collector.Time {
	wall := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	if year < 1970 || year > 2200 || int(wall.Month()) != month || min(hour, minute, second) < 0 || hour > 23 || minute > 59 || second > 60 {
		return 0
	}
	return collector.TimeOf(wall.Add(-c.offset(wall, string(zone))))
}

// offset returns how far ahead of UTC a clock is that shows wall and names the given zone.
func (c *clock) offset(wall time.Time, name string) time.Duration {
	if offset, ok := numericOffset(name); ok {
		return offset
	}
	if c.zone != nil {
		if offset, ok := offsetNamed(c.zone, wall, name); ok {
			return offset
		}
	}
	usual, known, ambiguous := abbreviation(name)
	switch {
	case known && !ambiguous:
		return usual
	case c.zone != nil:
		return offsetIn(c.zone, wall)
	}
	offset, local := offsetNamed(c.local, wall, name)
	whose := "this machine's zone"
	if !local && known {
		offset, whose = usual, "its most common meaning"
	} else if !local {
		offset = offsetIn(c.local, wall)
	}
	if c.remedy == "" {
		fault := "The log's times name no zone"
		if name != "" {
			fault = "The log's zone " + name + " is ambiguous"
		}
		c.remedy = fmt.Sprintf("%s, so UTC%s (%s) was assumed. If the database is in another, give it with --query-log.timezone, such as Asia/Seoul.",
			fault, wall.In(time.FixedZone("", int(offset.Seconds()))).Format("-07:00"), whose)
	}
	return offset
}

func offsetIn(zone *time.Location, wall time.Time) time.Duration {
	return wall.Sub(time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, zone))
}

// offsetNamed looks a day to either side, because the abbreviation is what tells apart the two
// passes through the hour in which summer time ends.
func offsetNamed(zone *time.Location, wall time.Time, name string) (time.Duration, bool) {
	for _, days := range [...]int{-1, 1} {
		if abbr, seconds := wall.AddDate(0, 0, days).In(zone).Zone(); abbr == name {
			return time.Duration(seconds) * time.Second, true
		}
	}
	return 0, false
}

// numericOffset reads Z, +04, -0330 and +05:30.
func numericOffset(name string) (time.Duration, bool) {
	if len(name) < len("+04") || name[0] != '+' && name[0] != '-' {
		return 0, name == "Z"
	}
	minutes := 60 * decimal([]byte(name[1:3]))
	if len(name) >= len("+0430") {
		minutes += decimal([]byte(name[len(name)-2:]))
	}
	if name[0] == '-' {
		minutes = -minutes
	}
	return time.Duration(minutes) * time.Minute, true
}

// abbreviation knows the names that the tz database uses today. It gives all other zones a number.
func abbreviation(name string) (offset time.Duration, known, ambiguous bool) {
	hours, known := zoneHours[name]
	return time.Duration(hours * float64(time.Hour)), known, name == "CST" || name == "IST" || name == "PST"
}

var zoneHours = map[string]float64{
	"UTC": 0, "UCT": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MET": 1, "WAT": 1,
	"CEST": 2, "MEST": 2, "EET": 2, "CAT": 2, "SAST": 2, "EEST": 3, "EAT": 3, "MSK": 3, "IDT": 3,
	"PKT": 5, "IST": 5.5, "WIB": 7, "WITA": 8, "HKT": 8, "SGT": 8, "AWST": 8, "WIT": 9, "JST": 9, "KST": 9,
	"ACST": 9.5, "AEST": 10, "ChST": 10, "ACDT": 10.5, "AEDT": 11, "NZST": 12, "NZDT": 13,
	"BRST": -2, "NDT": -2.5, "BRT": -3, "ADT": -3, "NST": -3.5, "AST": -4, "EDT": -4, "EST": -5, "CDT": -5,
	"CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HDT": -9, "HST": -10, "SST": -11,
}

func startsWithStamp(b []byte) bool {
	return len(b) >= stampLen && b[4] == '-' && b[7] == '-' && (b[10] == ' ' || b[10] == 'T') && b[13] == ':' && b[16] == ':' && isDigit(b[0])
}

// zoneAt returns the zone that follows a time, and the length up to its end.
func zoneAt(b []byte) (zone []byte, n int) {
	if len(b) > 0 && b[0] == 'Z' {
		return b[:1], 1
	}
	start := 0
	if len(b) > 0 && b[0] == ' ' {
		start = 1
	}
	b = b[start:min(len(b), start+maxZoneLen)]
	if len(b) > 0 && (b[0] == '+' || b[0] == '-') {
		digits := countDigits(b[1:])
		// In "+04:10.0.0.1", the colon belongs to the prefix of RDS.
		if start == 0 && digits == 2 && len(b) > 3 && b[3] == ':' && countDigits(b[4:]) == 2 {
			return b[:6], 6
		}
		if digits == 2 || digits == 4 {
			return b[:1+digits], start + 1 + digits
		}
		return nil, 0
	}
	for n < len(b) && (isUpper(b[n]) || n == 1 && b[n] == 'h') {
		n++
	}
	if start == 0 || n < 3 || n > 5 || string(b[:n]) == "LOG" || b[n-1] != 'T' && n > 4 {
		return nil, 0
	}
	return b[:n], start + n
}

// fraction reads a point and the digits after it as a part of a second. n is its length.
func fraction(b []byte) (d time.Duration, n int) {
	if len(b) < 2 || b[0] != '.' || !isDigit(b[1]) {
		return 0, 0
	}
	unit := time.Second
	for n = 1; n < len(b) && isDigit(b[n]); n++ {
		unit /= 10
		d += time.Duration(b[n]-'0') * unit
	}
	return d, n
}

// decimal returns the value of 1 to 18 digits, and -1 for anything else.
func decimal(b []byte) int {
	if len(b) == 0 || len(b) > 18 {
		return -1
	}
	value := 0
	for _, c := range b {
		if !isDigit(c) {
			return -1
		}
		value = value*10 + int(c-'0')
	}
	return value
}

func countDigits(b []byte) int {
	n := 0
	for n < len(b) && isDigit(b[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isUpper(c byte) bool { return c-'A' < 26 }
