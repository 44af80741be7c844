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
	// unlisted stands for a source that has said nothing.
	unlisted source
}

// update takes in a batch's news of its source, and reports whether that has just stopped showing
// every fill.
func (l *sourceList) update(batch *collector.Batch) (s *source, interrupted bool) {
	if s = l.byName[batch.Node]; s == nil {
		if batch.State == nil || len(l.all) == maxSources {
			return &l.unlisted, false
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
		if s.state = *now; now.Gone {
			delete(l.byName, s.name)
			l.all = slices.DeleteFunc(l.all, func(other *source) bool { return other == s })
		}
	}
	return s, interrupted
}

func (l *sourceList) some(holds func(*collector.SourceState) bool) bool {
	return slices.ContainsFunc(l.all, func(s *source) bool { return holds(&s.state) })
}

// onlyLogs reports whether no source shows Redis's side.
func (l *sourceList) onlyLogs() bool {
	return !l.some(func(s *collector.SourceState) bool { return !s.Log })
}

// hidesHits reports whether only notifications are seen, so that a key which is there leaves no trace of its readers.
func (s *source) hidesHits() bool { return s.state.Writes && !s.state.Commands }

func (l *sourceList) hideHits() bool { return slices.ContainsFunc(l.all, (*source).hidesHits) }

func (l *sourceList) seeMisses() bool {
	return l.some(func(s *collector.SourceState) bool { return s.Misses })
}

func (l *sourceList) seeEvictions() bool {
	return l.some(func(s *collector.SourceState) bool { return s.Evictions })
}

func (l *sourceList) stateOf(node string) *collector.SourceState {
	return &cmp.Or(l.byName[node], &l.unlisted).state
}

func isCapture(s *collector.SourceState) bool { return s.Capture }

func (l *sourceList) report() []Source {
	out := make([]Source, len(l.all))
	for i, s := range l.all {
		out[i] = Source{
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

// shards adds up the nodes of each shard of a cluster, busiest first.
func (l *sourceList) shards(keyspace string) []Shard {
	shards, total := []Shard{}, 0.0
	for _, s := range l.all {
		if !s.state.Cluster || !s.state.Up {
			continue
		}
		i := slices.IndexFunc(shards, func(shard Shard) bool { return shard.Name == s.state.Shard })
		if i < 0 {
			i, shards = len(shards), append(shards, Shard{Name: s.state.Shard, Keyspace: keyspace})
		}
		shards[i].CommandRate += s.state.CommandRate
		total += s.state.CommandRate
	}
	for i := range shards {
		if shards[i].Skew = 1; total > 0 {
			shards[i].Skew = shards[i].CommandRate * float64(len(shards)) / total
		}
	}
	slices.SortFunc(shards, func(a, b Shard) int { return cmp.Or(cmp.Compare(b.Skew, a.Skew), cmp.Compare(a.Name, b.Name)) })
	return shards
}
