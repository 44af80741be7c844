package model

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

// A key that many want goes through these states. Any of them can be the last.
//
//	cached ──miss──▶ Wait ──first fill──▶ Run ──the fills stop──▶ cached
//
// A key that is lost again in mid-run has a new Wait beside its Run. The model follows both, and
// counts their misses and loads; whether they are a stampede is for a judge to say, by confirming them.

const (
	// NoAnswer is the longest pause in a Wait's misses, and how long they may go without a fill before they can be taken for loads.
	NoAnswer = 5 * time.Second
	// LongestDoubt is how long the verdict on writes that may not be fills waits for their end.
	LongestDoubt = 1500 * time.Millisecond

	// Load times vary, so only a pause of two and a half of them, and at least leastSureGap, ends a run of writes that are known to be fills.
	sureGapHalves, leastSureGap = 5, 500 * time.Millisecond
	// Other writes come at the pace of the reads that caused them, so a pause of doubtGapReads such reads ends theirs.
	doubtGapReads, leastDoubtGap, longestDoubtGap = 6, 300 * time.Millisecond, 2 * time.Second
	// The first sparseLoads of a slow origin lie far apart: up to a third of its load time.
	sparseLoads, sparseShare = 5, 3
	// briskWait is the longest wait in which the reads of a key that is gone prove its writes to be fills, however few they are.
	briskWait = 2 * time.Second
	// The fills may outnumber the reads by extraFills, as those of one lookup are not all told apart.
	extraFills = 2
	// A key has single-flight if missesPerLoad of its misses, or of its later reads, go with each load.
	missesPerLoad = 3
	// A few readers refresh a key together from fewRefreshers on, if it was left alone for calmFactor times as long as they took.
	fewRefreshers, calmFactor = 3, 100
	// A key that had readsPerLoad times as many reads as loads must have been there for most of them.
	readsPerLoad = 2
)

// Wait is the misses of a cached key until its first fill. If the origin never answers, they are all there is to see.
type Wait struct {
	Lock    Lock
	Clients Clients
	// MissesInWindows counts those whose fill, if it came at once, would have been seen on a sampled server.
	MissesInWindows int
	// Over is true once the key is there again, or no longer asked for.
	Over bool

	id                 uint64
	confirmed, sampled bool
	// meanMiss is the mean time of its misses.
	meanMiss Time
}

// Lock is a lock that was asked for while a key was missing.
type Lock struct {
	Seen bool
	TTL  time.Duration
	// Lapses counts the times that it expired meanwhile, on a sampled server.
	Lapses uint64
}

// Proof is what shows that a run's writes are fills.
type Proof uint8

// The proofs.
const (
	InDoubt   Proof = iota // nothing yet
	ByAbsence              // the key is known to have been absent
	ByShape                // a judge has found that they look it
)

// Run is the writes to one key that follow many reads.
type Run struct {
	// Before is the key as the first write found it.
	Before      Key
	First, Last Time
	// Unfilled counts the reads that could still be followed by a fill.
	Unfilled, Misses, Loads uint64
	Proof                   Proof
	// Sample is what windows have shown of it, on a sampled server.
	Sample RunSample
	// Overrun is true when there were more writes than reads to explain them.
	Overrun bool
	// WritesByNonReaders counts those from connections that had not read the key.
	WritesByNonReaders uint64
	// Connections holds all that loaded, and FirstConn is that of the first write.
	Connections ConnectionCount
	FirstConn   uint32
	// Rechecked is true if its loaders looked again before they wrote, so that most left no fill.
	Rechecked bool
	// LaterReads counts the reads since the first write, and ExpectedReads those that the key would get in one load time.
	LaterReads    uint64
	ExpectedReads float64
	Lock          Lock
	Clients       Clients
	// LoadTime is set once the run is confirmed.
	LoadTime time.Duration
	// Over is true once the writes have stopped.
	Over bool

	confirmed bool
	missers   *missers
	// gap is the pause in the writes that ends the run.
	gap  time.Duration
	part uint16
	// unstored is true when a fill has failed, so that the key goes on missing.
	unstored bool
	// byParts is true if its fills are notified parts of a value, and expiries counts the TTLs that were set after them.
	byParts  bool
	expiries uint64
}

// Sure reports whether the writes are known to be fills.
func (r *Run) Sure() bool { return r.Proof != InDoubt }

// Waited returns the time from the first read to the first write.
func (r *Run) Waited() time.Duration { return r.First.Sub(r.Before.waitingSince) }

// Span returns the time from the first write to the last.
func (r *Run) Span() time.Duration { return r.Last.Sub(r.First) }

// RefreshedByFew reports whether a few of a live key's readers rewrote it at the same moment, as
// processes do that each have a lock of their own and keep the expiry inside the value.
func (r *Run) RefreshedByFew(p *Pattern) bool {
	return !r.Sure() && !r.Overrun && r.WritesByNonReaders == 0 && r.Loads >= fewRefreshers && r.Loads < uint64(p.Thresholds.StampedeLoads) &&
		r.Waited() >= calmFactor*r.Span() && !p.OftenRewritten()
}

// Loaders estimates the number of connections that loaded. Where there are hundreds, many share a bit of Connections.
func (r *Run) Loaders() int {
	all, set := float64(len(r.Connections)*wordBits), float64(r.Connections.AtLeast())
	return int(max(min(math.Round(-all*math.Log(1-set/all)), float64(r.Loads)), set))
}

func (r *Run) noteWriter(e *collector.Event, host string, loads uint64) {
	r.Clients.Add(host, loads)
	r.Connections.add(e.Conn)
	r.FirstConn = cmp.Or(r.FirstConn, e.Conn)
}

func (r *Run) hasPaused(now Time) bool {
	gap := r.gap
	if !r.Sure() && r.Loads < sparseLoads {
		gap = max(gap, min(r.Waited()/sparseShare, LongestDoubt))
	}
	return now.Sub(r.Last) > gap
}

func (m *Model) runOf(k *Key) *Run {
	if k.tracked == 0 {
		return nil
	}
	return m.tracked.at(k).Run
}

// joinWait counts a miss toward the key's Wait.
func (m *Model) joinWait(k *Key, p *Pattern, e *collector.Event) {
	knownCached := k.has(wasLoaded) || k.has(wasCached) && !k.has(holdsFlag) && (k.Loss().expired() || p.IsCache())
	if !knownCached || p.OtherUse() || p.usage.sliding() && !p.IsCache() {
		return
	}
	t := m.track(k, e, forRun)
	if t == nil {
		return
	}
	if t.Wait == nil {
		t.Wait = &Wait{id: keyshape.ID(m.batch.Key(e)), meanMiss: k.waitingSince.Add(m.Now.Sub(k.waitingSince) / 2)}
		m.tracked.watch(t)
	}
	t.Wait.meanMiss += (m.Now - t.Wait.meanMiss) / (Time(k.waiting) + 1)
	t.Wait.Clients.Add(m.hostOf(e), uint64(e.Weight))
}

// ConfirmWait says that the misses of a key's Wait are loads.
func (m *Model) ConfirmWait(t *TrackedKey) { t.Wait.confirmed = true }

// SampleWait asks, once, for a window on the misses of a key's Wait.
func (m *Model) SampleWait(t *TrackedKey) {
	if !t.Wait.sampled {
		t.Wait.sampled = true
		m.RequestSample(t.Node, m.Now, float64(t.Key.waiting)/m.Now.Sub(t.Key.waitingSince).Seconds())
	}
}

// beginSeenRun is called for the first write after enough reads to make a stampede, where every command is seen.
func (m *Model) beginSeenRun(k *Key, p *Pattern, e *collector.Event) {
	waited := m.Now.Sub(k.waitingSince)
	// Over a long wait on a quiet key, writes that have nothing to do with its reads add up too.
	brisk := waited <= briskWait || float64(k.waiting) >= p.Thresholds.PopularRate*waited.Seconds()
	sure := k.presence == Missed || k.presence == Gone && brisk && !p.OftenRewritten()
	if !sure && k.writtenAt != 0 && m.Now.Sub(k.writtenAt) < time.Second {
		return
	}
	t := m.track(k, e, forRun)
	if t == nil {
		return
	}
	if t.Run != nil && t.Run.confirmed {
		m.endRun(t) // its judge must hear of its end before another takes its place
	}
	r := &Run{
		part: e.Part, Loads: uint64(e.Weight), Unfilled: uint64(k.waiting - min(e.Weight, k.waiting)),
		ExpectedReads: t.MeanReads * waited.Seconds(), byParts: isNotifiedPart(e),
	}
	if r.Lock.TTL, r.Lock.Seen = m.lockOn(k, p, e); k.presence == Missed {
		if r.Misses = uint64(k.waiting); t.missers != nil && t.missers.lookedFirst(k, e.Conn, m.Now) {
			r.missers = t.missers
		}
	}
	r.noteWriter(e, m.hostOf(e), uint64(e.Weight))
	if t.missers = nil; sure {
		r.Proof, r.gap = ByAbsence, min(max(leastSureGap, waited*sureGapHalves/2), MaxLoadTime)
		if k.presence != Missed {
			r.gap = min(r.gap, NoAnswer)
		}
	} else {
		r.gap = min(max(doubtGapReads*waited/time.Duration(k.waiting), leastDoubtGap), longestDoubtGap)
		r.Unfilled += extraFills
	}
	m.beginRun(t, r)
	k.unfilled = 0
}

// beginRun starts a run, which takes over from the key's Wait.
func (m *Model) beginRun(t *TrackedKey, r *Run) {
	r.Before, r.First, r.Last = *t.Key, m.Now, m.Now
	m.beginFills(t)
	if w := t.Wait; w != nil {
		if r.confirmed = w.confirmed; w.Lock.Seen {
			r.Lock = w.Lock
		}
	}
	t.Wait, t.Run = nil, r
	m.tracked.watch(t)
	m.RunBegan.Send(t)
}

// continuesRun counts a write toward the key's run, and reports whether it belongs there.
func (m *Model) continuesRun(k *Key, p *Pattern, e *collector.Event) bool {
	r := m.runOf(k)
	if r == nil {
		return false
	}
	if s := &r.Sample; s.Used && !s.Guessed && r.Misses > 0 && !r.Sure() && !r.confirmed && !m.sight.Sampled {
		// MONITOR is on for good again, so the rest of the fills can be counted against the misses.
		r.Proof, r.Unfilled = ByAbsence, r.Misses-min(uint64(s.Fills), r.Misses)
	}
	t, weight, missedAgain := m.tracked.at(k), uint64(e.Weight), k.missing()
	// A write that comes later than any load takes answers none of the misses before the first.
	tooLate := !r.confirmed && !missedAgain && m.Now.Sub(r.First) > MaxLoadTime
	// Losing the key again in mid-stampede prolongs the stampede. Any other time, it starts anew.
	anew := missedAgain && !r.unstored && (!r.confirmed || r.Unfilled == 0 || k.Loss().expired() && k.deadline <= m.Now)
	switch {
	case tooLate || anew || r.hasPaused(m.Now):
		m.endRun(t)
		return false
	case missedAgain:
		t.fills.meanMiss = 0
		if r.Unfilled += uint64(k.waiting); k.presence == Missed {
			r.Misses += uint64(k.waiting)
		}
	case e.Op == collector.OpAdd && (e.Part != r.part || r.byParts && (r.expiries > 0 || m.Now.Sub(k.writtenAt) < nextPart)):
		return true // more of a value that is already counted
	case r.Unfilled == 0:
		r.Overrun = r.Overrun || m.Now.Sub(r.Last) > 0
		return r.Sure()
	default:
		r.LaterReads, k.waiting = r.LaterReads+uint64(k.waiting), 0
	}
	r.Unfilled, r.Loads, r.Last = r.Unfilled-min(weight, r.Unfilled), r.Loads+weight, m.Now
	r.noteWriter(e, m.hostOf(e), weight)
	if r.Sure() {
		m.countFill(k, p, e, false, m.timeDuplicate(k, e, cmp.Or(r.LoadTime, k.loadTime.duration())))
	} else if !r.Before.readers.has(e.Conn) {
		r.WritesByNonReaders += weight
	}
	m.RunGrew.Send(t)
	return true
}

// nextPart is the span within which a notified part of a value is taken for more of the same.
const nextPart = 2 * time.Millisecond

func isNotifiedPart(e *collector.Event) bool {
	return e.Op == collector.OpAdd && e.Flags&collector.Notified != 0
}

// closeValue handles a TTL during a run. Notifications do not tell one value's parts from another's, but each value gets one TTL.
func (m *Model) closeValue(k *Key, p *Pattern, e *collector.Event) {
	if r := m.runOf(k); r != nil && r.byParts {
		if r.expiries += uint64(e.Weight); r.expiries > r.Loads {
			m.continuesRun(k, p, e)
		}
	}
}

// ConfirmRun says that a key's run is many loads of one absence. It books those that were in doubt, and
// returns when the absence began.
func (m *Model) ConfirmRun(t *TrackedKey) (start Time) {
	r, p := t.Run, m.PatternOf(t)
	start = r.Before.waitingSince
	var unbooked uint64
	switch {
	case r.Sample.Fills > 0 || r.Lock.Lapses > 0:
		unbooked = m.raiseSampledLoads(r)
	case !r.Sure():
		unbooked = r.Loads - 1
		m.patterns.activate(p) // or they would enter its history with its next traffic, however late
		if r.Proof = ByShape; r.Before.Absent() {
			break
		}
		r.Before.setLoss(NeverSeen)
		if r.Before.waiting >= uint32(readsPerLoad*r.Loads) && (r.Before.presence == Present || !p.Slots.BeganAt(t.Name, start)) {
			// The fills are spread as the misses were, which is over one load time.
			r.Before.setLoss(Vanished)
			start = max(start, r.First.Add(-r.Span()))
		}
	}
	start = max(start, r.First.Add(-MaxLoadTime))
	r.confirmed, r.gap = true, max(r.gap, time.Second)
	t.Key.marks &^= singleFlight
	t.setLoadTime(r.First.Sub(start))
	m.book(p, duplicates(unbooked, byRun, r.LoadTime))
	return start
}

func (t *TrackedKey) setLoadTime(took time.Duration) {
	t.Run.LoadTime, t.Key.loadTime = took, coarsen(took)
}

func (m *Model) endRun(t *TrackedKey) {
	r, p := t.Run, m.PatternOf(t)
	r.Over = true
	switch {
	case r.Sample.Used && r.confirmed:
		m.growSampledRun(t, p) // with the misses that were overtaken
		r.Last = max(r.Last, min(r.First.Add(r.Waited()), m.Now))
	case !r.Sample.Used && !r.Sure():
		m.RunGrew.Send(t) // its shape is complete
	}
	if !r.confirmed && r.showsSingleFlight(p) {
		t.Key.marks |= singleFlight
	}
	if r.Proof == ByShape && !r.Before.Absent() && r.Before.Loss().expired() && r.Span() > r.LoadTime {
		t.setLoadTime(r.Span()) // it was confirmed before its end
	}
	m.RunEnded.Send(t)
	t.Run = nil
}

func (r *Run) showsSingleFlight(p *Pattern) bool {
	if s := &r.Sample; s.Used { // the windows held its readers, and hardly a fill
		return !s.Guessed && r.LaterReads >= uint64(EnoughSampledFills+missesPerLoad*s.Fills)
	}
	return r.Sure() && r.Unfilled >= missesPerLoad*r.Loads || r.RefreshedByFew(p)
}

// reviewRuns ends the runs that have died down, and looks at the keys that no fill comes for.
func (m *Model) reviewRuns() {
	m.tracked.wanted = slices.DeleteFunc(m.tracked.wanted, func(t *TrackedKey) bool {
		if t.Run != nil {
			m.reviewRechecks(t)
		}
		if t.Run != nil && t.Run.Sample.bounded {
			m.growSampledRun(t, m.PatternOf(t))
		}
		if r := t.Run; r != nil && (r.hasPaused(m.Now) || r.Sure() && r.Unfilled == 0 && !r.unstored && m.Now.Sub(r.Last) > step || m.Ending) {
			m.endRun(t)
		}
		if k, w := t.Key, t.Wait; w != nil {
			// Only a script, which may have been the fill, leaves readers waiting after a write.
			w.Over = k.presence != Missed || k.writtenAt > k.waitingSince || m.Now.Sub(k.seenAt) > NoAnswer || m.History.EventsLostAt >= k.waitingSince
			if m.WaitReviewed.Send(t); w.Over || m.Ending {
				t.Wait = nil
			}
		}
		return t.Run == nil && t.Wait == nil
	})
}
