package testenv

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// Options says what a Prometheus scrapes and evaluates.
type Options struct {
	// Targets are host:port pairs, scraped as the job "drover".
	Targets   []string
	RuleFiles []string
	// Alertmanager is the host:port that gets the alerts, if any.
	Alertmanager string
	// Interval is the time between scrapes, and between evaluations. The default is a second.
	Interval time.Duration
}

// WebServer is a private Prometheus or Alertmanager. It stops when the test ends.
type WebServer struct {
	// Addr is its host:port, on loopback.
	Addr string
}

// Sample is one series of a query's result.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Prometheus starts a server, and returns once it answers queries. Its first scrape comes about five seconds later.
func Prometheus(t testing.TB, opts Options) *WebServer {
	t.Helper()
	var ruleFiles, alertmanagers []string
	for _, file := range opts.RuleFiles {
		path, err := filepath.Abs(file)
		if err != nil {
			t.Fatal(err)
		}
		ruleFiles = append(ruleFiles, path)
	}
	if opts.Alertmanager != "" {
		alertmanagers = []string{opts.Alertmanager}
	}
	list := func(items []string) []byte {
		text, _ := json.Marshal(items) // strings always encode, and JSON is YAML
		return text
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: %[1]dms, evaluation_interval: %[1]dms}
rule_files: %s
alerting: {alertmanagers: [{static_configs: [{targets: %s}]}]}
scrape_configs: [{job_name: drover, static_configs: [{targets: %s}]}]
`, cmp.Or(opts.Interval, time.Second).Milliseconds(), list(ruleFiles), list(alertmanagers), list(opts.Targets)), 0o600); err != nil {
		t.Fatal(err)
	}
	return serveWeb(t, Tool(t, "prometheus"), "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"))
}

// Alertmanager starts a server that has no peers.
func Alertmanager(t testing.TB, configFile string) *WebServer {
	t.Helper()
	program, err := exec.LookPath("alertmanager")
	if err != nil {
		program = Tool(t, "prometheus-alertmanager") // Debian's name
	}
	return serveWeb(t, program, "--config.file="+configFile, "--storage.path="+t.TempDir(), "--cluster.listen-address=")
}

var listening = regexp.MustCompile(`msg="Listening on" address=(127\.0\.0\.1:\d+)\s`)

// serveWeb lets the program choose its port and reads that from its log, so that no other can take it first.
func serveWeb(t testing.TB, program string, args ...string) *WebServer {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.CommandContext(t.Context(), program, append(args, "--web.listen-address=127.0.0.1:0")...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // a signal is its normal end
	}()
	t.Cleanup(func() { <-exited })
	server := &WebServer{}
	Eventually(t, startTimeout, program+" to start", func() bool {
		log, _ := os.ReadFile(output.Name())
		select {
		case <-exited:
			t.Fatalf("%s ended at once:\n%s", program, log)
		default:
		}
		match := listening.FindSubmatch(log)
		if match == nil {
			return false
		}
		server.Addr = string(match[1])
		response := server.get(t, "/-/ready")
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	return server
}

func (s *WebServer) get(t testing.TB, path string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.Addr+path, http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

// Query asks a Prometheus for an instant vector, as of now. A query that it refuses fails the test.
func (s *WebServer) Query(t testing.TB, query string) []Sample {
	t.Helper()
	response := s.get(t, "/api/v1/query?query="+url.QueryEscape(query))
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", query, err, answer.Error)
	}
	var samples []Sample
	for _, series := range answer.Data.Result {
		text, _ := strconv.Unquote(string(series.Value[1])) // ParseFloat refuses what this does
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		samples = append(samples, Sample{series.Metric, value})
	}
	return samples
}
