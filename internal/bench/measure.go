package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const mebibyte = 1 << 20

// samples holds what the runs of one program cost.
type samples struct {
	cpu     []time.Duration // user and system time
	wall    []time.Duration
	peakRSS int64
}

// measure runs a program once and returns its standard output.
func (s *samples) measure(ctx context.Context, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	// With a secret given, drover keeps none in the home directory.
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "DROVER_KAFKA_SECRET=only for benchmarks"), os.Stderr
	start := time.Now()
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", name, err)
	}
	s.wall = append(s.wall, time.Since(start))
	rss, err := peakRSS(cmd.ProcessState)
	if err != nil {
		return nil, err
	}
	s.cpu = append(s.cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	s.peakRSS = max(s.peakRSS, rss)
	return out, nil
}

func (s *samples) medianCPU() time.Duration { return median(s.cpu) }

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s *samples) describe(inherited int64) string {
	text := fmt.Sprintf("%.3f s CPU (%.3f to %.3f), peak RSS %.1f MiB", s.medianCPU().Seconds(),
		slices.Min(s.cpu).Seconds(), slices.Max(s.cpu).Seconds(), float64(s.peakRSS)/mebibyte)
	if s.peakRSS <= inherited {
		text += " or less (hidden by the benchmark's own)"
	}
	return text
}

// inheritedRSS is the peak RSS reported for a child that does nothing. Linux starts a child's
// peak at its parent's, so only a figure above this one is the child's own. That is also why
// benchmarks stream their files and never hold them.
func inheritedRSS(ctx context.Context) (int64, error) {
	var idle samples
	_, err := idle.measure(ctx, "true")
	return idle.peakRSS, err
}
