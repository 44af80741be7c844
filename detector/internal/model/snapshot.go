package model

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// Report returns a report that holds the traffic: the counts, the top keys, the patterns and the sources.
func (m *Model) Report() *report.Report {
	r := &report.Report{
		Rolling: m.Config.Window > 0, Estimated: m.Estimated(),
		Commands: m.commands, Unparsed: m.unparsed, Events: m.events, OriginLoads: m.originLoads, Dropped: m.dropped,
		TopKeys: m.TopKeys(), TopBandwidth: m.topBandwidth(), BigKeys: m.bigKeys(), Patterns: m.reportPatterns(),
		Sources: m.Sources.Report(), Shards: m.Sources.Shards(m.Config.Keyspace),
	}
	if m.First != 0 {
		r.Start, r.End, r.WindowStart = m.First.UTC(), m.Now.UTC(), m.WindowStart.UTC()
		if !r.Rolling { // recordings may have been joined newest first
			r.End = max(m.Now, m.Furthest).UTC()
		}
	}
	return r
}

const (
	// An id is missed repeatedly from repeatedMisses unfilled misses within repeatedWithin.
	repeatedMisses = 10
	repeatedWithin = 2 * time.Second
	// Nobody fills a key that has gone without for slowLoads times the slow load time.
	slowLoads = 4
)

// BusyKey describes a key to mitigation. watched says that every command on every node is seen.
func (m *Model) BusyKey(t *TrackedKey, watched bool) report.BusyKey {
	k, p, rate := t.Key, m.LastPatternOf(t), t.ReadRate(m.Now)
	if m.Now.Sub(k.seenAt) > time.Second && t.Estimate.Samples == 0 {
		rate = 0 // the average lags behind a key that is no longer read
	}
	usable := p.MayBeCache() && len(t.Name) < collector.MaxKeyLen
	key := report.BusyKey{
		DB: t.DB, Key: t.Name, ReadRate: rate, Popular: rate >= p.Thresholds.PopularRate, Absent: k.Absent(),
		Data: usable && k.HoldsData(), TTL: k.TTL(), LoadTime: p.LoadTimeOf(k),
	}
	if k.deadline != 0 && !k.Absent() {
		key.Deadline = k.deadline.UTC()
	}
	// A key that held data is most likely being loaded, and one whose marker has just expired is not.
	wait, waited := min(p.FillTimeout(), slowLoads*p.loadTimes.slow+step), m.Now.Sub(k.waitingSince)
	if k.has(wasCached) {
		wait = max(p.FillTimeout(), repeatedWithin)
	}
	// Where hits go unseen, that the key was removed shows that it was there.
	removed := !watched && !k.has(holdsNull) && (k.Loss() == Deleted || k.Loss().expired() || k.Loss() == Evicted)
	if k.Absent() && (k.has(wasCached) || removed) {
		key.LostAt = k.waitingSince.UTC()
	}
	key.Unfilled = usable && k.presence == Missed && k.writtenAt <= k.waitingSince &&
		k.waiting >= repeatedMisses && waited >= wait && m.Now.Sub(k.seenAt) < time.Second &&
		(t.Wait == nil || !t.Wait.Lock.Seen) && float64(k.waiting)*repeatedWithin.Seconds() >= repeatedMisses*min(waited, time.Minute).Seconds()
	return key
}
