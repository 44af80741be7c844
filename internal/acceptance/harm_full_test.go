//go:build full && unix

package acceptance

import (
	"testing"
	"time"
)

func TestFrozenDroverDoesNoHarm(t *testing.T) {
	binary := compileDrover(t)
	for _, size := range []int{1000, 10_000, 300_000} {
		for _, after := range []time.Duration{0, 1200 * time.Millisecond} {
			f := freeze{valueSize: size, after: after}
			t.Run("64 MiB to spare at 100%, "+f.String(), func(t *testing.T) { f.evictsNothing(t, binary) })
			t.Run("full cache, "+f.String(), func(t *testing.T) { f.sparesFullCache(t, binary) })
			t.Run("noeviction, "+f.String(), func(t *testing.T) { f.refusesNoWrite(t, binary) })
		}
	}
	for _, after := range []time.Duration{0, 1200 * time.Millisecond} {
		f := freeze{valueSize: 1000, after: after, misses: true}
		t.Run("full cache, "+f.String(), func(t *testing.T) { f.sparesFullCache(t, binary) })
	}
}

func (f freeze) refusesNoWrite(t *testing.T, binary string) {
	s := f.cache(t, "noeviction", 16<<20)
	before := s.stat("used_memory")
	result, _ := f.play(s, binary, "--redis.enable-notifications")
	t.Logf("memory rose by %.1f MiB", (s.stat("used_memory_peak")-before)/(1<<20))
	if result.Refused > 0 {
		t.Errorf("%d of %d writes were refused", result.Refused, result.Commands)
	}
}
