package detector_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func TestRefusedFillsAreLoads(t *testing.T) {
	var p packets
	p.steady(0, 5*second, 300, "page:home", getHit)
	p.herd("page:home", getMiss, func(i int) event {
		if i == 0 {
			return with(setRow, collector.IfAbsent, collector.Miss)
		}
		return with(setRow, collector.IfAbsent|collector.Refused, collector.Hit)
	})
	r := p.play()
	if in := only(t, r, report.Stampede); in.OriginLoads != 60 || r.Patterns[0].RefusedWrites != 59 {
		t.Errorf("got %+v, %+v", in, r.Patterns)
	}
}

func TestFailedFillsAreLoadsOfIDsThatExist(t *testing.T) {
	var p packets
	failed := with(setRow, collector.Failed, collector.Unknown)
	p.catalogue(12*second, getMiss, setRow, getHit)
	every(3*second, 9*second, 50, func(at time.Duration, i int) {
		p.add(at, i, fmt.Sprint("product:", 1000+i), getMiss)
		p.add(at+5*milli, i, fmt.Sprint("product:", 1000+i), failed)
	})
	r := p.play()
	if quiet(t, r); r.Patterns[0].OriginLoads != 400 || r.Patterns[0].Errors != 300 {
		t.Errorf("got %+v", r.Patterns)
	}

	p.steady(0, 5*second, 300, "page:home", getHit)
	every(5*second, 8*second, 300, func(at time.Duration, i int) {
		p.add(at, i, "page:home", getMiss)
		p.add(at+200*milli, i, "page:home", failed)
	})
	if in := only(t, p.play(), report.Stampede); in.OriginLoads != 900 {
		t.Errorf("got %+v", in)
	}
}

func TestFailedAndRefusedCommandsChangeNothing(t *testing.T) {
	var p packets
	p.add(0, 0, "page:home", event{Op: collector.OpSet, Size: 200, TTL: time.Minute})
	p.steady(milli, 6*second, 300, "page:home", getHit)
	p.add(3*second, 0, "page:home", event{Op: collector.OpExpire, TTL: 2 * time.Minute, Flags: collector.Refused})
	p.add(3*second, 0, "page:home", with(setRow, collector.Failed, collector.Unknown))
	p.add(6*second, 0, "page:home", event{Op: collector.OpDelete, Flags: collector.Failed})
	p.add(6*second, 0, "", event{Op: collector.OpFlush, Flags: collector.Failed | collector.AllDatabases})
	got := p.detector().Targets()
	if got.Losses != 0 || len(got.Keys) != 1 || !got.Keys[0].Deadline.Equal(epoch.Add(time.Minute)) {
		t.Errorf("got %+v", got)
	}
}

func TestFillsInsideScriptsAreNoIncident(t *testing.T) {
	var p packets
	p.catalogue(12*second, getMiss, setRow, getHit)
	every(3*second, 11*second, 50, func(at time.Duration, i int) {
		for _, key := range []string{fmt.Sprint("product:", 1000+i), "product:7"} {
			p.add(at, i, key, getMiss)
			p.add(at+5*milli, i, key, script)
		}
	})
	p.all = slices.DeleteFunc(p.all, func(p packet) bool { return p.key == "product:7" && p.at >= 3*second && p.Outcome == collector.Hit })
	quiet(t, p.play())
}

func TestAHotKeyOfScriptsIsNotSaidToBeWritten(t *testing.T) {
	var p packets
	p.steady(0, 4*second, 1500, "config", script)
	if in := only(t, p.play(), report.HotKey); !in.Scripted || in.LastingFixes()[1].Fix != "local_cache" {
		t.Errorf("got %+v", in)
	}
}

func TestLostPacketsNeitherHideAScanNorMakeOne(t *testing.T) {
	traffic := func(loss, fills, scan float64) *report.Report {
		random := rand.New(rand.NewPCG(1, 2))
		p := packets{lost: func() bool { return random.Float64() < loss }}
		p.catalogue(12*second, getMiss, setRow, getHit)
		p.steady(second, 12*second, 800, "product:1", getHit)
		every(second, 12*second, fills, func(at time.Duration, i int) {
			p.add(at, i, fmt.Sprint("product:", 1000+i), getMiss)
			p.add(at+5*milli, i, fmt.Sprint("product:", 1000+i), setRow)
		})
		if scan > 0 {
			every(3*second, 9*second, scan, func(at time.Duration, i int) { p.add(at, 2, fmt.Sprint("product:", 900000+i), getMiss) })
		}
		return p.play()
	}
	if in := only(t, traffic(0.01, 50, 50), report.Penetration); in.OriginLoads < 270 || in.OriginLoads > 310 {
		t.Errorf("got %+v", in)
	}
	for _, loss := range []float64{0.01, 0.15, 0.5} {
		r := traffic(loss, 3000, 0)
		quiet(t, r)
		if blind := slices.ContainsFunc(r.BlindSpots, func(b report.BlindSpot) bool { return b.Kind == report.Penetration }); blind != (loss > 0.25) {
			t.Errorf("at a loss of %v, blind spots = %+v", loss, r.BlindSpots)
		}
	}
}

func TestKeysAreRankedByBandwidth(t *testing.T) {
	p := packets{window: 10 * second}
	p.steady(0, 5*second, 10, "old:1", event{Outcome: collector.Hit, Size: 1 << 30})
	p.steady(0, 35*second, 100, "small:1", getHit)
	p.steady(0, 35*second, 1, "big:1", event{Outcome: collector.Hit, Size: 1 << 30})
	p.steady(0, 35*second, 1, "big:1", event{Op: collector.OpSet, Size: 1000})
	r := p.play()
	if len(r.TopBandwidth) != 2 || r.TopKeys[0].Key != "small:1" {
		t.Fatalf("got %+v", r.TopBandwidth)
	}
	const bytes = 15 * (1<<30 + 1000)
	want := report.BandwidthKey{Key: "big:1", Pattern: "big:*", Bytes: bytes, Rate: bytes / r.End.Sub(r.WindowStart).Seconds()}
	if diff := cmp.Diff(want, r.TopBandwidth[0]); diff != "" {
		t.Error(diff)
	}
	if big := r.Patterns[1]; big.BytesRead != 15<<30 || big.BytesWritten != 15000 || big.Total.BytesWritten != 35000 {
		t.Errorf("got %+v", big)
	}

	if merged := report.Merge(r, r); merged.TopBandwidth[1] != want || merged.Patterns[1].BytesWritten != 30000 {
		t.Errorf("merged: %+v", merged.TopBandwidth)
	}
	parts := report.JoinCaches(map[string]*report.Report{"a": r, "b": r}).ByCache()
	if want.Cache = "b"; len(parts["b"].TopBandwidth) != 2 || parts["b"].TopBandwidth[0] != want {
		t.Errorf("joined: %+v", parts["b"].TopBandwidth)
	}

	l := newTimeline()
	l.catalogue(2 * second)
	if r := l.play(t, true); r.TopBandwidth != nil || r.Patterns[0].BytesWritten != 0 {
		t.Errorf("without a capture: %+v", r)
	}
}

func TestWhatACaptureCannotSee(t *testing.T) {
	type state = collector.SourceState
	server := &state{Up: true, Live: true, BesideCapture: true, Evictions: true}
	for name, c := range map[string]struct {
		change        func(*state)
		server        *state
		kinds, remedy string
		watched       bool
	}{
		"alone":              {nil, nil, "avalanche", "--redis.addr", true},
		"with its server":    {nil, server, "", "", true},
		"a silent server":    {nil, &state{Up: true, BesideCapture: true, Remedy: "notify"}, "avalanche", "notify", true},
		"a lost server":      {nil, &state{BesideCapture: true, Problem: "refused"}, "avalanche", "refused", true},
		"scripts":            {func(s *state) { s.Scripts = true }, server, "stampede synchronized_expiry penetration avalanche", "MONITOR", true},
		"no replies":         {func(s *state) { s.Misses = false }, server, "penetration", "both directions", true},
		"TLS":                {func(s *state) { s.Encrypted = true }, server, "all", "TLS", false},
		"short packets":      {func(s *state) { s.Flaw, s.Remedy = "Cut.", "-s 0" }, server, "all", "-s 0", false},
		"the capture failed": {func(s *state) { s.Up, s.Problem = false, "no link" }, server, "all", "no link", false},
	} {
		d, capture := detector.New(newTimeline().config), captureState
		if c.change != nil {
			c.change(&capture)
		}
		d.Observe(&collector.Batch{Node: "eth0", State: &capture})
		d.Observe(&collector.Batch{Node: "redis:6379", State: c.server})
		var kinds []string
		for _, spot := range d.Report().BlindSpots {
			if kinds = append(kinds, string(spot.Kind)); !strings.Contains(spot.Remedy, c.remedy) {
				t.Errorf("%s: %+v", name, spot)
			}
		}
		if len(kinds) == len(report.Kinds()) {
			kinds = []string{"all"}
		}
		if got := strings.Join(kinds, " "); got != c.kinds || d.Targets().Watched != c.watched {
			t.Errorf("%s: blind to %q, watched %v", name, got, d.Targets().Watched)
		}
	}
}

func TestKeysThatScriptsDeleteAreNeitherEvictedNorExpired(t *testing.T) {
	var p packets
	key := func(i int) string { return fmt.Sprint("price:", i%400) }
	every(0, second, 400, func(at time.Duration, i int) { p.add(at, i, key(i), setRow) })
	every(second, 6*second, 2000, func(at time.Duration, i int) { p.add(at, i, key(i), getHit) })
	every(6*second, 7*second, 400, func(at time.Duration, i int) {
		p.add(6*second, 0, key(i), script)
		p.add(at+milli, i, key(i), getMiss)
		p.add(at+5*milli, i, key(i), setRow)
	})
	every(7100*milli, 12*second, 400, func(at time.Duration, i int) { p.add(at, i, key(i), getHit) })
	if in := only(t, p.play(), report.Avalanche); in.Cause != report.CauseInvalidation || in.OriginLoads != 400 {
		t.Errorf("got %+v", in)
	}
}
