package detector

import (
	"math"
	"time"
)

// sameSubject reports whether two incidents, or an incident and a forecast, concern the same thing.
// A time-slot key has a new name each time, so there the pattern has to do.
func (i *Incident) sameSubject(kind Kind, cause Cause, db uint32, key, pattern string) bool {
	if i.Kind != kind || i.DB != db || i.Pattern != pattern && kind != Avalanche {
		return false
	}
	if cause == CauseSlotRollover && i.Cause == cause {
		return sameButForOneNumber(i.Key, key)
	}
	return i.Key == key
}

// sameButForOneNumber reports whether a and b differ at most in one stretch of a number or a time.
func sameButForOneNumber(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	first, last := 0, len(a)
	for first < last && a[first] == b[first] {
		first++
	}
	for first < last && a[last-1] == b[last-1] {
		last--
	}
	return last-first <= len("9T23:59")
}

// linkRepeat connects an incident to the last one like it.
func (d *Detector) linkRepeat(in *incident) {
	l := &d.incidents
	if in.Cause != CauseSlotRollover && !l.endedKeys[in.Key] {
		return
	}
	for i := len(l.ended) - 1; i >= 0; i-- {
		before := &l.ended[i]
		if !before.sameSubject(in.Kind, in.Cause, in.DB, in.Key, in.Pattern) || in.Pattern == "" && in.Query != before.Query ||
			in.Start.Sub(before.Start) < time.Second/2 {
			continue
		}
		gap := in.Start.Sub(before.Start).Seconds()
		repeat := Repeat{Count: max(before.Repeat.Count, 1) + 1, PreviousID: before.ID}
		// The TTL starts again with the last fill, not with the first miss.
		slack := before.End.Sub(before.Start).Seconds() + max(0.5, in.TTLSeconds/50)
		switch {
		case in.Cause == CauseSlotRollover && in.SlotSeconds > 0:
			repeat.EverySeconds, repeat.Because = in.SlotSeconds, RepeatsWithSlot
		case in.Cause == CauseExpiry && in.TTLSeconds > 0 && math.Abs(gap-in.TTLSeconds) <= slack:
			repeat.EverySeconds, repeat.Because = in.TTLSeconds, RepeatsWithTTL
		case math.Abs(gap-before.Repeat.GapSeconds) <= gap/10:
			repeat.EverySeconds = (gap + before.Repeat.GapSeconds) / 2
		}
		repeat.GapSeconds = gap
		in.Repeat = repeat
		return
	}
}

// linkForecasts gives the latest incident of each subject the time when it is due again.
func linkForecasts(incidents []Incident, forecasts []Forecast) {
	for _, f := range forecasts {
		for i := len(incidents) - 1; i >= 0; i-- {
			if in := &incidents[i]; in.sameSubject(f.Kind, f.Cause, f.DB, f.Key, f.Pattern) {
				// A TTL says nothing of when the key will next be deleted or evicted.
				if in.NextDueAt.IsZero() && in.Cause != CauseInvalidation && in.Cause != CauseEviction {
					in.NextDueAt = f.DueAt
				}
				break
			}
		}
	}
}
