package app

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
)

func TestTopKeysNameTheirSentinelMaster(t *testing.T) {
	fleet, err := live.NewFleet([]string{"sentinel:26379"}, live.Options{})
	if err != nil {
		t.Fatal(err)
	}
	p := newPipeline(detector.Config{}, mask.Full, "")
	p.announce([]collector.Source{fleet})
	want := []string{"sentinel:26379/carts", "sentinel:26379/pages"}
	for _, keyspace := range want {
		b := &collector.Batch{Node: keyspace, Keyspace: keyspace}
		for range 100 {
			e := b.Add([]byte("home"), nil)
			e.Op, e.Time = collector.OpRead, collector.TimeOf(time.Unix(1e9, 0))
		}
		p.observe(b)
	}
	var got []string
	for _, key := range p.finish().TopKeys {
		got = append(got, key.Keyspace)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the top keys are in %q, want %q", got, want)
	}
}
