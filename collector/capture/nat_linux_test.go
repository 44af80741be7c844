package capture

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/testenv"
)

// host is a network namespace, and the thread that lives in it.
type host struct {
	thread int
	jobs   chan func()
}

func newHost(t *testing.T) *host {
	t.Helper()
	h, made := &host{jobs: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the test
		h.thread = unix.Gettid()
		made <- unix.Unshare(unix.CLONE_NEWNET)
		for job := range h.jobs {
			job()
		}
	}()
	t.Cleanup(func() { close(h.jobs) })
	must(t, <-made)
	return h
}

func (h *host) do(job func() error) error {
	done := make(chan error)
	h.jobs <- func() { done <- job() }
	return <-done
}

func shell(script string) func() error {
	return func() error {
		if out, err := exec.CommandContext(context.Background(), "sh", "-ec", script).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

// The gateway does what a Kubernetes node does for a NodePort: it changes both addresses and both
// ports, and sends the packet over a bridge and through an overlay.
func TestLiveBehindNATAndVXLAN(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	testenv.Tool(t, "ip")
	testenv.Tool(t, "nft")
	const published = 16379
	port := netip.MustParseAddrPort(testenv.Redis(t, "--bind", "0.0.0.0", "::", "--protected-mode", "no").Addr()).Port()
	app, gateway := newHost(t), newHost(t)
	const noWait = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad\n"
	must(t, app.do(shell(noWait)))
	must(t, gateway.do(shell(noWait)))
	must(t, shell(noWait+fmt.Sprintf(`
		ip link add under up type veth peer under netns %d
		ip address add 10.3.0.2/24 dev under
		ip link add over up mtu 1450 type vxlan id 1 remote 10.3.0.1 dstport 8472
		ip address add 10.2.0.2/24 dev over
		ip address add fd02::2/64 dev over`, gateway.thread))())
	must(t, gateway.do(shell(fmt.Sprintf(`
		echo 1 >/proc/sys/net/ipv4/ip_forward
		echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
		ip link add front up type veth peer front netns %d
		ip address add 10.1.0.1/24 dev front
		ip address add fd01::1/64 dev front
		ip link set under up
		ip address add 10.3.0.1/24 dev under
		ip link add pods up type bridge mcast_snooping 0
		ip link add over up mtu 1450 master pods type vxlan id 1 remote 10.3.0.2 dstport 8472
		ip address add 10.2.0.1/24 dev pods
		ip address add fd02::1/64 dev pods
		nft 'table inet nat {
			chain in {
				type nat hook prerouting priority -100
				tcp dport %[2]d dnat ip to 10.2.0.2:%[3]d
				tcp dport %[2]d dnat ip6 to [fd02::2]:%[3]d
			}
			chain out {
				type nat hook postrouting priority 100
				oifname pods tcp dport %[3]d masquerade fully-random
			}
		}'`, app.thread, published, port))))
	must(t, app.do(shell(`
		ip link set front up
		ip address add 10.1.0.2/24 dev front
		ip address add fd01::2/64 dev front`)))

	connect := func(addr string) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: fmt.Sprint(addr, ":", published), Dialer: func(ctx context.Context, network, addr string) (conn net.Conn, _ error) {
			err := app.do(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, addr)
				return err
			})
			return conn, err
		}})
		t.Cleanup(func() { _ = client.Close() })
		must(t, client.Ping(t.Context()).Err())
		return client
	}
	older := connect("10.1.0.1")
	wantClients := map[string][]string{anyInterface: {"10.1.0.2", "fd01::2"}, "under": {"10.2.0.1", "fd02::1"}}
	awaits := map[string]func(string, func(*heard) bool){}
	for iface := range wantClients {
		var l *Live
		must(t, gateway.do(func() (err error) {
			l, err = NewLive(iface, Options{Ports: []uint16{published, port}})
			return err
		}))
		t.Cleanup(l.Close)
		awaits[iface] = runLive(t, l)
	}
	var want []string
	for _, client := range []*redis.Client{older, connect("10.1.0.1"), connect("[fd01::1]")} {
		must(t, client.Set(t.Context(), "a", strings.Repeat("v", 100_000), 0).Err())
		must(t, client.MGet(t.Context(), "a", "b").Err())
		want = append(want, "set a", "read a hit 100000B", "read b miss")
		for iface, await := range awaits {
			await("the commands on "+iface, func(h *heard) bool { return len(h.events) >= len(want) })
		}
	}
	must(t, older.Del(t.Context(), "last").Err())
	want = append(want, "delete last miss")
	for iface, await := range awaits {
		await("the last command on "+iface, func(h *heard) bool {
			if !slices.Contains(h.events, "delete last miss") {
				return false
			}
			if !slices.Equal(h.events, want) || !slices.Equal(h.hosts(), wantClients[iface]) || h.state.Gaps+h.unparsed > 0 {
				t.Errorf("on %s: %v from %v, with %d gaps and %d unparsed", iface, h, h.hosts(), h.state.Gaps, h.unparsed)
			}
			return true
		})
	}
}
