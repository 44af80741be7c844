package incident

import (
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/report"
)

// The latest incident of maxRecalled subjects is kept for the next run.
const maxRecalled = 256

// Subject tells what an incident is about, without naming it.
type Subject struct {
	Kind     report.Kind `json:"kind"`
	Standing bool        `json:"standing,omitempty"`
	DB       uint32      `json:"db"`
	Hash     uint64      `json:"hash"`
}

// Memory is the latest incident of a subject, as it is stored. One with no End was still going on.
type Memory struct {
	Subject  Subject         `json:"subject"`
	Incident report.Incident `json:"incident"`
	// HotKey is a hot key's hash. It is still known by that when its pattern has changed since it opened.
	HotKey uint64 `json:"hot_key,omitempty"`
}

func memoryOf(in *report.Incident) Memory {
	m := Memory{Subject: subjectOf(in), Incident: essentials(in)}
	if in.Kind == report.HotKey {
		m.HotKey = xxh3.HashString(in.Key)
	}
	return m
}

func (m *Memory) sameAs(other *Memory) bool {
	a, b := m.Subject, other.Subject
	return a == b || m.HotKey != 0 && m.HotKey == other.HotKey && a.Standing == b.Standing && a.DB == b.DB
}

func subjectOf(in *report.Incident) Subject {
	name := in.Pattern + "\x00" + in.Key
	switch {
	case in.Kind == report.Avalanche:
		name = ""
	case in.Kind == report.Penetration && in.Pattern != "": // its Key comes and goes with the number of ids
		name = in.Pattern
	case in.LogOnly():
		name = in.Query
	}
	return Subject{in.Kind, in.Standing, in.DB, xxh3.HashString(name)}
}

// Memories returns what there is to store, oldest first. It holds real keys and patterns, which Unnamed takes out.
func (l *Log) Memories() (out []Memory) {
	seen := map[Subject]bool{}
	add := func(m Memory) {
		if !seen[m.Subject] && len(out) < maxRecalled {
			seen[m.Subject], out = true, append(out, m)
		}
	}
	for _, open := range l.open {
		add(memoryOf(new(open.snapshot())))
	}
	if l.model.Resuming(l.model.Now) {
		for _, m := range l.interrupted {
			add(m)
		}
	}
	for i := len(l.ended) - 1; i >= 0 && len(out) < maxRecalled; i-- {
		if in := &l.ended[i]; !in.Standing {
			add(memoryOf(in))
		}
	}
	for _, m := range slices.Backward(l.recalled) {
		add(m)
	}
	slices.Reverse(out)
	return out
}

// essentials returns what it takes to go on with an incident, to count its repeats and to forecast the next.
func essentials(in *report.Incident) report.Incident {
	out := report.Incident{
		ID: in.ID, Kind: in.Kind, Severity: in.Severity, Standing: in.Standing, Cause: in.Cause, Node: in.Node, DB: in.DB, Key: in.Key, Pattern: in.Pattern,
		Start: in.Start, End: in.End, DetectedAt: in.DetectedAt, Repeat: in.Repeat, TTLSeconds: in.TTLSeconds, ReadRate: in.ReadRate, LoadSeconds: in.LoadSeconds,
		OriginLoads: in.OriginLoads, OriginSeconds: in.OriginSeconds, Misses: in.Misses, Reads: in.Reads, Writes: in.Writes, DistinctKeys: in.DistinctKeys, PeakRate: in.PeakRate,
	}
	if in.Open() {
		out.Timeline = in.Timeline
	}
	return out
}

// Unnamed returns m without its key and pattern.
func (m Memory) Unnamed() Memory {
	m.Incident.Key, m.Incident.Pattern = "", ""
	return m
}

// Recall takes in what an earlier run has stored, whose last time was stopped.
func (l *Log) Recall(from []Memory, stopped time.Time) {
	l.recalled = slices.Clone(from[max(len(from)-maxRecalled, 0):])
	for i := range l.recalled {
		if in := &l.recalled[i].Incident; in.Open() {
			if l.model.Resumed() && (in.Kind == report.HotKey || in.Kind == report.Penetration) {
				l.interrupted = append(l.interrupted, l.recalled[i])
			}
			in.End, in.Timeline = stopped, nil
		}
	}
}

// resume makes an incident the rest of one that a restart has cut short, if there is one.
func (l *Log) resume(in *Incident) bool {
	if len(l.interrupted) == 0 || !l.model.Resuming(in.Began) {
		return false
	}
	now := memoryOf(&in.Incident)
	i := slices.IndexFunc(l.interrupted, func(m Memory) bool { return m.sameAs(&now) })
	if i < 0 {
		return false
	}
	was := l.interrupted[i].Incident
	in.ID, in.Start, in.DetectedAt, in.Repeat, in.Severity, in.Timeline = was.ID, was.Start, was.DetectedAt, was.Repeat, was.Severity, was.Timeline
	in.earlier, l.interrupted = &was, slices.Delete(l.interrupted, i, i+1)
	return true
}

// addEarlier adds the counts from before a restart.
func addEarlier(in, was *report.Incident) {
	in.OriginLoads, in.OriginSeconds, in.Misses = in.OriginLoads+was.OriginLoads, in.OriginSeconds+was.OriginSeconds, in.Misses+was.Misses
	in.Reads, in.Writes = in.Reads+was.Reads, in.Writes+was.Writes
	in.DistinctKeys, in.PeakRate = max(in.DistinctKeys, was.DistinctKeys), max(in.PeakRate, was.PeakRate)
}

// recalledLike returns the incident of an earlier run that in repeats, if any.
func (l *Log) recalledLike(in *report.Incident) *report.Incident {
	if len(l.recalled) == 0 {
		return nil
	}
	subject := subjectOf(in)
	for i := len(l.recalled) - 1; i >= 0; i-- {
		if m := &l.recalled[i]; m.Subject == subject || in.Key != "" && sameSubject(&m.Incident, in.Kind, in.Cause, in.DB, in.Key, in.Pattern) {
			return &m.Incident
		}
	}
	return nil
}

// recalledWithPeriods returns those of an earlier run that a forecast may rest on.
func (l *Log) recalledWithPeriods() (out []report.Incident) {
	for i := range l.recalled {
		if in := &l.recalled[i].Incident; in.Kind == report.Stampede && in.Key != "" && in.Repeat.GapSeconds > 0 && !l.endedKeys[in.Key] {
			out = append(out, *in)
		}
	}
	return out
}
