package sqlmatch

import (
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	// Only a whole log may clear a miss. Some statements always go unmatched, so it is whole with wholeOverall of a pattern's fills, and
	// wholeLately of those in recentSpan. That takes fewestFills to tell.
	wholeOverall, wholeLately, recentSpan, fewestFills = 0.8, 0.5, 3 * time.Second, 8
	// One query can fill several keys, but a whole log has a read for every fillsPerRead fills.
	fillsPerRead = 4
	reviewEvery  = 500 * time.Millisecond
)

// coverage is how much of a pattern's loads the log holds.
type coverage struct {
	// loggedFills counts the filled misses that a query of its own answered. whole is true if that is nearly all of them, and
	// lacking if it is under half.
	loggedFills    eventtime.Series
	whole, lacking bool
	// numbered is true if its keys end in a number, which a query would hold as it is.
	numbered bool
	// unfilled is a moving count of misses with no fill. The asked ones had a statement with their id, and the empty ones found no row.
	unfilled, asked, empty float64
	// straying is what strays found as of straysAt.
	straying bool
	straysAt Time
}

// judgedTo returns how far the log has been matched with the misses, by the cache's clock.
func (l *Log) judgedTo() Time {
	if l.model.Ending {
		return l.model.Now.Add(step)
	}
	return min(l.logTime().Add(-l.skew.offset), l.model.Now.Add(-logDelay))
}

// ReviewPattern learns whether the log holds the loads of a pattern. A recent lack outweighs the past.
func (l *Log) ReviewPattern(p *model.Pattern, at Time) {
	if !l.present || !l.model.Every(reviewEvery, at) {
		return
	}
	k, took, to := l.links.Of(p), p.LoadTime(), l.judgedTo().Add(-p.FillTimeout())
	share := func(span time.Duration) (float64, bool) {
		from := to.Add(-span)
		fills := p.History.FirstFills.Sum(from.Add(took), to.Add(took))
		return float64(k.loggedFills.Sum(from.Add(-step), to.Add(step))) / float64(max(fills, 1)), fills >= fewestFills
	}
	if overall, known := share(model.UsualSpan); known {
		lately, knownLately := share(recentSpan)
		k.whole, k.lacking = k.query != nil && overall >= wholeOverall && (lately >= wholeLately || !knownLately), overall < wholeLately
	}
}

// isPartial reports whether the log is seen to lack loads. That a pattern matches no statement does not show it: its keys may hide
// their ids, and its origin may be no database.
func (l *Log) isPartial() bool {
	var covered, uncovered bool
	var fills uint64
	for p := range l.model.Patterns() {
		if k := l.links.Of(p); p.IsCache() {
			if k.lacking && k.sole && k.numbered && l.answersFew(k) {
				return true
			}
			covered = covered || k.query != nil && (!k.lacking || !k.sole)
			uncovered = uncovered || k.lacking && k.numbered && k.query == nil && !l.model.IDsUnmatchable()
			fills += p.Fills()
		}
	}
	if l.sampled() || !covered && (uncovered || fills >= fillsPerRead*max(l.reads, fewestFills) && l.logHas(l.model.Now.Add(-longestWait))) {
		return true
	}
	// A pattern of a few keys has too few fills to judge by, but its stampedes tell.
	return slices.ContainsFunc(l.attributions, func(a *attribution) bool {
		in := a.incident
		return in.Kind == report.Stampede && in.Ended != 0 && l.logHas(in.Ended.Add(logDelay+step)) &&
			2*in.DatabaseLoads < in.SeenLoads() && (!covered || a.byID && a.query.loads == in.Subject)
	})
}

// answersFew reports whether the query of a pattern is the likeliest there is for it, and yet has under half of its misses.
func (l *Log) answersFew(k *link) bool {
	return !slices.ContainsFunc(k.candidates, func(c candidate) bool {
		q := l.queries.Get(c.query)
		return q != nil && 2*c.answered >= k.absences && c.shareOf(c.shared, q) >= keptShare
	})
}

// logHas reports whether the log is likely to be complete up to what a miss at the given time caused.
func (l *Log) logHas(missed Time) bool {
	return l.logTime() >= missed.Add(l.skew.offset+step) || l.model.Ending
}
