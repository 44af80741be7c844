package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/monitor"
)

// recordings feeds files to a pipeline. A file can wait, so there is no queue: each batch goes to
// the detector while it is still in the processor's cache.
type recordings struct {
	pipeline    *pipeline
	nullMarkers []string
	logger      *slog.Logger
	progress    io.Writer
}

// read fails if no file holds traffic. An empty one among others, as rotation leaves, is a warning.
func (r recordings) read(ctx context.Context, paths []string) error {
	var empty []error
	for _, path := range paths {
		if err := r.readOne(ctx, path); errors.Is(err, monitor.ErrNoTraffic) {
			empty = append(empty, err)
		} else if err != nil {
			return err
		}
	}
	if len(empty) == len(paths) {
		return errors.Join(empty...)
	}
	for _, err := range empty {
		r.logger.Warn("a file was skipped", "err", err)
	}
	return nil
}

func (r recordings) readOne(ctx context.Context, path string) error {
	// Opening a pipe waits for its first bytes.
	file, err := unlessCancelled(ctx, func() (*input.File, error) { return input.Open(path) })
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted before anything was read from %s", path)
	} else if err != nil {
		return err
	}
	defer file.Close()

	var content io.Reader = file
	if _, size := file.Progress(); size == 0 {
		content, ctx = &endOnCancel{ctx: ctx, pipe: file}, context.WithoutCancel(ctx)
	}
	hideProgress := showProgress(r.progress, func() string {
		read, size := file.Progress()
		if size == 0 {
			return fmt.Sprintf("Reading, %s so far. Ctrl-C reports now.", humanize.IBytes(uint64(read)))
		}
		return fmt.Sprintf("Reading, %d%% of %s", 100*read/size, humanize.IBytes(uint64(size)))
	})
	var unparsed, firstUnparsed uint64
	options := monitor.Options{Node: file.Name(), NullMarkers: r.nullMarkers, OnUnparsed: func(line uint64) { firstUnparsed = line }}
	err = monitor.NewReader(content, options).Run(ctx, func(b *collector.Batch) *collector.Batch {
		unparsed += b.Unparsed
		r.pipeline.observe(b)
		b.Reset()
		return b
	})
	hideProgress()

	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted while reading %s", file.Name())
	case errors.Is(err, input.ErrTruncated):
		r.logger.Warn("the report covers only the first part of a file", "file", file.Name(), "err", err)
	case err != nil:
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if unparsed > 0 {
		r.logger.Warn(fmt.Sprintf("line %d is not MONITOR output, and was skipped; the rest was read", firstUnparsed),
			"file", file.Name(), "unparsed", unparsed)
	}
	return nil
}

// oldestFirst orders files by their first event, because a shell lists rotated logs newest first.
// It also finds a missing file before any is read. Pipes, which cannot be read twice, go last.
func oldestFirst(ctx context.Context, paths []string) ([]string, error) {
	if len(paths) < 2 {
		return paths, nil
	}
	starts := map[string]collector.Time{}
	for _, path := range paths {
		starts[path] = math.MaxInt64
		if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
			continue
		}
		file, err := input.Open(path)
		if err != nil {
			return nil, err
		}
		// Whatever is wrong with the content is reported when the file is read in full.
		_ = monitor.NewReader(bytes.NewReader(file.Peek(input.MaxPeek)), monitor.Options{}).Run(ctx, func(b *collector.Batch) *collector.Batch {
			for _, e := range b.Events {
				if e.Time != 0 {
					starts[path] = min(starts[path], e.Time)
				}
			}
			b.Reset()
			return b
		})
		_ = file.Close()
	}
	return slices.SortedStableFunc(slices.Values(paths), func(a, b string) int { return cmp.Compare(starts[a], starts[b]) }), nil
}

// endOnCancel is a pipe that ends when ctx does. Closing standard input does not end a blocked read.
type endOnCancel struct {
	ctx    context.Context
	pipe   io.Reader
	buffer []byte // an abandoned read must not write to the caller's
}

func (e *endOnCancel) Read(p []byte) (int, error) {
	if e.ctx.Err() != nil {
		return 0, io.EOF
	}
	if len(e.buffer) < len(p) {
		e.buffer = make([]byte, len(p))
	}
	buffer := e.buffer[:len(p)]
	n, err := unlessCancelled(e.ctx, func() (int, error) { return e.pipe.Read(buffer) })
	if err != nil && e.ctx.Err() != nil {
		err = io.EOF
	}
	return copy(p, buffer[:n]), err
}

// unlessCancelled waits for a call that cannot be interrupted, and abandons it when ctx ends.
func unlessCancelled[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
