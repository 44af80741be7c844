package origin

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// secret stands for passwords, ids and values: no error may hold it.
const secret = "hunter2"

var idOnly = []string{"id"}

func open(t *testing.T, c Config) *Loader {
	t.Helper()
	l, err := New(c, idOnly)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func wantAnswer(t *testing.T, l *Loader, id string, outcome Outcome, value string) {
	t.Helper()
	if got, err := l.Load(t.Context(), []string{id}); err != nil || got.Outcome != outcome || string(got.Value) != value {
		t.Errorf("Load(%q) = %d %q, %v; want %d %q", id, got.Outcome, got.Value, err, outcome, value)
	}
}

func wantFailure(t *testing.T, l *Loader, id, message string) {
	t.Helper()
	got, err := l.Load(t.Context(), []string{id})
	wantError(t, err, message)
	if got.Outcome != 0 || got.Value != nil {
		t.Errorf("Load(%q) = %d %q, want no answer", id, got.Outcome, got.Value)
	}
}

func wantError(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), secret) {
		t.Errorf("error = %v, want one with %q and without the secret", err, message)
	}
}

// slowSource takes delay to answer with the number of the load. The id "bad" fails.
type slowSource struct {
	delay time.Duration
	loads atomic.Int64
}

func (*slowSource) admit([]string) error { return nil }
func (*slowSource) close()               {}

func (s *slowSource) fetch(ctx context.Context, captures []string) (Answer, error) {
	n := s.loads.Add(1)
	if captures[0] == "bad" {
		return Answer{}, errors.New("down")
	}
	select {
	case <-time.After(s.delay):
		return Answer{Outcome: Found, Value: strconv.AppendInt(nil, n, 10)}, nil
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	}
}

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, delay time.Duration, rate float64, test func(*testing.T, *Loader, *slowSource)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l, s := open(t, Config{HTTP: &HTTP{URL: "http://127.0.0.1/{id}"}, Rate: rate}), &slowSource{delay: delay}
		l.source = s
		test(t, l, s)
		l.Close()
		if len(l.lanes) != 0 {
			t.Errorf("%d lanes are left", len(l.lanes))
		}
	})
}

func giveUp(t *testing.T, l *Loader, id string, after time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), after)
	defer cancel()
	if _, err := l.Load(ctx, []string{id}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want the caller's deadline", err)
	}
	synctest.Wait()
}

func TestCallsShareOnlyALoadThatBeginsAfterThem(t *testing.T) {
	inBubble(t, time.Second, 0, func(t *testing.T, l *Loader, s *slowSource) {
		var calls sync.WaitGroup
		calls.Go(func() { wantAnswer(t, l, "1", Found, "1") })
		synctest.Wait()
		for range 3000 {
			calls.Go(func() { wantAnswer(t, l, "1", Found, "2") })
		}
		giveUp(t, l, "1", 1500*time.Millisecond) // which must not fail the others
		calls.Wait()
		if s.loads.Load() != 2 {
			t.Errorf("%d loads, want 2", s.loads.Load())
		}
	})
}

func TestWaitingForTheRateLimitIsNoFailure(t *testing.T) {
	inBubble(t, 0, 0.1, func(t *testing.T, l *Loader, _ *slowSource) {
		began := time.Now()
		wantAnswer(t, l, "1", Found, "1")
		for range 2 * tripFailures {
			giveUp(t, l, "2", 100*time.Millisecond)
		}
		wantAnswer(t, l, "2", Found, "2")
		if took := time.Since(began).Round(time.Second); took != 10*time.Second {
			t.Errorf("two loads took %v, want 10s", took)
		}
	})
}

func TestBreakerOpensProbesAndCloses(t *testing.T) {
	inBubble(t, time.Hour, 0, func(t *testing.T, l *Loader, s *slowSource) {
		for range 2 * tripFailures {
			giveUp(t, l, "1", time.Second)
		}
		for range tripFailures {
			wantFailure(t, l, "1", "within 3s")
		}
		before := s.loads.Load()
		wantFailure(t, l, "1", "paused")
		if !l.BreakerOpen() || s.loads.Load() != before {
			t.Error("the breaker let a load through")
		}

		time.Sleep(breakerPause + time.Second)
		giveUp(t, l, "1", time.Second) // a cancelled probe gives its place back
		var probe sync.WaitGroup
		probe.Go(func() { wantFailure(t, l, "1", "within 3s") })
		synctest.Wait()
		wantFailure(t, l, "2", "paused")
		probe.Wait()
		if !l.BreakerOpen() {
			t.Error("a probe that hung did not open the breaker")
		}

		time.Sleep(breakerPause + time.Second)
		s.delay = 0
		s.loads.Store(0)
		wantAnswer(t, l, "1", Found, "1")
		wantFailure(t, l, "bad", "down")
		wantAnswer(t, l, "1", Found, "3")
	})
}

func TestBreakerCountsFailuresInItsWindow(t *testing.T) {
	for gap, want := range map[time.Duration]bool{time.Second: true, breakerWindow / 2: false} {
		inBubble(t, 0, 0, func(t *testing.T, l *Loader, _ *slowSource) {
			for i := range tripFailures {
				time.Sleep(gap)
				wantAnswer(t, l, "1", Found, strconv.Itoa(2*i+1))
				wantFailure(t, l, "bad", "down")
			}
			if l.BreakerOpen() != want {
				t.Errorf("with a failure every %v, open = %v", gap, !want)
			}
		})
	}
}

func TestCloseEndsLoads(t *testing.T) {
	inBubble(t, time.Hour, 0, func(t *testing.T, l *Loader, _ *slowSource) {
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() { wantFailure(t, l, "1", "cancelled") })
			synctest.Wait()
		}
		l.Close()
		calls.Wait()
		wantFailure(t, l, "1", "cancelled")
	})
}
