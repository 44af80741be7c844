package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/bench/trace"
)

const (
	minTimesMawk  = 3
	maxAnalyzeRSS = 64 * mebibyte
)

func standard() trace.Workload { return trace.Standard().Workload("standard") }

func writeStandard(path string) error { return writeFile(path, standard().Write) }

func writeFile(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func benchAnalyze(ctx context.Context, ws *workspace) ([]target, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	r, err := ws.race(ctx, input{Workload: standard()})
	if err != nil {
		return nil, err
	}
	return []target{r.atLeast(minTimesMawk), rssTarget(r.drover.peakRSS)}, nil
}

func rssTarget(peak int64) target {
	return target{fmt.Sprintf("peak RSS is %.1f MiB (at most %d)", float64(peak)/mebibyte, maxAnalyzeRSS/mebibyte), peak <= maxAnalyzeRSS}
}

// race is what drover and mawk took to read one input.
type race struct {
	name         string
	drover, mawk samples
}

func (r *race) timesMawk() float64 {
	return r.mawk.medianCPU().Seconds() / r.drover.medianCPU().Seconds()
}

func (r *race) atLeast(times float64) target {
	return target{fmt.Sprintf("%s: %.2f times mawk's lines a CPU-second (at least %v)", r.name, r.timesMawk(), times), r.timesMawk() >= times}
}

// race writes an input, takes turns between drover and mawk on it, and removes it.
func (ws *workspace) race(ctx context.Context, in input) (*race, error) {
	if _, err := exec.LookPath("mawk"); err != nil {
		return nil, fmt.Errorf("install mawk, the yardstick: %w", err)
	}
	path, err := in.save(filepath.Dir(ws.standard))
	if err != nil {
		return nil, err
	}
	r := &race{name: in.Name}
	for range ws.runs {
		report, err := r.drover.measure(ctx, "sh", "-c", in.route.drover(), path, ws.drover)
		if err != nil {
			return nil, err
		}
		_, err = r.mawk.measure(ctx, "sh", "-c", in.route.mawk(), path)
		if err := cmp.Or(err, checkCounts(report, in.Commands, in.Events)); err != nil {
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
	}
	inherited, err := inheritedRSS(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Printf("  %s: %d commands; median of %d interleaved runs\n    drover  %s\n    mawk    %s\n",
		in.Name, in.Commands, ws.runs, r.drover.describe(inherited), r.mawk.describe(inherited))
	return r, os.Remove(path)
}

// checkAllRead keeps a run that skipped work from passing as a fast one.
func checkAllRead(report []byte, lines int) error { return checkCounts(report, lines, lines) }

func checkCounts(report []byte, commands, events int) error {
	var got struct{ Commands, Events, Unparsed int }
	if err := json.Unmarshal(report, &got); err != nil {
		return fmt.Errorf("read analyze's report: %w", err)
	}
	if got.Commands != commands || got.Events != events || got.Unparsed != 0 {
		return fmt.Errorf("of %d commands with %d keys, analyze reports %d commands, %d events and %d unparsed",
			commands, events, got.Commands, got.Events, got.Unparsed)
	}
	return nil
}
