package live

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

const patience = 15 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type event struct {
	collector.Event
	key string
}

// seen is what a source has sent and logged so far.
type seen struct {
	states []collector.SourceState
	state  collector.SourceState
	events []event
	// stored holds the key sample.
	stored   []event
	commands uint64
	dropped  uint64
	until    collector.Time
	log      string
}

func (s seen) warnings() int { return strings.Count(s.log, "level=WARN") }

type watcher struct {
	t      *testing.T
	source *Source
	mu     sync.Mutex
	seen   seen
}

func newSource(t *testing.T, opts Options) *Source {
	t.Helper()
	source, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	source.timing.heartbeat, source.timing.recheck = 20*time.Millisecond, 50*time.Millisecond
	source.timing.probeGap = time.Millisecond
	return source
}

// watch runs a source until the test ends, and holds every batch to the contract.
func watch(t *testing.T, opts Options, adjust ...func(*timing)) *watcher {
	t.Helper()
	w := &watcher{t: t}
	opts.Logger = slog.New(slog.NewTextHandler(w, nil))
	source := newSource(t, opts)
	w.source = source
	for _, f := range adjust {
		f(&source.timing)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- source.Run(ctx, func(b *collector.Batch) *collector.Batch {
			if b.Node != source.Name() || b.Unparsed != 0 {
				t.Errorf("batch from %q with %d unparsed", b.Node, b.Unparsed)
			}
			w.take(b)
			b.Reset()
			return b
		})
	}()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	return w
}

func (w *watcher) take(b *collector.Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.seen
	for _, e := range b.Events {
		if e.Time < s.until {
			w.t.Errorf("an event came %v behind Until", s.until.Sub(e.Time))
		}
		if e.Op == collector.OpStored {
			s.stored = append(s.stored, event{e, string(b.Key(&e))})
		} else {
			s.events = append(s.events, event{e, string(b.Key(&e))})
		}
	}
	if b.State != nil {
		s.state, s.states = *b.State, append(s.states, *b.State)
	}
	s.dropped += b.Dropped
	s.commands, s.until = s.commands+b.Commands, max(s.until, b.Until)
}

func (w *watcher) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.log += string(bytes.TrimSpace(p)) + "\n"
	return len(p), nil
}

func (w *watcher) await(what string, cond func(seen) bool) (s seen) {
	w.t.Helper()
	testenv.Eventually(w.t, patience, what, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		s = w.seen
		s.events = slices.Clip(s.events)
		return cond(s)
	})
	return s
}

func (w *watcher) up() seen {
	w.t.Helper()
	return w.await("the source to attach", func(s seen) bool { return s.state.Up })
}

// after waits until the source's time has passed d from now. The server shares the test's clock.
func (w *watcher) after(d time.Duration) seen {
	w.t.Helper()
	target := collector.TimeOf(time.Now().Add(d))
	return w.await("time to move on", func(s seen) bool { return s.until > target })
}

func must(t *testing.T, cmd interface{ Err() error }) {
	t.Helper()
	if err := cmd.Err(); err != nil {
		t.Fatal(err)
	}
}

func instant(millis int) time.Time {
	return time.Unix(1_700_000_000, 0).Add(time.Duration(millis) * time.Millisecond)
}

func wantAbout(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > 10*time.Microsecond {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
