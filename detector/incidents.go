package detector

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	maxOpenIncidents  = 1000
	maxEndedIncidents = 1000
	maxNotes          = 50
	// keyCountAge is how old a pattern's count of keys may be in an incident of one key. Counting is dear.
	keyCountAge = 2 * time.Second
	// criticalSpan is the span within which loads add up to a critical incident.
	criticalSpan = 10 * time.Second
)

// incident is an Incident that is still being written.
type incident struct {
	Incident
	start, end instant
	// pattern is nil, and query set from the start, if it shows only in the database's log.
	pattern *pattern
	query   *query
	// ids are those of its key. seenLoads are the loads that Redis showed.
	ids           []uint64
	seenLoads     uint64
	criticalLoads uint64
	loads         series
	clients       *clientTally
	// counted is the number of loads still to come that OriginLoads already includes.
	counted uint64
	// announced is true once the incident is in the totals, and listed if it is also in the log.
	announced, listed bool
}

// incidentLog holds the open incidents, a bounded history and the totals.
type incidentLog struct {
	open  []*incident
	ended []Incident
	// endedKeys holds the keys of those that have ended, to spare most new ones a search among them.
	endedKeys map[string]bool
	// settling holds those that have ended, and whose timeline is not complete.
	settling []*incident
	totals   map[Kind]*KindTotal
	notes    []Note
}

func (l *incidentLog) total(kind Kind) *KindTotal {
	if l.totals == nil {
		l.totals = map[Kind]*KindTotal{}
	}
	if l.totals[kind] == nil {
		l.totals[kind] = &KindTotal{Kind: kind}
	}
	return l.totals[kind]
}

// newIncident prepares an incident about a pattern or, if t is given, about one key.
func (d *Detector) newIncident(kind Kind, p *pattern, t *trackedKey, start instant) *incident {
	in := &incident{start: start, pattern: p, criticalLoads: uint64(p.thresholds.CriticalLoads)}
	in.Incident = Incident{Kind: kind, Severity: Warning, Node: p.node, DB: p.db, Pattern: p.name, Start: start.UTC()}
	in.ReadRate, _ = p.usualRate(&p.history.reads, start)
	distinct := &p.window.Window().distinct
	if t == nil || d.now.Sub(p.countedAt).Abs() >= keyCountAge {
		distinct.Count()
		p.countedAt = d.now
	}
	in.PatternKeys = distinct.LastCount()
	if _, period, ok := p.slots.nextTurn(d.now); ok {
		in.SlotSeconds = period.Seconds()
	}
	in.Estimated = d.sampling()
	subject := xxh3.HashString(p.name)
	if t != nil {
		in.Key, in.Node, in.DB, in.DistinctKeys, subject = t.key, t.node, t.db, 1, t.state.hash
		in.ReadRate, in.ids, in.Slot, in.OneField = t.meanReads, t.ids, t.slot, t.field
	}
	in.ID = d.incidentID(kind, subject, start)
	return in
}

// newLogIncident prepares an incident that shows only in the log. start is by the log's clock.
func (d *Detector) newLogIncident(kind Kind, q *query, subject uint64, start instant) *incident {
	start = start.Add(-d.log.skew.offset)
	in := &incident{start: start, query: q, criticalLoads: uint64(d.config.Thresholds.CriticalLoads)}
	in.Incident = Incident{
		ID: d.incidentID(kind, subject, start), Kind: kind, Severity: Warning, Start: start.UTC(), Query: q.Text, Estimated: d.log.sampled(),
	}
	return in
}

func (d *Detector) incidentID(kind Kind, subject uint64, start instant) string {
	return fmt.Sprintf("%016x", xxh3.HashString(fmt.Sprint(kind, subject, int64(start), d.config.Keyspace+d.config.Cache)))
}

// open announces an incident.
func (d *Detector) open(in *incident) {
	l := &d.incidents
	if d.replayed && l.endedKeys[in.Key] && slices.ContainsFunc(l.ended, func(past Incident) bool { return past.ID == in.ID }) {
		return
	}
	d.claimStatements(in)
	in.Cache = d.config.Cache
	in.DetectedAt, in.announced = max(d.now, in.start).UTC(), true
	d.linkRepeat(in)
	total := l.total(in.Kind)
	total.Incidents++
	total.OriginLoads += in.OriginLoads
	if in.Severity == Critical {
		total.Critical++
	}
	if len(l.open) == maxOpenIncidents {
		d.dropped.Incidents++
		return
	}
	if len(l.open) < maxTimelines {
		d.chart(in)
	}
	l.open, in.listed = append(l.open, in), true
	if d.config.OnIncident != nil {
		d.config.OnIncident(advised(in.snapshot()))
	}
}

// addLoads books origin loads at the time they happened.
func (d *Detector) addLoads(in *incident, at instant, loads uint64) {
	in.seenLoads += loads
	known := min(loads, in.counted)
	in.counted -= known
	if loads -= known; loads == 0 {
		return
	}
	in.OriginLoads += loads
	in.loads.Add(at, loads)
	end := at.Add(step)
	in.PeakRate = max(in.PeakRate, float64(in.loads.Sum(end.Add(-time.Second), end)))
	worsened := in.Severity != Critical && in.OriginLoads >= in.criticalLoads &&
		in.loads.Sum(end.Add(-criticalSpan), end) >= in.criticalLoads
	if worsened {
		in.Severity = Critical
	}
	if in.announced {
		total := d.incidents.total(in.Kind)
		total.OriginLoads += loads
		if worsened {
			total.Critical++
		}
	}
}

// addLoggedLoads books loads that only the database's log has shown so far.
func (d *Detector) addLoggedLoads(in *incident, loads uint64) {
	seen, counted := in.seenLoads, in.counted
	in.counted = 0
	d.addLoads(in, cmp.Or(in.end, d.now), loads)
	in.seenLoads, in.counted = seen, counted+loads
}

// amend brings the record of an incident up to date, if it has ended.
func (l *incidentLog) amend(in *incident) {
	for i := len(l.ended) - 1; i >= 0 && in.end != 0; i-- {
		if l.ended[i].ID == in.ID {
			l.ended[i] = in.snapshot()
			return
		}
	}
}

// end closes an incident as of the given time.
func (d *Detector) end(in *incident, at instant) {
	l := &d.incidents
	if !in.listed {
		return
	}
	in.end = max(at, in.start)
	in.End = in.end.UTC()
	d.endClaim(in)
	l.open = slices.DeleteFunc(l.open, func(other *incident) bool { return other == in })
	if len(l.ended) == maxEndedIncidents {
		d.dropped.Incidents += uint64(l.trim())
	}
	d.chart(in)
	if len(l.settling) < maxTimelines {
		l.settling = append(l.settling, in)
	}
	ended := in.snapshot()
	l.noteEndedKey(ended.Key)
	if l.ended = append(l.ended, ended); len(l.ended) > maxTimelines {
		l.ended[len(l.ended)-1-maxTimelines].Timeline = nil
	}
	if d.config.OnIncident != nil {
		d.config.OnIncident(advised(ended))
	}
}

func (l *incidentLog) noteEndedKey(key string) {
	if l.endedKeys == nil || len(l.endedKeys) == 2*maxEndedIncidents {
		l.endedKeys = map[string]bool{}
		for i := range l.ended {
			l.endedKeys[l.ended[i].Key] = true
		}
	}
	l.endedKeys[key] = true
}

// withdraw takes back ended incidents that later evidence has explained away. It does so only in a
// report on a whole input: an exporter has announced them, and its counters must not fall.
func (d *Detector) withdraw(wrong func(*Incident) bool) {
	l := &d.incidents
	if d.config.Window > 0 {
		return
	}
	l.ended = slices.DeleteFunc(l.ended, func(in Incident) bool {
		if !wrong(&in) {
			return false
		}
		total := l.total(in.Kind)
		total.Incidents, total.OriginLoads = total.Incidents-1, total.OriginLoads-in.OriginLoads
		if in.Severity == Critical {
			total.Critical--
		}
		return true
	})
}

// trim drops a tenth of the history from its older half, warnings before critical incidents.
func (l *incidentLog) trim() (dropped int) {
	const share = maxEndedIncidents / 10
	kept := l.ended[:0]
	for i := range l.ended {
		if dropped < share && i < maxEndedIncidents/2 && l.ended[i].Severity != Critical {
			dropped++
		} else {
			kept = append(kept, l.ended[i])
		}
	}
	l.ended = slices.Delete(kept, 0, share-dropped)
	return share
}

func (in *incident) snapshot() Incident {
	out := in.Incident
	out.Clients = []Client{}
	if in.clients != nil {
		out.Hosts, out.Clients = in.clients.hosts(), in.clients.busiest()
		if in.Estimated {
			in.clients.scale(out.Clients, in.OriginLoads)
		}
	}
	return out
}

// advised returns a snapshot with its advice, which is put into words only for those that are shown.
func advised(in Incident) Incident {
	in.Advice = advise(&in)
	return in
}

// addNote records an observation, in place of an earlier one about the same key or pattern.
func (d *Detector) addNote(note Note) {
	l := &d.incidents
	note.At = d.now.UTC()
	same := func(n Note) bool {
		return n.Key == note.Key && n.Pattern == note.Pattern && (n.Key != "" || n.Text == note.Text)
	}
	if i := slices.IndexFunc(l.notes, same); i >= 0 {
		l.notes[i] = note
		return
	}
	l.notes = append(l.notes[max(len(l.notes)+1-maxNotes, 0):], note)
}
