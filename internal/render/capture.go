package render

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxBandwidthKeys = 10

// whatWasLost says what never reached the detector, if anything.
func whatWasLost(r *report.Report) (said string) {
	var packets, dropped, gaps uint64
	for _, s := range r.Sources {
		packets, dropped, gaps = packets+s.Packets, dropped+s.PacketsDropped, gaps+s.Gaps
	}
	if dropped > 0 {
		said += " The kernel dropped " + units.Counted(dropped, "packet") + ", and " + units.Number(packets) + " were captured."
	}
	switch events := units.Counted(r.Dropped.Events, "event"); {
	case gaps > 0 && r.Dropped.Events > 0:
		said += " The capture has " + units.Counted(gaps, "gap") + " and lacks at least " + events + ", so counts are too low."
	case gaps > 0:
		said += " The capture has " + units.Counted(gaps, "gap") + ", so counts may be too low."
	case r.Dropped.Events > 0:
		said += " drover fell behind and dropped " + events + ", so counts are too low."
	}
	return said
}

func (d *document) bandwidth(keys []report.BandwidthKey) {
	cacheOf := func(k report.BandwidthKey) string { return k.Cache }
	fairTable(d, "Bandwidth", "read and written\taverage a second\tkey", keys, maxBandwidthKeys, cacheOf, func(k report.BandwidthKey) string {
		return fmt.Sprintf("%s\t%s\t%s%s", about(k.Estimated)+humanize.Bytes(k.Bytes), humanize.Bytes(uint64(k.Rate)), bare(d.shortened(k.Key)), database(k.DB)+on(k.Keyspace))
	})
}

// replies lists what only a capture tells of the patterns.
func (d *document) replies(patterns []report.PatternStats) {
	told := slices.DeleteFunc(slices.Clone(patterns), func(p report.PatternStats) bool {
		return p.BytesRead|p.BytesWritten|p.FieldMisses|p.RefusedWrites|p.Errors == 0
	})
	cacheOf := func(p report.PatternStats) string { return p.Cache }
	fairTable(d, "Replies", "read\twritten\tfield misses\trefused writes\terrors\tpattern", told, maxPatterns, cacheOf, func(p report.PatternStats) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", humanize.Bytes(p.BytesRead), humanize.Bytes(p.BytesWritten),
			units.Number(p.FieldMisses), units.Number(p.RefusedWrites), units.Number(p.Errors), bare(d.shortened(p.Pattern)))
	})
}
