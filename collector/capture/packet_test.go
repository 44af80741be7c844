package capture

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
)

func words(values ...uint16) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint16(b, v)
	}
	return b
}

func tcpPacket(from, to uint16, seq, ack uint32, flags uint16, payload string) []byte {
	header := words(from, to, uint16(seq>>16), uint16(seq), uint16(ack>>16), uint16(ack), 6<<12|flags, 0, 0, 0, 0x0101, 0x0101)
	return append(header, payload...)
}

// overIPv4 puts tcp in a packet with one option.
func overIPv4(tcp []byte) []byte {
	return append(words(0x4600, uint16(24+len(tcp)), 0, 0, ipTCP, 0, 0x7f00, 1, 0x7f00, 1, 0x0101, 0x0101), tcp...)
}

func overIPv6(next uint16, body []byte) []byte {
	return slices.Concat(words(0x6000, 0, uint16(len(body)), next<<8), make([]byte, 32), body)
}

func overEthernet(ip []byte, types ...uint16) []byte {
	return slices.Concat(make([]byte, 12), words(types...), ip)
}

// overVXLAN returns a UDP datagram with an Ethernet frame in it.
func overVXLAN(port uint16, frame []byte) []byte {
	return append(words(50000, port, uint16(16+len(frame)), 0, 0x0800, 0, 0, 0x0100), frame...)
}

func tunnelled(port uint16, ip []byte, types ...uint16) []byte {
	return patched(overIPv4(overVXLAN(port, overEthernet(ip, types...))), 8, ipUDP)
}

func patched(b []byte, at int, value uint16) []byte {
	return slices.Concat(b[:at], words(value), b[at+2:])
}

func TestPackets(t *testing.T) {
	tcp := tcpPacket(5000, DefaultPort, 7, 9, tcpACK, "hello")
	v4, v6 := overIPv4(tcp), overIPv6(ipTCP, tcp)
	extended := func(kind uint16, header ...uint16) []byte { return overIPv6(kind, append(words(header...), tcp...)) }
	for _, c := range []struct {
		name string
		link linkType
		data []byte
		want packetKind
	}{
		{"padded Ethernet", linkEthernet, append(overEthernet(v4, etherIPv4), 0, 0), packetOnPort},
		{"QinQ", linkEthernet, overEthernet(v6, etherQinQ, 1, etherVLAN, 2, etherIPv6), packetOnPort},
		{"cooked", linkCooked, slices.Concat(make([]byte, 14), words(etherIPv4), v4), packetOnPort},
		{"cooked v2", linkCooked2, slices.Concat(words(etherIPv6), make([]byte, 18), v6), packetOnPort},
		{"null", linkNull, append([]byte{30, 0, 0, 0}, v6...), packetOnPort},
		{"loop", linkLoop, append([]byte{0, 0, 0, 2}, v4...), packetOnPort},
		{"offloaded", linkRaw, patched(v4, 2, 0), packetOnPort},
		{"BIG TCP", linkRaw, patched(extended(ipHopByHop, ipTCP<<8, 0xc204, 0, 0), 4, 0), packetOnPort},
		{"authenticated", linkRaw, extended(ipAuth, ipTCP<<8|1, 0, 0, 0, 0, 0), packetOnPort},
		{"VXLAN", linkRaw, tunnelled(vxlanPort, v6, etherIPv6), packetOnPort},
		{"VXLAN over IPv6", linkRaw, overIPv6(ipUDP, overVXLAN(linuxVXLANPort, overEthernet(v4, etherVLAN, 1, etherIPv4))), packetOnPort},
		{"mirrored overlay", linkRaw, tunnelled(vxlanPort, tunnelled(linuxVXLANPort, v4, etherIPv4), etherIPv4), packetOnPort},
		{"another tunnel", linkRaw, tunnelled(6081, v4, etherIPv4), packetForeign},
		{"first fragment", linkRaw, patched(v4, 6, 0x2000), packetMalformed},
		{"first IPv6 fragment", linkRaw, extended(ipFragment, ipTCP<<8, 1, 0, 0), packetMalformed},
		{"later fragment", linkRaw, patched(v4, 6, 9), packetForeign},
		{"longer than its frame", linkRaw, patched(v4, 2, 900), packetMalformed},
		{"UDP", linkRaw, patched(v4, 8, ipUDP), packetForeign},
		{"ARP", linkEthernet, overEthernet(v4, 0x0806), packetForeign},
		{"another port", linkRaw, patched(v4, 26, 80), packetOtherPort},
	} {
		d := newDecoder([]uint16{DefaultPort})
		l, _ := c.link.layout()
		s := &d.segment
		if got := d.frame(l, c.data, 0); got != c.want {
			t.Errorf("%s: kind %d, want %d", c.name, got, c.want)
		}
		if c.want != packetOnPort {
			continue
		}
		if string(s.payload) != "hello" || s.seq != 7 || s.ack != 9 || s.direction != toServer {
			t.Errorf("%s: %+v", c.name, *s)
		}
		for snap := range len(c.data) {
			got := d.frame(l, c.data[:snap:snap], len(c.data)-snap)
			if got == packetForeign && snap < bytes.LastIndex(c.data, words(50000))+4 {
				continue // UDP, for all that can be seen
			}
			if got != packetHeadless && (got != packetOnPort || len(s.payload)+s.cut != len("hello")) {
				t.Errorf("%s at snap length %d: kind %d, %+v", c.name, snap, got, *s)
			}
		}
	}
}

func TestTheServerBetweenTwoListedPorts(t *testing.T) {
	d := newDecoder([]uint16{7000, 7001})
	for i, c := range []struct{ from, to, flags, server uint16 }{
		{7000, 7001, tcpACK, 7000}, {7001, 7000, tcpACK, 7000},
		{7000, 7001, tcpSYN, 7001}, {7001, 7000, tcpACK, 7001}, {7000, 7001, tcpACK, 7001},
		{7000, 7001, tcpSYN | tcpACK, 7000}, {7001, 7000, tcpACK, 7000},
	} {
		d.ip(overIPv4(tcpPacket(c.from, c.to, 0, 0, c.flags, "")), 0)
		if s := d.segment; s.server.port != c.server || (s.direction == toServer) != (c.to == c.server) {
			t.Errorf("packet %d: %+v", i, s)
		}
	}
}

func TestPortFilter(t *testing.T) {
	to, from, other := tcpPacket(1, 7001, 0, 0, 0, ""), tcpPacket(7000, 1, 0, 0, 0, ""), tcpPacket(1, 2, 0, 0, 0, "")
	for i, c := range []struct {
		ip   []byte
		pass bool
	}{
		{overIPv4(to), true}, {overIPv4(from), true}, {overIPv4(other), false},
		{patched(overIPv4(to), 8, ipUDP), false}, {patched(overIPv4(to), 6, 9), false},
		{overIPv6(ipTCP, to), true}, {overIPv6(ipTCP, from), true}, {overIPv6(ipTCP, other), false}, {overIPv6(ipUDP, to), false},
		{tunnelled(vxlanPort, overIPv4(to), etherIPv4), true}, {tunnelled(vxlanPort, overIPv4(other), etherIPv4), false},
		{tunnelled(53, overIPv4(to), etherIPv4), false}, {tunnelled(vxlanPort, overIPv6(ipUDP, to), etherIPv6), false},
		{overIPv6(ipUDP, overVXLAN(linuxVXLANPort, overEthernet(overIPv6(ipTCP, from), etherVLAN, 1, etherIPv6))), true},
		{tunnelled(vxlanPort, tunnelled(linuxVXLANPort, overIPv4(to), etherIPv4), etherIPv4), true},
		{overIPv6(ipRouting, words(ipTCP<<8, 0, 0, 0)), true}, {overIPv6(ipHopByHop, words(ipICMPv6<<8, 0, 0, 0)), false},
	} {
		for _, tag := range []int{0, vlanTagSize} {
			vm, err := bpf.NewVM(append([]bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX, Val: uint32(tag)}}, portFilter([]uint16{7000, 7001})...))
			if err != nil {
				t.Fatal(err)
			}
			if n, err := vm.Run(append(make([]byte, tag), c.ip...)); err != nil || (n > 0) != c.pass {
				t.Errorf("packet %d after %d bytes: %d, %v", i, tag, n, err)
			}
		}
	}
}
