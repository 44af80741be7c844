package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

const (
	maxOpen = 1000
	// An exporter has a history beside its report. The report on a whole input has not, and keeps more.
	maxEnded, maxEndedInAll = 1000, 5000
	maxNotes                = 50
)

// Log holds the open incidents, a bounded history and the totals.
type Log struct {
	// Opening is sent before an incident is announced or joins another, and Ending before it goes into the history.
	Opening, Ending model.Signal[*Incident]

	model    *model.Model
	cache    string
	announce func(report.Incident)

	open  []*Incident
	ended []report.Incident
	// held are those that wait to see whether they are part of another.
	held []*Incident
	// endedKeys holds the keys of those that have ended, to spare most new ones a search among them.
	endedKeys map[string]bool
	// settling holds those that have ended, and whose timeline is not complete.
	settling []*Incident
	// largest lists the older ones that keep their timelines, largest first.
	largest []sized
	// recalled are those of an earlier run, and interrupted the ones among them that may still be going on.
	recalled, interrupted []Memory
	totals                map[report.Kind]*report.KindTotal
	notes                 []report.Note
	dropped               uint64
}

// NewLog returns an empty log for a cache. If announce is set, it is called when an incident opens and again when it ends.
func NewLog(m *model.Model, cache string, announce func(report.Incident)) *Log {
	l := &Log{model: m, cache: cache, announce: announce, totals: map[report.Kind]*report.KindTotal{}}
	for _, kind := range report.Kinds() {
		l.totals[kind] = &report.KindTotal{Kind: kind}
	}
	return l
}

func (l *Log) capacity() int {
	if l.model.Config.Window == 0 {
		return maxEndedInAll
	}
	return maxEnded
}

func (l *Log) total(kind report.Kind) *report.KindTotal { return l.totals[kind] }

// Open announces an incident, unless it is part of another. One that a replay has shown before is left out, and one that
// finds the log full is only counted in the totals. The judge goes on with any of them as usual.
func (l *Log) Open(in *Incident) {
	if l.model.Replayed && l.endedKeys[in.Key] && slices.ContainsFunc(l.ended, func(past report.Incident) bool { return past.ID == in.ID }) {
		return
	}
	if lead := l.leadOf(in); lead != nil {
		l.Join(in, lead)
		return
	}
	if l.Opening.Send(in); !l.hold(in) {
		l.list(in)
	}
}

func (l *Log) list(in *Incident) {
	in.Cache, in.DetectedAt = l.cache, max(l.model.Now, in.Began).UTC()
	resumed, total := l.resume(in), l.total(in.Kind)
	if !in.Standing && !resumed {
		l.linkRepeat(in)
		l.grade(in)
		if total.Incidents++; in.Severity == report.Critical {
			total.Critical++
		}
	}
	if in.counted = !in.Standing; in.counted {
		total.OriginLoads += in.OriginLoads
	} else {
		total.Standing++
		l.grade(in)
	}
	l.noteRate(in)
	if len(l.open) == maxOpen {
		l.dropped++
		return
	}
	if len(l.open) < maxTimelines {
		l.draw(in)
	}
	l.open, in.listed = append(l.open, in), true
	if l.announce != nil && !resumed {
		l.announce(advised(in.snapshot()))
	}
}

// End closes an incident as of the given time, or once its parts have ended too.
func (l *Log) End(in *Incident, at eventtime.Time) {
	if in.parts.endAt = max(in.parts.endAt, at, in.Began); in.parts.open > 0 {
		in.parts.over = true
		return
	}
	in.Ended, in.parts.over = in.parts.endAt, false // a part that joins late must not end it again
	in.End, in.CurrentRate = in.Ended.UTC(), 0
	l.Ending.Send(in)
	if l.leave(in); in.listed {
		l.retire(in)
	}
}

// retire moves an incident that has ended to the history.
func (l *Log) retire(in *Incident) {
	l.grade(in)
	l.open = slices.DeleteFunc(l.open, func(other *Incident) bool { return other == in })
	if len(l.ended) == l.capacity() {
		l.trim()
	}
	l.draw(in)
	if len(l.settling) < maxTimelines {
		l.settling = append(l.settling, in)
	}
	ended := in.snapshot()
	l.noteEndedKey(ended.Key)
	if l.ended = append(l.ended, ended); len(l.ended) > maxTimelines {
		l.ageTimeline(&l.ended[len(l.ended)-1-maxTimelines])
	}
	if l.announce != nil {
		l.announce(advised(ended))
	}
}

// Review is for every tick, after the judges' own.
func (l *Log) Review(at eventtime.Time) {
	l.reviewHeld()
	for _, in := range l.open {
		l.grade(in)
	}
	if l.model.Every(time.Second, at) {
		l.drawTimelines()
	}
}

// Busy reports whether Review has work to do.
func (l *Log) Busy() bool { return len(l.settling) > 0 || len(l.held) > 0 }

// Amend brings the record of an incident up to date, if it has ended.
func (l *Log) Amend(in *Incident) {
	l.grade(in)
	for i := len(l.ended) - 1; i >= 0 && in.Ended != 0 && in.listed; i-- {
		if l.ended[i].ID == in.ID {
			l.ended[i] = in.snapshot()
			return
		}
	}
}

func (l *Log) noteEndedKey(key string) {
	if l.endedKeys == nil || len(l.endedKeys) == 2*l.capacity() {
		l.endedKeys = map[string]bool{}
		for i := range l.ended {
			l.endedKeys[l.ended[i].Key] = true
		}
	}
	l.endedKeys[key] = true
}

// Withdraw takes back ended incidents that later evidence has explained away. It does so only in a
// report on a whole input: an exporter has announced them, and its counters must not fall.
func (l *Log) Withdraw(wrong func(*report.Incident) bool) {
	if l.model.Config.Window > 0 {
		return
	}
	l.ended = slices.DeleteFunc(l.ended, func(in report.Incident) bool {
		if in.Standing || !wrong(&in) {
			return false
		}
		total := l.total(in.Kind)
		if total.Incidents, total.OriginLoads = total.Incidents-1, total.OriginLoads-in.OriginLoads; in.Severity == report.Critical {
			total.Critical--
		}
		return true
	})
}

// trim drops a tenth of the history from its older half: warnings before critical incidents, and the small before the large.
func (l *Log) trim() {
	older := make([]*report.Incident, len(l.ended)/2)
	for i := range older {
		older[i] = &l.ended[i]
	}
	slices.SortStableFunc(older, func(a, b *report.Incident) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.OriginLoads, b.OriginLoads))
	})
	const tenth = 10
	for _, in := range older[:len(l.ended)/tenth] {
		in.ID = ""
		l.dropped++
	}
	l.ended = slices.DeleteFunc(l.ended, func(in report.Incident) bool { return in.ID == "" })
}

// Note records an observation, in place of an earlier one about the same key or pattern.
func (l *Log) Note(note report.Note) {
	note.At = l.model.Now.UTC()
	same := func(n report.Note) bool {
		return n.Key == note.Key && n.Pattern == note.Pattern && (n.Key != "" || n.Text == note.Text)
	}
	if i := slices.IndexFunc(l.notes, same); i >= 0 {
		l.notes[i] = note
		return
	}
	l.notes = append(l.notes[max(len(l.notes)+1-maxNotes, 0):], note)
}

// AddTo puts the incidents, the notes and the totals into a report that has its forecasts.
func (l *Log) AddTo(r *report.Report) {
	for i := range l.ended {
		if l.ended[i].Advice == nil {
			l.ended[i] = advised(l.ended[i])
		}
	}
	earlier := l.recalledWithPeriods()
	all := append(append(make([]report.Incident, 0, len(earlier)+len(l.ended)+len(l.open)), earlier...), l.ended...)
	for _, in := range l.open {
		all = append(all, advised(in.snapshot()))
	}
	r.Incidents = all[len(earlier):]
	slices.SortStableFunc(r.Incidents, report.ByStart)
	r.Forecasts = linkForecasts(all, r.Forecasts, l.model.Now.UTC())
	r.Notes, r.Dropped.Incidents = append([]report.Note{}, l.notes...), l.dropped
	for _, kind := range report.Kinds() {
		r.Totals = append(r.Totals, *l.total(kind))
	}
}

// Recent returns the incidents that are open, or have ended within the given span.
func (l *Log) Recent(span time.Duration) (recent []report.Incident) {
	for _, in := range l.open {
		recent = append(recent, in.Incident)
	}
	for _, in := range slices.Backward(l.ended) {
		if l.model.Now.UTC().Sub(in.End) > span {
			break
		}
		recent = append(recent, in)
	}
	return recent
}
