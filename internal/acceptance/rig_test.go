package acceptance

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/redisserver"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const (
	password = "correct-horse-battery"
	patience = time.Minute
	// externalURL is only written into links.
	externalURL = "https://ops.example/drover"

	withNotifications    = "Emxe"
	withoutNotifications = ""
)

// transcript is output that a test reads while it is being written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// rig is an exporter with default settings that watches a Redis of its own.
type rig struct {
	*app.Exporter
	t      *testing.T
	server *redisserver.Server
	log    *transcript
	// hosts is the number of application servers that the shop plays.
	hosts int
}

func startRedis(t *testing.T, notifications string) *redisserver.Server {
	t.Helper()
	return testenv.Redis(t, "--requirepass", password, "--notify-keyspace-events", notifications)
}

func watch(t *testing.T, server *redisserver.Server, adjust ...func(*live.Options)) *rig {
	t.Helper()
	return watchAt(t, server, "redis://:"+password+"@"+server.Addr(), adjust...)
}

func watchAt(t *testing.T, server *redisserver.Server, addr string, adjust ...func(*live.Options)) *rig {
	t.Helper()
	r := &rig{t: t, server: server, log: &transcript{}, hosts: 3}
	options := live.Options{Addr: addr, Logger: r.logger()}
	for _, f := range adjust {
		f(&options)
	}
	source, err := live.New(options)
	if err != nil {
		t.Fatal(err)
	}
	r.start(source)
	return r
}

func (r *rig) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (r *rig) start(sources ...collector.Source) {
	t := r.t
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	var err error
	if r.Exporter, err = app.Start(ctx, app.Options{Sources: sources, Logger: r.logger(), Web: app.WebOptions{ExternalURL: externalURL}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Wait(); err != nil {
			t.Errorf("the exporter stopped with: %v", err)
		}
		if t.Failed() {
			t.Logf("drover's log:\n%s\nIts queries: %+v %+v", r.log, r.Report().Log, r.Report().Queries)
		}
	})
}

// watchAttached returns once drover watches a new Redis, for tests that time things from then.
func watchAttached(t *testing.T) *rig {
	t.Helper()
	r := watch(t, startRedis(t, withNotifications))
	testenv.Eventually(t, patience, "drover to attach", r.Ready)
	return r
}

// play runs the workloads, waits until drover has passed their end and every incident is over,
// and returns the shop's own count.
func (r *rig) play(workloads ...shop.Workload) *shop.Ledger {
	r.t.Helper()
	testenv.Eventually(r.t, patience, "drover to attach", r.Ready)
	s, err := shop.Open(r.t.Context(), shop.Options{Addr: r.server.Addr(), Password: password, Hosts: r.hosts, Seed: 7})
	if err != nil {
		r.t.Fatal(err)
	}
	defer s.Close()
	if err := s.Run(r.t.Context(), workloads...); err != nil {
		r.t.Fatal(err)
	}
	if stats := s.Stats(); stats.Failed > 0 {
		r.t.Fatalf("the shop's requests failed: %+v", stats)
	}
	// Verdicts that wait for a fill which never comes need a little more event time.
	settled := time.Now().Add(2 * time.Second)
	testenv.Eventually(r.t, patience, "drover to catch up and close its incidents", func() bool {
		got := r.Report()
		// A hot key stays open for a minute after it has cooled.
		lasts := func(i report.Incident) bool { return i.Open() && (i.Kind != report.HotKey || i.CurrentRate > 0) }
		return got.End.After(settled) && !slices.ContainsFunc(got.Incidents, lasts)
	})
	return s.Ledger()
}

func get(t *testing.T, addr, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get("http://" + addr + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func fetchReport(t *testing.T, addr string) *report.Report {
	t.Helper()
	_, body := get(t, addr, "/api/v1/report")
	var got report.Report
	if err := json.Unmarshal([]byte(body), &got); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	return &got
}

func (r *rig) metrics() string {
	r.t.Helper()
	_, body := get(r.t, r.Addr(), "/metrics")
	return body
}

func (r *rig) wantMetric(sample string) {
	r.t.Helper()
	if !strings.Contains(r.metrics(), "\n"+sample+"\n") {
		r.t.Errorf("/metrics lacks %s", sample)
	}
}

// wantIncidents checks that the report has one incident of each of kinds and no other.
func (r *rig) wantIncidents(kinds ...report.Kind) map[report.Kind]report.Incident {
	r.t.Helper()
	incidents := fetchReport(r.t, r.Addr()).Incidents
	byKind := map[report.Kind]report.Incident{}
	for _, i := range incidents {
		if slices.Contains(kinds, i.Kind) {
			byKind[i.Kind] = i
		}
	}
	if len(incidents) != len(kinds) || len(byKind) != len(kinds) {
		r.t.Fatalf("want one each of %v, got %+v", kinds, incidents)
	}
	for _, kind := range report.Kinds() {
		count := "0"
		if slices.Contains(kinds, kind) {
			count = "1"
		}
		r.wantMetric(`drover_incidents_total{kind="` + string(kind) + `"} ` + count)
	}
	return byKind
}

func wantNear(t *testing.T, what string, got, want uint64, tolerance float64) {
	t.Helper()
	if float64(max(got, want)-min(got, want)) > tolerance*float64(want) {
		t.Errorf("%s: got %d, want %d within %g%%", what, got, want, 100*tolerance)
	}
}

// together runs subtests at once. They mostly wait, so t.Parallel's limit of one a core would
// only make them slow.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
