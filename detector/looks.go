package detector

import (
	"cmp"
	"time"

	"github.com/drover/drover/collector"
)

const (
	maxLooks = 16
	// wantedSamples is how many misses or fills a window should catch.
	wantedSamples = 25
	lookAgain     = 2 * time.Second
)

// NextLooks returns the MONITOR windows that would settle a verdict on a node that is sampled.
func (d *Detector) NextLooks() []collector.Look {
	looks := d.looks
	d.looks = nil
	return looks
}

func (d *Detector) askForLook(node string, at instant, perSecond float64) {
	if len(d.looks) < maxLooks {
		span := time.Duration(wantedSamples / perSecond * float64(time.Second))
		d.looks = append(d.looks, collector.Look{Node: node, At: at, For: span})
	}
}

// lookAtSurge asks for a window when a pattern's misses have surged for long enough to be filled, and few have been seen.
func (d *Detector) lookAtSurge(p *pattern, at instant) {
	s := &p.sample
	misses := float64(p.history.misses.Sum(at.Add(-2*step), at)) / (2 * step).Seconds()
	then := at.Add(-p.patience())
	earlier := float64(p.history.misses.Sum(then.Add(-2*step), then)) / (2 * step).Seconds()
	if s.tooYoung = 0; misses > 1.5*earlier { // less may be chance
		s.tooYoung = 1 - earlier/misses
	}
	if misses < p.thresholds.ScanRate || s.tooYoung > 0.5 || at.Sub(s.lookedAt) < lookAgain || !p.mayBeCache() {
		return
	}
	usual, _ := p.usualRate(&p.history.misses, then.Add(-time.Second))
	firstMisses := float64(p.history.firstFills.Sum(at.Add(-2*step), at)) / (2 * step).Seconds()
	// The source looks at the misses of a single key by itself.
	if s.age(at); misses >= 3*usual && 2*firstMisses >= misses && s.misses+s.fills < wantedSamples {
		s.lookedAt = at
		d.askForLook(p.node, at, misses)
	}
}

// lookWhenDue asks for a window on a stampede that is forecast for the next second.
func (d *Detector) lookWhenDue(t *trackedKey, at instant) {
	if wait := t.state.deadline.Sub(at); wait < step || wait >= step+time.Second {
		return
	}
	f, due := d.forecastStampede(t)
	if !due {
		return
	}
	if d.sources.seeMisses() {
		// A glance finds any lock. The misses will tell the source when the fills begin.
		d.askForLook(t.node, t.state.deadline, 10*f.ReadRate)
		return
	}
	took := cmp.Or(time.Duration(f.LoadSeconds*float64(time.Second)), assumedLoadTime)
	d.askForLook(t.node, t.state.deadline.Add(took), f.ReadRate)
}
