package capture

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// namedPorts is how many of the busiest ports an error names.
const namedPorts = 5

// survey notes what a capture holds instead, for as long as it has nothing on the ports.
type survey struct {
	packets, headless uint64
	onPort            bool
	// unknownLink is 0, a known type, unless packets were skipped for theirs.
	unknownLink linkType
	// ports is indexed by the port that is likely the server's.
	ports []portUse
}

type portUse struct {
	packets uint64
	port    uint16
	redis   bool
}

func (v *survey) add(kind packetKind, s *segment) {
	switch {
	case v.onPort:
	case kind == packetOnPort:
		v.onPort, v.ports = true, nil
	case kind == packetHeadless:
		v.headless++
	case kind == packetOtherPort:
		if v.ports == nil {
			v.ports = make([]portUse, 1<<16)
		}
		from, to := s.client.port, s.server.port
		port := min(from, to)
		if v.ports[from].redis {
			port = from
		} else if v.ports[to].redis || resemblesCommand(s.payload) {
			port, v.ports[to].redis = to, true
		}
		v.ports[port].port = port
		v.ports[port].packets++
	}
}

// resemblesCommand reports whether payload begins like an array whose first element is a word.
func resemblesCommand(payload []byte) bool {
	for _, mark := range []byte("*$") {
		if len(payload) == 0 || payload[0] != mark {
			return false
		}
		rest := bytes.TrimLeft(payload[1:], "0123456789")
		if len(rest) == len(payload)-1 || !bytes.HasPrefix(rest, []byte("\r\n")) {
			return false
		}
		payload = rest[2:]
	}
	return len(payload) > 0 && 'a' <= payload[0]|0x20 && payload[0]|0x20 <= 'z'
}

// explain returns the error for a capture that has nothing on ports.
func (v *survey) explain(ports []uint16) error {
	busy := slices.DeleteFunc(v.ports, func(u portUse) bool { return u.packets == 0 })
	slices.SortStableFunc(busy, func(a, b portUse) int { return cmp.Compare(b.packets, a.packets) })
	redis := slices.DeleteFunc(slices.Clone(busy), func(u portUse) bool { return !u.redis })
	none := fmt.Errorf("%w: the capture has %s, and none on TCP port %s", ErrNoTraffic, packetCount(v.packets), joinPorts(ports, " or "))
	switch {
	case v.packets == 0:
		return fmt.Errorf("%w: the capture has no packets; check tcpdump's interface and filter, as in "+
			"tcpdump -i any -w redis.pcap tcp port %d", ErrNoTraffic, ports[0])
	case len(redis) > 0:
		return fmt.Errorf("%w; what looks like Redis is on %s: pass --capture.port %d", none, describePorts(redis), redis[0].port)
	case v.unknownLink != 0:
		return v.unknownLink.unknown()
	case v.headless > 0:
		return fmt.Errorf("%w: the snap length is so short that it cuts the headers of %s; capture again with tcpdump -s 0",
			ErrNoTraffic, packetCount(v.headless))
	case len(busy) > 0:
		return fmt.Errorf("%w; the most are on %s: name Redis's port with --capture.port", none, describePorts(busy))
	}
	return fmt.Errorf("%w; capture where Redis's traffic passes, outside any tunnel but VXLAN, as in "+
		"tcpdump -i any -w redis.pcap tcp port %d", none, ports[0])
}

func describePorts(uses []portUse) string {
	var parts []string
	for _, u := range uses[:min(len(uses), namedPorts)] {
		parts = append(parts, fmt.Sprintf("port %d (%s)", u.port, packetCount(u.packets)))
	}
	return strings.Join(parts, ", ")
}

func joinPorts(ports []uint16, separator string) string {
	var parts []string
	for _, port := range ports {
		parts = append(parts, strconv.Itoa(int(port)))
	}
	return strings.Join(parts, separator)
}

func packetCount(n uint64) string {
	if n == 1 {
		return "1 packet"
	}
	return humanize.Comma(int64(n)) + " packets"
}
