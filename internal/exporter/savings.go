package exporter

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/drover/drover/report"
)

const (
	maxFindings     = 10 // up to 3 series each
	maxCostly       = 15 // patterns; 8 series each
	maxStored       = 15 // patterns; 4 series each
	maxTTLOptions   = 5  // patterns; 8 series each
	maxBigKeys      = 10 // 2 series each
	maxMemoryCurves = 2  // servers or clusters; 2 series for each size

	// leastBigKeyRate keeps out the large values that are written once, which would be other keys at each scrape.
	leastBigKeyRate = 100e3

	secondsInMinute, secondsInHour = 60, 3600
)

// savingMetrics say what the cache costs on an ordinary day, and what would make that less.
type savingMetrics struct {
	findings, rank                                  metric
	seconds, loads, memory, bandwidth, growth       metric
	causes, originSeconds                           metric
	keys, bytes, keysWithoutTTL, bytesWithoutTTL    metric
	bigBytes, bigRate                               metric
	ttlLoads, ttlBytes, memoryMissRatio, memorySize metric
}

func newSavingMetrics() savingMetrics {
	finding := func(name, help string) metric {
		return gauge("finding_"+name, help, "kind", "fix", "pattern", "query", "keyspace")
	}
	return savingMetrics{
		findings:  gauge("findings", "Changes that are worth making.", "kind"),
		rank:      finding("rank", "A finding's place in its cache's list; 1 saves most."),
		seconds:   finding("saved_origin_seconds_per_second", "The database's time that the change would save."),
		loads:     finding("saved_origin_loads_per_second", "Origin loads that the change would save."),
		memory:    finding("saved_memory_bytes", "Memory that the change would free."),
		bandwidth: finding("saved_bandwidth_bytes_per_second", "Traffic that the change would save."),
		growth:    finding("saved_growth_bytes_per_second", "Growth of memory that the change would end."),

		causes:        counter("pattern_loads_by_cause_total", "Origin loads, by why the key was missing.", "pattern", "cause"),
		originSeconds: gauge("pattern_origin_seconds_per_second", "The database's time on a pattern's loads in the recent window.", "pattern"),

		keys:            gauge("pattern_stored_keys", "Estimated number of keys that the server holds.", "pattern"),
		bytes:           gauge("pattern_stored_bytes", "Estimated memory that they take.", "pattern"),
		keysWithoutTTL:  gauge("pattern_stored_keys_without_ttl", "Estimated number of stored keys that never expire.", "pattern"),
		bytesWithoutTTL: gauge("pattern_stored_without_ttl_bytes", "Estimated memory of the keys that never expire.", "pattern"),

		bigBytes: gauge("big_key_bytes", "The size of a large key that is in use.", "db", "key", "keyspace", "pattern"),
		bigRate:  gauge("big_key_bytes_per_second", "What its reads and writes move.", "db", "key", "keyspace", "pattern"),

		ttlLoads:        gauge("ttl_option_origin_loads_per_second", "A pattern's origin loads if its TTL were multiplied by factor.", "pattern", "factor"),
		ttlBytes:        gauge("ttl_option_bytes", "Its memory with that TTL.", "pattern", "factor"),
		memoryMissRatio: gauge("memory_option_miss_ratio", "The miss ratio if the cache's memory were multiplied by factor.", "keyspace", "factor"),
		memorySize:      gauge("memory_option_bytes", "That memory.", "keyspace", "factor"),
	}
}

func (m *savingMetrics) collect(s scrape, r *report.Report) {
	m.collectFindings(s, r.Findings)
	m.collectStored(s, r)
	m.collectMemory(s, r.MemoryOptions)
	if window := r.End.Sub(r.WindowStart).Seconds(); window > 0 {
		m.collectCosts(s, r.Patterns, window)
	}
}

// collectFindings has no label for a key, so that a series lasts as long as its finding.
func (m *savingMetrics) collectFindings(s scrape, findings []report.Finding) {
	counts := map[report.FindingKind]float64{}
	for n, f := range findings {
		if counts[f.Kind]++; n >= s.share(maxFindings) {
			continue
		}
		for figure, value := range map[metric]float64{
			m.rank: float64(n + 1), m.seconds: f.Saving.OriginSecondsPerMinute / secondsInMinute, m.loads: f.Saving.LoadsPerMinute / secondsInMinute,
			m.memory: float64(f.Saving.Bytes), m.bandwidth: f.Saving.BytesPerSecond, m.growth: f.Saving.GrowthPerHour / secondsInHour,
		} {
			if value > 0 {
				s.put(figure, value, string(f.Kind), f.Fix, f.Pattern, queryLabel(f.Query), f.Keyspace)
			}
		}
	}
	for _, kind := range report.FindingKinds() {
		s.put(m.findings, counts[kind], string(kind))
	}
}

// collectCosts chooses patterns by their loads since the start, which change their order far less often than a window's.
func (m *savingMetrics) collectCosts(s scrape, patterns []report.PatternStats, window float64) {
	withOptions := labelSet{limit: s.share(maxTTLOptions)}
	for _, p := range largest(patterns, s.share(maxCostly), func(p *report.PatternStats) uint64 { return p.Total.OriginLoads }) {
		c := p.Total.LoadsByCause
		for cause, loads := range map[string]uint64{
			"first_use": c.FirstUse, "expiry": c.Expiry, "eviction": c.Eviction, "invalidation": c.Invalidation,
			"absent": c.Absent, "duplicate": c.Duplicate, "unknown": c.Unknown,
		} {
			s.put(m.causes, float64(loads), p.Pattern, cause)
		}
		if p.OriginSeconds > 0 || p.OriginLoads == 0 {
			s.put(m.originSeconds, p.OriginSeconds/window, p.Pattern)
		}
		if len(p.TTLOptions) == 0 || !withOptions.admit(p.Pattern) {
			continue
		}
		for _, o := range p.TTLOptions {
			label, _ := factor(o.TTLSeconds, p.OptionsTTL())
			s.put(m.ttlLoads, float64(o.OriginLoads)/window, p.Pattern, label)
			s.put(m.ttlBytes, float64(o.Bytes), p.Pattern, label)
		}
	}
}

func (m *savingMetrics) collectStored(s scrape, r *report.Report) {
	weight := func(p *report.PatternStats) uint64 { // a server may tell no sizes
		stored := cmp.Or(p.Stored, &report.Stored{})
		return cmp.Or(stored.Bytes, stored.Keys)
	}
	for _, p := range largest(r.Patterns, s.share(maxStored), weight) {
		s.put(m.keys, float64(p.Stored.Keys), p.Pattern)
		s.put(m.keysWithoutTTL, float64(p.Stored.KeysWithoutTTL), p.Pattern)
		if p.Stored.Bytes > 0 {
			s.put(m.bytes, float64(p.Stored.Bytes), p.Pattern)
			s.put(m.bytesWithoutTTL, float64(p.Stored.BytesWithoutTTL), p.Pattern)
		}
	}
	for _, k := range r.BigKeys[:min(len(r.BigKeys), s.share(maxBigKeys))] {
		if k.Rate < leastBigKeyRate {
			break
		}
		db := strconv.FormatUint(uint64(k.DB), 10)
		s.put(m.bigBytes, float64(k.Bytes), db, k.Key, k.Keyspace, k.Pattern)
		s.put(m.bigRate, k.Rate, db, k.Key, k.Keyspace, k.Pattern)
	}
}

func (m *savingMetrics) collectMemory(s scrape, options []report.MemoryOption) {
	keyspaces := labelSet{limit: s.share(maxMemoryCurves)}
	for _, now := range options {
		if !now.Current || now.Bytes == 0 || !keyspaces.admit(now.Keyspace) {
			continue
		}
		chosen := map[string]report.MemoryOption{"1": now}
		for _, o := range options {
			label, off := factor(float64(o.Bytes), float64(now.Bytes))
			if _, before := factor(float64(chosen[label].Bytes), float64(now.Bytes)); o.Keyspace == now.Keyspace && off < before {
				chosen[label] = o
			}
		}
		for label, o := range chosen {
			s.put(m.memoryMissRatio, o.MissRatio, o.Keyspace, label)
			s.put(m.memorySize, float64(o.Bytes), o.Keyspace, label)
		}
	}
}

// factor labels an option by the nearest of a few ratios to what is set now, and says how far off that is. With no maxmemory the true
// ratio moves with the memory in use, and would make new series at each scrape.
func factor(option, now float64) (label string, off float64) {
	off = math.Inf(1)
	for _, step := range report.MemoryFactors {
		if distance := math.Abs(math.Log(option / now / step)); distance < off {
			label, off = strconv.FormatFloat(step, 'g', -1, 64), distance
		}
	}
	return label, off
}

// largest returns the patterns whose size is greatest, and not zero.
func largest(patterns []report.PatternStats, limit int, size func(*report.PatternStats) uint64) (top []*report.PatternStats) {
	for n := range patterns {
		if size(&patterns[n]) > 0 {
			top = append(top, &patterns[n])
		}
	}
	slices.SortFunc(top, func(a, b *report.PatternStats) int {
		return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(a.Pattern, b.Pattern))
	})
	return top[:min(len(top), limit)]
}
