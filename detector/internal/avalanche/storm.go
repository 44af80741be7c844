package avalanche

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// A full cache evicts all the time, and in fits. A storm takes stormFactor times the usual rate, with its first keys within stormOnset.
	stormFactor, stormOnset = 4, 5 * time.Second
	// It begins where the losses reach a third of their peak, so that the steady ones before it do not date it.
	onsetShare = 3
	// Fewer than leastRefillers connections that read and rewrite many keys are a job.
	leastRefillers = 3
	// Writes can have pushed out the keys that are reloaded within pushSpan.
	pushSpan = 3 * time.Second
)

// lookForStorm tells keys being lost in bulk from the steady eviction of a full cache.
func (j *Judge) lookForStorm(at eventtime.Time) {
	m, h := j.Model, &j.Model.History
	if at.Sub(h.LastLoss) > time.Second {
		return
	}
	losses, cause := &h.Evictions, report.CauseEviction
	from := max(at.Add(-stormOnset), m.Since.Add(time.Second), j.lastEnd)
	if h.Vanished.Sum(from, at) > h.Evictions.Sum(from, at) {
		if losses = &h.Vanished; m.Sources.SeeEvictions() {
			cause = report.CauseRestart // or something else that empties a cache without a word
		}
	}
	needed, presumed := uint64(m.Config.Thresholds.AvalancheKeys), !m.Sources.SeeMisses()
	if presumed {
		needed *= 2
	}
	if losses.Sum(from, at) < needed || presumed && h.Refillers.AtLeast() < leastRefillers {
		return
	}
	start := losses.Onset(from, at, max(losses.Peak(from, at, step)/onsetShare, 1))
	usual, wasRead := m.UsualRate(losses, start), j.Model.CalmRate(&h.Reads, start) >= m.Config.Thresholds.PopularRate
	if float64(losses.Sum(start, at)) >= stormFactor*usual*at.Sub(start).Seconds()+float64(needed) && (wasRead || !presumed) {
		j.expectReloads(model.BulkLoss{Cause: cause, At: start, Node: h.LastLossOn})
	}
}

// TakesReloads reports whether reloads of the given size, of keys whose deadlines were not known, have another cause than
// expiry. That may be a surge, a job, or evictions that are not reported: enough was written just before to have pushed the keys out.
func (j *Judge) TakesReloads(p *model.Pattern, start, at eventtime.Time, bytes float64) bool {
	s := j.surges.Of(p)
	if s.incident == nil && p.MayBeCache() {
		j.lookForSurge(s, p, at)
	}
	if s.incident != nil && s.incident.Cause == report.CauseInvalidation || p.NeverExpires() || j.passesForReloads(p, start, at, false) {
		return true
	}
	if j.presumed || j.Model.Sources.SeeEvictions() {
		return j.presumed
	}
	writes, from := &j.Model.History.OtherWrites, start.Add(-pushSpan)
	written := float64(writes.Sum(from, at))
	if model.SizeUnit*written < bytes/2 || written < 2*stormFactor*j.Model.CalmRate(writes, from)*at.Sub(from).Seconds() {
		return false
	}
	if !j.Busy() {
		j.expectReloads(model.BulkLoss{Cause: report.CauseEviction, At: start, Node: p.Node})
		j.presumed = true
	}
	return true
}
