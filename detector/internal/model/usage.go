package model

import (
	"time"

	"github.com/drover/drover/collector"
)

// usage tells what a pattern's keys are used for. Sessions, locks, counters and flags miss, expire
// and get written much as a cache does, but have no origin behind them.
type usage struct {
	reads, hits uint64
	// answered and unanswered count the misses that were, and were not, followed by a write.
	answered, unanswered uint64
	// dataFills counts the fills that stored more than a yes or no, and lateFills those of keys that
	// had been taken for absent ids.
	dataFills, lateFills uint64
	// rewrites counts writes to keys that were read and found.
	rewrites uint64
	// overwrites counts writes to live keys that followed no read.
	overwrites uint64
	// preloads counts writes of data with a TTL that followed no read.
	preloads uint64
	// updates are the writes of counters and queues, lockWrites those of locks, releases the deletes
	// of those, and slides the renewals of a TTL.
	updates, lockWrites, releases, slides uint64
	// tinyWrites counts values small enough to be markers, and markings those among them that
	// followed a miss of the same id in another pattern.
	tinyWrites, markings uint64
	markerName           bool
	writers              writers
	// foreign is true while the writers show that there is no origin, and presumed while the name says so. named is the name that did.
	// unasked is like foreign, but leaves out values that are delivered: a result comes once, so many writes of one are still a stampede.
	foreign, unasked, presumed bool
	named                      string
	// stated is what the user says the keys are for.
	stated Use

	// hitsUnseen is true when only notifications are seen.
	hitsUnseen bool
	// readsMarkers is true once a miss has been followed by a look at its marker.
	readsMarkers bool
	// reloads counts the fills of keys that had expired, which then stand in for hits as evidence.
	reloads uint64

	// proven is set for good once the pattern has behaved as a cache.
	proven bool
	// allHit is set for good once its reads have found their keys for a while.
	allHit bool
}

const (
	// usageReads is the number of reads after which older evidence counts half.
	usageReads = 1 << 18
	// fewest is how often something must have happened to be no accident, and many how often to mark a pattern out as no cache.
	fewest, many = 3, 10
	// Patterns are never pure, so one kind of use must be outweighs times as common as another to count.
	outweighs = 4
	// A cache is read far more than it is written. Counters and locks are written at least once in readsPerOtherWrite reads, and saved
	// sessions once in readsPerSave.
	readsPerOtherWrite, readsPerSave = 10, 3
	// A cache that hits poorly still fills one in missesPerFill misses with data, which no denylist does.
	missesPerFill = 10
	// From several writes to live keys, and one in readsPerRewrite reads, those are too common to pass for fills.
	several, readsPerRewrite = 5, 40
	// A denylist hardly ever hits, and a flag is one key. So allHitReads on several keys in allHitSpan, with a miss in readsPerStrayMiss at
	// most, show a warm cache.
	allHitReads, allHitSpan, readsPerStrayMiss = 20, 2 * time.Second, 50
)

// counts lists the evidence that fades. It is stored in this order, so add only at the end.
func (u *usage) counts() []*uint64 {
	return []*uint64{
		&u.reads, &u.hits, &u.answered, &u.unanswered, &u.dataFills, &u.lateFills, &u.rewrites, &u.overwrites,
		&u.preloads, &u.updates, &u.lockWrites, &u.releases, &u.slides, &u.tinyWrites, &u.markings,
	}
}

func (u *usage) addReads(reads, misses uint64) {
	u.reads += reads
	u.hits += reads - min(reads, misses)
	if u.reads > usageReads {
		for _, n := range u.counts() {
			*n /= 2
		}
	}
	// A cache fills most of its misses, or at least some, and its fills pay off in hits.
	mostlyFilled := u.answered >= fewest && u.answered >= u.unanswered && (outweighs*u.hits >= u.answered || u.hitsUnseen)
	paysOff := u.dataFills >= fewest && u.hits >= u.dataFills && outweighs*u.hits >= u.unanswered || u.hitsUnseen && u.reloads >= fewest
	hitsPoorly := u.dataFills >= many && missesPerFill*u.dataFills >= u.unanswered && 2*u.hits >= u.dataFills
	u.proven = u.proven || (mostlyFilled || paysOff || hitsPoorly) && outweighs*u.lateFills <= u.dataFills && !u.otherUse()
}

func (u *usage) filled(class collector.Class, late bool) {
	if class == collector.ClassData {
		u.dataFills++
	}
	if late {
		u.lateFills++
	}
}

func (u *usage) readModifyWrite() bool {
	if u.stated != UseLearned {
		return u.stated == UseOther
	}
	return u.rewrites >= many && readsPerSave*u.rewrites >= u.reads
}

func (u *usage) otherUse() bool {
	if u.stated != UseLearned {
		return u.stated == UseOther
	}
	return u.countsOrLocks() || u.foreign || u.presumed || u.readModifyWrite()
}

func (u *usage) countsOrLocks() bool {
	counters := u.updates > outweighs*u.dataFills && readsPerOtherWrite*u.updates > u.reads
	locks := u.lockWrites > 2*u.dataFills && u.lockWrites >= many && readsPerOtherWrite*u.lockWrites > u.reads
	return counters || locks
}

// reviewUse weighs the evidence that is too slow to weigh for each event.
func (m *Model) reviewUse(p *Pattern) {
	u := &p.usage
	if u.named != p.Name {
		u.named, u.presumed = p.Name, namedOriginless(p.Name)
	}
	u.unasked = u.writers.comeUnasked(p, len(m.patterns.flushes) > 0)
	u.foreign, u.presumed = u.unasked || u.writers.areDelivered(), u.presumed && !u.writers.showCache(p, m.Sources.SeeMisses())
}

// WrittenUnasked reports whether the keys are seen to be written for other reasons than their misses.
func (p *Pattern) WrittenUnasked() bool { return p.usage.unasked && p.usage.stated == UseLearned }

// sliding reports whether reads renew the TTL, as with sessions.
func (u *usage) sliding() bool { return u.slides >= fewest && outweighs*u.slides > u.reads }

// ReadModifyWrite reports whether most reads are followed by a write, as with saved sessions and
// rate limiters built on GET and SET.
func (p *Pattern) ReadModifyWrite() bool { return p.usage.readModifyWrite() }

// OtherUse reports whether the keys have no origin: they are counters, queues, locks, results, tags or the like.
func (p *Pattern) OtherUse() bool { return p.usage.otherUse() }

// CountsOrLocks reports whether the keys are counters, queues or locks.
func (p *Pattern) CountsOrLocks() bool { return p.usage.countsOrLocks() }

// Sliding reports whether reads renew the TTL.
func (p *Pattern) Sliding() bool { return p.usage.sliding() }

// IsMarker reports whether the keys are null markers for the keys of another pattern.
func (p *Pattern) IsMarker() bool { return p.isMarker }

// HitsUnseen reports whether only notifications are seen of the pattern.
func (p *Pattern) HitsUnseen() bool { return p.usage.hitsUnseen }

// OftenRewritten reports whether writes to live keys are too common to pass for fills.
func (p *Pattern) OftenRewritten() bool {
	writes := p.usage.rewrites + p.usage.overwrites
	return writes >= several && readsPerRewrite*writes >= p.usage.reads
}

// WriteShare is the share of commands that are writes to live keys.
func (p *Pattern) WriteShare() float64 {
	writes := p.usage.rewrites + p.usage.overwrites
	return float64(writes) / float64(max(p.usage.reads+writes, 1))
}

// Preloaded reports whether data has been stored that nobody had asked for.
func (p *Pattern) Preloaded() bool { return p.usage.preloads >= several }

// Polled reports whether readers ask again and again for results that do come in the end.
func (p *Pattern) Polled() bool {
	return outweighs*p.usage.lateFills > p.usage.dataFills && p.usage.lateFills >= several
}

// IsCache reports whether a miss in the pattern is known to reach an origin.
func (p *Pattern) IsCache() bool { return p.usage.proven && !p.isMarker && !p.OtherUse() }

// MayBeCache reports whether nothing speaks against the pattern being a cache.
func (p *Pattern) MayBeCache() bool {
	return !p.isMarker && !p.OtherUse() && (p.usage.proven || !p.usage.sliding())
}

// SeemsCache reports whether the pattern looks like a warm cache that has had nothing to fill.
func (p *Pattern) SeemsCache() bool {
	return p.usage.allHit && p.MayBeCache() && p.usage.tinyWrites <= p.usage.preloads
}

// alwaysHits reports whether the pattern has lately been read on several keys with hardly a miss.
func (p *Pattern) alwaysHits(at Time) bool {
	from := at.Add(-allHitSpan)
	reads := p.History.Reads.Sum(from, at)
	return reads >= allHitReads && p.History.Misses.Sum(from, at)*readsPerStrayMiss <= reads && p.window.Window().distinct.LastCount() >= several
}
