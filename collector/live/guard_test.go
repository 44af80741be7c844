package live

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

// smallCache has no room for the default pubsub limit.
func smallCache(more ...string) []string {
	return append([]string{"--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru", "--" + notifySetting, "Emxe$gh"}, more...)
}

func (w *watcher) awaitMonitor(on bool, reason string) seen {
	w.t.Helper()
	return w.await(fmt.Sprintf("MONITOR to be %t, for %q", on, reason), func(s seen) bool {
		return s.state.Up && s.state.Commands == on && strings.Contains(s.state.MonitorRemedy, reason)
	})
}

// keepBusy writes until the test ends, more than MONITOR can print on a budget of 1%.
func keepBusy(t *testing.T, addr string) {
	t.Helper()
	client, done := testenv.Client(t, addr), make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for value := strings.Repeat("v", 10_000); client.Set(t.Context(), "busy", value, 0).Err() == nil; {
			time.Sleep(2 * time.Millisecond)
		}
	}()
}

func callCount(t *testing.T, client *redis.Client, command string) int {
	t.Helper()
	_, rest, _ := strings.Cut(client.Info(t.Context(), "commandstats").Val(), "cmdstat_"+command+":calls=")
	count, _, _ := strings.Cut(rest, ",")
	n, _ := strconv.Atoi(count)
	return n
}

func TestWatchingAddsNothingToTheReplicationStream(t *testing.T) {
	t.Parallel()
	quiet := []string{"--repl-ping-replica-period", "3600"}
	primary, replica := testenv.Standalone(t, smallCache(quiet...)...), testenv.Standalone(t, quiet...)
	replica.Follow(primary)
	offset := func() string {
		return primary.Client.InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset")
	}
	before := offset()
	w := watch(t, Options{Addr: primary.Addr()})
	w.awaitMonitor(false, "can spare only")
	w.after(0)
	primary.Do("CONFIG", "SET", "maxmemory", "0")
	w.awaitMonitor(true, "")
	w.after(0)
	if after := offset(); after != before || before == "" || callCount(t, primary.Client, "xread") < 2 {
		t.Errorf("the offset went from %q to %q, over %d leases", before, after, callCount(t, primary.Client, "xread"))
	}
}

func TestTheFitIsCheckedAtEachPoll(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, smallCache()...)
	w := watch(t, Options{Addr: server.Addr()})
	off := w.awaitMonitor(false, "32 MiB").state.MonitorOff
	for i, want := range []string{"client-output-buffer-limit", "--capture.interface", unguardedFlag} {
		if len(off.Remedies) != 3 || !strings.Contains(off.Remedies[i].Command, want) {
			t.Fatalf("remedy %d is not %s: %+v", i, want, off)
		}
	}
	server.Do("CONFIG", "SET", "client-output-buffer-limit", "pubsub 10mb 0 0")
	w.awaitMonitor(true, "")
	if s := w.after(100 * time.Millisecond); !s.state.Commands {
		t.Errorf("drover counts itself as another monitor: %+v", s.state)
	}

	other, err := net.Dial("tcp", server.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	fmt.Fprint(other, "MONITOR\r\n")
	w.awaitMonitor(false, "1 other monitor")
	other.Close()
	server.Do("CONFIG", "SET", "maxmemory", "0", "client-output-buffer-limit", "pubsub 0 0 0")
	s := w.awaitMonitor(false, "limit is 0")
	if list := server.Do("CLIENT", "LIST"); strings.Contains(list, "flags=O") || s.state.Reconnects != 0 {
		t.Errorf("%d reconnects, clients:\n%s", s.state.Reconnects, list)
	}
}

func TestWhatIsHiddenKeepsMonitorOff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args   []string
		limit  int64
		reason string
	}{
		"INFO":                     {without("INFO"), 0, "Without INFO"},
		"CONFIG":                   {smallCache(without("CONFIG")...), 0, "--redis.pubsub-limit"},
		"CONFIG, but a flag tells": {smallCache(without("CONFIG")...), 1 << 20, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(c.args, "--"+notifySetting, "Emxe")...)
			w := watch(t, Options{Addr: server.Addr(), PubSubLimit: c.limit})
			w.awaitMonitor(c.reason == "", c.reason)
			seeOnlyTheirMiss(t, server.Addr(), w)
		})
	}
}

func TestALargeCommandTurnsMonitorOff(t *testing.T) {
	t.Parallel()
	const script = "for i=1,30000 do redis.call('exists','k') end return 1"
	for name, c := range map[string]struct {
		args   []any
		before bool
	}{
		"a value":                    {[]any{"SET", "k", strings.Repeat("v", 1<<20)}, false},
		"a script":                   {[]any{"EVAL", script, 0}, false},
		"a value before drover came": {[]any{"SET", "k", strings.Repeat("v", 2<<20)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Standalone(t)
			if c.before {
				server.Do(c.args...)
				testenv.Eventually(t, patience, "INFO to tell", func() bool {
					return len(server.Client.InfoMap(t.Context(), "clients").Item("Clients", "client_recent_max_input_buffer")) > 6
				})
			}
			w := watch(t, Options{Addr: server.Addr(), Budget: 1})
			if w.up().state.Commands == c.before {
				t.Errorf("MONITOR began as %t", c.before)
			}
			client := testenv.Client(t, server.Addr())
			must(t, client.Do(t.Context(), c.args...))
			w.awaitMonitor(false, "1 MB or more")
		})
	}
}

func TestLeasesFollowEachOtherWithNoGap(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, smallCache()...)
	server.Do("CONFIG", "SET", "maxmemory", "30mb")
	w := watch(t, Options{Addr: server.Addr()})
	w.up()
	sent := 0
	for began := callCount(t, server.Client, "xread"); callCount(t, server.Client, "xread") < began+6; sent++ {
		server.Do("EXISTS", "k")
		server.Do("SET", "j", "v", "EX", 100)
	}
	s := w.after(0)
	if s.count(collector.OpRead) != sent || s.count(collector.OpSet) != sent || s.count(collector.OpExpire) != sent || len(s.events) != 3*sent {
		t.Errorf("%d events for %d misses and as many writes with a TTL; %d dropped", len(s.events), sent, s.dropped)
	}
	if state := s.state; !state.Misses || !state.Writes || !state.Evictions || !state.CountsFlushes || state.Commands {
		t.Errorf("state %+v", state)
	}
}

func TestWithoutALeaseASmallCacheIsNotSubscribedTo(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, smallCache(watcherACL(leastACL)...)...)
	w := watch(t, Options{Addr: asWatcher(server.Addr())})
	state := w.after(0).state
	if list := server.Do("CLIENT", "LIST", "TYPE", "pubsub"); state.Misses || list != "" || !strings.HasSuffix(state.Remedy, leaseACL) {
		t.Errorf("state %+v, subscribers:\n%s", state, list)
	}
	grantLease(server)
	w.await("the grant to tell", func(s seen) bool { return s.state.Misses })
}

func grantLease(node *testenv.Node) {
	node.Do("ACL", "SETUSER", "watcher", "+punsubscribe", "+readonly", "(+xread ~drover:lease:*)")
}

func TestLeasesInACluster(t *testing.T) {
	t.Parallel()
	args := smallCache(watcherACL(leastACL + " +cluster|nodes +config|get")...)
	nodes, replica := testenv.Cluster(t, 2, args...), testenv.ClusterNode(t, args...)
	replica.Meet(nodes...)
	replica.Follow(nodes[0])
	var watchers []*watcher
	for _, node := range append(nodes, replica) {
		grantLease(node)
		watchers = append(watchers, watch(t, Options{Addr: asWatcher(node.Addr())}))
	}
	wantLeases := func() {
		t.Helper()
		for i, node := range append(nodes, replica) {
			began := callCount(t, node.Client, "punsubscribe")
			testenv.Eventually(t, patience, "leases", func() bool { return callCount(t, node.Client, "punsubscribe") > began+4 })
			if s := watchers[i].after(0); !s.state.Misses || s.state.Reconnects > 0 || len(s.events) > 0 {
				t.Errorf("node %d: state %+v, events %+v, log:\n%s", i, s.state, s.events, s.log)
			}
		}
	}
	wantLeases()
	for _, node := range append(nodes, replica) {
		if errors := node.Do("INFO", "errorstats"); strings.Contains(errors, "MOVED") {
			t.Errorf("a lease went to the wrong node:\n%s", errors)
		}
	}
	// Whichever node has the first key's slot loses it.
	slot := collector.Slot("drover:lease:0")
	for _, node := range []*testenv.Node{nodes[1-slot/8192], nodes[slot/8192]} {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", nodes[1-slot/8192].ID())
	}
	wantLeases()
}

// wantWindows checks that several windows open and end, as the right user, and that none is refused.
func wantWindows(t *testing.T, opts Options, plainAddr string) {
	t.Helper()
	keepBusy(t, plainAddr)
	admin := testenv.Client(t, plainAddr)
	opts.Budget = 0.01
	w := watch(t, opts)
	w.await("sampling", func(s seen) bool { return s.state.Sampled })
	began, from := callCount(t, admin, "monitor"), len(w.up().events)
	testenv.Eventually(t, patience, "windows", func() bool { return callCount(t, admin, "monitor") >= began+4 })
	s := w.await("a sampled write", func(s seen) bool { return len(s.events) > from })
	if last := s.events[len(s.events)-1]; last.Flags&collector.Sampled == 0 || s.state.Reconnects > 0 {
		t.Errorf("event %+v, state %+v, log:\n%s", last, s.state, s.log)
	}
	testenv.Eventually(t, patience, "a window to end", func() bool { return !strings.Contains(admin.ClientList(t.Context()).Val(), "flags=O") })
	if errors := admin.Info(t.Context(), "errorstats").Val(); strings.Contains(errors, "NOPERM") || strings.Contains(errors, "NOAUTH") {
		t.Errorf("errors:\n%s", errors)
	}
}

func TestWindowsEnd(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"by RESET": nil, "in RESP2": without("HELLO"), "where RESET is unknown": without("RESET")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, append(watcherACL("+@all ~*"), args...)...)
			wantWindows(t, Options{Addr: asWatcher(server.Addr())}, server.Addr())
		})
	}
}

// Before Redis 8.6 and Valkey 9 a certificate names no user, and only the way that windows end is tested.
func TestWindowsEndForACertificateUser(t *testing.T) {
	t.Parallel()
	server, addr, login := tlsServer(t, "--user", "drover.test", "on", "+@all", "~*", "&*", "--user", "admin", "on", ">"+password, "+@all", "~*")
	plainAddr := "redis://admin:" + password + "@" + server.Addr()
	admin := testenv.Client(t, plainAddr)
	if admin.ConfigSet(t.Context(), "tls-auth-clients-user", "CN").Err() == nil {
		must(t, admin.Do(t.Context(), "ACL", "SETUSER", "default", "off"))
	}
	wantWindows(t, Options{Addr: addr, Login: login.Login}, plainAddr)
	if resets := callCount(t, admin, "reset"); resets > 2 {
		t.Errorf("RESET was sent %d times", resets)
	}
}

func TestMissesAreTakenBackAndNeverSentToKeyspaceChannels(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, "--"+notifySetting, "l")
	flags := func() string { return server.Client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting] }
	awaitFlags := func(want string) {
		t.Helper()
		testenv.Eventually(t, patience, "the flags "+want, func() bool { return flags() == want })
	}
	start := func(recheck time.Duration) (stop func()) {
		source := newSource(t, Options{Addr: server.Addr(), EnableNotifications: true})
		source.timing.recheck = recheck
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- source.Run(ctx, func(b *collector.Batch) *collector.Batch { return b }) }()
		return func() { cancel(); <-done }
	}
	stop := start(time.Hour)
	awaitFlags("lxeEm")
	start(time.Hour)()
	if flags() != "lxeEm" {
		t.Errorf("a drover that added nothing left %q", flags())
	}
	if stop(); flags() != "lxeE" {
		t.Errorf("after the exit the flags are %q", flags())
	}

	stop = start(time.Hour)
	awaitFlags("lxeEm")
	w := watch(t, Options{Addr: server.Addr(), EnableNotifications: true})
	w.up()
	stop()
	awaitFlags("lxeEm")

	server.Do("CONFIG", "SET", "maxmemory", "16mb")
	awaitFlags("g$lhxeEm")
	w.after(100 * time.Millisecond)
	server.Do("CONFIG", "SET", notifySetting, "KEAm")
	awaitFlags("AKE")
	w.await("the blind spot", func(s seen) bool { return !s.state.Misses && strings.Contains(s.state.Remedy, "K is set") })
	server.Do("CONFIG", "SET", notifySetting, "")
	if w.after(100 * time.Millisecond); flags() != "" {
		t.Errorf("flags that were turned off came back as %q", flags())
	}
}

func TestFlagsThatRedisHidesAreKept(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, "--"+notifySetting, "AnE")
	application := server.Client.Subscribe(t.Context(), "__keyevent@0__:new")
	defer application.Close()
	wantNew := func(key string) {
		t.Helper()
		server.Do("SET", key, "v")
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := application.ReceiveMessage(ctx); err != nil {
			t.Fatalf("no event %s: %v", key, err)
		}
	}
	if _, err := application.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	source := newSource(t, Options{Addr: server.Addr(), EnableNotifications: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- source.Run(ctx, func(b *collector.Batch) *collector.Batch { return b }) }()
	testenv.Eventually(t, patience, "misses", func() bool { return callCount(t, server.Client, "config|set") == 1 })
	wantNew("while drover runs")
	cancel()
	<-done
	wantNew("after its exit")
}

func TestWritesStayOffKeyspaceChannelsToo(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, smallCache("--"+notifySetting, "Kx")...)
	w := watch(t, Options{Addr: server.Addr(), EnableNotifications: true})
	remedy := w.up().state.Remedy
	if flags := server.Client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting]; flags != "xeKE" {
		t.Errorf("the flags are %q", flags)
	}
	server.Do("CONFIG", "SET", notifySetting, remedy[strings.LastIndex(remedy, " ")+1:])
	w.await("the remedy to work", func(s seen) bool { return s.state.Misses && s.state.Writes })
}

// Redis drops the connection before it has sent a line of the script.
func TestAScriptBeyondThePubSubLimitTurnsMonitorOff(t *testing.T) {
	t.Parallel()
	server := testenv.Standalone(t, "--client-output-buffer-limit", "pubsub 256kb 0 0")
	w := watch(t, Options{Addr: server.Addr(), Budget: 1}, func(t *timing) { t.recheck = time.Hour })
	w.awaitMonitor(true, "")
	w.after(0)
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	if s := w.await("a new connection", func(s seen) bool { return s.state.Up && s.state.Reconnects > 0 }); !s.state.Commands {
		t.Fatalf("a killed connection has turned MONITOR off: %+v", s.state)
	}
	server.Do("EVAL", "for i=1,100000 do redis.call('exists','k') end return 1", 0)
	w.awaitMonitor(false, "a script of")
}
