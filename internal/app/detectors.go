package app

import (
	"maps"
	"slices"

	"github.com/drover/drover/detector"
)

// detectors holds a detector for each keyspace, so that the keys of separate servers stay apart.
// There is a keyspace for each address given, for each master of a Sentinel, and for recordings.
type detectors struct {
	config     detector.Config
	all        []*detector.Detector
	byKeyspace map[string]*detector.Detector
	// recall, if set, returns what was learned of a keyspace before.
	recall func(keyspace string) *detector.Memory
}

func (s *detectors) of(keyspace string) *detector.Detector {
	d := s.byKeyspace[keyspace]
	if d == nil {
		config := s.config
		if config.Keyspace = keyspace; keyspace != "" && config.Keyspaces > 0 {
			// A Sentinel's masters come after the addresses were counted, and take ever smaller shares.
			config.Keyspaces = max(config.Keyspaces, len(s.all)+1)
		}
		config.Siblings = func() []*detector.Detector { return s.all }
		if s.recall != nil {
			config.Recall = func() *detector.Memory { return s.recall(keyspace) }
		}
		d = detector.New(config)
		s.all, s.byKeyspace[keyspace] = append(s.all, d), d
	}
	return d
}

func (s *detectors) keyspaceOf(d *detector.Detector) string {
	for keyspace, other := range s.byKeyspace {
		if other == d {
			return keyspace
		}
	}
	return ""
}

func (s *detectors) dropIfUnused(d *detector.Detector) {
	if r := d.Report(); r.Events+r.Commands+r.Statements+r.Unparsed == 0 {
		s.all = slices.DeleteFunc(s.all, func(other *detector.Detector) bool { return other == d })
		maps.DeleteFunc(s.byKeyspace, func(_ string, other *detector.Detector) bool { return other == d })
	}
}
