package live

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func without(commands ...string) (args []string) {
	for _, command := range commands {
		args = append(args, "--rename-command", command, "")
	}
	return args
}

// seeOnlyTheirMiss reads an absent key, and checks that each watcher has seen that and nothing else.
func seeOnlyTheirMiss(t *testing.T, addr string, watchers ...*watcher) (s seen) {
	t.Helper()
	must(t, testenv.Client(t, addr).MGet(t.Context(), "theirs"))
	for _, w := range watchers {
		w.await("the miss", func(s seen) bool { return len(s.events) > 0 })
		s = w.after(0)
		// The test's clients send a HELLO each, and one other command.
		if len(s.events) != 1 || s.events[0].key != "theirs" || s.events[0].Outcome != collector.Miss || s.commands > 4 {
			t.Errorf("%d commands, events %+v", s.commands, s.events)
		}
	}
	return s
}

func TestWithoutConfigAProbeTellsOfMisses(t *testing.T) {
	t.Parallel()
	for flags, sent := range map[string]bool{"Emxe": true, "Exe": false} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(without("CONFIG"), "--"+notifySetting, flags)...)
			w := watch(t, Options{Addr: server.Addr(), EnableNotifications: true})
			first, s := w.up().state, w.after(0)
			if first.Misses != sent || strings.Contains(first.Remedy, "probe's miss was not reported") == sent {
				t.Errorf("state %+v", first)
			}
			if len(s.events) > 0 || s.commands > 0 {
				t.Errorf("%d commands, events %+v", s.commands, s.events)
			}
		})
	}
}

func TestWithoutMonitorNotificationsShowFills(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args      []string
		noMonitor bool
	}{
		"renamed":        {append(without("MONITOR"), watcherACL("+@all ~*")...), false},
		"renamed, RESP2": {append(without("MONITOR", "HELLO"), watcherACL("+@all ~*")...), false},
		"denied":         {watcherACL("+@all ~* -monitor"), false},
		"turned off":     {watcherACL("+@all ~*"), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, tc.args...)
			client := testenv.Client(t, server.Addr())
			w := watch(t, Options{Addr: asWatcher(server.Addr()), EnableNotifications: true, NoMonitor: tc.noMonitor})
			if state := w.after(0).state; state.Commands || !state.Misses || !state.Writes || state.MonitorRemedy == "" || state.Remedy != "" {
				t.Errorf("state %+v", state)
			}
			if flags := client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting]; flags != "g$hxeEm" {
				t.Errorf("flags %q", flags)
			}
			w.source.Probe(collector.KeyRef{Key: "k", Hash: collector.HashKey(0, []byte("k"))})
			w.await("the answer", func(s seen) bool { return s.count(collector.OpTTL) == 1 })
			must(t, client.MGet(t.Context(), "k"))
			must(t, client.Set(t.Context(), "k", "v", 0))
			s := w.await("the fill", func(s seen) bool { return s.count(collector.OpSet) == 1 })
			if len(s.events) != 3 || s.count(collector.OpRead) != 1 {
				t.Errorf("want the answer, one miss and the fill, got %+v", s.events)
			}
		})
	}
}

func TestWithoutPSubscribeOnlyAnUnguardedMonitorRuns(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, append(watcherACL(leastACL+" resetchannels"), "--"+notifySetting, "Emxe")...)
	if state := watch(t, Options{Addr: asWatcher(server.Addr())}).after(0).state; state.Commands || !strings.Contains(state.MonitorRemedy, "+psubscribe") {
		t.Errorf("state %+v", state)
	}
	w := watch(t, Options{Addr: asWatcher(server.Addr()), Unguarded: true})
	if state := w.after(0).state; !state.Commands || state.Misses || !strings.Contains(state.Remedy, "&"+channelPattern) {
		t.Errorf("state %+v", state)
	}
	must(t, testenv.Client(t, server.Addr()).MGet(t.Context(), "theirs"))
	if s := w.await("the read", func(s seen) bool { return len(s.events) > 0 }); s.events[0].key != "theirs" || s.events[0].Outcome != collector.Unknown {
		t.Errorf("events %+v", s.events)
	}
}

func TestReplicaNeedsAGuard(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		limit              string
		unguarded, monitor bool
	}{
		"the limit fits":         {"4mb", false, true},
		"the limit does not fit": {"32mb", false, false},
		"there is no limit":      {"0", false, false},
		"unguarded":              {"32mb", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A primary that never syncs keeps the replica as it is.
			host, port, _ := net.SplitHostPort(serve(t, func(net.Conn) {}))
			server := testenv.Redis(t, "--replicaof", host, port, "--maxmemory", "16mb", "--"+notifySetting, "Emxe",
				"--client-output-buffer-limit", "pubsub", tc.limit, "0", "0")
			w := watch(t, Options{Addr: server.Addr(), Unguarded: tc.unguarded})
			state := w.after(50 * time.Millisecond).state
			if !state.Replica || state.Commands != tc.monitor || strings.Contains(state.MonitorRemedy, "--redis.monitor-unguarded") == tc.monitor {
				t.Errorf("state %+v", state)
			}
			seeOnlyTheirMiss(t, server.Addr(), w)
			if list := testenv.Client(t, server.Addr()).ClientList(t.Context()).Val(); strings.Contains(list, "flags=O") != tc.monitor {
				t.Errorf("clients:\n%s", list)
			}
		})
	}
}

func TestOwnCommandsAreNoLoad(t *testing.T) {
	t.Parallel()
	w := watch(t, Options{Addr: testenv.Redis(t).Addr()}, func(t *timing) { t.recheck = 500 * time.Millisecond })
	w.after(time.Second)
	w.await("an idle server to show as idle", func(s seen) bool { return s.state.CommandRate < 5 })
}
