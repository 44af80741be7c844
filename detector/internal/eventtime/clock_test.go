package eventtime

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

type neverIdle struct{ ticks int }

func (d *neverIdle) Tick(Time)    { d.ticks++ }
func (d *neverIdle) Idle() bool   { return false }
func (d *neverIdle) ForgetTimes() {}

// What a wrong clock has dated years ahead waits for its time. Going there step by step would take hours.
func TestClockJumpsOverYearsWhateverIsPending(t *testing.T) {
	const year = 365 * 24 * time.Hour
	driven, now := &neverIdle{}, collector.TimeOf(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	clock := NewClock(driven)
	for _, after := range []time.Duration{0, time.Second, 50*year - time.Second, 50 * year} {
		clock.Follow(now.Add(after), nil, false)
	}
	if want := now.Add(50 * year); clock.Now != want || driven.ticks > int(2*maxSilence/Step) {
		t.Errorf("after %d ticks the clock says %v, want %v", driven.ticks, clock.Now.UTC(), want.UTC())
	}
}
