package main

import (
	"cmp"
	"runtime/debug"
	"strings"

	"github.com/prometheus/common/version"
)

// stampVersion fills in what the linker was not told, as after a plain go build or go install.
func stampVersion() {
	info, _ := debug.ReadBuildInfo()
	number, date := builtFrom(cmp.Or(info, new(debug.BuildInfo)))
	version.Version, version.BuildDate = cmp.Or(version.Version, number), cmp.Or(version.BuildDate, date)
}

// builtFrom returns the tag or pseudo-version that Go recorded, or "dev", and the commit's time.
func builtFrom(info *debug.BuildInfo) (number, date string) {
	number, isVersion := strings.CutPrefix(info.Main.Version, "v")
	if !isVersion {
		number = "dev"
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			date = setting.Value
		}
	}
	return number, date
}
