package model

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
)

const (
	// From heavyLoss of the requests, and heavyLosses of them in a second, an unfilled miss means nothing.
	heavyLoss   = 0.25
	heavyLosses = 20
	// segmentSize is about what one packet holds of a value. However large values are, at most mostLost of
	// their fills are taken to be lost.
	segmentSize, mostLost = 1400, 0.9
	// Twice the likely number of lost fills is excused, and excusedSigmas standard deviations.
	excusedSigmas = 3
)

// gapHistory is the last minute of the requests that captures saw, and of those that they lost.
type gapHistory struct {
	seen, lost eventtime.Series
	// heavyAt is when they last lost too many.
	heavyAt Time
}

func (g *gapHistory) share(from, to Time) float64 {
	lost := g.lost.Sum(from, to)
	if lost == 0 {
		return 0
	}
	return float64(lost) / float64(lost+g.seen.Sum(from, to))
}

// noteGaps takes in what a capture has lost. A slight loss may never end, so it must not blind.
func (m *Model) noteGaps(batch *collector.Batch) {
	if m.First == 0 {
		return
	}
	g := &m.gaps
	if g.seen.Add(m.Now, batch.Commands); batch.Dropped == 0 {
		return
	}
	g.lost.Add(m.Now, batch.Dropped)
	if from, to := m.Now.Add(-time.Second), m.Now.Add(step); g.lost.Sum(from, to) >= heavyLosses && g.share(from, to) >= heavyLoss {
		g.heavyAt = m.Now
		m.loseEvents()
	}
}

// excusedByGaps reports whether a miss is put down to a fill that was lost. Of a pattern's unfilled
// misses, it excuses a good deal more than the fills that are likely to have been.
func (m *Model) excusedByGaps(l *Lookup) bool {
	from, to, p := l.At.Add(-time.Second), m.Now.Add(step), l.Pattern
	share := m.gaps.share(from, to)
	if share == 0 {
		return false
	}
	// A fill of many packets is that much more likely to lose one.
	share = min(share*(1+p.Reloads.Sizes.Mean()/segmentSize), mostLost)
	fills := float64(p.History.Fills.Sum(from, to)) * float64(time.Second+step) / float64(to.Sub(from))
	likely := fills * share / (1 - share)
	if float64(p.History.excused.Sum(from, to)) >= 2*likely+excusedSigmas*math.Sqrt(likely) {
		return false
	}
	p.History.excused.add(l.At, uint64(l.Weight))
	return true
}

// LostTooMuch reports whether a capture lost so many requests, within the report's window, that an unfilled miss meant nothing.
func (m *Model) LostTooMuch() bool { return m.gaps.heavyAt != 0 && m.gaps.heavyAt >= m.WindowStart }
