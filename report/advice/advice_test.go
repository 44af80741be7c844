package advice

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestAdviceFitsTheEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		incident     report.Incident
		fixes, first string
	}{
		"stampede": {report.Incident{Kind: report.Stampede, Cause: report.CauseExpiry, OriginLoads: 3000, Hosts: 6},
			"single_flight token_lock logical_expiry circuit_breaker", "3,000 loads become one for each process, on 6 hosts"},
		"slow origin after a DEL": {report.Incident{Kind: report.Stampede, Cause: report.CauseInvalidation, LoadSeconds: 4},
			"single_flight token_lock prewarm read_model circuit_breaker", "check the cache again"},
		"lock in each process": {report.Incident{Kind: report.Stampede, Cause: report.CauseExpiry, Defence: report.ProcessLock, OriginLoads: 12, Hosts: 12},
			"token_lock logical_expiry circuit_breaker", "only inside each process: there were still 12 loads, from 12 hosts"},
		"short lock": {report.Incident{Kind: report.Stampede, Cause: report.CauseEviction, Defence: report.ShortLock, LockSeconds: 0.1, LoadSeconds: 0.9},
			"token_lock more_memory circuit_breaker", "expires after 100 ms, before the load ends (900 ms)"},
		"a process for each load": {report.Incident{Kind: report.Stampede, Cause: report.CauseExpiry, OriginLoads: 24, Connections: 23, Hosts: 1},
			"token_lock logical_expiry circuit_breaker", "its own connection"},
		"a host for each load": {report.Incident{Kind: report.Stampede, Cause: report.CauseUnknown, OriginLoads: 24, Hosts: 20},
			"token_lock prewarm circuit_breaker", "lock in Redis"},
		"looks again": {report.Incident{Kind: report.Stampede, Cause: report.CauseInvalidation, Defence: report.Recheck, OriginLoads: 80, Connections: 4},
			"single_flight token_lock prewarm circuit_breaker", "saves writes, not loads"},
		"never refilled": {report.Incident{Kind: report.SynchronizedExpiry, Unconfirmed: true, DistinctKeys: 800, OriginLoads: 9000},
			"fill_on_miss prewarm rate_limit circuit_breaker", "each of the 800 keys"},
		"mass delete": {report.Incident{Kind: report.Avalanche, Cause: report.CauseInvalidation, Trigger: report.Trigger{Keys: 2500}},
			"narrow_invalidation rate_limit circuit_breaker", "a few at a time"},
		"bump": {report.Incident{Kind: report.Avalanche, Cause: report.CauseInvalidation, Trigger: report.Trigger{Key: "v"}, DistinctKeys: 900, OriginLoads: 2000},
			"narrow_invalidation token_lock rate_limit circuit_breaker", "One write makes 900 keys stale"},
		"surge":    {report.Incident{Kind: report.Avalanche, Cause: report.CauseUnknown}, "rate_limit prewarm circuit_breaker", "Cap origin loads"},
		"id order": {report.Incident{Kind: report.Penetration, InIDOrder: true}, "id_validation rate_limit bloom_filter", "in order"},
		"few scan": {report.Incident{Kind: report.Penetration, FewClients: true}, "rate_limit bloom_filter id_validation", "each caller"},
		"in the log alone": {report.Incident{Kind: report.Stampede, Query: "SELECT a FROM b", OriginLoads: 60, LoadSeconds: 2},
			"single_flight logical_expiry token_lock read_model circuit_breaker", "get(key, loader) in Caffeine"},
		"no answer": {report.Incident{Kind: report.Stampede, Cause: report.CauseExpiry, Unconfirmed: true},
			"circuit_breaker single_flight token_lock logical_expiry", "half-open"},
		"one slot key": {report.Incident{Kind: report.Stampede, Cause: report.CauseSlotRollover, SlotSeconds: 60, DistinctKeys: 1},
			"prewarm single_flight token_lock circuit_breaker", "every 60 s"},
		"wave": {report.Incident{Kind: report.SynchronizedExpiry, TTLSeconds: 300, DistinctKeys: 12000, OriginLoads: 12000, PeakRate: 4000},
			"ttl_jitter logical_expiry rate_limit circuit_breaker", "TTL 300 s + 0 to 60 s of jitter spreads 12,000 reloads to about 200 a second"},
		"short TTL": {report.Incident{Kind: report.SynchronizedExpiry, TTLSeconds: 5, DistinctKeys: 1000, OriginLoads: 2000, PeakRate: 500},
			"ttl_jitter logical_expiry token_lock rate_limit circuit_breaker", "0 to 5 s"},
		"narrow jitter": {report.Incident{Kind: report.SynchronizedExpiry, TTLSeconds: 3601, JitterSeconds: 5, Defence: report.NarrowJitter},
			"ttl_jitter logical_expiry rate_limit circuit_breaker", "of 5 s is too narrow. TTL 3,601 s + 0 to 721 s"},
		"slot wave": {report.Incident{Kind: report.SynchronizedExpiry, Cause: report.CauseSlotRollover, SlotSeconds: 60, DistinctKeys: 900},
			"prewarm rate_limit circuit_breaker", "15 s before the slot turns (every 60 s), at about 60 a second"},
		"flush":    {report.Incident{Kind: report.Avalanche, Cause: report.CauseFlush, DistinctKeys: 5000}, "prewarm rate_limit circuit_breaker local_cache", "5,000 keys"},
		"failover": {report.Incident{Kind: report.Avalanche, Cause: report.CauseFailover}, "prewarm rate_limit circuit_breaker local_cache", "finished its sync"},
		"storm":    {report.Incident{Kind: report.Avalanche, Cause: report.CauseEviction}, "more_memory rate_limit circuit_breaker local_cache", "maxmemory"},
		"read":     {report.Incident{Kind: report.HotKey, Reads: 9000, PeakRate: 8000}, "local_cache key_sharding cdn", "8,000 reads a second"},
		"written":  {report.Incident{Kind: report.HotKey, Writes: 9000, PeakRate: 2000}, "key_sharding read_model rate_limit", "8 keys, at about 250"},
		"scan": {report.Incident{Kind: report.Penetration, OriginLoads: 900, DistinctKeys: 900, PatternKeys: 50000},
			"bloom_filter id_validation rate_limit", "60 kB for the 50,000"},
		"scan with markers": {report.Incident{Kind: report.Penetration, Defence: report.UnusedMarkers}, "bloom_filter id_validation rate_limit", "markers fall short"},
		"one absent id": {report.Incident{Kind: report.Penetration, OriginLoads: 900, DistinctKeys: 1},
			"null_caching id_validation bloom_filter rate_limit", "900 loads become 1 in that time. Never cache a failure"},
		"ignored markers": {report.Incident{Kind: report.Penetration, Defence: report.IgnoredMarkers}, "null_caching id_validation bloom_filter rate_limit", "taken for a miss"},
	} {
		advice := For(&c.incident)[1:]
		var fixes []string
		for _, a := range advice {
			fixes = append(fixes, a.Fix)
		}
		if got := strings.Join(fixes, " "); got != c.fixes || !strings.Contains(advice[0].Why, c.first) {
			t.Errorf("%s: got %s: %s\nwant %s: %s", name, got, advice[0].Why, c.fixes, c.first)
		}
	}
}

func TestAnExpiryInTheValueIsNotAdvisedAgain(t *testing.T) {
	i := report.Incident{Kind: report.Stampede, Cause: report.CauseExpiry, TTLSeconds: 3600, Repeat: report.Repeat{GapSeconds: 22}}
	if got := For(&i); strings.Contains(got[0].Why, "EXPIRE") || !strings.Contains(got[3].Why, "seems to hold its own expiry") {
		t.Errorf("got %+v", got)
	}
}

func TestTheFirstStepFitsTheCause(t *testing.T) {
	for want, i := range map[string]report.Incident{
		"EXPIRE <key> 7200":   {Kind: report.Stampede, Cause: report.CauseExpiry, TTLSeconds: 3600, Misses: 40},
		"look on 10.0.0.9":    {Kind: report.Stampede, Cause: report.CauseInvalidation, Trigger: report.Trigger{Client: "10.0.0.9"}},
		"may grow 60 min":     {Kind: report.Stampede, Cause: report.CauseExpiry, TTLSeconds: 8, Misses: 40},
		"3600` in db 3":       {Kind: report.Stampede, Cause: report.CauseExpiry, TTLSeconds: 8, Misses: 40, DB: 3},
		"server's own host":   {Kind: report.Avalanche, Cause: report.CauseFlush, Trigger: report.Trigger{Client: "unix"}},
		"now, for 7 days":     {Kind: report.Stampede, Cause: report.CauseExpiry, TTLSeconds: 7 * 86400, Misses: 40},
		"what removes":        {Kind: report.Stampede, Cause: report.CauseUnknown},
		"Run the job":         {Kind: report.SynchronizedExpiry, Unconfirmed: true},
		"again after 300 s":   {Kind: report.SynchronizedExpiry, TTLSeconds: 300},
		"-flushall":           {Kind: report.Avalanche, Cause: report.CauseFlush},
		"CONFIG SET":          {Kind: report.Avalanche, Cause: report.CauseEviction},
		"the few clients":     {Kind: report.Penetration, FewClients: true},
		"Nothing, if this is": {Kind: report.HotKey, Standing: true},
	} {
		if got := For(&i)[0].Why; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestAdviceKeepsItsRulesWhateverTheEvidence(t *testing.T) {
	manual, err := os.ReadFile("../../docs/fixes.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range report.Kinds() {
		for _, cause := range []report.Cause{"", report.CauseExpiry, report.CauseInvalidation, report.CauseEviction, report.CauseColdStart, report.CauseSlotRollover, report.CauseFlush, report.CauseRestart, report.CauseFailover, report.CauseUnknown} {
			for _, defence := range []report.Defence{"", report.ProcessLock, report.ShortLock, report.Recheck, report.NarrowJitter, report.UnusedMarkers, report.IgnoredMarkers} {
				for bits := range 1 << 8 {
					bit := func(n int) uint64 { return uint64(bits >> n & 1) }
					checkAdvice(t, string(manual), &report.Incident{
						Kind: kind, Cause: cause, Defence: defence, Query: "secret", Pattern: strings.Repeat("secret:*", int(bit(7))), Key: strings.Repeat("secret:1", int(bit(0))),
						Unconfirmed: bit(1) == 1, SlotSeconds: float64(60 * bit(2)), TTLSeconds: float64(300 * bit(3)), LoadSeconds: float64(2 * bit(3)),
						OriginLoads: 900 * bit(4), Writes: 900 * bit(4), DistinctKeys: 300 * bit(5), PeakRate: float64(500 * bit(6)), Hosts: int(bit(6)),
						Connections: int(900 * bit(5)), Trigger: report.Trigger{Key: strings.Repeat("secret", int(bit(2)))},
					})
				}
			}
		}
	}
}

func checkAdvice(t *testing.T, manual string, i *report.Incident) {
	t.Helper()
	advice := For(i)
	if len(advice) < 4 || len(advice) > 6 {
		t.Fatalf("%+v: %d fixes", i, len(advice))
	}
	banned := []string{"secret", "%!", "NaN", "Inf", "  ", " 0 ms", " 0 s", " 0 loads", " 0 keys", " 0 hosts"}
	if i.Kind == report.Stampede || i.Cause == report.CauseSlotRollover || i.SlotSeconds > 0 {
		banned = append(banned, "jitter")
	}
	for n, a := range advice {
		stale := slices.Contains([]string{FixLogicalExpiry, FixLocalCache, FixCDN, FixReadModel}, a.Fix)
		switch {
		case slices.ContainsFunc(banned, func(s string) bool { return strings.Contains(a.Fix+a.Why, s) }):
			t.Fatalf("%+v: %+v holds one of %q", i, a, banned)
		case a.Now != (n == 0):
			t.Fatalf("%+v: %+v is in place %d", i, a, n)
		case stale && !strings.Contains(a.Why, "not for prices, stock or permissions"):
			t.Fatalf("%+v does not warn of stale data", a)
		case slices.ContainsFunc(advice[:n], func(b report.Advice) bool { return b.Fix == a.Fix }):
			t.Fatalf("%+v: %s twice", i, a.Fix)
		case !strings.Contains(manual, "## `"+a.Fix+"`") && (!a.Now || !strings.Contains(manual, "| `"+a.Fix+"`")):
			t.Fatalf("docs/fixes.md lacks %s", a.Fix)
		}
	}
}
