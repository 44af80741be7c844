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

// sentCounts are those of drover's own commands, which are no part of the node's load.
type sentCounts struct {
	mu     sync.Mutex
	counts counts
}

func (s *sentCounts) add(commands [][]string, bytes int) {
	sent := counts{commands: uint64(len(commands)), input: uint64(bytes)}
	for _, args := range commands {
		if args[0] == command.OwnPTTL {
			sent.lookups++
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts = s.counts.plus(sent)
}

func (s *sentCounts) load() counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}
