//go:build unix

package acceptance

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/testenv"
)

const alwaysOn = "--redis.monitor-budget=100%"

func TestFrozenDroverEvictsNothing(t *testing.T) {
	freeze{valueSize: 10_000, after: 300 * time.Millisecond}.evictsNothing(t, compileDrover(t))
}

func TestFrozenDroverSparesASmallFullCache(t *testing.T) {
	freeze{valueSize: 1000, after: 200 * time.Millisecond, misses: true}.sparesFullCache(t, compileDrover(t))
}

func (f freeze) sparesFullCache(t *testing.T, binary string) {
	// The clients' own buffers evict some keys too.
	_, unwatched := f.play(f.cache(t, "allkeys-lru", 0), "")
	_, watched := f.play(f.cache(t, "allkeys-lru", 0), binary, "--redis.enable-notifications")
	lost := 100 * float64(unwatched-watched) / float64(unwatched)
	t.Logf("%.2f%% fewer keys than unwatched", lost)
	if lost > 3 {
		t.Errorf("the cache fell to %d keys, and unwatched to %d", watched, unwatched)
	}
}

func compileDrover(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "drover")
	if err := strain.Build(t.Context(), binary); err != nil {
		t.Fatal(err)
	}
	return binary
}

// freeze is a drover that stops dead while writes saturate Redis.
type freeze struct {
	valueSize int
	// after is the time from the first write to the freeze. At zero drover freezes just before.
	after time.Duration
	// misses makes the load reads of absent keys, for a flood of notifications.
	misses bool
}

func (f freeze) String() string {
	return fmt.Sprintf("values of %d B, misses %t, frozen after %v", f.valueSize, f.misses, f.after)
}

// writes overwrites about 64 MB of keys, and so needs no more memory than they have.
func (f freeze) writes() strain.Load {
	keys := max(64_000_000/(f.valueSize+100), 640)
	if f.misses {
		return strain.Load{Connections: 8, Pipeline: 32, Keys: keys, ValueSize: f.valueSize, Misses: 1}
	}
	return strain.Load{Connections: 8, Pipeline: 4, Keys: keys, ValueSize: f.valueSize, Writes: 1}
}

// cache returns a filled Redis with the given memory to spare.
func (f freeze) cache(t *testing.T, policy string, spare int) *strained {
	t.Helper()
	s := newStrained(t, f.writes(), "--maxmemory-policy", policy)
	if err := s.client.ConfigSet(t.Context(), "maxmemory", fmt.Sprint(int(s.stat("used_memory"))+spare)).Err(); err != nil {
		t.Fatal(err)
	}
	return s
}

// play returns the result of the writes and the fewest keys that Redis held. Unless binary is
// empty, drover watches, is frozen, and must recover.
func (f freeze) play(s *strained, binary string, flags ...string) (result strain.Result, fewestKeys int64) {
	const frozenFor = 1000 * time.Millisecond
	t, signal := s.t, func(syscall.Signal) {}
	var drover *strain.Drover
	if binary != "" {
		var err error
		if drover, err = strain.Watch(t.Context(), binary, s.addr, flags...); err != nil {
			t.Fatal(err)
		}
		defer drover.Stop()
		signal = func(signal syscall.Signal) {
			if err := drover.Signal(signal); err != nil {
				t.Fatal(err)
			}
		}
		testenv.Eventually(t, patience, "a subscription", s.hasSubscriber)
	}

	fewestKeys = s.client.DBSize(t.Context()).Val()
	observe := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			fewestKeys = min(fewestKeys, s.client.DBSize(t.Context()).Val())
		}
	}
	if f.after == 0 {
		signal(syscall.SIGSTOP)
	}
	finish := s.start(f.writes())
	observe(f.after)
	signal(syscall.SIGSTOP)
	observe(frozenFor)
	if s.hasSubscriber() && f.misses {
		t.Error("Redis still feeds a frozen drover")
	}
	result = finish()
	if signal(syscall.SIGCONT); drover != nil {
		wantRecovery(t.Context(), s, drover)
	}
	return result, fewestKeys
}

func (s *strained) hasSubscriber() bool { return s.stat("pubsub_patterns") > 0 }

func wantRecovery(ctx context.Context, s *strained, drover *strain.Drover) {
	testenv.Eventually(s.t, patience, "drover to see reads again", func() bool {
		s.client.Get(ctx, "thawed:1")
		report, err := drover.Report(ctx)
		return err == nil && report.Sources[0].Up && patternTotal(report, "thawed:*").Reads > 0
	})
}

func (f freeze) evictsNothing(t *testing.T, binary string) {
	s := f.cache(t, "allkeys-lru", 64<<20)
	before := s.stat("used_memory")
	result, _ := f.play(s, binary, alwaysOn)
	t.Logf("memory rose by %.1f MiB", (s.stat("used_memory_peak")-before)/(1<<20))
	if evicted := s.stat("evicted_keys"); evicted > 0 || result.Refused > 0 {
		t.Errorf("%.0f keys were evicted and %d writes refused", evicted, result.Refused)
	}
}
