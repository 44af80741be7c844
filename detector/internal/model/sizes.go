package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

const (
	// bigKey is the size from which a key is followed, and sizePairs the number of pairs of slots for such keys.
	bigKey, sizePairs = 8 << 10, 1 << 10
	// A key is asked for its size from a heat of askHeat, which is about a read a second. It is asked again after resize if it is
	// big, and else once the askedSlots are cleared, after reask.
	askHeat, resize, reask, askedSlots = 2, 30 * time.Second, 10 * time.Minute, 1 << 13
	maxUnsized                         = 16
	// The server rounds a value up by a quarter at most, so that a memory size within that says nothing new.
	roundedShare = 4
)

// sizedKey is a big key.
type sizedKey struct {
	hash uint64
	// since is set if the key was in use before its size was known, and is when its bytes began to be counted.
	since, sizedAt Time
	// moved is the bytes that it has moved, less those of the keys that it has kept out.
	moved uint64
	size  uint32
}

type unsizedKey struct {
	collector.KeyRef
	heat uint16
}

// sizes knows the big keys, so that their reads can be counted as bytes where replies are not seen.
type sizes struct {
	pairs *[sizePairs][2]sizedKey // nil until there is one
	// unsized holds the busiest keys that wait for a probe, and asked the tags of those that have had one.
	unsized   []unsizedKey
	asked     *[askedSlots]uint32
	clearedAt Time
	// readsFrom is when a source first showed reads. The guard keeps MONITOR off for a while after a big value was written.
	readsFrom Time
}

func (s *sizes) find(hash uint64) *sizedKey {
	if s.pairs != nil {
		pair := &s.pairs[hash%sizePairs]
		for way := range pair {
			if pair[way].hash == hash {
				return &pair[way]
			}
		}
	}
	return nil
}

// set records a key's size. It returns nil if the key is small, or finds no room.
func (s *sizes) set(hash uint64, size uint32, now Time) *sizedKey {
	k := s.find(hash)
	if size < bigKey {
		if k != nil {
			*k = sizedKey{}
		}
		return nil
	}
	if k == nil {
		if s.pairs == nil {
			s.pairs = new([sizePairs][2]sizedKey)
		}
		pair := &s.pairs[hash%sizePairs]
		if k = &pair[0]; pair[1].moved < k.moved {
			k = &pair[1]
		}
		if k.moved > uint64(size) {
			k.moved -= uint64(size)
			return nil
		}
		*k = sizedKey{hash: hash}
	}
	k.size, k.sizedAt = size, now
	return k
}

// weigh follows the sizes of a batch's keys, and ranks the big ones by the bytes that they move. A capture's replies have done the latter.
func (m *Model) weigh(events []collector.Event) {
	s, asks := &m.sizes, m.sight.Live && !m.sight.replies
	if s.readsFrom == 0 && m.sight.Live && m.sight.Commands {
		s.readsFrom = m.Now
	}
	for i := range events {
		e := &events[i]
		if e.Size < bigKey && s.pairs == nil && !asks {
			continue
		}
		k := s.find(e.Hash)
		if asks && e.ReadsWhole() && e.Outcome != collector.Miss {
			m.wantSize(k, e)
		}
		if k == nil && e.Size < bigKey || changedNothing(e) {
			continue
		}
		k, size := m.sizeAfter(k, e)
		if k == nil || size == 0 || e.Flags&collector.Own != 0 {
			continue
		}
		if k.moved += uint64(size) * uint64(e.Weight); !m.sight.replies {
			m.ranking.countBytes(e, size, m.batch.Key(e), false)
		}
	}
}

// sizeAfter takes in what an event says of the size of its key, which is k or new. It returns the bytes that the event has moved.
func (m *Model) sizeAfter(k *sizedKey, e *collector.Event) (_ *sizedKey, moved uint32) {
	s, known := &m.sizes, uint32(0)
	if k != nil {
		known = k.size
	}
	switch {
	case e.Op == collector.OpTTL, e.Op == collector.OpStored:
		if e.Size >= known && e.Size-known <= known/roundedShare+bigKey/roundedShare {
			s.set(e.Hash, known, m.Now)
		} else if e.Size > 0 {
			if k = s.set(e.Hash, e.Size, m.Now); k != nil && known == 0 && !m.Sources.Capture() {
				k.since = m.Now
			}
			if k != nil && e.Op == collector.OpTTL { // it is in use, and must keep its slot until it is next read
				k.moved = max(k.moved, uint64(e.Size))
			}
		}
		return nil, 0
	case e.Outcome == collector.Miss && e.Op.IsRead(), e.Size == 0 && !e.ReadsWhole():
		return nil, 0
	case e.Size == 0:
		return k, known
	case e.Op == collector.OpSet, e.ReadsWhole():
		return s.set(e.Hash, e.Size, m.Now), e.Size
	}
	return s.set(e.Hash, max(known, e.Size), m.Now), e.Size
}

// wantSize lines a key that is being read up for a probe, if it is among the busiest whose size is not known.
func (m *Model) wantSize(sized *sizedKey, e *collector.Event) {
	s := &m.sizes
	if sized != nil && m.Now.Sub(sized.sizedAt) < resize || sized == nil && s.asked != nil && s.asked[e.Hash%askedSlots] == askedTag(e.Hash) {
		return
	}
	k, name := m.keys.find(e.Hash), m.batch.Key(e)
	// The size of a value that was seen to be written whole is known.
	if k == nil || k.heat < askHeat || k.Absent() || k.writtenAt != 0 && k.part == 0 && k.has(wasLoaded) && !m.sight.Sampled || len(name) >= collector.MaxKeyLen {
		return
	}
	coolest := 0
	for i, waiting := range s.unsized {
		if waiting.Hash == e.Hash {
			s.unsized[i].heat = k.heat
			return
		}
		if waiting.heat < s.unsized[coolest].heat {
			coolest = i
		}
	}
	if len(s.unsized) == maxUnsized {
		if s.unsized[coolest].heat >= k.heat {
			return
		}
		s.unsized = slices.Delete(s.unsized, coolest, coolest+1)
	}
	s.unsized = append(s.unsized, unsizedKey{collector.KeyRef{Node: m.batch.Node, DB: e.DB, Key: string(name), Hash: e.Hash}, k.heat})
}

func askedTag(hash uint64) uint32 { return uint32(hash / askedSlots) }

// addProbes fills a list of probes up to limit with the busiest keys whose size is wanted.
func (s *sizes) addProbes(refs []collector.KeyRef, limit int, now Time) []collector.KeyRef {
	if s.asked == nil || now.Sub(s.clearedAt).Abs() > reask {
		s.asked, s.clearedAt = new([askedSlots]uint32), now
	}
	slices.SortStableFunc(s.unsized, func(a, b unsizedKey) int { return cmp.Compare(b.heat, a.heat) })
	s.unsized = slices.DeleteFunc(s.unsized, func(k unsizedKey) bool {
		listed := slices.ContainsFunc(refs, func(ref collector.KeyRef) bool { return ref.Hash == k.Hash })
		if !listed && len(refs) < limit {
			refs, listed = append(refs, k.KeyRef), true
		}
		return listed
	})
	for _, ref := range refs {
		s.asked[ref.Hash%askedSlots] = askedTag(ref.Hash)
		if k := s.find(ref.Hash); k != nil {
			k.sizedAt = now
		}
	}
	return refs
}

// bigKeys lists the big ones among the keys that have moved the most bytes.
func (m *Model) bigKeys() []report.BigKey {
	const leastSpan = 2 * time.Second
	big := []report.BigKey{}
	for _, item := range m.ranking.mostBytes() {
		if k := m.sizes.find(item.Hash); k != nil {
			big = append(big, report.BigKey{
				DB: item.Value.db, Key: string(item.Value.key), Pattern: m.patternName(item.Hash, item.Value.key), Keyspace: m.keyspaceLabel(),
				Bytes: uint64(k.size), Rate: float64(item.Count) / min(m.windowSeconds(), max(m.Now.Sub(max(k.since, m.sizes.readsFrom)), leastSpan).Seconds()),
			})
		}
	}
	return report.Biggest(big)
}
