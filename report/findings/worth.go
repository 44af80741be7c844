package findings

import (
	"time"

	"github.com/drover/drover/report"
)

// What ranks as high as one second of the database's time a minute. docs/savings.md lists these and the bars.
const (
	untimedLoadsPerSecond = 200
	// A load also costs a round trip and a connection, however quick its query.
	quickLoadsPerSecond = 1000
	bytesPerSecond      = 100e6
	bandwidthPerSecond  = 2e6
	// Growth ranks as what it adds in a day.
	growthHours = 24
)

// The bars that a saving must reach.
const (
	leastSeconds = 3
	// A pattern's loads must fall by leastOwnShare. Unless that saves heavySeconds, it must also show in the pattern's hit
	// ratio and in the cache's cost: a longer TTL always saves a share, however well the cache does.
	leastOwnShare, leastOfReads, leastOfCache = 0.15, 0.02, 0.02
	heavySeconds                              = 10
	// Older data is a price that a pattern which nearly always hits should not pay, however busy it is. So a longer TTL must raise
	// the hit ratio by ttlOfReads, or take more off the mean read than a round trip to Redis.
	ttlOfReads, roundTripSeconds = 0.04, 100e-6

	leastBytes, leastOfMemory = 32e6, 0.1
	leastBandwidth            = 5e6
	// Less will do where a pattern wastes most of a small cache: the waste grows with it.
	leastWaste, mostOfMemory = 8e6, 0.5

	// A rate a minute is told from no less than shortestWatch, and leastLoads.
	leastLoads    = 20
	shortestWatch = 15 * time.Second
)

// weight puts all savings on one scale, in seconds of the database's time a minute.
func weight(s report.Saving) float64 {
	seconds := max(s.OriginSecondsPerMinute, s.LoadsPerMinute/quickLoadsPerSecond)
	if s.OriginSecondsPerMinute == 0 {
		seconds = s.LoadsPerMinute / untimedLoadsPerSecond
	}
	return seconds + (float64(s.Bytes)+s.GrowthPerHour*growthHours)/bytesPerSecond + s.BytesPerSecond/bandwidthPerSecond
}

// worth says whether a saving is worth a person's time.
type worth struct {
	// bar scales all the bars.
	bar float64
	// allLoads is the weight of the cache's loads, and allBytes its memory as far as that is known.
	allLoads, allBytes float64
	// minutes is the time that the counts cover.
	minutes float64
}

func (w worth) reaches(figure, least float64) bool { return figure > 0 && figure >= w.bar*least }

// worthLoads judges a saving out of some loads and reads a minute.
func (w worth) worthLoads(s report.Saving, loads, reads float64) bool {
	noticed := w.reaches(s.LoadsPerMinute, leastOfReads*reads) && w.reaches(weight(s), max(leastSeconds, leastOfCache*w.allLoads))
	return w.reaches(s.LoadsPerMinute, max(leastOwnShare*loads, leastLoads/w.minutes)) && (noticed || w.reaches(s.OriginSecondsPerMinute, heavySeconds))
}

// worthOlderData judges the saving of a longer TTL. Beyond the first step, only the hit ratio can justify it.
func (w worth) worthOlderData(s report.Saving, p *pattern, step int) bool {
	return w.worthLoads(s, p.loads, p.reads) && (w.reaches(s.LoadsPerMinute, ttlOfReads*p.reads) ||
		step == 0 && w.reaches(s.OriginSecondsPerMinute, max(heavySeconds, roundTripSeconds*p.reads)))
}

func (w worth) worthBytes(bytes float64) bool {
	return w.reaches(bytes, max(leastBytes, leastOfMemory*w.allBytes))
}

// worthWaste judges the memory of a pattern's values that bring no hits.
func (w worth) worthWaste(bytes float64) bool {
	return w.worthBytes(bytes) || w.reaches(bytes, max(leastWaste, mostOfMemory*w.allBytes))
}
