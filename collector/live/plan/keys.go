package plan

import "time"

const (
	// What the key sample costs Redis: for each round trip, each command, each name that it lists and each byte.
	tripCost, lookupCost, nameCost, nameByteCost = 25 * time.Microsecond, 1200 * time.Nanosecond, 1500 * time.Nanosecond, 2 * time.Nanosecond

	// The sample's part of the budget at most: as a rule, beside MONITOR's windows, and on a saturated node.
	keyPart, keyPartBesideWindows, keyPartSaturated = 0.75, 0.25, 0.1
	saturatedFrom                                   = 0.8
	// keyFloor is the budget that it leaves to a MONITOR that is on all the time, so as not to turn that off.
	keyFloor = busyLeaveLevel + leaveLevel
)

// KeyWork is what a page of the key sample has asked of a node.
type KeyWork struct {
	Trips, Commands, Names int
	// Sent and Received are bytes.
	Sent, Received int
}

// KeysWait returns how long the key sample must leave the budget to MONITOR.
func (p *Planner) KeysWait(now time.Time, monitoring bool) time.Duration {
	floor := time.Duration(0)
	if monitoring {
		floor = keyFloor
	}
	return p.budget.timeToEarn(max(floor-p.budget.level(now), 0))
}

// SpendOnKeys books a page, and returns the time to leave until the next. The reserve is not touched.
func (p *Planner) SpendOnKeys(w KeyWork, now time.Time, monitoring, windows bool) (rest time.Duration) {
	cost := time.Duration(w.Trips)*tripCost + time.Duration(w.Commands)*lookupCost + time.Duration(w.Names)*nameCost +
		time.Duration(w.Sent+w.Received)*nameByteCost
	if monitoring {
		cost += p.load.PrintCost(float64(w.Commands), float64(w.Sent-smallRequest*w.Commands))
	}
	if p.spent += cost; !p.budget.unlimited() {
		p.budget.level(now)
		p.budget.spare -= cost
	}
	part := keyPart
	if p.load.Busy >= saturatedFrom {
		part = keyPartSaturated
	} else if windows {
		part = keyPartBesideWindows
	}
	return time.Duration(float64(cost) / (part * min(p.budget.share, 2*DefaultBudget)))
}
