package live

import (
	"sync"

	"github.com/drover/drover/collector/command"
)

// counts are totals of commands, of the bytes that they took, and of the keys that they looked up.
type counts struct{ commands, input, lookups uint64 }

func (c counts) plus(d counts) counts {
	return counts{c.commands + d.commands, c.input + d.input, c.lookups + d.lookups}
}

// minus stops at zero.
func (c counts) minus(d counts) counts {
	return counts{c.commands - min(c.commands, d.commands), c.input - min(c.input, d.input), c.lookups - min(c.lookups, d.lookups)}
}

// sentCounts are those of drover's own commands, and of another drover's key sample. They are no part of the node's load.
type sentCounts struct {
	mu     sync.Mutex
	counts counts
	// sizes counts this drover's MEMORY USAGE commands since the node's count was last read, which was then last.
	sizes uint64
	last  *calls
}

func (s *sentCounts) add(commands [][]string, bytes int) {
	sent := counts{commands: uint64(len(commands)), input: uint64(bytes)}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, args := range commands {
		switch args[0] {
		case command.OwnPTTL:
			sent.lookups++
		case command.OwnMemory:
			s.sizes++
		}
	}
	s.counts = s.counts.plus(sent)
}

// addOthers finds another drover's sample in the node's counts. Applications have no use for MEMORY USAGE,
// and a sample sends at most one PTTL and one RANDOMKEY with each.
func (s *sentCounts) addOthers(now calls) {
	const commandBytes = 64
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.last; last != nil && now.sizes > last.sizes+s.sizes && now.ttls >= last.ttls && now.draws >= last.draws {
		all := now.sizes - last.sizes
		theirs := func(n uint64) uint64 { return min(n, all) * (all - s.sizes) / all }
		ttls := theirs(now.ttls - last.ttls)
		commands := theirs(all) + ttls + theirs(now.draws-last.draws)
		s.counts = s.counts.plus(counts{commands, commands * commandBytes, ttls})
	}
	s.last, s.sizes = &now, 0
}

func (s *sentCounts) load() counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}
