package detector

import (
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

func TestReplicasAreABlindSpotUntilWatched(t *testing.T) {
	d := New(Config{Thresholds: DefaultThresholds()})
	primary := collector.SourceState{Live: true, Up: true, Commands: true, Misses: true, Evictions: true, Shard: "a:1"}
	replica := primary
	primary.Replicas, replica.Replica = 1, true
	d.Observe(&collector.Batch{Node: "a:1", State: &primary})
	if spots := d.blindSpots(); len(spots) != 2 || spots[0].Kind != report.HotKey || spots[1].Kind != report.Penetration {
		t.Errorf("with the primary alone: %+v", spots)
	}
	d.Observe(&collector.Batch{Node: "b:1", State: &replica})
	if spots := d.blindSpots(); len(spots) > 0 {
		t.Errorf("with both: %+v", spots)
	}
}
