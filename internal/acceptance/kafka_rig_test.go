package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const (
	eventsTopic, incidentsTopic, logsTopic = "events", "incidents", "logs"

	sharedSecret  = "a secret of good length"
	partitions    = 6
	kafkaPatience = 30 * time.Second
)

// bus is a broker, and the flags that every drover needs to reach it.
type bus struct {
	*testenv.KafkaBroker
	t     *testing.T
	flags app.KafkaOptions
	// secret is that of every drover on it. Without one, each has its own.
	secret string
}

func newBus(t *testing.T) bus { return newBusWith(t, testenv.KafkaOptions{}) }

func newBusWith(t *testing.T, o testenv.KafkaOptions) bus {
	o.Topics = map[string]int32{eventsTopic: partitions, incidentsTopic: 2, logsTopic: 1}
	broker := testenv.Kafka(t, o)
	return bus{broker, t, app.KafkaOptions{
		Brokers: []string{broker.Addr()}, EventsTopic: eventsTopic, Group: "drover", Mechanism: o.Mechanism,
		Credentials: app.KafkaCredentials{User: o.User, Password: o.Password, CAFile: broker.CAFile()},
	}, sharedSecret}
}

// service is a drover run or a drover forward.
type service struct {
	t    *testing.T
	addr string
	log  *transcript
	stop func()
	// state is from the last report that was fetched, for a test that fails.
	state string
}

func defaultSettings(log *transcript) app.Settings {
	return app.Settings{Keys: mask.Masked, Secret: sharedSecret, Logger: slog.New(slog.NewTextHandler(log, nil)), Redis: app.RedisOptions{Budget: 1}}
}

func launch(t *testing.T, command func(context.Context, app.Settings) error) *service {
	s := &service{t: t, log: &transcript{}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := command(ctx, defaultSettings(s.log)); err != nil {
			t.Errorf("drover stopped with: %v", err)
		}
	})
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.end)
	return s
}

func (s *service) end() {
	if s.stop(); s.t.Failed() {
		s.t.Logf("the log of %s:\n%s%s", s.addr, s.log, s.state)
	}
}

func (s *service) await(what string, cond func() bool) {
	s.t.Helper()
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	testenv.Eventually(s.t, kafkaPatience, what, func() bool { <-pace.C; return cond() })
}

func (s *service) ready() *service {
	s.t.Helper()
	s.await("drover to be ready", func() bool {
		found := listeningAt.FindStringSubmatch(s.log.String())
		if found == nil {
			return false
		}
		s.addr = found[1]
		status, _ := get(s.t, s.addr, "/-/ready")
		return status == http.StatusOK
	})
	return s
}

func (s *service) report() *report.Report {
	r := fetchReport(s.t, s.addr)
	s.state = fmt.Sprintf("%+v\n%+v\n%+v\n%+v\n%+v", r.Kafka, r.Caches, r.Sources, r.Notes, r.Dropped)
	return r
}

func (s *service) metrics() string {
	_, body := get(s.t, s.addr, "/metrics")
	return body
}

// sum adds up the samples of a metric that have all of the labels.
func (s *service) sum(name string, labels ...string) (total float64) {
	for line := range strings.Lines(s.metrics()) {
		series, value, _ := strings.Cut(line, "} ")
		if strings.HasPrefix(series, name+"{") && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(series, l) }) {
			var n float64
			_, _ = fmt.Sscan(value, &n)
			total += n
		}
	}
	return total
}

// run starts a consumer, and does not wait for it.
func (b bus) run(adjust ...func(*app.RunOptions)) *service {
	return launch(b.t, func(ctx context.Context, s app.Settings) error {
		o := app.RunOptions{Settings: s, Kafka: b.flags}
		o.Kafka.IncidentsTopic, o.Secret = incidentsTopic, b.secret
		for _, f := range adjust {
			f(&o)
		}
		return app.Run(ctx, o)
	})
}

// forward starts a forwarder of live sources, and does not wait for it.
func (b bus) forward(adjust func(*app.ForwardOptions)) *service {
	return launch(b.t, func(ctx context.Context, s app.Settings) error {
		o := app.ForwardOptions{Settings: s, Kafka: b.flags}
		o.Secret = b.secret
		adjust(&o)
		return app.Forward(ctx, o)
	})
}

func (b bus) forwardRedis(cache, name, addr string) *service {
	return b.forward(func(o *app.ForwardOptions) { o.Cache, o.Name, o.Addrs = cache, name, []string{addr} })
}

// recording is a run of a real application, under the name that its cache is given.
type recording struct {
	name, path string
	logs       []string
	keys       mask.Mode
}

func recordings(t *testing.T) (all []recording) {
	paths, _ := filepath.Glob("../../testdata/recordings/*/stream.resp.gz")
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		all = append(all, recordingNamed(filepath.Base(filepath.Dir(path))))
	}
	return all
}

func recordingNamed(name string) recording {
	dir := filepath.Join("../../testdata/recordings", name)
	logs, _ := filepath.Glob(filepath.Join(dir, "*.log.gz"))
	return recording{name, filepath.Join(dir, "stream.resp.gz"), logs, mask.Masked}
}

func (r recording) settings() app.Settings {
	s := defaultSettings(&transcript{})
	s.Logs.Patterns, s.Keys = r.logs, r.keys
	return s
}

func (r recording) analyze(t *testing.T) *report.Report {
	t.Helper()
	got, err := app.Analyze(t.Context(), app.AnalyzeOptions{Settings: r.settings(), Inputs: []string{r.path}})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// send may be called from any goroutine.
func (b bus) send(r recording) {
	if err := app.Forward(b.t.Context(), app.ForwardOptions{Settings: r.settings(), Inputs: []string{r.path}, Cache: r.name, Kafka: b.flags}); err != nil {
		b.t.Errorf("forwarding %s: %v", r.name, err)
	}
}

// verdicts returns what must not depend on the way that a cache's events took.
func verdicts(incidents []report.Incident, cache string) (lines []string) {
	for _, i := range incidents {
		if i.Cache == cache {
			lines = append(lines, fmt.Sprintf("%s of %q in %q by %q from %s, open %t: %d loads, %d in the database by %q",
				i.Kind, i.Key, i.Pattern, i.Cause, i.Start.UTC().Format(time.RFC3339Nano), i.Open(), i.OriginLoads, i.DatabaseLoads, i.Query))
		}
	}
	slices.Sort(lines)
	return lines
}

// wantAsAnalyzed waits until one of the consumers has read a recording to its end, and compares its verdicts.
func wantAsAnalyzed(t *testing.T, r recording, consumers ...*service) (holder *service, incidents int) {
	t.Helper()
	direct := r.analyze(t)
	consumers[0].await(r.name+" to be read", func() bool {
		for _, holder = range consumers {
			if cacheIn(holder.report(), r.name).Commands >= direct.Commands {
				return true
			}
		}
		return false
	})
	want := verdicts(direct.Incidents, "")
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			t.Logf("%s: got %q, want %q", r.name, got, want)
		}
	}()
	holder.await("the verdicts of analyze", func() bool {
		got = verdicts(holder.report().Incidents, r.name)
		return slices.Equal(got, want)
	})
	return holder, len(want)
}

func cacheIn(r *report.Report, name string) report.Cache {
	if i := slices.IndexFunc(r.Caches, func(c report.Cache) bool { return c.Name == name }); i >= 0 {
		return r.Caches[i]
	}
	return report.Cache{}
}

// counted reports whether a consumer has an incident's loads exactly, but for events that it knows
// were lost, as they are when a busy machine holds up a forwarder.
func counted(in report.Incident, loads uint64, r *report.Report) bool {
	return in.OriginLoads <= loads && loads-in.OriginLoads <= r.Dropped.Events
}

// announced waits for a number of incidents to close on the incidents topic, and checks that each also opened, once.
func (b bus) announced(count int) (closed []report.Incident) {
	b.t.Helper()
	var messages []testenv.KafkaMessage
	testenv.Eventually(b.t, kafkaPatience, "the incidents topic to fill", func() bool {
		messages = b.Messages(incidentsTopic)
		return len(messages) >= 2*count
	})
	events := map[string][]string{}
	for _, m := range messages {
		var in struct {
			Event string `json:"event"`
			report.Incident
		}
		if err := json.Unmarshal(m.Value, &in); err != nil || in.ID != string(m.Key) {
			b.t.Fatalf("under the key %q: %s (%v)", m.Key, m.Value, err)
		}
		if events[in.ID] = append(events[in.ID], in.Event); in.Event == "closed" {
			closed = append(closed, in.Incident)
		}
	}
	for id, seen := range events {
		if !slices.Equal(seen, []string{"opened", "closed"}) || len(events) != count {
			b.t.Errorf("%s, one of %d where %d are wanted: %v", id, len(events), count, seen)
		}
	}
	return closed
}

// awaitGroup waits until the group has settled on a number of members, each with its share.
func (b bus) awaitGroup(members int) {
	b.t.Helper()
	client := b.Client()
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{b.flags.Group}
	testenv.Eventually(b.t, kafkaPatience, "the group to settle", func() bool {
		response, err := request.RequestWith(b.t.Context(), client)
		return err == nil && len(response.Groups) == 1 && response.Groups[0].State == "Stable" && len(response.Groups[0].Members) == members
	})
}
