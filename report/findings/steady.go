package findings

import (
	"time"

	"github.com/drover/drover/report"
)

const (
	// settle is how long a finding must hold before it is listed. An incident's first loads come before the incident is known.
	settle = 5 * time.Second
	// A listed finding stays while it reaches keepBar of each bar, and for linger after that: longer than a report's window.
	keepBar = 0.5
	linger  = 3 * time.Minute
)

// Steady keeps the findings of a rolling report from coming and going with its window. The zero value is ready.
type Steady struct{ known map[subject]sighting }

// subject is what makes two findings the same. A pattern's biggest key may change.
type subject struct {
	kind                            report.FindingKind
	cache, keyspace, pattern, query string
}

func subjectOf(f *report.Finding) subject {
	return subject{f.Kind, f.Cache, f.Keyspace, f.Pattern, f.Query}
}

type sighting struct {
	report.Finding
	first, last time.Time
}

func (s sighting) listed() bool { return s.last.Sub(s.first) >= settle }

// Of returns the findings of the next masked report. For a report on a whole input they are those of the function Of.
func (s *Steady) Of(r *report.Report) []report.Finding {
	if !r.Rolling {
		return Of(r)
	}
	now := map[string]time.Time{"": r.End}
	for _, c := range r.Caches {
		now[c.Name] = c.End
	}
	next := map[subject]sighting{}
	for id, seen := range s.known {
		if seen.listed() && now[id.cache].Sub(seen.last).Abs() < linger {
			next[id] = seen
		}
	}
	if len(next) > 0 {
		for _, f := range find(r, keepBar) {
			if seen, ok := next[subjectOf(&f)]; ok {
				next[subjectOf(&f)] = sighting{f, seen.first, now[f.Cache]}
			}
		}
	}
	for _, f := range Of(r) {
		seen, ok := s.known[subjectOf(&f)]
		if !ok || seen.last.After(now[f.Cache]) {
			seen.first = now[f.Cache]
		}
		next[subjectOf(&f)] = sighting{f, seen.first, now[f.Cache]}
	}
	var listed []report.Finding
	s.known = map[subject]sighting{}
	for id, seen := range next {
		if seen.listed() {
			listed = append(listed, seen.Finding)
		} else {
			s.known[id] = seen
		}
	}
	listed = ranked(listed)
	for _, f := range listed {
		s.known[subjectOf(&f)] = next[subjectOf(&f)]
	}
	return listed
}
