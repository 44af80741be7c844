package detector

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAdviceFitsTheEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		incident     Incident
		fixes, first string
	}{
		"stampede": {Incident{Kind: Stampede, Cause: CauseExpiry, OriginLoads: 3000, Hosts: 6},
			"single_flight token_lock logical_expiry circuit_breaker", "3,000 loads become one for each process, on 6 hosts"},
		"slow origin after a DEL": {Incident{Kind: Stampede, Cause: CauseInvalidation, LoadSeconds: 4},
			"single_flight token_lock prewarm read_model circuit_breaker", "check the cache again"},
		"lock in each process": {Incident{Kind: Stampede, Cause: CauseExpiry, Defence: ProcessLock, OriginLoads: 12, Hosts: 12},
			"token_lock logical_expiry circuit_breaker", "only inside each process: there were still 12 loads, from 12 hosts"},
		"short lock": {Incident{Kind: Stampede, Cause: CauseEviction, Defence: ShortLock, LockSeconds: 0.1, LoadSeconds: 0.9},
			"token_lock more_memory circuit_breaker", "expires after 100 ms, before the load ends (900 ms)"},
		"in the log alone": {Incident{Kind: Stampede, Query: "SELECT a FROM b", OriginLoads: 60, LoadSeconds: 2},
			"single_flight logical_expiry token_lock read_model circuit_breaker", "get(key, loader) in Caffeine"},
		"no answer": {Incident{Kind: Stampede, Cause: CauseExpiry, Unconfirmed: true},
			"circuit_breaker single_flight token_lock logical_expiry", "half-open"},
		"one slot key": {Incident{Kind: Stampede, Cause: CauseSlotRollover, SlotSeconds: 60, DistinctKeys: 1},
			"prewarm single_flight token_lock circuit_breaker", "every 60 s"},
		"wave": {Incident{Kind: SynchronizedExpiry, TTLSeconds: 300, DistinctKeys: 12000, OriginLoads: 12000, PeakRate: 4000},
			"ttl_jitter logical_expiry rate_limit circuit_breaker", "TTL 300 s + 0 to 60 s of jitter spreads 12,000 reloads to about 200 a second"},
		"short TTL": {Incident{Kind: SynchronizedExpiry, TTLSeconds: 5, DistinctKeys: 1000, OriginLoads: 2000, PeakRate: 500},
			"ttl_jitter logical_expiry single_flight rate_limit circuit_breaker", "0 to 5 s"},
		"narrow jitter": {Incident{Kind: SynchronizedExpiry, TTLSeconds: 3601, JitterSeconds: 5, Defence: NarrowJitter},
			"ttl_jitter logical_expiry rate_limit circuit_breaker", "of 5 s is too narrow. TTL 3,601 s + 0 to 721 s"},
		"slot wave": {Incident{Kind: SynchronizedExpiry, Cause: CauseSlotRollover, SlotSeconds: 60, DistinctKeys: 900},
			"prewarm rate_limit circuit_breaker", "15 s before the slot turns (every 60 s), at about 60 a second"},
		"flush":    {Incident{Kind: Avalanche, Cause: CauseFlush, DistinctKeys: 5000}, "prewarm rate_limit circuit_breaker local_cache", "5,000 keys"},
		"failover": {Incident{Kind: Avalanche, Cause: CauseFailover}, "prewarm rate_limit circuit_breaker local_cache", "finished its sync"},
		"storm":    {Incident{Kind: Avalanche, Cause: CauseEviction}, "more_memory rate_limit circuit_breaker local_cache", "maxmemory"},
		"read":     {Incident{Kind: HotKey, Reads: 9000, PeakRate: 8000}, "local_cache key_sharding cdn", "8,000 reads a second"},
		"written":  {Incident{Kind: HotKey, Writes: 9000, PeakRate: 2000}, "key_sharding read_model rate_limit", "8 keys, at about 250"},
		"scan": {Incident{Kind: Penetration, OriginLoads: 900, DistinctKeys: 900, PatternKeys: 50000},
			"bloom_filter id_validation rate_limit", "60 kB for the 50,000"},
		"scan with markers": {Incident{Kind: Penetration, Defence: UnusedMarkers}, "bloom_filter id_validation rate_limit", "markers fall short"},
		"one absent id": {Incident{Kind: Penetration, OriginLoads: 900, DistinctKeys: 1},
			"null_caching id_validation bloom_filter rate_limit", "900 loads become 1 in that time. Never cache a failure"},
		"ignored markers": {Incident{Kind: Penetration, Defence: IgnoredMarkers}, "null_caching id_validation bloom_filter rate_limit", "taken for a miss"},
	} {
		advice := advise(&c.incident)
		var fixes []string
		for _, a := range advice {
			fixes = append(fixes, a.Fix)
		}
		if got := strings.Join(fixes, " "); got != c.fixes || !strings.Contains(advice[0].Why, c.first) {
			t.Errorf("%s: got %s: %s\nwant %s: %s", name, got, advice[0].Why, c.fixes, c.first)
		}
	}
}

func TestAdviceKeepsItsRulesWhateverTheEvidence(t *testing.T) {
	manual, err := os.ReadFile("../docs/fixes.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range Kinds() {
		for _, cause := range []Cause{"", CauseExpiry, CauseInvalidation, CauseEviction, CauseColdStart, CauseSlotRollover, CauseFlush, CauseRestart, CauseFailover} {
			for _, defence := range []Defence{"", ProcessLock, ShortLock, NarrowJitter, UnusedMarkers, IgnoredMarkers} {
				for bits := range 1 << 8 {
					bit := func(n int) uint64 { return uint64(bits >> n & 1) }
					checkAdvice(t, string(manual), &Incident{
						Kind: kind, Cause: cause, Defence: defence, Query: "secret", Pattern: strings.Repeat("secret:*", int(bit(7))), Key: strings.Repeat("secret:1", int(bit(0))),
						Unconfirmed: bit(1) == 1, SlotSeconds: float64(60 * bit(2)), TTLSeconds: float64(300 * bit(3)), LoadSeconds: float64(2 * bit(3)),
						OriginLoads: 900 * bit(4), Writes: 900 * bit(4), DistinctKeys: 300 * bit(5), PeakRate: float64(500 * bit(6)), Hosts: int(bit(6)),
					})
				}
			}
		}
	}
}

func checkAdvice(t *testing.T, manual string, i *Incident) {
	t.Helper()
	advice := advise(i)
	if len(advice) < 3 || len(advice) > 5 {
		t.Fatalf("%+v: %d fixes", i, len(advice))
	}
	banned := []string{"secret", "%!", "NaN", "Inf", "  ", " 0 ms", " 0 s", " 0 loads", " 0 keys", " 0 hosts"}
	if i.Kind == Stampede || i.Cause == CauseSlotRollover || i.SlotSeconds > 0 {
		banned = append(banned, "jitter")
	}
	for n, a := range advice {
		stale := slices.Contains([]string{fixLogicalExpiry, fixLocalCache, fixCDN, fixReadModel}, a.Fix)
		switch {
		case slices.ContainsFunc(banned, func(s string) bool { return strings.Contains(a.Fix+a.Why, s) }):
			t.Fatalf("%+v: %+v holds one of %q", i, a, banned)
		case stale && !strings.Contains(a.Why, "not for prices, stock or permissions"):
			t.Fatalf("%+v does not warn of stale data", a)
		case slices.ContainsFunc(advice[:n], func(b Advice) bool { return b.Fix == a.Fix }):
			t.Fatalf("%+v: %s twice", i, a.Fix)
		case !strings.Contains(manual, "## `"+a.Fix+"`"):
			t.Fatalf("docs/fixes.md lacks %s", a.Fix)
		}
	}
}
