package live

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func TestClockOffset(t *testing.T) {
	type arrival struct{ at, lag int } // in milliseconds
	for name, c := range map[string]struct {
		arrivals []arrival
		want     time.Duration
	}{
		"nothing seen":             {nil, 0},
		"the same clock":           {[]arrival{{0, 3}, {100, 900}}, 0},
		"behind, by the least lag": {[]arrival{{0, 5040}, {100, 5000}, {200, 5300}}, 5 * time.Second},
		"ahead":                    {[]arrival{{0, -60_000}, {100, -59_900}}, -time.Minute},
		"set back":                 {[]arrival{{0, 1}, {100, 30_000}}, 30 * time.Second},
		"set forward":              {[]arrival{{0, 1}, {100, -30_000}}, -30 * time.Second},
		"drover stood still":       {[]arrival{{0, 1}, {8000, 7900}, {8010, 2}}, 0},
		"one slow epoch":           {[]arrival{{0, 1}, {11_000, 400}}, 0},
		"drift":                    {[]arrival{{0, 1}, {11_000, 400}, {22_000, 410}}, 400 * time.Millisecond},
	} {
		var offset clockOffset
		for _, a := range c.arrivals {
			offset.observe(collector.TimeOf(instant(a.at-a.lag)), instant(a.at))
		}
		wantAbout(t, name, offset.shift(), c.want)
	}
}
