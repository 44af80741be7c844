package avalanche

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// A pattern can be lost by itself: its keys are deleted, a version in their names is bumped, or a tag makes their values stale. Its loads
// then surge, with or without a write in sight that explains it.

const (
	// With nothing to explain it, a surge takes unknownFactor times the usual loads and share of the reads, as many keys as a wave, a
	// pattern that has been watched for unknownAfter, and unknownDelay for another explanation to turn up.
	unknownFactor, unknownAfter, unknownDelay = 4, 5 * time.Second, 2 * time.Second
	// A bump is weaker evidence than deletes, so its loads must reach bumpFactor times the usual.
	bumpFactor = 3
	// They begin within bumpDelay and a load time of it or, if the key's name does not say what it is, within half of that. Each
	// read of the key leads to mostLoadsEach at most.
	bumpDelay, mostLoadsEach = 2500 * time.Millisecond, 16
	untimedLoad              = 3 * time.Second
	// The usual rate is never taken to be below priorKeys over the time watched, as none seen does not mean none.
	priorKeys = 2
	// Expired keys that are a quarter of the surge make it a wave's.
	waveShare = 4
	// Loads that are under a tenth of the reads, as after an editor's save, must be as many as a wave's, and come within slightSpan.
	slightShare, slightSpan = 10, 10 * time.Second
	// One connection's rewrites are a job's unless they are a quarter of the reads, as in an application that has only one.
	soleShare = 4
	// A surge is first looked for from roughLead ago.
	roughLead = 2 * time.Second
)

// surge is the state of one pattern.
type surge struct {
	lastEnd  eventtime.Time
	incident *incident.Incident
	rise     rise
	ebb      ebb
	// owed is the part of the usual loads that earlier steps fell short of.
	owed float64
}

// rise is some of a pattern's loads since they went up.
type rise struct {
	keys, loads eventtime.Counts
	start       eventtime.Time
	// began is false if they have been up for as long as was looked back.
	began bool
	// count is of the keys since the start. calm and usual are the lower and the higher view of their rate before it.
	count, calm, usual float64
}

func (j *Judge) riseOf(p *model.Pattern, keys, loads eventtime.Counts, from, at eventtime.Time) rise {
	r := rise{keys: keys, loads: loads}
	rough, _ := p.UsualRate(keys, at.Add(-roughLead))
	recent := eventtime.Rate(keys, at.Add(-roughLead), at, step)
	r.start = eventtime.Rise(keys, from, at, max(calmFactor*min(rough, recent/surgeFactor), recent/onsetShare))
	before := r.start.Add(-step)
	r.began = r.start > from
	long, _ := p.UsualRate(keys, before)
	short := eventtime.Rate(keys, max(before.Add(-roughLead), p.WatchedSince()), before, time.Second)
	prior := priorKeys / min(max(before.Sub(p.WatchedSince()), time.Second), model.UsualSpan).Seconds()
	r.count, r.calm, r.usual = float64(keys.Sum(r.start, at)), min(long, short), max(long, short, prior)
	return r
}

// reaches reports whether a rise has so many keys beyond factor times a usual rate, and factor times its usual share of the reads.
func (j *Judge) reaches(p *model.Pattern, r *rise, usual, factor float64, keys int, at eventtime.Time) bool {
	seconds := at.Sub(r.start).Seconds()
	if !r.began || r.count < factor*usual*seconds+float64(keys) {
		return false
	}
	if p.HitsUnseen() {
		return j.Model.OutgrowsTraffic(r.count/seconds, factor*usual, r.start, at)
	}
	reads := float64(p.History.Reads.Sum(r.start, at))
	if slightShare*r.count < reads && r.count < float64(p.Thresholds.WaveKeys)*max(seconds/slightSpan.Seconds(), 1) {
		return false
	}
	// Keys that were not being found before are only warming.
	usualReads, _ := p.UsualRate(&p.History.Reads, r.start.Add(-p.LoadTime()))
	return usualReads >= max(surgeFactor*usual, 1) && r.count*usualReads >= factor*usual*reads
}

// ReviewPattern opens, follows and ends a pattern's surge.
func (j *Judge) ReviewPattern(p *model.Pattern, at eventtime.Time) (busy bool) {
	s := j.surges.Of(p)
	if s.incident != nil {
		j.followSurge(s, p, at)
	}
	if s.incident == nil && at.Sub(p.Losses.Last) <= unknownDelay && p.MayBeCache() && p != j.Model.Overflow() {
		if j.lookForRenaming(s, p, at); s.incident == nil {
			j.lookForSurge(s, p, at)
		}
		return s.incident != nil || p.Losses.Keys.Sum(at.Add(-onset), at) >= uint64(p.Thresholds.WaveKeys)
	}
	return s.incident != nil
}

func (j *Judge) lookForSurge(s *surge, p *model.Pattern, at eventtime.Time) {
	m, l, needed := j.Model, &p.Losses, j.Model.Config.Thresholds.AvalancheKeys
	from := max(at.Add(-onset), s.lastEnd, p.WatchedSince().Add(time.Second+step), j.lastEnd.Add(-calmFor), m.ResumedAt.Add(time.Second))
	if j.Busy() {
		from = max(from, j.loss.At.Add(sameLoss))
	}
	if l.Keys.Sum(from, at)+l.Stale.Sum(from, at) < uint64(needed) {
		return
	}
	all := j.riseOf(p, &l.Keys, &l.Loads, from, at)
	// On a sampled server every first miss is taken for a load, those of absent ids too.
	filled := !m.Sampling() || p.FillsFollow() && at.Sub(all.start) >= sampledDelay
	deleted, stored := float64(l.Deleted.Sum(all.start, at)), eventtime.Both(&l.Rewrites, &l.Loads)
	bump := j.bump(p, &all, at)
	if j.passesForReloads(p, all.start, at, bump.Named) {
		return
	}
	if trigger, purged := j.purge(p, &all, at); (purged && filled || 2*deleted >= all.count-all.calm*at.Sub(all.start).Seconds()) &&
		j.reaches(p, &all, all.calm, surgeFactor, needed, at) {
		if !purged || l.Purge.ByReader {
			trigger = cmp.Or(bump.Trigger, trigger)
		}
		j.openSurge(s, p, all, report.CauseInvalidation, trigger, at)
		return
	}
	if bump.At != 0 && filled && j.reaches(p, &all, all.usual, bumpFactor, needed, at) {
		all.loads = stored
		j.openSurge(s, p, all, report.CauseInvalidation, bump.Trigger, at)
		return
	}
	stale := j.riseOf(p, &l.Stale, stored, from, at)
	if bump := j.bump(p, &stale, at); bump.At != 0 && !j.isJob(p, &l.Stale, stale.start, at, bump.Named) &&
		j.reaches(p, &stale, stale.usual, bumpFactor, needed, at) {
		j.openSurge(s, p, stale, report.CauseInvalidation, bump.Trigger, at)
		return
	}
	if !p.NeverExpires() { // the keys that vanished may have expired
		all = j.riseOf(p, eventtime.Less(&l.Keys, &l.Vanished), &l.Loads, from, at)
	}
	if filled && j.isUnexplained(p, &all, at) && j.reaches(p, &all, all.usual, unknownFactor, p.Thresholds.WaveKeys, at) {
		cause, trigger := j.soleBump(p, all.start)
		j.openSurge(s, p, all, cause, trigger, at)
	}
}

// passesForReloads reports whether what seem to be reloads, where misses are not seen, are a job's rewrites.
func (j *Judge) passesForReloads(p *model.Pattern, from, to eventtime.Time, named bool) bool {
	l := &p.Losses
	return !j.Model.Sources.SeeMisses() && 2*l.Vanished.Sum(from, to) > l.Keys.Sum(from, to) && j.isJob(p, &l.Vanished, from, to, named)
}

// isJob reports whether keys that were read and stored again are a job's. It brings its own reads, and mostly keeps to one
// connection. After the bump of a named version, it takes both signs.
func (j *Judge) isJob(p *model.Pattern, rewrites eventtime.Counts, from, to eventtime.Time, named bool) bool {
	count, reads := float64(rewrites.Sum(from, to)), float64(p.History.Reads.Sum(from, to))
	usual, _ := p.UsualRate(&p.History.Reads, from)
	extra := reads - usual*to.Sub(from).Seconds()
	if p.Losses.RewrittenByOne() {
		return 2*extra >= count || soleShare*count < reads
	}
	return 2*extra >= count && !named
}

// isUnexplained reports whether a rise is no other incident's.
func (j *Judge) isUnexplained(p *model.Pattern, r *rise, at eventtime.Time) bool {
	if j.Busy() || r.start.Sub(p.WatchedSince()) < unknownAfter || at.Sub(r.start) < unknownDelay && !j.Model.Ending {
		return false
	}
	usual, _ := p.UsualRate(&p.Reloads.Keys, r.start)
	expired := float64(p.Reloads.Keys.Sum(r.start, at)) - usual*at.Sub(r.start).Seconds()
	return (p.IsCache() || p.SeemsCache()) && (waveShare*expired < r.count || p.NeverExpires())
}

// purge returns the deletes that came just before a rise, if they can account for it.
func (j *Judge) purge(p *model.Pattern, r *rise, at eventtime.Time) (trigger model.Trigger, found bool) {
	l := &p.Losses
	from := max(min(l.Purge.At, r.start).Add(-time.Second), r.start.Add(-onset))
	usual, _ := p.UsualRate(&l.Deletes, from)
	deletes, ordinary := float64(l.Deletes.Sum(from, at)), usual*at.Sub(from).Seconds()
	if l.Purge.At < from || deletes < surgeFactor*ordinary || 2*(deletes-ordinary) < r.count-r.calm*at.Sub(r.start).Seconds() {
		return trigger, false
	}
	trigger = l.Purge.Trigger
	trigger.Keys = uint64(deletes - ordinary)
	return trigger, true
}

// bump returns the write to a version or a tag that best explains a rise, or nothing.
func (j *Judge) bump(p *model.Pattern, r *rise, at eventtime.Time) (bump model.Bump) {
	loadRate, best := r.count/max(at.Sub(r.start), time.Second).Seconds(), 0.0
	for _, b := range j.Model.Bumps() {
		if !precedes(&b, p, r.start) || mostLoadsEach*b.ReadRate < loadRate {
			continue
		}
		lead, weight := r.start.Sub(b.At), 1.0
		if b.Named {
			weight = mostLoadsEach
		}
		if weight *= b.ReadRate * float64(1+sharedStart(b.Key, p.Name)) / (1 + lead.Abs().Seconds()); weight > best {
			bump, best = b, weight
		}
	}
	return bump
}

// precedes reports whether a bump came in time to set off a pattern's loads. A key of the pattern itself is only the first to be
// rewritten, unless its name says otherwise.
func precedes(b *model.Bump, p *model.Pattern, start eventtime.Time) bool {
	lead, delay := start.Sub(b.At), bumpDelay
	if !b.Named {
		delay /= 2
	}
	return lead >= -2*step && lead <= delay+slowLoadTime(p) && (b.Named || b.Pattern != p.ID)
}

// slowLoadTime allows for a slow origin where no load has been timed, as in a pattern that only ever hits.
func slowLoadTime(p *model.Pattern) time.Duration { return cmp.Or(p.SlowLoadTime(), untimedLoad) }

// soleBump explains a surge by a version that is seldom read, as when each process keeps a copy, if no other has changed lately.
func (j *Judge) soleBump(p *model.Pattern, start eventtime.Time) (cause report.Cause, trigger model.Trigger) {
	versions := slices.DeleteFunc(slices.Clone(j.Model.Bumps()), func(b model.Bump) bool { return !b.Named })
	if len(versions) == 1 && precedes(&versions[0], p, start) {
		return report.CauseInvalidation, versions[0].Trigger
	}
	return report.CauseUnknown, trigger
}

// sharedStart returns how many bytes two names begin alike with.
func sharedStart(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func (j *Judge) openSurge(s *surge, p *model.Pattern, r rise, cause report.Cause, trigger model.Trigger, at eventtime.Time) {
	if j.incident != nil && trigger.At != 0 {
		j.end(r.start, at)
	} else if j.Busy() && trigger.At == 0 {
		return // the loads may be those of the loss that is being followed
	}
	start := r.start.Add(-p.LoadTime())
	if trigger.At != 0 && r.start.Sub(trigger.At) <= bumpDelay+slowLoadTime(p) {
		start = min(trigger.At, r.start.Add(step))
	}
	in := j.Incidents.OfPattern(report.Avalanche, p, start)
	in.Cause, in.Trigger = cause, trigger.Trigger
	r.usual, _ = p.UsualRate(r.loads, r.start)
	r.usual = min(r.usual, eventtime.Rate(r.loads, r.start.Add(-step-roughLead), r.start.Add(-step), step))
	if s.lastEnd != 0 && r.start.Sub(s.lastEnd) < onset { // the tail of the last one is not usual
		r.usual = min(r.usual, s.rise.usual)
	}
	*s = surge{incident: in, rise: r}
	j.countSurge(s, p, at)
	if j.Incidents.Open(in); j.Model.Ending {
		j.followSurge(s, p, at)
	}
}

func (j *Judge) countSurge(s *surge, p *model.Pattern, at eventtime.Time) {
	in, r := s.incident, &s.rise
	j.Incidents.CountSteps(in, r.start.Add(-step), at, func(from, to eventtime.Time) uint64 {
		in.Misses += p.History.Misses.Sum(from, to)
		s.owed += r.usual*step.Seconds() - float64(r.loads.Sum(from, to))
		loads := math.Floor(max(-s.owed, 0))
		s.owed += loads
		in.DistinctKeys += min(r.keys.Sum(from, to), uint64(loads))
		if l := &p.Losses; in.Cause == report.CauseInvalidation { // keys that are new have a new version in their names
			j.Model.ConfirmOutdated(p, min(eventtime.Less(&l.Keys, eventtime.Both(&l.Deleted, &l.Vanished)).Sum(from, to), uint64(loads)))
		}
		return uint64(loads)
	})
	in.LoadSeconds = p.LoadTime().Seconds()
}

func (j *Judge) followSurge(s *surge, p *model.Pattern, at eventtime.Time) {
	in := s.incident
	over := s.ebb.follow(float64(eventtime.LastSecond(s.rise.loads, at)), s.rise.usual)
	lost := j.Busy() && j.loss.At > in.Began
	if again := s.ebb.risesAgain(float64(j.Model.Config.Thresholds.AvalancheKeys)); again || lost {
		j.Incidents.End(in, at.Add(-step))
		s.incident, s.lastEnd = nil, at.Add(-roughLead)
		return
	}
	if j.countSurge(s, p, at); in.Trigger.Keys > 0 && at.Sub(in.Began) < onset {
		trigger, _ := j.purge(p, &s.rise, at)
		in.Trigger.Keys = max(in.Trigger.Keys, trigger.Keys)
	}
	if over || at.Sub(in.Began) >= longest || j.Model.Ending {
		j.Incidents.End(in, min(at.Add(-s.ebb.calm), p.Losses.Last))
		s.incident, s.lastEnd = nil, at
	}
}
