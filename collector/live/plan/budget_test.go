package plan

import (
	"math"
	"testing"
	"time"
)

func instant(millis int) time.Time {
	return time.Unix(1_700_000_000, 0).Add(time.Duration(millis) * time.Millisecond)
}

func wantAbout(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > 10*time.Microsecond {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestBudgetSavesUpTo150Milliseconds(t *testing.T) {
	b := newBudget(DefaultBudget, instant(0))
	wantAbout(t, "the level after an idle hour", b.level(instant(3_600_000)), 150*time.Millisecond)
	b.spend(150*time.Millisecond, instant(3_600_000), false)
	wantAbout(t, "the level a second after it was spent", b.level(instant(3_601_000)), 20*time.Millisecond)
	wantAbout(t, "the reserve", b.reserve, 8*time.Millisecond)
	wantAbout(t, "the level at an earlier time", b.level(instant(0)), 20*time.Millisecond)
}

func TestBudgetPaysOffDebt(t *testing.T) {
	b := newBudget(DefaultBudget, instant(0))
	b.spend(350*time.Millisecond, instant(0), true)
	wantAbout(t, "the wait", b.timeToEarn(-b.level(instant(0))), 10*time.Second)
	wantAbout(t, "the level half way", b.level(instant(5000)), -100*time.Millisecond)
	wantAbout(t, "the level after the wait", b.level(instant(10_000)), 0)
}

func TestBudgetKeepsTheReserveFromRandomWindows(t *testing.T) {
	b := newBudget(DefaultBudget, instant(0))
	b.spend(maxReserve, instant(0), true)
	wantAbout(t, "the spare budget after a focus", b.spare, maxSpare)
	var spent time.Duration
	for millis := 0; millis <= 15_000; millis += 250 {
		b.level(instant(millis))
		spent += b.spare
		b.spend(b.spare, instant(millis), false)
	}
	wantAbout(t, "the reserve after 15 s", b.reserve, maxReserve)
	wantAbout(t, "what was spent", spent, maxSpare+300*time.Millisecond-maxReserve)
}

func TestFullBudgetNeverRunsOut(t *testing.T) {
	b := newBudget(1, instant(0))
	b.spend(time.Hour, instant(0), false)
	wantAbout(t, "the level", b.level(instant(0)), maxReserve+maxSpare)
}

func TestMonitorCost(t *testing.T) {
	for name, c := range map[string]struct {
		load Load
		want float64
	}{
		"5,000 small commands": {Load{CommandRate: 5000, InputRate: 5000 * smallRequest}, 0.01},
		"large values":         {Load{CommandRate: 10, InputRate: 3e6}, 0.18},
		"on a newer server":    {Load{CommandRate: 10, InputRate: 3e6, PrintsFast: true}, 0.075},
	} {
		if got := c.load.MonitorCost(); math.Abs(got-c.want) > 0.001 {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyLargeValuesMakeWindowsRare(t *testing.T) {
	if least := (Load{Clients: 10_000, CommandRate: 50_000, InputRate: 50_000 * 200}).leastWindowCost(); least > maxSpare {
		t.Errorf("with a large pool of idle connections a window costs %v", least)
	}
	if least := (Load{Clients: 4, CommandRate: 100, InputRate: 100 * 300_000}).leastWindowCost(); least <= maxSpare {
		t.Errorf("with values of 300 KB a window costs only %v", least)
	}
}
