package model

import (
	"fmt"
	"testing"
	"time"
)

func TestAVersionIsNoSlot(t *testing.T) {
	const start = 1778155200 // a whole hour
	bumps := func(at ...int64) func(int64) int64 {
		return func(now int64) int64 {
			version := int64(start - 86400 - 7)
			for _, at := range at {
				if now >= start+at {
					version = start + at
				}
			}
			return version
		}
	}
	for name, c := range map[string]struct {
		stamp func(now int64) int64
		want  time.Duration
	}{
		"one bump":              {bumps(41), 0},
		"a bump on the minute":  {bumps(60), 0},
		"three bumps":           {bumps(20, 47, 100), 0},
		"slots of 30 s":         {func(now int64) int64 { return now / 30 * 30 }, 30 * time.Second},
		"slots after a version": {func(now int64) int64 { return now / 10 * 10 * min(1, (now-start)/20) }, 10 * time.Second},
	} {
		var s Slots
		var period time.Duration
		for ms := int64(0); ms < 115_000; ms += 20 {
			now := Time(time.UnixMilli(start*1000 + ms).UnixNano())
			rolled := s.noteKey(fmt.Appendf(nil, "list:%d:%d", ms%1000, c.stamp(start+ms/1000)), now)
			if _, period, _ = s.NextTurn(now); c.want == 0 && (rolled || period != 0) {
				t.Fatalf("%s: a slot of %v after %d ms", name, period, ms)
			}
		}
		if period != c.want {
			t.Errorf("%s: period %v, want %v", name, period, c.want)
		}
	}
}
