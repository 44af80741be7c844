package sketch

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// mix stands in for a hash function (the SplitMix64 finaliser).
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// forSeeds checks a property on inputs drawn from fixed seeds.
func forSeeds(t *testing.T, n uint64, property func(t *testing.T, seed uint64, r *rand.Rand)) {
	t.Helper()
	for seed := range n {
		property(t, seed, rand.New(rand.NewPCG(seed, 1)))
	}
}

func zipfStream(r *rand.Rand, n int, add func(hash uint64)) map[uint64]uint64 {
	zipf, salt := rand.NewZipf(r, 1.01+r.Float64()/2, 1+3*r.Float64(), 1000+r.Uint64N(200_000)), r.Uint64()
	exact := map[uint64]uint64{}
	for range n {
		hash := mix(zipf.Uint64() + salt)
		exact[hash]++
		add(hash)
	}
	return exact
}

func TestCountersBoundTheTrueCount(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, seed uint64, r *rand.Rand) {
		const n = 50_000
		counts := newCounters(16 << r.IntN(6))
		exact := zipfStream(r, n, func(hash uint64) { counts.add(hash, 1) })
		wrong := 0
		for hash, want := range exact {
			most, doubt := counts.add(hash, 0)
			if uint64(most) < want || uint64(most-doubt) > want {
				wrong++
			}
		}
		if wrong > 0 {
			t.Errorf("seed %d: %d of %d counts lie outside their bounds", seed, wrong, len(exact))
		}
	})
}

func TestCountersSaturate(t *testing.T) {
	counts := newCounters(1)
	counts.add(1, math.MaxUint32-1)
	if got, _ := counts.add(1, 5); got != math.MaxUint32 {
		t.Errorf("count = %d, want the maximum", got)
	}
}

func TestTopKFindsTheHeaviestWithinOnePercent(t *testing.T) {
	forSeeds(t, 8, func(t *testing.T, seed uint64, r *rand.Rand) {
		top := NewTopK[uint64](64, 256<<10)
		exact := zipfStream(r, 100_000, func(hash uint64) {
			if value := top.Add(hash, 1); value != nil {
				*value = hash
			}
		})
		want := slices.SortedFunc(maps.Values(exact), func(a, b uint64) int { return cmp.Compare(b, a) })
		for i, item := range top.Top()[:20] {
			if item.Value != item.Hash {
				t.Fatalf("seed %d: item %d has another item's value", seed, i)
			}
			for _, count := range []uint64{want[i], exact[item.Hash]} {
				if math.Abs(float64(item.Count)-float64(count)) > float64(count)/100 {
					t.Errorf("seed %d: item %d has count %d, want %d", seed, i, item.Count, count)
				}
			}
		}
	})
}

func TestTopKDoesNotCreditALatecomerWithNoise(t *testing.T) {
	top := NewTopK[struct{}](16, 4<<10)
	for i := range uint64(200_000) {
		top.Add(mix(i), 1)
	}
	for range 1000 {
		top.Add(mix(1<<40), 1)
	}
	if got := top.Top()[0]; got.Hash != mix(1<<40) || got.Count < 990 || got.Count > 1010 {
		t.Errorf("top item = %+v, want the latecomer with about 1000", got)
	}
}

func TestDistinctKeepsItsErrorBound(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, seed uint64, r *rand.Rand) {
		n, salt := uint64(math.Pow(10, 5.3*r.Float64())), r.Uint64()
		var halves [2]Distinct
		for i := range n {
			halves[i%2].Add(mix(i + salt))
			halves[0].Add(mix(i/2 + salt))
		}
		halves[0].Merge(&halves[1])
		tolerance := 0.05 * float64(n)
		if n <= exactDistinct {
			tolerance = 0
		}
		if got := halves[0].Count(); math.Abs(float64(got)-float64(n)) > tolerance {
			t.Errorf("seed %d: count = %d, want %d", seed, got, n)
		}
	})
}

func TestSeriesMatchesExactCounts(t *testing.T) {
	forSeeds(t, 50, func(t *testing.T, seed uint64, r *rand.Rand) {
		var series Series[time.Duration]
		exact := map[time.Duration]uint64{}
		latest := time.Hour
		for range 300 {
			at := (latest + time.Duration(r.NormFloat64()*float64(time.Second<<r.IntN(7)))).Truncate(SeriesStep)
			latest = max(latest, at)
			series.Add(latest, 1)
			series.Add(at+time.Duration(r.Int64N(int64(SeriesStep))), 2)
			exact[latest]++
			exact[at] += 2

			from := latest - time.Duration(r.IntN(2*seriesBuckets))*SeriesStep
			to := from + time.Duration(r.IntN(2*seriesBuckets))*SeriesStep
			var want uint64
			for at, n := range exact {
				if at >= from && at < to && at > latest-SeriesSpan {
					want += n
				}
			}
			if got := series.Sum(from, to); got != want {
				t.Fatalf("seed %d: sum = %d, want %d", seed, got, want)
			}
		}
	})
}

func TestRollingCoversOneToTwoPeriods(t *testing.T) {
	var sum Rolling[int]
	for period, want := range []int{1, 11, 110, 1100} {
		for i := range sum.All() {
			sum.All()[i] += int(math.Pow10(period))
		}
		if got := *sum.Window(); got != want {
			t.Errorf("period %d: window = %d, want %d", period, got, want)
		}
		sum.Rotate(0)
	}
}

func TestTopKOnFlatTrafficIsRightOrSaysSo(t *testing.T) {
	forSeeds(t, 12, func(t *testing.T, seed uint64, r *rand.Rand) {
		const width = 1 << 11
		times := 1 << (seed % 6)
		stream := make([]uint64, times*width/8<<r.IntN(9-int(seed%6)))
		for i := range stream {
			stream[i] = mix(uint64(i/times) + seed<<32)
		}
		r.Shuffle(len(stream), func(i, j int) { stream[i], stream[j] = stream[j], stream[i] })
		top := NewTopK[struct{}](32, 16*width)
		for _, hash := range stream {
			top.Add(hash, 1)
		}
		if len(stream)/times <= width/4 && len(top.Top()) < 32 {
			t.Errorf("seed %d: only %d of %d hashes are listed", seed, len(top.Top()), len(stream)/times)
		}
		for _, item := range top.Top() {
			if off := math.Abs(float64(item.Count)/float64(times) - 1); off > 0.5 || item.Exact() && off > 0.02 {
				t.Errorf("seed %d: %+v, for one of %d hashes that each came %d times", seed, item, len(stream)/times, times)
			}
		}
	})
}
