package mitigate

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

var (
	refreshing = &Refresh{TTL: time.Minute, Jitter: time.Second}
	bumping    = &Bump{By: time.Minute, MaxStale: time.Hour}
)

// dueSoon is popular, with a TTL so long that it is bumped when it has less than soon to live.
func dueSoon(key string) report.BusyKey {
	k := popular(key)
	k.TTL = 40 * soon
	return k
}

func TestBump(t *testing.T) {
	capped := Rule{Bump: &Bump{By: time.Second, MaxStale: 3 * time.Second}}
	// reachCap leaves the key at its cap, and returns its own deadline.
	reachCap := func(r *rig, drovers int) int64 {
		own := r.set(hotKey, oldRow, soon/2)
		r.show(dueSoon(hotKey))
		for range drovers {
			defer r.start(capped).stop()
		}
		r.await(drovers, report.TTLBump, report.Skipped)
		gain := r.deadline(hotKey) - own
		r.expect(gain > 2000 && gain <= 3000, "it gained %d ms", gain)
		return own
	}
	restart := func(r *rig) {
		before := r.deadline(hotKey)
		r.start(capped)
		r.await(2, report.TTLBump, report.Skipped)
		r.expect(r.deadline(hotKey) == before, "the cap did not hold")
	}
	useless := Rule{Bump: &Bump{By: time.Minute, MaxStale: time.Hour}}
	scenarios(t, map[string]func(*rig){
		"two drovers": func(r *rig) { reachCap(r, 2) },
		"restart":     func(r *rig) { reachCap(r, 1); restart(r) },
		"record evicted": func(r *rig) {
			reachCap(r, 1)
			r.expect(r.db.Del(r.Context(), ownKey("bump", hotKey)).Val() == 1, "there was no record")
			restart(r)
		},
		"a rewrite starts a new allowance": func(r *rig) {
			reachCap(r, 1)
			own := r.set(hotKey, appRow, soon/4)
			r.start(capped)
			r.until("a new allowance", func() bool { return r.deadline(hotKey) > own+2000 })
		},
		"refresh at the cap": func(r *rig) {
			r.set(hotKey, oldRow, soon/2)
			r.show(dueSoon(hotKey))
			r.start(Rule{Bump: capped.Bump, Refresh: refreshing})
			r.await(1, report.Refresh, report.Done)
			r.holds(hotKey, newRow)
			r.expect(r.count(report.TTLBump, report.Done) > 0, "it was never bumped")
		},
		"what is left alone": func(r *rig) {
			keys, deadlines := []report.BusyKey{dueSoon(hotKey), dueSoon("product:gone"), dueSoon("product:forever")}, map[string]int64{}
			r.do("set", "product:forever", oldRow)
			for key, value := range map[string]string{
				"product:1:lock": oldRow, "product:1.lock": oldRow, "product:1_mutex": oldRow, "session:1": oldRow, "product:unread": oldRow,
				"product:2": "rueidisid:abc", "product:3": "__NULL__", "product:4": "*", "product:5": "1", "product:nodata": oldRow,
			} {
				deadlines[key] = r.set(key, value, soon)
				k := dueSoon(key)
				k.Popular, k.Data = key != "product:unread", key != "product:nodata"
				keys = append(keys, k)
			}
			deadlines["product:far"], deadlines["product:gone"], deadlines["product:forever"] = r.set("product:far", oldRow, time.Hour), noKey, noTTL
			r.set(hotKey, oldRow, soon)
			r.show(append(keys, dueSoon("product:far"))...)
			d := r.start(Rule{Bump: &Bump{By: time.Second, MaxStale: 2 * time.Second}, Refresh: refreshing})
			r.until("the control key's second action", func() bool { return len(d.Report().Recent) >= 2 })
			d.stop()
			for key, want := range deadlines {
				r.expect(r.deadline(key) == want, "%s was touched", key)
			}
		},
		"a stampede in spite of it stops it": func(r *rig) {
			own := r.set(hotKey, oldRow, soon)
			r.show(dueSoon(hotKey))
			d := r.start(useless)
			r.await(1, report.TTLBump, report.Done)
			r.locked(func() {
				r.targets.Incidents = []report.Incident{{Kind: report.Stampede, Key: hotKey, Start: time.UnixMilli(own)}}
			})
			r.awaitAlarm("inside the value")
			r.expect(len(d.Report().Rules[0].Stopped) == 1, "it is not reported as stopped")
			own = r.set(hotKey, oldRow, time.Second)
			r.awaitExpiry(hotKey)
			r.expect(r.count(report.TTLBump, report.Done) == 1, "it went on after %d", own)
		},
		"so does one that is told under another key": func(r *rig) {
			own := r.set(hotKey, oldRow, soon)
			r.show(dueSoon(hotKey))
			r.start(useless)
			r.await(1, report.TTLBump, report.Done)
			r.locked(func() {
				r.targets.Incidents = []report.Incident{{Kind: report.Stampede, Key: "twin", AlsoKeys: []string{hotKey}, Start: time.UnixMilli(own)}}
			})
			r.awaitAlarm("inside the value")
		},
		"reloads in spite of it stop it": func(r *rig) {
			r.targets.Watched = true
			a, b := dueSoon(hotKey), dueSoon("product:2")
			a.LoadTime, b.LoadTime = 0, 0
			r.start(useless)
			r.set(a.Key, oldRow, 2*time.Second)
			own := r.set(b.Key, oldRow, 2*time.Second)
			r.show(a, b)
			r.await(2, report.TTLBump, report.Done)
			r.until("the old deadline", func() bool { return time.Now().UnixMilli() > own })
			r.set(a.Key, appRow, time.Hour)
			r.set(b.Key, appRow, time.Hour)
			r.awaitAlarm("inside the value")
		},
	})
}

func TestRefresh(t *testing.T) {
	rule := Rule{Refresh: refreshing}
	// race holds the origin's answer while the application does something.
	race := func(meanwhile func(*rig, drover), want string) func(*rig) {
		return func(r *rig) {
			inLoad := r.hold("1", 1)
			r.set(hotKey, oldRow, soon)
			r.show(popular(hotKey))
			d := r.start(rule)
			inLoad(func() { r.setRow("1", appRow); r.show(); meanwhile(r, d) })
			r.until("the end", func() bool { return r.count(report.Refresh, report.Skipped) > 0 || d.running.Load() == 0 })
			r.holds(hotKey, want)
		}
	}
	scenarios(t, map[string]func(*rig){
		"two drovers load once": func(r *rig) {
			r.set(hotKey, oldRow, soon)
			r.show(popular(hotKey))
			a, b := r.start(rule), r.start(rule)
			r.await(1, report.Refresh, report.Done)
			r.until("the lock's release", func() bool { return r.deadline(ownKey("lock", hotKey)) == noKey })
			a.stop()
			b.stop()
			r.holds(hotKey, newRow)
			left := r.left(hotKey)
			r.expect(r.loadsOf("1") == 1 && left > 50*time.Second && left <= 61*time.Second, "%d loads, %v left", r.loadsOf("1"), left)
		},
		"write":        race(func(r *rig, _ drover) { r.set(hotKey, appRow, time.Hour) }, appRow),
		"same bytes":   race(func(r *rig, _ drover) { r.set(hotKey, oldRow, time.Hour) }, oldRow),
		"KEEPTTL":      race(func(r *rig, _ drover) { r.do("set", hotKey, appRow, "keepttl") }, appRow),
		"DEL":          race(func(r *rig, _ drover) { r.do("del", hotKey) }, ""),
		"lock lost":    race(func(r *rig, _ drover) { r.set(ownKey("lock", hotKey), "theirs", soon) }, oldRow),
		"stopped":      race(func(_ *rig, d drover) { d.stop() }, oldRow),
		"killed":       race(func(_ *rig, d drover) { d.kill() }, oldRow),
		"another type": race(func(r *rig, _ drover) { r.do("del", hotKey); r.do("hset", hotKey, "a", 1); r.do("expire", hotKey, 9) }, ""),
		"KEEPTTL with the same bytes": func(r *rig) {
			r.targets.Watched = true
			race(func(r *rig, d drover) {
				r.do("set", hotKey, oldRow, "keepttl")
				r.awaitSeenWrite(d)
			}, oldRow)(r)
		},
		"a failure is not cached": func(r *rig) {
			r.setRow("1", brokenRow)
			own := r.set(hotKey, oldRow, soon)
			r.show(popular(hotKey))
			r.start(rule)
			r.await(1, report.Refresh, report.Failed)
			r.holds(hotKey, oldRow)
			r.expect(r.deadline(hotKey) == own, "the deadline moved")
			r.setRow("1", newRow)
			r.await(1, report.Refresh, report.Done)
		},
		"an error page is a failure": func(r *rig) {
			r.setRow("1", "<html><body>Back soon</body></html>")
			r.set(hotKey, oldRow, soon)
			r.show(popular(hotKey))
			r.start(rule)
			r.await(1, report.Refresh, report.Failed)
			r.holds(hotKey, oldRow)
		},
		"a failover is no missing grant": func(r *rig) {
			inLoad, other := r.hold("1", 1), testenv.Redis(r)
			r.set(hotKey, oldRow, soon)
			r.show(popular(hotKey))
			d := r.start(rule)
			host, port, _ := net.SplitHostPort(other.Addr())
			inLoad(func() {
				r.do("config", "set", "masteruser", "nobody", "masterauth", "so it keeps its keys")
				r.do("replicaof", host, port)
			})
			r.await(1, report.Refresh, report.Failed)
			reason := d.Report().Recent[0].Reason
			r.expect(strings.Contains(reason, "failover"), "the reason is %q", reason)
		},
		"without MONITOR it says so": func(r *rig) {
			r.targets.ReadsUnseen = true
			d := r.start(Rule{Refresh: refreshing, Bump: bumping})
			r.awaitAlarm("refresh cannot act: MONITOR is off")
			r.expectHeld(d, report.TTLBump, "MONITOR is off")
			r.locked(func() { r.targets.ReadsUnseen = false })
			r.until("the reason to go", func() bool { return len(d.Report().Rules[0].Held) == 0 })
			r.locked(func() { r.expect(len(r.alarms) == 2, "the log has %q", r.alarms) })
		},
		"an outage's alarm ends by itself": func(r *rig) {
			r.setRow("1", "")
			r.set(hotKey, oldRow, soon)
			r.set("product:2", oldRow, time.Hour)
			r.show(popular(hotKey))
			d := r.start(rule)
			r.awaitAlarm("misrouted")
			r.show()
			r.setRow("2", newRow)
			r.until("the alarm's end", func() bool { return !d.Report().Rules[0].Misrouted })
		},
		"only strings": func(r *rig) {
			r.do("hset", hotKey, "a", 1)
			r.do("pexpire", hotKey, soon.Milliseconds())
			r.show(popular(hotKey))
			r.start(rule)
			r.await(1, report.Refresh, report.Skipped)
			r.expect(r.loadsOf("1") == 0 && r.db.HLen(r.Context(), hotKey).Val() == 1, "a hash was refreshed")
		},
		"a short TTL is not loaded over and over, and an unread key expires": func(r *rig) {
			k := popular(hotKey)
			k.LoadTime = 0
			r.start(Rule{Refresh: &Refresh{TTL: 1500 * time.Millisecond}})
			r.set(hotKey, oldRow, 1500*time.Millisecond)
			r.show(k)
			r.await(2, report.Refresh, report.Done)
			r.show()
			r.awaitExpiry(hotKey)
			r.locked(func() {
				gap := r.actions[1].At.Sub(r.actions[0].At)
				r.expect(gap > 500*time.Millisecond, "it was loaded again after %v", gap)
			})
		},
	})
}

func (r *rig) awaitSeenWrite(d drover) {
	r.until("the write's MONITOR line", func() bool {
		d.writes.mu.Lock()
		defer d.writes.mu.Unlock()
		for _, k := range d.writes.keys {
			if !k.first.IsZero() {
				return true
			}
		}
		return false
	})
}
