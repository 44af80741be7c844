package acceptance

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// guarded is a shop on a Redis of its own, and the file of rules that drover is given for it.
type guarded struct {
	*shop.Shop
	t      *testing.T
	binary string
	addr   string
	redis  *redis.Client
	file   string
}

func newGuarded(t *testing.T, binary string) *guarded {
	t.Helper()
	return guardedAt(t, binary, startRedis(t, withNotifications).Addr())
}

func guardedAt(t *testing.T, binary, addr string) *guarded {
	t.Helper()
	s, err := shop.Open(t.Context(), shop.Options{Addr: addr, Password: password, Hosts: 3, Seed: 7})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	g := &guarded{Shop: s, t: t, binary: binary, addr: "redis://:" + password + "@" + addr, file: filepath.Join(t.TempDir(), "drover.yml")}
	g.redis = testenv.Client(t, g.addr)
	return g
}

// rule serves f's origin, and returns a rule for f's keys with the given lines of YAML.
func (g *guarded) rule(f shop.Family, actions ...string) string {
	g.t.Helper()
	endpoint, err := g.Serve(g.t.Context(), f)
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { _ = endpoint.Close() })
	return ruleWithoutOrigin(f, append(actions, `origin: {http: "`+endpoint.URL+`"}`)...)
}

func ruleWithoutOrigin(f shop.Family, actions ...string) string {
	match := strings.Replace(f.Pattern, "*", "{id}", 1)
	if f.Slot > 0 {
		match += ":{slot}"
	}
	return `    - match: "` + match + "\"\n      " + strings.Join(actions, "\n      ") + "\n"
}

func (g *guarded) save(rules ...string) {
	g.t.Helper()
	if err := os.WriteFile(g.file, []byte("mitigation:\n  rules:\n"+strings.Join(rules, "")), 0o600); err != nil {
		g.t.Fatal(err)
	}
}

// guard is a drover process.
type guard struct {
	t       *testing.T
	process *os.Process
	addr    string
	log     *transcript
}

var listeningAt = regexp.MustCompile(`Listening on.* address=(\S+)`)

// start runs drover on the saved rules, and returns once it watches Redis.
func (g *guarded) start(flags ...string) *guard {
	t := g.t
	t.Helper()
	d := &guard{t: t, log: &transcript{}}
	flags = append([]string{"run", "--web.listen-address", "127.0.0.1:0", "--config.file", g.file}, flags...)
	cmd := exec.CommandContext(t.Context(), g.binary, flags...)
	cmd.Env, cmd.Stderr = []string{"DROVER_REDIS_ADDR=" + g.addr}, d.log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d.process = cmd.Process
	t.Cleanup(func() {
		_ = cmd.Wait() // it was killed
		if log := d.log.String(); strings.Contains(log, shop.ValueMark) || strings.Contains(log, password) {
			t.Error("the log holds a value or the password")
		}
		if t.Failed() {
			t.Logf("drover's log:\n%s", d.log)
		}
	})
	testenv.Eventually(t, fleetPatience, "drover to attach", func() bool {
		found := listeningAt.FindStringSubmatch(d.log.String())
		if found == nil {
			return false
		}
		d.addr = found[1]
		status, _ := get(t, d.addr, "/-/ready")
		return status == 200
	})
	return d
}

func (d *guard) report() *report.Report { return fetchReport(d.t, d.addr) }

func (d *guard) total(action report.Action, result report.Result) uint64 {
	for _, total := range d.report().Mitigation.Totals {
		if total.Action == action && total.Result == result {
			return total.Count
		}
	}
	return 0
}

// await polls gently, as each look at the report costs drover some work.
func (d *guard) await(what string, cond func() bool) {
	d.t.Helper()
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	testenv.Eventually(d.t, patience, what, func() bool { <-pace.C; return cond() })
}

func (d *guard) awaitDone(action report.Action, count uint64) {
	d.t.Helper()
	d.await(string(action)+" to be done", func() bool { return d.total(action, report.Done) >= count })
}

// begin starts the workloads. The function that it returns waits for their end.
func (g *guarded) begin(workloads ...shop.Workload) (wait func()) {
	done := make(chan error, 1)
	go func() { done <- g.Run(g.t.Context(), workloads...) }()
	return func() {
		g.t.Helper()
		if err := <-done; err != nil {
			g.t.Fatal(err)
		}
		if stats := g.Stats(); stats.Failed > 0 {
			g.t.Fatalf("the shop's requests failed: %+v", stats)
		}
	}
}

func (g *guarded) play(workloads ...shop.Workload) {
	g.t.Helper()
	g.begin(workloads...)()
}

// warm caches the ids 1 to items, and reads none.
func (g *guarded) warm(f shop.Family, items int, ttl time.Duration) {
	g.t.Helper()
	g.play(shop.Batch{Pace: shop.Pace{Rate: 1}, Family: f, Items: items, FirstTTL: ttl})
}

// wantRefreshed checks that no request had to load f's key, and that drover did at most once for each expiry.
func (g *guarded) wantRefreshed(f shop.Family, expiries uint64) {
	g.t.Helper()
	loads, reads := g.Ledger().Pattern(f.Pattern), g.Ledger().Reads(f.Pattern)
	g.t.Logf("%s: %d reads, %d misses, %d loads (%d by drover) for %d expiries", f.Pattern, reads.Total, reads.Misses, loads.Total(), loads.OverHTTP, expiries)
	if reads.Misses > 0 || loads.OverHTTP == 0 || loads.Total() > expiries {
		g.t.Errorf("%s: want no miss, and 1 to %d loads", f.Pattern, expiries)
	}
}

// wantCapped checks that f's key was first loaded when it had lived for limit, and no later.
func (g *guarded) wantCapped(f shop.Family, written time.Time, limit time.Duration) {
	g.t.Helper()
	// A bump stops up to a second short of the cap, and a busy machine is late to write and to read.
	const early, late = 1100 * time.Millisecond, time.Second
	loads := g.Ledger().Pattern(f.Pattern)
	lived := loads.First.Sub(written)
	g.t.Logf("%s: no load until %v, with a cap of %v", f.Pattern, lived.Round(time.Millisecond), limit)
	if loads.Total() == 0 || lived < limit-early || lived > limit+late {
		g.t.Errorf("%s: want the first load at the cap, got %+v", f.Pattern, loads)
	}
}

// timedOrigin notes when each load begins.
type timedOrigin struct {
	shop.Memory
	mu    sync.Mutex
	times []time.Time
}

func (o *timedOrigin) Load(ctx context.Context, id string) ([]byte, error) {
	o.mu.Lock()
	o.times = append(o.times, time.Now())
	o.mu.Unlock()
	return o.Memory.Load(ctx, id)
}

// peak returns the most loads in any one second, leaving out the first ones, which warmed the cache.
func (o *timedOrigin) peak(warmed int) (most int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	times := o.times[warmed:]
	for i, from := range times {
		n, _ := slices.BinarySearchFunc(times[i:], from.Add(time.Second), time.Time.Compare)
		most = max(most, n)
	}
	return most
}

func timedFamily(pattern string) (shop.Family, *timedOrigin) {
	origin := &timedOrigin{}
	return shop.Family{Pattern: pattern, TTL: time.Hour, Origin: origin}, origin
}

func slowFamily(pattern string, ttl time.Duration) shop.Family {
	return shop.Family{Pattern: pattern, TTL: ttl, Origin: shop.Memory{Latency: 200 * time.Millisecond}}
}
