package demo

import (
	"bytes"
	"compress/gzip"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/findings"
)

func TestRecordingShowsEachKindOnceWithin30SecondsAndAFinding(t *testing.T) {
	stream, err := gzip.NewReader(bytes.NewReader(recording))
	if err != nil {
		t.Fatal(err)
	}
	d := detector.New(detector.Config{Thresholds: detector.DefaultThresholds()})
	err = monitor.NewReader(stream, monitor.Options{}).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		d.Observe(b)
		b.Reset()
		return b
	})
	if err != nil {
		t.Fatal(err)
	}
	d.Finish()
	snapshot := d.Report()

	var got []report.Kind
	for _, i := range snapshot.Incidents {
		got = append(got, i.Kind)
		if after := i.DetectedAt.Sub(snapshot.Start); after > 30*time.Second {
			t.Errorf("%s is found only after %v", i.Kind, after)
		}
	}
	want := []report.Kind{report.Stampede, report.HotKey, report.Penetration, report.SynchronizedExpiry}
	if !slices.Equal(got, want) || snapshot.Unparsed > 0 {
		t.Errorf("want %v, got %d lines unparsed and %+v", want, snapshot.Unparsed, snapshot.Incidents)
	}
	// The incidents come once a minute, and are no rate.
	if found := findings.Of(snapshot); len(found) != 1 || found[0].Kind != report.LongerTTL || found[0].Pattern != "reviews:*" {
		t.Errorf("want a longer TTL for the reviews alone, got %+v", found)
	}
}
