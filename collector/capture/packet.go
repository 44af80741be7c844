package capture

import (
	"bytes"
	"encoding/binary"
)

// Headers are read in place. gopacket/layers would decode every option of every packet, and build
// its tables at each start of the program, capture or not.

const (
	etherIPv4 = 0x0800
	etherIPv6 = 0x86dd
	etherVLAN = 0x8100
	etherQinQ = 0x88a8
	// etherOldQinQ is what switches used before 802.1ad.
	etherOldQinQ = 0x9100

	ipHopByHop    = 0
	ipTCP         = 6
	ipUDP         = 17
	ipRouting     = 43
	ipFragment    = 44
	ipAuth        = 51
	ipICMPv6      = 58
	ipDestination = 60

	vlanTagSize    = 4
	ipv4HeaderSize = 20
	ipv6HeaderSize = 40
	tcpHeaderSize  = 20
	// tcpEssentials is the part of a TCP header that ends with the flags.
	tcpEssentials = 14

	// tcpTimestamps is where systems put the values of that option, after two bytes of padding.
	tcpTimestamps = 24

	// VXLAN has a standard port, and an older one that Linux, Flannel and Cilium use.
	vxlanPort, linuxVXLANPort = 4789, 8472
	// vxlanOverhead is the size of the UDP, VXLAN and Ethernet headers before the inner packet.
	vxlanOverhead = 8 + 8 + 14

	tcpFIN = 0x01
	tcpSYN = 0x02
	tcpRST = 0x04
	tcpACK = 0x10

	// maxHighServers bounds the connections that are remembered as exceptions by fromServer.
	maxHighServers = 4096
)

// packetKind is what a decoder made of a packet.
type packetKind uint8

const (
	packetForeign   packetKind = iota // not TCP, or a fragment without the TCP header
	packetOtherPort                   // TCP on none of the ports
	packetOnPort                      // a segment
	packetMalformed                   // also the first fragment of a segment on the port
	packetHeadless                    // the snap length ends within the headers
)

// decoder turns packets into segments. Checksums are not checked: network cards fill them in after
// the point of capture.
type decoder struct {
	// segment is the last packet that was TCP. For packetOtherPort, its client is the sender.
	segment segment
	ports   [1 << 16 / 64]uint64
	// highServers holds the connections whose handshake went to the higher of two listed ports.
	highServers map[flowKey]struct{}
}

func newDecoder(ports []uint16) *decoder {
	d := &decoder{highServers: map[flowKey]struct{}{}}
	for _, port := range ports {
		d.ports[port/64] |= 1 << (port % 64)
	}
	return d
}

func (d *decoder) listed(port uint16) bool { return d.ports[port/64]&(1<<(port%64)) != 0 }

func be16(b []byte) uint16 { return binary.BigEndian.Uint16(b) }

// tooShort is the kind of a packet that ends within a header. Here and below, lost counts the bytes
// that the snap length left out.
func tooShort(lost int) packetKind {
	if lost > 0 {
		return packetHeadless
	}
	return packetMalformed
}

// ether decodes what follows an EtherType.
func (d *decoder) ether(etherType uint16, data []byte, lost int) packetKind {
	for etherType == etherVLAN || etherType == etherQinQ || etherType == etherOldQinQ {
		if len(data) < vlanTagSize {
			return tooShort(lost)
		}
		etherType, data = be16(data[2:]), data[vlanTagSize:]
	}
	if etherType != etherIPv4 && etherType != etherIPv6 {
		return packetForeign
	}
	return d.ip(data, lost)
}

func (d *decoder) ip(data []byte, lost int) packetKind {
	switch {
	case len(data) < ipv4HeaderSize:
		return tooShort(lost)
	case data[0]>>4 == 4:
		return d.ipv4(data, lost)
	case data[0]>>4 == 6:
		return d.ipv6(data, lost)
	}
	return packetMalformed
}

func (d *decoder) ipv4(data []byte, lost int) packetKind {
	const moreFragments, fragmentOffset = 0x2000, 0x1fff
	fragment := be16(data[6:])
	if data[9] != ipTCP && data[9] != ipUDP || fragment&fragmentOffset != 0 {
		return packetForeign
	}
	header, size := int(data[0]&0xf)*4, int(be16(data[2:]))
	if header < ipv4HeaderSize {
		return packetMalformed
	}
	if data[9] == ipUDP {
		return d.udp(data, lost, header)
	}
	if size == 0 { // left to the network card, or over 64 KB
		size = len(data) + lost
	}
	s := &d.segment
	s.stamp, s.via = uint64(be16(data[4:])), s.via+uint64(data[8])<<56
	s.client.setIPv4(data[12:])
	s.server.setIPv4(data[16:])
	return d.tcp(data, lost, header, size, fragment&moreFragments != 0)
}

func (d *decoder) ipv6(data []byte, lost int) packetKind {
	const moreFragments, fragmentOffset, smallestExtension = 0x0001, 0xfff8, 8
	if len(data) < ipv6HeaderSize {
		return tooShort(lost)
	}
	size := ipv6HeaderSize + int(be16(data[4:]))
	if size == ipv6HeaderSize { // left to the network card, or over 64 KB
		size = len(data) + lost
	}
	header, fragmented := ipv6HeaderSize, false
	for next := data[6]; next != ipTCP; {
		if next == ipUDP {
			return d.udp(data, lost, header)
		}
		if next != ipHopByHop && next != ipRouting && next != ipDestination && next != ipFragment && next != ipAuth {
			return packetForeign
		}
		if len(data) < header+smallestExtension {
			return tooShort(lost)
		}
		extension := data[header:]
		switch next {
		case ipFragment:
			if be16(extension[2:])&fragmentOffset != 0 {
				return packetForeign
			}
			fragmented = be16(extension[2:])&moreFragments != 0
			header += smallestExtension
		case ipAuth:
			header += (int(extension[1]) + 2) * 4
		default:
			header += (int(extension[1]) + 1) * 8
		}
		next = extension[0]
	}
	d.segment.stamp, d.segment.via = 0, d.segment.via+uint64(data[7])<<56
	d.segment.client.addr, d.segment.server.addr = [16]byte(data[8:]), [16]byte(data[24:])
	return d.tcp(data, lost, header, size, fragmented)
}

// udp decodes the frame in a VXLAN packet whose UDP header is at start.
func (d *decoder) udp(data []byte, lost, start int) packetKind {
	const flagsAt, hasNetworkID = 8, 0x08
	data = data[min(start, len(data)):]
	switch {
	case len(data) < 4 || be16(data[2:]) != vxlanPort && be16(data[2:]) != linuxVXLANPort:
		return packetForeign
	case len(data) < vxlanOverhead:
		return tooShort(lost)
	case data[flagsAt]&hasNetworkID == 0:
		return packetForeign
	}
	d.segment.via = mix(d.segment.via, binary.LittleEndian.Uint64(data[vxlanOverhead-10:])) // the inner sender
	return d.ether(be16(data[vxlanOverhead-2:]), data[vxlanOverhead:], lost)
}

// tcp decodes the TCP header at start, in an IP packet that claims size bytes. Whatever follows
// those is the link's padding.
func (d *decoder) tcp(data []byte, lost, start, size int, fragmented bool) packetKind {
	if len(data) < start+4 {
		return tooShort(lost)
	}
	s, header := &d.segment, data[start:]
	s.client.port, s.server.port = be16(header), be16(header[2:])
	from, to := d.listed(s.client.port), d.listed(s.server.port)
	if len(header) < tcpEssentials {
		if !from && !to {
			return packetForeign
		}
		return tooShort(lost)
	}
	body := start + int(header[12]>>4)*4
	if fragmented || body < start+tcpHeaderSize || body > size || size > len(data)+lost {
		if !from && !to {
			return packetForeign
		}
		return packetMalformed
	}
	flags := header[13]
	s.seq, s.ack = binary.BigEndian.Uint32(header[4:]), binary.BigEndian.Uint32(header[8:])
	s.syn, s.fin, s.rst, s.hasAck = flags&tcpSYN != 0, flags&tcpFIN != 0, flags&tcpRST != 0, flags&tcpACK != 0
	if min(body-start, len(header)) >= tcpTimestamps+8 {
		s.stamp += binary.LittleEndian.Uint64(header[tcpTimestamps:])
	}
	s.payload = data[min(body, len(data)):min(size, len(data))]
	s.cut = size - body - len(s.payload)
	s.direction = toServer
	if !from && !to {
		return packetOtherPort
	}
	if from && (!to || d.fromServer()) {
		s.client.addr, s.server.addr = s.server.addr, s.client.addr
		s.client.port, s.server.port, s.direction = s.server.port, s.client.port, toClient
	}
	return packetOnPort
}

// fromServer tells whether the server sent a segment between two listed ports, whose client is so far
// its sender. The handshake decides. Without one the lower port is the server's, since systems give
// clients high ones.
func (d *decoder) fromServer() bool {
	s := &d.segment
	fromLow := s.client.port < s.server.port ||
		s.client.port == s.server.port && bytes.Compare(s.client.addr[:], s.server.addr[:]) < 0
	lowToHigh := s.flowKey
	if !fromLow {
		lowToHigh = flowKey{client: s.server, server: s.client}
	}
	if !s.syn {
		_, high := d.highServers[lowToHigh]
		return fromLow != high
	}
	delete(d.highServers, lowToHigh)
	if fromLow != s.hasAck {
		for other := range d.highServers {
			if len(d.highServers) < maxHighServers {
				break
			}
			delete(d.highServers, other)
		}
		d.highServers[lowToHigh] = struct{}{}
	}
	return s.hasAck
}
