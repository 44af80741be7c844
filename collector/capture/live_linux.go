package capture

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/gopacket/gopacket/afpacket"
	"github.com/gopacket/gopacket/endian"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/collector"
)

const (
	// anyInterface stands for all interfaces, as it does for tcpdump.
	anyInterface = "any"

	// The ring has 24 MiB. The kernel hands a block over when it is full, or after blockTimeout.
	blockSize    = 256 << 10
	ringBlocks   = 96
	blockTimeout = 10 * time.Millisecond
	// heldBack is how old a packet in the kernel's open block can be, with a coarse timer.
	heldBack = 4 * blockTimeout
	// idleWait is the longest sleep, and longestRun the most packets, between two reports of progress.
	idleWait   = 90 * time.Millisecond
	longestRun = 4096
)

// Live reads a network interface through an AF_PACKET ring. It leaves the interface as it is.
type Live struct {
	iface   string
	opts    Options
	decoder *decoder

	closed    chan struct{}
	closeOnce sync.Once
	// mu keeps Close from unmapping the ring while Run reads it.
	mu    sync.Mutex
	ring  *afpacket.TPacket
	fd    int
	drops uint32
}

// NewLive starts to capture on the named interface, or on all with "any". The caller must Close it.
func NewLive(iface string, opts Options) (*Live, error) {
	opts = opts.withDefaultPort()
	opts.Node = iface + ":" + joinPorts(opts.Ports, ",")
	l := &Live{iface: iface, opts: opts, decoder: newDecoder(opts.Ports), closed: make(chan struct{})}
	device, err := l.device()
	if err != nil {
		return nil, err
	}
	// With protocol 0 the socket receives nothing until bind, by when it has its filter.
	l.ring, err = afpacket.NewTPacket(afpacket.OptProtocol(0), afpacket.SocketDgram, afpacket.TPacketVersion3,
		afpacket.OptFrameSize(blockSize), afpacket.OptBlockSize(blockSize), afpacket.OptNumBlocks(ringBlocks),
		afpacket.OptBlockTimeout(blockTimeout), afpacket.OptPollTimeout(0))
	if err != nil {
		return nil, l.explain(err)
	}
	// afpacket has no way to bind late, to set an option or to clear an error, nor does it give out
	// its socket. Every test of Live depends on this field.
	l.fd = int(reflect.ValueOf(l.ring).Elem().FieldByName("fd").Int())
	if err = l.setFilter(); err == nil {
		err = l.bind(device)
	}
	if err != nil {
		l.ring.Close()
		return nil, l.explain(err)
	}
	return l, nil
}

// Name is the interface with the ports, such as "eth0:6379". Batches have it as their node.
func (l *Live) Name() string { return l.opts.Node }

// Close ends Run and frees the ring.
func (l *Live) Close() {
	l.closeOnce.Do(func() {
		close(l.closed)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ring.Close()
	})
}

func (l *Live) explain(err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("capturing on %s needs the capability CAP_NET_RAW (%w): grant it with "+
			"sudo setcap cap_net_raw+ep \"$(command -v drover)\", under systemd with AmbientCapabilities=CAP_NET_RAW, "+
			"or in Kubernetes with NET_RAW in securityContext.capabilities.add", l.iface, err)
	case errors.Is(err, unix.EAFNOSUPPORT):
		return fmt.Errorf("this system offers no AF_PACKET (%w): under systemd add it to RestrictAddressFamilies, or %s",
			err, useTcpdump(l.iface, l.opts.Ports[0]))
	}
	return fmt.Errorf("cannot capture on %s (%w); %s", l.iface, err, useTcpdump(l.iface, l.opts.Ports[0]))
}

// device looks the interface up by its name, since one that is made anew has another index.
func (l *Live) device() (net.Interface, error) {
	if l.iface == anyInterface {
		return net.Interface{Flags: net.FlagUp}, nil
	}
	devices, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, fmt.Errorf("cannot list the network interfaces (%w): under systemd add AF_NETLINK "+
			"to RestrictAddressFamilies, or capture on %q", err, anyInterface)
	}
	var names []string
	for _, device := range devices {
		if device.Name == l.iface {
			return device, nil
		}
		names = append(names, device.Name)
	}
	return net.Interface{}, fmt.Errorf("there is no network interface %q: give --capture.interface one of %s",
		l.iface, strings.Join(append(names, anyInterface), ", "))
}

func (l *Live) setFilter() error {
	program, err := bpf.Assemble(kernelFilter(l.opts.Ports))
	if err == nil {
		err = l.ring.SetBPF(program)
	}
	if err != nil {
		return fmt.Errorf("setting a filter for %d ports: %w", len(l.opts.Ports), err)
	}
	return nil
}

func (l *Live) bind(device net.Interface) error {
	if device.Flags&net.FlagLoopback != 0 {
		// This spares the sender a copy that the filter would drop. Linux before 4.20 refuses it.
		_ = unix.SetsockoptInt(l.fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
	}
	return unix.Bind(l.fd, &unix.SockaddrLinklayer{Protocol: endian.Htons(unix.ETH_P_ALL), Ifindex: device.Index})
}

// Run delivers events until ctx ends or l is closed. It outlasts an interface that goes down.
func (l *Live) Run(ctx context.Context, sink collector.Sink) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := newTracker(l.opts, true, sink)
	defer t.flush()
	for l.wanted(ctx) {
		until, err := l.drain(t)
		switch {
		case err == nil:
			t.advance(until)
		case errors.Is(err, afpacket.ErrTimeout):
			t.advance(until)
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, int(idleWait.Milliseconds()))
		case errors.Is(err, afpacket.ErrPoll):
			err = l.awaitDevice(ctx, t)
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("capturing on %s: %w", l.iface, err)
		}
	}
	return nil
}

func (l *Live) wanted(ctx context.Context) bool {
	select {
	case <-l.closed:
		return false
	default:
		return ctx.Err() == nil
	}
}

// drain gives t a run of packets, and returns a time before which there are no more. The error is
// afpacket.ErrTimeout if the ring is now empty.
func (l *Live) drain(t *tracker) (until collector.Time, err error) {
	began := collector.TimeOf(time.Now())
	for range longestRun {
		data, info, readErr := l.ring.ZeroCopyReadPacketData()
		if err = readErr; err != nil {
			until = max(until, began.Add(-heldBack))
			break
		}
		until = collector.TimeOf(info.Timestamp)
		lost := info.Length - len(data)
		l.decoder.deliver(l.decoder.ip(withoutTag(data, lost), lost), until, t)
	}
	_, stats, statsErr := l.ring.SocketStats()
	if statsErr != nil {
		return until, statsErr
	}
	if drops := uint32(stats.Drops()); drops != l.drops {
		t.dropped(uint64(drops - l.drops))
		l.drops = drops
	}
	return until, err
}

// withoutTag strips the inner VLAN tag that the kernel leaves on a packet that had two. afpacket does
// not tell a packet's EtherType, but an IP header that happens to resemble a tag gives its own length.
func withoutTag(data []byte, lost int) []byte {
	if len(data) < vlanTagSize+ipv4HeaderSize {
		return data
	}
	etherType, version, size := be16(data[2:]), data[vlanTagSize]>>4, len(data)+lost
	tagged := etherType == etherIPv4 && version == 4 || etherType == etherIPv6 && version == 6
	if !tagged || data[0]>>4 == 4 && int(be16(data[2:])) == size || data[0]>>4 == 6 && int(be16(data[4:])) == size-ipv6HeaderSize {
		return data
	}
	return data[vlanTagSize:]
}

// awaitDevice waits for an interface that went down or away to be back.
func (l *Live) awaitDevice(ctx context.Context, t *tracker) error {
	for wait := idleWait; l.wanted(ctx); wait = min(2*wait, time.Second) {
		// Reading the socket's error clears it.
		if _, err := unix.GetsockoptInt(l.fd, unix.SOL_SOCKET, unix.SO_ERROR); err != nil {
			return err
		}
		t.down(fmt.Sprintf("the network interface %s is down or gone: capture goes on when it is up", l.iface))
		select {
		case <-ctx.Done():
		case <-l.closed:
		case <-time.After(wait):
		}
		if device, err := l.device(); err == nil && device.Flags&net.FlagUp != 0 && l.bind(device) == nil {
			break
		}
	}
	return nil
}
