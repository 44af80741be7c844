package keysample

import (
	"maps"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	// members is how many of a collection's are measured for its size, however many it has.
	members = "16"
	// A key of hugeKey bytes or more that was slow to measure keeps its size for remeasure.
	hugeKey, remeasure, mostSlowSizes = 16 << 20, time.Hour, 1024
)

// slowSizes holds such sizes by the keys' hashes. Redis 7.0 takes milliseconds to find the first members of a
// table of millions that it is resizing, and a module may walk its whole value.
type slowSizes map[uint64]measured

type measured struct {
	bytes int64
	until time.Time
}

// Measure fills in the sizes that the node tells. It causes neither a hit nor a miss.
func (s *Sampler) Measure(conn Conn, db uint32, keys []Key, now time.Time) error {
	maps.DeleteFunc(s.slow, func(_ uint64, m measured) bool { return now.After(m.until) })
	unlessKnown := func(k *Key) []string {
		if k.Bytes = s.slow[collector.HashKey(db, []byte(k.Name))].bytes; k.Bytes > 0 {
			return nil
		}
		return SizeCommand(k.Name)
	}
	return s.size.ask(conn, db, keys, now, unlessKnown, func(k *Key, bytes int64, r Reply) {
		if k.Bytes = bytes; r.Slow && bytes >= hugeKey && len(s.slow) < mostSlowSizes {
			s.slow[collector.HashKey(db, []byte(k.Name))] = measured{bytes, now.Add(remeasure)}
		}
	})
}

// SizeCommand asks for the memory that a key takes.
func SizeCommand(name string) []string {
	return []string{command.OwnMemory, "USAGE", name, "SAMPLES", members}
}
