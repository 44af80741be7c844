package incident

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/report"
)

const (
	// criticalSpan is the span within which loads add up to a critical incident.
	criticalSpan = 10 * time.Second
	// Loads that took the database less than cheapSeconds in that span are not critical, however many they are.
	cheapSeconds = 1
	// A counter cannot take a critical incident back, so a log gets logWait to show that its loads are cheap.
	logWait = 3 * time.Second
)

// cost is what an incident's severity is worked out from.
type cost struct {
	// worst is the most loads within criticalSpan.
	worst uint64
	// manyAt is when that reached the threshold.
	manyAt eventtime.Time
}

// secondsEach returns the origin's time for one load, and whether the log has enough of them to say so.
func (in *Incident) secondsEach() (seconds float64, logged bool) {
	if in.DatabaseSeconds > 0 && 2*in.DatabaseLoads >= in.OriginLoads {
		loads := in.DatabaseLoads
		if in.Kind == report.Avalanche { // all its statements are counted, and a load may run several
			loads = min(loads, in.OriginLoads)
		}
		return in.DatabaseSeconds / float64(max(loads, 1)), true
	}
	if seconds = in.LoadSeconds; seconds == 0 && in.Subject != nil && in.Kind != report.Stampede {
		seconds = in.Subject.LoadTime().Seconds()
	}
	loads := float64(max(in.OriginLoads, 1))
	return max(seconds+in.Delay.Seconds()/loads, in.DatabaseSeconds/loads), false
}

// grade brings an incident's cost and severity up to date. Severity only ever rises.
func (l *Log) grade(in *Incident) {
	m := l.model
	each, logged := in.secondsEach()
	if in.OriginSeconds = each * float64(in.OriginLoads); in.Severity == report.Critical || in.CriticalCost {
		return
	}
	if in.Standing { // its loads have no times, but come at a level rate
		in.cost.worst = min(in.OriginLoads, uint64(in.NormalRate*criticalSpan.Seconds()))
	}
	seconds, many := each*float64(in.cost.worst), in.cost.worst >= uint64(in.thresholds.CriticalLoads)
	if many && in.cost.manyAt == 0 {
		in.cost.manyAt = m.Now
	}
	mayBeCheap := logged && seconds < cheapSeconds || !logged && m.HasLog() && m.Now.Sub(in.cost.manyAt) < logWait && !m.Ending
	if seconds < in.thresholds.CriticalSeconds && (!many || mayBeCheap) {
		return
	}
	if !in.Standing {
		if in.Severity = report.Critical; in.counted {
			l.total(in.Kind).Critical++
		}
	} else if in.CriticalCost = !in.DetectedAt.IsZero(); in.CriticalCost {
		l.total(in.Kind).CriticalCost++
	}
}
