package sketch

import (
	"math"
	"time"
)

const (
	// SeriesStep is the width of a bucket of a Series.
	SeriesStep = 250 * time.Millisecond
	// SeriesSpan is how far a Series reaches back from its latest addition.
	SeriesSpan = seriesBuckets * SeriesStep

	seriesBuckets = 256
)

// Series is a sliding window of counts over event time, given in nanoseconds from any origin
// before the first event. The zero value is ready to use.
type Series[T ~int64] struct {
	buckets *[seriesBuckets]uint32
	latest  int64
}

func bucketOf[T ~int64](t T) int64 { return max(int64(t), 0) / int64(SeriesStep) }

// Add counts n at time t, which may lie in the past.
func (s *Series[T]) Add(t T, n uint64) {
	at := bucketOf(t)
	if n == 0 || at <= s.latest-seriesBuckets {
		return
	}
	if s.buckets == nil {
		s.buckets = new([seriesBuckets]uint32)
	}
	for b := max(s.latest, at-seriesBuckets) + 1; b <= at; b++ {
		s.buckets[b%seriesBuckets] = 0
	}
	s.latest = max(s.latest, at)
	bucket := &s.buckets[at%seriesBuckets]
	*bucket = uint32(min(uint64(*bucket)+n, math.MaxUint32))
}

// Take takes back up to n of what was counted at time t.
func (s *Series[T]) Take(t T, n uint64) {
	if at := bucketOf(t); s.buckets != nil && at <= s.latest && at > s.latest-seriesBuckets {
		bucket := &s.buckets[at%seriesBuckets]
		*bucket -= uint32(min(uint64(*bucket), n))
	}
}

// Sum returns the count from the bucket that holds from, up to but not including the one that
// holds to.
func (s *Series[T]) Sum(from, to T) uint64 {
	if s.buckets == nil {
		return 0
	}
	var sum uint64
	last := min(bucketOf(to)-1, s.latest)
	for b := max(bucketOf(from), s.latest-seriesBuckets+1); b <= last; b++ {
		sum += uint64(s.buckets[b%seriesBuckets])
	}
	return sum
}

// Peak returns the largest Sum over any span of the given width that starts between from and to.
func (s *Series[T]) Peak(from, to T, width time.Duration) uint64 {
	var peak uint64
	for t := from; t < to; t += T(SeriesStep) {
		peak = max(peak, s.Sum(t, min(t+T(width), to)))
	}
	return peak
}

// Onset returns the start of the first bucket between from and to that holds at least floor.
// Without one, it returns to.
func (s *Series[T]) Onset(from, to T, floor uint64) T {
	for t := from - from%T(SeriesStep); t < to; t += T(SeriesStep) {
		if s.Sum(t, t+T(SeriesStep)) >= floor {
			return t
		}
	}
	return to
}
