package live

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

const sampleACL = "+info +scan +select +pttl +memory|usage "

// fill writes n keys of 100 bytes.
func fill(t *testing.T, client *redis.Client, prefix string, n int, ttl time.Duration) {
	t.Helper()
	pipe := client.Pipeline()
	for i := range n {
		pipe.Set(t.Context(), fmt.Sprint(prefix, i), strings.Repeat("v", 100), ttl)
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func (w *watcher) sampled(n int) seen {
	w.t.Helper()
	return w.await("the key sample", func(s seen) bool { return len(s.stored) >= n })
}

func (s seen) find(db uint32, key string) (event, bool) {
	i := slices.IndexFunc(s.stored, func(e event) bool { return e.DB == db && e.key == key })
	if i < 0 {
		return event{}, false
	}
	return s.stored[i], true
}

func infoNumber(t *testing.T, client *redis.Client, section, before string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(client.Info(t.Context(), section).Val(), before)
	return number(rest[:max(strings.IndexAny(rest, ",\r"), 0)])
}

func TestEveryDatabaseIsSampledAndNoneOfItIsTraffic(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]Options{"MONITOR": {}, "notifications": {NoMonitor: true}, "capture": {BesideCapture: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := testenv.Standalone(t, "--"+notifySetting, "Emxe", "--maxmemory", "2gb", "--maxmemory-policy", "allkeys-lru")
			const odd = "a \"b\"\r\n\xff"
			due := time.Now().Add(time.Hour)
			fill(t, node.Client, "old:", 2000, time.Hour)
			node.Do("SET", odd, "v", "PXAT", due.UnixMilli())
			node.Do("SET", "lasting", strings.Repeat("v", 5000))
			node.Do("MOVE", odd, 3)
			node.Do("MOVE", "lasting", 5)
			opts.Addr = node.Addr()
			w := watch(t, opts)
			s := w.sampled(2002)

			distinct := map[uint64]bool{}
			for _, e := range s.stored[:2002] {
				if distinct[e.Hash] = true; e.Hash != collector.HashKey(e.DB, []byte(e.key)) || e.Weight != 1 || e.Outcome != collector.Hit || e.Size == 0 {
					t.Fatalf("%+v", e)
				}
			}
			if len(distinct) < 1990 {
				t.Errorf("the first pass has %d of 2,002 keys", len(distinct))
			}
			if e, _ := s.find(3, odd); e.Time.Add(e.TTL).UTC().Sub(due).Abs() > time.Second {
				t.Errorf("the deadline of %+v is not %v", e, due)
			}
			if e, _ := s.find(5, "lasting"); e.TTL != 0 || e.Size < 5000 || e.Size > 6500 {
				t.Errorf("%+v", e)
			}
			holds, want := s.state.Holds, []collector.Database{{Keys: 2000, Expiring: 2000}, {DB: 3, Keys: 1, Expiring: 1}, {DB: 5, Keys: 1}}
			if !slices.Equal(holds.Databases, want) || holds.MaxBytes != 2<<30 || holds.Policy != "allkeys-lru" ||
				holds.OverheadBytes == 0 || holds.UsedBytes-holds.OverheadBytes < 200_000 || s.state.KeySampleRemedy != "" {
				t.Errorf("%+v; %s", holds, s.state.KeySampleRemedy)
			}

			w.source.Probe(collector.KeyRef{DB: 5, Key: "lasting"})
			w.await("the answer", func(s seen) bool { return len(s.events) > 0 })
			if s = w.after(0); s.commands != 0 || len(s.events) != 1 || s.events[0].Size < 5000 || s.state.CostSeconds < 0.005 {
				t.Errorf("%d commands at a cost of %g s, and the events %+v", s.commands, s.state.CostSeconds, s.events)
			}
		})
	}
}

func TestTheSampleTouchesNoKey(t *testing.T) {
	t.Parallel()
	for policy, question := range map[string]string{"allkeys-lru": "IDLETIME", "allkeys-lfu": "FREQ"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			node := testenv.Standalone(t, "--maxmemory-policy", policy, "--lfu-decay-time", "0", "--lfu-log-factor", "0")
			node.Do("HSET", "model", "f", "v")
			node.Do("RESTORE", "k", time.Hour.Milliseconds(), node.Client.Dump(t.Context(), "model").Val(), question, 200)
			w := watch(t, Options{Addr: node.Addr()})
			w.source.Probe(collector.KeyRef{Key: "k"})
			w.await("the sample and the probe", func(s seen) bool {
				_, found := s.find(0, "k")
				return found && s.count(collector.OpTTL) > 0
			})
			if got, _ := node.Client.Do(t.Context(), "OBJECT", question, "k").Int(); got < 200 || question == "FREQ" && got != 200 {
				t.Errorf("%s went from 200 to %d", question, got)
			}
		})
	}
}

func TestASecondDroverTakesTheSampleForNoLoad(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t, "--"+notifySetting, "Emxe")
	fill(t, node.Client, "old:", 6000, time.Hour)
	slow := func(d *timing) { d.recheck, d.heartbeat = 500*time.Millisecond, 250*time.Millisecond }
	other := watch(t, Options{Addr: node.Addr(), NoKeySample: true}, slow)
	other.up()
	before := len(other.after(time.Second).states) // the fill is still in the first rates
	w := watch(t, Options{Addr: node.Addr()}, slow)
	w.sampled(6000)
	s := other.after(500 * time.Millisecond)
	for _, state := range s.states[before:] { // uncorrected, it is some 4,000
		if state.CommandRate > 1000 || state.Sampled {
			t.Errorf("%.0f commands a second", state.CommandRate)
		}
	}
	if s.commands > 10 || len(s.events)+len(s.stored) > 0 || !strings.Contains(s.state.KeySampleRemedy, noKeySampleFlag) {
		t.Errorf("%d commands, %d events and %d keys; %s", s.commands, len(s.events), len(s.stored), s.state.KeySampleRemedy)
	}
}

func TestAKeyThatGoesUnderTheSampleIsNoMiss(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t, "--"+notifySetting, "Emxe")
	w := watch(t, Options{Addr: node.Addr(), NoMonitor: true, Budget: 1})
	w.up()
	testenv.Eventually(t, patience, "PTTL to miss", func() bool {
		for range 20 {
			node.Do("EVAL", "for i = 1, 300 do redis.call('SET', 'brief:' .. i, 'v', 'PX', 1 + i % 8) end return 1", 0)
			time.Sleep(2 * time.Millisecond)
		}
		return infoNumber(t, node.Client, "stats", "keyspace_misses:") > 0
	})
	if s := w.after(0); s.count(collector.OpRead) > 0 {
		t.Errorf("%d misses", s.count(collector.OpRead))
	}
}

func TestARefusedSampleIsNotRepeated(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args       []string
		remedy     string
		mostErrors float64
		// want is nil if nothing is sampled.
		want func(e event) bool
	}{
		"an older ACL": {watcherACL("+info " + probeACL), "denies SCAN.", 1, nil},
		"renamed":      {append(watcherACL("+@all ~*"), "--rename-command", "SCAN", "hidden"), "renamed or blocked SCAN.", 1, nil},
		"no MEMORY":    {watcherACL("+info +scan " + probeACL), "denies MEMORY USAGE.", 1, func(e event) bool { return e.Size == 0 && e.TTL > 0 }},
		"some keys": {watcherACL(sampleACL + "~product:*"), "PTTL on some keys", 4, func(e event) bool {
			if strings.HasPrefix(e.key, "product:") {
				return e.Size > 0 && e.Outcome == collector.Hit
			}
			return e.Size == 0 && e.Outcome == collector.Unknown
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := testenv.Standalone(t, append(tc.args, "--"+notifySetting, "Emxe")...)
			w := watch(t, Options{Addr: asWatcher(node.Addr())})
			w.up()
			node.Do("CONFIG", "RESETSTAT")
			node.Do("EVAL", "for i = 1, 500 do redis.call('SETEX', 'product:' .. i, 900, 'v') redis.call('SETEX', 'session:' .. i, 900, 'v') end return 1", 0)
			w.await("the remedy", func(s seen) bool { return strings.Contains(s.state.KeySampleRemedy, tc.remedy) })
			if tc.want != nil {
				w.sampled(1000)
			}
			s := w.after(100 * time.Millisecond)
			if i := slices.IndexFunc(s.stored, func(e event) bool { return tc.want == nil || !tc.want(e) }); i >= 0 {
				t.Errorf("%+v", s.stored[i])
			}
			if errors := infoNumber(t, node.Client, "stats", "total_error_replies:"); errors > tc.mostErrors {
				t.Errorf("%g errors", errors)
			}
			if _, grant, ok := strings.Cut(s.state.KeySampleRemedy, "ACL SETUSER "); ok {
				must(t, node.Client.ACLSetUser(t.Context(), "watcher", strings.Fields(grant)[1:]...))
				if s := watch(t, Options{Addr: asWatcher(node.Addr())}).sampled(1000); slices.ContainsFunc(s.stored, func(e event) bool { return e.Size == 0 || e.TTL == 0 }) {
					t.Errorf("%s is not enough", grant)
				}
			}
		})
	}
}

func TestHugeNamesAreNeverSentBack(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	fill(t, node.Client, "small:", 100, time.Hour)
	fill(t, node.Client, strings.Repeat("n", 1<<20), 2, time.Hour)
	long := strings.Repeat("l", 3000)
	node.Do("SET", long, "v")
	node.Do("CONFIG", "RESETSTAT")
	s := watch(t, Options{Addr: node.Addr(), NoMonitor: true}).sampled(101)
	if sent := infoNumber(t, node.Client, "stats", "total_net_input_bytes:"); sent > 1<<19 {
		t.Errorf("%g bytes were sent", sent)
	}
	if e, _ := s.find(0, long[:collector.MaxKeyLen]); e.Hash != collector.HashKey(0, []byte(long)) {
		t.Error("a long name is missing, or has not the hash of the whole")
	}
}

// From Redis 7.4 and Valkey 8 on, SCAN would give the tagged keys all together, or none of them.
func TestAClusterIsSampledEvenlyWhateverItsHashTags(t *testing.T) {
	t.Parallel()
	node := testenv.Cluster(t, 1)[0]
	fill(t, node.Client, "{a}:", 6000, time.Hour)
	fill(t, node.Client, "spread:", 14000, time.Hour)
	const drawn = 3000
	tagged := 0.0
	for _, e := range watch(t, Options{Addr: node.Addr(), Budget: 1}).sampled(drawn).stored[:drawn] {
		if strings.HasPrefix(e.key, "{a}") {
			tagged++
		}
	}
	if math.Abs(tagged/drawn-0.3) > 0.045 {
		t.Errorf("%.1f%% of the sample has the tag, and 30%% of the keys", 100*tagged/drawn)
	}
}

func TestAShardIsSampledOnce(t *testing.T) {
	t.Parallel()
	primary, replica := testenv.Cluster(t, 1)[0], testenv.ClusterNode(t)
	fill(t, primary.Client, "old:", 50, time.Hour)
	replica.Meet(primary)
	replica.Follow(primary)
	replica.Await("keys=50", "INFO", "keyspace")
	beside := watch(t, Options{Addr: replica.Addr(), Place: func() Placement { return Placement{PrimaryWatched: true} }})
	if s := watch(t, Options{Addr: replica.Addr()}).sampled(50); s.stored[0].TTL == 0 || s.stored[0].Size == 0 {
		t.Errorf("a replica that is watched alone gives %+v", s.stored[0])
	}
	if s := beside.after(0); len(s.stored) > 0 || s.state.Holds != nil {
		t.Errorf("beside its primary, a replica gives %d keys and %+v", len(s.stored), s.state.Holds)
	}
}

func TestLapsedKeysAreEstimatedOnlyWhereTheSweepTellsOfThem(t *testing.T) {
	const one = "db0:keys=9000,expires=8000\ndb1:keys=500,expires=100\n"
	for text, want := range map[string]uint64{
		one:                             0,
		one + "expired_stale_perc:20.0": 800,
		one + "expired_stale_perc:95.0": 1200,
		one + "expired_stale_perc:20.0\nrole:slave":                   0,
		one + "expired_stale_perc:20.0\ndb2:keys=7000,expires=7000\n": 0,
	} {
		if got := parseInfo(text, time.Time{}, counts{}, Info{}).holds.Databases; got[0].Lapsed != want || got[1].Lapsed > 0 {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}
