package acceptance

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

const (
	batchSize = 300
	stocked   = 200
)

// trouble is traffic that causes one incident, unless a fix is on.
type trouble struct {
	name    string
	kind    report.Kind
	cause   report.Cause
	defence report.Defence
	family  shop.Family
	traffic func(f shop.Family, after time.Duration) []shop.Workload
	// harm is the shop's own count of it, which is at least severe with no fix on.
	harm   func(l *shop.Ledger, pattern string) uint64
	severe uint64
	fixes  []fix
}

// fix is a switch of the shop, under the name that drover advises it by.
type fix struct {
	name   string
	turnOn func(*shop.Family)
	// leaves is the most harm that may remain.
	leaves uint64
	// after staggers heavy traffic.
	after time.Duration
}

func loads(l *shop.Ledger, pattern string) uint64       { return l.Pattern(pattern).Total() }
func absentLoads(l *shop.Ledger, pattern string) uint64 { return l.Pattern(pattern).NotFound }
func busiestKey(l *shop.Ledger, pattern string) uint64  { return l.Reads(pattern).BusiestKey }

func stampede(fixes ...fix) trouble {
	return trouble{
		name: "page", kind: report.Stampede, cause: report.CauseExpiry, harm: loads, severe: 25, fixes: fixes,
		family: shop.Family{Origin: shop.Memory{Latency: 400 * time.Millisecond}, TTL: time.Minute},
		traffic: func(f shop.Family, after time.Duration) []shop.Workload {
			pace := shop.Pace{Rate: 120, After: after, For: 6 * time.Second}
			return []shop.Workload{shop.OneKey{Pace: pace, Family: f, ID: "front", FirstTTL: 4 * time.Second}}
		},
	}
}

func wave(fixes ...fix) trouble {
	return trouble{
		name: "stock", kind: report.SynchronizedExpiry, cause: report.CauseExpiry, harm: loads, severe: batchSize, fixes: fixes,
		family: shop.Family{Origin: shop.Memory{Latency: 5 * time.Millisecond}, TTL: time.Minute},
		traffic: func(f shop.Family, after time.Duration) []shop.Workload {
			pace := shop.Pace{Rate: 200, After: after, For: 7 * time.Second}
			return []shop.Workload{shop.Batch{Pace: pace, Family: f, Items: batchSize, FirstTTL: 4 * time.Second}}
		},
	}
}

func slotTurn(fixes ...fix) trouble {
	return trouble{
		name: "price", kind: report.SynchronizedExpiry, cause: report.CauseSlotRollover, harm: loads, severe: batchSize, fixes: fixes,
		family: shop.Family{Origin: shop.Memory{Latency: 5 * time.Millisecond}, TTL: time.Minute, Slot: 4 * time.Second},
		traffic: func(f shop.Family, after time.Duration) []shop.Workload {
			// Starting just after a turn puts exactly one more in the run.
			start := f.NextTurn(time.Now().Add(after)).Add(f.Slot / 20)
			return []shop.Workload{shop.Batch{Pace: shop.Pace{Rate: 200, After: time.Until(start), For: f.Slot * 3 / 2}, Family: f, Items: batchSize}}
		},
	}
}

func heat(fixes ...fix) trouble {
	return trouble{
		name: "banner", kind: report.HotKey, harm: busiestKey, severe: 5000, fixes: fixes,
		family: shop.Family{Origin: shop.Memory{}, TTL: time.Hour},
		traffic: func(f shop.Family, after time.Duration) []shop.Workload {
			return []shop.Workload{shop.OneKey{Pace: shop.Pace{Rate: 1500, After: after, For: 4 * time.Second}, Family: f, ID: "sale"}}
		},
	}
}

// absentIDs puts lookups of absent ids among those of a working cache.
func absentIDs(name string, lookups func(shop.Pace, shop.Family) shop.Workload, fixes []fix) trouble {
	return trouble{
		name: name, kind: report.Penetration, harm: absentLoads, severe: 200, fixes: fixes,
		family: shop.Family{
			Origin: shop.Memory{Latency: 5 * time.Millisecond, Has: shop.UpTo(stocked)},
			TTL:    5 * time.Second, Jitter: 5 * time.Second,
		},
		traffic: func(f shop.Family, after time.Duration) []shop.Workload {
			return []shop.Workload{
				shop.Browse{Pace: shop.Pace{Rate: 50, After: after, For: 7 * time.Second}, Family: f, Items: stocked},
				lookups(shop.Pace{Rate: 60, After: after + 2*time.Second, For: 5 * time.Second}, f),
			}
		},
	}
}

func scan(fixes ...fix) trouble {
	return absentIDs("article", func(p shop.Pace, f shop.Family) shop.Workload { return shop.Scan{Pace: p, Family: f, From: 500_000} }, fixes)
}

func deadLink(fixes ...fix) trouble {
	return absentIDs("review", func(p shop.Pace, f shop.Family) shop.Workload { return shop.Absent{Pace: p, Family: f, ID: "404404"} }, fixes)
}

func singleFlight() fix {
	return fix{name: "single_flight", leaves: 3, turnOn: func(f *shop.Family) { f.SingleFlight = true }}
}

func tokenLock() fix {
	return fix{name: "token_lock", leaves: 1, turnOn: func(f *shop.Family) { f.Lock = 10 * time.Second }}
}

func logicalExpiry() fix {
	return fix{name: "logical_expiry", leaves: 1, turnOn: func(f *shop.Family) { f.StaleFor = time.Minute }}
}

func prewarm() fix {
	return fix{name: "prewarm", turnOn: func(f *shop.Family) { f.Prewarm = 2 * time.Second }}
}

func jitter() fix {
	return fix{name: "ttl_jitter", leaves: batchSize / 3, turnOn: func(f *shop.Family) { f.Jitter = time.Minute }}
}

func localCache() fix {
	return fix{name: "local_cache", leaves: 600, after: 6 * time.Second, turnOn: func(f *shop.Family) { f.LocalTTL = time.Second }}
}

func sharding() fix {
	return fix{name: "key_sharding", leaves: 1000, after: 4 * time.Second, turnOn: func(f *shop.Family) { f.Shards = 8 }}
}

func nullCaching() fix {
	return fix{name: "null_caching", leaves: 30, turnOn: func(f *shop.Family) { f.NullTTL = time.Minute }}
}

func bloomFilter() fix {
	return fix{name: "bloom_filter", leaves: 15, turnOn: func(f *shop.Family) { f.Bloom = shop.BloomUpTo(stocked) }}
}

func TestFixesAndForecasts(t *testing.T) {
	tests := offAndOn(3,
		stampede(singleFlight(), tokenLock(), logicalExpiry()),
		wave(jitter()),
		slotTurn(prewarm()),
		heat(localCache(), sharding()),
		deadLink(nullCaching()),
		scan(bloomFilter()))
	tests["a flush is an avalanche"] = flushAll
	tests["forecasts come true"] = func(t *testing.T) { checkForecasts(t, stampede(), wave()) }
	together(t, tests)
}

// offAndOn plays the troubles on one Redis as they are, and on another once with each of their fixes.
func offAndOn(hosts int, troubles ...trouble) map[string]func(*testing.T) {
	start := func(t *testing.T) *rig {
		r := watchAttached(t)
		r.hosts = hosts
		return r
	}
	return map[string]func(*testing.T){
		"fixes off": func(t *testing.T) { checkUnfixed(start(t), troubles) },
		"fixes on":  func(t *testing.T) { checkFixed(start(t), troubles) },
	}
}

func (c trouble) pattern() string { return c.name + ":*" }

// owns reports whether a key or a pattern, as drover learned it, is of this trouble.
func (c trouble) owns(key, pattern string) bool {
	return strings.HasPrefix(cmp.Or(key, pattern), c.name+":")
}

func unfixed(troubles []trouble) (workloads []shop.Workload) {
	for _, c := range troubles {
		c.family.Pattern = c.pattern()
		workloads = append(workloads, c.traffic(c.family, 0)...)
	}
	return workloads
}

// incidentOf returns the one incident of a trouble.
func (r *rig) incidentOf(t *testing.T, c trouble) report.Incident {
	t.Helper()
	own := slices.DeleteFunc(fetchReport(t, r.Addr()).Incidents, func(i report.Incident) bool { return !c.owns(i.Key, i.Pattern) })
	if len(own) != 1 || own[0].Kind != c.kind || own[0].Cause != c.cause {
		t.Fatalf("want one %s with cause %q, got %+v", c.kind, c.cause, own)
	}
	return own[0]
}

func checkUnfixed(r *rig, troubles []trouble) {
	ledger := r.play(unfixed(troubles)...)
	if incidents := r.Report().Incidents; len(incidents) > len(troubles) {
		r.t.Errorf("want %d incidents, got %+v", len(troubles), incidents)
	}
	for _, c := range troubles {
		r.t.Run(c.name, func(t *testing.T) {
			harm := c.harm(ledger, c.pattern())
			if harm < c.severe {
				t.Fatalf("the shop counts only %d, want at least %d", harm, c.severe)
			}
			in := r.incidentOf(t, c)
			if c.kind != report.HotKey {
				wantNear(t, "origin loads", in.OriginLoads, harm, 0.1)
			}
			if in.Defence != c.defence {
				t.Errorf("the failing defence is %q, want %q", in.Defence, c.defence)
			}
			for _, f := range c.fixes {
				if !advises(in, f.name) {
					t.Errorf("%s is not among the advice: %+v", f.name, in.Advice)
				}
			}
			if c.cause == report.CauseSlotRollover && advises(in, jitter().name) {
				t.Error("jitter is advised for slot keys")
			}
		})
	}
}

func advises(in report.Incident, fix string) bool {
	return slices.ContainsFunc(in.Advice, func(a report.Advice) bool { return a.Fix == fix })
}

func checkFixed(r *rig, troubles []trouble) {
	pattern := func(c trouble, f fix) string { return c.name + "_" + f.name + ":*" }
	var workloads []shop.Workload
	for _, c := range troubles {
		for _, f := range c.fixes {
			family := c.family
			family.Pattern = pattern(c, f)
			f.turnOn(&family)
			workloads = append(workloads, c.traffic(family, f.after)...)
		}
	}
	ledger := r.play(workloads...)
	for _, c := range troubles {
		for _, f := range c.fixes {
			harm, reads := c.harm(ledger, pattern(c, f)), ledger.Reads(pattern(c, f))
			r.t.Logf("%s with %s: the shop counts %d, and %+v", c.name, f.name, harm, reads)
			if harm > f.leaves || reads.Total == 0 {
				r.t.Errorf("%s with %s: want reads, and a count of at most %d", c.name, f.name, f.leaves)
			}
			if f.name == logicalExpiry().name && (harm == 0 || reads.Misses > 0) {
				r.t.Errorf("%s with %s: want a refresh, and no miss", c.name, f.name)
			}
		}
	}
	r.wantIncidents()
}
