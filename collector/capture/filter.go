package capture

import (
	"slices"

	"golang.org/x/net/bpf"
)

const (
	// packetOutgoing and hardwareLoopback are Linux's PACKET_OUTGOING and ARPHRD_LOOPBACK.
	packetOutgoing   = 4
	hardwareLoopback = 772

	// maxTunnels is enough for a mirror of an overlay network.
	maxTunnels = 2
)

// kernelFilter returns the program that lets only the ports' packets into the ring. It is for a socket
// that strips the link's header, whatever the interface. The kernel strips a packet's outer VLAN
// tag too, and all tags of one that is being sent.
func kernelFilter(ports []uint16) []bpf.Instruction {
	program := []bpf.Instruction{
		// A loopback packet passes twice: as it leaves, and as it arrives.
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: packetOutgoing, SkipFalse: 3},
		bpf.LoadExtension{Num: bpf.ExtLinkLayerType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: hardwareLoopback, SkipFalse: 1},
		bpf.RetConstant{},

		// X becomes the offset of the IP header.
		bpf.LoadConstant{Dst: bpf.RegX},
		bpf.LoadExtension{Num: bpf.ExtProto},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: etherVLAN, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: etherQinQ, SkipFalse: 4},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: packetOutgoing, SkipTrue: 5},
		bpf.LoadConstant{Dst: bpf.RegX, Val: vlanTagSize},
		bpf.LoadAbsolute{Off: 2, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: etherIPv4, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: etherIPv6, SkipTrue: 1},
		bpf.RetConstant{},
	}
	return append(program, portFilter(ports)...)
}

// portFilter passes the IP packet at offset X if it is TCP to or from one of ports, bare or in VXLAN.
func portFilter(ports []uint16) []bpf.Instruction {
	// A filter cannot loop, so each tunnel has its own instructions. TCP jumps past those that remain.
	unwrap := append(skipIPHeader(), bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipTCP, SkipTrue: 1}, bpf.RetConstant{})
	for range maxTunnels {
		inner := append(skipVXLAN(), unwrap...)
		ifTCP := []bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipTCP, SkipTrue: uint8(len(inner))}}
		unwrap = slices.Concat(skipIPHeader(), ifTCP, inner)
	}
	program := unwrap
	for _, offset := range []uint32{0, 2} {
		program = append(program, bpf.LoadIndirect{Off: offset, Size: 2})
		for _, port := range ports {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(port), SkipFalse: 1}, bpf.RetConstant{Val: maxRecord})
		}
	}
	return append(program, bpf.RetConstant{})
}

// skipIPHeader moves X past the IP header that it points at, and leaves the next protocol in A.
func skipIPHeader() []bpf.Instruction {
	pass, drop := bpf.RetConstant{Val: maxRecord}, bpf.RetConstant{}
	// Each of these two leaves the size of the header in A, and the protocol in scratch memory.
	ipv4 := []bpf.Instruction{
		bpf.LoadIndirect{Off: 9, Size: 1},
		bpf.StoreScratch{Src: bpf.RegA},
		bpf.LoadIndirect{Off: 6, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x1fff, SkipFalse: 1}, // a later fragment
		drop,
		bpf.LoadIndirect{Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftLeft, Val: 2},
	}
	ipv6 := []bpf.Instruction{
		bpf.LoadIndirect{Off: 6, Size: 1},
		bpf.StoreScratch{Src: bpf.RegA},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipHopByHop, SkipTrue: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipRouting, SkipTrue: 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipFragment, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipAuth, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipDestination, SkipFalse: 5},
		// Extension headers that may lead to TCP are left to the decoder.
		bpf.LoadIndirect{Off: ipv6HeaderSize, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipUDP, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipICMPv6, SkipTrue: 1},
		pass,
		drop,
		bpf.LoadConstant{Dst: bpf.RegA, Val: ipv6HeaderSize},
	}
	ipv4 = append(ipv4, bpf.Jump{Skip: uint32(len(ipv6))})
	version := []bpf.Instruction{
		bpf.LoadIndirect{Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 6, SkipTrue: uint8(len(ipv4))},
	}
	return append(slices.Concat(version, ipv4, ipv6), bpf.ALUOpX{Op: bpf.ALUOpAdd}, bpf.TAX{}, bpf.LoadScratch{Dst: bpf.RegA})
}

// skipVXLAN moves X from a header of protocol A to the IP packet inside, and drops all but VXLAN.
func skipVXLAN() []bpf.Instruction {
	return []bpf.Instruction{
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipUDP, SkipFalse: 3},
		bpf.LoadIndirect{Off: 2, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: vxlanPort, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: linuxVXLANPort, SkipTrue: 1},
		bpf.RetConstant{},
		bpf.LoadIndirect{Off: vxlanOverhead - 2, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: etherVLAN, SkipFalse: 2},
		bpf.LoadConstant{Dst: bpf.RegA, Val: vxlanOverhead + vlanTagSize},
		bpf.Jump{Skip: 1},
		bpf.LoadConstant{Dst: bpf.RegA, Val: vxlanOverhead},
		bpf.ALUOpX{Op: bpf.ALUOpAdd},
		bpf.TAX{},
	}
}
