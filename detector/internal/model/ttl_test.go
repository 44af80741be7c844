package model

import (
	"testing"
	"time"
)

func TestAKeyKeepsATTLOfAnyLength(t *testing.T) {
	const day = 24 * time.Hour
	for _, ttl := range []time.Duration{0, 1500 * time.Millisecond, 24 * day, 30 * day, 365 * day, 100 * 365 * day} {
		var k Key
		if k.setTTL(ttl); k.TTL() != ttl {
			t.Errorf("%v comes back as %v", ttl, k.TTL())
		}
	}
}
