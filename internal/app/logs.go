package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/querylog"
)

// LogOptions are the --query-log flags.
type LogOptions struct {
	// Patterns are files, globs, directories, or "-" for standard input.
	Patterns []string
	// Zone is that of times which do not settle their own. It may be nil.
	Zone *time.Location
	// SampleRate is the share of executions that the logs hold; zero means all.
	SampleRate float64
}

// patterns leaves out repeats, which would count double.
func (o LogOptions) patterns() (distinct []string) {
	for _, pattern := range o.Patterns {
		if pattern != "" && !slices.ContainsFunc(distinct, func(p string) bool { return filepath.Clean(p) == filepath.Clean(pattern) }) {
			distinct = append(distinct, pattern)
		}
	}
	return distinct
}

func (o LogOptions) readerOptions(name string) querylog.Options {
	return querylog.Options{Node: name, Zone: o.Zone, SampleRate: o.SampleRate}
}

func logName(pattern string) string {
	if pattern == "-" {
		return "standard input"
	}
	return pattern
}

// isPipe reports whether path can be read only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// isQueryLog reports whether sample is part of a database's log.
func isQueryLog(sample []byte) bool {
	return len(bytes.TrimSpace(sample)) > 0 &&
		querylog.NewReader(bytes.NewReader(sample), querylog.Options{}).Run(context.Background(), discard) == nil
}

func discard(b *collector.Batch) *collector.Batch {
	b.Reset()
	return b
}

// openInput opens a file or a pipe, whose content ends when ctx does.
func openInput(ctx context.Context, path string) (*input.File, io.Reader, error) {
	// Opening a pipe waits for its first bytes.
	file, err := unlessCancelled(ctx, func() (*input.File, error) { return input.Open(path) })
	if errors.Is(err, context.Canceled) {
		return nil, nil, fmt.Errorf("interrupted before anything was read from %s", path)
	} else if err != nil {
		return nil, nil, err
	}
	if _, size := file.Progress(); size == 0 {
		return file, &endOnCancel{ctx: ctx, pipe: file}, nil
	}
	return file, file, nil
}

func explainLogError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run drover as a user who may read the log", err)
	}
	return err
}

// remedies logs each remedy of one log once. The readers have only a few to give.
type remedies struct {
	logger *slog.Logger
	log    string
	given  []string
}

const maxRemedies = 16

func (r *remedies) warn(remedy string) {
	if remedy != "" && len(r.given) < maxRemedies && !slices.Contains(r.given, remedy) {
		r.given = append(r.given, remedy)
		r.logger.Warn(remedy, "query_log", r.log)
	}
}
