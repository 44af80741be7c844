package sim

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func requireGoal(t *testing.T, scenarios int) {
	t.Helper()
	score, failed := RunMany(0, scenarios, Views()...)
	for _, result := range failed {
		t.Log(result)
	}
	t.Logf("\n%s", score)
	for _, kind := range report.Kinds() {
		if tally := score.Sum(kind, Stream, Monitor); !tally.Met() {
			t.Errorf("%s is below %v: %+v", kind, Goal, *tally)
		}
		if tally := score.Sum(kind, Notifications); tally.Episodes == 0 || min(tally.Precision(), tally.Recall()) < Goal {
			t.Errorf("from notifications alone, %s is below %v: %+v", kind, Goal, *tally)
		}
		if tally := score.Sum(kind, Sampled); tally.Episodes == 0 || min(tally.Precision(), tally.Recall()) < Goal {
			t.Errorf("on a busy server, %s is below %v: %+v", kind, Goal, *tally)
		}
		// Without notifications, windows may miss a small incident, but must not invent one.
		if tally := score.Sum(kind, Sampled, Windows); tally.Precision() < Goal || tally.Recall() < 0.8 {
			t.Errorf("with and without notifications, %s has %+v", kind, *tally)
		}
	}
}

func TestVerdicts(t *testing.T) { requireGoal(t, 100) }

// With so few fills in windows, only the server's count of writes shows the slow scans. The origins under the fast ones are slower
// than a fill is waited for at first. On the ordinary days, windows catch too few fills to show that the pattern is a cache.
func TestScansOnABusyServer(t *testing.T) {
	for name, seeds := range map[string][]uint64{"scan/slow-uuids": {513, 665}, "scan/fast": {663, 1499, 2259}, "scan/on-ordinary-day": {700089, 701457}} {
		for _, seed := range seeds {
			f := troubledFamilies()[seedOf(t, name)/2]
			result := f.grade(f.simulate(seed), seed, []View{Sampled})
			if tally := result.Score.Sum(report.Penetration, Sampled); tally.Found != 1 || tally.False > 0 {
				t.Error(result)
			}
		}
	}
}

func TestAStandingKeyThatGetsHotterOnABusyServer(t *testing.T) {
	f := family{"hot/above-standing", hotterKey}
	for _, seed := range []uint64{800469, 801229, 803129} {
		if result := f.grade(f.simulate(seed), seed, []View{Sampled}); result.Score.Sum(report.HotKey, Sampled).Found != 1 {
			t.Error(result)
		}
	}
}

func TestMoreTrafficOnABusyServerIsNoEvictionStorm(t *testing.T) {
	f := family{"healthy/more-traffic-evicting", moreTraffic(fullCache)}
	for _, seed := range []uint64{2776, 3816} {
		if result := f.grade(f.simulate(seed), seed, []View{Sampled}); len(result.Faults) > 0 {
			t.Error(result)
		}
	}
}

func TestResultsOfTasksAreNoLoadsWhereMissesAreNotSeen(t *testing.T) {
	for _, seed := range []uint64{5000108, 5001148} {
		if result := Run(seed, Monitor); !strings.Contains(result.String(), "task-queue") || len(result.Faults) > 0 {
			t.Error(result)
		}
	}
}

func TestNoEstimateExceedsTheServersCounts(t *testing.T) {
	for seed := range uint64(2 * len(troubledFamilies())) {
		family, w := simulate(seed)
		for _, view := range []View{Sampled, Windows} {
			f := w.feed(view, detector.Config{})
			got := f.replay(w, func(outlook, *report.Report) {})
			server := f.tap.(*windowTap)
			counts := server.totals.Plus(server.counts)
			atMost := func(what string, estimate, count uint64) {
				if estimate > count {
					t.Errorf("seed %d %s, %s: %d %s, and the server allows %d", seed, family.name, view, estimate, what, count)
				}
			}
			var sum report.Traffic
			for _, p := range got.Patterns {
				sum.Reads, sum.Misses, sum.Writes = sum.Reads+p.Reads, sum.Misses+p.Misses, sum.Writes+p.Writes
			}
			atMost("commands", got.Commands, counts.Commands)
			atMost("reads", sum.Reads, counts.Reads)
			// The fills of a burst are counted before the server has been asked, up to the misses that it reported.
			atMost("writes", sum.Writes, counts.Writes+sum.Misses)
			for _, key := range got.TopKeys {
				atMost("commands on "+key.Key, key.Count, counts.Reads+counts.Writes)
			}
			for _, in := range got.Incidents {
				atMost("loads", in.OriginLoads, counts.Reads)
				if in.Kind == report.Stampede && !in.Unconfirmed {
					atMost("loads of "+in.Key, in.OriginLoads, min(counts.Writes, in.Misses))
				}
			}
		}
	}
}

func seedOf(t *testing.T, name string) uint64 {
	t.Helper()
	i := slices.IndexFunc(troubledFamilies(), func(f family) bool { return f.name == name })
	if i < 0 {
		t.Fatalf("no family is named %s", name)
	}
	return uint64(2*i + 1)
}

func TestASeedGivesOneResult(t *testing.T) {
	seed := seedOf(t, "avalanche/flush")
	if a, b := Run(seed, Views()...), Run(seed, Views()...); !reflect.DeepEqual(a, b) {
		t.Errorf("%v\n%v", a, b)
	}
}

func TestSixServersStampedeEveryFiveMinutes(t *testing.T) {
	_, w := simulate(seedOf(t, "stampede/six-servers"))
	if len(w.episodes) != 4 {
		t.Fatalf("%d episodes", len(w.episodes))
	}
	for i, ep := range w.episodes[1:] {
		if gap := ep.start.Sub(w.episodes[i].start); gap < 300*second || gap > 302*second {
			t.Errorf("%v between stampedes", gap)
		}
	}
}

func TestEightThousandReadsMakeThreeThousandLoads(t *testing.T) {
	_, w := simulate(seedOf(t, "stampede/8000-reads"))
	if len(w.episodes) != 2 || w.episodes[1].kind != report.HotKey {
		t.Fatalf("%d episodes, not a stampede and a hot key", len(w.episodes))
	}
	if loads := w.episodes[0].loads; loads < 2800 || loads > 3200 {
		t.Errorf("%d loads", loads)
	}
}

func TestGraderFindsEachFault(t *testing.T) {
	_, w := simulate(seedOf(t, "stampede/del"))
	ep := w.episodes[0]
	right := report.Incident{
		Kind: ep.kind, Key: ep.key, Cause: ep.cause, OriginLoads: uint64(ep.loads),
		Start: ep.start.UTC(), End: ep.end.UTC(), DetectedAt: ep.seenBy.UTC(),
	}
	changed := func(change func(*report.Incident)) []report.Incident {
		in := right
		change(&in)
		return []report.Incident{in}
	}
	for name, tc := range map[string]struct {
		incidents []report.Incident
		want      []string
	}{
		"right":      {[]report.Incident{right}, nil},
		"silent":     {nil, []string{"missed"}},
		"twice":      {[]report.Incident{right, right}, []string{"second incident"}},
		"other key":  {changed(func(in *report.Incident) { in.Key += "x" }), []string{"missed", "false alarm"}},
		"other kind": {changed(func(in *report.Incident) { in.Kind = report.HotKey }), []string{"missed", "false alarm"}},
		"other time": {changed(func(in *report.Incident) { in.Start = in.End.Add(second) }), []string{"missed", "false alarm"}},
		"late":       {changed(func(in *report.Incident) { in.DetectedAt = in.DetectedAt.Add(time.Millisecond) }), []string{"too late"}},
		"cause":      {changed(func(in *report.Incident) { in.Cause = report.CauseExpiry }), []string{"cause"}},
		"loads":      {changed(func(in *report.Incident) { in.OriginLoads += in.OriginLoads / 5 }), []string{"loads, not"}},
	} {
		result := Result{Score: Score{}}
		// A blind spot is no excuse in the stream view.
		got := report.Report{Incidents: tc.incidents, BlindSpots: []report.BlindSpot{{Kind: ep.kind}}}
		grader{w, Stream, &result}.incidents(&got)
		if !slices.EqualFunc(result.Faults, tc.want, func(f Fault, want string) bool { return strings.Contains(f.Text, want) }) {
			t.Errorf("%s: got %v, want %q", name, result.Faults, tc.want)
		}
	}
}
