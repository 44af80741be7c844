// Package units writes counts and spans as people say them.
package units

import (
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Number writes "12,000".
func Number(n uint64) string { return humanize.Comma(int64(min(n, math.MaxInt64))) }

// Counted writes "1 host" or "6 hosts".
func Counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if strings.HasSuffix(noun, "s") {
		noun += "e"
	}
	return Number(n) + " " + noun + "s"
}

// Rounded keeps one decimal of a small figure, and none of a large one.
func Rounded(f float64) string {
	if f < 10 {
		return humanize.Ftoa(math.Round(f*10) / 10)
	}
	return Number(uint64(math.Round(f)))
}

// Percent writes a share as "2%" or "0.3%". One that is not zero never reads as zero.
func Percent(share float64) string {
	if share > 0 && share < 0.0005 {
		return "under 0.1%"
	}
	return Rounded(100*share) + "%"
}

// Seconds writes a span in the unit that people would say it in.
func Seconds(s float64) string {
	const year = 365 * 86400
	switch {
	case s < 0.9995:
		return Rounded(s*1000) + " ms"
	case s < 600:
		return Rounded(s) + " s"
	case s < 2*3600:
		return Rounded(s/60) + " min"
	case s < 2*86400:
		return Rounded(s/3600) + " h"
	case s < 364.5*86400:
		return Rounded(s/86400) + " days"
	case s < 1.05*year:
		return "1 year"
	default:
		return Rounded(s/year) + " years"
	}
}

// TTL writes a TTL, which people set in whole minutes where they can.
func TTL(seconds float64) string {
	if minutes := seconds / 60; minutes >= 2 && minutes < 10 && math.Abs(minutes-math.Round(minutes)) < 0.02 {
		return Rounded(minutes) + " min"
	}
	return Seconds(seconds)
}
