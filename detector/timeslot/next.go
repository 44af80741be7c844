package timeslot

import (
	"slices"
	"strconv"
	"time"
)

// Next returns the key that takes the place of key when its slot turns, if it is in the current one.
func Next(key []byte, now time.Time, period time.Duration) ([]byte, bool) {
	slot, found := Find(key, now)
	if !found || now.Sub(slot.Start) >= period || slot.Start.After(now) && slot.Start.Equal(slot.Named) {
		return nil, false
	}
	named, text := slot.Named.Add(period), slices.Clone(key[slot.from:slot.to])
	if slot.scale != 0 {
		text = strconv.AppendInt(nil, named.UnixMilli()/slot.scale.Milliseconds(), 10)
	} else {
		digits := named.UTC().Format(calendarLayout)
		for i, c := range text {
			if isDigit(c) {
				text[i], digits = digits[0], digits[1:]
			}
		}
	}
	return slices.Concat(key[:slot.from], text, key[slot.to:]), true
}
