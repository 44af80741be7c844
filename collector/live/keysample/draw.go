package keysample

import (
	"slices"
	"time"

	"github.com/drover/drover/collector/command"
)

// fewKeys is the size of a database that a few pages cover whole, in whatever order.
const fewKeys = 1000

// drawsFrom reports whether RANDOMKEY stands in for SCAN. Slot by slot, SCAN gives the keys of a hash tag all together.
func (s *Sampler) drawsFrom(db *database) bool { return s.node.ScansBySlot && db.Keys > fewKeys }

func (s *Sampler) drawPage(conn Conn, db *database, now time.Time) (names []string, _ error) {
	count := s.count
	if s.random.trust == 0 {
		count = 1
	}
	replies, err := conn(db.DB, slices.Repeat([][]string{{command.OwnRandomKey}}, count))
	bytes := 0
	for _, r := range replies {
		if s.random.note(r, "", now); r.Bytes > 0 {
			names, bytes = append(names, r.Items[0]), bytes+r.Bytes
		}
	}
	return s.fit(names, bytes), err
}

// safeToDrawUntil goes by a page of which so many keys were asked. RANDOMKEY deletes expired keys until it finds
// one that is not, so it stalls a node whose keys have all just expired. It is safe while a quarter of a page lives.
func safeToDrawUntil(keys []Key, asked int, now time.Time) time.Time {
	const margin, longest, fewest = 500 * time.Millisecond, 15 * time.Second, 4
	var lives []time.Duration
	for _, k := range keys {
		if k.Millis == NoTTL {
			lives = append(lives, longest)
		} else if k.Millis >= 0 {
			lives = append(lives, time.Duration(min(k.Millis, longest.Milliseconds()))*time.Millisecond)
		}
	}
	needed := max(asked/4, fewest)
	if len(lives) < needed {
		return time.Time{}
	}
	slices.Sort(lives)
	return now.Add(lives[len(lives)-needed] - margin)
}
