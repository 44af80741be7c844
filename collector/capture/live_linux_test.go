package capture

import (
	"bytes"
	"context"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

// inOwnNetwork runs the test again in user and network namespaces of its own, where it has
// CAP_NET_RAW and a loopback interface to itself. It reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const marker = "DROVER_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		setLoopback(t, unix.IFF_UP)
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("in a user and network namespace: %v\n%s", err, out)
	}
	return false
}

func setLoopback(t *testing.T, flags uint16) {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(t, err)
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	must(t, err)
	request.SetUint16(flags)
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

func openLive(t *testing.T, iface, addr string) *Live {
	t.Helper()
	l, err := NewLive(iface, Options{Ports: []uint16{netip.MustParseAddrPort(addr).Port()}})
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

// runLive returns a function that waits for a condition on what l has delivered.
func runLive(t *testing.T, l *Live) func(what string, cond func(*heard) bool) {
	var mu sync.Mutex
	h, done := &heard{}, make(chan error)
	go func() {
		done <- l.Run(t.Context(), func(b *collector.Batch) *collector.Batch {
			mu.Lock()
			defer mu.Unlock()
			return h.sink(b)
		})
	}()
	t.Cleanup(func() { must(t, <-done) })
	return func(what string, cond func(*heard) bool) {
		t.Helper()
		testenv.Eventually(t, 10*time.Second, what, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return cond(h)
		})
	}
}

func TestLiveSeesEachPacketOnceAndOutlastsItsInterface(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	addr, other := testenv.Redis(t).Addr(), testenv.Redis(t).Addr()
	lo, all := openLive(t, "lo", addr), openLive(t, anyInterface, addr)
	ctx, client := context.Background(), testenv.Client(t, addr)
	must(t, client.Ping(ctx).Err())
	must(t, testenv.Client(t, other).Ping(ctx).Err())
	for _, l := range []*Live{lo, all} {
		var requests [][]byte
		testenv.Eventually(t, 10*time.Second, "the reply", func() bool {
			for {
				data, _, err := l.ring.ReadPacketData()
				if err != nil {
					return false
				}
				if l.decoder.ip(data, 0) != packetOnPort {
					t.Fatalf("%s: the filter passed %q", l.Name(), data)
				}
				if bytes.Contains(data, []byte("ping\r\n")) && l.decoder.segment.direction == toServer {
					requests = append(requests, data)
				}
				if bytes.HasSuffix(data, []byte("+PONG\r\n")) {
					return true
				}
			}
		})
		if len(requests) != 1 {
			t.Errorf("%s: the request came %d times", l.Name(), len(requests))
		}
	}

	await := runLive(t, lo)
	await("up", func(h *heard) bool { return h.state.Up })
	client = testenv.Client(t, addr)
	must(t, client.Set(ctx, "a", strings.Repeat("v", 300_000), 0).Err())
	must(t, client.Get(ctx, "a").Err())
	await("a large value", func(h *heard) bool { return h.String() == "set a; read a hit 300000B" })
	setLoopback(t, 0)
	await("down", func(h *heard) bool { return !h.state.Up && h.state.Problem != "" })
	setLoopback(t, unix.IFF_UP)
	await("up again", func(h *heard) bool { return h.state.Up })
	must(t, testenv.Client(t, addr).Del(ctx, "a").Err())
	await("a later command", func(h *heard) bool { return slices.Contains(h.events, "delete a hit") })
}

func TestLiveCountsDrops(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	addr := testenv.Redis(t).Addr()
	l, client := openLive(t, "lo", addr), testenv.Client(t, addr)
	for range ringBlocks + 10 {
		must(t, client.Set(t.Context(), "a", make([]byte, blockSize), 0).Err())
	}
	runLive(t, l)("drops", func(h *heard) bool { return h.state.PacketsDropped > 0 })
}

func TestLiveErrorsNameTheRemedy(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	if _, err := NewLive("eth9", Options{}); err == nil || !strings.Contains(err.Error(), "one of lo") {
		t.Errorf("an unknown interface: %v", err)
	}
	runtime.LockOSThread() // capabilities are a thread's, and this one ends with the test
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	if _, err := NewLive("lo", Options{}); err == nil || !strings.Contains(err.Error(), "setcap cap_net_raw") {
		t.Errorf("without privilege: %v", err)
	}
}

func TestOnlyARealTagIsStripped(t *testing.T) {
	ip := overIPv4(tcpPacket(1, 2, 0, 0, 0, ""))
	lookalike := patched(overIPv4(make([]byte, etherIPv4-24)), 4, 0x4500)
	if !bytes.Equal(withoutTag(append(words(0x4001, etherIPv4), ip...), 0), ip) || !bytes.Equal(withoutTag(lookalike, 0), lookalike) {
		t.Error("a tag and an IP header were confused")
	}
}
