package render

import (
	"testing"

	"github.com/drover/drover/report"
)

func TestAChangeIsNeverRoundedToAllOrNothing(t *testing.T) {
	for want, values := range map[string][2]*float64{
		"3,000 → 0.0012 -99.9%": {new(3000.0), new(0.0012)},
		"4 → 0 -100%":           {new(4.0), new(0.0)},
		"0 → 4 up":              {new(0.0), new(4.0)},
		"0 → 0 0%":              {new(0.0), new(0.0)},
		"0.50 → 1.5 +200%":      {new(0.5), new(1.5)},
		"? → 4 ?":               {nil, new(4.0)},
	} {
		var both report.Presence
		if got := fromTo(values, both, fewDigits) + " " + growth(values, both); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
