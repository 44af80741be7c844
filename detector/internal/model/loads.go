package model

import (
	"cmp"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// evidence is what shows that the origin was asked.
type evidence uint8

const (
	byFill   evidence = iota // a write that answered a miss
	byReport                 // the application's own word
	byRun                    // writes that have turned out to be fills, or that fills in windows stand for
	bySample                 // a fill in a window; the history has it already, from its miss
	byMiss                   // a first miss on a sampled server; the totals get it from the windows
	byRefill                 // the rewrite of a key that is taken to have been evicted, which is too weak for the totals
	byNoFill                 // a miss that nothing followed, in a pattern whose misses reach the origin
)

// load is some origin loads of one key, or of one pattern.
type load struct {
	count    uint64
	evidence evidence
	// loss is why the key was missing. It is NeverSeen for an id that does not exist.
	loss Loss
	// first is true for the first load of one absence, and undated if the key's deadline was not known.
	first, undated bool
	// marker is true if it has stored a null marker, and again if the key was loaded only a moment before.
	marker, again bool
	// ttl is that of the new value, if it is known.
	ttl time.Duration
	// causes splits them as far as it can, and took is the time of each if that is known.
	causes report.Causes
	took   time.Duration
}

// duplicates returns some loads that are not the first of their absence.
func duplicates(n uint64, by evidence, took time.Duration) load {
	return load{count: n, evidence: by, causes: report.Causes{Duplicate: n}, took: took}
}

// unfilledLoads returns some loads that no fill was seen to follow. That explains them only where fills can be seen.
func (m *Model) unfilledLoads(p *Pattern, causes report.Causes) load {
	l := load{count: causes.Sum(), evidence: byNoFill}
	if s := m.Sources.Of(p.Node); s.Commands || s.Writes || !s.Misses || m.LogProvesLoads(p) {
		l.causes = causes
	}
	return l
}

// addTo keeps the causes summing to the loads: those that have none are unknown.
func (l *load) addTo(t *report.Traffic) {
	if l.evidence != byNoFill {
		t.Fills += l.count
	}
	t.OriginLoads, t.LoadsByCause = t.OriginLoads+l.count, t.LoadsByCause.Plus(l.causes)
	t.LoadsByCause.Unknown += l.count - l.causes.Sum()
}

// book counts origin loads. The totals and histories of patterns and of the cache get theirs only from here.
func (m *Model) book(p *Pattern, l load) {
	if p.OtherUse() {
		return
	}
	h, n := &m.History, l.count
	if l.evidence != byMiss && l.evidence != byRefill {
		m.originLoads += n
		l.addTo(&p.total)
		p.timed.add(n, l.took)
	}
	switch l.evidence {
	case byNoFill, byRun:
		return
	case bySample:
		l.addTo(&p.recorded)
		return
	case byFill, byReport: // record moves these to the history
	case byMiss:
		p.History.Fills.add(m.Now, n)
		h.Fills.add(m.Now, n)
	case byRefill:
		h.Fills.add(m.Now, n)
	}
	if h.LastFill = m.Now; l.first {
		p.History.FirstFills.add(m.Now, n)
		h.FirstFills.add(m.Now, n)
	}
	if l.marker || l.loss == Expired || l.loss == RolledOver {
		h.Explained.add(m.Now, n)
	} else if !l.loss.inBulk() {
		p.Losses.add(l, m.Now)
	}
	switch {
	case l.loss.due():
		p.Reloads.add(l, m.Now)
	case l.loss.inBulk():
		if h.ReloadFills.add(m.Now, n); l.first {
			h.Reloads.add(m.Now, n)
		}
	}
}

// loadOf returns the load that an event of a missing key is evidence of.
func (m *Model) loadOf(k *Key, e *collector.Event, by evidence, first bool) load {
	const moment = 3 * time.Second
	return load{
		count: uint64(e.Weight), evidence: by, loss: k.Loss(), first: first, undated: k.deadline == 0, ttl: e.TTL,
		again: m.Now.Sub(k.writtenAt) < moment && (k.has(wasLoaded|holdsFlag) || by == byMiss),
	}
}

// countFill books the load behind a fill. first says that the fill ends the key's absence.
func (m *Model) countFill(k *Key, p *Pattern, e *collector.Event, first bool, took time.Duration) {
	n := uint64(e.Weight)
	if e.Class == collector.ClassNull {
		m.book(p, load{count: n, evidence: byFill, marker: true, causes: report.Causes{Absent: n}, took: took})
		m.holdNullFill(k, p, e)
		return
	}
	l := m.loadOf(k, e, byFill, first)
	if l.took = took; first {
		l.causes = m.causeOf(k, p, n)
	} else {
		l.causes.Duplicate = n
	}
	m.book(p, l)
}

// presumeFill books the first miss of a key as its reload, since the fill will most likely go unseen.
func (m *Model) presumeFill(k *Key, p *Pattern, e *collector.Event) {
	if !p.MayBeCache() {
		return
	}
	if k.Loss().due() {
		k.deadline = 0 // the deadlines of a sample of writes cannot show a cohort
	}
	m.book(p, m.loadOf(k, e, byMiss, true))
}

// reportedLoad handles an application's word that it has loaded a key, which leaves nothing to infer.
func (m *Model) reportedLoad(k *Key, p *Pattern, e *collector.Event) {
	p.usage.proven, p.usage.stated = true, cmp.Or(p.usage.stated, UseCache)
	if e.Outcome == collector.Miss {
		m.countAbsent(&Lookup{Pattern: p, Hash: k.hash, At: m.Now, Host: m.hostOf(e), Weight: e.Weight, key: k})
		return
	}
	l := load{count: uint64(e.Weight), evidence: byReport, loss: k.Loss(), first: true, undated: k.deadline == 0, took: min(max(e.Took(), 0), MaxLoadTime)}
	if k.fate().Settled() {
		l.causes = k.fate().Loads(l.count)
	}
	p.loadTimes.add(l.took)
	m.book(p, l)
}

// countAbsent books a lookup that reached the origin, if there is one, and found nothing.
func (m *Model) countAbsent(l *Lookup) {
	p, weight := l.Pattern, uint64(l.Weight)
	if l.NullFill {
		p.History.Marked.add(l.At, weight) // its fill has been booked
	} else if p.IsCache() {
		m.book(p, m.unfilledLoads(p, report.Causes{Absent: weight}))
	} else {
		p.unbooked += weight
	}
	p.History.Absent.add(l.At, weight)
	m.FoundAbsent.Send(l)
	m.patterns.activate(p)
}

// ConfirmAbsentLoads says that some unfilled misses have reached the origin. Those since the pattern is known
// to be a cache have been booked already.
func (m *Model) ConfirmAbsentLoads(p *Pattern, n uint64) {
	if p.IsCache() {
		n = min(n, p.unbooked)
	}
	p.unbooked -= min(n, p.unbooked)
	m.book(p, m.unfilledLoads(p, report.Causes{Absent: n}))
}

// ConfirmUnansweredLoads says that the misses of some expired keys, which no fill follows, have reached the origin.
func (m *Model) ConfirmUnansweredLoads(p *Pattern, keys, misses uint64) {
	keys = min(keys, misses)
	m.book(p, m.unfilledLoads(p, report.Causes{Expiry: keys, Duplicate: misses - keys}))
}
