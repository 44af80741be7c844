package incident

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/report"
)

const (
	// Incidents that begin within sameTime are no repeats of each other.
	sameTime = 500 * time.Millisecond
	// A key is reloaded only when it is next read, so a gap may be off by a fiftieth and still be the TTL. A timer drifts more: a tenth off
	// is still the gap before.
	ttlSlackShare, gapSlackShare = 50, 10
)

// sameSubject reports whether two incidents, or an incident and a forecast, concern the same thing.
// A time-slot key has a new name each time, so there the pattern has to do.
func sameSubject(i *report.Incident, kind report.Kind, cause report.Cause, db uint32, key, pattern string) bool {
	if i.Kind != kind || i.Standing || i.DB != db || i.Pattern != pattern && kind != report.Avalanche {
		return false
	}
	if cause == report.CauseSlotRollover && i.Cause == cause {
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

// lastLike returns the last incident like one that opens, or nil.
func (l *Log) lastLike(in *report.Incident) *report.Incident {
	for i := len(l.ended) - 1; i >= 0 && (in.Cause == report.CauseSlotRollover || l.endedKeys[in.Key]); i-- {
		before := &l.ended[i]
		if sameSubject(before, in.Kind, in.Cause, in.DB, in.Key, in.Pattern) && (in.Pattern != "" || in.Query == before.Query) &&
			in.Start.Sub(before.Start) >= sameTime {
			return before
		}
	}
	if before := l.recalledLike(in); before != nil && in.Start.Sub(before.Start) >= sameTime {
		return before
	}
	return nil
}

// linkRepeat connects an incident to the last one like it.
func (l *Log) linkRepeat(in *Incident) {
	before := l.lastLike(&in.Incident)
	if before == nil {
		return
	}
	gap := in.Start.Sub(before.Start).Seconds()
	repeat := report.Repeat{Count: max(before.Repeat.Count, 1) + 1, PreviousID: before.ID}
	// The TTL starts again with the last fill, not with the first miss, so slow loads add to the period.
	slack := max(sameTime.Seconds(), in.TTLSeconds/ttlSlackShare)
	withTTL := in.Cause == report.CauseExpiry && in.TTLSeconds > 0 && math.Abs(gap-in.TTLSeconds) <= slack+before.End.Sub(before.Start).Seconds()
	switch {
	case in.Cause == report.CauseSlotRollover && in.SlotSeconds > 0:
		repeat.EverySeconds, repeat.Because = in.SlotSeconds, report.RepeatsWithSlot
	case withTTL && math.Abs(gap-in.TTLSeconds) <= max(slack, in.TTLSeconds/gapSlackShare):
		repeat.EverySeconds, repeat.Because = in.TTLSeconds, report.RepeatsWithTTL
	case math.Abs(gap-before.Repeat.GapSeconds) <= gap/gapSlackShare:
		repeat.EverySeconds = (gap + before.Repeat.GapSeconds) / 2
	case withTTL:
		repeat.EverySeconds = gap
	}
	repeat.GapSeconds = gap
	in.Repeat = repeat
}

// linkForecasts gives the latest incident of each subject the time when it is due again.
func linkForecasts(incidents []report.Incident, forecasts []report.Forecast, now time.Time) []report.Forecast {
	forecasts = slices.DeleteFunc(forecasts, func(f report.Forecast) bool {
		for i := len(incidents) - 1; i >= 0; i-- {
			in := &incidents[i]
			if !sameSubject(in, f.Kind, f.Cause, f.DB, f.Key, f.Pattern) {
				continue
			}
			// A TTL says nothing of when the key will next be deleted or evicted.
			if in.NextDueAt.IsZero() && in.Cause != report.CauseInvalidation && in.Cause != report.CauseEviction && !in.ExpiresInValue() {
				in.NextDueAt = f.DueAt
			}
			return in.ExpiresInValue() // it is written again long before its TTL ends
		}
		return false
	})
	// What has kept a steady period with no deadline in sight is due after one more.
	for i := range incidents {
		in := &incidents[i]
		due := in.Start.Add(time.Duration(in.Repeat.EverySeconds * float64(time.Second)))
		regular := in.Kind == report.Stampede && in.Repeat.Count > 2 && in.Repeat.EverySeconds > 0 && in.Repeat.Because == "" && in.Key != ""
		if !regular || !in.NextDueAt.IsZero() || !due.After(now) || in.Cause != report.CauseExpiry {
			continue
		}
		in.NextDueAt = due
		forecasts = append(forecasts, report.Forecast{
			Kind: in.Kind, Cause: in.Cause, Node: in.Node, DB: in.DB, Key: in.Key, Pattern: in.Pattern, DueAt: due,
			ExpectedLoads: in.OriginLoads, ReadRate: in.ReadRate, LoadSeconds: in.LoadSeconds,
		})
	}
	slices.SortStableFunc(forecasts, report.ByDueTime)
	return forecasts
}
