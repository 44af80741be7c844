package collector

import "strings"

// Slots is the number of hash slots of a cluster.
const Slots = 16384

// Slot returns the Redis Cluster hash slot of a key.
func Slot(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	var crc uint16 // CRC-16/XMODEM; go-redis keeps its own to itself
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc % Slots)
}
