// Package replay reads recordings of every format, with the query logs beside them, in the order of their times.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/internal/warn"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/collector/wire"
)

const (
	// drainTimeout is how long a pipe is still read after Ctrl-C. That stops its writer too, and tcpdump
	// only then writes what it has buffered.
	drainTimeout = 300 * time.Millisecond

	endOfTime collector.Time = math.MaxInt64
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

	recordings []recording
	warnings   warn.Once
	bytesRead  atomic.Int64
	// calling guards warnings, OnKeyspaces and the observer, since each of several pipes has its own goroutine.
	calling sync.Mutex
}

// recording is a file or a pipe.
type recording struct {
	path string
	pipe bool
	// prompt is true if its events must not wait for their batch to fill.
	prompt bool
	size   int64
	// start is the time of its first event. That of a pipe, which cannot be read twice, is zero.
	start collector.Time
}

// Survey finds when each recording starts, and a missing file before any is read. It must come before Run.
func (r *Replay) Survey(ctx context.Context) error {
	if slices.Contains(r.Paths, "-") && slices.Contains(r.Logs.Patterns, "-") {
		return errors.New("standard input cannot be both a recording and a --query-log; give one of them as a file")
	}
	for _, path := range r.Paths {
		rec := recording{path: path, pipe: input.IsPipe(path)}
		if info, err := os.Stat(path); err == nil && !rec.pipe {
			rec.size = info.Size()
		}
		if len(r.Paths) > 1 && !rec.pipe {
			var err error
			if rec.start, err = r.startOf(ctx, path); err != nil {
				return err
			}
		}
		r.recordings = append(r.recordings, rec)
	}
	slices.SortStableFunc(r.recordings, func(a, b recording) int { return cmp.Compare(a.start, b.start) })
	return nil
}

// startOf leaves whatever is wrong with the content to be reported when the file is read in full.
func (r *Replay) startOf(ctx context.Context, path string) (collector.Time, error) {
	file, err := input.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	ctx, found := context.WithCancel(ctx)
	defer found()
	start := endOfTime
	reader := (&Replay{Ports: r.Ports}).reader(file.Peek(formatBytes), io.LimitReader(file, wire.MaxMessage), monitor.Options{}, 1)
	_ = reader.Run(ctx, func(b *collector.Batch) *collector.Batch {
		for i := range b.Events {
			start = min(start, cmp.Or(b.Events[i].Time, endOfTime))
		}
		if len(b.Statements) > 0 {
			start = min(start, cmp.Or(b.Statements[0].Time, endOfTime))
		}
		if start != endOfTime {
			found()
		}
		return collector.Discard(b)
	})
	return start, nil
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
	r.warnings.Logger = r.Logger
	if err := r.readAll(ctx, logs.Observe); err != nil {
		return err
	}
	defer r.show(func() string { return fmt.Sprintf("Reading, %d statements so far", logs.Statements.Load()) })()
	return logs.Finish()
}

func (r *Replay) readAll(ctx context.Context, observe func(*collector.Batch)) error {
	if len(r.recordings) == 0 {
		return nil
	}
	piped := slices.ContainsFunc(r.recordings, func(rec recording) bool { return rec.pipe })
	// With a pipe among the inputs, Ctrl-C ends only that, and the files are read to their end.
	pipes, endPipes := context.WithCancel(context.WithoutCancel(ctx))
	defer endPipes()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, endPipes) })()
	if piped {
		ctx = context.WithoutCancel(ctx)
	}
	defer r.show(r.progress(piped))()

	if len(r.recordings) == 1 {
		return r.read(ctx, pipes, r.recordings[0], 1, func(b *collector.Batch) *collector.Batch {
			observe(b)
			return collector.Discard(b)
		})
	}
	return r.merge(ctx, pipes, observe)
}

func (r *Replay) merge(ctx, pipes context.Context, observe func(*collector.Batch)) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	set, backlogs := new(pipeSet), map[string]*backlog{}
	if piped := slices.DeleteFunc(slices.Clone(r.recordings), func(rec recording) bool { return !rec.pipe }); len(piped) > 1 {
		for _, rec := range piped {
			q := &backlog{set: set}
			backlogs[rec.path], rec.prompt = q, true
			readers.Go(func() {
				q.fill(ctx, func(sink collector.Sink) error { return r.read(ctx, pipes, rec, len(piped), sink) })
			})
		}
	}
	deliver := func(b *collector.Batch) {
		r.calling.Lock()
		defer r.calling.Unlock()
		observe(b)
	}
	return newMerge(r.recordings, deliver, r.Logger, func(ctx context.Context, rec recording, among int, sink collector.Sink) error {
		if q := backlogs[rec.path]; q != nil {
			return q.drain(ctx, sink)
		}
		return r.read(ctx, pipes, rec, among, sink)
	}).run(ctx)
}

func (r *Replay) progress(piped bool) (line func() string) {
	var size int64
	for _, rec := range r.recordings {
		size += rec.size
	}
	return func() string {
		if piped || size == 0 {
			return fmt.Sprintf("Reading, %s so far. Ctrl-C reports now.", humanize.IBytes(uint64(r.bytesRead.Load())))
		}
		return fmt.Sprintf("Reading, %d%% of %s", 100*r.bytesRead.Load()/size, humanize.IBytes(uint64(size)))
	}
}

func (r *Replay) show(line func() string) (hide func()) {
	if r.ShowProgress == nil {
		return func() {}
	}
	return r.ShowProgress(line)
}
