//go:build hotkeys

package acceptance

import (
	"slices"
	"testing"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/report"
)

func TestWithoutMonitorHotKeysFindsAHotKey(t *testing.T) {
	t.Parallel()
	r := watch(t, startRedis(t, withNotifications), func(o *live.Options) {
		o.EnableNotifications, o.NoMonitor, o.HotKeys = true, true, true
	})
	r.play(healthyAnd(hotKey("sale"))...)

	if got := r.wantIncidents(report.HotKey)[report.HotKey].Key; got != "banner:sale" {
		t.Errorf("the hot key is %q", got)
	}
	if spots := r.Report().BlindSpots; slices.ContainsFunc(spots, func(s report.BlindSpot) bool { return s.Kind == report.HotKey }) {
		t.Errorf("hot keys are among the blind spots: %+v", spots)
	}
}
