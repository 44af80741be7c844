package detector_test

import (
	"slices"
	"testing"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func TestTargetsGiveTheConfiguredWaveSizes(t *testing.T) {
	t.Parallel()
	general, carts := detector.DefaultThresholds(), detector.DefaultThresholds()
	general.WaveKeys, carts.WaveKeys = 500, 40
	d := detector.New(detector.Config{Thresholds: general, Patterns: []detector.NamedPattern{{Match: "cart:*", Name: "carts", Thresholds: carts}}})
	want := []report.WaveSize{{Glob: "cart:*", Keys: 40}, {Glob: "*", Keys: 500}}
	if got := d.Targets().WaveSizes; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
