package live

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func (s seen) count(op collector.Op) (n int) {
	for _, e := range s.events {
		if e.Op == op {
			n++
		}
	}
	return n
}

func TestProbesAreAnsweredAndAreNotTraffic(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // A socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	for name, addr := range map[string]func(string) string{
		"least ACL":   asWatcher,
		"unix socket": func(string) string { return socket },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args := append(watcherACL("+info "+probeACL), "--"+notifySetting, "Emxe")
			if addr("") == socket {
				args = append(args, "--unixsocket", socket)
			}
			server := testenv.Redis(t, args...)
			client, due := testenv.Client(t, server.Addr()), time.Now().Add(time.Hour)
			const odd = "a \"b\"\r\n\xff"
			must(t, client.Do(t.Context(), "SET", odd, "v", "PXAT", due.UnixMilli()))
			must(t, client.Move(t.Context(), odd, 3))
			must(t, client.Set(t.Context(), "lasting", "v", 0))
			w := watch(t, Options{Addr: addr(server.Addr())})
			w.after(0)

			keys := []collector.KeyRef{{DB: 3, Key: odd, Hash: 1}, {Key: "lasting", Hash: 2}, {Key: odd, Hash: 3}}
			for i, key := range keys {
				w.source.Probe(key)
				w.await("the answer", func(s seen) bool { return s.count(collector.OpTTL) > i })
				if i == 1 { // the next probe finds its connection closed, and logs in while MONITOR is on
					must(t, client.Do(t.Context(), "CLIENT", "KILL", "TYPE", "normal", "ID", controlID(t, client.ClientList(t.Context()).Val())))
				}
			}
			must(t, client.PTTL(t.Context(), "theirs"))
			s := w.after(100 * time.Millisecond)
			if len(s.events) != 4 || s.commands != 1 || s.events[3].key != "theirs" || s.events[3].Outcome != collector.Miss {
				t.Fatalf("%d commands, events %+v", s.commands, s.events)
			}
			for i, outcome := range []collector.Outcome{collector.Hit, collector.Hit, collector.Miss} {
				if e := s.events[i]; e.Hash != keys[i].Hash || e.DB != keys[i].DB || e.Outcome != outcome || (e.TTL != 0) != (i == 0) {
					t.Errorf("answer %d: %+v", i, e)
				}
			}
			if off := s.events[0].Time.Add(s.events[0].TTL).UTC().Sub(due); off.Abs() > time.Second {
				t.Errorf("the deadline is off by %v", off)
			}
		})
	}
}

// controlID finds, in CLIENT LIST, the connection that drover sends probes on.
func controlID(t *testing.T, list string) string {
	t.Helper()
	for line := range strings.Lines(list) {
		if regexp.MustCompile(`cmd=(pttl|memory|scan|select|info|config)`).MatchString(line) {
			return strings.TrimPrefix(strings.Fields(line)[0], "id=")
		}
	}
	t.Fatalf("no control connection in:\n%s", list)
	return ""
}

func TestRefusedProbesStop(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"+select ~*", "+pttl ~*", "+pttl +select"} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(watcherACL(rules+" +wait +info +config|get"), "--"+notifySetting, "Emxe")...)
			w := watch(t, Options{Addr: asWatcher(server.Addr())})
			w.up()
			key := collector.KeyRef{DB: 1, Key: "private"}
			for range 5 {
				w.source.Probe(key)
			}
			w.await("the warning", func(s seen) bool { return strings.Contains(s.log, probeACL) })
			s := w.after(100 * time.Millisecond)
			if s.warnings() != 1 || len(s.events) > 0 || s.commands > 0 || strings.Contains(s.log, key.Key) || w.source.Probe(key) {
				t.Errorf("%d commands, events %v, log:\n%s", s.commands, s.events, s.log)
			}
			if stats := testenv.Client(t, server.Addr()).Info(t.Context(), "errorstats").Val(); !strings.Contains(stats, "NOPERM:count=1\r") {
				t.Errorf("want one refusal:\n%s", stats)
			}
		})
	}
}

func TestOnlyANewProcessIsARestart(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"+info -hello", "-info"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, watcherACL(rule)...)
			w := watch(t, Options{Addr: asWatcher(server.Addr())})
			w.after(0)
			const drops = 3
			for i := range uint64(drops) {
				must(t, testenv.Client(t, server.Addr()).Do(t.Context(), "CLIENT", "KILL", "USER", "watcher"))
				if s := w.await("a reconnect", func(s seen) bool { return s.state.Reconnects > i }); len(s.events) > 0 {
					t.Fatalf("a dropped connection gave %+v", s.events)
				}
			}
			if err := server.Restart(t.Context()); err != nil {
				t.Fatal(err)
			}
			s := w.await("a reconnect", func(s seen) bool { return s.state.Reconnects > drops })
			if len(s.events) != 1 || s.count(collector.OpRestart) != 1 || s.events[0].Time == 0 {
				t.Errorf("a restart gave %+v", s.events)
			}
		})
	}
}

func TestHiddenFlagsAreKnownByTheirEvents(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, append(watcherACL(leastACL), "--"+notifySetting, "Emxe", "--maxmemory-policy", "allkeys-lru")...)
	client := testenv.Client(t, server.Addr())
	w := watch(t, Options{Addr: asWatcher(server.Addr()), Unguarded: true}) // or the guard races with the eviction
	w.up()
	must(t, client.MGet(t.Context(), "absent"))
	if s := w.await("misses", func(s seen) bool { return s.state.Misses }); s.state.Evictions {
		t.Error("a miss was taken as proof that evictions are reported")
	}
	must(t, client.Set(t.Context(), "victim", "v", 0))
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1"))
	w.await("evictions", func(s seen) bool { return s.state.Evictions && s.state.Misses && s.state.Remedy == "" })
}
