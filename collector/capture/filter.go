package capture

import "golang.org/x/net/bpf"

const (
	// packetOutgoing and hardwareLoopback are Linux's PACKET_OUTGOING and ARPHRD_LOOPBACK.
	packetOutgoing   = 4
	hardwareLoopback = 772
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

// portFilter passes the IP packet at offset X if it is TCP to or from one of ports.
func portFilter(ports []uint16) []bpf.Instruction {
	pass, drop := bpf.RetConstant{Val: maxRecord}, bpf.RetConstant{}
	// Each of these two leaves the size of the IP header in A.
	ipv4 := []bpf.Instruction{
		bpf.LoadIndirect{Off: 9, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipTCP, SkipFalse: 2},
		bpf.LoadIndirect{Off: 6, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x1fff, SkipFalse: 1}, // a later fragment
		drop,
		bpf.LoadIndirect{Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftLeft, Val: 2},
	}
	ipv6 := []bpf.Instruction{
		bpf.LoadIndirect{Off: 6, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipTCP, SkipTrue: 10},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipHopByHop, SkipTrue: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipRouting, SkipTrue: 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipFragment, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipAuth, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipDestination, SkipFalse: 4},
		// A filter cannot loop, so extension headers that may lead to TCP are left to the decoder.
		bpf.LoadIndirect{Off: ipv6HeaderSize, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipUDP, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipICMPv6, SkipTrue: 1},
		pass,
		drop,
		bpf.LoadConstant{Dst: bpf.RegA, Val: ipv6HeaderSize},
	}
	program := []bpf.Instruction{
		bpf.LoadIndirect{Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 6, SkipTrue: uint8(len(ipv4) + 1)},
	}
	program = append(program, ipv4...)
	program = append(program, bpf.Jump{Skip: uint32(len(ipv6))})
	program = append(program, ipv6...)
	program = append(program, bpf.ALUOpX{Op: bpf.ALUOpAdd}, bpf.TAX{})
	for _, offset := range []uint32{0, 2} {
		program = append(program, bpf.LoadIndirect{Off: offset, Size: 2})
		for _, port := range ports {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(port), SkipFalse: 1}, pass)
		}
	}
	return append(program, drop)
}
