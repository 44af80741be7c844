package live

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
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

func TestAJumpWithinABatchMovesNoEventFar(t *testing.T) {
	const hour = 3_600_000
	for name, stamps := range map[string][]int{
		"set forward":  {10, 20, hour + 30},
		"set back":     {10, 20, 30 - hour},
		"wild, past":   {10, -hour, 30},
		"wild, future": {10, hour, 30},
	} {
		var offset clockOffset
		offset.observe(collector.TimeOf(instant(0)), instant(0))
		offset.correct(nil, instant(0))
		var events []collector.Event
		for _, stamp := range stamps {
			events = append(events, collector.Event{Time: collector.TimeOf(instant(stamp))})
		}
		offset.observe(events[len(events)-1].Time, instant(40))
		offset.correct(events, instant(40))
		for i, e := range events {
			if at := e.Time.UTC(); at.Before(instant(0)) || at.After(instant(40)) {
				t.Errorf("%s: event %d is %v off", name, i, at.Sub(instant(40)))
			}
		}
	}
}

func TestAJumpBetweenLeasesIsNoLoss(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	var hours atomic.Int64
	shift := testenv.ShiftStamps(func() time.Duration { return time.Duration(hours.Load()) * time.Hour })
	proxy := testenv.StartProxy(t, server.Addr(), func(line string) string {
		if line == "+RESET\r\n" {
			hours.Add(1)
		}
		return shift(line)
	})
	w := watch(t, Options{Addr: proxy.Addr()})
	w.up()
	client := testenv.Client(t, server.Addr())
	const reads = 500
	for range reads {
		must(t, client.MGet(t.Context(), "k"))
	}
	// A busy machine may make drover late with a lease, but not by hours.
	if s := w.after(200 * time.Millisecond); len(s.events) == 0 || s.dropped > 100*reads {
		t.Errorf("%d events seen, and %d said to be lost", len(s.events), s.dropped)
	}
}
