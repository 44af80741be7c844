package detector

import (
	"cmp"
	"slices"

	"github.com/drover/drover/collector"
)

const maxSources = 1024

type source struct {
	name     string
	state    collector.SourceState
	commands uint64
}

// sourceList holds what each source has said of itself.
type sourceList struct {
	all    []*source
	byName map[string]*source
}

// update takes in a batch's news of its source, and reports whether the source has just gone down.
func (l *sourceList) update(batch *collector.Batch) (interrupted bool) {
	s := l.byName[batch.Node]
	if s == nil {
		if batch.State == nil || len(l.all) == maxSources {
			return false
		}
		if l.byName == nil {
			l.byName = map[string]*source{}
		}
		s = &source{name: batch.Node}
		l.all, l.byName[s.name] = append(l.all, s), s
	}
	s.commands += batch.Commands
	if batch.State != nil {
		interrupted = s.state.Up && !batch.State.Up
		s.state = *batch.State
	}
	return interrupted
}

func (l *sourceList) seeMisses() bool {
	return slices.ContainsFunc(l.all, func(s *source) bool { return s.state.Misses })
}

func (l *sourceList) seeEvictions() bool {
	return slices.ContainsFunc(l.all, func(s *source) bool { return s.state.Evictions })
}

func (l *sourceList) report() []Source {
	out := make([]Source, len(l.all))
	for i, s := range l.all {
		out[i] = Source{
			Name: s.name, Up: s.state.Up, Problem: s.state.Problem, SeesMisses: s.state.Misses,
			Commands: s.commands, Reconnects: s.state.Reconnects,
		}
	}
	return out
}

// blindSpots lists, once for each reason, the kinds of incident that could pass unseen.
func (d *Detector) blindSpots() []BlindSpot {
	spots := []BlindSpot{}
	add := func(reason, remedy string, kinds ...Kind) {
		for _, kind := range kinds {
			if !slices.ContainsFunc(spots, func(s BlindSpot) bool { return s.Kind == kind && s.Reason == reason }) {
				spots = append(spots, BlindSpot{Kind: kind, Reason: reason, Remedy: remedy})
			}
		}
	}
	for _, s := range d.sources.all {
		if !s.state.Up {
			add(s.name+" is not being watched.", cmp.Or(s.state.Problem, "drover keeps trying to connect."), Kinds()...)
			continue
		}
		if !s.state.Commands {
			add("Only notifications are seen, and they show neither hits nor who fills a key.",
				"Add MONITOR to the stream.", Kinds()...)
		}
		if !s.state.Misses {
			add("Misses are not reported, so a lookup of an absent id looks like a hit, unless it stores a null marker.",
				cmp.Or(s.state.Remedy, "Watch the server with --redis.enable-notifications."), Penetration)
		}
		if !s.state.Evictions {
			add("Evictions are not reported, so an eviction storm may pass unseen. A flush is seen.",
				cmp.Or(s.state.Remedy, "Watch the server with --redis.enable-notifications."), Avalanche)
		}
	}
	if o := d.patterns.overflow; o.total.Reads > o.window.Window().before.Reads {
		add("There are more key patterns than can be kept apart, and the rest share one bucket.",
			"Name the patterns that matter in the configuration file.", SynchronizedExpiry, Penetration)
	}
	return spots
}
