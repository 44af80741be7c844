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

func TestCountMinKeepsItsErrorBound(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, seed uint64, r *rand.Rand) {
		const n, k = 50_000, 8
		counts := NewCountMin(64 << r.IntN(6))
		exact := zipfStream(r, n, func(hash uint64) { counts.Add(hash, 1) })
		beyond := 0
		for hash, want := range exact {
			got := uint64(counts.Estimate(hash))
			if got < want {
				t.Fatalf("seed %d: estimate %d is below the count %d", seed, got, want)
			}
			if got-want > uint64(k*n/counts.Width()) {
				beyond++
			}
		}
		if beyond*k > len(exact) {
			t.Errorf("seed %d: %d of %d estimates are beyond the bound", seed, beyond, len(exact))
		}
	})
}

func TestCountMinSaturates(t *testing.T) {
	counts := NewCountMin(4)
	counts.Add(1, math.MaxUint32-1)
	if got := counts.Add(1, 5); got != math.MaxUint32 {
		t.Errorf("estimate = %d, want the maximum", got)
	}
}

func TestTopKFindsTheHeaviestWithinOnePercent(t *testing.T) {
	forSeeds(t, 8, func(t *testing.T, seed uint64, r *rand.Rand) {
		top := NewTopK[uint64](64, 1<<14)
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
	top := NewTopK[struct{}](16, 256)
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

func TestTopKDoesNotCreditATwinOfAHeavyHash(t *testing.T) {
	top := NewTopK[struct{}](16, 256)
	top.Add(7, 1000)
	top.Add(7|1<<60, 1) // shares all four counters
	if got := top.Top(); got[0].Count != 1000 || got[1].Count != 1 {
		t.Errorf("top = %+v", got)
	}
}
