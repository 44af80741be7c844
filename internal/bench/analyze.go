package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/bench/trace"
)

const (
	maxShareOfMawk = 0.5
	maxAnalyzeRSS  = 64 * mebibyte
)

func writeStandard(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(trace.Standard().Write(f), f.Close())
}

func benchAnalyze(ctx context.Context, ws *workspace) ([]target, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("mawk"); err != nil {
		return nil, fmt.Errorf("install mawk, the yardstick: %w", err)
	}
	if err := writeStandard(ws.standard); err != nil {
		return nil, err
	}
	info, err := os.Stat(ws.standard)
	if err != nil {
		return nil, err
	}
	lines := trace.Standard().Lines
	fmt.Printf("  %d lines, %d MB; median of %d interleaved runs\n", lines, info.Size()/1e6, ws.runs)

	var drover, mawk samples
	for range ws.runs {
		report, err := drover.measure(ctx, ws.drover, "analyze", "--format", "json", ws.standard)
		if err != nil {
			return nil, err
		}
		if err := checkAllRead(report, lines); err != nil {
			return nil, err
		}
		if _, err := mawk.measure(ctx, "mawk", "{c[$5]++}", ws.standard); err != nil {
			return nil, err
		}
	}
	inherited, err := inheritedRSS(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Printf("  drover  %s\n  mawk    %s\n", drover.describe(inherited), mawk.describe(inherited))

	share := drover.medianCPU().Seconds() / mawk.medianCPU().Seconds()
	return []target{
		{fmt.Sprintf("CPU time is %.2f of mawk's (at most %.2f)", share, maxShareOfMawk), share <= maxShareOfMawk},
		{
			fmt.Sprintf("peak RSS is %.1f MiB (at most %d)", float64(drover.peakRSS)/mebibyte, maxAnalyzeRSS/mebibyte),
			drover.peakRSS <= maxAnalyzeRSS,
		},
	}, nil
}

// checkAllRead keeps a run that skipped work from passing as a fast one.
func checkAllRead(report []byte, lines int) error {
	var got struct{ Commands, Events, Unparsed int }
	if err := json.Unmarshal(report, &got); err != nil {
		return fmt.Errorf("read analyze's report: %w", err)
	}
	if got.Commands != lines || got.Events != lines || got.Unparsed != 0 {
		return fmt.Errorf("of %d commands, analyze reports %d commands, %d events and %d unparsed",
			lines, got.Commands, got.Events, got.Unparsed)
	}
	return nil
}
