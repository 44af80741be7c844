package model

import (
	"cmp"
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

const maxSources = 1024

type source struct {
	name     string
	state    collector.SourceState
	commands uint64
	// since is when it last began to show what it does.
	since Time
}

// Sources holds what each source has said of itself.
type Sources struct {
	all    []*source
	byName map[string]*source
	// unlisted stands for a source that has said nothing.
	unlisted source
}

// Update takes in a batch's news of its source at the given time, and returns its state. It reports whether that has just stopped showing
// every fill.
func (l *Sources) Update(batch *collector.Batch, at Time) (state *collector.SourceState, interrupted bool) {
	s := l.byName[batch.Node]
	if s == nil {
		if batch.State == nil || len(l.all) == maxSources {
			return &l.unlisted.state, false
		}
		if l.byName == nil {
			l.byName = map[string]*source{}
		}
		s = &source{name: batch.Node}
		l.all, l.byName[s.name] = append(l.all, s), s
	}
	s.commands += batch.Commands
	if now := batch.State; now != nil {
		interrupted = s.state.Up && (!now.Up || now.Sampled && !s.state.Sampled || s.state.Commands && !now.Commands)
		showsMore := !s.state.Up || now.Commands && !s.state.Commands || now.Misses && !s.state.Misses
		if now.Live && now.Up && showsMore || now.Joins && !s.state.Up {
			s.since = at
		}
		if s.state = *now; now.Gone {
			delete(l.byName, s.name)
			l.all = slices.DeleteFunc(l.all, func(other *source) bool { return other == s })
		}
	}
	return &s.state, interrupted
}

// All yields each source's name and state.
func (l *Sources) All(yield func(string, *collector.SourceState) bool) {
	for _, s := range l.all {
		if !yield(s.name, &s.state) {
			return
		}
	}
}

// Any reports whether something holds for one of them.
func (l *Sources) Any(holds func(*collector.SourceState) bool) bool {
	return slices.ContainsFunc(l.all, func(s *source) bool { return holds(&s.state) })
}

// Of returns the state of a node, which is empty if it has said nothing.
func (l *Sources) Of(node string) *collector.SourceState {
	return &cmp.Or(l.byName[node], &l.unlisted).state
}

func (l *Sources) since(node string) Time { return cmp.Or(l.byName[node], &l.unlisted).since }

func (l *Sources) forgetTimes() {
	for _, s := range l.all {
		s.since = 0
	}
}

// OnlyLogs reports whether no source shows Redis's side.
func (l *Sources) OnlyLogs() bool {
	return !l.Any(func(s *collector.SourceState) bool { return !s.Log })
}

// SeeMisses reports whether one tells misses from hits.
func (l *Sources) SeeMisses() bool {
	return l.Any(func(s *collector.SourceState) bool { return s.Misses })
}

// SeeEvictions reports whether one shows evictions.
func (l *Sources) SeeEvictions() bool {
	return l.Any(func(s *collector.SourceState) bool { return s.Evictions })
}

// Capture reports whether one is a capture.
func (l *Sources) Capture() bool {
	return l.Any(func(s *collector.SourceState) bool { return s.Capture })
}

// HideHits reports whether one has only notifications, so that a key which is there leaves no trace of its readers.
func (l *Sources) HideHits() bool { return l.Any(hidesHits) }

// CommandRate sums the nodes' own counts of commands a second.
func (l *Sources) CommandRate() (sum float64) {
	for _, s := range l.all {
		sum += s.state.CommandRate
	}
	return sum
}

func hidesHits(s *collector.SourceState) bool { return s.Writes && !s.Commands }

// Report lists them.
func (l *Sources) Report() []report.Source {
	out := make([]report.Source, len(l.all))
	for i, s := range l.all {
		out[i] = report.Source{
			Name: s.name, Log: s.state.Log, Up: s.state.Up, Problem: s.state.Problem, SeesMisses: s.state.Misses,
			Commands: s.commands, Reconnects: s.state.Reconnects, Shard: s.state.Shard, Replica: s.state.Replica,
			Cost: s.state.Cost, CostSeconds: s.state.CostSeconds, CommandRate: s.state.CommandRate,
			MonitorOff: s.state.MonitorOff,
			Capture:    s.state.Capture, BesideCapture: s.state.BesideCapture,
			Packets: s.state.Packets, PacketsDropped: s.state.PacketsDropped, Gaps: s.state.Gaps,
		}
		switch {
		case !s.state.Up:
		case s.state.Live && !s.state.Capture:
			out[i].Coverage, out[i].MissCoverage = s.state.Coverage, s.state.MissCoverage
		default: // neither a recording nor a capture takes samples
			if s.state.Commands {
				out[i].Coverage = 1
			}
			if s.state.Misses {
				out[i].MissCoverage = 1
			}
		}
	}
	return out
}

// Shards adds up the nodes of each shard of a cluster, busiest first.
func (l *Sources) Shards(keyspace string) []report.Shard {
	shards, total := []report.Shard{}, 0.0
	for _, s := range l.all {
		if !s.state.Cluster || !s.state.Up {
			continue
		}
		i := slices.IndexFunc(shards, func(shard report.Shard) bool { return shard.Name == s.state.Shard })
		if i < 0 {
			i, shards = len(shards), append(shards, report.Shard{Name: s.state.Shard, Keyspace: keyspace})
		}
		shards[i].CommandRate += s.state.CommandRate
		total += s.state.CommandRate
	}
	for i := range shards {
		if shards[i].Skew = 1; total > 0 {
			shards[i].Skew = shards[i].CommandRate * float64(len(shards)) / total
		}
	}
	slices.SortFunc(shards, func(a, b report.Shard) int { return cmp.Or(cmp.Compare(b.Skew, a.Skew), cmp.Compare(a.Name, b.Name)) })
	return shards
}
