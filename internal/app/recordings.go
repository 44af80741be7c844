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
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/collector/wire"
)

// formatShows is how many bytes it takes to tell a file's format.
const formatShows = 12

// replay reads recordings. A file can wait, so there is no queue: each batch goes to the detector
// while it is still in the processor's cache.
type replay struct {
	paths       []string
	nullMarkers []string
	observe     func(*collector.Batch)
	// expectKeyspaces and progress may be nil.
	expectKeyspaces func(int)
	progress        io.Writer

	ports  []uint16
	logger *slog.Logger
	flaws  *flaws
}

// replay reads the recordings and the logs, merged by time.
func (s Settings) replay(ctx context.Context, r replay) error {
	logs, err := newLogMerge(ctx, s.Logs, r.observe, s.Logger)
	if err != nil {
		return err
	}
	defer logs.close()
	r.observe, r.ports, r.logger, r.flaws = logs.observe, s.CapturePorts, s.Logger, &flaws{logger: s.Logger}
	if err := r.read(ctx); err != nil {
		return err
	}
	defer showProgress(r.progress, func() string { return fmt.Sprintf("Reading, %d statements so far", logs.handed.Load()) })()
	return logs.finish()
}

// reader returns the source for the format that a file's first bytes show.
func (r replay) reader(head []byte, content io.Reader, options monitor.Options) collector.Source {
	switch {
	case capture.IsCapture(head):
		return capture.NewReader(content, capture.Options{Node: options.Node, Ports: r.ports, NullMarkers: options.NullMarkers})
	case bytes.HasPrefix(head, []byte(wire.Magic)):
		saved := wire.NewReader(content)
		if r.expectKeyspaces != nil {
			saved.OnHeader = func(h wire.Header) { r.expectKeyspaces(int(h.Keyspaces)) }
		}
		return saved
	}
	return monitor.NewReader(content, options)
}

// read fails if no file holds traffic. An empty one among others, as rotation leaves, is a warning.
func (r replay) read(ctx context.Context) error {
	var empty []error
	for _, path := range r.paths {
		if err := r.readOne(ctx, path); errors.Is(err, monitor.ErrNoTraffic) || errors.Is(err, capture.ErrNoTraffic) {
			empty = append(empty, err)
		} else if err != nil {
			return err
		}
	}
	if len(empty) == len(r.paths) {
		return errors.Join(empty...)
	}
	for _, err := range empty {
		r.logger.Warn("a file was skipped", "err", err)
	}
	return nil
}

func (r replay) readOne(ctx context.Context, path string) error {
	if isPipe(path) {
		var cancel context.CancelFunc
		ctx, cancel = outlasting(ctx, lastWords)
		defer cancel()
	}
	file, content, err := openInput(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, size := file.Progress(); size == 0 {
		ctx = context.WithoutCancel(ctx)
	}
	head := bytes.Clone(file.Peek(max(file.Buffered(), formatShows)))
	hideProgress := showProgress(r.progress, func() string {
		read, size := file.Progress()
		if size == 0 {
			return fmt.Sprintf("Reading, %s so far. Ctrl-C reports now.", humanize.IBytes(uint64(read)))
		}
		return fmt.Sprintf("Reading, %d%% of %s", 100*read/size, humanize.IBytes(uint64(size)))
	})
	var unparsed, firstUnparsed uint64
	var read bool
	options := monitor.Options{Node: file.Name(), NullMarkers: r.nullMarkers, OnUnparsed: func(line uint64) { firstUnparsed = line }}
	err = r.reader(head, content, options).Run(ctx, func(b *collector.Batch) *collector.Batch {
		unparsed += b.Unparsed
		if read = read || b.Commands > 0; read { // otherwise the error will name the flaw
			r.flaws.observe(b)
		}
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
	case errors.Is(err, input.ErrTruncated), errors.Is(err, wire.ErrCutOff), errors.Is(err, capture.ErrCutOff):
		r.logger.Warn("the report covers only the first part of a file", "file", file.Name(), "err", err)
	case err != nil:
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if firstUnparsed > 0 {
		r.logger.Warn(fmt.Sprintf("line %d is not MONITOR output, and was skipped; the rest was read", firstUnparsed),
			"file", file.Name(), "unparsed", unparsed)
	}
	return nil
}

// orderRecordings orders files by their first event, because a shell lists rotated logs newest first.
// It also finds a missing file before any is read. Pipes, which cannot be read twice, go last.
func (s Settings) orderRecordings(ctx context.Context, paths []string) ([]string, error) {
	if slices.Contains(paths, "-") && slices.Contains(s.Logs.Patterns, "-") {
		return nil, errors.New("standard input cannot be both a recording and a --query-log; give one of them as a file")
	}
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
		start := io.LimitReader(file, wire.MaxMessage)
		_ = replay{ports: s.CapturePorts}.reader(file.Peek(input.MaxPeek), start, monitor.Options{}).Run(ctx, func(b *collector.Batch) *collector.Batch {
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
