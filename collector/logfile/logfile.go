// Package logfile reads the query logs behind --query-log: live as they grow, or saved ones merged by time.
package logfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/collector/unwrap"
)

// Options are the --query-log flags.
type Options struct {
	// Patterns are files, globs, directories, or "-" for standard input.
	Patterns []string
	// Zone is that of times which do not settle their own. It may be nil.
	Zone *time.Location
	// SampleRate is the share of executions that the logs hold; zero means all.
	SampleRate float64
}

// Distinct returns the patterns without repeats, which would count double.
func (o Options) Distinct() (distinct []string) {
	for _, pattern := range o.Patterns {
		if pattern != "" && !slices.ContainsFunc(distinct, func(p string) bool { return filepath.Clean(p) == filepath.Clean(pattern) }) {
			distinct = append(distinct, pattern)
		}
	}
	return distinct
}

// ReaderOptions returns the options for reading the log of that name.
func (o Options) ReaderOptions(name string) querylog.Options {
	return querylog.Options{Node: name, Zone: o.Zone, SampleRate: o.SampleRate}
}

// Name returns the name under which a log is shown.
func Name(pattern string) string {
	if pattern == "-" {
		return "standard input"
	}
	return pattern
}

// IsLog reports whether sample is part of a database's log.
func IsLog(sample []byte) bool {
	err := querylog.NewReader(bytes.NewReader(sample), querylog.Options{}).Run(context.Background(), collector.Discard)
	return len(bytes.TrimSpace(sample)) > 0 && (err == nil || errors.Is(err, unwrap.ErrServersInTurn))
}

func explain(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run drover as a user who may read the log", err)
	}
	return err
}
