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
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/monitor"
)

// recordings feeds files to a pipeline. A file can wait, so there is no queue: each batch goes to
// the detector while it is still in the processor's cache.
type recordings struct {
	observe     func(*collector.Batch)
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
	file, content, err := openInput(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, size := file.Progress(); size == 0 {
		ctx = context.WithoutCancel(ctx)
	}
	head := bytes.Clone(file.Peek(file.Buffered()))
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
		r.observe(b)
		b.Reset()
		return b
	})
	hideProgress()

	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted while reading %s", file.Name())
	case errors.Is(err, monitor.ErrNoTraffic) && isQueryLog(head):
		return fmt.Errorf("%s is a database's log, not a Redis recording; put --query-log before it", file.Name())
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
	ctx  context.Context
	pipe io.Reader
	// lull, if set, is the silence after which a Read gives os.ErrDeadlineExceeded.
	lull time.Duration

	buffer  []byte // an abandoned read must not write to the caller's
	pending chan struct{}
	data    []byte
	err     error
}

func (e *endOnCancel) Read(p []byte) (int, error) {
	if e.ctx.Err() != nil {
		return 0, io.EOF
	}
	if e.pending == nil && len(e.data) == 0 && e.err == nil {
		e.start(len(p))
	}
	if e.pending != nil {
		var silence <-chan time.Time
		if e.lull > 0 {
			silence = time.After(e.lull)
		}
		select {
		case <-e.pending:
			e.pending = nil
		case <-silence:
			return 0, os.ErrDeadlineExceeded
		case <-e.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, e.data)
	if e.data = e.data[n:]; len(e.data) > 0 {
		return n, nil
	}
	return n, e.err
}

func (e *endOnCancel) start(size int) {
	if len(e.buffer) < size {
		e.buffer = make([]byte, size)
	}
	done := make(chan struct{})
	e.pending = done
	go func() {
		n, err := e.pipe.Read(e.buffer[:size])
		e.data, e.err = e.buffer[:n], err
		close(done)
	}()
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
