//go:build full && unix

package acceptance

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestDemo(t *testing.T) {
	drover := filepath.Join(t.TempDir(), "drover")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", drover, "../../cmd/drover").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	withRedis := filepath.Dir(testenv.Tool(t, "redis-server"))
	together(t, map[string]func(*testing.T){
		"on a private Redis": func(t *testing.T) {
			checkDemo(t, drover, withRedis, `(?s)private Redis.*: \d\d+ without the rule, 1 with it \(1 by drover\)`, syscall.SIGINT)
		},
		"from the recording": func(t *testing.T) {
			checkDemo(t, drover, t.TempDir(), "(?s)recording.*mitigation needs a real Redis", syscall.SIGTERM)
		},
		"with its port taken": func(t *testing.T) {
			taken, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer taken.Close()
			cmd := exec.CommandContext(t.Context(), drover, "demo", "--web.listen-address", taken.Addr().String())
			cmd.Env = append(cmd.Environ(), "STATE_DIRECTORY="+t.TempDir())
			out, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(string(out), "--web.listen-address") {
				t.Errorf("want a failure that names the flag, got %v: %s", err, out)
			}
		},
	})
}

func checkDemo(t *testing.T, drover, path, says string, stop os.Signal) {
	bystander := testenv.Redis(t)
	out, tmp := &transcript{}, t.TempDir()
	demo := exec.CommandContext(t.Context(), drover, "demo", "--web.listen-address", "127.0.0.1:0")
	demo.Env = []string{"PATH=" + path, "TMPDIR=" + tmp, "DROVER_REDIS_ADDR=" + bystander.Addr()}
	demo.Stdout, demo.Stderr = out, out
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { t.Logf("the demo said:\n%s", out) }()

	staged := []report.Kind{report.HotKey, report.Stampede, report.SynchronizedExpiry, report.Penetration}
	for _, kind := range staged {
		told := render.KindName(kind) + " found"
		testenv.Eventually(t, patience, told, func() bool { return strings.Contains(out.String(), told) })
	}
	testenv.Eventually(t, patience, "a finding", func() bool { return strings.Contains(out.String(), "finding: `reviews:*` costs") })
	story := regexp.MustCompile(says)
	testenv.Eventually(t, patience, "the demo to say "+says, func() bool { return story.MatchString(out.String()) })
	addr := regexp.MustCompile(`http://(\S+)/metrics`).FindStringSubmatch(out.String())[1]
	testenv.Eventually(t, patience, "one incident of each kind in the report", func() bool {
		return len(fetchReport(t, addr).Incidents) == len(staged)
	})

	if err := demo.Process.Signal(stop); err != nil {
		t.Fatal(err)
	}
	if err := demo.Wait(); err != nil {
		t.Errorf("after %v: %v", stop, err)
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind (%v)", left, err)
	}
	if stats := testenv.Client(t, bystander.Addr()).Info(t.Context(), "stats").Val(); !strings.Contains(stats, "total_connections_received:1\r") {
		t.Errorf("the demo connected to DROVER_REDIS_ADDR:\n%s", stats)
	}
}
