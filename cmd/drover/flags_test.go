package main

import "testing"

func TestPercentage(t *testing.T) {
	for text, want := range map[string]percentage{"2%": 0.02, "0.5 %": 0.005, "100%": 1, "100": 1, "5": 0.05, "0": 0, "0%": 0} {
		var got percentage
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "%", "1", "0.02", "101%", "-1%", "NaN", "2,5%", "two"} {
		if err := new(percentage).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
