//go:build full

package whatif_test

import (
	"math"
	"testing"
	"time"
)

func TestManyPatternsEachKeepEnoughKeysInTheSample(t *testing.T) {
	w := workload{watched: 200 * second}
	for i := range 14 {
		name := string(rune('a'+i)) + "list"
		w.families = append(w.families, family{name: name, keys: 6000, skew: 0.9, rate: 120, ttl: time.Duration(15+2*i) * second})
	}
	requests := w.requests()
	got := w.watch(requests, "stream")
	for i, factor := range ttlFactors {
		for j, want := range w.run(requests, factor, nil).loads {
			if o := patternOf(got, w.families[j].name).TTLOptions[i]; math.Abs(float64(o.OriginLoads)/want-1) > 0.05 {
				t.Errorf("%s: got %+v, want %.0f loads", w.families[j].name, o, want)
			}
		}
	}
}
