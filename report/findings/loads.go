package findings

import (
	"cmp"
	"fmt"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
)

const (
	// warmUp is how long after the start of the watch first uses may be those of a cold cache.
	warmUp = 5 * time.Minute
	// bloomStops is the share of absent ids that a Bloom filter of the usual size turns away.
	bloomStops = 0.99
)

// fewerLoads returns each pattern's ways to load less. Each rests on the loads of its own cause, so none is counted twice.
func (c *cache) fewerLoads() (found []report.Finding) {
	for n := range c.patterns {
		p := &c.patterns[n]
		duplicates := c.duplicateLoads(p)
		for _, f := range []*report.Finding{duplicates, c.absentIDs(p), c.longerTTL(p, duplicates != nil)} {
			if f != nil {
				f.Pattern = p.Pattern
				found = append(found, *f)
			}
		}
	}
	return found
}

func (c *cache) duplicateLoads(p *pattern) *report.Finding {
	lasting := p.duplicate
	if c.WindowStart.Sub(c.Start) < warmUp {
		lasting *= 1 - float64(p.LoadsByCause.FirstUse)/p.firstLoads()
	}
	saving := p.cost(lasting)
	if !c.worthLoads(saving, p.loads, p.reads) {
		return nil
	}
	return &report.Finding{
		Kind: report.DuplicateLoads, Fix: advice.FixSingleFlight, Saving: saving,
		Text: p.costs(p.duplicate, "duplicates, of a key that another request is already loading") +
			"Letting one request load while the others wait would save " + aMinute(saving) + ". Across processes that takes a lock in Redis.",
	}
}

func (c *cache) absentIDs(p *pattern) *report.Finding {
	f := &report.Finding{Kind: report.AbsentIDs, Fix: advice.FixBloomFilter, Saving: p.cost(bloomStops * p.absent)}
	change := `A Bloom filter of the valid ids would save %s, and must learn each new id before it is used. If the same ids come again, caching "not found" is simpler.`
	// With a marker that lasts a minute, no key is loaded more often than that.
	if ids := c.mostAbsentIDs(p); p.absent >= 2*ids {
		f.Fix, f.Saving = advice.FixNullCaching, p.cost(p.absent-ids)
		change = `The same ids come again, so caching "not found" for 60 s would save at least %s. The marker must be deleted when its id is created.`
	}
	if !c.worthLoads(f.Saving, p.loads, p.reads) {
		return nil
	}
	f.Text = p.costs(p.absent, "for ids that do not exist") + fmt.Sprintf(change, aMinute(f.Saving))
	return f
}

// mostAbsentIDs is the number of all the pattern's keys, unless an incident that holds its absent ids has counted those.
func (c *cache) mostAbsentIDs(p *pattern) float64 {
	ids := p.DistinctKeys
	for n := range c.Incidents {
		i := &c.Incidents[n]
		if i.Kind == report.Penetration && i.Pattern == p.Pattern && i.DistinctKeys > 0 && stillLasts(i, c.End) && i.Start.Sub(c.WindowStart) < stillLasting {
			ids = min(ids, i.DistinctKeys+p.LoadsByCause.Absent-min(i.OriginLoads, p.LoadsByCause.Absent))
		}
	}
	return float64(ids)
}

// longerTTL advises the smallest step that is worth it. If the duplicates have a finding, it tells what is saved once they are gone.
func (c *cache) longerTTL(p *pattern, afterDuplicates bool) *report.Finding {
	settled, wait, left, ofWhat := false, 0.0, *p, ""
	if afterDuplicates {
		left.loads, ofWhat = p.loads-p.duplicate, " of what is left without the duplicates"
	}
	for step, o := range p.longerTTLs() {
		least, most := c.savedByTTL(p, o, afterDuplicates)
		if saving := p.cost(least); c.worthOlderData(saving, &left, step) {
			text := p.expiryCosts() + p.otherTTL(o) + " would save " + between(least, most, left.loads) + ofWhat
			if o.MoreBytes > 0 {
				text += " and take " + size(float64(o.MoreBytes)) + " more"
			}
			return &report.Finding{
				Kind: report.LongerTTL, Fix: advice.FixLongerTTL, Saving: saving,
				Text: text + ", and serves older data." + waitNote(o.WaitSeconds, "be sure of these figures"),
			}
		}
		// The answer is no if even the hopeful end falls short.
		settled = settled || o.WaitSeconds == 0 && !c.worthOlderData(p.cost(most), &left, 0)
		wait = cmp.Or(wait, o.WaitSeconds)
	}
	if settled {
		return nil
	}
	return c.dearExpiries(p, wait)
}

// savedByTTL returns the bounds of the loads a minute that a longer TTL saves.
func (c *cache) savedByTTL(p *pattern, o report.TTLOption, afterDuplicates bool) (least, most float64) {
	// The replay's loads hold the duplicates that each absence sets off.
	perAbsence := 1 + p.duplicate*c.minutes/p.firstLoads()
	saved := func(loads, absences float64) float64 {
		absences = min((float64(p.OriginLoads)-loads)/c.minutes/perAbsence, absences)
		if afterDuplicates {
			return absences
		}
		return absences * perAbsence
	}
	sure := p.expiry
	if o.WaitSeconds > 0 { // keys that have not yet had the time to expire will
		sure *= 1 - p.OptionsTTL()/o.TTLSeconds
	}
	fewestLoads, mostLoads := bounds(o.OriginLoads, o.Range)
	least = saved(mostLoads, sure)
	if o.Range == nil {
		return least, least
	}
	return least, saved(fewestLoads, p.expiry+p.unknown)
}

// dearExpiries tells of expiries that cost much, before a saving can be told.
func (c *cache) dearExpiries(p *pattern, wait float64) *report.Finding {
	dear := func(loads float64) bool {
		half := p.cost(loads / 2) // what twice the TTL can save
		return c.reaches(half.OriginSecondsPerMinute, heavySeconds) && c.worthOlderData(half, p, 0)
	}
	var text string
	switch {
	case dear(p.expiry):
		text = p.expiryCosts() + "A longer TTL would save a part of those"
	// Early in a watch, keys go whose deadlines were set before it.
	case c.End.Sub(c.Start).Seconds() < 2*p.TTL.Max && !p.hadIncident && p.eviction == 0 && dear(p.expiry+p.unknown):
		text = p.costs(p.expiry+p.unknown, "of keys that expired, or went for a reason that was not seen") +
			"If they expired, a longer TTL would save a part of those"
	default:
		return nil
	}
	return &report.Finding{
		Kind: report.LongerTTL, Fix: advice.FixLongerTTL,
		Text: text + ", take more memory, and serve older data. How large a part cannot be told yet." + waitNote(wait, "find out"),
	}
}

func (p *pattern) longerTTLs() []report.TTLOption {
	for n, o := range p.TTLOptions {
		if o.TTLSeconds > p.OptionsTTL() {
			return p.TTLOptions[n:]
		}
	}
	return nil
}

func bounds(loads uint64, r *report.Range) (fewest, most float64) {
	if r == nil {
		return float64(loads), float64(loads)
	}
	return r.Min, r.Max
}
