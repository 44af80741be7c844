package acceptance

import (
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const (
	scene    = 7 * time.Second
	articles = 1500
	users    = 5
)

func TestLive(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"healthy traffic gives nothing":       func(t *testing.T) { healthyAlone(t, withNotifications) },
		"healthy traffic, notifications off":  func(t *testing.T) { healthyAlone(t, withoutNotifications) },
		"three kinds with notifications off":  notificationsOff,
		"outputs are valid and keep secrets":  outputs,
		"Redis is down at first, and returns": downThenUp,
	})
	// Beside those, two cores cannot keep its pace.
	t.Run("all four kinds", allFourKinds)
}

func catalogue() shop.Family {
	return shop.Family{
		Pattern: "article:*", TTL: 20 * time.Second, Jitter: 20 * time.Second,
		Origin: shop.Memory{Latency: 5 * time.Millisecond, Has: shop.UpTo(articles)},
	}
}

func healthyAnd(trouble ...shop.Workload) []shop.Workload {
	return append(trouble,
		shop.Browse{Pace: shop.Pace{Rate: 150, For: scene}, Family: catalogue(), Items: articles},
		shop.Sessions{Pace: shop.Pace{Rate: 30, For: scene}, Users: users})
}

func hotKey(id string) shop.Workload {
	return shop.OneKey{
		Pace:   shop.Pace{Rate: 1600, After: 2 * time.Second, For: scene - 2*time.Second},
		Family: shop.Family{Pattern: "banner:*", Origin: shop.Memory{}, TTL: time.Hour}, ID: id,
	}
}

func popularKey() shop.Workload {
	return shop.OneKey{
		Pace:   shop.Pace{Rate: 300, For: 5 * time.Second},
		Family: shop.Family{Pattern: "page:*", Origin: shop.Memory{Latency: 200 * time.Millisecond}, TTL: time.Minute},
		ID:     "front", FirstTTL: 3 * time.Second,
	}
}

func warmedTogether() shop.Workload {
	return shop.Batch{
		Pace:   shop.Pace{Rate: 350, For: 6 * time.Second},
		Family: shop.Family{Pattern: "stock:*", Origin: shop.Memory{Latency: 5 * time.Millisecond}, TTL: time.Minute},
		Items:  500, FirstTTL: 3 * time.Second,
	}
}

func healthyAlone(t *testing.T, notifications string) {
	r := watch(t, startRedis(t, notifications))
	ledger := r.play(healthyAnd()...)
	r.wantIncidents()
	if ledger.Pattern("article:*").Found == 0 || r.Report().Commands < 1000 {
		t.Error("the quiet proves nothing: there was no traffic, or no miss in it")
	}
}

func allFourKinds(t *testing.T) {
	r := watch(t, startRedis(t, withNotifications))
	scan := shop.Scan{Pace: shop.Pace{Rate: 80, After: time.Second, For: scene - time.Second}, Family: catalogue(), From: 500_000}
	ledger := r.play(healthyAnd(hotKey("sale"), popularKey(), warmedTogether(), scan)...)

	found := r.wantIncidents(report.HotKey, report.Stampede, report.SynchronizedExpiry, report.Penetration)
	checkSeenFromFills(t, found, ledger)
	if got := found[report.Penetration].Pattern; got != "article:*" {
		t.Errorf("the scan is in %q", got)
	}
	wantNear(t, "loads of the scan", found[report.Penetration].OriginLoads, ledger.Pattern("article:*").NotFound, 0.1)
	if spots := r.Report().BlindSpots; len(spots) > 0 {
		t.Errorf("blind spots with notifications on: %+v", spots)
	}
	for _, message := range []string{"incident opened", "incident closed"} {
		if n := strings.Count(r.log.String(), message); n != len(found) {
			t.Errorf("%q is logged %d times for %d incidents", message, n, len(found))
		}
	}
}

func checkSeenFromFills(t *testing.T, found map[report.Kind]report.Incident, ledger *shop.Ledger) {
	t.Helper()
	if got := found[report.HotKey].Key; got != "banner:sale" {
		t.Errorf("the hot key is %q", got)
	}
	stampede := found[report.Stampede]
	if stampede.Key != "page:front" || stampede.Cause != report.CauseExpiry {
		t.Errorf("the stampede is on %q, caused by %q", stampede.Key, stampede.Cause)
	}
	wantNear(t, "loads of the stampede", stampede.OriginLoads, ledger.Key("page:front").Total(), 0.1)
	wave := found[report.SynchronizedExpiry]
	if wave.Pattern != "stock:*" {
		t.Errorf("the wave is in %q", wave.Pattern)
	}
	wantNear(t, "loads of the wave", wave.OriginLoads, ledger.Pattern("stock:*").Total(), 0.1)
}

func notificationsOff(t *testing.T) {
	r := watch(t, startRedis(t, withoutNotifications))
	ledger := r.play(healthyAnd(hotKey("sale"), popularKey(), warmedTogether())...)

	checkSeenFromFills(t, r.wantIncidents(report.HotKey, report.Stampede, report.SynchronizedExpiry), ledger)
	warnings := regexp.MustCompile(`level=WARN.*CONFIG SET.*`).FindAllString(r.log.String(), -1)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "--redis.enable-notifications") {
		t.Errorf("want one warning with the flag and the CONFIG SET line, got %q", warnings)
	}
	if spots := r.Report().BlindSpots; !slices.ContainsFunc(spots, func(s report.BlindSpot) bool {
		return s.Kind == report.Penetration && s.Remedy != ""
	}) {
		t.Errorf("penetration is not among the blind spots: %+v", spots)
	}
	r.wantMetric(`drover_blind{kind="penetration"} 1`)
}

func outputs(t *testing.T) {
	r := watch(t, startRedis(t, withNotifications))
	sessionStampede := shop.OneKey{
		Pace:   shop.Pace{Rate: 200, For: 4 * time.Second},
		Family: shop.Family{Pattern: "cart:*", Origin: shop.Memory{Latency: 200 * time.Millisecond}, TTL: time.Minute},
		ID:     shop.Token(0), FirstTTL: 2 * time.Second,
	}
	r.play(healthyAnd(hotKey("\xff\xfe\"\n"), sessionStampede)...)
	r.wantIncidents(report.HotKey, report.Stampede)

	metrics := r.metrics()
	promtool := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(metrics)
	if out, err := promtool.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}

	secrets := []string{shop.ValueMark, password}
	for user := range users {
		secrets = append(secrets, shop.Token(user)[:12], shop.Token(user)[20:])
	}
	_, got := get(t, r.Addr(), "/api/v1/report")
	for name, output := range map[string]string{"metrics": metrics, "report": got, "log": r.log.String()} {
		if !strings.Contains(output, "cart:") || !strings.Contains(output, `xff`) {
			t.Errorf("the %s does not name the keys at all", name)
		}
		for _, secret := range secrets {
			if strings.Contains(output, secret) {
				t.Errorf("%q shows in the %s", secret, name)
			}
		}
	}
}

func downThenUp(t *testing.T) {
	server := startRedis(t, withNotifications)
	server.Stop()
	r := watch(t, server)
	up := `drover_source_up{source="` + server.Addr() + `"} `
	waitFor := func(value string) {
		testenv.Eventually(t, patience, up+value, func() bool { return strings.Contains(r.metrics(), up+value) })
	}
	wantStatus := func(path string, want int) {
		if got, _ := get(t, r.Addr(), path); got != want {
			t.Errorf("%s answers %d, want %d", path, got, want)
		}
	}
	restart := func() {
		if err := server.Restart(t.Context()); err != nil {
			t.Fatal(err)
		}
		waitFor("1")
	}

	testenv.Eventually(t, patience, "a warning", func() bool { return strings.Contains(r.log.String(), "level=WARN") })
	r.wantMetric(up + "0")
	wantStatus("/-/healthy", http.StatusOK)
	wantStatus("/-/ready", http.StatusServiceUnavailable)
	restart()
	server.Stop()
	waitFor("0")
	restart()

	r.play(popularKey())
	wantStatus("/-/ready", http.StatusOK)
	r.wantIncidents(report.Stampede)
	if strings.Contains(r.log.String(), password) {
		t.Error("the password shows in the log")
	}
}
