package normal

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
)

// LevelMemory is a Level as it is stored.
type LevelMemory struct {
	Mean    float64 `json:"mean"`
	Seconds float64 `json:"seconds"`
	Noise   float64 `json:"noise"`
	Wander  float64 `json:"wander"`
}

// Memory returns what there is to store.
func (l *Level) Memory() LevelMemory { return LevelMemory{l.mean, l.seconds, l.noise, l.wander} }

// Level returns the level that was stored.
func (m LevelMemory) Level() Level {
	return Level{mean: m.Mean, seconds: m.Seconds, noise: m.Noise, last: m.Mean, wander: m.Wander}
}

// DaysMemory is Days as it is stored.
type DaysMemory struct {
	Rates [hoursInDay]float32 `json:"rates"`
	Hours [hoursInDay]int32   `json:"hours"`
	Stood time.Duration       `json:"stood"`
	Last  eventtime.Time      `json:"last"`
}

// Memory returns what there is to store.
func (d *Days) Memory() DaysMemory {
	m := DaysMemory{Stood: d.stood, Last: d.last}
	for i, h := range d.hours {
		m.Rates[i], m.Hours[i] = h.rate, h.hour
	}
	return m
}

// Days returns those that were stored.
func (m *DaysMemory) Days() Days {
	d := Days{stood: m.Stood, last: m.Last}
	for i := range d.hours {
		d.hours[i].rate, d.hours[i].hour = m.Rates[i], m.Hours[i]
	}
	return d
}
