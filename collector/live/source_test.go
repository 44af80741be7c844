package live

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
	"github.com/drover/drover/internal/testenv"
)

const password = "hunter2"

// leastACL completes the documented user. Without INFO, MONITOR stays off.
const leastACL = "+info"

// watcherACL defines a user with the bare streams, changed by further rules.
func watcherACL(rules string) []string {
	return strings.Fields("--user watcher on >" + password + " resetchannels &" + channelPattern +
		" -@all +monitor +psubscribe +ping " + rules)
}

func asWatcher(addr string) string { return "redis://watcher:" + password + "@" + addr }

func TestReadsAreLabelledAndOwnCommandsLeftOut(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // A socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	plain := func(addr string) string { return addr }
	for name, tc := range map[string]struct {
		args []string
		addr func(string) string
	}{
		"RESP3":             {nil, plain},
		"RESP2":             {[]string{"--rename-command", "HELLO", ""}, plain},
		"unix socket":       {[]string{"--unixsocket", socket}, func(string) string { return "unix://" + socket }},
		"least ACL":         {watcherACL(leastACL), asWatcher},
		"no RESET":          {without("RESET"), plain},
		"no PING":           {watcherACL(leastACL + " -ping"), asWatcher},
		"needless password": {nil, func(addr string) string { return "redis://:" + password + "@" + addr }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(tc.args, "--"+notifySetting, "Emxe")...)
			client := testenv.Client(t, server.Addr())
			must(t, client.Ping(t.Context()))
			w := watch(t, Options{Addr: tc.addr(server.Addr())})
			if first := w.up().states[0]; first != (collector.SourceState{Live: true}) {
				t.Errorf("first state: %+v", first)
			}

			must(t, client.MGet(t.Context(), "absent"))
			w.after(100 * time.Millisecond)
			must(t, client.Set(t.Context(), "present", "v", 0))
			must(t, client.Get(t.Context(), "present"))
			must(t, client.Set(t.Context(), "brief", "v", time.Millisecond))
			w.await("the expiry", func(s seen) bool { return len(s.events) >= 5 })
			s := w.after(100 * time.Millisecond)

			type row struct {
				key     string
				op      collector.Op
				outcome collector.Outcome
			}
			var got []row
			for _, e := range s.events {
				got = append(got, row{e.key, e.Op, e.Outcome})
			}
			want := []row{
				{"absent", collector.OpRead, collector.Miss},
				{"present", collector.OpSet, collector.Unknown},
				{"present", collector.OpRead, collector.Hit},
				{"brief", collector.OpSet, collector.Unknown},
				{"brief", collector.OpExpired, collector.Unknown},
			}
			if !slices.Equal(got, want) || s.commands != 4 {
				t.Errorf("%d commands, want 4; events %v, want %v", s.commands, got, want)
			}
			hidden := strings.Contains(tc.addr(""), "watcher")
			state := collector.SourceState{
				ID: s.state.ID, Replication: s.state.Replication, Live: true, Up: true, Commands: true, Misses: true, Evictions: !hidden,
				Coverage: 1, MissCoverage: 1, Shard: w.source.Name(),
				Cost: s.state.Cost, CostSeconds: s.state.CostSeconds, CommandRate: s.state.CommandRate, WriteCalls: s.state.WriteCalls,
				Holds: s.state.Holds, KeySampleRemedy: s.state.KeySampleRemedy,
			}
			if hidden {
				state.Remedy = (notifications{flags: "Em"}).remedy().String()
			}
			if s.state != state || s.state.Cost <= 0 || s.state.Cost > plan.DefaultBudget {
				t.Errorf("state %+v", s.state)
			}
		})
	}
}

func TestByDefaultWarnsOnceAndChangesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--"+notifySetting, "Kg")
	client := testenv.Client(t, server.Addr())
	w := watch(t, Options{Addr: server.Addr()})
	w.up()
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.await("a reconnect", func(s seen) bool { return s.state.Reconnects == 1 })
	s := w.after(200 * time.Millisecond)

	const line = "CONFIG SET notify-keyspace-events gKExe"
	if strings.Count(s.log, line) != 1 || strings.Count(s.log, enableFlag) != 1 || !strings.Contains(s.state.Remedy, line) || s.state.Misses {
		t.Errorf("state %+v, log:\n%s", s.state, s.log)
	}
	if flags := client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting]; flags != "gK" {
		t.Errorf("flags changed to %q", flags)
	}
	if list := client.ClientList(t.Context()).Val(); !strings.Contains(list, "flags=OP") {
		t.Errorf("no connection both monitors and subscribes:\n%s", list)
	}

	must(t, client.ConfigSet(t.Context(), notifySetting, "Em"))
	w.await("misses without evictions", func(s seen) bool { return s.state.Misses && !s.state.Evictions })
	must(t, client.ConfigSet(t.Context(), notifySetting, ""))
	w.await("the end of misses", func(s seen) bool { return !s.state.Misses })
}

func TestEnableNotificationsOnlyAdds(t *testing.T) {
	t.Parallel()
	for before, after := range map[string]string{"": "xeEm", "g$": "g$xeEm", "AKm": "AKEm", "AEm": "AEm"} {
		t.Run(before, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, "--"+notifySetting, before)
			client := testenv.Client(t, server.Addr())
			w := watch(t, Options{Addr: server.Addr(), EnableNotifications: true})
			for round := range uint64(2) {
				s := w.await("an attach", func(s seen) bool { return s.state.Up && s.state.Reconnects == round })
				flags := client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting]
				if flags != after || !s.state.Misses || !s.state.Evictions || s.state.Remedy != "" {
					t.Errorf("flags %q, want %q; state %+v", flags, after, s.state)
				}
				if err := server.Restart(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestEnableNotificationsWithoutPermission(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"+config|get", "+config|set"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(watcherACL("+info "+rule), "--"+notifySetting, "gK")...)
			w := watch(t, Options{Addr: asWatcher(server.Addr()), EnableNotifications: true})
			s := w.after(200 * time.Millisecond)
			flags := testenv.Client(t, server.Addr()).ConfigGet(t.Context(), notifySetting).Val()[notifySetting]
			if flags != "gK" || s.warnings() != 1 || s.commands != 0 || !strings.Contains(s.state.Remedy, "+config|set") {
				t.Errorf("flags %q, %d commands, state %+v, log:\n%s", flags, s.commands, s.state, s.log)
			}
		})
	}
}

func TestOutage(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--"+notifySetting, "Emxe")
	server.Stop()
	w := watch(t, Options{Addr: server.Addr()})
	w.await("the problem", func(s seen) bool { return strings.Contains(s.state.Problem, server.Addr()) })
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if s := w.after(0); s.state.Reconnects != 0 || s.state.Problem != "" {
		t.Errorf("state after the first attach: %+v", s.state)
	}
	server.Stop()
	if s := w.after(500 * time.Millisecond); s.state.Up || s.warnings() != 2 {
		t.Errorf("after two outages: state %+v, log:\n%s", s.state, s.log)
	}
}

func TestLaterRefusalIsAProblemNotAnEnd(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, watcherACL(leastACL)...)
	client := testenv.Client(t, server.Addr())
	w := watch(t, Options{Addr: asWatcher(server.Addr()), FailFast: true})
	w.up()
	must(t, client.Do(t.Context(), "ACL", "SETUSER", "watcher", "-monitor", "-psubscribe"))
	must(t, client.Do(t.Context(), "CLIENT", "KILL", "USER", "watcher"))
	w.await("the refusal", func(s seen) bool { return strings.Contains(s.state.Problem, "+monitor") })
	must(t, client.Do(t.Context(), "ACL", "SETUSER", "watcher", "+monitor"))
	w.up()
}

func runOnce(t *testing.T, source *Source) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := source.Run(ctx, func(b *collector.Batch) *collector.Batch { return b })
	if err == nil {
		t.Fatal("Run kept going")
	}
	return err.Error()
}

func TestRefusalsEndTheFirstAttach(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args        []string
		login, want string
	}{
		"no password":       {[]string{"--requirepass", "other"}, "", "put the password in the address"},
		"wrong password":    {[]string{"--requirepass", "other"}, ":" + password + "@", "check the user and password"},
		"AUTH unknown":      {[]string{"--rename-command", "AUTH", ""}, ":" + password + "@", "unknown command"},
		"both denied":       {watcherACL("-monitor -psubscribe"), "watcher:" + password + "@", "+monitor +psubscribe"},
		"both unknown":      {without("MONITOR", "PSUBSCRIBE"), "", "allows MONITOR"},
		"no channel":        {watcherACL("-monitor resetchannels"), "watcher:" + password + "@", "&" + channelPattern},
		"no channel, RESP2": {append(without("HELLO"), watcherACL("-monitor resetchannels")...), "watcher:" + password + "@", "refused MONITOR and PSUBSCRIBE"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, tc.args...)
			got := runOnce(t, newSource(t, Options{Addr: "redis://" + tc.login + server.Addr()}))
			if !strings.Contains(got, tc.want) || strings.Contains(got, password) {
				t.Errorf("error %q, want %q and no password", got, tc.want)
			}
		})
	}
}

// serve runs handle for each connection to a new loopback port, which it returns.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

func TestFailFast(t *testing.T) {
	t.Parallel()
	stopped := testenv.Redis(t)
	mute := func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }
	addrs := map[string]string{
		"Redis is running": stopped.Addr(),
		"timed out":        serve(t, mute),
		"not in the Redis protocol": serve(t, func(c net.Conn) {
			_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n")
			mute(c)
		}),
	}
	stopped.Stop()
	for want, addr := range addrs {
		source := newSource(t, Options{Addr: addr, FailFast: true})
		source.timing.answer = time.Second
		if got := runOnce(t, source); !strings.Contains(got, want) {
			t.Errorf("error %q, want %q", got, want)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestHeartbeatFindsADeadConnection(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	var dead atomic.Bool
	proxy := serve(t, func(front net.Conn) {
		back, err := net.Dial("tcp", server.Addr())
		if err != nil {
			t.Error(err)
			return
		}
		go func() {
			_, _ = io.Copy(back, front)
			back.Close()
		}()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if dead.Load() {
				return len(p), nil
			}
			return front.Write(p)
		}), back)
	})
	w := watch(t, Options{Addr: proxy}, func(d *timing) { d.silence, d.answer = 500*time.Millisecond, 500*time.Millisecond })
	w.up()
	dead.Store(true)
	w.await("a timeout", func(s seen) bool { return strings.Contains(s.state.Problem, "timed out") })
	dead.Store(false)
	w.up()
}
