package findings

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func at(seconds int) time.Time { return time.Unix(1_800_000_000+int64(seconds), 0) }

// twoMinutes returns a report on two minutes of these patterns.
func twoMinutes(patterns ...report.PatternStats) *report.Report {
	return &report.Report{Start: at(0), WindowStart: at(0), End: at(120), Patterns: patterns}
}

// loading returns a pattern whose loads take 10 ms each.
func loading(reads uint64, c report.Causes) report.PatternStats {
	loads := c.Sum()
	traffic := report.Traffic{Reads: reads, Writes: loads, Fills: loads, OriginLoads: loads, LoadsByCause: c}
	return report.PatternStats{Pattern: "product:*", Traffic: traffic, Total: traffic, DistinctKeys: loads, OriginSeconds: float64(loads) / 100}
}

// withTTLs gives p a TTL of 5 min, the loads under each other TTL, and 200 MB.
func withTTLs(p report.PatternStats, loads ...uint64) report.PatternStats {
	for n, factor := range []float64{0.25, 0.5, 2, 4} {
		more := int64(180e6 * (factor - 1))
		p.TTLOptions = append(p.TTLOptions, report.TTLOption{TTLSeconds: 300 * factor, OriginLoads: loads[n], Bytes: uint64(200e6 + more), MoreBytes: more})
	}
	return p
}

func expiring() report.PatternStats {
	return withTTLs(loading(50_000, report.Causes{Expiry: 5904, FirstUse: 2296}), 20_000, 12_000, 5658, 4000)
}

func edited(r *report.Report, edit func(*report.Report)) *report.Report {
	edit(r)
	return r
}

func withIncidents(p report.PatternStats, kind report.Kind, loads uint64, spans ...[2]int) *report.Report {
	r := twoMinutes(p)
	for _, s := range spans {
		r.Incidents = append(r.Incidents, report.Incident{Kind: kind, Pattern: p.Pattern, Start: at(s[0]), End: at(s[1]), OriginLoads: loads, DistinctKeys: 1})
	}
	return r
}

func wave(ttl float64) *report.Report {
	return edited(withIncidents(expiring(), report.SynchronizedExpiry, 5900, [2]int{50, 55}), func(r *report.Report) {
		r.Incidents[0].DistinctKeys, r.Incidents[0].TTLSeconds = 5900, ttl
	})
}

func rewritten(ttl float64, unreadBytes uint64) report.PatternStats {
	return report.PatternStats{
		Pattern: "feed:*", Traffic: report.Traffic{Reads: 9000, Writes: 4000}, DistinctKeys: 10_000,
		TTL: report.TTLRange{Min: ttl, Mean: ttl, Max: ttl}, Unread: report.Unread{Share: 0.6, Bytes: unreadBytes},
	}
}

func withCurve(p report.PatternStats, loads ...uint64) *report.Report {
	r := twoMinutes(p)
	for n, bytes := range []uint64{500e6, 1e9, 2e9} {
		r.MemoryOptions = append(r.MemoryOptions, report.MemoryOption{Bytes: bytes, OriginLoads: loads[n], MissRatio: float64(loads[n]) / float64(p.Reads), Current: n == 1})
	}
	return r
}

// holding watches a cache of 1 GB for two hours. Half as much would do for the products.
func holding(products, sessions uint64) *report.Report {
	r := withCurve(loading(20_000, report.Causes{FirstUse: 100}), 102, 100, 100)
	r.Start, r.Patterns[0].Stored = at(-7200), &report.Stored{Bytes: products}
	r.Patterns = append(r.Patterns, report.PatternStats{Pattern: "session:*", Stored: &report.Stored{Bytes: sessions}})
	return r
}

// exports are 50 MB of which no read is seen, in windows.
var (
	exports      = report.PatternStats{Pattern: "export:*", Traffic: report.Traffic{Writes: 2000}, DistinctKeys: 2000, Unread: report.Unread{Share: 1, Bytes: 50e6}}
	healthyReads = report.PatternStats{Pattern: "user:*", Traffic: report.Traffic{Reads: 9000}, Total: report.Traffic{Reads: 9000}}
)

func withQuery(q report.Query) *report.Report {
	q.Query, q.Count, q.Seconds, q.SpanSeconds = "SELECT a FROM t", 2000, 40, 120
	return edited(twoMinutes(), func(r *report.Report) { r.Queries = []report.Query{q} })
}

func withBigKey(key string, bytes uint64, rate float64) *report.Report {
	return edited(twoMinutes(), func(r *report.Report) {
		r.BigKeys = []report.BigKey{{Key: key, Pattern: "menu:*", Bytes: bytes, Rate: rate}}
	})
}

func TestWhatIsWorthAFinding(t *testing.T) {
	duplicates, absent := loading(9000, report.Causes{Expiry: 100, Duplicate: 900}), loading(9000, report.Causes{Absent: 2000})
	longWatch := func(r *report.Report) { r.Start = at(-7200) }
	for name, c := range map[string]struct {
		report *report.Report
		kind   report.FindingKind
		saving report.Saving
		says   string
	}{
		"a TTL that is too short": {twoMinutes(expiring()), report.LongerTTL, report.Saving{OriginSecondsPerMinute: 12.71, LoadsPerMinute: 1271},
			"`product:*` costs the database 41 s a minute; 72% of its loads are expiries. " +
				"A TTL of 10 min in place of 5 min would save 31% and take 180 MB more, and serves older data."},
		"a range, by its cautious end": {edited(twoMinutes(expiring()), func(r *report.Report) {
			r.Patterns[0].TTLOptions[2].Range, r.Patterns[0].TTLOptions[2].WaitSeconds = &report.Range{Min: 4100, Max: 6150}, 480
		}), report.LongerTTL, report.Saving{OriginSecondsPerMinute: 10.25, LoadsPerMinute: 1025}, "25% to 50% and take 180 MB more, and serves older data. Watch for 8 min more"},
		"no more than the expiries": {twoMinutes(withTTLs(loading(50_000, report.Causes{Expiry: 2000, Unknown: 6000}), 9e4, 9e4, 10, 10)),
			report.LongerTTL, report.Saving{OriginSecondsPerMinute: 10, LoadsPerMinute: 1000}, "would save 25%"},
		"dear expiries with no options":                         {twoMinutes(loading(50_000, report.Causes{Expiry: 6000})), report.LongerTTL, report.Saving{}, "cannot be told yet"},
		"dear expiries that no TTL helps":                       {report: twoMinutes(withTTLs(loading(50_000, report.Causes{Expiry: 6000}), 9000, 7000, 5900, 5800))},
		"a high hit ratio":                                      {report: twoMinutes(withTTLs(loading(400_000, report.Causes{Expiry: 3000}), 12_000, 6000, 1500, 1200))},
		"a high hit ratio, where only the long step saves much": {report: twoMinutes(withTTLs(loading(400_000, report.Causes{Expiry: 3000}), 12_000, 6000, 1500, 750))},
		"a hit ratio of 95%":                                    {report: twoMinutes(withTTLs(loading(40_000, report.Causes{Expiry: 2000}), 8000, 4000, 1000, 500))},
		"a busy cache that nearly always hits":                  {report: twoMinutes(withTTLs(loading(6e6, report.Causes{Expiry: 20_000}), 8e4, 4e4, 1e4, 5000))},
		"the same, with no options":                             {report: twoMinutes(loading(6e6, report.Causes{Expiry: 20_000}))},
		"keys that have had no time to expire": {edited(twoMinutes(withTTLs(loading(20_000, report.Causes{Expiry: 2000, FirstUse: 2000}), 9000, 6000, 2000, 2000)),
			func(r *report.Report) { r.Patterns[0].TTLOptions[2].WaitSeconds = 120 }), report.LongerTTL, report.Saving{OriginSecondsPerMinute: 5, LoadsPerMinute: 500}, "would save 25%"},
		"a range that reaches into unknown loads": {edited(twoMinutes(withTTLs(loading(20_000, report.Causes{Expiry: 3000, Unknown: 5000}), 2e4, 1e4, 5000, 3000)),
			func(r *report.Report) { r.Patterns[0].TTLOptions[2].Range = &report.Range{Min: 4000, Max: 6000} }), report.LongerTTL,
			report.Saving{OriginSecondsPerMinute: 10, LoadsPerMinute: 1000}, "the cause of 63% is unknown. A TTL of 10 min in place of 5 min would save 25% to 50%"},
		"reloads early in the watch": {edited(twoMinutes(loading(50_000, report.Causes{Unknown: 6000})), func(r *report.Report) { r.Patterns[0].TTL.Max = 300 }),
			report.LongerTTL, report.Saving{}, "If they expired"},
		"a wave that did not come again": {report: wave(4)},
		"a wave once a day":              {report: wave(86400)},
		"a wave that is due again":       {wave(100), report.LongerTTL, report.Saving{OriginSecondsPerMinute: 12.71, LoadsPerMinute: 1271}, "72%"},
		"a quiet cache":                  {report: twoMinutes(withTTLs(loading(200, report.Causes{Expiry: 100}), 180, 150, 50, 25))},
		"a short watch":                  {report: edited(twoMinutes(expiring()), func(r *report.Report) { r.End = at(5) })},
		"a cold start":                   {report: twoMinutes(loading(50_000, report.Causes{FirstUse: 9000, Duplicate: 6000, Expiry: 50}))},
		"the overflow":                   {report: edited(twoMinutes(expiring()), func(r *report.Report) { r.Patterns[0].Pattern = report.OverflowPattern })},

		"one stampede": {report: withIncidents(duplicates, report.Stampede, 880, [2]int{50, 51})},
		"stampedes all along": {withIncidents(duplicates, report.Stampede, 300, [2]int{10, 11}, [2]int{50, 51}, [2]int{90, 91}),
			report.DuplicateLoads, report.Saving{OriginSecondsPerMinute: 4.5, LoadsPerMinute: 450}, "90% of its loads are duplicates"},
		"a slow stampede beside quick lookups": {report: edited(withIncidents(loading(900, report.Causes{Duplicate: 23, Expiry: 1, Absent: 100}), report.Stampede, 24, [2]int{9, 11}),
			func(r *report.Report) { r.Patterns[0].OriginSeconds, r.Incidents[0].OriginSeconds = 36.1, 36 })},
		"one slow load":     {report: edited(twoMinutes(withTTLs(loading(900, report.Causes{Expiry: 1}), 4, 2, 0, 0)), func(r *report.Report) { r.Patterns[0].OriginSeconds = 60 })},
		"a scan that ended": {report: withIncidents(absent, report.Penetration, 1900, [2]int{10, 80})},
		"a scan that goes on": {withIncidents(absent, report.Penetration, 1900, [2]int{10, 120}),
			report.AbsentIDs, report.Saving{OriginSecondsPerMinute: 9.9, LoadsPerMinute: 990}, "Bloom filter"},
		"dead links among many good ids": {edited(withIncidents(absent, report.Penetration, 2000, [2]int{0, 120}), func(r *report.Report) { r.Incidents[0].DistinctKeys = 50 }),
			report.AbsentIDs, report.Saving{OriginSecondsPerMinute: 9.5, LoadsPerMinute: 950}, "The same ids come again"},
		"dead links, untimed": {edited(twoMinutes(absent), func(r *report.Report) { r.Patterns[0].DistinctKeys, r.Patterns[0].OriginSeconds = 10, 0 }),
			report.AbsentIDs, report.Saving{LoadsPerMinute: 990}, "at least 990 loads a minute"},

		"evictions": {withCurve(loading(20_000, report.Causes{Eviction: 3000, FirstUse: 5000}), 12_000, 8000, 4000),
			report.MoreMemory, report.Saving{OriginSecondsPerMinute: 15, LoadsPerMinute: 1500}, "2.0 GB in place of 1.0 GB"},
		"spare memory":                   {holding(900e6, 0), report.LessMemory, report.Saving{Bytes: 400e6}, "up to 2% more loads"},
		"dear evictions with no curve":   {twoMinutes(loading(6000, report.Causes{Eviction: 4500, FirstUse: 1500})), report.MoreMemory, report.Saving{}, "23 s a minute. That is 75% of all loads"},
		"cheap evictions with no curve":  {report: twoMinutes(loading(600, report.Causes{Eviction: 600}))},
		"room below maxmemory":           {report: holding(450e6, 0)},
		"spare memory beside sessions":   {report: holding(600e6, 300e6)},
		"spare memory after two minutes": {report: edited(holding(900e6, 0), func(r *report.Report) { r.Start = at(0) })},
		"a TTL that is too long": {edited(withCurve(withTTLs(loading(20_000, report.Causes{FirstUse: 100}), 130, 101, 100, 100), 100, 100, 100), longWatch),
			report.ShorterTTL, report.Saving{Bytes: 90e6}, "150 s in place of 5 min"},
		"sessions, which have no origin": {report: twoMinutes(withTTLs(loading(20_000, report.Causes{}), 0, 0, 0, 0))},
		"unread values": {twoMinutes(report.PatternStats{Pattern: "feed:*", Traffic: report.Traffic{Writes: 1000}, Unread: report.Unread{Share: 0.9, Bytes: 80e6}}),
			report.UnreadValues, report.Saving{Bytes: 80e6}, "450 writes a minute"},
		"a modest job that nobody reads": {twoMinutes(report.PatternStats{Pattern: "feed:*", Traffic: report.Traffic{Writes: 2400}, Unread: report.Unread{Share: 0.95, Bytes: 1e6}}),
			report.UnreadValues, report.Saving{Bytes: 1e6}, "1,140 writes a minute"},
		"a write-through cache":              {report: twoMinutes(report.PatternStats{Pattern: "feed:*", Traffic: report.Traffic{Writes: 9000}, Unread: report.Unread{Share: 0.6, Bytes: 5e6}})},
		"values that had no time to be read": {report: twoMinutes(rewritten(3600, 80e6))},
		"values that had their time":         {twoMinutes(rewritten(60, 80e6)), report.UnreadValues, report.Saving{Bytes: 80e6}, "60% of those written"},
		"most of a small cache":              {twoMinutes(rewritten(60, 10e6)), report.UnreadValues, report.Saving{Bytes: 10e6}, "10 MB"},
		"a part of a small cache":            {report: twoMinutes(rewritten(60, 10e6), report.PatternStats{Pattern: "user:*", Stored: &report.Stored{Bytes: 30e6}})},
		"locks":                              {report: twoMinutes(report.PatternStats{Pattern: "lock:*", Traffic: report.Traffic{Writes: 90_000}, Unread: report.Unread{Share: 1, Bytes: 9000}})},
		"sessions, most of them of robots": {report: twoMinutes(report.PatternStats{
			Pattern: "session:*", Traffic: report.Traffic{Reads: 7000, Writes: 2400}, Unread: report.Unread{Share: 0.85, Bytes: 3e6},
		})},
		"only written": {twoMinutes(exports, healthyReads), report.UnreadValues, report.Saving{Bytes: 50e6}, "No read was seen in 2 min"},
		"a cache that is filled before its readers come": {report: twoMinutes(exports)},
		"only written, for a few seconds":                {report: edited(twoMinutes(exports, healthyReads), func(r *report.Report) { r.End = at(3) })},
		"loaded once, and no longer written":             {report: twoMinutes(report.PatternStats{Pattern: "export:*", Unread: exports.Unread}, healthyReads)},
		"growth": {twoMinutes(report.PatternStats{Pattern: "log:*", Stored: &report.Stored{Bytes: 1e9, GrowthPerHour: 50e6}}),
			report.GrowthWithoutTTL, report.Saving{GrowthPerHour: 50e6}, "1.2 GB a day"},

		"a big key":                        {withBigKey("menu:all", 2e6, 55e6), report.BigKeyInUse, report.Saving{BytesPerSecond: 49.5e6}, "`menu:all` is 2.0 MB and moves 55 MB/s"},
		"a big key with no name":           {withBigKey("", 2e6, 55e6), report.BigKeyInUse, report.Saving{BytesPerSecond: 49.5e6}, "A key of `menu:*` is"},
		"a smaller key that moves as much": {withBigKey("menu:all", 60e3, 55e6), report.BigKeyInUse, report.Saving{BytesPerSecond: 49.5e6}, "60 kB"},
		"a key that is only busy":          {report: withBigKey("menu:all", 10e3, 10e6)},
		"a big key seldom read":            {report: withBigKey("menu:all", 2e6, 1e5)},
		"an uncached query": {withQuery(report.Query{Uncached: true, Repeats: 1500}),
			report.UncachedQuery, report.Saving{OriginSecondsPerMinute: 15, LoadsPerMinute: 750}, "75% of its executions"},
		"a query that never repeats": {report: withQuery(report.Query{Uncached: true, Repeats: 20})},
		"a cached query":             {report: withQuery(report.Query{Repeats: 1500})},
		"nothing":                    {report: &report.Report{}},
	} {
		switch got := Of(c.report); {
		case got == nil || len(got) != min(len(c.kind), 1):
			t.Errorf("%s: want %q, got %+v", name, c.kind, got)
		case len(got) == 1 && (got[0].Kind != c.kind || fmt.Sprintf("%.4v", got[0].Saving) != fmt.Sprintf("%.4v", c.saving) || !strings.Contains(got[0].Text, c.says)):
			t.Errorf("%s: want %s, %+v and %q, got %+v", name, c.kind, c.saving, c.says, got[0])
		}
	}
}

func TestNoLoadIsSavedTwice(t *testing.T) {
	got := Of(twoMinutes(withTTLs(loading(50_000, report.Causes{Expiry: 3000, Duplicate: 6000, Absent: 2000}), 2e4, 2e4, 2000, 2000)))
	var saved float64
	for _, f := range got {
		saved += 2 * f.Saving.LoadsPerMinute
	}
	if len(got) != 3 || math.Round(saved) > 11_000 {
		t.Errorf("%v of 11,000 loads are saved by %+v", saved, got)
	}
}

func TestATTLSavesItsShareOfWhatTheDuplicatesLeave(t *testing.T) {
	got := Of(twoMinutes(withTTLs(loading(20_000, report.Causes{Expiry: 2000, Duplicate: 6000}), 2e4, 2e4, 4000, 2000)))
	if len(got) != 2 || got[1].Saving.LoadsPerMinute != 500 || !strings.Contains(got[1].Text, "would save 50% of what is left without the duplicates") {
		t.Errorf("got %+v", got)
	}
}

func TestEachCacheKeepsItsBestInItsOwnTime(t *testing.T) {
	crowded := twoMinutes()
	for n := range 3 * MaxPerCache {
		crowded.BigKeys = append(crowded.BigKeys, report.BigKey{Pattern: fmt.Sprint(n), Bytes: 1e6, Rate: float64(100e6 + n*1e6)})
	}
	late := edited(twoMinutes(expiring()), func(r *report.Report) { r.Start, r.WindowStart, r.End = at(9000), at(9000), at(9120) })
	got := Of(report.JoinCaches(map[string]*report.Report{"a": crowded, "b": late}))
	if last := got[len(got)-1]; len(got) != MaxPerCache+1 || got[0].Pattern != "59" || got[0].Cache != "a" || last.Cache != "b" || last.Saving.LoadsPerMinute != 1271 {
		t.Errorf("got %+v", got)
	}
}

func TestRollingFindingsDoNotFlap(t *testing.T) {
	var (
		steady  Steady
		changes []int
		listed  bool
	)
	for second := range 1200 {
		rate := 0.0
		switch {
		case second == 10: // a blip
			rate = 50e6
		case second >= 100 && second < 600: // on both sides of the bar
			rate = leastBandwidth * (1 + 0.2*math.Sin(float64(second-100)/80))
		case second >= 720 && second < 800: // after a window without it
			rate = leastBandwidth
		}
		r := withBigKey(fmt.Sprint("menu:", second%2), 2e6, rate)
		r.Rolling, r.End = true, at(second)
		if now := len(steady.Of(r)) == 1; now != listed {
			listed, changes = now, append(changes, second)
		}
	}
	if want := []int{105, 979}; !slices.Equal(changes, want) {
		t.Errorf("it came and went at %v, want %v", changes, want)
	}
}
