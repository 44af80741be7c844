//go:build unix

package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

// process is drover as users start it, with both outputs in one file.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	stdin io.Writer
	log   string
}

func startProcess(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), "drover", args...), log: filepath.Join(t.TempDir(), "output")}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, []string{"GORACE=atexit_sleep_ms=0"}
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) output() string {
	out, _ := os.ReadFile(p.log)
	return string(out)
}

func (p *process) url() string {
	p.t.Helper()
	listening := regexp.MustCompile(`Listening on" address=(\S+)\n`)
	testenv.Eventually(p.t, 20*time.Second, "a listener", func() bool { return listening.MatchString(p.output()) })
	return "http://" + listening.FindStringSubmatch(p.output())[1]
}

func (p *process) stop(signal os.Signal) string {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%v\n%s", err, p.output())
	}
	return p.output()
}

func fetch(t *testing.T, url string) (int, string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

func TestRunWaitsForRedisThenReportsAMaskedIncident(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	server.Stop()
	config := filepath.Join(t.TempDir(), "drover.yml")
	if err := os.WriteFile(config, []byte("thresholds: {hot_key: {rate: 100, for: 1s}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := startProcess(t, "run", "--redis.addr", server.Addr(), "--web.listen-address", "127.0.0.1:0", "--config.file", config)
	url := p.url()
	if _, metrics := fetch(t, url+"/metrics"); !strings.Contains(metrics, `drover_source_up{source="`+server.Addr()+`"} 0`) {
		t.Errorf("the first scrape:\n%s", metrics)
	}
	if status, _ := fetch(t, url+"/-/ready"); status != http.StatusServiceUnavailable {
		t.Errorf("readiness without Redis: %d", status)
	}

	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, 20*time.Second, "readiness", func() bool {
		status, _ := fetch(t, url+"/-/ready")
		return status == http.StatusOK
	})
	client := testenv.Client(t, server.Addr())
	var metrics string
	testenv.Eventually(t, 20*time.Second, "a hot key", func() bool {
		for range 50 {
			client.Set(t.Context(), "\xff:session:hunter2hunter2", "cached-value", 0)
		}
		_, metrics = fetch(t, url+"/metrics")
		return strings.Contains(metrics, `drover_incidents_total{kind="hot_key"} 1`)
	})
	_, report := fetch(t, url+"/api/v1/report")
	log := p.stop(syscall.SIGTERM)
	for _, out := range []string{metrics, report, log} {
		if strings.Contains(out, "hunter2") || strings.Contains(out, "cached-value") || !strings.Contains(out, `\xff:session:hu…#`) {
			t.Errorf("not masked as it should be:\n%s", out)
		}
	}
	if strings.Count(log, "incident opened") != 1 || strings.Count(log, "incident closed") != 1 {
		t.Errorf("the log:\n%s", log)
	}
}

func TestRunAsksForAuthentication(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "run", "--redis.addr", testenv.Redis(t).Addr(), "--web.listen-address", "127.0.0.1:0",
		"--web.config.file", "testdata/web.yml", "--web.telemetry-path", "/m")
	for url, want := range map[string]int{p.url(): 401, strings.Replace(p.url(), "//", "//ann:sesame@", 1): 200} {
		if status, _ := fetch(t, url+"/m"); status != want {
			t.Errorf("%s: %d, want %d", url, status, want)
		}
	}
	p.stop(os.Interrupt)
}

func TestInterruptedAnalyzeStillReports(t *testing.T) {
	t.Parallel()
	t.Run("pipe", func(t *testing.T) {
		p := startProcess(t, "analyze", "-")
		// This is more than a pipe holds, so drover is reading by the time it is written.
		if _, err := io.WriteString(p.stdin, strings.Repeat(`1778166000.000001 [0 10.0.0.1:5000] "GET" "product:42"`+"\n", 20_000)); err != nil {
			t.Fatal(err)
		}
		if out := p.stop(os.Interrupt); !strings.Contains(out, "product:42") {
			t.Error(out)
		}
	})
	t.Run("server", func(t *testing.T) {
		addr := testenv.Redis(t).Addr()
		p := startProcess(t, "analyze", "redis://"+addr, "--duration", "0")
		testenv.Eventually(t, 20*time.Second, "the warning about notifications", func() bool { return strings.Contains(p.output(), "CONFIG SET") })
		if out := p.stop(os.Interrupt); !strings.Contains(out, "Blind spots") {
			t.Error(out)
		}
	})
}
