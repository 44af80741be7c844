package findings

import (
	"slices"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
	"github.com/drover/drover/report/units"
)

const (
	// fewMoreLoads is the share by which loads may rise for the sake of memory.
	fewMoreLoads = 0.05
	// watchToShrink is the least watch after which a cache is called too large. Keys that are read now and then must have had their turn.
	watchToShrink = time.Hour
)

// curve is the memory options of one server or cluster, smallest first.
type curve struct {
	smaller, larger []report.MemoryOption
	now             report.MemoryOption
}

func (c *cache) curves() (all []curve) {
	for _, now := range c.MemoryOptions {
		if !now.Current {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(c.MemoryOptions), func(o report.MemoryOption) bool { return o.Keyspace != now.Keyspace })
		at := slices.IndexFunc(own, func(o report.MemoryOption) bool { return o.Current })
		all = append(all, curve{own[:at], own[at+1:], now})
	}
	return all
}

// loadsAt returns the bounds of the loads in the window with o's memory.
func (v curve) loadsAt(o report.MemoryOption) (fewest, most float64) {
	loads := float64(o.OriginLoads)
	if o.Range == nil || o.MissRatio == 0 {
		return loads, loads
	}
	fewest, most = loads*o.Range.Min/o.MissRatio, loads*o.Range.Max/o.MissRatio
	// Only a doubt about the number of reads puts today's ratio that far down, and it is none about the loads.
	if now := v.now.Range; now != nil && now.Min > 0 && 2*now.Min < v.now.MissRatio {
		return fewest * v.now.MissRatio / now.Min, most * v.now.MissRatio / now.Max
	}
	return fewest, most
}

func (v curve) subject() string {
	if v.now.Keyspace == "" {
		return "the cache"
	}
	return named(v.now.Keyspace)
}

// moreMemory advises the smallest step that is worth it. Together, the servers save no more than their evictions cost.
func (c *cache) moreMemory() (found []report.Finding) {
	var evicted pattern
	var reads, all, timed, seconds float64
	for _, p := range c.patterns {
		evicted.loads += p.eviction
		reads, all = reads+p.reads, all+p.loads
		if p.loadSeconds > 0 {
			timed, seconds = timed+p.eviction, seconds+p.eviction*p.loadSeconds
		}
	}
	if evicted.loads == 0 {
		return nil
	}
	evicted.loadSeconds = seconds / max(timed, 1)
	curves, left := c.curves(), evicted.loads
	cost := "Reloading evicted keys costs the database " + aMinute(evicted.cost(evicted.loads)) + ". "
	// A full cache often has no room for MONITOR, and without the hits there is no curve.
	if half := evicted.cost(evicted.loads / 2); len(curves) == 0 && c.reaches(half.OriginSecondsPerMinute, heavySeconds) && c.worthLoads(half, all, reads) {
		return []report.Finding{{
			Kind: report.MoreMemory, Fix: advice.FixMoreMemory,
			Text: cost + "That is " + share(evicted.loads, all) + " of all loads, and more memory would save a part of it. " +
				"To tell how large a part, drover must see the hits and the sizes of the values.",
		}}
	}
	for _, v := range curves {
		loads := float64(v.now.OriginLoads) / c.minutes
		for _, o := range v.larger {
			fewest, most := v.loadsAt(o)
			least, best := min(loads-most/c.minutes, left), min(loads-fewest/c.minutes, left)
			if saving := evicted.cost(least); c.worthLoads(saving, loads, reads/float64(len(curves))) {
				left -= least
				found = append(found, report.Finding{
					Kind: report.MoreMemory, Fix: advice.FixMoreMemory, Keyspace: v.now.Keyspace, Saving: saving,
					Text: cost + "Giving " + v.subject() + " " +
						size(float64(o.Bytes)) + " in place of " + size(float64(v.now.Bytes)) + " would save " + between(least, best, loads) +
						" of its loads, and takes " + size(float64(o.Bytes-v.now.Bytes)) + " more on the primary and on each replica." +
						waitNote(o.WaitSeconds, "be sure of these figures"),
				})
				break
			}
		}
	}
	return found
}

// lessStored returns the ways to need less memory: at most one for a pattern, since they would free the same bytes.
func (c *cache) lessStored() (found []report.Finding) {
	var freed uint64
	for n := range c.patterns {
		for _, way := range []func(*pattern) *report.Finding{c.growth, c.unreadValues, c.shorterTTL} {
			if f := way(&c.patterns[n]); f != nil {
				f.Pattern, freed = c.patterns[n].Pattern, freed+f.Saving.Bytes
				found = append(found, *f)
				break
			}
		}
	}
	if freed > 0 || c.End.Sub(c.Start) < watchToShrink { // what the patterns free is what a smaller cache would evict
		return found
	}
	return append(found, c.lessMemory()...)
}

// lessMemory counts only the memory that is in use: a lower limit frees none of what lies spare. It leaves a cache alone that holds
// much which has no origin, since the loss of that would show in no load.
func (c *cache) lessMemory() (found []report.Finding) {
	var sizes, originless float64
	for n := range c.Patterns {
		if p := (pattern{PatternStats: &c.Patterns[n]}); p.OriginLoads == 0 {
			originless += float64(p.bytes())
		}
	}
	if originless > leastOfMemory*c.allBytes {
		return nil
	}
	curves := c.curves()
	for _, v := range curves {
		sizes += float64(v.now.Bytes)
	}
	for _, v := range curves {
		held := float64(v.now.Bytes) - max(sizes-c.allBytes, 0) // all that is spare may be its own
		for _, o := range v.smaller {
			_, most := v.loadsAt(o)
			now, freed := float64(v.now.OriginLoads), held-float64(o.Bytes)
			if o.WaitSeconds == 0 && now > 0 && most <= now*(1+fewMoreLoads/c.bar) && c.worthBytes(freed) {
				found = append(found, report.Finding{
					Kind: report.LessMemory, Fix: advice.FixLessMemory, Keyspace: v.now.Keyspace, Saving: report.Saving{Bytes: uint64(freed)},
					Text: "Much of the " + size(held) + " in " + v.subject() + " brings no hits. A maxmemory of " + size(float64(o.Bytes)) +
						" would free " + size(freed) + ", for " + moreLoads(most, now) +
						". Check that it is enough at the busiest hour, that maxmemory-policy evicts, and that every key may be lost.",
				})
				break
			}
		}
	}
	return found
}

func moreLoads(then, now float64) string {
	if then <= now {
		return "no more loads"
	}
	return "up to " + share(then-now, now) + " more loads"
}

func (c *cache) growth(p *pattern) *report.Finding {
	if p.Stored == nil || !c.worthBytes(p.Stored.GrowthPerHour*growthHours) {
		return nil
	}
	s := p.Stored
	return &report.Finding{
		Kind: report.GrowthWithoutTTL, Fix: advice.FixSetTTL, Saving: report.Saving{GrowthPerHour: s.GrowthPerHour},
		Text: named(p.Pattern) + " holds " + size(float64(s.BytesWithoutTTL)) + " in " + units.Counted(s.KeysWithoutTTL, "key") +
			" with no TTL, and grows by " + size(s.GrowthPerHour) + " an hour. A TTL would end that growth, of " + size(s.GrowthPerHour*growthHours) +
			" a day. Set one only if the data can be loaded again, or may be lost.",
	}
}

func (c *cache) unreadValues(p *pattern) *report.Finding {
	const (
		leastShare = 0.5
		// Where nearly all writes are in vain, they are worth ending from this many a minute, unless they are as small as flags and locks.
		nearlyAll, leastWrites, leastWrittenBytes = 0.8, 500, 500e3
	)
	u := c.surelyUnread(p)
	bytes := float64(u.Bytes)
	fills := 2*p.Fills > p.Writes // any cache stores some values that nobody asks for again
	manyWrites := !fills && p.Reads < p.Writes && c.reaches(u.Share, nearlyAll) && c.reaches(u.Share*p.writes, leastWrites) && c.reaches(bytes, leastWrittenBytes)
	if !c.reaches(u.Share, leastShare) || !c.worthWaste(bytes) && !manyWrites {
		return nil
	}
	f := &report.Finding{
		Kind: report.UnreadValues, Fix: advice.FixFillOnMiss, Saving: report.Saving{Bytes: u.Bytes},
		Text: named(p.Pattern) + " takes " + size(bytes) + " for values that are never read: " + units.Percent(u.Share) + " of those written. ",
	}
	if fills {
		if shorter := c.shorterTTL(p); shorter != nil {
			shorter.Kind, shorter.Text = f.Kind, shorter.Text+" Of its values, "+units.Percent(u.Share)+" are never read."
			return shorter
		}
		f.Text += "Storing a value only when its key misses a second time would free that, and costs one more load for each key that does come again."
		return f
	}
	if p.Total.Reads == 0 {
		f.Text += "No read was seen in " + units.TTL(c.End.Sub(c.Start).Seconds()) + "; check that none comes at another hour. "
	}
	f.Text += "Writing a value only when a reader misses it would free that"
	if p.writes > 0 {
		f.Text += " and save " + units.Counted(uint64(u.Share*p.writes), "write") + " a minute"
	}
	f.Text += ". The first reader then waits for a load, so it is not for data that only Redis holds."
	return f
}

// surelyUnread allows for a short watch. The first values to end are those replaced soonest, which had the least time to be
// read. Until most have ended, all that is sure is that a read takes no more than one value.
func (c *cache) surelyUnread(p *pattern) report.Unread {
	const lives, rewrites = 2, 4
	u := p.Unread
	if p.Total.Reads == 0 && p.writes == 0 { // it may have been loaded once, for readers that are yet to come
		return report.Unread{}
	}
	if u.Share == 0 || p.TTL.Max > 0 && c.End.Sub(c.Start).Seconds() >= lives*p.TTL.Max || p.Writes >= rewrites*p.DistinctKeys {
		return u
	}
	isRead := func(p pattern) bool { return p.Total.Reads > 0 }
	if !isRead(*p) && c.End.Sub(c.Start) < warmUp && !slices.ContainsFunc(c.patterns, isRead) {
		return report.Unread{} // a cache may be filled before its readers come
	}
	sure := min(u.Share, max(1-float64(p.Reads)/float64(max(p.Writes, 1)), 0))
	return report.Unread{Share: sure, Bytes: uint64(float64(u.Bytes) * sure / u.Share)}
}

// shorterTTL advises the largest step that adds few loads. A pattern with no origin would lose data instead.
func (c *cache) shorterTTL(p *pattern) *report.Finding {
	now := float64(p.OriginLoads)
	for _, o := range p.TTLOptions {
		_, most := bounds(o.OriginLoads, o.Range)
		freed := float64(-o.MoreBytes)
		if o.WaitSeconds == 0 && now > 0 && most <= now*(1+fewMoreLoads/c.bar) && c.worthWaste(freed) {
			return &report.Finding{
				Kind: report.ShorterTTL, Fix: advice.FixShorterTTL, Saving: report.Saving{Bytes: uint64(freed)},
				Text: named(p.Pattern) + " takes " + size(float64(o.Bytes)+freed) + ", and its keys are seldom read late in their lives. " +
					p.otherTTL(o) + " would free " + size(freed) + ", for " + moreLoads(most, now) + ". It is not for data that only Redis holds.",
			}
		}
	}
	return nil
}
