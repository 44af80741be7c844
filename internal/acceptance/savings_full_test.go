//go:build full

package acceptance

import (
	"bytes"
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// savingsWatch is a little more than findings need.
const savingsWatch = 18 * time.Second

func analyzeJSON(t *testing.T, drover string, meanwhile func(), args ...string) *report.Report {
	t.Helper()
	var out, log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), drover, append([]string{"analyze", "--format=json"}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"STATE_DIRECTORY=" + t.TempDir()}, &out, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	meanwhile()
	var r report.Report
	if err := cmd.Wait(); err != nil || json.Unmarshal(out.Bytes(), &r) != nil {
		t.Fatalf("%v\n%s%s", err, &log, &out)
	}
	return &r
}

func wantFindings(t *testing.T, r *report.Report, want map[string]report.FindingKind) {
	t.Helper()
	got := map[string]report.FindingKind{}
	for _, f := range r.Findings {
		got[f.Pattern] = f.Kind
	}
	if len(r.Findings) != len(want) || !maps.Equal(got, want) {
		t.Errorf("want %v, got %+v\nof %+v", want, r.Findings, r.Patterns)
	}
}

func TestFindings(t *testing.T) {
	t.Parallel()
	drover := compileDrover(t)
	pace := func(rate float64) shop.Pace { return shop.Pace{Rate: rate, For: savingsWatch} }
	slow := shop.Memory{Latency: 40 * time.Millisecond, Has: shop.UpTo(1000)}
	tuned := shop.Browse{Pace: pace(150), Items: 300, Family: shop.Family{Pattern: "product:*", Origin: slow, TTL: 10 * time.Minute, Jitter: 5 * time.Minute}}
	watchShop := func(t *testing.T, g *guarded, flag string, workloads ...shop.Workload) *report.Report {
		return analyzeJSON(t, drover, func() {
			testenv.Eventually(t, patience, "drover to attach", func() bool { return strings.Contains(g.redis.ClientList(t.Context()).Val(), "flags=O") })
			if err := g.Run(t.Context(), workloads...); err != nil {
				t.Error(err)
			}
		}, g.addr, "--duration="+savingsWatch.String(), flag)
	}
	together(t, map[string]func(*testing.T){
		"a well-tuned cache": func(t *testing.T) {
			r := watchShop(t, newGuarded(t, drover), "--keys=masked", tuned, shop.Sessions{Pace: pace(15), Users: 20})
			if wantFindings(t, r, nil); r.Commands < 1000 {
				t.Errorf("only %d commands were seen", r.Commands)
			}
		},
		"a wasteful cache": func(t *testing.T) {
			g, saved := newGuarded(t, drover), filepath.Join(t.TempDir(), "saved")
			menu := shop.Family{Pattern: "menu:*", Origin: slow}
			// A write of 1 MB would keep MONITOR off for a minute.
			if err := g.redis.Set(t.Context(), menu.Key("7"), strings.Repeat("x", 400e3), time.Hour).Err(); err != nil {
				t.Fatal(err)
			}
			users := shop.Family{Pattern: "user:*", Origin: slow, TTL: time.Hour}
			r := watchShop(t, g, "--save="+saved, tuned,
				shop.Browse{Pace: pace(40), Items: 60, Family: shop.Family{Pattern: "review:*", Origin: slow, TTL: 2 * time.Second}, NoWarmUp: true},
				shop.Browse{Pace: pace(20), Items: 100, Family: users, NoWarmUp: true},
				shop.Absent{Pace: pace(12), Family: users, ID: "5000"},
				shop.OneKey{Pace: pace(25), Family: menu, ID: "7", NoWarmUp: true})
			want := map[string]report.FindingKind{"review:*": report.LongerTTL, "user:*": report.AbsentIDs, "menu:*": report.BigKeyInUse}
			wantFindings(t, r, want)

			again := analyzeJSON(t, drover, func() {}, saved, "--keys=patterns", "--compare="+saved)
			wantFindings(t, again, want)
			for _, f := range again.Findings {
				if t.Log(f.Text); strings.Contains(f.Text+f.Key, "menu:7") || f.Saving == (report.Saving{}) {
					t.Errorf("want a saving and no single key, got %+v", f)
				}
			}
		},
	})
}
