package mitigate

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const (
	patience = 15 * time.Second
	// soon is a TTL that leaves time for a test's steps, and is within the lead of a slow load.
	soon = 8 * time.Second

	hotKey, absentKey         = "product:1", "product:404"
	oldRow, newRow, appRow    = `{"v":"old"}`, `{"v":"new"}`, `{"v":"app"}`
	nullMarker, brokenRow     = "gone!", "broken"
	refillingRow, secondKeyOf = "refilling", "product:null:{id}"
)

// waveKeys is the threshold in a rig's targets.
const waveKeys = 200

// rig is a Redis, an origin and the targets that a detector would give.
type rig struct {
	*testing.T
	db     redis.UniversalClient
	addr   string
	dial   func() redis.UniversalClient
	origin *origin.Config

	mu      sync.Mutex
	targets report.Targets
	rows    map[string]string
	loads   map[string]int
	// during runs in the nth load of an id, once the origin has read its row.
	during  map[load]func()
	actions []report.Mitigation
	alarms  []string
}

type load struct {
	id  string
	nth int
}

// scenarios runs each on its own server, and all at once, as they mostly wait.
func scenarios(t *testing.T, all map[string]func(*rig)) {
	t.Helper()
	t.Parallel()
	var wg sync.WaitGroup
	for name, scenario := range all {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				addr := testenv.Redis(t).Addr()
				r := newRig(t, func() redis.UniversalClient { return testenv.Client(t, addr) })
				r.addr = addr
				scenario(r)
			})
		})
	}
	wg.Wait()
}

func newRig(t *testing.T, dial func() redis.UniversalClient) *rig {
	t.Helper()
	r := &rig{T: t, db: dial(), dial: dial, rows: map[string]string{"1": newRow}, loads: map[string]int{}, during: map[load]func(){}}
	r.targets.WaveSizes = []report.WaveSize{{Glob: "*", Keys: waveKeys}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.origin = &origin.Config{HTTP: &origin.HTTP{URL: server.URL + "/{id}"}, Timeout: patience, Rate: 1000}
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	id := request.URL.Path[1:]
	r.mu.Lock()
	r.loads[id]++
	row, during := r.rows[id], r.during[load{id, r.loads[id]}]
	r.mu.Unlock()
	if during != nil {
		during()
	}
	switch row {
	case "":
		w.WriteHeader(http.StatusNotFound)
	case brokenRow:
		w.WriteHeader(http.StatusInternalServerError)
	case refillingRow:
		w.WriteHeader(http.StatusNoContent)
	default:
		_, _ = io.WriteString(w, row)
	}
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) setRow(id, row string)       { r.locked(func() { r.rows[id] = row }) }
func (r *rig) show(keys ...report.BusyKey) { r.locked(func() { r.targets.Keys = keys }) }

func (r *rig) loadsOf(id string) (n int) {
	r.locked(func() { n = r.loads[id] })
	return n
}

// hold stops the origin in the nth load of an id. The function it returns waits for that load, runs
// meanwhile, and lets the origin answer with what it had read before.
func (r *rig) hold(id string, nth int) func(meanwhile func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	r.locked(func() {
		r.during[load{id, nth}] = func() {
			close(reached)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
	})
	return func(meanwhile func()) {
		r.Helper()
		defer close(released)
		select {
		case <-reached:
			meanwhile()
		case <-time.After(patience):
			r.Fatalf("load %d of %s never came", nth, id)
		}
	}
}

// popular is due for a refresh as soon as it has less than soon to live.
func popular(key string) report.BusyKey {
	return report.BusyKey{Key: key, ReadRate: 8000, Popular: true, Data: true, LoadTime: soon / 2}
}

func missed(key string) report.BusyKey {
	return report.BusyKey{Key: key, ReadRate: 50, Unfilled: true, Absent: true}
}

func template(text string) Template {
	t, err := ParseTemplate(text)
	if err != nil {
		panic(err)
	}
	return t
}

func (r *rig) rule(actions Rule) Rule {
	actions.Match, actions.Origin = template("product:{id}"), r.origin
	return actions
}

// drover is a Mitigator that is running. A killed one gets no more word to Redis.
type drover struct {
	*Mitigator
	stop, kill func()
}

func (r *rig) start(actions Rule) drover {
	return r.startWith(On, Config{Rules: []Rule{r.rule(actions)}})
}

func (r *rig) startWith(mode Mode, config Config) drover {
	r.Helper()
	client := r.dial()
	m, err := New(Options{
		Mode: mode, Config: config, Client: func(string, uint32) (redis.UniversalClient, error) { return client, nil },
		OnAction: func(a report.Mitigation) { r.locked(func() { r.actions = append(r.actions, a) }) },
		OnAlarm:  func(_, text string) { r.locked(func() { r.alarms = append(r.alarms, text) }) },
	})
	if err != nil {
		r.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	if r.targets.Watched {
		r.monitor(ctx, &wg, m)
	}
	wg.Go(func() { m.Run(ctx) })
	wg.Go(func() {
		for tick := time.Tick(planEvery); ctx.Err() == nil; <-tick {
			r.locked(func() { m.Update([]*report.Targets{new(r.targets)}) })
		}
	})
	stop := func() { cancel(); wg.Wait() }
	r.Cleanup(func() { stop(); r.allHaveTTLs() })
	return drover{m, stop, func() { _ = client.Close(); stop() }}
}

func (r *rig) monitor(ctx context.Context, wg *sync.WaitGroup, m *Mitigator) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.addr)
	if err == nil {
		_, _ = io.WriteString(conn, "MONITOR\r\n")
		_, err = io.ReadFull(conn, make([]byte, len("+OK\r\n")))
	}
	if err != nil {
		r.Fatal(err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	wg.Go(func() {
		_ = monitor.NewReader(conn, monitor.Options{Live: true}).Run(ctx, func(b *collector.Batch) *collector.Batch {
			m.Observe(b)
			b.Reset()
			return b
		})
	})
}

func (r *rig) allHaveTTLs() {
	ctx := context.Background()
	_ = store{r.db}.scan(ctx, "*", index.NewPace(), func(keys []string) error {
		for _, key := range keys {
			if !strings.HasSuffix(key, "forever") && !strings.HasPrefix(key, "tag:") && r.deadline(key) == noTTL {
				r.Errorf("%s is left without a TTL", key)
			}
		}
		return nil
	})
}

func (r *rig) do(args ...any) {
	r.Helper()
	if err := r.db.Do(context.Background(), args...).Err(); err != nil {
		r.Fatal(args, err)
	}
}

// set stores a value, and returns its deadline. That is never one that drover would take for its own.
func (r *rig) set(key, value string, ttl time.Duration) int64 {
	e := entry{key: key, deadline: time.Now().Add(ttl).UnixMilli()}
	if e.signed(bumped) || e.signed(spread) {
		e.deadline++
	}
	r.do("set", key, value, "pxat", e.deadline)
	return e.deadline
}

func (r *rig) deadline(key string) int64 {
	deadline, _ := r.db.Do(context.Background(), "pexpiretime", key).Int64()
	return deadline
}

func (r *rig) left(key string) time.Duration { return r.db.PTTL(r.Context(), key).Val() }

// holds checks a key's value. An empty one stands for no key.
func (r *rig) holds(key, want string) {
	r.Helper()
	if got := r.db.Get(r.Context(), key).Val(); got != want {
		r.Errorf("%s holds %q, want %q", key, got, want)
	}
}

func (r *rig) expect(ok bool, format string, args ...any) {
	r.Helper()
	if !ok {
		r.Errorf(format, args...)
	}
}

func (r *rig) count(action report.Action, result report.Result) (n int) {
	r.locked(func() {
		for _, a := range r.actions {
			if a.Action == action && a.Result == result {
				n += int(a.Count)
			}
		}
	})
	return n
}

func (r *rig) until(what string, cond func() bool) {
	r.Helper()
	defer func() {
		if r.Failed() {
			r.locked(func() { r.Logf("%+v", r.actions[:min(len(r.actions), 10)]) })
		}
	}()
	testenv.Eventually(r, patience, what, cond)
}

func (r *rig) await(n int, action report.Action, result report.Result) {
	r.Helper()
	r.until(string(action)+" "+string(result), func() bool { return r.count(action, result) >= n })
}

func (r *rig) awaitAlarm(word string) {
	r.Helper()
	r.until("an alarm with "+word, func() (raised bool) {
		r.locked(func() {
			raised = slices.ContainsFunc(r.alarms, func(a string) bool { return strings.Contains(a, word) })
		})
		return raised
	})
}

func (r *rig) expectHeld(d drover, action report.Action, word string) {
	r.Helper()
	held := d.Report().Rules[0].Held
	r.expect(slices.ContainsFunc(held, func(h report.StoppedAction) bool { return h.Action == action && strings.Contains(h.Reason, word) }),
		"%s is not reported as held for %q: %+v", action, word, held)
}

func (r *rig) awaitExpiry(key string) {
	r.Helper()
	r.until(key+" to expire", func() bool { return r.deadline(key) == noKey })
}
