// Package judge is what a package for one kind of incident must offer.
package judge

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Judge finds incidents of one kind. It reads the model, may listen to its signals, and tells it of a verdict through
// its methods, such as ConfirmRun. It keeps its own state, and knows of no other judge.
// The reviews of a tick come in the order below.
type Judge interface {
	// ReviewPattern is called at each tick for a pattern that has had traffic, or that was called busy the last time.
	// A judge with an open incident must call its pattern busy, or it could not end the incident in a silence.
	ReviewPattern(p *model.Pattern, at eventtime.Time) (busy bool)
	// Review is called at each tick.
	Review(at eventtime.Time)
	// ReviewKey is called each second for each tracked key that is no field of a hash. One that is called busy stays tracked.
	ReviewKey(t *model.TrackedKey, at eventtime.Time) (busy bool)
	// Busy reports whether Review has work to do though there is no traffic.
	Busy() bool
	// Forecast appends the incidents that are due.
	Forecast(all []report.Forecast) []report.Forecast
	// ForgetTimes drops what was measured against a clock that has been restarted. Every incident has been ended before.
	ForgetTimes()
}

// Base has what every judge needs, and does nothing. A judge embeds it, and adds the methods that it has a use for.
// While the model's Ending is true, a judge must settle what it can and end its incidents.
type Base struct {
	Model     *model.Model
	Incidents *incident.Log
}

// ReviewPattern does nothing.
func (Base) ReviewPattern(*model.Pattern, eventtime.Time) bool { return false }

// Review does nothing.
func (Base) Review(eventtime.Time) {}

// ReviewKey does nothing.
func (Base) ReviewKey(*model.TrackedKey, eventtime.Time) bool { return false }

// Busy is false.
func (Base) Busy() bool { return false }

// Forecast adds none.
func (Base) Forecast(all []report.Forecast) []report.Forecast { return all }

// ForgetTimes does nothing.
func (Base) ForgetTimes() {}

// Needs is the evidence without which a kind of incident may pass unseen. The blind spots are worked out from it.
type Needs uint16

// The kinds of evidence.
const (
	Hits        Needs = 1 << iota // the reads that find their key
	Fills                         // every fill, or else every miss
	EveryMiss                     // all the misses of one key, and no sample of them
	Outcomes                      // which reads miss, and surely whether a fill follows
	Evictions                     // the keys that the server removes for room
	Flushes                       // FLUSHDB and FLUSHALL
	Patterns                      // a pattern of their own for the keys
	AllReaders                    // the reads that replicas serve
	CacheItself                   // anything from Redis, as a database's log cannot show the kind
	RowCounts                     // with only a database's log, how many rows each statement found
	Connections                   // with only a database's log, which connection ran each statement
)

// Kind describes a kind of incident to the detector.
type Kind struct {
	Name  report.Kind
	Needs Needs
}

// MaxWaveForecast is how far ahead a wave is forecast. Other kinds rest on the rate of one key, and are forecast only when they are near.
const MaxWaveForecast = 24 * time.Hour

// nearMiss is the share of its threshold from which an incident is forecast, as one just short of that may well pass it.
const nearMiss = 0.8

// MayReach reports whether so many expected loads may well reach a threshold.
func MayReach(loads float64, threshold int) bool { return loads >= nearMiss*float64(threshold) }
