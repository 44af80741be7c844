package logfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/collector/querylog/follow"
)

const (
	// maxMergedLogs files are read side by side. Further ones that cover the same time come late.
	maxMergedLogs = 32
	endOfTime     = collector.Time(math.MaxInt64)
)

// span is a stretch of event time. The zero span is empty.
type span struct{ first, last collector.Time }

func (s *span) include(t collector.Time) {
	if t != 0 {
		s.first, s.last = min(cmp.Or(s.first, t), t), max(s.last, t)
	}
}

// savedLog is one --query-log argument of analyze.
type savedLog struct {
	name       string
	files      []*logFile
	span       span
	statements uint64
}

// logFile is a cursor over the statements of one file.
type logFile struct {
	log  *savedLog
	path string
	name follow.Name
	// twins are the files that count a record which is in both.
	twins []*logFile
	// start is the time of its first statement, and latest that of the newest one taken.
	start, latest collector.Time

	next  func() (*collector.Batch, bool)
	stop  func()
	batch *collector.Batch
	index int

	hasStatements, ended    bool
	err                     error
	remedy                  string
	unparsed, firstUnparsed uint64
}

// open starts the reader, which then runs only within next.
func (f *logFile) open(ctx context.Context, o Options) {
	f.next, f.stop = iter.Pull(func(yield func(*collector.Batch) bool) {
		file, content, err := input.OpenContext(ctx, f.path)
		if f.err = err; err != nil {
			return
		}
		defer file.Close()
		if input.IsPipe(f.path) {
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		options := o.ReaderOptions(f.log.name)
		options.OnUnparsed = func(line uint64) { f.firstUnparsed = min(cmp.Or(f.firstUnparsed, line), line) }
		err = querylog.NewReader(content, options).Run(ctx, func(b *collector.Batch) *collector.Batch {
			if ctx.Err() == nil && !yield(b) {
				cancel()
			}
			return collector.Discard(b)
		})
		if ctx.Err() != nil {
			f.err = fmt.Errorf("interrupted while reading %s", file.Name())
		} else if err != nil {
			f.err = fmt.Errorf("%s: %w", file.Name(), err)
		}
	})
}

// fill moves on to a batch with statements, and reports whether there is one.
func (f *logFile) fill() bool {
	for f.batch == nil || f.index == len(f.batch.Statements) {
		var more bool
		if f.batch, more = f.next(); !more {
			f.ended = true
			return false
		}
		if f.index, f.unparsed = 0, f.unparsed+f.batch.Unparsed; f.batch.State != nil {
			f.remedy = f.batch.State.Remedy
		}
	}
	f.hasStatements = true
	return true
}

// due is when the next statement is to be handed over. One wild time must not hold up the rest.
func (f *logFile) due() collector.Time {
	rest := f.batch.Statements[f.index:]
	return min(rest[0].Time, rest[min(1, len(rest)-1)].Time)
}

// covers reports whether f was being written at t.
func (f *logFile) covers(t collector.Time) bool {
	return f.start != 0 && t >= f.start.Add(-time.Second) && (!f.ended || t <= f.latest.Add(time.Second))
}

// findLogs lists the files behind each pattern, and finds when each begins. A file counts once,
// however many patterns match it.
func findLogs(ctx context.Context, o Options, logger *slog.Logger) ([]*savedLog, error) {
	var logs []*savedLog
	var seen []follow.Entry
	var all []*logFile
	for _, pattern := range o.Distinct() {
		log := &savedLog{name: Name(pattern)}
		logs = append(logs, log)
		if input.IsPipe(pattern) {
			log.files = []*logFile{{log: log, path: pattern}}
			continue
		}
		entries, err := follow.List(pattern)
		isSet := follow.IsSet(pattern)
		switch {
		case err != nil:
			return nil, explain(err)
		case len(entries) == 0 && isSet:
			return nil, fmt.Errorf("there is no file in %s; check the path", pattern)
		case len(entries) == 0:
			_, err := os.Stat(pattern)
			return nil, fmt.Errorf("%w; check the path", cmp.Or(err, os.ErrNotExist))
		}
		var skipped []error
		for _, e := range entries {
			if slices.ContainsFunc(seen, func(other follow.Entry) bool { return os.SameFile(e.Info, other.Info) }) {
				continue
			}
			f := &logFile{log: log, path: e.Path, name: follow.NameOf(e.Path)}
			if f.start, err = firstStatement(ctx, o, *f); isSet && errors.Is(err, querylog.ErrUnknownFormat) {
				logger.Info("a file is no query log, and was skipped", "file", e.Path)
				skipped = append(skipped, err)
				continue
			} else if err != nil && !errors.Is(err, input.ErrTruncated) {
				return nil, err
			}
			seen, log.files, all = append(seen, e), append(log.files, f), append(all, f)
		}
		if len(skipped) == len(entries) {
			return nil, fmt.Errorf("%s holds no query log: %w", pattern, skipped[0])
		}
	}
	for _, f := range all {
		for _, other := range all {
			if f.name.YieldsTo(other.name) {
				f.twins = append(f.twins, other)
			}
		}
	}
	return logs, nil
}

func firstStatement(ctx context.Context, o Options, f logFile) (collector.Time, error) {
	f.open(ctx, o)
	defer f.stop()
	if !f.fill() {
		return 0, f.err
	}
	return f.due(), nil
}
