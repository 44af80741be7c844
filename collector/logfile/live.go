package logfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/internal/warn"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/collector/querylog/follow"
)

const (
	pollEvery = 250 * time.Millisecond
	// readDelay is how long after its time a statement is taken to have been read.
	readDelay = time.Second
)

// liveLog is the source behind one --query-log argument.
type liveLog struct {
	options Options
	pattern string
	// follower is nil for what can only be read from start to end: a pipe, or a compressed file.
	follower *follow.Follower
	warnings warn.Once

	sink  collector.Sink
	state collector.SourceState
	until collector.Time
	// readerProblem is the problem that a reader last told of.
	readerProblem string
}

// Sources returns a live source for each log. They begin at the logs' present ends, however much
// later they are run, and hold files open until they have been.
func (o Options) Sources(logger *slog.Logger) ([]collector.Source, error) {
	var sources []collector.Source
	for _, pattern := range o.Distinct() {
		l := &liveLog{options: o, pattern: pattern, warnings: warn.Once{Logger: logger}}
		if err := l.open(); err != nil {
			collector.Close(sources)
			return nil, fmt.Errorf("--query-log: %w", explain(err))
		}
		sources = append(sources, l)
	}
	return sources, nil
}

// ReadsOnce reports whether a log can only be read from start to end, and not followed.
func ReadsOnce(pattern string) bool {
	return input.IsPipe(pattern) || input.IsPacked(pattern) && !follow.IsSet(pattern)
}

func (l *liveLog) open() (err error) {
	if input.IsPipe(l.pattern) {
		return nil
	}
	if info, err := os.Stat(l.pattern); err == nil && !info.IsDir() {
		if err := checkLog(l.pattern); err != nil || ReadsOnce(l.pattern) {
			return err
		}
	}
	l.follower, err = follow.New(follow.Options{Pattern: l.pattern, IsLog: IsLog, Consume: l.consume})
	return err
}

// checkLog fails if a file has content, and that is no log.
func checkLog(path string) error {
	const enough = 16 << 20
	file, err := input.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !strings.Contains(string(file.Peek(input.MaxPeek)), "\n") && len(file.Peek(input.MaxPeek)) < input.MaxPeek {
		return nil // its first line is still being written
	}
	if IsLog(file.Peek(input.MaxPeek)) {
		return nil
	}
	err = querylog.NewReader(io.LimitReader(file, enough), querylog.Options{}).Run(context.Background(), collector.Discard)
	if errors.Is(err, querylog.ErrUnknownFormat) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (l *liveLog) Describe() collector.Description {
	d := collector.Description{CanWait: !input.IsPipe(l.pattern)}
	if l.follower != nil {
		d.Close = l.follower.Close
	}
	return d
}

func (l *liveLog) Run(ctx context.Context, sink collector.Sink) error {
	l.sink = sink
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	if l.follower == nil {
		return l.readThrough(ctx, ticker.C)
	}
	defer l.follower.Close()
	for {
		l.poll(time.Now())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			l.poll(time.Now())
			return nil
		}
	}
}

func (l *liveLog) poll(now time.Time) {
	problem := l.readerProblem
	switch err := l.follower.Poll(now); {
	case errors.Is(err, follow.ErrNoFile):
		problem = "there is no such file yet; drover waits for it"
	case err != nil:
		problem = explain(err).Error()
	}
	l.setProblem(problem)
	l.moveTime(now)
}

func (l *liveLog) setProblem(problem string) {
	state := collector.SourceState{Live: true, Log: true, Up: problem == "", Problem: problem, Remedy: l.state.Remedy}
	if state == l.state {
		return
	}
	if l.state = state; problem != "" {
		l.warnings.Logger.Warn("a query log is not being read", "query_log", Name(l.pattern), "problem", problem)
	}
	l.send(func(b *collector.Batch) { b.State = &state })
}

// moveTime ends incidents while the log is silent, where there is no Redis to keep the time.
func (l *liveLog) moveTime(now time.Time) {
	if until := collector.TimeOf(now.Add(-readDelay)); until.Sub(l.until).Abs() > time.Second-pollEvery/2 {
		l.until = until
		l.send(func(b *collector.Batch) { b.Until = until })
	}
}

// send hands over a batch that has no buffers, which costs an idle drover next to nothing.
func (l *liveLog) send(fill func(*collector.Batch)) {
	b := &collector.Batch{Node: Name(l.pattern)}
	fill(b)
	l.sink(b)
}

func (l *liveLog) consume(path string, stream io.Reader) error {
	options := l.options.ReaderOptions(Name(l.pattern))
	options.Live = true
	err := querylog.NewReader(stream, options).Run(context.Background(), func(b *collector.Batch) *collector.Batch {
		if b.Until = 0; b.State != nil {
			l.warnings.Remedy(options.Node, b.State.Remedy)
			l.warnings.Remedy(options.Node, b.State.Problem)
			l.state = *b.State
			l.readerProblem = b.State.Problem
		}
		return l.sink(b)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", Name(path), err)
	}
	return nil
}

// readThrough reads a pipe or a compressed file to its end, and keeps the time until ctx ends.
func (l *liveLog) readThrough(ctx context.Context, polls <-chan time.Time) error {
	l.setProblem("")
	done := make(chan error, 1)
	go func() { done <- l.readOnce(ctx) }()
	for {
		select {
		case now := <-polls:
			l.moveTime(now)
		case err := <-done:
			if err != nil || ctx.Err() != nil {
				return cmp.Or(ctx.Err(), err)
			}
			l.setProblem("its input has ended")
			done = nil
		case <-ctx.Done():
			if done != nil {
				<-done
			}
			return nil
		}
	}
}

func (l *liveLog) readOnce(ctx context.Context) error {
	file, _, err := input.OpenContext(ctx, l.pattern)
	if err != nil {
		return err
	}
	defer file.Close()
	return l.consume(l.pattern, input.UntilDone(ctx, file, pollEvery))
}
