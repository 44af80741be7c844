package detector_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// target returns what mitigation is told of a key at the end of the timeline.
func (l *timeline) target(t *testing.T, key string) report.BusyKey {
	t.Helper()
	slices.SortStableFunc(l.lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var stream strings.Builder
	for _, line := range l.lines {
		stream.WriteString(line.notice + line.reply)
	}
	d := detector.New(l.config)
	if err := monitor.NewReader(strings.NewReader(stream.String()), monitor.Options{Node: "test"}).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		d.Observe(b)
		b.Reset()
		return b
	}); err != nil {
		t.Fatal(err)
	}
	for _, k := range d.Targets().Keys {
		if k.Key == key {
			return k
		}
	}
	return report.BusyKey{}
}

func TestTargetsFollowAPopularKey(t *testing.T) {
	const key = "product:500"
	shop := func(readUntil time.Duration) *timeline {
		l := newTimeline()
		l.catalogue(6 * second)
		l.load(second, 0, key, 20*milli, 10*second)
		l.hits(second+30*milli, readUntil, 1000, key)
		return l
	}
	due := epoch.Add(11*second + 20*milli)
	if k := shop(6*second).target(t, key); !k.Popular || !k.Data || k.Absent || k.Unfilled || k.Deadline.Sub(due).Abs() > 50*milli {
		t.Errorf("while it is read: %+v", k)
	}
	if k := shop(3*second).target(t, key); k.Popular {
		t.Errorf("once it is no longer read: %+v", k)
	}
	l := shop(6 * second)
	l.send(4*second, 0, command.Own("pexpire"), key, "60000", "GT")
	if k := l.target(t, key); k.Deadline.Sub(epoch.Add(64*second)).Abs() > 50*milli {
		t.Errorf("after drover's own bump: %+v", k)
	}
	l = shop(6 * second)
	l.send(4*second, 0, "SET", key, "__NULL__", "EX", "30")
	if k := l.target(t, key); k.Data {
		t.Errorf("with a marker: %+v", k)
	}
}

func TestTargetsTellRepeatedMisses(t *testing.T) {
	const key = "product:404404"
	for perSecond, want := range map[float64]bool{2: false, 8: true, 500: true} {
		l := newTimeline()
		l.catalogue(6 * second)
		every(2*second, 6*second, perSecond, func(at time.Duration, i int) { l.miss(at, i, key) })
		if k := l.target(t, key); k.Unfilled != want {
			t.Errorf("at %v misses a second: %+v", perSecond, k)
		}
	}
}

func TestTargetsTellWhenAKeyThatWasHitWentMissing(t *testing.T) {
	const key, never = "product:500", "product:404404"
	l := newTimeline()
	l.catalogue(6 * second)
	l.load(second, 0, key, 20*milli, time.Minute)
	l.hits(second+30*milli, 3*second, 100, key)
	l.send(3*second+milli, 0, "DEL", key)
	every(3*second+10*milli, 6*second, 100, func(at time.Duration, i int) {
		l.miss(at, i, key)
		l.miss(at+milli, i, never)
	})
	if k := l.target(t, key); k.LostAt.Sub(epoch.Add(3*second)).Abs() > 50*milli {
		t.Errorf("a key that was hit: %+v", k)
	}
	if k := l.target(t, never); !k.Unfilled || !k.LostAt.IsZero() {
		t.Errorf("a key that never was: %+v", k)
	}
}
