package history

import (
	"slices"
	"time"

	"github.com/drover/drover/report"
)

const maxActions = 10_000

// action is a mitigation. Its place has a random id, since several may share a time.
type action struct {
	report.Mitigation
	place  place
	stored bool
}

// actions holds the latest mitigations.
type actions struct {
	// all are oldest first.
	all     []*action
	removed []place
}

// load adds the actions of a file to those in memory.
func (a *actions) load(stored []*action) {
	for _, known := range a.all {
		known.stored = false
	}
	all := slices.Concat(stored, a.all)
	slices.SortStableFunc(all, func(x, y *action) int { return x.place.compare(y.place) })
	a.all = slices.CompactFunc(all, func(x, y *action) bool { return x.place == y.place })
}

// trim removes those from before a time, and the oldest of those that are more than most.
func (a *actions) trim(before time.Time, most int) {
	for len(a.all) > most || len(a.all) > 0 && a.all[0].At.Before(before) {
		if a.all[0].stored {
			a.removed = append(a.removed, a.all[0].place)
		}
		a.all = a.all[1:]
	}
}
