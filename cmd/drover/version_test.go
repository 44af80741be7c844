package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionComesFromTheBuild(t *testing.T) {
	const committed = "2026-05-07T15:05:00Z"
	for recorded, want := range map[string]string{
		"v1.2.0": "1.2.0",
		"v0.0.0-20260507150500-0123456789ab+dirty": "0.0.0-20260507150500-0123456789ab+dirty",
		"(devel)": "dev",
		"":        "dev",
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: recorded}, Settings: []debug.BuildSetting{{Key: "vcs.time", Value: committed}}}
		if number, date := builtFrom(info); number != want || date != committed {
			t.Errorf("%q gives %q and %q, want %q", recorded, number, date, want)
		}
	}
}
