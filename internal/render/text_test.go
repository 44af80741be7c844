package render

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func at(seconds float64) time.Time {
	return time.Date(2026, 5, 7, 15, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func badDay() *report.Report {
	stampede := report.Incident{
		Kind: report.Stampede, Severity: report.Warning, Cause: report.CauseExpiry, Key: "display:home-best-sellers", Pattern: "display:*",
		Start: at(0), End: at(0.2), OriginLoads: 40, Hosts: 6, LoadSeconds: 0.375, TTLSeconds: 300,
		Clients: []report.Client{{Host: "10.0.0.1", Loads: 900}, {Host: "10.0.0.2", Loads: 700}},
		Advice:  []report.Advice{{Fix: "single_flight", Why: "One request loads the key while the others wait."}, {Fix: "token_lock", Why: "One host loads it"}, {Fix: "logical_expiry"}, {Fix: "read_model"}},
	}
	worse := stampede
	worse.Severity, worse.Start, worse.End, worse.OriginLoads = report.Critical, at(300), at(300.75), 3000
	worse.Repeat, worse.NextDueAt = report.Repeat{Count: 4, EverySeconds: 300, Because: report.RepeatsWithTTL}, at(600)
	return &report.Report{
		Start: at(0), End: at(420), Commands: 1234567, Unparsed: 1, Dropped: report.Dropped{Events: 512},
		Incidents: []report.Incident{
			stampede,
			{Kind: report.HotKey, Severity: report.Warning, Key: "product:42", DB: 2, Start: at(10), Reads: 16000, Writes: 1, PeakRate: 1612},
			{Kind: report.Penetration, Severity: report.Warning, Pattern: "user:*", Start: at(20), End: at(30), OriginLoads: 450, DistinctKeys: 448, Hosts: 1, Unconfirmed: true,
				Clients: []report.Client{{Host: "10.0.0.66", Loads: 450}}},
			{Kind: report.SynchronizedExpiry, Severity: report.Critical, Pattern: "product:*", Start: at(60), End: at(64.5), OriginLoads: 1200, DistinctKeys: 1190, PeakRate: 610, TTLSeconds: 3600},
			worse,
		},
		Totals: []report.KindTotal{
			{Kind: report.HotKey, Incidents: 1}, {Kind: report.Stampede, Incidents: 2, Critical: 1, OriginLoads: 3040},
			{Kind: report.SynchronizedExpiry, Incidents: 1, Critical: 1, OriginLoads: 1200}, {Kind: report.Penetration, Incidents: 1, OriginLoads: 450},
		},
		Forecasts: []report.Forecast{
			{Kind: report.Stampede, Key: "menu", DB: 1, DueAt: at(450), ExpectedLoads: 21, LoadSeconds: 0.1, LoadAssumed: true},
			{Kind: report.SynchronizedExpiry, Cause: report.CauseSlotRollover, Pattern: "price:*", DueAt: at(480), ExpectedLoads: 900, DistinctKeys: 1000},
			{Kind: report.Stampede, Pattern: "display:*", DueAt: at(600), ExpectedLoads: 3000, LoadSeconds: 0.375},
		},
		TopKeys: []report.TopKey{{DB: 2, Key: "product:42", Count: 16001, Rate: 38.1}, {Key: "상품:1", Count: 12, Rate: 0.26}},
		Patterns: []report.PatternStats{
			{Pattern: "product:*", Traffic: report.Traffic{Reads: 1200000, Misses: 1300, Writes: 1200, OriginLoads: 1200}, DistinctKeys: 1190, TTL: report.TTLRange{Min: 300, Max: 3600}},
			{Pattern: "user:*", Traffic: report.Traffic{Reads: 900, Misses: 450}, DistinctKeys: 500},
		},
		Notes: []report.Note{{At: at(5), Pattern: "flag:*", Text: "misses by design"}},
	}
}

// losses has each kind of avalanche, and slots that turn.
func losses() *report.Report {
	r := &report.Report{Commands: 9000, Totals: []report.KindTotal{{Kind: report.Avalanche, Incidents: 3}}}
	for n, cause := range []report.Cause{report.CauseFlush, report.CauseRestart, report.CauseEviction} {
		r.Incidents = append(r.Incidents, report.Incident{
			Kind: report.Avalanche, Severity: report.Critical, Cause: cause, Pattern: "product:*", Start: at(float64(20 * n)), End: at(float64(20*n + 8)),
			OriginLoads: 5200, DistinctKeys: 5000, PeakRate: 1800, Unconfirmed: cause == report.CauseRestart,
		})
	}
	turn := report.Incident{
		ID: "a", Kind: report.Stampede, Severity: report.Warning, Cause: report.CauseSlotRollover, Key: "top:202605071501", Pattern: "top:*",
		Start: at(60), End: at(60.4), OriginLoads: 80, LoadSeconds: 0.2, SlotSeconds: 60, TTLSeconds: 120,
	}
	again, wave := turn, turn
	again.ID, again.Key, again.Start, again.End, again.NextDueAt = "b", "top:202605071502", at(120), at(120.4), at(180)
	again.Repeat = report.Repeat{Count: 2, PreviousID: "a", EverySeconds: 60, Because: report.RepeatsWithSlot}
	wave.ID, wave.Kind, wave.Key, wave.Pattern, wave.OriginLoads, wave.DistinctKeys = "c", report.SynchronizedExpiry, "", "price:*", 400, 400
	r.Incidents = append(r.Incidents, turn, wave, again)
	return r
}

// surges has what takes some patterns and not the cache, in an order that loads alone would not give.
func surges() *report.Report {
	r := &report.Report{Commands: 9000, Totals: []report.KindTotal{{Kind: report.Avalanche, Incidents: 5}}}
	for n, i := range []report.Incident{
		{Cause: report.CauseInvalidation, Trigger: report.Trigger{Command: "UNLINK", Key: "p0:7", Client: "10.0.0.9", Keys: 2500}, OriginSeconds: 0.2},
		{Cause: report.CauseInvalidation, Trigger: report.Trigger{Command: "SET", Key: "posts:last_changed"}, AlsoPatterns: []string{"a:*", "b:*"}, AlsoKeys: []string{"a:1"}},
		{Cause: report.CauseInvalidation},
		{Cause: report.CauseUnknown, NormalRate: 35},
		{Cause: report.CauseFlush, Trigger: report.Trigger{Command: "FLUSHDB", Client: "10.0.0.9"}},
		{Kind: report.Stampede, Cause: report.CauseInvalidation, Key: "options", Trigger: report.Trigger{Command: "DEL", Key: "options", Client: "10.0.0.9"},
			Defence: report.Recheck, OriginLoads: 24, OriginSeconds: 36, TTLSeconds: 365 * 86400},
		{Kind: report.Stampede, Cause: report.CauseUnknown, Key: "menu", AlsoKeys: []string{"menu:stale"}},
		{Kind: report.SynchronizedExpiry, Cause: report.CauseExpiry, Unconfirmed: true},
		{Kind: report.Penetration, InIDOrder: true, FewClients: true, NormalRate: 40},
	} {
		if i.Kind == "" {
			i.Kind = report.Avalanche
		}
		if i.OriginLoads == 0 {
			i.OriginLoads = 1236
		}
		i.Severity, i.Pattern, i.Start, i.End, i.DistinctKeys = report.Warning, fmt.Sprintf("p%d:*", n), at(float64(n)), at(float64(n+5)), 1200
		i.Advice = advice.For(&i)[:2]
		r.Incidents = append(r.Incidents, i)
	}
	return r
}

func levelDay() *report.Report {
	r := &report.Report{Commands: 9000, Incidents: []report.Incident{
		{ID: "hot", Kind: report.HotKey, Key: "config", Pattern: "config", Start: at(0), Reads: 90000, NormalRate: 1500, PeakRate: 1600},
		{Kind: report.Penetration, Pattern: "user:*", Start: at(0), End: at(60), OriginLoads: 2400, DistinctKeys: 2400, NormalRate: 40, Hosts: 6},
	}}
	for n := range r.Incidents {
		i := &r.Incidents[n]
		i.Severity, i.Standing = report.Warning, true
		i.Advice = advice.For(i)
	}
	return r
}

func sampledCluster() *report.Report {
	return &report.Report{
		Commands: 4000000, Estimated: true, End: at(60),
		Totals: []report.KindTotal{{Kind: report.Stampede, Incidents: 1, OriginLoads: 300}, {Kind: report.Avalanche, Incidents: 1, OriginLoads: 900}},
		Incidents: []report.Incident{
			{Kind: report.Stampede, Severity: report.Warning, Cause: report.CauseExpiry, Key: "menu", Node: "a:7000", Slot: new(0), Start: at(0), End: at(1), OriginLoads: 300, Estimated: true},
			{Kind: report.Avalanche, Severity: report.Critical, Cause: report.CauseFailover, Node: "b:7000", Start: at(9), End: at(14), OriginLoads: 900},
		},
		Forecasts: []report.Forecast{{Kind: report.Stampede, Key: "menu", Node: "a:7000", DueAt: at(90), ExpectedLoads: 300}},
		TopKeys:   []report.TopKey{{Key: "menu", Keyspace: "shop", Count: 90000, Rate: 1500}},
		Sources: []report.Source{
			{Name: "a:7000", Shard: "a:7000", Up: true, Coverage: 0.04, MissCoverage: 1, Cost: 0.019},
			{Name: "b:7000", Shard: "b:7000", Up: true, Coverage: 1, MissCoverage: 1, Cost: 0.004},
		},
		Shards: []report.Shard{{Name: "a:7000", Keyspace: "shop", CommandRate: 76000, Skew: 1.9}, {Name: "b:7000", Keyspace: "shop", CommandRate: 4000, Skew: 0.1}},
	}
}

func TestText(t *testing.T) {
	blind := &report.Report{Commands: 1}
	for _, kind := range []report.Kind{report.Stampede, report.Penetration} {
		blind.BlindSpots = append(blind.BlindSpots, report.BlindSpot{Kind: kind, Reason: "misses are not reported", Remedy: "turn them on"})
	}
	many := &report.Report{Commands: 9000, Totals: []report.KindTotal{{Kind: report.Stampede, Incidents: 13, OriginLoads: 208}}}
	for n := range 13 {
		many.Incidents = append(many.Incidents, report.Incident{
			Kind: report.Stampede, Severity: report.Warning, Pattern: fmt.Sprintf("p%d:*", n), Start: at(0), End: at(1), OriginLoads: uint64(10 + n),
		})
	}
	for name, snapshot := range map[string]*report.Report{"bad-day": badDay(), "blind": blind, "losses": losses(), "many": many, "surges": surges(), "standing": levelDay(), "silent": {}, "cluster": sampledCluster(), "caches": consumer(), "savings": wastefulDay()} {
		var got bytes.Buffer
		if err := Text(&got, snapshot); err != nil {
			t.Fatal(err)
		}
		golden := "testdata/" + name + ".txt"
		if *update {
			if err := os.WriteFile(golden, got.Bytes(), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(golden)
		if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestPatternRowSaysWhatIsUnknownOrEmpty(t *testing.T) {
	for seesMisses, want := range map[bool]string{true: "9 0 0 0 1 - (empty)", false: "9 ? 0 0 1 - (empty)"} {
		var got bytes.Buffer
		err := Text(&got, &report.Report{
			Commands: 9,
			Sources:  []report.Source{{SeesMisses: seesMisses}},
			Patterns: []report.PatternStats{{Traffic: report.Traffic{Reads: 9}, DistinctKeys: 1}},
		})
		if err != nil || !strings.HasSuffix(strings.Join(strings.Fields(got.String()), " "), want) {
			t.Errorf("want the row %q: %v\n%s", want, err, &got)
		}
	}
}
