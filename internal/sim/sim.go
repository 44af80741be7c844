// Package sim judges the detector on simulated traffic whose truth is known.
//
// A seed gives one scenario: a model of Redis and its clients, on event time. The truth comes from
// the model's own origin loads, and the detector sees only what a source would send it.
package sim

import (
	"fmt"
	"strings"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

type family struct {
	name string
	play func(*world)
}

func troubledFamilies() []family {
	return []family{
		{"stampede/expiry", expiryStampede},
		{"stampede/del", removedStampede(invalidate)},
		{"stampede/eviction", removedStampede((*world).evict)},
		{"stampede/cold-start", coldStampede},
		{"stampede/slow-origin", slowOriginStampede},
		{"stampede/hung-origin", hungOriginStampede},
		{"stampede/hash", stampedeFilled(byHash)},
		{"stampede/mset", stampedeFilled(byMSet)},
		{"stampede/set-nx", stampedeFilled(bySetNX)},
		{"stampede/lua", stampedeFilled(byLua)},
		{"stampede/mget", mgetStampede},
		{"stampede/other-connection", otherConnectionStampede},
		{"stampede/process-lock", processLockStampede},
		{"stampede/short-lock", shortLockStampede},
		{"stampede/six-servers", sixServers},
		{"stampede/8000-reads", bestSellers},
		{"stampede/slot", slotStampede},
		{"stampede/recheck", recheckStampede},
		{"hot/above-standing", hotterKey},
		{"hot/reads", hotKey},
		{"hot/writes", writeHotKey},
		{"wave/equal-ttls", expiryWave(false)},
		{"wave/narrow-jitter", expiryWave(true)},
		{"wave/older-keys", olderWave},
		{"wave/slot", slotWave},
		{"wave/no-refill", lapseWithoutRefill},
		{"scan/on-ordinary-day", scanOnOrdinaryDay},
		{"scan/fast", fastScan},
		{"scan/slow-uuids", slowUUIDScan},
		{"scan/with-markers", markedScan},
		{"scan/one-id", oneAbsentID},
		{"avalanche/flush", avalanche(report.CauseFlush, flush)},
		{"avalanche/restart", avalanche(report.CauseRestart, restart)},
		{"avalanche/eviction", avalanche(report.CauseEviction, evictionStorm)},
		{"avalanche/mass-delete", massDelete},
		{"avalanche/version-bump", versionBump},
		{"two/scan-and-stampede", scanAndStampede},
		{"two/stampedes", twoStampedes},
	}
}

func healthyFamilies() []family {
	return []family{
		{"healthy/polling-waiters", singleFlight(true)},
		{"healthy/many-parts", manyParts},
		{"healthy/single-flight", singleFlight(false)},
		{"healthy/early-refresh", earlyRefresh},
		{"healthy/often-invalidated", oftenInvalidated},
		{"healthy/jitter", jitteredTTLs},
		{"healthy/steady-flow", steadyFlow},
		{"healthy/warming", warming},
		{"healthy/steady-eviction", steadyEviction},
		{"healthy/more-traffic-expiring", moreTraffic(shortJitteredTTLs)},
		{"healthy/more-traffic-evicting", moreTraffic(fullCache)},
		{"healthy/standing-flow", standingFlow},
		{"healthy/standing-heat", standingHeat},
		{"healthy/marker-at-key", coveredIDs(markerAtKey)},
		{"healthy/marker-after", coveredIDs(markerAfter)},
		{"healthy/marker-before", coveredIDs(markerBefore)},
		{"healthy/scripted-limiter", besideCache(scriptedLimiter)},
		{"healthy/fixed-window", besideCache(fixedWindow)},
		{"healthy/locks", besideCache(locks)},
		{"healthy/sessions", besideCache(sessions)},
		{"healthy/idempotency", besideCache(idempotency)},
		{"healthy/flags", besideCache(flags)},
		{"healthy/denylist", besideCache(denylist)},
		{"healthy/scripted-queue", besideCache(scriptedQueue)},
		{"healthy/task-queue", besideCache(taskQueue)},
		{"healthy/heartbeats", besideCache(heartbeats)},
	}
}

// Result is the detector's marks on one scenario.
type Result struct {
	Seed    uint64
	Family  string
	Healthy bool
	// Parameters are the values that the seed drew.
	Parameters string
	Events     int
	Faults     []Fault
	Score      Score
}

// Fault is one thing that the detector got wrong.
type Fault struct {
	View View
	Text string
}

// String describes the scenario and its faults on one line.
func (r Result) String() string {
	var line strings.Builder
	fmt.Fprintf(&line, "seed %d %s [%s]", r.Seed, r.Family, r.Parameters)
	const shown = 4
	for _, f := range r.Faults[:min(shown, len(r.Faults))] {
		fmt.Fprintf(&line, " | %s: %s", f.View, f.Text)
	}
	if more := len(r.Faults) - shown; more > 0 {
		fmt.Fprintf(&line, " | and %d more", more)
	}
	return line.String()
}

// Run plays the scenario of a seed to the detector, in each view. Even seeds are healthy.
func Run(seed uint64, views ...View) Result {
	f, w := simulate(seed)
	return f.grade(w, seed, views)
}

func (f family) grade(w *world, seed uint64, views []View) Result {
	result := Result{
		Seed: seed, Family: f.name, Healthy: healthy(seed), Parameters: strings.Join(w.params, " "), Events: len(w.wire), Score: Score{},
	}
	for _, view := range views {
		g := grader{world: w, view: view, result: &result}
		g.incidents(w.feed(view, detector.Config{}).replay(w, g.forecast))
	}
	return result
}

func healthy(seed uint64) bool { return seed%2 == 0 }

// simulate draws a scenario again until its truth is clear. The detector has no say in that.
func simulate(seed uint64) (family, *world) {
	families := troubledFamilies()
	if healthy(seed) {
		families = healthyFamilies()
	}
	f := families[seed/2%uint64(len(families))]
	return f, f.simulate(seed)
}

// simulate draws scenarios until one has a clear truth.
func (f family) simulate(seed uint64) *world {
	const draws = 50
	for draw := range uint64(draws) {
		w := newWorld(seed, draw)
		if w.chance(0.8) {
			bystander(w)
		}
		f.play(w)
		w.settle()
		w.findStampedes()
		w.findHotKeys()
		if !w.marginal && healthy(seed) == (len(w.episodes) == 0) {
			w.busyRate = w.number(15_000, 300_000)
			return w
		}
	}
	panic(fmt.Sprintf("sim: %s has no clear truth in %d draws of seed %d", f.name, draws, seed))
}
