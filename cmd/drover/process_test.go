//go:build unix

package main

import (
	"encoding/json"
	"errors"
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

func processEnv(t *testing.T) []string {
	return []string{"GORACE=atexit_sleep_ms=0", "XDG_STATE_HOME=" + t.TempDir()}
}

func startProcess(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), "drover", args...), log: filepath.Join(t.TempDir(), "output")}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, processEnv(t)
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
	// A key that is hot from the start would be standing.
	began := time.Now()
	testenv.Eventually(t, 20*time.Second, "a quiet second", func() bool {
		var r struct{ End time.Time }
		_, body := fetch(t, url+"/api/v1/report")
		return json.Unmarshal([]byte(body), &r) == nil && r.End.Sub(began) > time.Second
	})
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

// withoutReader returns a pipe whose reader has gone.
func withoutReader(t *testing.T) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil || r.Close() != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func TestServicesOutliveTheReaderOfTheirOutput(t *testing.T) {
	t.Parallel()
	broker := testenv.Kafka(t, testenv.KafkaOptions{Topics: map[string]int32{"events": 1}})
	for command, flags := range map[string][]string{"run": nil, "forward": {"--kafka.brokers", broker.Addr(), "--kafka.events-topic", "events"}} {
		server := testenv.Redis(t)
		cmd := exec.CommandContext(t.Context(), "drover", append([]string{command, "--redis.addr", server.Addr(), "--web.listen-address", "127.0.0.1:0"}, flags...)...)
		cmd.Stderr, cmd.Env = withoutReader(t), processEnv(t)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		client := testenv.Client(t, server.Addr())
		testenv.Eventually(t, 20*time.Second, command+" to attach", func() bool {
			return strings.Contains(client.ClientList(t.Context()).Val(), "flags=O")
		})
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestAnalyzeEndsQuietlyWithoutAReader(t *testing.T) {
	t.Parallel()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "drover", "analyze", root+"/collector/wire/testdata/v1.drover")
	cmd.Stdout, cmd.Stderr, cmd.Env = withoutReader(t), &stderr, processEnv(t)
	if _ = cmd.Run(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGPIPE || stderr.Len() > 0 {
		t.Errorf("%v, with the message %q", cmd.ProcessState, &stderr)
	}
}

func TestOnLoopbackAForeignHostIsRefused(t *testing.T) {
	t.Parallel()
	flags := []string{"run", "--redis.addr", testenv.Redis(t).Addr(), "--web.listen-address", "127.0.0.1:0"}
	open := startProcess(t, append(flags, "--web.external-url", "https://Drover.example/cache/")...)
	locked := startProcess(t, append(flags, "--web.config.file", "testdata/web.yml")...)
	for _, c := range []struct {
		server     *process
		host, path string
		browser    bool
		want       int
	}{
		{open, "localhost:8080", "/", true, 200}, {open, "[::1]:10073", "/api/v1/report", true, 200}, {open, "drover.example", "/", true, 200},
		{open, "foreign.example", "/", false, 403}, {open, "foreign.example:10073", "/api/v1/report", false, 403},
		{open, "localhost.foreign.example", "/", false, 403}, {open, "127.0.0.1.foreign.example", "/", false, 403},
		{open, "foreign.example", "/metrics", true, 403}, {open, "cache-1", "/metrics", false, 200}, {open, "cache-1", "/-/healthy", false, 200},
		{open, "foreign.example", "/incidents", false, 403}, {open, "foreign.example", "/cache/api/v1/incidents", false, 403}, {open, "drover.example", "/cache/incidents", true, 200},
		{locked, "foreign.example", "/", true, 200},
	} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, c.server.url()+c.path, nil))(t)
		request.SetBasicAuth("ann", "sesame") // which proves nothing where none is asked for
		if request.Host = c.host; c.browser {
			request.Header.Set("Accept-Language", "en")
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s%s: %d, want %d", c.host, c.path, response.StatusCode, c.want)
		}
	}
	open.stop(os.Interrupt)
	locked.stop(os.Interrupt)
}
