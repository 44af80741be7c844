package detector

import "github.com/drover/drover/collector"

// Tally keeps a Detector's account of sources and counts, and judges nothing. It serves a forwarder.
type Tally struct {
	sources sourceList
	counts  Report
}

// Observe takes in a batch. It keeps no reference to it.
func (t *Tally) Observe(batch *collector.Batch) {
	t.sources.update(batch)
	t.counts.Commands += batch.Commands
	t.counts.Unparsed += batch.Unparsed
	t.counts.Events += uint64(len(batch.Events))
	t.counts.Statements += uint64(len(batch.Statements))
	t.counts.Dropped.Events += batch.Dropped
}

// Report returns a report that holds only the sources and the counts.
func (t *Tally) Report() *Report {
	r := t.counts
	r.Sources = t.sources.report()
	return &r
}
