package detector

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Tally keeps a Detector's account of sources and counts, and judges nothing. It serves a forwarder.
type Tally struct {
	sources model.Sources
	counts  report.Report
}

// Observe takes in a batch. It keeps no reference to it.
func (t *Tally) Observe(batch *collector.Batch) {
	t.sources.Update(batch, 0)
	t.counts.Commands += batch.Commands
	t.counts.Unparsed += batch.Unparsed
	t.counts.Events += uint64(batch.Traffic())
	t.counts.Statements += uint64(len(batch.Statements))
	t.counts.Dropped.Events += batch.Dropped
}

// Report returns a report that holds only the sources and the counts.
func (t *Tally) Report() *report.Report {
	r := t.counts
	r.Sources = t.sources.Report()
	return &r
}
