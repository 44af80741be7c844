// Package capture reads Redis traffic from packets: from a file, or from a network interface.
//
// A packet becomes a segment, a flow puts a connection's segments in order, and its conversation
// pairs requests with replies.
package capture

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/drover/drover/collector"
)

// DefaultPort is the port that is taken for Redis's if none is given.
const DefaultPort = 6379

// ErrNoTraffic is wrapped by the error for a capture in which no command can be read.
var ErrNoTraffic = errors.New("no Redis command was found")

// Options say what to look for.
type Options struct {
	// Node names the capture in batches.
	Node string
	// Ports are those that the servers listen on.
	Ports []uint16
	// NullMarkers are the values that mean "this does not exist", besides the usual ones.
	NullMarkers []string
	// Among is the number of captures that are read side by side, and share the bounds on their buffers.
	Among int
}

// share returns one capture's part of a bound. A 32nd still holds a busy node's traffic.
func (o Options) share(bound int) int { return bound / min(max(o.Among, 1), 32) }

// endpoint is an IPv6 or IPv4-mapped address with a port. Unlike a netip.AddrPort it hashes as plain bytes.
type endpoint struct {
	addr [16]byte
	port uint16
}

func (e *endpoint) setIPv4(addr []byte) {
	const mapped = 0xffff << 32
	binary.BigEndian.PutUint64(e.addr[:], 0)
	binary.BigEndian.PutUint64(e.addr[8:], mapped|uint64(binary.BigEndian.Uint32(addr)))
}

func (e endpoint) addrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(e.addr).Unmap(), e.port)
}

// flowKey names a connection.
type flowKey struct{ client, server endpoint }

// direction indexes what a connection has one of for each side.
type direction uint8

const (
	toServer direction = iota
	toClient
)

// segment is what matters of a TCP packet to or from one of the ports.
type segment struct {
	time collector.Time
	flowKey
	direction             direction
	seq, ack              uint32
	syn, fin, rst, hasAck bool
	// stamp holds the sender's IP identifier and TCP timestamps. via is a hash of where the packet was
	// seen: its link's header and its hop limit.
	stamp, via uint64
	// payload is valid only while the segment is being taken in. cut counts the further bytes that
	// the packet had, and that the snap length left out.
	payload []byte
	cut     int
}
