package findings

import (
	"slices"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
	"github.com/drover/drover/report/units"
)

const (
	// leastKeyBytes is the size from which a key is big, and not only busy. One of half that size must move twice as much, and so on.
	leastKeyBytes = 100e3
	// avoided is the share of a big key's traffic for which the saving is told.
	avoided = 0.9
)

// bigKeys returns one finding for each pattern, since its keys share their code.
func (c *cache) bigKeys() (found []report.Finding) {
	byPattern := map[string][]report.BigKey{}
	for _, k := range c.BigKeys {
		if c.reaches(float64(k.Bytes)*max(k.Rate/leastBandwidth, 1), leastKeyBytes) {
			byPattern[k.Pattern] = append(byPattern[k.Pattern], k)
		}
	}
	for name, keys := range byPattern {
		top, rate := keys[0], 0.0
		for _, k := range keys {
			rate += k.Rate
		}
		if !c.reaches(rate, leastBandwidth) {
			continue
		}
		f := report.Finding{
			Kind: report.BigKeyInUse, Fix: advice.FixLocalCache, Pattern: name, Key: top.Key, DB: top.DB,
			Saving: report.Saving{BytesPerSecond: avoided * rate}, Text: "A key of " + named(name),
		}
		if top.Key != "" {
			f.Text = named(top.Key)
		}
		f.Text += " is " + size(float64(top.Bytes)) + " and moves " + size(top.Rate) + "/s"
		if len(keys) > 1 {
			f.Text += "; with " + units.Counted(uint64(len(keys)-1), "more big key") + " of its pattern, " + size(rate) + "/s"
		}
		saved := size(f.Saving.BytesPerSecond) + "/s"
		if slices.ContainsFunc(c.patterns, func(p pattern) bool { return p.Pattern == name && 2*p.Writes > p.Reads }) {
			f.Fix = advice.FixSplitValue
			f.Text += ". Its pattern is often written. Splitting it in ten, and moving only the part that is needed, would save " + saved +
				". The parts no longer change as one."
		} else {
			f.Text += ". A copy in each process that answers nine reads in ten would save " + saved +
				", and serves older data. Or compress it, or split it and read only the part that is needed."
		}
		found = append(found, f)
	}
	return found
}
