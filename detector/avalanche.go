package detector

import (
	"cmp"
	"math/bits"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// avalancheOnset is how long after the loss its reloads may take to add up to an avalanche.
	avalancheOnset = 15 * time.Second
	maxAvalanche   = 10 * time.Minute
	// stormFactor is how many times its usual rate a cache must evict for that to be a storm.
	stormFactor = 4
	sizeUnit    = 32 // bytes
)

// cacheHistory is the last minute of the whole cache.
type cacheHistory struct {
	reads, misses, fills, firstFills series
	// commands holds the nodes' own rates, once a step, and writeCalls their own counts, by when they were told.
	commands, writeCalls series
	// evictions counts the keys reported as evicted, and vanished those that missed before their
	// time with no such report.
	evictions, vanished series
	// reloads counts the keys that were lost in one of these ways or by a flush, and filled again.
	// reloadFills counts all their fills.
	reloads, reloadFills series
	// otherWrites counts the size of the writes that are not fills, in sizeUnit.
	otherWrites series
	// refillers is a Bloom filter of the connections that have lately refilled a key that should
	// still have been there.
	refillers          uint32
	lastLoss, lastFill instant
}

// avalancheState follows a loss of the cache in bulk, until its reloads have died down.
type avalancheState struct {
	cause Cause
	at    instant
	node  string
	db    uint32
	// presumed is true when no eviction was reported, but nothing else explains the reloads as well.
	presumed bool
	usual    struct{ reads, misses, fills, firstFills float64 }

	incident           *incident
	countedTo, calmFor instant
	peak               float64
}

// usualRate is the lower of the rate of s over the last seconds and over a longer span, so that
// the tail of an earlier surge does not count as usual.
func (d *Detector) usualRate(s *series, before instant) float64 {
	rate := func(span time.Duration) float64 {
		from := max(before.Add(-span), d.since)
		return float64(s.Sum(from, before)) / max(before.Sub(from), step).Seconds()
	}
	return min(rate(2*time.Second), rate(baselineSpan))
}

// loseCache handles a flush or a restart. Keys learn of it when they are next seen.
func (d *Detector) loseCache(e *collector.Event) {
	cause, everything := CauseFlush, e.Flags&collector.AllDatabases != 0
	if e.Op == collector.OpRestart {
		cause, everything = CauseRestart, true
		if e.Flags&collector.Failover != 0 {
			cause = CauseFailover
		}
	}
	d.losses++
	inUse := d.source.hidesHits()
	d.patterns.each(func(p *pattern) {
		inUse = inUse || (everything || p.db == e.DB) && (p.total.Reads > p.total.Misses || p.total.Writes > 0)
	})
	d.patterns.flush(flush{at: d.now, db: e.DB, all: everything, shard: d.source.state.Shard})
	if inUse && d.avalanche.incident == nil {
		// A source that learns of the loss late says when it was.
		d.expectReloads(cause, max(min(cmp.Or(e.Time, d.now), d.now), d.now.Add(-maxDisorder)), d.batch.Node, e.DB)
	}
}

func (d *Detector) expectReloads(cause Cause, at instant, node string, db uint32) {
	a, h := &d.avalanche, &d.history
	*a = avalancheState{cause: cause, at: at, node: node, db: db}
	before := at
	if cause != CauseFlush && cause != CauseEviction && d.lostAt > d.since {
		before = min(at, d.lostAt) // nothing was seen while the node was down
	}
	a.usual.reads, a.usual.misses = d.usualRate(&h.reads, before), d.usualRate(&h.misses, before)
	a.usual.fills, a.usual.firstFills = d.usualRate(&h.fills, before), d.usualRate(&h.firstFills, before)
}

func (d *Detector) reviewAvalanche(at instant) {
	a := &d.avalanche
	if a.at == 0 {
		d.lookForStorm(at)
	}
	if a.at != 0 && a.incident == nil {
		d.lookForReloads(at)
	}
	if a.incident != nil {
		d.followAvalanche(at)
	}
}

// lookForStorm tells keys being lost in bulk from the steady eviction of a full cache.
func (d *Detector) lookForStorm(at instant) {
	h := &d.history
	if at.Sub(h.lastLoss) > time.Second {
		return
	}
	losses, cause := &h.evictions, CauseEviction
	from := max(at.Add(-waveOnset), d.since.Add(time.Second), d.avalancheEnd)
	if h.vanished.Sum(from, at) > h.evictions.Sum(from, at) {
		losses = &h.vanished
		if d.sources.seeEvictions() {
			cause = CauseRestart // or something else that empties a cache without a word
		}
	}
	needed, presumed := uint64(d.config.Thresholds.AvalancheKeys), !d.sources.seeMisses()
	if presumed {
		needed *= 2
	}
	if losses.Sum(from, at) < needed || presumed && bits.OnesCount32(h.refillers) < 3 {
		return // one connection that reads and rewrites many keys is a job
	}
	start := losses.Onset(from, at, max(losses.Peak(from, at, step)/3, 1))
	seconds := at.Sub(start).Seconds()
	usual := float64(losses.Sum(start.Add(-baselineSpan), start)) / min(start.Sub(d.since), baselineSpan).Seconds()
	wasRead := d.usualRate(&h.reads, start) >= d.config.Thresholds.PopularRate
	if float64(losses.Sum(start, at)) >= stormFactor*usual*seconds+float64(needed) && (wasRead || !presumed) {
		d.expectReloads(cause, start, d.lastNode, 0)
	}
}

// presumeEvicted reports whether a write is best explained by an eviction, where misses are not
// seen: a reader has stored again, long before its time, a key that used to be only read.
func (d *Detector) presumeEvicted(k *keyState, p *pattern, e *collector.Event) bool {
	age, h := d.now.Sub(k.writtenAt), &d.history
	if d.source.state.Misses || k.waiting < 2 || e.Class != collector.ClassData || age < time.Second || age > k.ttl()/4 ||
		d.now.Sub(k.seenAt) > p.patience() || p.habits.oftenRewritten() || !p.mayBeCache() {
		return false
	}
	if d.now.Sub(h.lastLoss) > waveOnset {
		h.refillers = 0
	}
	h.refillers |= readerBit(e.Conn)
	h.lastFill = d.now
	d.countLoss(&h.vanished, e)
	for _, s := range [...]*series{&h.reloads, &h.reloadFills, &h.firstFills, &h.fills, &p.history.firstFills} {
		s.Add(d.now, uint64(e.Weight))
	}
	return true
}

// presumeStorm reports whether reloads of the given size were more likely caused by eviction than by
// expiry, where neither is reported: enough was written just before to have pushed them out.
func (d *Detector) presumeStorm(p *pattern, start, at instant, bytes float64) bool {
	if d.sources.seeEvictions() {
		return false
	}
	from := start.Add(-3 * time.Second)
	written := float64(d.history.otherWrites.Sum(from, at))
	if sizeUnit*written < bytes/2 || written < 2*stormFactor*d.usualRate(&d.history.otherWrites, from)*at.Sub(from).Seconds() {
		return false
	}
	if d.avalanche.at == 0 {
		d.expectReloads(CauseEviction, start, p.node, 0)
		d.avalanche.presumed = true
	}
	return true
}

// outgrowsTraffic reports whether a rate is above a limit that has grown with the nodes' own command rate
// since start. That rate stands in for the reads where hits are not seen, and comes up to two polls late.
func (d *Detector) outgrowsTraffic(rate, limit float64, start, at instant) bool {
	usual := d.usualRate(&d.history.commands, start) * step.Seconds()
	return usual == 0 || at.Sub(start) >= 2*time.Second && rate*usual >= limit*float64(d.history.commands.Peak(start, at, step))
}

func (l *sourceList) commandRate() (sum float64) {
	for _, s := range l.all {
		sum += s.state.CommandRate
	}
	return sum
}

func (d *Detector) shareHasGrown(fills, reads float64, at instant) bool {
	a := &d.avalanche
	if d.sources.hideHits() {
		return d.outgrowsTraffic(fills/at.Sub(a.at).Seconds(), 2*a.usual.firstFills, a.at, at)
	}
	if d.sampling() && a.cause == CauseEviction && at.Sub(a.at) < 3*time.Second {
		return false // sampled reads run a second behind
	}
	return fills*a.usual.reads >= 2*a.usual.firstFills*reads
}

func (d *Detector) lookForReloads(at instant) {
	a, h, needed := &d.avalanche, &d.history, float64(d.config.Thresholds.AvalancheKeys)
	seconds := at.Sub(a.at).Seconds()
	fills, reads := float64(h.firstFills.Sum(a.at, at)), float64(h.reads.Sum(a.at, at))
	reloads, usual := float64(h.reloads.Sum(a.at, at)), a.usual.firstFills*seconds
	// More traffic brings more fills too, so their share must have grown.
	surged := fills >= 2*usual+needed && d.shareHasGrown(fills, reads, at)
	confirmed := surged && (reloads >= needed || a.presumed)
	if a.cause != CauseEviction {
		confirmed = surged || reloads >= needed
	}
	misses := float64(h.misses.Sum(a.at, at))
	unanswered := seconds >= 3 && fills < needed && misses >= 4*a.usual.misses*seconds+10*needed

	switch {
	case confirmed || unanswered:
		a.incident = d.newIncident(Avalanche, d.hardestHit(a.at, at), nil, a.at)
		a.incident.Cause, a.incident.Node, a.incident.Unconfirmed = a.cause, a.node, !confirmed
		if a.cause == CauseFlush {
			a.incident.DB = a.db
		}
		a.incident.ReadRate = a.usual.reads
		a.countedTo = a.at - a.at%instant(step)
		d.countAvalanche(at)
		d.open(a.incident)
		if a.cause == CauseEviction {
			d.losses++
		}
	case at.Sub(a.at) >= avalancheOnset || d.ending:
		if a.cause != CauseEviction {
			d.addNote(Note{Text: "The cache had a " + string(a.cause) + ", and few reloads followed."})
		}
		*a, d.avalancheEnd = avalancheState{}, at.Add(-waveOnset/2)
	}
}

// hardestHit returns the pattern with the most fills or, without any, the most misses.
func (d *Detector) hardestHit(from, to instant) *pattern {
	worst, most := d.patterns.overflow, uint64(0)
	d.patterns.each(func(p *pattern) {
		if n := p.history.firstFills.Sum(from, to)<<24 + p.history.misses.Sum(from, to); n > most {
			worst, most = p, n
		}
	})
	return worst
}

func (d *Detector) countAvalanche(at instant) {
	a, h := &d.avalanche, &d.history
	for in := a.incident; a.countedTo < at; a.countedTo = a.countedTo.Add(step) {
		from, to := a.countedTo, a.countedTo.Add(step)
		// Keys that were last seen long ago are not known to have been lost.
		beyond := func(s *series, usual float64) uint64 {
			return uint64(max(float64(s.Sum(from, to))-usual*step.Seconds(), 0) + 0.5)
		}
		loads, misses := max(h.reloadFills.Sum(from, to), beyond(&h.fills, a.usual.fills)), beyond(&h.misses, a.usual.misses)
		if in.Unconfirmed {
			loads = misses
		}
		in.DistinctKeys += max(h.reloads.Sum(from, to), beyond(&h.firstFills, a.usual.firstFills))
		in.Misses += misses
		d.addLoads(in, from, loads)
	}
}

func (d *Detector) followAvalanche(at instant) {
	a, h := &d.avalanche, &d.history
	d.countAvalanche(at)
	lately, usual := float64(h.fills.Sum(at.Add(-time.Second), at)), a.usual.fills
	if a.incident.Unconfirmed {
		lately, usual = float64(h.misses.Sum(at.Add(-time.Second), at)), a.usual.misses
	}
	a.peak = max(a.peak, lately)
	if a.calmFor += instant(step); lately > max(1.5*usual+5, a.peak/50) {
		a.calmFor = 0
	}
	if a.calmFor >= instant(2*time.Second) || at.Sub(a.at) >= maxAvalanche || d.ending {
		end := at - a.calmFor
		if !a.incident.Unconfirmed {
			end = min(end, h.lastFill)
		}
		d.end(a.incident, end)
		*a, d.avalancheEnd = avalancheState{}, at
	}
}
