package doctor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/testenv"
)

// quirk returns the command that a server which only resembles Redis runs in place of the named one.
type quirk func(name string, monitoring bool) string

const (
	asIs     = ""
	hangUp   = "hang up"
	goSilent = "go silent"
	ignore   = "ignore"
	refuse   = "NOSUCHCOMMAND"
	sayOK    = "SELECT 0"
)

func only(outcome string, names ...string) quirk {
	return func(name string, _ bool) string {
		if slices.Contains(names, name) {
			return outcome
		}
		return asIs
	}
}

func dragonfly(name string, monitoring bool) string {
	if monitoring && name != "RESET" && name != "QUIT" {
		return refuse
	}
	return asIs
}

// lookalike puts a quirk in front of a real Redis, and returns its address.
func lookalike(t *testing.T, backend string, q quirk) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			go relay(t.Context(), front, backend, q)
		}
	}()
	return listener.Addr().String()
}

func relay(ctx context.Context, front net.Conn, backend string, q quirk) {
	defer front.Close()
	back, err := new(net.Dialer).DialContext(ctx, "tcp", backend)
	if err != nil {
		return
	}
	var answers sync.WaitGroup
	answers.Go(func() {
		_, _ = io.Copy(front, back)
		front.Close()
	})
	defer answers.Wait()
	defer func() { _ = back.(*net.TCPConn).CloseWrite() }()
	for in, monitoring := bufio.NewReader(front), false; ; {
		args := readCommand(in)
		if len(args) == 0 {
			return
		}
		name := strings.ToUpper(args[0])
		switch outcome := q(name, monitoring); outcome {
		case hangUp:
			return
		case goSilent:
			_, _ = io.Copy(io.Discard, in)
		case ignore:
		case asIs:
			monitoring = name == "MONITOR" || monitoring && name != "RESET"
			fmt.Fprintf(back, "\"%s\"\r\n", strings.Join(args, `" "`))
		default:
			fmt.Fprintf(back, "%s\r\n", outcome)
		}
	}
}

func readCommand(in *bufio.Reader) (args []string) {
	var n, size int
	_, _ = fmt.Fscanf(in, "*%d\r\n", &n)
	for range n {
		_, _ = fmt.Fscanf(in, "$%d\r\n", &size)
		arg, _ := in.ReadString('\n')
		args = append(args, strings.TrimSpace(arg))
	}
	return args
}

func TestDoctorAndRunAgreeOnServersThatOnlyResembleRedis(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		quirk            quirk
		unguarded        bool
		phrase           string
		misses, commands bool
	}{
		"Dragonfly":               {dragonfly, false, "refuses a subscription beside it (PSUBSCRIBE:", true, false},
		"Dragonfly, unguarded":    {dragonfly, true, "no notifications beside MONITOR", false, true},
		"silent at MONITOR":       {only(goSilent, "MONITOR"), false, "MONITOR: it never answers", true, false},
		"skips MONITOR":           {only(ignore, "MONITOR"), false, "MONITOR: it never answers", true, false},
		"prints nothing":          {only(sayOK, "MONITOR"), false, "prints no command", true, false},
		"closes at MONITOR":       {only(hangUp, "MONITOR"), false, "MONITOR: it closes the connection", true, false},
		"closes at what is spare": {only(hangUp, "HELLO", "RESET", "CONFIG", "CLIENT"), false, "(it closes the connection)", true, true},
		"closes at all but keys": {
			only(hangUp, "HELLO", "INFO", "CONFIG", "MONITOR", "PSUBSCRIBE"), false, "PSUBSCRIBE is not on this server (it closes", false, false,
		},
		"closes at everything": {func(string, bool) string { return hangUp }, false, "it closed the connection at HELLO", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, "--notify-keyspace-events", "Emxe$gh")
			opts := live.Options{Addr: lookalike(t, server.Addr(), c.quirk), Unguarded: c.unguarded, FailFast: true}
			source, err := live.New(opts)
			if err != nil {
				t.Fatal(err)
			}
			var misses, commands, ended atomic.Bool
			go func() {
				defer ended.Store(true)
				_ = source.Run(t.Context(), func(b *collector.Batch) *collector.Batch {
					for _, e := range b.Events {
						misses.CompareAndSwap(false, e.Outcome == collector.Miss)
						commands.CompareAndSwap(false, e.Flags&collector.Notified == 0)
					}
					return b
				})
			}()
			seesNothing := !c.misses && !c.commands
			examine(t, opts, opts.Addr).want(t, seesNothing, c.phrase)
			client := testenv.Client(t, server.Addr())
			testenv.Eventually(t, 15*time.Second, "run to see what doctor said", func() bool {
				client.Get(t.Context(), "absent")
				return ended.Load() == seesNothing && misses.Load() == c.misses && commands.Load() == c.commands
			})
		})
	}
}
