package trace

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	missShare = 0.05
	valueSize = 130
	latency   = 20 * time.Microsecond
)

// Packets describes a capture of the standard file's kind of traffic on port 6379, without
// pipelining: after the handshakes, each command is one packet and its reply another.
type Packets struct {
	Commands, Connections int
	// SnapLength, if set, cuts each packet short.
	SnapLength int
}

// Write writes the capture as a pcap file of Ethernet frames. The same Packets always gives the same bytes.
func (p Packets) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if p.SnapLength == 0 {
		p.SnapLength = 1 << 18
	}
	n := &network{file: pcapgo.NewWriter(out), snapLength: p.SnapLength, now: time.Date(2026, time.May, 7, 12, 0, 0, 0, time.UTC)}
	n.err = n.file.WriteFileHeader(uint32(p.SnapLength), layers.LinkTypeEthernet)
	rng, keys := rand.New(rand.NewPCG(1, 0)), Standard().Keys
	ranks := rand.NewZipf(rng, zipfExponent, 1, keys-1)

	conns := make([][2]side, p.Connections)
	for i := range conns {
		client, server := &conns[i][0], &conns[i][1]
		*client = side{addr: [4]byte{10, 0, 4, byte(11 + i%hosts)}, port: uint16(32768 + i/hosts), seq: rng.Uint32()}
		*server = side{addr: [4]byte{10, 0, 4, 2}, port: 6379, seq: rng.Uint32()}
		n.send(client, server, syn, nil)
		n.send(server, client, syn|ack, nil)
		n.send(client, server, ack, nil)
	}
	value, room := strings.Repeat("v", valueSize), make([]byte, 0, 64)
	var request, reply []byte
	for range p.Commands {
		n.now = n.now.Add(time.Duration(rng.ExpFloat64() * float64(time.Second/commandsPerSecond-latency)))
		key, _, pattern := keyOf(room, ranks.Uint64(), keys)
		if rng.Float64() < setShare {
			ttl := strconv.Itoa(pattern.ttl + rng.IntN(pattern.ttl/5))
			request, reply = appendBulk(append(request[:0], "*5\r\n"...), "SET", string(key), value, "EX", ttl), append(reply[:0], "+OK\r\n"...)
		} else if request, reply = appendBulk(append(request[:0], "*2\r\n"...), "GET", string(key)), appendBulk(reply[:0], value); rng.Float64() < missShare {
			reply = append(reply[:0], "$-1\r\n"...)
		}
		conn := &conns[rng.IntN(len(conns))]
		n.send(&conn[0], &conn[1], ack, request)
		n.now = n.now.Add(latency)
		n.send(&conn[1], &conn[0], ack, reply)
	}
	if n.err != nil {
		return n.err
	}
	return out.Flush()
}

func appendBulk(text []byte, items ...string) []byte {
	for _, item := range items {
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(item), item)
	}
	return text
}

// TCP's flags.
const syn, ack = 0x02, 0x10

type side struct {
	addr [4]byte
	port uint16
	seq  uint32
}

// network writes packets until the first error.
type network struct {
	file       *pcapgo.Writer
	snapLength int
	now        time.Time
	frame      []byte
	err        error
}

// send leaves the checksums zero, as a host does whose network card fills them in.
func (n *network) send(from, to *side, flags byte, payload []byte) {
	const ethernet, ip, tcp = 14, 20, 20
	var header [ethernet + ip + tcp]byte
	order := binary.BigEndian
	order.PutUint16(header[12:], uint16(layers.EthernetTypeIPv4))

	h := header[ethernet:]
	h[0], h[8], h[9] = 0x45, 64, byte(layers.IPProtocolTCP)
	order.PutUint16(h[2:], uint16(ip+tcp+len(payload)))
	copy(h[12:], from.addr[:])
	copy(h[16:], to.addr[:])

	h = h[ip:]
	order.PutUint16(h, from.port)
	order.PutUint16(h[2:], to.port)
	order.PutUint32(h[4:], from.seq)
	order.PutUint32(h[8:], to.seq)
	h[12], h[13], h[14] = tcp/4<<4, flags, 0xff
	if from.seq += uint32(len(payload)); flags&syn != 0 {
		from.seq++
	}

	n.frame = append(append(n.frame[:0], header[:]...), payload...)
	if kept := n.frame[:min(len(n.frame), n.snapLength)]; n.err == nil {
		n.err = n.file.WritePacket(gopacket.CaptureInfo{Timestamp: n.now, CaptureLength: len(kept), Length: len(n.frame)}, kept)
	}
}
