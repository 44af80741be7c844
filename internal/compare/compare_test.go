package compare

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func run(seconds int64, patterns ...report.PatternStats) *report.Report {
	return &report.Report{Start: time.Unix(100, 0), End: time.Unix(100+seconds, 0), Commands: 1, Patterns: patterns}
}

func pattern(name string, reads, loads uint64, each float64) report.PatternStats {
	return report.PatternStats{Pattern: name, Traffic: report.Traffic{Reads: reads, OriginLoads: loads}, LoadSeconds: each, OriginSeconds: each * float64(loads)}
}

func TestPatternsAreMatched(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"a:* b:*", "a:* c:*", "a:* 1 1; b:* 1 0 gone; c:* 0 1 new"},
		{"api:v1:*", "api:v2:*", "api:v*:* 1 1"},
		{"api:v1:*", "api:v*:*", "api:v*:* 1 1"},
		{"api:v1:* api:v2:*", "api:v1:* api:v2:*", "api:v1:* 1 1; api:v2:* 1 1"},
		{":1:views:* app_3f9a2c1:user:*", ":2:views:* app_77c01de:user:*", ":*:views:* 1 1; app_*:user:* 1 1"},
		{"page:en:* page:de:*", "page:*:*", "page:*:* 2 1"},
		{"page:*:*", "page:*:* page:en:*", "page:*:* 1 2"},
		{"page:*:* page:en:*", "page:en:* page:de:*", "page:*:* 1 1; page:en:* 1 1"},
		{"product:*", "product:* product:*:reviews", "product:* 1 1; product:*:reviews 0 1 new"},
		{"*:*", "*:* cart:*", "*:* 1 1; cart:* 0 1 new"},
		{"t:ab…#0123456789ab:*", "t:ab…#ba9876543210:*", "t:ab*:* 1 1"},
		{"t:ab…#0123456789ab:*", "t:abSECRETWORD:*", "t:ab*:* 1 1"},
		{"…#0123456789ab", "config", "config 0 1 new; …#0123456789ab 1 0 gone"},
		{"*", "(other)", "(other) 0 1 new; * 1 0 gone"},
	} {
		of := func(names string) *report.Report {
			r := run(10)
			for name := range strings.FieldsSeq(names) {
				r.Patterns = append(r.Patterns, pattern(name, 100, 1, 0.1))
			}
			return r
		}
		var got []string
		for _, p := range Reports(of(c.before), of(c.after)).Patterns {
			got = append(got, strings.TrimSpace(fmt.Sprintln(p.Pattern, p.Loads.Before.Total, p.Loads.After.Total, p.Status)))
		}
		if slices.Sort(got); strings.Join(got, "; ") != c.want {
			t.Errorf("%s, then %s: got %q, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestALongerRunIsNoChange(t *testing.T) {
	c := Reports(run(10, pattern("big:*", 9000, 900, 0.5), pattern("mended:*", 1000, 50, 0.5)),
		run(30, pattern("big:*", 27000, 2700, 0.5), pattern("mended:*", 3000, 60, 0.5)))
	mended, big := c.Patterns[0], c.Patterns[1]
	if mended.Pattern != "mended:*" || *mended.Loads.Change != -90 || *mended.Seconds.Change != -45 || *mended.Loads.After.PerThousand != 20 ||
		*big.Loads.Change != 0 || *big.Loads.After.PerSecond != 90 || len(c.Caveats) != 1 {
		t.Errorf("got %s", text(t, c))
	}
}

func TestWhatIsNotKnownIsNotInvented(t *testing.T) {
	c := Reports(run(10, pattern("a:*", 100, 50, 0)), run(0, pattern("a:*", 100, 5, 1)))
	if p := c.Patterns[0]; p.Seconds.Before != nil || p.Seconds.Change != nil || p.Loads.After.PerSecond != nil || c.Total.Seconds.After != nil ||
		!strings.Contains(text(t, c), "no load was timed") {
		t.Errorf("got %s", text(t, c))
	}
	missesOnly := run(20, pattern("a:*", 100, 100, 1))
	missesOnly.Commands, missesOnly.BlindSpots = 0, []report.BlindSpot{{Reason: "Hits are not seen."}}
	c = Reports(missesOnly, run(10, pattern("a:*", 9000, 50, 1)))
	if p := c.Patterns[0]; p.Loads.Before.PerThousand != nil || *p.Loads.Change != 0 || !slices.Contains(c.Caveats, "Only in the earlier run: Hits are not seen.") {
		t.Errorf("got %s", text(t, c))
	}
	if c = Reports(run(10, pattern("a:*", 100, 50, 1)), run(10)); len(c.Patterns) > 0 || len(c.Caveats) != 1 {
		t.Errorf("an idle run passes for a gain: %s", text(t, c))
	}
}

func TestTimesOfOneKindAreCompared(t *testing.T) {
	plain := pattern("a:*", 100, 10, 1)
	logged := plain
	logged.OriginSeconds, logged.Logged = 2, true
	if p := Reports(run(10, plain), run(10, logged)).Patterns[0]; p.Logged || *p.Seconds.Change != 0 {
		t.Errorf("a log passes for a gain: %+v", p)
	}
	if p := Reports(run(10, logged), run(10, logged)).Patterns[0]; !p.Logged || p.Seconds.After.Total != 2 {
		t.Errorf("the logs are not used: %+v", p)
	}
}

func text(t *testing.T, c *report.Comparison) string {
	t.Helper()
	out, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}
