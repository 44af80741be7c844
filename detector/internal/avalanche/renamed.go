package avalanche

import (
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// A version that is a word, as in shop:blue:page:7, gives its keys a new pattern when it changes. That looks like first warming,
// but takes over the reads of a warm pattern whose name differs in one part.

// lookForRenaming opens a surge in a new pattern that has replaced another.
func (j *Judge) lookForRenaming(s *surge, p *model.Pattern, at eventtime.Time) {
	born, keys := p.WatchedSince(), &p.Losses.Keys
	if age := at.Sub(born); age < time.Second || age > onset || !eventtime.IsWhole(at, time.Second) || s.lastEnd != 0 ||
		keys.Sum(born, at) < uint64(j.Model.Config.Thresholds.AvalancheKeys) || j.Model.Sampling() && !p.FillsFollow() {
		return
	}
	for old := range j.Model.Patterns() {
		rest, alike := afterDifference(old.Name, p.Name)
		if !alike || old == p || !tookOver(p, old, at) {
			continue
		}
		r := rise{keys: keys, loads: &p.Losses.Loads, start: keys.Onset(born, at, 1), count: float64(keys.Sum(born, at))}
		cause, trigger := report.CauseInvalidation, j.bump(p, &r, at).Trigger
		if trigger.At == 0 {
			cause, trigger = j.soleBump(p, r.start)
		}
		// With no bump in sight, the part that differs may be the name of the thing, unless a word follows it.
		if trigger.At != 0 || r.count >= float64(p.Thresholds.WaveKeys) && strings.ContainsFunc(rest, unicode.IsLetter) {
			j.openSurge(s, p, r, cause, trigger, at)
			s.rise.usual, _ = old.UsualRate(&old.Losses.Loads, born)
			return
		}
	}
}

// afterDifference returns the common end of two names, and whether they differ in only one part.
func afterDifference(a, b string) (rest string, alike bool) {
	from := sharedStart(a, b)
	a, b, rest = a[from:], b[from:], a
	end := 0
	for end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	rest = strings.TrimLeftFunc(rest[len(rest)-end:], unicode.IsLetter)
	return rest, !strings.ContainsAny(a[:len(a)-end]+b[:len(b)-end], ":/")
}

// tookOver reports whether a warm pattern has lost most of its reads since another began, and that has about as many.
func tookOver(p, old *model.Pattern, at eventtime.Time) bool {
	born := p.WatchedSince()
	before, _ := old.UsualRate(&old.History.Reads, born)
	fills, _ := old.UsualRate(&old.History.FirstFills, born)
	lost, gained := before-float64(eventtime.LastSecond(&old.History.Reads, at)), float64(eventtime.LastSecond(&p.History.Reads, at))
	return old.MayBeCache() && born.Sub(old.WatchedSince()) >= unknownAfter && before >= max(unknownFactor*fills, 1) &&
		2*lost >= before && 2*gained >= lost && gained <= 2*lost
}
