// Package warn logs what is wrong with an input once, however often the input shows it.
package warn

import (
	"log/slog"
	"slices"

	"github.com/drover/drover/collector"
)

// maxWarnings is more than the readers have to give.
const maxWarnings = 16

// Once remembers the warnings that it has given.
type Once struct {
	Logger *slog.Logger
	given  []string
}

// Flaw logs what a capture lacks, if b tells of that.
func (o *Once) Flaw(b *collector.Batch) {
	if s := b.State; s != nil && o.isNew(s.Flaw) {
		o.Logger.Warn(s.Flaw+" "+s.Remedy, "capture", b.Node)
	}
}

// Remedy logs how to mend a query log, unless remedy is empty.
func (o *Once) Remedy(log, remedy string) {
	if o.isNew(remedy) {
		o.Logger.Warn(remedy, "query_log", log)
	}
}

func (o *Once) isNew(text string) bool {
	if text == "" || len(o.given) == maxWarnings || slices.Contains(o.given, text) {
		return false
	}
	o.given = append(o.given, text)
	return true
}
