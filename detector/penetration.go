package detector

import (
	"time"

	"github.com/drover/drover/sketch"
)

// scanState looks for lookups of absent ids in one pattern.
type scanState struct {
	// absent counts them by the time of the lookup, and marked counts those that stored a marker.
	absent, marked series
	// excused counts the misses whose fills are taken to have been lost in a capture's gaps.
	excused series
	// The rest describes the current run of such lookups.
	since, last        instant
	samples, nullFills uint64
	distinct           sketch.Distinct
	clients            *clientTally
	// repeated is the last key that was busy enough to have its name kept.
	repeated string
	// stalled is true while the lookups are put down to an origin that does not answer.
	stalled  bool
	incident *incident
	// quietFrom is when the rate last fell low, and lastEnd is when the last scan ended.
	quietFrom, lastEnd instant
}

// countAbsent books a lookup that reached the origin, if there is one, and found nothing.
func (d *Detector) countAbsent(s *suspect) {
	p, weight := s.pattern, uint64(s.weight)
	scan := &p.scan
	if s.nullFill {
		scan.marked.Add(s.at, weight)
		scan.nullFills++
	} else if p.isCache() || scan.incident != nil {
		p.total.OriginLoads += weight
	}
	if scan.clients == nil {
		scan.clients, scan.since = &clientTally{}, s.at
	}
	scan.absent.Add(s.at, weight)
	scan.last = max(scan.last, s.at)
	scan.samples++
	scan.distinct.Add(s.hash)
	scan.clients.add(s.host, weight)
	if s.key.tracked != 0 {
		scan.repeated = d.tracked.at(s.key).key
	}
	if scan.incident != nil {
		d.addLoads(scan.incident, s.at, weight)
	}
	if !p.active {
		d.patterns.activate(p)
	}
}

// reviewScan opens, follows and ends a pattern's scan. It reports whether to look again soon.
func (d *Detector) reviewScan(p *pattern, at instant) bool {
	scan, thresholds := &p.scan, p.thresholds
	if !p.habits.allHit && at%instant(time.Second) == 0 {
		p.habits.allHit = p.alwaysHits(at)
	}
	if scan.clients == nil {
		return false
	}
	// Misses before this time have all been judged.
	settled := at.Add(-(p.patience() + step - 1).Truncate(step))
	if d.ending {
		settled = min(at, scan.last.Add(step))
	}
	if scan.incident == nil {
		d.lookForScan(p, settled)
	}
	low := float64(scan.absent.Sum(settled.Add(-time.Second), at)) < thresholds.ScanRate/2
	if !low {
		scan.quietFrom = settled
	}
	if in := scan.incident; in != nil {
		if at%instant(time.Second) == 0 || d.ending {
			scan.describe()
		}
		if settled.Sub(scan.quietFrom) < thresholds.ScanFor && !d.ending {
			return true
		}
		scan.describe()
		d.end(in, min(scan.last, scan.quietFrom.Add(step)))
		scan.incident, scan.lastEnd = nil, settled
	} else if !low && (settled.Sub(scan.since) < 4*thresholds.ScanFor || at%instant(time.Second) != 0) {
		return true
	}
	scan.distinct.Reset()
	scan.stalled = scan.stalled && !low
	scan.clients, scan.samples, scan.nullFills, scan.repeated = nil, 0, 0, ""
	return false
}

// alwaysHits reports whether the pattern has lately been read on several keys with hardly a miss.
func (p *pattern) alwaysHits(at instant) bool {
	from := at.Add(-2 * time.Second)
	reads := p.history.reads.Sum(from, at)
	return reads >= 20 && p.history.misses.Sum(from, at)*50 <= reads && p.window.Window().distinct.LastCount() >= 5
}

func (d *Detector) lookForScan(p *pattern, settled instant) {
	scan, rate, span := &p.scan, p.thresholds.ScanRate, p.thresholds.ScanFor
	from := settled.Add(-span)
	loads := scan.absent.Sum(from, settled)
	if from < scan.lastEnd || float64(loads) < rate*span.Seconds() {
		return
	}
	// The lookups must fill the span: one burst is not a scan.
	for t := from; t < settled; t = t.Add(time.Second) {
		if to := min(t.Add(time.Second), settled); float64(scan.absent.Sum(t, to)) < rate*to.Sub(t).Seconds()/2 {
			return
		}
	}
	mean := uint64(float64(loads) * step.Seconds() / span.Seconds())
	start := scan.absent.Onset(from, settled, max(mean/3, 1))
	if start > from || scan.absent.Sum(settled.Add(-step), settled) == 0 && !d.ending {
		return
	}

	marked := 2*scan.marked.Sum(from, settled) >= loads
	if !marked && !d.reachesOrigin(p, from, settled) {
		return
	}
	// The verdict may have had to wait for evidence that the pattern is a cache.
	for earliest := max(scan.lastEnd, settled.Add(-baselineSpan)); start > earliest; start = start.Add(-step) {
		if scan.absent.Sum(start.Add(-step), start) < max(mean/3, 1) || scan.absent.Sum(start.Add(-2*step), start) < mean {
			break
		}
	}
	if scan.since.Sub(start) < step {
		start = max(start, scan.since)
	}
	in := d.newIncident(Penetration, d.patterns.markedBy(p), nil, start)
	in.PatternKeys -= min(in.PatternKeys, scan.distinct.Count())
	in.Unconfirmed, in.clients = !marked && !p.isCache() && !p.link.provesLoads(), scan.clients
	for t := start - start%instant(step); t <= scan.last; t = t.Add(step) {
		d.addLoads(in, t, scan.absent.Sum(t, t.Add(step)))
	}
	if !marked && !p.isCache() {
		p.total.OriginLoads += in.OriginLoads
	}
	scan.incident = in
	scan.describe()
	d.open(in)
}

// reachesOrigin reports whether the misses that went unfilled between from and to were loads of
// absent ids.
func (d *Detector) reachesOrigin(p *pattern, from, to instant) bool {
	h := &p.history
	if !p.isCache() {
		if p.link.provesLoads() && p.mayBeCache() {
			return true
		}
		// A flag that was never set is asked for over and over too.
		if p.seemsCache() && (p.habits.preloads >= 5 || p.scan.distinct.Count() >= uint64(p.thresholds.ScanRate)) {
			return true
		}
		if !p.isMarker && !p.habits.otherUse() {
			d.addNote(Note{Pattern: p.name, Text: "Misses here are never filled. That is normal for flags and denylists; " +
				"if this is a cache, it is being asked for ids that do not exist."})
		}
		return false
	}
	if 4*p.habits.lateFills > p.habits.dataFills && p.habits.lateFills >= 5 {
		return false // readers are polling for results that do come
	}
	// When the origin stops answering, fills stop and the misses go on much as they were.
	before, seconds := from.Add(-time.Second), to.Sub(from).Seconds()
	fillsBefore, missesBefore := float64(h.firstFills.Sum(before, from)), float64(h.misses.Sum(before, from))
	misses := float64(h.misses.Sum(from, to)) / seconds
	stopped := float64(h.firstFills.Sum(from.Add(time.Second), to)) < fillsBefore*seconds/20
	if stopped && 2*fillsBefore > misses && misses < 1.5*missesBefore && 1.5*misses > missesBefore {
		p.scan.stalled = true
	}
	if p.scan.stalled = p.scan.stalled && h.firstFills.Sum(to.Add(-time.Second), d.now) == 0; p.scan.stalled {
		d.addNote(Note{Pattern: p.name, Text: "Fills have stopped while misses go on as before: the origin may be down or very slow."})
		return false
	}
	return true
}

// describe brings the open incident up to date with the run.
func (scan *scanState) describe() {
	in, distinct := scan.incident, scan.distinct.Count()
	// In a sample of ids that never repeat, each stands for as many as it weighs.
	if 10*distinct >= 9*scan.samples {
		distinct = in.OriginLoads
	}
	in.DistinctKeys, in.Key = min(distinct, in.OriginLoads), ""
	if in.Defence = ""; 2*scan.nullFills >= scan.samples {
		in.Defence = UnusedMarkers
		if 2*in.DistinctKeys < in.OriginLoads {
			in.Defence = IgnoredMarkers
		}
	}
	if distinct == 1 {
		in.Key = scan.repeated
	}
}
