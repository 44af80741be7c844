package model

import "testing"

func TestTheNumberInAKeyMovesWithItsID(t *testing.T) {
	for key, next := range map[string]string{
		"user:57":                   "user:58",
		"v2:user:507:page:1":        "v2:user:508:page:3",
		"app:20260507:item:500000":  "app:20260507:item:500001",
		"item:7000:build:177815520": "item:7001:build:177815520",
		"photo:90210:640x480":       "photo:90211:100x100",
	} {
		if a, b := numberIn([]byte(key)), numberIn([]byte(next)); b != a+1 {
			t.Errorf("%s has %d, and %s has %d", key, a, next, b)
		}
	}
}
