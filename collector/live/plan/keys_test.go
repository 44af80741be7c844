package plan

import (
	"testing"
	"time"
)

func TestTheKeySampleLeavesMonitorItsBudget(t *testing.T) {
	for name, tc := range map[string]struct {
		load                Load
		monitoring, windows bool
		// share is of a core.
		share float64
	}{
		"quiet":             {monitoring: true, share: 0.015},
		"nearly all in use": {load: Load{Known: true, CommandRate: 9500}, monitoring: true, share: 0.002},
		"windows":           {windows: true, share: 0.005},
		"saturated":         {load: Load{Busy: 0.95}, windows: true, share: 0.002},
	} {
		p, next, spent := New(DefaultBudget, instant(0), nil), instant(0), time.Duration(0)
		p.Attach(tc.load, instant(0))
		for millis := range 60_000 {
			now := instant(millis)
			p.budget.spend(time.Duration(tc.load.MonitorCost()*float64(time.Millisecond)), now, false)
			if !now.Before(next) && p.KeysWait(now, tc.monitoring) == 0 {
				next = now.Add(p.SpendOnKeys(KeyWork{Trips: 3, Commands: 201, Names: 100}, now, tc.monitoring, tc.windows))
				spent += p.TakeSpent()
			}
			if tc.monitoring && !p.Continuous(now) || tc.windows && p.budget.reserve < maxReserve {
				t.Fatalf("%s: after %d ms the budget is %+v", name, millis, p.budget)
			}
		}
		if share := spent.Minutes(); share > 1.05*tc.share || share < 0.9*tc.share {
			t.Errorf("%s: it takes %g of a core, want %g", name, share, tc.share)
		}
	}
}
