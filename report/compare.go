package report

import (
	"cmp"
	"time"
)

// Comparison sets a run beside an earlier one. It is made of masked reports, so all its text is fit to show.
type Comparison struct {
	Before Run `json:"before"`
	After  Run `json:"after"`
	// Total sums up the patterns. Its time is that of those whose time is known in both runs.
	Total PatternChange `json:"total"`
	// Patterns are listed by their change in loads, largest first.
	Patterns  []PatternChange `json:"patterns"`
	Incidents []KindChange    `json:"incidents"`
	// Caveats say what may make the figures mislead.
	Caveats []string `json:"caveats"`
}

// Run is the size of one of the two.
type Run struct {
	Start   time.Time `json:"start,omitzero"`
	Seconds float64   `json:"seconds"`
	// Reads is zero if hits were not seen.
	Reads     uint64 `json:"reads"`
	Estimated bool   `json:"estimated"`
}

// PatternChange is what became of one pattern, or of several that the runs name differently.
type PatternChange struct {
	Pattern string   `json:"pattern,omitempty"`
	Status  Presence `json:"status,omitempty"`
	// Includes lists the patterns of either run that it stands for, if there are others than Pattern.
	Includes []string `json:"includes,omitempty"`
	Loads    Change   `json:"origin_loads"`
	Seconds  Change   `json:"origin_seconds"`
	// Logged is true if the times are the database's own. Otherwise both are load times.
	Logged bool `json:"origin_seconds_from_log,omitempty"`
}

// Presence marks a pattern that only one of the runs has.
type Presence string

// The presences.
const (
	New  Presence = "new"
	Gone Presence = "gone"
)

// Change is one quantity in both runs. Here and in Amount, what is not known is nil.
type Change struct {
	Before *Amount `json:"before"`
	After  *Amount `json:"after"`
	// Change is After less what Before would be in a run of After's size: as many reads or, failing those, as long.
	Change *float64 `json:"change"`
}

// Amount is a quantity in one run.
type Amount struct {
	Total     float64  `json:"total"`
	PerSecond *float64 `json:"per_second"`
	// PerThousand is for 1,000 reads of the pattern.
	PerThousand *float64 `json:"per_1000_reads"`
}

// KindChange counts the incidents of one kind in both runs.
type KindChange struct {
	Kind   Kind      `json:"kind"`
	Before KindTotal `json:"before"`
	After  KindTotal `json:"after"`
}

// ChangeFirst orders quantities by the size of their change, with the unknown ones last.
func ChangeFirst(a, b Change) int {
	size := func(c Change) float64 {
		if c.Change == nil {
			return -1
		}
		return max(*c.Change, -*c.Change)
	}
	return cmp.Compare(size(b), size(a))
}
