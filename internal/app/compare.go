package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/drover/drover/internal/compare"
)

// checkEarlier finds the mistakes in --compare that show without reading, so that no load test is run in vain.
func (o AnalyzeOptions) checkEarlier() error {
	for _, path := range o.Compare {
		if path == "-" || strings.Contains(path, "://") {
			return errors.New("--compare takes a file; record the earlier run with --save")
		}
		if info, err := os.Stat(path); err != nil {
			return fmt.Errorf("--compare: %w; record the earlier run with --save", err)
		} else if info.IsDir() {
			return fmt.Errorf("--compare: %s is a folder; give each recording in it", path)
		}
	}
	return nil
}

// addComparison reads the earlier run. That comes last, because a server or a pipe must not be kept waiting.
func (o AnalyzeOptions) addComparison(ctx context.Context, r *Report) error {
	debug.FreeOSMemory() // so that the two runs' detectors never add up
	o.Inputs, o.Compare, o.Save, o.Logs.Patterns = o.Compare, nil, "", nil
	// Ctrl-C may have ended the watch.
	before, err := analyze(context.WithoutCancel(ctx), o)
	if err != nil {
		return fmt.Errorf("--compare: %w", err)
	}
	r.Comparison = compare.Reports(before, r)
	return nil
}
