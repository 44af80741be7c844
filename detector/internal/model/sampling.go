package model

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/sketch"
)

const (
	// samplingMemory is how long after the last sample a node still counts as sampled.
	samplingMemory = 2 * time.Second
	maxRequests    = 16
	// wantedSamples is how many misses or fills a window should catch.
	wantedSamples = 25
	// maxSampleWait is how long a miss waits for a window to show what happens to its pattern's misses.
	maxSampleWait = 4 * time.Second

	// A window is paid from the budget, so it takes surgeFactor times the usual misses over surgeSpan, and comes once in requestEvery at
	// most.
	surgeFactor, surgeSpan, requestEvery = 2, 2 * step, time.Second
	// Misses that have grown by less than chanceGrowth, or growthSigmas standard deviations, may be level. With more than mostYoung of them
	// too young, a window shows nothing.
	chanceGrowth, growthSigmas, mostYoung = 1.5, 2, 0.5
	// Windows are tested four times a second, so the misses without a fill must be excessSigmas standard deviations for chance not to pass.
	// They must also be leastExcess of all, as some fills always fail.
	excessSigmas, leastExcess = 3.2, 0.3
	// Where the nodes' own counts show too few writes, windows need only agree by agreedSigmas.
	agreedSigmas = 0.5
)

// sampling is what is known of the nodes that are seen only in windows.
type sampling struct {
	// at is when one last was, and inWindow is true if one was within the report's window.
	at       Time
	inWindow sketch.Rolling[bool]
	requests []collector.SampleRequest
	// scriptRead is the hash of the key that a script has just read, and checkedByScript is true if the current event follows that.
	scriptRead      uint64
	checkedByScript bool
}

// Sampling reports whether some node is now seen only in windows.
func (m *Model) Sampling() bool {
	return m.sampling.at != 0 && m.Now.Sub(m.sampling.at) < samplingMemory
}

// Estimated reports whether the counts of the report's window rest on samples.
func (m *Model) Estimated() bool { return *m.sampling.inWindow.Window() }

func (m *Model) noteSampling() {
	m.sampling.at = m.Now
	windows := m.sampling.inWindow.All()
	for i := range windows {
		windows[i] = true
	}
}

// RequestSample asks for a window on something that happens at the given rate.
func (m *Model) RequestSample(node string, at Time, perSecond float64) {
	if s := &m.sampling; len(s.requests) < maxRequests {
		s.requests = append(s.requests, collector.SampleRequest{Node: node, At: at, For: time.Duration(wantedSamples / perSecond * float64(time.Second))})
	}
}

// TakeSampleRequests returns those since the last call.
func (m *Model) TakeSampleRequests() (requests []collector.SampleRequest) {
	requests, m.sampling.requests = m.sampling.requests, nil
	return requests
}

// fillSample is what the windows have shown of a pattern's misses on keys not known to exist.
type fillSample struct {
	misses, fills, nulls  float64
	at                    Time
	lastFill, requestedAt Time
	carry                 float64
	// tooYoung is the share of the current misses that is new since a load time ago.
	tooYoung float64
	// mostFills is the nodes' own rate of writes, while that falls short of the pattern's misses by enough for a scan. Otherwise it is zero.
	mostFills float64
	// answeredByMarkers is true once a miss has been answered by a hit of its marker, which takes no write.
	answeredByMarkers bool
}

// LastSampledFill returns when a window last showed a fill in the pattern.
func (p *Pattern) LastSampledFill() Time { return p.sample.lastFill }

func (s *fillSample) age(now Time) {
	const usualMemory = 6 * time.Second
	memory := usualMemory
	if s.misses+s.fills < 2*wantedSamples { // so few must be gathered for longer
		memory *= 2
	}
	if elapsed := now.Sub(s.at); elapsed >= step {
		keep := math.Exp(-elapsed.Seconds() / memory.Seconds())
		s.misses, s.fills, s.nulls, s.at = s.misses*keep, s.fills*keep, s.nulls*keep, now
	}
}

// unfilledShare returns the share of the misses around a time that get no data, or 0 if chance could explain it.
// Where every miss is filled, a window holds as many fills as misses, but for those that are too young.
func (p *Pattern) unfilledShare(at, now Time) float64 {
	s := &p.sample
	s.age(now)
	excess := s.misses - s.fills
	switch sigmas := excess / math.Sqrt(max(s.misses+s.fills, 1)); {
	case sigmas >= excessSigmas && excess >= leastExcess*s.misses:
		return excess / s.misses
	case sigmas >= agreedSigmas && s.mostFills > 0:
		// Some of the writes are of other keys, so the share is at least this.
		if least := 1 - s.mostFills/float64(eventtime.LastSecond(&p.History.doubtful, at.Add(2*step))); least >= leastExcess {
			return max(least, excess/s.misses)
		}
	}
	return 0
}

// boundFills holds a pattern's misses against all the writes that the nodes have counted. A key that is given a TTL takes a
// command of its own, so on a server with few writes that shows a scan which windows see too little of.
func (m *Model) boundFills(p *Pattern, at Time) {
	s, span, ripe := &p.sample, p.Thresholds.ScanFor, at.Add(-p.FillTimeout())
	misses := eventtime.Rate(&p.History.doubtful, ripe.Add(-span), ripe, step)
	writes := eventtime.Rate(&m.History.writeCalls, at.Add(-span), at, step)
	takeWrites := !s.answeredByMarkers && p.window.Window().ttls.n > 0
	if s.mostFills = 0; takeWrites && misses-writes >= max(p.Thresholds.ScanRate, leastExcess*misses) {
		s.mostFills = writes
	}
}

// sampleSurge asks for a window when a pattern's misses have surged for long enough to be filled, and few have been seen.
func (m *Model) sampleSurge(p *Pattern, at Time) {
	s, h, then := &p.sample, &p.History, at.Add(-p.FillTimeout())
	rate := func(of *Series, to Time) float64 { return eventtime.Rate(of, to.Add(-surgeSpan), to, step) }
	misses, earlier := rate(&h.Misses, at), rate(&h.Misses, then)
	if s.tooYoung = 0; misses > chanceGrowth*earlier && misses-earlier > growthSigmas*math.Sqrt((misses+earlier)/surgeSpan.Seconds()) {
		s.tooYoung = 1 - earlier/misses
	}
	if misses < p.Thresholds.ScanRate || s.tooYoung > mostYoung || at.Sub(s.requestedAt) < requestEvery || !p.MayBeCache() {
		return
	}
	usual, _ := p.UsualRate(&h.Misses, then.Add(-time.Second))
	// The source opens windows on the misses of a single key by itself.
	manyKeys := rate(&h.FirstFills, at) >= misses/2
	if s.age(at); misses >= surgeFactor*usual && manyKeys && s.misses+s.fills < 2*wantedSamples {
		s.requestedAt = at
		m.RequestSample(p.Node, at, misses)
	}
}

// resolveSampled settles a miss by what the windows have shown of its pattern.
func (m *Model) resolveSampled(l *Lookup) (done bool) {
	sample := &l.Pattern.sample
	share := l.Pattern.unfilledShare(l.At, m.Now)
	if share == 0 {
		return m.Now.Sub(l.At) >= maxSampleWait
	}
	sample.carry += share * float64(l.Weight)
	l.Weight = uint32(sample.carry)
	if sample.carry -= float64(l.Weight); l.Weight > 0 {
		l.NullFill = 2*sample.nulls > sample.misses-sample.fills
		l.Pattern.usage.unanswered++
		m.countAbsent(l)
	}
	return true
}

// FillsFollow reports whether the latest windows have shown most of a pattern's misses to be filled.
func (p *Pattern) FillsFollow() bool {
	const most = 0.7
	return p.sample.fills >= EnoughSampledFills && p.sample.fills >= most*p.sample.misses
}

// FilledUnseen reports whether windows have shown keys to hit that had missed, in a pattern that hits well. Its fills may
// be too few for windows to catch.
func (p *Pattern) FilledUnseen() bool {
	u := &p.usage
	return p.sample.at != 0 && u.answered >= fewest && outweighs*u.hits >= u.unanswered && p.MayBeCache() && u.tinyWrites <= u.preloads
}
