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
		expiries := p.expiry
		if duplicates == nil { // they go with the expiries that set them off
			expiries += p.duplicate * float64(p.LoadsByCause.Expiry) / p.firstLoads()
		}
		for _, f := range []*report.Finding{duplicates, c.absentIDs(p), c.longerTTL(p, expiries)} {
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
	if ids := float64(p.DistinctKeys); p.absent >= 2*ids {
		f.Fix, f.Saving = advice.FixNullCaching, p.cost(p.absent-ids)
		change = `The same ids come again, so caching "not found" for 60 s would save at least %s. The marker must be deleted when its id is created.`
	}
	if !c.worthLoads(f.Saving, p.loads, p.reads) {
		return nil
	}
	f.Text = p.costs(p.absent, "for ids that do not exist") + fmt.Sprintf(change, aMinute(f.Saving))
	return f
}

// longerTTL advises the smallest step that is worth it. It saves no more than limit.
func (c *cache) longerTTL(p *pattern, limit float64) *report.Finding {
	settled, wait := false, 0.0
	for step, o := range p.longerTTLs() {
		fewest, most := bounds(o.OriginLoads, o.Range)
		saved := func(loads float64) float64 { return min((float64(p.OriginLoads)-loads)/c.minutes, limit) }
		// Data that is four times as old is a high price where nearly every read hits.
		saving := p.cost(saved(most))
		if c.worthLoads(saving, p.loads, p.reads) && (step == 0 || c.noticed(saving, p.reads)) {
			memory := ""
			if o.MoreBytes > 0 {
				memory = " and take " + size(float64(o.MoreBytes)) + " more"
			}
			return &report.Finding{
				Kind: report.LongerTTL, Fix: advice.FixLongerTTL, Saving: saving,
				Text: p.costs(p.expiry, "expiries") + p.otherTTL(o) + " would save " + between(saved(most), saved(fewest), p.loads) +
					memory + ", and serves older data." + waitNote(o.WaitSeconds),
			}
		}
		// The answer is no if even the hopeful end falls short.
		settled = settled || o.WaitSeconds == 0 && !c.worthLoads(p.cost(saved(fewest)), p.loads, p.reads)
		wait = cmp.Or(wait, o.WaitSeconds)
	}
	if settled {
		return nil
	}
	return c.dearExpiries(p, wait)
}

// dearExpiries tells of expiries that cost much, before a saving can be told.
func (c *cache) dearExpiries(p *pattern, wait float64) *report.Finding {
	dear := func(loads float64) bool {
		return c.reaches(p.cost(loads).OriginSecondsPerMinute, 2*heavySeconds) && c.reaches(loads, 2*max(leastOwnShare*p.loads, leastLoads/c.minutes))
	}
	var text string
	switch {
	case dear(p.expiry):
		text = p.costs(p.expiry, "expiries") + "A longer TTL would save a part of those"
	// Early in a watch, keys go whose deadlines were set before it.
	case c.End.Sub(c.Start).Seconds() < 2*p.TTL.Max && !p.hadIncident && p.eviction == 0 && dear(p.expiry+p.unknown):
		text = p.costs(p.expiry+p.unknown, "of keys that expired, or went for a reason that was not seen") +
			"If they expired, a longer TTL would save a part of those"
	default:
		return nil
	}
	return &report.Finding{
		Kind: report.LongerTTL, Fix: advice.FixLongerTTL,
		Text: text + ", take more memory, and serve older data. How large a part cannot be told yet." + waitNote(wait),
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
