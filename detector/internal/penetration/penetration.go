// Package penetration finds the patterns in which lookups of ids that do not exist keep reaching the origin.
package penetration

import (
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

// Kind names this judge's incidents, and the evidence that it needs.
var Kind = judge.Kind{Name: report.Penetration, Needs: judge.Fills | judge.Outcomes | judge.Patterns | judge.AllReaders | judge.RowCounts}

const (
	step = eventtime.Step
	// A run that is no incident after patientSpans times the threshold's span starts afresh, so that a later one does not inherit its clients
	// and ids.
	patientSpans = 4
	// An incident begins where its lookups reach a third of their mean, so that stray ones before it do not date it.
	onsetShare = 3
	// Ids are taken never to repeat if nine in ten lookups are of a new one, as their count is only an estimate.
	newIDs, ofLookups = 9, 10
	// An origin that stalls leaves misses unfilled too. It shows as fills below a twentieth of their rate, while the misses stay within
	// levelFactor of theirs; a scan adds misses.
	stoppedShare, levelFactor = 20, 1.5
)

// Judge finds penetrations.
type Judge struct {
	judge.Base
	patterns model.PerPattern[state]
}

// state describes a pattern's current run of lookups that found nothing.
type state struct {
	since, last        eventtime.Time
	lookups, nullFills uint64
	distinct           sketch.Distinct
	// clients is nil between runs.
	clients *model.Clients
	// repeated is the last key that was busy enough to have its name kept.
	repeated string
	// stalled is true while the lookups are put down to an origin that does not answer.
	stalled  bool
	incident *incident.Incident
	// quietFrom is when the rate last fell low, and lastEnd is when the last incident ended.
	quietFrom, lastEnd eventtime.Time
}

// New returns a judge.
func New(base judge.Base) *Judge {
	j := &Judge{Base: base, patterns: model.AttachToPatterns[state](base.Model)}
	base.Model.FoundAbsent.Listen(j.count)
	base.Model.SampledMiss.Listen(func(miss model.SampledMiss) {
		if s := j.patterns.Of(miss.Pattern); s.clients != nil {
			s.clients.Add(miss.Host, 1)
		}
	})
	return j
}

// ForgetTimes starts afresh.
func (j *Judge) ForgetTimes() { j.patterns.Reset(j.Model) }

func (j *Judge) count(l *model.Lookup) {
	s, weight := j.patterns.Of(l.Pattern), uint64(l.Weight)
	if s.clients == nil {
		s.clients, s.since = &model.Clients{}, l.At
	}
	s.last, s.lookups = max(s.last, l.At), s.lookups+1
	s.distinct.Add(l.Hash)
	s.clients.Add(l.Host, weight)
	if name, known := j.Model.NameOf(l); known {
		s.repeated = name
	}
	if l.NullFill {
		s.nullFills++
	} else if s.incident != nil {
		j.Model.ConfirmAbsentLoads(l.Pattern, weight)
	}
	if s.incident != nil {
		j.Incidents.AddLoads(s.incident, l.At, weight)
	}
}

// ReviewPattern opens, follows and ends a pattern's penetration.
func (j *Judge) ReviewPattern(p *model.Pattern, at eventtime.Time) (busy bool) {
	m, s, thresholds := j.Model, j.patterns.Of(p), p.Thresholds
	if s.clients == nil {
		return false
	}
	// Misses before this time have all been settled.
	settled := at.Add(-(p.FillTimeout() + step - 1).Truncate(step))
	if m.Ending {
		settled = min(at, s.last.Add(step))
	}
	if s.incident == nil {
		j.look(s, p, settled)
	}
	low := float64(p.History.Absent.Sum(settled.Add(-time.Second), at)) < thresholds.ScanRate/2
	if !low {
		s.quietFrom = settled
	}
	if in := s.incident; in != nil {
		if m.Every(time.Second, at) {
			s.describe()
		}
		if settled.Sub(s.quietFrom) < thresholds.ScanFor && !m.Ending {
			return true
		}
		s.describe()
		j.Incidents.End(in, min(s.last, s.quietFrom.Add(step)))
		s.incident, s.lastEnd = nil, settled
	} else if !low && (settled.Sub(s.since) < patientSpans*thresholds.ScanFor || !eventtime.IsWhole(at, time.Second)) {
		return true
	}
	s.distinct.Reset()
	s.stalled = s.stalled && !low
	s.clients, s.lookups, s.nullFills, s.repeated = nil, 0, 0, ""
	return false
}

func (j *Judge) look(s *state, p *model.Pattern, settled eventtime.Time) {
	m, absent, rate, span := j.Model, &p.History.Absent, p.Thresholds.ScanRate, p.Thresholds.ScanFor
	from := settled.Add(-span)
	loads := absent.Sum(from, settled)
	if from < s.lastEnd || float64(loads) < rate*span.Seconds() {
		return
	}
	// The lookups must fill the span: one burst is not enough.
	for t := from; t < settled; t = t.Add(time.Second) {
		if to := min(t.Add(time.Second), settled); float64(absent.Sum(t, to)) < rate*to.Sub(t).Seconds()/2 {
			return
		}
	}
	mean := uint64(float64(loads) * step.Seconds() / span.Seconds())
	floor := max(mean/onsetShare, 1)
	start := absent.Onset(from, settled, floor)
	if start > from || absent.Sum(settled.Add(-step), settled) == 0 && !m.Ending {
		return
	}
	marked := 2*p.History.Marked.Sum(from, settled) >= loads
	if !marked && !j.reachesOrigin(s, p, from, settled) {
		return
	}
	// The verdict may have had to wait for evidence that the pattern is a cache.
	for earliest := max(s.lastEnd, settled.Add(-model.UsualSpan)); start > earliest; start = start.Add(-step) {
		if absent.Sum(start.Add(-step), start) < floor || absent.Sum(start.Add(-2*step), start) < mean {
			break
		}
	}
	if s.since.Sub(start) < step {
		start = max(start, s.since)
	}
	in := j.Incidents.OfPattern(report.Penetration, m.MarkedBy(p), start)
	in.PatternKeys -= min(in.PatternKeys, s.distinct.Count())
	in.Unconfirmed, in.Tally = !marked && !p.IsCache() && !m.LogProvesLoads(p), s.clients
	if j.Incidents.CountSteps(in, eventtime.Floor(start, step), s.last+1, absent.Sum); !marked {
		m.ConfirmAbsentLoads(p, in.OriginLoads)
	}
	s.incident = in
	s.describe()
	j.Incidents.Open(in)
}

// reachesOrigin reports whether the misses that went unfilled between from and to were loads of absent ids.
func (j *Judge) reachesOrigin(s *state, p *model.Pattern, from, to eventtime.Time) bool {
	if p.IsCache() {
		return !p.Polled() && !j.originHasStalled(s, p, from, to)
	}
	// A flag that was never set is asked for over and over too.
	if j.Model.LogProvesLoads(p) && p.MayBeCache() || p.SeemsCache() && (p.Preloaded() || s.distinct.Count() >= uint64(p.Thresholds.ScanRate)) {
		return true
	}
	if !p.IsMarker() && !p.OtherUse() {
		j.Incidents.Note(report.Note{Pattern: p.Name, Text: "Misses here are never filled. That is normal for flags and denylists; " +
			"if this is a cache, it is being asked for ids that do not exist."})
	}
	return false
}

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

// describe brings the open incident up to date with the run.
func (s *state) describe() {
	in, distinct := s.incident, s.distinct.Count()
	// In a sample of ids that never repeat, each stands for as many as it weighs.
	if ofLookups*distinct >= newIDs*s.lookups {
		distinct = in.OriginLoads
	}
	in.DistinctKeys, in.Key = min(distinct, in.OriginLoads), ""
	if in.Defence = ""; 2*s.nullFills >= s.lookups {
		in.Defence = report.UnusedMarkers
		if 2*in.DistinctKeys < in.OriginLoads {
			in.Defence = report.IgnoredMarkers
		}
	}
	if distinct == 1 {
		in.Key = s.repeated
	}
}
