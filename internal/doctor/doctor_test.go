package doctor

import (
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/testenv"
)

const (
	password = "s3cret-word"
	allWell  = "All is well"
)

// outcome is a report and its text, with line breaks and alignment taken out of flat.
type outcome struct {
	*Report
	text, flat string
}

func examine(t *testing.T, opts live.Options, addrs ...string) outcome {
	t.Helper()
	nodes, err := live.Discover(t.Context(), addrs, opts)
	if err != nil {
		t.Fatal(err)
	}
	return written(t, &Report{Sections: Redis(t.Context(), nodes)})
}

func written(t *testing.T, report *Report) outcome {
	t.Helper()
	var out strings.Builder
	if err := report.WriteText(&out); err != nil || strings.Contains(out.String(), password) {
		t.Fatalf("%v\n%s", err, &out)
	}
	t.Log("\n" + out.String())
	return outcome{report, out.String(), strings.Join(strings.Fields(out.String()), " ")}
}

func (o outcome) want(t *testing.T, seesNothing bool, phrases ...string) outcome {
	t.Helper()
	if o.SeesNothing() != seesNothing {
		t.Errorf("SeesNothing is %v", !seesNothing)
	}
	for _, phrase := range phrases {
		if !strings.Contains(o.flat, phrase) {
			t.Errorf("the text lacks %q", phrase)
		}
	}
	return o
}

var (
	commandLine = regexp.MustCompile(`(?m)^ *((?:ACL SETUSER|CONFIG SET) [a-z].*)$`)
	word        = regexp.MustCompile(`"[^"]*"|\S+`)
)

// apply runs each command that has a line to itself in text, as redis-cli would.
func apply(t *testing.T, admin *redis.Client, text string) {
	t.Helper()
	lines := commandLine.FindAllStringSubmatch(text, -1)
	if len(lines) == 0 {
		t.Fatal("no command to apply")
	}
	for _, line := range lines {
		var args []any
		for _, arg := range word.FindAllString(line[1], -1) {
			args = append(args, strings.Trim(arg, `"`))
		}
		if err := admin.Do(t.Context(), args...).Err(); err != nil {
			t.Fatalf("%s: %v", line[1], err)
		}
	}
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func as(user, addr string) string { return "redis://" + user + ":" + password + "@" + addr }

func TestThePrintedLinesCloseTheGaps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rules, server string
		seesNothing   bool
		phrase        string
	}{
		"no rights":         {"-@all", "", true, "FAIL permissions MONITOR is denied"},
		"all channels":      {"-@all +monitor allchannels allkeys", "", true, "PSUBSCRIBE is denied"},
		"other channels":    {"+@all &news ~product:*", "", true, "PTTL is denied"},
		"no flags":          {"+@all &* ~*", "--notify-keyspace-events El", false, "penetration May be missed. Misses are not reported"},
		"a full cache":      {"+@all &* ~*", "--maxmemory 24mb --maxmemory-policy allkeys-lru", false, "evict 9."},
		"no lease, no room": {"+@all &* ~* -xread", "--maxmemory 24mb", true, "(+xread ~drover:lease:*)"},
		"no limit":          {"+@all &* ~*", "--client-output-buffer-limit pubsub 0 0 0", false, "the pubsub limit is 0"},
		"nearly full":       {"+@all &* ~*", "--maxmemory 6mb", false, "refuse every write"},
		"no INFO":           {"+@all &* ~* -info", "", false, "ACL SETUSER watcher +info"},
		"cluster":           {"+@all &* ~* -cluster", "--cluster-enabled yes --cluster-port " + freePort(t), false, "+cluster|nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr := testenv.Redis(t, strings.Fields("--notify-keyspace-events EAm "+c.server)...).Addr()
			admin := testenv.Client(t, addr)
			apply(t, admin, "ACL SETUSER watcher on >"+password+" "+c.rules)
			apply(t, admin, examine(t, live.Options{}, as("watcher", addr)).want(t, c.seesNothing, c.phrase).text)
			examine(t, live.Options{}, as("watcher", addr)).want(t, false, allWell, "penetration Seen.")
		})
	}
}

func TestTheFirstLinesSayWhyMonitorIsOff(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru", "--notify-keyspace-events", "EAm").Addr()
	o := examine(t, live.Options{}, addr).want(t, false, "hot key May be missed", "stampede Seen.", "avalanche Seen.", "on a lease")
	top, _, _ := strings.Cut(o.flat, "ok reach")
	for _, phrase := range []string{"without MONITOR", "can spare only", "client-output-buffer-limit", "--capture.interface", "% of this cache", "--redis.monitor-unguarded"} {
		var found bool
		if _, top, found = strings.Cut(top, phrase); !found {
			t.Fatalf("%q is missing, or out of order", phrase)
		}
	}
}

func TestMissesAloneAreNotSaidToWork(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru", "--notify-keyspace-events", "Emxe").Addr()
	examine(t, live.Options{}, addr).want(t, false, "could miss every stampede", "Emgh$")
	examine(t, live.Options{EnableNotifications: true}, addr).want(t, false, "would work without MONITOR")
}

func TestWithKeyspaceChannelsMissesAreABlindSpot(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--notify-keyspace-events", "KA").Addr()
	examine(t, live.Options{EnableNotifications: true}, addr).want(t, false, "K is set", "penetration May be missed", "notify-keyspace-events AEmn")
	full := testenv.Redis(t, "--maxmemory", "24mb", "--notify-keyspace-events", "Kx").Addr()
	examine(t, live.Options{}, full).want(t, true, "K is set", "notify-keyspace-events xEmegh$")
}

func TestNothingIsChanged(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t).Addr()
	admin, enable := testenv.Client(t, addr), live.Options{EnableNotifications: true}
	apply(t, admin, "ACL SETUSER watcher on >"+password+" +@all &* ~* -config|set")
	examine(t, enable, addr).want(t, false, allWell, `would make it "Emxe"`, "ok guard", "coverage 100%")
	examine(t, enable, as("watcher", addr)).want(t, false, "ACL SETUSER watcher +config|set", "penetration May be missed")
	stats, flags := admin.Info(t.Context(), "commandstats").Val(), admin.ConfigGet(t.Context(), "notify-keyspace-events").Val()
	if strings.Contains(stats, "config|set") || len(flags) != 1 || flags["notify-keyspace-events"] != "" || admin.DBSize(t.Context()).Val() != 0 {
		t.Errorf("flags %q after\n%s", flags, stats)
	}
}

func TestNodesThatCannotBeWatched(t *testing.T) {
	t.Parallel()
	good, dead := testenv.Redis(t, "--notify-keyspace-events", "Emxe"), testenv.Redis(t)
	bare := testenv.Redis(t, "--rename-command", "MONITOR", "", "--rename-command", "CONFIG", "")
	dead.Stop()
	examine(t, live.Options{}, dead.Addr()).want(t, true, "would see nothing", "FAIL reach", "stampede Blind.")
	examine(t, live.Options{}, as("nobody", good.Addr())).want(t, true, "refused the login")
	examine(t, live.Options{}, good.Addr(), dead.Addr()).want(t, false, "only 1 of 2 nodes", "On "+dead.Addr()+": Nothing is seen")
	if o := examine(t, live.Options{}, bare.Addr()).want(t, true, "MONITOR is not on this server", "provider's settings", "Emxegh$"); strings.Contains(o.text, "SETUSER") {
		t.Error("an ACL line is offered for a command that does not exist")
	}
}

func TestAReplicaIsGuardedByItsBufferLimit(t *testing.T) {
	t.Parallel()
	primary := testenv.Redis(t, "--notify-keyspace-events", "Emxe")
	host, port, _ := strings.Cut(primary.Addr(), ":")
	replica := testenv.Redis(t, "--replicaof", host, port, "--notify-keyspace-events", "Emxe")
	examine(t, live.Options{}, replica.Addr()).want(t, false, "with 1 gap", "Give that address too", "replica of "+host, "at most 32 MiB")
	examine(t, live.Options{}, replica.Addr(), primary.Addr()).want(t, false, allWell)
}

func TestALoadBeyondTheBudgetIsSampled(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--notify-keyspace-events", "Emxe").Addr()
	client, value := testenv.Client(t, addr), strings.Repeat("x", 100_000)
	go func() {
		for tick := time.Tick(10 * time.Millisecond); client.Set(t.Context(), "k", value, 0).Err() == nil; {
			<-tick
		}
	}()
	examine(t, live.Options{Budget: 0.005}, addr).want(t, false, "budget of 0.5% buys windows", "estimated from samples")
	examine(t, live.Options{Budget: 1}, addr).want(t, false, "coverage 100%")
}

func TestTheDocumentedACLsLeaveNoGap(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	addr := testenv.Redis(t, "--notify-keyspace-events", "Emxe$gh").Addr()
	apply(t, testenv.Client(t, addr), strings.ReplaceAll(string(manual), ">PASSWORD", ">"+password))
	examine(t, live.Options{}, as("drover", addr)).want(t, false, allWell, "ok permissions", "ok guard")
	examine(t, live.Options{NoMonitor: true}, as("drover-lite", addr)).want(t, false, "ok permissions", "stampede Seen.", "hot key May be missed")
	for _, user := range []string{"drover", "drover-lite"} {
		for _, command := range []string{"GET", "DEL"} {
			if err := testenv.Client(t, as(user, addr)).Do(t.Context(), command, "k").Err(); !redis.HasErrorPrefix(err, "NOPERM") {
				t.Errorf("%s as %s: %v", command, user, err)
			}
		}
	}
}
