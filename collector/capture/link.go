package capture

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// linkType says which header comes before a packet's IP header. The numbers are those of
// https://www.tcpdump.org/linktypes.html.
type linkType uint16

const (
	linkNull       linkType = 0
	linkEthernet   linkType = 1
	linkOldRaw     linkType = 12
	linkOpenBSDRaw linkType = 14
	linkRaw        linkType = 101
	linkLoop       linkType = 108
	linkCooked     linkType = 113
	linkIPv4       linkType = 228
	linkIPv6       linkType = 229
	linkCooked2    linkType = 276
)

// link is the layout of a link's header.
type link struct {
	size int
	// etherTypeAt is where the header has an EtherType, or -1.
	etherTypeAt int
}

func (t linkType) layout() (_ link, known bool) {
	switch t {
	case linkEthernet:
		return link{size: 14, etherTypeAt: 12}, true
	case linkCooked:
		return link{size: 16, etherTypeAt: 14}, true
	case linkCooked2:
		return link{size: 20, etherTypeAt: 0}, true
	case linkNull, linkLoop:
		return link{size: 4, etherTypeAt: -1}, true
	case linkRaw, linkOldRaw, linkOpenBSDRaw, linkIPv4, linkIPv6:
		return link{etherTypeAt: -1}, true
	}
	return link{}, false
}

// unknown is the error for a link type that has no layout.
func (t linkType) unknown() error {
	name := map[linkType]string{
		9: "PPP", 50: "PPP", 51: "PPPoE", 104: "Cisco HDLC", 105: "Wi-Fi", 117: "pflog", 127: "Wi-Fi with radiotap",
		147: "private use", 149: "Apple PKTAP", 189: "USB", 192: "PPI", 197: "ERF", 201: "Bluetooth", 220: "USB",
		239: "NFLOG", 242: "InfiniBand", 249: "USB", 253: "netlink", 258: "Apple PKTAP",
	}[t]
	if name != "" {
		name = " (" + name + ")"
	}
	return fmt.Errorf("the capture has link type %d%s, which drover does not read: "+
		"capture on an Ethernet or loopback interface, or on Linux with tcpdump -i any", t, name)
}

// frame decodes a packet that begins with its link's header.
func (d *decoder) frame(l link, data []byte, lost int) packetKind {
	if len(data) < l.size {
		return tooShort(lost)
	}
	d.segment.via = 0
	for header := data[:l.size]; len(header) >= 4; header = header[4:] {
		d.segment.via = bits.RotateLeft64(d.segment.via, 13) + uint64(binary.LittleEndian.Uint32(header))
	}
	switch {
	case l.etherTypeAt >= 0:
		return d.ether(be16(data[l.etherTypeAt:]), data[l.size:], lost)
	case l.size > 0 && !isIPFamily(binary.BigEndian.Uint32(data)):
		return packetForeign
	}
	return d.ip(data[l.size:], lost)
}

// isIPFamily reports whether a BSD loopback header, in either byte order, is some system's AF_INET or AF_INET6.
func isIPFamily(family uint32) bool {
	switch min(family, bits.ReverseBytes32(family)) {
	case 2, 10, 23, 24, 28, 30:
		return true
	}
	return false
}
