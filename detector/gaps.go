package detector

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// From heavyLoss of the requests, and heavyLosses of them in a second, an unfilled miss means nothing.
	heavyLoss   = 0.25
	heavyLosses = 20
	// segmentSize is about what one packet holds of a value.
	segmentSize = 1400
)

// gapHistory is the last minute of the requests that captures saw, and of those that they lost.
type gapHistory struct {
	seen, lost series
	// heavyAt is when they last lost too many.
	heavyAt instant
}

func (g *gapHistory) share(from, to instant) float64 {
	lost := g.lost.Sum(from, to)
	if lost == 0 {
		return 0
	}
	return float64(lost) / float64(lost+g.seen.Sum(from, to))
}

// noteGaps takes in what a capture has lost. A slight loss may never end, so it must not blind.
func (d *Detector) noteGaps(batch *collector.Batch) {
	if d.first == 0 {
		return
	}
	g := &d.gaps
	if g.seen.Add(d.now, batch.Commands); batch.Dropped == 0 {
		return
	}
	g.lost.Add(d.now, batch.Dropped)
	if from, to := d.now.Add(-time.Second), d.now.Add(step); g.lost.Sum(from, to) >= heavyLosses && g.share(from, to) >= heavyLoss {
		g.heavyAt = d.now
		d.loseEvents()
	}
}

// excusedByGaps reports whether a miss is put down to a fill that was lost. Of a pattern's unfilled
// misses, it excuses a good deal more than the fills that are likely to have been.
func (d *Detector) excusedByGaps(s *suspect) bool {
	from, to, p := s.at.Add(-time.Second), d.now.Add(step), s.pattern
	share := d.gaps.share(from, to)
	if share == 0 {
		return false
	}
	// A fill of many packets is that much more likely to lose one.
	share = min(share*(1+p.wave.sizes.mean()/segmentSize), 0.9)
	fills := float64(p.history.fills.Sum(from, to)) * float64(time.Second+step) / float64(to.Sub(from))
	likely := fills * share / (1 - share)
	if float64(p.scan.excused.Sum(from, to)) >= 2*likely+3*math.Sqrt(likely) {
		return false
	}
	p.scan.excused.Add(s.at, uint64(s.weight))
	return true
}
