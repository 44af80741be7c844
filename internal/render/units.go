package render

import (
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func number(n uint64) string { return humanize.Comma(int64(min(n, math.MaxInt64))) }

// counted writes "1 host" or "6 hosts".
func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if strings.HasSuffix(noun, "s") {
		noun += "e"
	}
	return number(n) + " " + noun + "s"
}

// rounded keeps one decimal of a small figure, and none of a large one.
func rounded(f float64) string {
	if f < 10 {
		return humanize.Ftoa(math.Round(f*10) / 10)
	}
	return number(uint64(math.Round(f)))
}

// seconds writes a span in the unit that people would say it in.
func seconds(s float64) string {
	switch {
	case s < 0.9995:
		return rounded(s*1000) + " ms"
	case s < 600:
		return rounded(s) + " s"
	case s < 2*3600:
		return rounded(s/60) + " min"
	case s < 2*86400:
		return rounded(s/3600) + " h"
	default:
		return rounded(s/86400) + " days"
	}
}

func clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }
