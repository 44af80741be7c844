// Package normal learns what is ordinary for a rate: within seconds its level, and over days its level by the hour.
package normal

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
)

const (
	// Settled is how long a level must have lasted to become the normal, if it was not there from the start.
	Settled = time.Hour
	// Linger is how long a standing condition outlasts its last sign, so that one near its threshold does not come and go.
	Linger = time.Minute

	// A level follows a rise within calmMemory seconds, so that one of minutes is still a change. What is standing
	// already may grow faster, within standingMemory.
	calmMemory, standingMemory = 600, 60
	// A rate is level up to half as much again as its normal.
	levelShare = 0.5
	// A normal of a few seconds may have been taken in a trough, so it allows youngShare more. That fades within standingMemory.
	youngShare = 0.25
	// Chance does not take a count countSigmas standard deviations above its mean, nor a rate noiseSigmas beyond its usual jumps.
	countSigmas, noiseSigmas = 4, 3
	// A standing rate that wanders may go wanderSigmas from its mean, but never double. Its peaks are incidents, and so are not in that count.
	wanderSigmas = 5
)

// Level is the ordinary rate of something, learned second by second. The zero value knows nothing. Its owner keeps
// the seconds of an incident from it.
type Level struct {
	mean, seconds float64
	// noise is the variance from one second to the next. Unlike that around the mean, it does not grow with a trend.
	noise, last float64
	// wander is the variance that lasts from one second into the next, in shares of the mean. It is learned slowly, so that a ramp cannot excuse itself.
	wander float64
}

// Since returns a level that has been the given rate for so long.
func Since(rate float64, span time.Duration) Level {
	return Level{mean: rate, last: rate, seconds: max(span.Seconds(), 1)}
}

// Accept makes a rate the normal, as if it had been so for a span.
func (l *Level) Accept(rate float64, span time.Duration) {
	wander := l.wander
	*l = Since(rate, span)
	l.wander = wander
}

// Known reports whether a second has been learned.
func (l *Level) Known() bool { return l.seconds > 0 }

// Age returns the span that it rests on.
func (l *Level) Age() time.Duration { return time.Duration(l.seconds * float64(time.Second)) }

// Rate returns the mean.
func (l *Level) Rate() float64 { return l.mean }

// Learn takes in a second. standing says that the rate is that of a standing condition.
func (l *Level) Learn(rate float64, standing bool) {
	if !l.Known() {
		l.last = rate
	}
	if l.seconds = min(l.seconds+1, calmMemory); standing {
		l.seconds = min(l.seconds, standingMemory)
		l.wander += (l.offBy(rate)*l.offBy(l.last) - l.wander) / calmMemory
	}
	jump := rate - l.last
	l.mean += (rate - l.mean) / l.seconds
	l.noise += (jump*jump/2 - l.noise) / l.seconds
	l.last = rate
}

func (l *Level) offBy(rate float64) (share float64) {
	return min(max(rate/max(l.mean, 1)-1, -levelShare), levelShare)
}

// Margin returns how far above the mean the rate over a span may be and still be level.
func (l *Level) Margin(span time.Duration) float64 {
	share := max(levelShare, min(wanderSigmas*math.Sqrt(max(l.wander, 0)), 1))
	chance := l.mean/span.Seconds() + l.mean/max(l.seconds, 1) // the mean has its own
	return max(share*l.mean, noiseSigmas*math.Sqrt(l.noise), countSigmas*math.Sqrt(chance))
}

// WideMargin is like Margin, and allows for a normal that is young.
func (l *Level) WideMargin(span time.Duration) float64 {
	return max(l.Margin(span), l.mean*(levelShare+youngShare*(1-l.seconds/standingMemory)))
}

const (
	hoursInDay = 24
	// rememberedHours covers a week and a day, so that a weekend does not wipe out the working days.
	rememberedHours = 8 * hoursInDay
	// What stood for less than leastHabit in all may have been trouble that was under way at the start. It is no excuse for more.
	leastHabit = 5 * time.Minute
)

// Days remembers the level at which something was standing in each hour of the day. The zero value knows nothing.
type Days struct {
	hours [hoursInDay]struct {
		rate float32
		// hour counts from the start of Unix time.
		hour int32
	}
	// stood counts the noted seconds up to leastHabit, and last is the latest.
	stood time.Duration
	last  eventtime.Time
}

func hourOf(at eventtime.Time) int32 { return int32(at / eventtime.Time(time.Hour)) }

// Last returns the time of the latest note.
func (d *Days) Last() eventtime.Time { return d.last }

// Note records a second in which something kept to its standing level.
func (d *Days) Note(at eventtime.Time, rate float64) {
	d.stood, d.last = min(d.stood+time.Second, leastHabit), at
	hour := hourOf(at)
	h := &d.hours[hour%hoursInDay]
	if h.hour != hour || d.stood < leastHabit {
		h.hour, h.rate = hour, 0
	}
	h.rate = max(h.rate, float32(rate))
}

// Cover reports whether a rate is much as it has been at this time of day. For a rise on top of what is standing, it must be closer.
func (d *Days) Cover(at eventtime.Time, rate float64, onTop bool) bool {
	if onTop {
		return rate <= (1+levelShare/2)*d.highest(at)
	}
	return rate <= (1+levelShare)*d.highest(at)
}

// highest returns the highest level within an hour of this time of day, on the last day that had one.
func (d *Days) highest(at eventtime.Time) (rate float64) {
	if d.stood < leastHabit && at.Sub(d.last) > Linger {
		return 0
	}
	now := hourOf(at)
	for hour := now - 1; hour <= now+1; hour++ {
		if h := d.hours[(hour+hoursInDay)%hoursInDay]; now-h.hour <= rememberedHours {
			rate = max(rate, float64(h.rate))
		}
	}
	return rate
}
