package penetration

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// An origin that stalls leaves misses unfilled too. It shows as fills below a twentieth of their rate, while the misses stay within
// levelFactor of theirs; a scan adds misses.
const stoppedShare, levelFactor = 20, 1.5

// reachesOrigin reports whether the misses that went unfilled between from and to were loads of absent ids.
func (j *Judge) reachesOrigin(s *state, p *model.Pattern, from, to eventtime.Time) bool {
	if p.IsCache() {
		return !p.Polled() && !j.originHasStalled(s, p, from, to)
	}
	// A flag that was never set is asked for over and over too.
	seemsCache := p.SeemsCache() || p.FilledUnseen()
	if j.Model.LogProvesLoads(p) && p.MayBeCache() || seemsCache && (p.Preloaded() || s.fresh.distinct.Count() >= uint64(p.Thresholds.ScanRate)) {
		return true
	}
	if !p.IsMarker() && !p.OtherUse() && j.Model.Sources.Any(showsWrites) {
		j.Incidents.Note(report.Note{Pattern: p.Name, Text: "Misses here are never filled. That is normal for flags and denylists; " +
			"if this is a cache, it is being asked for ids that do not exist."})
	}
	return false
}

func showsWrites(s *collector.SourceState) bool { return s.Commands || s.Writes }

// originHasStalled reports whether fills have stopped, and the misses go on much as they were.
func (j *Judge) originHasStalled(s *state, p *model.Pattern, from, to eventtime.Time) bool {
	h, seconds := &p.History, to.Sub(from).Seconds()
	fillsBefore, missesBefore := float64(eventtime.LastSecond(&h.FirstFills, from)), float64(eventtime.LastSecond(&h.Misses, from))
	misses := float64(h.Misses.Sum(from, to)) / seconds
	stopped := float64(h.FirstFills.Sum(from.Add(time.Second), to)) < fillsBefore*seconds/stoppedShare
	if stopped && 2*fillsBefore > misses && misses < levelFactor*missesBefore && levelFactor*misses > missesBefore {
		s.stalled = true
	}
	if s.stalled = s.stalled && h.FirstFills.Sum(to.Add(-time.Second), j.Model.Now) == 0; s.stalled {
		j.Incidents.Note(report.Note{Pattern: p.Name, Text: "Fills have stopped while misses go on as before: the origin may be down or very slow."})
	}
	return s.stalled
}
