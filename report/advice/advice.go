// Package advice puts the fixes for an incident into words.
package advice

import (
	"fmt"
	"math"
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// The names of the fixes. docs/fixes.md has a section for each.
const (
	FixSingleFlight       = "single_flight"
	FixTokenLock          = "token_lock"
	FixTTLJitter          = "ttl_jitter"
	FixLogicalExpiry      = "logical_expiry"
	FixPrewarm            = "prewarm"
	FixLocalCache         = "local_cache"
	FixCDN                = "cdn"
	FixKeySharding        = "key_sharding"
	FixReadModel          = "read_model"
	FixNullCaching        = "null_caching"
	FixBloomFilter        = "bloom_filter"
	FixIDValidation       = "id_validation"
	FixRateLimit          = "rate_limit"
	FixCircuitBreaker     = "circuit_breaker"
	FixMoreMemory         = "more_memory"
	FixFillOnMiss         = "fill_on_miss"
	FixNarrowInvalidation = "narrow_invalidation"
	FixLongerTTL          = "longer_ttl"
	FixShorterTTL         = "shorter_ttl"
	FixSetTTL             = "set_ttl"
	FixLessMemory         = "less_memory"
	FixSplitValue         = "split_value"
	FixCacheQuery         = "cache_query"
)

const (
	servesStale = " It serves stale data, so it is not for prices, stock or permissions."
	// slowLoadSeconds is the load time from which the query itself is part of the trouble.
	slowLoadSeconds = 1
	maxAdvice       = 5
)

func fix(name, why string) report.Advice { return report.Advice{Fix: name, Why: why} }

// For returns the step to take at once, and then the lasting fixes that fit an incident's evidence, best
// first. Any figure may be unknown, which is zero, and is then left out.
func For(i *report.Incident) []report.Advice {
	var advice []report.Advice
	switch i.Kind {
	case report.Stampede:
		advice = adviseStampede(i)
	case report.SynchronizedExpiry:
		advice = adviseWave(i)
	case report.Avalanche:
		advice = adviseAvalanche(i)
	case report.HotKey:
		advice = adviseHotKey(i)
	case report.Penetration:
		advice = advisePenetration(i)
	}
	return append([]report.Advice{firstStep(i)}, advice[:min(len(advice), maxAdvice)]...)
}

func adviseStampede(i *report.Incident) []report.Advice {
	if i.LogOnly() {
		return adviseUnseenCache(i)
	}
	var advice []report.Advice
	switch {
	case i.Defence == report.ProcessLock || i.Defence == report.ShortLock:
	case i.Unconfirmed:
		advice = append(advice, circuitBreaker(i))
	case i.Cause == report.CauseSlotRollover:
		advice = append(advice, prewarm(i))
	}
	if i.Defence != report.ProcessLock && i.Defence != report.ShortLock && !ownProcesses(i) {
		advice = append(advice, singleFlightLoad(i))
	}
	advice = append(advice, tokenLock(i))
	switch {
	case i.Cause == report.CauseExpiry || i.Cause == "":
		advice = append(advice, logicalExpiry(i))
	case i.Cause == report.CauseEviction:
		advice = append(advice, moreMemory())
	case advice[0].Fix != FixPrewarm:
		advice = append(advice, prewarm(i))
	}
	if i.LoadSeconds >= slowLoadSeconds {
		advice = append(advice, readModel(i))
	}
	if advice[0].Fix != FixCircuitBreaker {
		advice = append(advice, circuitBreaker(i))
	}
	return advice
}

// ownProcesses reports whether nearly each load had a connection or a host to itself, as with PHP-FPM. A lock
// inside a process then has nothing to merge.
func ownProcesses(i *report.Incident) bool {
	return i.Connections > 1 && 4*uint64(i.Connections) >= 3*i.OriginLoads || i.Hosts > 1 && 2*uint64(i.Hosts) > i.OriginLoads
}

// adviseUnseenCache is for a stampede that only the database saw. Its cache may be inside the
// application, so no fix rests on Redis alone.
func adviseUnseenCache(i *report.Incident) []report.Advice {
	advice := []report.Advice{
		fix(FixSingleFlight, "Load through the cache instead of checking it and then putting, so that one request loads while the others wait: "+
			"get(key, loader) in Caffeine, @Cacheable(sync = true) in Spring, singleflight in Go."+
			known(i.OriginLoads, " %s loads become one for each process.", units.Number(i.OriginLoads))),
		fix(FixLogicalExpiry, "Refresh the entry in the background before it expires, while readers get the old value: refreshAfterWrite in Caffeine."+servesStale),
		fix(FixTokenLock, "If each process already loads only once, share the result through Redis, and hold all processes to one load with a lock there."),
	}
	if i.LoadSeconds >= slowLoadSeconds {
		advice = append(advice, readModel(i))
	}
	return append(advice, circuitBreaker(i))
}

func adviseWave(i *report.Incident) []report.Advice {
	var advice []report.Advice
	switch {
	case i.Cause == report.CauseSlotRollover:
		advice = append(advice, prewarm(i))
	case i.Unconfirmed:
		return []report.Advice{
			fix(FixFillOnMiss, "Let a reader that misses store what it loaded"+
				known(i.DistinctKeys, ", so that each of the %s keys is loaded once and not on every read", units.Number(i.DistinctKeys))+"."),
			fix(FixPrewarm, "Have the job rewrite the keys well within their TTL"+known(i.TTLSeconds, " of %s", units.Seconds(i.TTLSeconds))+
				", and alert when it has not run."),
			limitLoads(i), circuitBreaker(i),
		}
	case i.SlotSeconds > 0:
		advice = append(advice, prewarm(i), logicalExpiry(i))
	default:
		advice = append(advice, ttlJitter(i), logicalExpiry(i))
	}
	if loadsOverlap(i) {
		advice = append(advice, tokenLock(i))
	}
	if i.LoadSeconds >= slowLoadSeconds {
		advice = append(advice, readModel(i))
	}
	return append(advice, limitLoads(i), circuitBreaker(i))
}

func adviseAvalanche(i *report.Incident) []report.Advice {
	advice := []report.Advice{prewarm(i), limitLoads(i), circuitBreaker(i)}
	switch i.Cause {
	case report.CauseEviction:
		advice[0] = moreMemory()
	case report.CauseInvalidation:
		advice[0] = narrowInvalidation(i)
	case report.CauseUnknown:
		advice[0], advice[1] = advice[1], advice[0]
	}
	if i.Unconfirmed {
		advice[0], advice[2] = advice[2], advice[0]
	} else if loadsOverlap(i) {
		advice = slices.Insert(advice, 1, tokenLock(i))
	}
	if i.Surge() { // Redis is there, and a copy would be as stale as its keys
		return advice
	}
	return append(advice, fix(FixLocalCache,
		"Keep the busiest keys in each process too, for about 5 s, so that they reach the origin at most that often while Redis is empty."+servesStale))
}

// loadsOverlap reports whether many keys were loaded more than once. Whether by one process is not known, so the lock must be in Redis.
func loadsOverlap(i *report.Incident) bool {
	return i.DistinctKeys > 0 && 2*i.OriginLoads >= 3*i.DistinctKeys
}

func adviseHotKey(i *report.Incident) []report.Advice {
	const rateForEachShard = 250
	shards := math.Min(math.Max(math.Ceil(i.PeakRate/rateForEachShard), 4), 64)
	each := known(i.PeakRate, ", at about %s commands a second each", units.Rounded(i.PeakRate/shards))
	const spread = " This spreads the load only if they lie on different nodes."
	if i.Scripted {
		return []report.Advice{
			fix(FixKeySharding, fmt.Sprintf("Split it into %.0f keys%s, or keep as many copies if the scripts only read it.", shards, each)+spread),
			fix(FixLocalCache, "If the scripts only read it, keep their result in each process for 1 s."+servesStale),
			fix(FixRateLimit, "If a few clients run the scripts, limit each."),
		}
	}
	if 2*i.Writes > i.Reads { // too often written for a copy to stay true
		return []report.Advice{
			fix(FixKeySharding, fmt.Sprintf("Split it into %.0f keys%s: write to one at random, and combine them when reading.", shards, each)+spread),
			fix(FixReadModel, "Gather the updates in each process, write them once a second, and let readers use that summary."+servesStale),
			fix(FixRateLimit, "If a few clients send the writes, limit each"+known(i.PeakRate, ": together they reached %s commands a second", units.Rounded(i.PeakRate))+"."),
		}
	}
	return []report.Advice{
		fix(FixLocalCache, "Keep it in each process for 1 s, in front of Redis"+
			known(i.PeakRate, ": %s reads a second become one for each process", units.Rounded(i.PeakRate))+". In PHP, use APCu."+servesStale),
		fix(FixKeySharding, fmt.Sprintf("Keep %.0f copies%s: read one at random, and write to all.", shards, each)+spread),
		fix(FixCDN, "If the response is the same for every user, let a CDN keep it for 5 s (Cache-Control: s-maxage=5)."+servesStale),
	}
}

func advisePenetration(i *report.Incident) []report.Advice {
	validate := fix(FixIDValidation, "Reject ids of the wrong form or beyond the highest one issued, before the cache is asked.")
	idsRepeat := i.Key != "" || i.DistinctKeys > 0 && 2*i.DistinctKeys < i.OriginLoads
	if i.Defence == report.IgnoredMarkers || idsRepeat && i.Defence != report.UnusedMarkers {
		return []report.Advice{nullCaching(i), validate, bloomFilter(i, ""), limitClients(i)}
	}
	markers := "The ids seldom repeat, so null markers would not help. "
	if i.Defence == report.UnusedMarkers {
		markers = "The null markers fall short: the ids never repeat, so the markers only take up memory. "
	}
	if i.InIDOrder {
		validate.Why = "The ids are walked in order. " + validate.Why + " Random public ids leave nothing to walk."
		return []report.Advice{validate, limitClients(i), bloomFilter(i, markers)}
	}
	if i.FewClients {
		return []report.Advice{limitClients(i), bloomFilter(i, markers), validate}
	}
	return []report.Advice{bloomFilter(i, markers), validate, limitClients(i)}
}

// known formats a clause that rests on a figure, or leaves it out if the figure is unknown.
func known[N int | uint64 | float64](figure N, format, text string) string {
	if figure <= 0 {
		return ""
	}
	return fmt.Sprintf(format, text)
}
