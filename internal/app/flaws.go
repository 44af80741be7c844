package app

import (
	"log/slog"
	"slices"

	"github.com/drover/drover/collector"
)

// flaws logs each thing that captures lack, once.
type flaws struct {
	logger *slog.Logger
	told   []string
}

func (f *flaws) observe(b *collector.Batch) {
	if s := b.State; s != nil && s.Flaw != "" && len(f.told) < maxRemedies && !slices.Contains(f.told, s.Flaw) {
		f.told = append(f.told, s.Flaw)
		f.logger.Warn(s.Flaw+" "+s.Remedy, "capture", b.Node)
	}
}
