// Package timeslot recognises the part of a key that is cut from the clock, such as the minute in
// price:42:202605071230. All keys with such a part miss together when the slot turns.
package timeslot

import (
	"bytes"
	"strings"
	"time"
)

// Skew is how far an application's clock may be ahead of the server's.
const Skew = 2 * time.Second

const calendarLayout = "20060102150405"

const day = 24 * time.Hour

// usualPeriods are the lengths that times are commonly rounded down to.
var usualPeriods = [...]time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 20 * time.Second,
	30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// rarePeriods are tried when none of the usual ones fits.
var rarePeriods = [...]time.Duration{45 * time.Second, 90 * time.Second, 3 * time.Minute, 4 * time.Hour, 8 * time.Hour}

// Slot is a span of time that a key names.
type Slot struct {
	Start time.Time `json:"start"`
	// Unit is the shortest period that the key's spelling allows.
	Unit time.Duration `json:"unit"`
	// Exact is true when the period is Unit itself, as with a time divided by a number.
	Exact bool `json:"exact"`
	// Named is the time as the key spells it. It differs from Start by the application's zone.
	Named time.Time `json:"named"`

	// from and to say where in the key it stands. scale is what its number counts, or 0 for a date.
	from, to int
	scale    time.Duration
}

// Place returns where in the key the slot begins and ends.
func (s Slot) Place() (from, to int) { return s.from, s.to }

// Period returns the shortest period under which the slot is still the current one.
func (s Slot) Period(now time.Time) (time.Duration, bool) {
	age := now.Sub(s.Start)
	if s.Exact {
		return s.Unit, age < s.Unit
	}
	for _, periods := range [...][]time.Duration{usualPeriods[:], rarePeriods[:]} {
		for _, period := range periods {
			if period >= s.Unit && age < period && s.Named.Unix()%int64(period.Seconds()) == 0 {
				return period, true
			}
		}
	}
	return 0, false
}

// Find returns the slot in key that holds the time now, if there is one.
func Find(key []byte, now time.Time) (Slot, bool) {
	for start := 0; start < len(key); start++ {
		if !isDigit(key[start]) {
			continue
		}
		end, number := start, int64(0)
		for ; end < len(key) && isDigit(key[end]); end++ {
			number = number*10 + int64(key[end]-'0')
		}
		if slot, ok := calendar(key[start:], now); ok {
			slot.from, slot.to = start, start+slot.to
			return slot, true
		}
		if end-start <= len("1778155200000") && !hasFraction(key, start, end) {
			if slot, ok := epoch(number, now); ok {
				slot.from, slot.to = start, end
				return slot, true
			}
		}
		start = end
	}
	return Slot{}, false
}

// hasFraction reports whether a number is part of an exact time, which no slot is: 1778155200.482119, or PHP's
// 0.48211900 1778155200.
func hasFraction(key []byte, start, end int) bool {
	const php = len("0.48211900 ")
	if start >= php && key[start-1] == ' ' && key[start-php] == '0' && key[start-php+1] == '.' {
		return true
	}
	const micro = len(".482119")
	fraction := key[end:min(end+micro, len(key))]
	return len(fraction) == micro && fraction[0] == '.' && len(bytes.TrimLeft(fraction[1:], "0123456789")) == 0 && string(fraction) != ".000000"
}

func isDigit(c byte) bool { return c-'0' < 10 }

// epoch reads Unix seconds or milliseconds that were rounded down, or divided by a period.
func epoch(number int64, now time.Time) (Slot, bool) {
	const fewestPeriods = 2000 // of a week
	latest, scale := now.Add(Skew).Unix(), time.Second
	if number > 100*latest && number%1000 == 0 {
		number, scale = number/1000, time.Millisecond
	}
	if number < fewestPeriods || number > latest {
		return Slot{}, false
	}
	if number > latest/2 {
		start := time.Unix(number, 0)
		slot := Slot{Start: start, Named: start, Unit: time.Second, scale: scale}
		if _, usual := slot.Period(now); usual {
			return slot, true
		}
		return slot, now.Sub(start) < Skew // an unusual period shows only as it turns
	}
	// The smaller the number, the more periods fit it by chance, so the rounder the period must be.
	period := latest / number
	switch {
	case number < 100_000:
		period -= period % 3600
	case number < 1_000_000:
		period -= period % 60
	}
	start := time.Unix(number*period, 0)
	slot := Slot{Start: start, Named: start, Unit: time.Duration(period) * time.Second, Exact: true}
	slot.scale = slot.Unit
	return slot, now.Sub(start) < slot.Unit
}

// calendar reads a date, with or without a time and separators, in any zone.
func calendar(text []byte, now time.Time) (slot Slot, found bool) {
	const layout = calendarLayout
	if len(text) < 8 || text[0] != '2' || text[1] != '0' {
		return Slot{}, false
	}
	digits := make([]byte, 0, len(layout))
	for i, c := range text {
		if !isDigit(c) {
			if !isDigit(text[i-1]) || strings.IndexByte("-:T_/. ", c) < 0 {
				break
			}
			continue
		}
		if len(digits) == len(layout) {
			break
		}
		digits = append(digits, c)
		n := len(digits)
		if n < 8 || n%2 != 0 || i+1 < len(text) && isDigit(text[i+1]) {
			continue
		}
		named, err := time.Parse(layout[:n], string(digits))
		if err != nil {
			break
		}
		// What follows a date may be an id, so a longer reading wins only if it fits the clock.
		if longer, ok := inSomeZone(named, [...]time.Duration{day, time.Hour, time.Minute, time.Second}[n/2-4], now); ok {
			slot, found = longer, true
			slot.to = i + 1
		}
	}
	return slot, found
}

// inSomeZone finds the zone in which the named slot is current. One that has only just begun is the
// best fit; failing that, UTC, then whole hours, then half hours.
func inSomeZone(named time.Time, unit time.Duration, now time.Time) (Slot, bool) {
	const west, east, quarter = -12 * time.Hour, 14 * time.Hour, 15 * time.Minute
	ahead := named.Sub(now)
	for i, zone := range [...]time.Duration{
		ahead.Round(quarter), 0, roundUp(ahead-Skew, time.Hour), roundUp(ahead-Skew, 30*time.Minute),
	} {
		slot := Slot{Start: named.Add(-zone), Named: named, Unit: unit}
		age := now.Sub(slot.Start)
		if zone < west || zone > east || age < -Skew || i == 0 && age > Skew {
			continue
		}
		if period, ok := slot.Period(now); ok && period <= max(unit, time.Hour) && (unit < day || zone == 0 || age <= Skew) {
			return slot, true
		}
	}
	return Slot{}, false
}

func roundUp(d, unit time.Duration) time.Duration {
	rounded := d.Truncate(unit)
	if rounded < d {
		rounded += unit
	}
	return rounded
}
