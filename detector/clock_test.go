package detector

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

// What a wrong clock has dated years ahead waits for its time. Going there step by step would take hours.
func TestClockLeapsOverYearsWhateverIsPending(t *testing.T) {
	const year = 365 * 24 * time.Hour
	d, now := New(Config{Thresholds: DefaultThresholds()}), collector.TimeOf(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	d.Observe(&collector.Batch{Until: now, State: &collector.SourceState{Up: true}})
	d.avalanche.at = now.Add(60 * year)

	d.Observe(&collector.Batch{Until: now.Add(50*year - time.Second)})
	d.Observe(&collector.Batch{Until: now.Add(50 * year)})
	if want := now.Add(50 * year); d.now != want {
		t.Errorf("the clock says %v, want %v", d.now.UTC(), want.UTC())
	}
}

func TestClientSharesOfLoadsWithoutWeight(t *testing.T) {
	var tally clientTally
	tally.add("10.0.0.1", 0)
	clients := tally.busiest()
	if tally.scale(clients, 40); clients[0].Loads != 0 {
		t.Errorf("a client with no samples has %d loads, want 0", clients[0].Loads)
	}
}
