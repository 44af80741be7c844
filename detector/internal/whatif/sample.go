package whatif

import (
	"math/bits"
	"math/rand/v2"
)

const (
	// bucketShift skips the bits of a hash that mark a key.
	bucketShift = 18
	wordBits    = 64
)

// places is a set of places in a sample.
type places []uint64

func newPlaces(n int) places      { return make(places, n/wordBits+1) }
func (p places) add(at uint16)    { p[at/wordBits] |= 1 << (at % wordBits) }
func (p places) remove(at uint16) { p[at/wordBits] &^= 1 << (at % wordBits) }

// after returns the next place, or zero if there is none.
func (p places) after(at uint16) uint16 {
	from := int(at) + 1
	for word, skip := from/wordBits, from%wordBits; word < len(p); word, skip = word+1, 0 {
		if rest := p[word] >> skip; rest != 0 {
			return uint16(word*wordBits + skip + bits.TrailingZeros64(rest))
		}
	}
	return 0
}

// sample holds keys by their hash. Their places are in random order, so that neighbours are as unrelated as in Redis's own table.
// Place zero is unused.
type sample struct {
	keys    []key
	buckets []uint16
	taken   places
	free    []uint16
}

func newSample(n int, random *rand.Rand) sample {
	s := sample{keys: make([]key, n+1), buckets: make([]uint16, 2<<bits.Len(uint(n))), taken: newPlaces(n), free: make([]uint16, n)}
	for i := range s.free {
		j := random.IntN(i + 1)
		s.free[i], s.free[j] = s.free[j], uint16(i+1)
	}
	return s
}

func (s *sample) room() int { return max(len(s.keys)-1, 0) }

func (s *sample) bucket(hash uint64) *uint16 {
	return &s.buckets[hash>>bucketShift&uint64(len(s.buckets)-1)]
}

func (s *sample) find(hash uint64) *key {
	for at := *s.bucket(hash); at != 0; at = s.keys[at].next {
		if s.keys[at].hash == hash {
			return &s.keys[at]
		}
	}
	return nil
}

// linkTo returns what leads to a place in a hash's bucket. For place zero that is the end of the bucket.
func (s *sample) linkTo(hash uint64, place uint16) *uint16 {
	link := s.bucket(hash)
	for *link != place {
		link = &s.keys[*link].next
	}
	return link
}

// add needs a free place. The key comes last in its bucket, as the older ones are the busier.
func (s *sample) add(k key) *key {
	k.place, k.next, s.free = s.free[len(s.free)-1], 0, s.free[:len(s.free)-1]
	*s.linkTo(k.hash, 0), s.keys[k.place] = k.place, k
	s.taken.add(k.place)
	return &s.keys[k.place]
}

func (s *sample) remove(k *key) {
	*s.linkTo(k.hash, k.place), s.free = k.next, append(s.free, k.place)
	s.taken.remove(k.place)
}

// all yields the keys, which may be removed on the way.
func (s *sample) all(yield func(*key) bool) {
	for at := s.taken.after(0); at != 0 && yield(&s.keys[at]); {
		at = s.taken.after(at)
	}
}
