package exporter

import (
	"time"

	"github.com/drover/drover/report"
)

// ordinaryDay stages two minutes of a shop that has no incident, and much to save.
func (s *stage) ordinaryDay() {
	r := &s.next
	r.Start, r.WindowStart, r.Commands = time.Now().Add(-time.Hour), time.Now().Add(-2*time.Minute), 9_000_000
	r.Sources[0].Coverage, r.Log.Read = 1, true
	pattern := func(name string, reads uint64, seconds float64, c report.Causes) report.PatternStats {
		loads := c.FirstUse + c.Expiry + c.Eviction + c.Invalidation + c.Absent + c.Duplicate + c.Unknown
		t := report.Traffic{Reads: reads, Misses: loads, Writes: loads, OriginLoads: loads, LoadsByCause: c}
		return report.PatternStats{Pattern: name, Traffic: t, Total: t, OriginSeconds: seconds, DistinctKeys: reads / 9}
	}
	r.Patterns = []report.PatternStats{
		pattern("menu:*", 200000, 0, report.Causes{Unknown: 40}),
		pattern("product:*", 90000, 82, report.Causes{Expiry: 7200, Eviction: 900, Invalidation: 500, Duplicate: 600, FirstUse: 700, Unknown: 100}),
		pattern("user:*", 20000, 21, report.Causes{Absent: 5000, Expiry: 900}),
	}
	product := &r.Patterns[1]
	product.TTL, product.Stored = report.TTLRange{Min: 300, Mean: 300, Max: 300}, &report.Stored{Keys: 48000, Bytes: 210e6}
	product.TTLOptions = []report.TTLOption{
		{TTLSeconds: 75, OriginLoads: 21000, Bytes: 70e6, MoreBytes: -140e6}, {TTLSeconds: 150, OriginLoads: 14500, Bytes: 120e6, MoreBytes: -90e6},
		{TTLSeconds: 600, OriginLoads: 6900, Bytes: 390e6, MoreBytes: 180e6},
		{TTLSeconds: 1200, OriginLoads: 4800, Bytes: 640e6, MoreBytes: 430e6, Range: &report.Range{Min: 3000, Max: 6600}, WaitSeconds: 700},
	}
	for n, ratio := range []float64{0.41, 0.24, 0.12, 0.07, 0.06} {
		r.MemoryOptions = append(r.MemoryOptions, report.MemoryOption{Bytes: 125e6 << n, MissRatio: ratio, OriginLoads: uint64(ratio * 130000), Current: n == 2})
	}
	r.TopKeys = []report.TopKey{{Key: "menu:main", Pattern: "menu:*", Count: 150000, Rate: 1250}, {Key: "product:42", Pattern: "product:*", Count: 3300, Rate: 27}}
	r.BigKeys = []report.BigKey{{Key: "product:42", Pattern: "product:*", Bytes: 2e6, Rate: 55e6}}
	r.Queries = []report.Query{
		{Query: "SELECT * FROM products WHERE id = ?", Pattern: "product:*", Count: 300000, Seconds: 2400, SpanSeconds: 3600},
		{Query: "SELECT count(*) FROM reviews WHERE product_id = ?", Uncached: true, Count: 90000, Repeats: 70000, Seconds: 900, SpanSeconds: 3600},
	}
	r.Forecasts = []report.Forecast{{Kind: report.SynchronizedExpiry, Pattern: "product:*", DistinctKeys: 20000, ExpectedLoads: 9000, DueAt: time.Now().Add(9 * time.Hour)}}
}
