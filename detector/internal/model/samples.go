package model

import (
	"cmp"
	"math"
	"time"

	"github.com/drover/drover/collector"
)

// On a busy server MONITOR is on only in short windows, while notifications report every miss. So
// misses are counted, and the windows only show what becomes of them. A miss with no fill in sight
// means nothing here: most fills are out of sight.

const (
	// overtaking is how far the notifications and a window, or a primary and its replica, may be out of step.
	overtaking = 50 * time.Millisecond
	// EnoughSampledFills in windows can show a stampede. No lock lets so many through in so short a time.
	EnoughSampledFills = 6
	// countDelay is how long after a write the node's own count may take to show it.
	countDelay = 1500 * time.Millisecond
	// If the fills in windows each stand for sparseWeight or more, MONITOR's budget may have run out in mid-run, so that
	// their weights add up to too little.
	sparseWeight = 2.5
	// Fills come one for one with reads if there is one for evenPace of them. That says something only if those reads stand for a
	// quarter of the misses or more, so that the key is still read much as it was.
	evenPace, stillReadShare = 1.5, 4
	// A key is mostly read if it has more than readsPerWrite reads for each write.
	readsPerWrite = 10
	// The fills of a run surely stand for their weight less leastSigmas standard deviations. They agree with its misses within agreeSigmas.
	leastSigmas, agreeSigmas = 2, 3
)

// RunSample is what windows have shown of a Run.
type RunSample struct {
	// Used is true once a window has shown any of it.
	Used bool
	// Guessed is true when no miss was seen, so that the run's Misses come from the key's usual rate.
	Guessed bool
	// Fills counts those that were seen, and weighed is the number that they stand for.
	Fills    int
	weighed  uint64
	variance float64
	// bounded is true if the node counts its writes.
	bounded bool
}

// SampledLoads returns the number of loads that a run very likely has.
func (m *Model) SampledLoads(r *Run) float64 {
	s, loads := &r.Sample, float64(m.estimateLoads(r))
	if r.KeptPace() && !s.Guessed {
		return loads
	}
	// The normal approximation is too cautious for a few fills of great weight, and Poisson's for many of little.
	n := float64(max(s.Fills, 1))
	const ninth, third = 1.0 / 9, 1.0 / 3 // Wilson and Hilferty's
	root := 1 - ninth/n - third*leastSigmas/math.Sqrt(n)
	least := max(float64(s.weighed)-leastSigmas*math.Sqrt(s.variance), float64(s.weighed)*root*root*root, n, float64(r.Lock.Lapses))
	return min(least, loads)
}

// KeptPace reports whether the windows had a run's fills at about the pace of the key's reads.
func (r *Run) KeptPace() bool { return r.LaterReads <= missesPerLoad*uint64(r.Sample.Fills) }

// estimateLoads returns the loads that a run's fills stand for, up to its misses and the writes that Redis has counted.
// Once it is over, all the misses are taken for loads if chance can explain the difference, or if the
// few windows that the budget allowed had fills at the pace of the reads.
func (m *Model) estimateLoads(r *Run) uint64 {
	s := &r.Sample
	loads, meanWeight := min(r.Misses, s.weighed), float64(s.weighed)/float64(max(s.Fills, 1))
	byChance := float64(r.Misses-loads) <= agreeSigmas*math.Sqrt(float64(r.Misses)*max(meanWeight-1, 0))
	// A saturated server serves less while a window is open, which lowers the count of fills and that of reads alike.
	fills, reads := float64(s.Fills), float64(r.LaterReads)
	oneForOne := meanWeight > 1 && reads <= evenPace*fills && stillReadShare*reads*meanWeight >= float64(r.Misses)
	if r.Over && !s.Guessed && (byChance || oneForOne || meanWeight >= sparseWeight && r.KeptPace()) {
		loads = r.Misses
	}
	if r.Lock.Lapses > 0 {
		loads = min(max(r.Lock.Lapses+1, uint64(s.Fills)), r.Misses)
	}
	if s.bounded {
		loads = min(loads, max(m.History.writeCalls.Sum(r.Before.waitingSince, m.Now.Add(step)), uint64(s.Fills)))
	}
	return loads
}

// raiseSampledLoads brings a run's loads up to their estimate, and returns how many that has added.
func (m *Model) raiseSampledLoads(r *Run) uint64 {
	before := r.Loads
	r.Loads = max(m.estimateLoads(r), before)
	return r.Loads - before
}

// growSampledRun is for when there is more evidence of a run in windows.
func (m *Model) growSampledRun(t *TrackedKey, p *Pattern) {
	if t.Run.confirmed {
		m.book(p, duplicates(m.raiseSampledLoads(t.Run), byRun, t.Run.LoadTime))
	}
	m.RunGrew.Send(t)
}

// beginSample runs before any command that was seen in a window.
func (m *Model) beginSample(k *Key, p *Pattern, e *collector.Event) {
	m.noteSampling()
	p.sample.age(m.Now)
	s, scripted := &m.sampling, e.Flags&collector.Scripted != 0
	if s.checkedByScript, s.scriptRead = scripted && s.scriptRead == k.hash, 0; scripted && e.Op.IsRead() {
		s.scriptRead = k.hash
	}
}

func (m *Model) readSample(k *Key, p *Pattern, e *collector.Event) {
	p.total.Reads += uint64(e.Weight)
	switch {
	case e.Op == collector.OpInspect:
		return
	case e.Outcome == collector.Miss:
		m.missSample(k, p, e)
		return
	case e.Outcome == collector.Unknown:
		if k.lapsed(m.Now) {
			m.vanish(k, p, Expired)
			k.waitingSince = k.deadline
		}
		if k.Absent() {
			return
		}
	case k.missing() && e.Time < k.waitingSince.Add(time.Millisecond):
		return // from before the key went missing
	default:
		if k.missing() {
			m.sawFilled(k, p, e)
		}
		m.firstHit(k, p, e)
		if missed := m.missedBeside(m.batch.Key(e), p); missed != nil {
			missed.sample.fills, missed.sample.answeredByMarkers = missed.sample.fills+1, true
			m.glimpse(WindowFill, missed, e)
		}
	}
	if r := m.runOf(k); r != nil && (r.Sample.Guessed || m.Now.Sub(r.First) < r.Waited()) {
		r.LaterReads++
	}
	k.waiting, k.waitingSince, k.readers = 1, m.Now, only(e.Conn)
}

// needsOwnFill reports whether a miss may be of an id that does not exist, and is not one of many that wait for the same fill.
func (m *Model) needsOwnFill(k *Key, p *Pattern) bool {
	return k.mayNotExist() && (k.waiting <= fewReaders || m.Now.Sub(k.waitingSince) > p.FillTimeout())
}

// missNotified handles the notification of a miss, for an id that may not exist.
func (m *Model) missNotified(k *Key, p *Pattern, e *collector.Event) {
	if m.needsOwnFill(k, p) && m.sight.WriteCalls != nil {
		p.History.doubtful.add(m.Now, uint64(e.Weight))
	}
	m.glimpse(NotifiedMiss, p, e)
}

// missSample handles a miss in a window. It has been counted from its notification.
func (m *Model) missSample(k *Key, p *Pattern, e *collector.Event) {
	m.endUnprovenRun(k)
	if k.tracked != 0 && m.tracked.at(k).Wait != nil {
		m.tracked.at(k).Wait.MissesInWindows++
	}
	if m.needsOwnFill(k, p) {
		if k.waiting <= 1 {
			m.noteAsker(p, e)
		}
		p.sample.misses += 1 - p.sample.tooYoung
		m.glimpse(WindowMiss, p, e)
	}
}

// endUnprovenRun is for a key that is gone again after a fill. Its misses may then be those of many
// absences, each of which was loaded once.
func (m *Model) endUnprovenRun(k *Key) {
	if r := m.runOf(k); r != nil && r.Sample.Used && !r.confirmed {
		m.endRun(m.tracked.at(k))
	}
}

func (m *Model) writeSample(k *Key, p *Pattern, e *collector.Event) {
	p.total.Writes += uint64(e.Weight)
	if absence := m.Now.Sub(k.waitingSince); k.presence == Gone && k.tracked != 0 && !m.sight.Misses && absence < MaxLoadTime {
		// With no word of the misses, they are taken to have come at the key's usual rate.
		if t := m.tracked.at(k); t.WriteRate < t.MeanReads/readsPerWrite {
			k.waiting = uint32(t.MeanReads * absence.Seconds())
		}
	}
	switch {
	case m.takesLock(k, p, e), m.sampling.checkedByScript:
		p.usage.lockWrites += uint64(e.Weight)
		m.noteLock(p, e)
	case k.missing() && m.Now.Sub(k.seenAt) < p.sampledFillTime():
		m.endUnprovenRun(k)
		m.fillSample(k, p, e)
		m.sawFilled(k, p, e)
		m.addSampleToRun(k, p, e)
	case m.runOf(k) != nil:
		m.addSampleToRun(k, p, e)
	case k.waiting > 0 && k.readers == only(e.Conn) && m.Now.Sub(k.waitingSince) < sameWrite:
		p.usage.rewrites += uint64(e.Weight)
	case e.Class == collector.ClassData && e.TTL > 0:
		p.usage.preloads++
	}
	m.noteTinyWrite(p, e)
	if e.Flags&collector.IfAbsent == 0 || k.presence != Present {
		m.store(k, p, e)
	}
}

// sampledFillTime is how long after a miss a write in a window is taken for its fill. A later one may follow a fill that went unseen,
// but until a load has been timed the origin may just be slow.
func (p *Pattern) sampledFillTime() time.Duration {
	if p.loadTimes.n == 0 {
		return maxSampleWait
	}
	return max(p.FillTimeout(), p.fillGap())
}

func (m *Model) fillSample(k *Key, p *Pattern, e *collector.Event) {
	l, waited := load{count: uint64(e.Weight), evidence: bySample}, m.Now.Sub(k.waitingSince)
	if k.waiting == 1 && waited <= MaxLoadTime {
		l.took = waited
	}
	switch {
	case e.Class == collector.ClassNull:
		l.causes.Absent = l.count
	case int(k.waiting) >= p.Thresholds.StampedeLoads && !k.has(singleFlight):
		l.causes = m.causeOf(k, p, min(l.count, 1)) // the fills that it stands for may be of the same absence
	default:
		l.causes = m.causeOf(k, p, l.count)
	}
	m.book(p, l)
	p.sample.lastFill = m.Now
	if e.Class == collector.ClassNull {
		p.sample.nulls++
		return
	}
	if k.mayNotExist() {
		p.sample.fills++
		m.glimpse(WindowFill, p, e)
	}
	if k.Loss().due() && e.TTL > 0 {
		p.Reloads.NewTTLs.add(e.TTL.Seconds())
	}
	p.usage.filled(e.Class, false)
	if k.waiting == 1 && waited <= MaxLoadTime {
		p.loadTimes.add(waited)
	}
}

// sawFilled handles the first sign, a hit or a write, that a missing key has been filled.
func (m *Model) sawFilled(k *Key, p *Pattern, e *collector.Event) {
	if e.Class != collector.ClassNull {
		p.usage.answered++
	}
	fresh := m.Now.Sub(k.seenAt) < max(time.Second, k.seenAt.Sub(k.waitingSince))
	if int(k.waiting) >= p.Thresholds.StampedeLoads && fresh && (!p.OtherUse() || k.wantedByMany(p)) {
		if t := m.track(k, e, forRun); t != nil {
			if t.Run != nil {
				m.endRun(t)
			}
			m.beginRun(t, &Run{
				Misses: uint64(k.waiting), Sample: RunSample{Used: true, Guessed: k.presence == Gone},
				gap: min(max(time.Second, m.Now.Sub(k.waitingSince)), MaxLoadTime),
			})
			if t.Run.Lock.Lapses > 0 {
				m.RunGrew.Send(t)
			}
		}
	}
	k.writtenAt = m.Now
}

// addSampleToRun counts a fill that a window caught.
func (m *Model) addSampleToRun(k *Key, p *Pattern, e *collector.Event) {
	r := m.runOf(k)
	if r == nil {
		return
	}
	s := &r.Sample
	s.Used = true // it may have begun while MONITOR was still on
	if s.Fills == 0 {
		r.part = e.Part
	} else if e.Op == collector.OpAdd && e.Part != r.part {
		return
	}
	// A fill with no weight is from a window that was asked for, and stands for any number.
	weight := cmp.Or(uint64(e.Weight), r.Misses)
	s.Fills, s.weighed, s.variance = s.Fills+1, s.weighed+weight, s.variance+float64(weight)*float64(weight-1)
	if r.Last, s.bounded = m.Now, m.sight.WriteCalls != nil; s.bounded {
		r.gap = max(r.gap, countDelay)
	}
	r.noteWriter(e, m.hostOf(e), 1)
	m.growSampledRun(m.tracked.at(k), p)
}
