// Package replay reads recordings of every format, with the query logs beside them, in the order of their times.
package replay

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
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/internal/warn"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/collector/wire"
)

const (
	// formatBytes is how many bytes it takes to tell a file's format.
	formatBytes = 12
	// drainTimeout is how long a pipe is still read after Ctrl-C. That stops its writer too, and tcpdump
	// only then writes what it has buffered.
	drainTimeout = 300 * time.Millisecond
)

// Replay is a set of recordings and logs. Logger is required.
type Replay struct {
	Paths []string
	Logs  logfile.Options
	// Ports are Redis's in captured packets.
	Ports       []uint16
	NullMarkers []string
	Logger      *slog.Logger
	// OnKeyspaces, if set, is told how many keyspaces a saved recording holds, before its events.
	OnKeyspaces func(int)
	// ShowProgress, if set, shows a line, which it may ask for from any goroutine, until hide is called.
	ShowProgress func(line func() string) (hide func())
}

// Run gives each batch to observe. A file can wait, so there is no queue: a batch goes on while it
// is still in the processor's cache. It fails if no file holds traffic. An empty one among others,
// as rotation leaves, is a warning.
func (r *Replay) Run(ctx context.Context, observe func(*collector.Batch)) error {
	logs, err := logfile.NewMerge(ctx, r.Logs, observe, r.Logger)
	if err != nil {
		return err
	}
	defer logs.Close()
	warnings := &warn.Once{Logger: r.Logger}
	var empty []error
	for _, path := range r.Paths {
		if err := r.read(ctx, path, logs, warnings); isEmpty(err) {
			empty = append(empty, err)
		} else if err != nil {
			return err
		}
	}
	if len(empty) > 0 && len(empty) == len(r.Paths) {
		return errors.Join(empty...)
	}
	for _, err := range empty {
		r.Logger.Warn("a file was skipped", "err", err)
	}
	defer r.show(func() string { return fmt.Sprintf("Reading, %d statements so far", logs.Statements.Load()) })()
	return logs.Finish()
}

func isEmpty(err error) bool {
	return errors.Is(err, monitor.ErrNoTraffic) || errors.Is(err, capture.ErrNoTraffic)
}

func (r *Replay) show(line func() string) (hide func()) {
	if r.ShowProgress == nil {
		return func() {}
	}
	return r.ShowProgress(line)
}

// reader returns the reader for the format that a file's first bytes show.
func (r *Replay) reader(head []byte, content io.Reader, options monitor.Options) collector.Reader {
	switch {
	case capture.IsCapture(head):
		return capture.NewReader(content, capture.Options{Node: options.Node, Ports: r.Ports, NullMarkers: options.NullMarkers})
	case bytes.HasPrefix(head, []byte(wire.Magic)):
		saved := wire.NewReader(content)
		if r.OnKeyspaces != nil {
			saved.OnHeader = func(h wire.Header) { r.OnKeyspaces(int(h.Keyspaces)) }
		}
		return saved
	}
	return monitor.NewReader(content, options)
}

func (r *Replay) read(ctx context.Context, path string, logs *logfile.Merge, warnings *warn.Once) error {
	if input.IsPipe(path) {
		draining, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })()
		ctx = draining
	}
	file, content, err := input.OpenContext(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, size := file.Progress(); size == 0 {
		ctx = context.WithoutCancel(ctx)
	}
	head := bytes.Clone(file.Peek(max(file.Buffered(), formatBytes)))
	hideProgress := r.show(func() string {
		read, size := file.Progress()
		if size == 0 {
			return fmt.Sprintf("Reading, %s so far. Ctrl-C reports now.", humanize.IBytes(uint64(read)))
		}
		return fmt.Sprintf("Reading, %d%% of %s", 100*read/size, humanize.IBytes(uint64(size)))
	})
	var unparsed, firstUnparsed uint64
	var read bool
	gone := collector.Batch{State: &collector.SourceState{Gone: true}}
	options := monitor.Options{Node: file.Name(), NullMarkers: r.NullMarkers, OnUnparsed: func(line uint64) { firstUnparsed = line }}
	err = r.reader(head, content, options).Run(ctx, func(b *collector.Batch) *collector.Batch {
		unparsed, gone.Node, gone.Keyspace = unparsed+b.Unparsed, b.Node, b.Keyspace
		if read = read || b.Commands > 0; read { // otherwise the error will name the flaw
			warnings.Flaw(b)
		}
		logs.Observe(b)
		return collector.Discard(b)
	})
	hideProgress()
	if isEmpty(err) { // what it does not show is no blind spot of the other files
		logs.Observe(&gone)
	}

	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted while reading %s", file.Name())
	case errors.Is(err, monitor.ErrNoTraffic) && logfile.IsLog(head):
		return fmt.Errorf("%s is a database's log, not a Redis recording; put --query-log before it", file.Name())
	case errors.Is(err, input.ErrTruncated), errors.Is(err, wire.ErrCutOff), errors.Is(err, capture.ErrCutOff):
		r.Logger.Warn("the report covers only the first part of a file", "file", file.Name(), "err", err)
	case err != nil:
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if firstUnparsed > 0 {
		r.Logger.Warn(fmt.Sprintf("line %d is not MONITOR output, and was skipped; the rest was read", firstUnparsed),
			"file", file.Name(), "unparsed", unparsed)
	}
	return nil
}

// Sort orders Paths by their first event, because a shell lists rotated logs newest first.
// It also finds a missing file before any is read. Pipes, which cannot be read twice, go last.
func (r *Replay) Sort(ctx context.Context) error {
	if slices.Contains(r.Paths, "-") && slices.Contains(r.Logs.Patterns, "-") {
		return errors.New("standard input cannot be both a recording and a --query-log; give one of them as a file")
	}
	if len(r.Paths) < 2 {
		return nil
	}
	starts := map[string]collector.Time{}
	for _, path := range r.Paths {
		starts[path] = math.MaxInt64
		if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
			continue
		}
		file, err := input.Open(path)
		if err != nil {
			return err
		}
		// Whatever is wrong with the content is reported when the file is read in full.
		start := io.LimitReader(file, wire.MaxMessage)
		_ = (&Replay{Ports: r.Ports}).reader(file.Peek(input.MaxPeek), start, monitor.Options{}).Run(ctx, func(b *collector.Batch) *collector.Batch {
			for _, e := range b.Events {
				if e.Time != 0 {
					starts[path] = min(starts[path], e.Time)
				}
			}
			return collector.Discard(b)
		})
		_ = file.Close()
	}
	slices.SortStableFunc(r.Paths, func(a, b string) int { return cmp.Compare(starts[a], starts[b]) })
	return nil
}
