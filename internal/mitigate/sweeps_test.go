package mitigate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

var warming = Rule{Refresh: refreshing, Prewarm: &Prewarm{IDs: []string{"1"}, Rate: 100}}

func TestPrewarm(t *testing.T) {
	race := func(watched bool, step int, meanwhile func(*rig, drover), want string) func(*rig) {
		return func(r *rig) {
			r.targets.Watched = watched
			inLoad := r.hold("1", step)
			d := r.start(warming)
			inLoad(func() { r.setRow("1", appRow); meanwhile(r, d) })
			r.until("the end", func() bool { return d.running.Load() == 0 })
			r.holds(hotKey, want)
		}
	}
	del := func(r *rig, _ drover) { r.do("del", hotKey) }
	send := func(args ...any) func(*rig, drover) {
		return func(r *rig, d drover) {
			if r.do(args...); r.targets.Watched && args[0] != "flushdb" && args[0] != "swapdb" {
				r.until("its MONITOR line", func() bool {
					d.writes.mu.Lock()
					defer d.writes.mu.Unlock()
					return slices.ContainsFunc(slices.Collect(maps.Values(d.writes.keys)), func(k *watchedKey) bool { return k.retimed || k.gaps != d.writes.gaps })
				})
			}
		}
	}
	write := func(r *rig, _ drover) { r.set(hotKey, appRow, time.Hour) }
	warms := func(watched bool, loads int) func(*rig) {
		return func(r *rig) {
			r.targets.Watched = watched
			r.start(warming)
			r.start(warming)
			r.await(1, report.Prewarm, report.Done)
			r.holds(hotKey, newRow)
			left := r.left(hotKey)
			r.expect(r.loadsOf("1") == loads && left > 50*time.Second && left <= 61*time.Second, "%d loads, %v left", r.loadsOf("1"), left)
		}
	}
	scenarios(t, map[string]func(*rig){
		"two drovers load once":    warms(true, 1),
		"unwatched, it asks twice": warms(false, 2),
		"DEL":                      race(true, 1, del, ""),
		"DEL unseen":               race(false, 1, del, ""),
		"DEL in the second load":   race(false, 2, del, ""),
		"FLUSHDB":                  race(true, 1, send("flushdb"), ""),
		"FLUSHALL unseen":          race(false, 1, send("flushall"), ""),
		"SWAPDB":                   race(true, 1, send("swapdb", 0, 1), ""),
		"a short PEXPIRE":          race(true, 1, send("pexpire", hotKey, 50), ""),
		"a long EXPIRE":            race(true, 1, send("expire", hotKey, 600), appRow),
		"a delete by pattern":      race(true, 1, send("keys", "product:*"), appRow),
		"EXPIRE in the second load": race(false, 1, func(r *rig, _ drover) {
			r.locked(func() { r.during[load{"1", 2}] = func() { r.do("expire", hotKey, 600) } })
		}, ""),
		"an error page": func(r *rig) {
			r.setRow("1", "<html>Back soon</html>")
			r.start(warming)
			r.await(1, report.Prewarm, report.Failed)
			r.holds(hotKey, "")
		},
		"a page among pages": func(r *rig) {
			r.setRow("1", "<html>One</html>")
			r.set("product:2", "<html>Two</html>", time.Hour)
			r.start(warming)
			r.await(1, report.Prewarm, report.Done)
		},
		"write":                      race(true, 1, write, appRow),
		"write unseen":               race(false, 1, write, appRow),
		"write in the second load":   race(false, 2, write, appRow),
		"KEEPTTL in the second load": race(false, 2, func(r *rig, _ drover) { r.do("set", hotKey, appRow, "keepttl") }, appRow),
		"the second load fails":      race(false, 1, func(r *rig, _ drover) { r.setRow("1", brokenRow) }, ""),
		"stopped":                    race(false, 2, func(_ *rig, d drover) { d.stop() }, ""),
		"killed": race(false, 2, func(r *rig, d drover) {
			d.kill()
			r.expect(r.left(hotKey) < 10*time.Second, "an unconfirmed value has %v to live", r.left(hotKey))
		}, newRow),
		"a stream that lags is not trusted": func(r *rig) {
			inLoad := r.hold("1", 1)
			d := r.startWith(On, Config{Rules: []Rule{{Match: template("other:{id}"), Bump: &Bump{}}}})
			r.locked(func() { r.targets.Watched = true })
			r.until("the news", func() bool { s := d.targets.Load(); return s != nil && s.keyspaces[0].Watched })
			r.expect(d.Reload(Config{Rules: []Rule{r.rule(warming)}}, nil) == nil, "no reload")
			inLoad(func() { r.setRow("1", appRow); del(r, d) })
			r.await(1, report.Prewarm, report.Skipped)
			r.holds(hotKey, "")
		},
		"after a loss": func(r *rig) {
			r.setRow("2", newRow)
			r.start(warming)
			r.await(1, report.Prewarm, report.Done)
			r.do("flushall")
			r.locked(func() {
				r.targets.Losses, r.targets.Busiest = 1, []report.TopKey{{Key: "product:2"}, {Key: "session:2"}}
			})
			r.await(3, report.Prewarm, report.Done)
			r.holds("product:2", newRow)
			r.holds("session:2", "")
		},
		"the next slot": func(r *rig) {
			const period = 3
			slot := time.Now().Unix() / period
			next := fmt.Sprint(slot + 1)
			r.setRow(next, newRow)
			r.set(fmt.Sprint("product:", slot), oldRow, time.Minute)
			r.targets.Turns = []report.Turn{{Glob: "product:*", At: time.Unix((slot+1)*period, 0), Period: period * time.Second, Keys: 1}}
			r.start(Rule{Refresh: refreshing, Prewarm: &Prewarm{Rate: 100}})
			r.await(1, report.Prewarm, report.Done)
			r.holds("product:"+next, newRow)
		},
	})
}

// wave stores keys that are due together, and returns their deadlines.
func (r *rig) wave(keys int) map[string]int64 {
	deadlines := map[string]int64{}
	for i := range keys {
		key := fmt.Sprint("product:w", i)
		deadlines[key] = r.set(key, oldRow, time.Minute)
	}
	return deadlines
}

func (r *rig) spreadWithin(before map[string]int64, jitter time.Duration) (peak int) {
	r.Helper()
	bySecond := map[int64]int{}
	for key, own := range before {
		deadline := r.deadline(key)
		r.expect(deadline > own && deadline <= own+jitter.Milliseconds(), "%s gained %d ms", key, deadline-own)
		bySecond[deadline/1000]++
		peak = max(peak, bySecond[deadline/1000])
	}
	return peak
}

func TestSpreadAndControl(t *testing.T) {
	const keys = 300
	capped := func(config Config, ruleRate float64) func(*rig) {
		return func(r *rig) {
			r.wave(keys)
			config.Rules = []Rule{r.rule(Rule{Rate: ruleRate, Spread: &Spread{Jitter: time.Minute}})}
			began := time.Now()
			r.startWith(On, config)
			r.await(keys, report.Spread, report.Done)
			r.expect(time.Since(began) > 1300*time.Millisecond, "%d actions took %v at 200 a second", keys, time.Since(began))
		}
	}
	scenarios(t, map[string]func(*rig){
		"once each, with two drovers": func(r *rig) {
			before, rule := r.wave(keys), Rule{Spread: &Spread{Jitter: time.Minute}}
			others := map[string]int64{}
			for key, value := range map[string]string{"product:1.lock": oldRow, "product:2": "__NULL__", "product:3": "rueidisid:a", "user:1": oldRow} {
				others[key] = r.set(key, value, time.Minute)
			}
			r.start(rule)
			r.start(rule)
			r.await(keys, report.Spread, report.Done)
			peak := r.spreadWithin(before, time.Minute)
			r.expect(peak <= keys/10 && r.count(report.Spread, report.Done) == keys, "the peak is %d", peak)
			for key, want := range others {
				r.expect(r.deadline(key) == want, "%s was touched", key)
			}
		},
		"max_stale bounds the jitter": func(r *rig) {
			before := r.wave(keys)
			r.start(Rule{Spread: &Spread{Jitter: time.Minute}, Bump: &Bump{By: time.Second, MaxStale: 5 * time.Second}})
			r.await(keys, report.Spread, report.Done)
			r.spreadWithin(before, 5*time.Second)
		},
		"each pattern's own threshold holds": func(r *rig) {
			r.targets.WaveSizes = []report.WaveSize{{Glob: "product:few*", Keys: 20}, {Glob: "*", Keys: 2 * keys}}
			many, few := r.wave(keys), map[string]int64{}
			for i := range 30 {
				key := fmt.Sprint("product:few", i)
				few[key] = r.set(key, oldRow, time.Minute)
			}
			d := r.start(Rule{Spread: &Spread{Jitter: time.Minute}})
			r.await(30, report.Spread, report.Done)
			d.stop()
			r.spreadWithin(few, time.Minute)
			for key, want := range many {
				r.expect(r.deadline(key) == want, "%s was touched", key)
			}
		},
		"overall cap": capped(Config{Rate: 200}, 0),
		"rule's cap":  capped(Config{}, 200),
		"dry-run": func(r *rig) {
			r.busyShop()
			r.do("config", "resetstat")
			d := r.startWith(DryRun, r.everything())
			for _, action := range report.Actions() {
				r.await(1, action, report.DryRun)
			}
			d.stop()
			r.sentOnly("config", "hello", "pexpiretime", "pttl", "getrange", "get", "scan")
			r.locked(func() { r.expect(len(r.loads) == 0, "the origin was asked: %v", r.loads) })
		},
		"the least ACL is enough": func(r *rig) {
			r.dial = r.asUser(LeastACL(r.everything())...)
			r.doEverything()
		},
		"reload": func(r *rig) {
			r.set(hotKey, oldRow, soon)
			r.show(dueSoon(hotKey))
			d := r.startWith(On, Config{Rules: []Rule{{Match: template("other:{id}"), Bump: &Bump{}}}})
			for _, bad := range []Config{{}, {Rules: []Rule{r.rule(Rule{Prewarm: warming.Prewarm})}}} {
				r.expect(d.Reload(bad, nil) != nil && d.Report().ReloadFailed && d.Report().Rules[0].Rule == "other:{id}", "bad rules were taken")
			}
			r.expect(d.Reload(Config{Rules: []Rule{r.rule(Rule{Refresh: refreshing})}}, nil) == nil && !d.Report().ReloadFailed, "good rules were refused")
			r.await(1, report.Refresh, report.Done)
		},
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 2)
	as := func(user, password string) func() redis.UniversalClient {
		return func() redis.UniversalClient {
			// Without redirects, a command that is routed wrongly fails.
			client := redis.NewClusterClient(&redis.ClusterOptions{
				Addrs: []string{nodes[0].Addr()}, MaxRedirects: -1, Username: user, Password: password, DisableRoutingPolicies: true,
			})
			t.Cleanup(func() { _ = client.Close() })
			return client
		}
	}
	r := newRig(t, as("", ""))
	grant := []any{"acl", "setuser", "drover", "on", ">secret"}
	for _, selector := range LeastACL(r.everything()) {
		grant = append(grant, selector)
	}
	for _, node := range nodes {
		node.Do(grant...)
	}
	r.dial = as("drover", "secret")
	r.do("sadd", "tag:a", "user:1")
	r.doEverything()
	for _, f := range Try(t.Context(), r.everything().Rules[1], r.dial()) {
		r.expect(f.Verdict == Pass, "%+v", f)
	}
}

func (r *rig) everything() Config {
	return Config{Rules: []Rule{
		{Match: template("page:{id}"), Bump: &Bump{By: time.Minute, MaxStale: time.Hour}},
		r.rule(Rule{
			Refresh: refreshing, Marker: &Marker{Key: template("none:{id}"), Value: nullMarker, TTL: time.Minute},
			Spread: &Spread{Jitter: time.Minute}, Prewarm: &Prewarm{IDs: []string{"2"}, Rate: 100},
		}),
	}}
}

// busyShop gives each action of everything something to do.
func (r *rig) busyShop() map[string]int64 {
	wave := r.wave(250)
	r.setRow("2", newRow)
	for key := range wave {
		r.setRow(key[len("product:"):], oldRow)
	}
	r.set(hotKey, oldRow, soon)
	r.set("page:1", oldRow, soon)
	r.show(popular(hotKey), dueSoon("page:1"), missed(absentKey))
	return wave
}

func (r *rig) doEverything() {
	wave := r.busyShop()
	r.startWith(On, r.everything())
	for _, action := range report.Actions() {
		r.await(1, action, report.Done)
		r.expect(r.count(action, report.Failed) == 0, "%s failed", action)
	}
	r.spreadWithin(wave, time.Minute)
	r.holds(hotKey, newRow)
	r.holds("product:2", newRow)
	r.holds("none:404", nullMarker)
	r.expect(r.left("page:1") > 50*time.Second, "the page was not bumped")
}

func (r *rig) asUser(acl ...string) func() redis.UniversalClient {
	args := []any{"acl", "setuser", "drover", "reset", "on", ">secret"}
	for _, rule := range acl {
		args = append(args, rule)
	}
	r.do(args...)
	return func() redis.UniversalClient { return testenv.Client(r, "redis://drover:secret@"+r.addr) }
}

func (r *rig) sentOnly(allowed ...string) {
	r.Helper()
	sent := regexp.MustCompile(`cmdstat_(\w+)`).FindAllStringSubmatch(r.db.Info(r.Context(), "commandstats").Val(), -1)
	r.expect(len(sent) > 1, "nothing was sent")
	for _, name := range sent {
		r.expect(slices.Contains(allowed, name[1]), "%s was sent", name[1])
	}
}
