package capture

import "fmt"

// useTcpdump is the remedy where there is no AF_PACKET.
func useTcpdump(iface string, port uint16) string {
	flag := ""
	if port != DefaultPort {
		flag = fmt.Sprintf(" --capture.port %d", port)
	}
	return fmt.Sprintf("pipe a capture in instead: tcpdump -i %s -w - tcp port %d | drover analyze%s -", iface, port, flag)
}
