package model

import "time"

// packedTTL fits a TTL in four bytes: in milliseconds up to 24 days, and in minutes beyond.
type packedTTL uint32

const inMinutes packedTTL = 1 << 31

func packTTL(ttl time.Duration) packedTTL {
	if millis := max(ttl.Milliseconds(), 0); millis < int64(inMinutes) {
		return packedTTL(millis)
	}
	return inMinutes | packedTTL(ttl/time.Minute)
}

func (p packedTTL) duration() time.Duration {
	if p&inMinutes != 0 {
		return time.Duration(p&^inMinutes) * time.Minute
	}
	return time.Duration(p) * time.Millisecond
}
