package logfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/internal/warn"
)

const (
	// logSlice is the most event time that one batch of statements covers.
	logSlice = 100 * time.Millisecond
	// longGap is a jump in a recording's time that is believed only if the next event agrees.
	longGap = 5 * time.Second
)

// Merge hands saved logs on in the order of their times, and in step with Redis
// recordings. Files are opened when their time comes, and all runs on the caller's goroutine.
type Merge struct {
	ctx     context.Context //nolint:containedctx // A sink, which opens files here, is given none.
	options Options
	deliver func(*collector.Batch)
	logger  *slog.Logger

	logs          []*savedLog
	waiting, open []*logFile
	out           *collector.Batch
	outFrom       collector.Time
	announced     bool
	recorded      span
	// keyspace is that of the recording which is being read.
	keyspace string
	// Statements counts those delivered so far. Any goroutine may load it.
	Statements atomic.Uint64
}

// NewMerge finds the files of the logs, and will give each batch to deliver.
func NewMerge(ctx context.Context, o Options, deliver func(*collector.Batch), logger *slog.Logger) (*Merge, error) {
	logs, err := findLogs(ctx, o, logger)
	if err != nil {
		return nil, fmt.Errorf("--query-log: %w", err)
	}
	m := &Merge{ctx: ctx, options: o, deliver: deliver, logger: logger, logs: logs, out: &collector.Batch{}}
	for _, log := range logs {
		m.waiting = append(m.waiting, log.files...)
	}
	slices.SortStableFunc(m.waiting, func(a, b *logFile) int { return cmp.Compare(a.start, b.start) })
	return m, nil
}

// Close closes the files that are open.
func (m *Merge) Close() {
	for _, f := range m.open {
		f.stop()
	}
}

func (m *Merge) announce() {
	for _, log := range m.logs {
		m.deliver(&collector.Batch{Node: log.name, State: &collector.SourceState{Up: true, Log: true}})
	}
	m.announced = true
}

// earliest returns the file whose statement is next, or nil, and when that is due.
func (m *Merge) earliest() (first *logFile, due collector.Time) {
	for {
		first, due = nil, endOfTime
		for _, f := range m.open {
			if t := f.due(); first == nil || t < due {
				first, due = f, t
			}
		}
		if len(m.waiting) == 0 || m.waiting[0].start > due || len(m.open) == maxMergedLogs {
			return first, due
		}
		f := m.waiting[0]
		m.waiting = m.waiting[1:]
		if f.open(m.ctx, m.options); f.fill() {
			m.open = append(m.open, f)
		}
	}
}

// Observe takes a recording's batch, and cuts it wherever statements belong between its events.
func (m *Merge) Observe(b *collector.Batch) {
	if len(m.logs) == 0 {
		m.deliver(b)
		return
	}
	events, until := b.Events, b.Until
	m.keyspace = b.Keyspace
	if !m.announced {
		// The detector must know of Redis before the first statement, or it takes the log to be alone.
		m.deliver(&collector.Batch{Node: b.Node, Keyspace: b.Keyspace, State: b.State})
		m.announce()
	}
	_, due := m.earliest()
	from := 0
	for i := range events {
		t := events[i].Time
		if t.Sub(m.recorded.last).Abs() > longGap && collector.AheadOfNext(events, i, longGap) {
			continue
		}
		if t > due && t.Sub(due) >= logSlice {
			b.Events, b.Until = events[from:i], 0
			m.deliver(b)
			b.Commands, b.Unparsed, b.Dropped, b.State, from = 0, 0, 0, nil, i
			due = m.feed(t, b.Node)
		}
		m.recorded.include(t)
	}
	b.Events, b.Until = events[from:], 0
	m.deliver(b)
	if b.Events = events; until != 0 {
		m.feed(until, b.Node)
		m.deliver(&collector.Batch{Node: b.Node, Keyspace: b.Keyspace, Until: until})
	}
}

// feed hands over the statements up to a time, and returns when the next is due. A recording that
// is named has no more events before that time.
func (m *Merge) feed(to collector.Time, recording string) collector.Time {
	for {
		f, due := m.earliest()
		if f == nil || due > to {
			m.flush(recording)
			return due
		}
		if m.out.Node != f.log.name || m.out.Full() || due.Sub(m.outFrom) >= logSlice {
			m.flush(recording)
			m.out.Node, m.outFrom = f.log.name, due
		}
		s := &f.batch.Statements[f.index]
		if !slices.ContainsFunc(f.twins, func(twin *logFile) bool { return twin.covers(due) }) {
			m.out.CopyStatement(f.batch, s)
			f.log.statements++
			f.log.span.include(due)
		}
		f.index, f.latest = f.index+1, max(f.latest, due)
		if !f.fill() {
			m.open = slices.DeleteFunc(m.open, func(other *logFile) bool { return other == f })
		}
	}
}

func (m *Merge) flush(recording string) {
	if len(m.out.Statements) > 0 {
		if recording != "" && m.recorded.last != 0 && m.outFrom > m.recorded.last {
			m.deliver(&collector.Batch{Node: recording, Keyspace: m.keyspace, Until: m.outFrom})
		}
		m.Statements.Add(uint64(len(m.out.Statements)))
		m.deliver(m.out)
	}
	m.out.Reset()
}

// Finish hands over what is left, and tells of what was wrong with the logs.
func (m *Merge) Finish() error {
	if !m.announced {
		m.announce()
	}
	m.feed(endOfTime, "")
	for _, log := range m.logs {
		if err := m.account(log); err != nil {
			return fmt.Errorf("--query-log: %w", err)
		}
		apart := log.span.first > m.recorded.last.Add(time.Second) || log.span.last < m.recorded.first.Add(-time.Second)
		if log.span.first != 0 && m.recorded.first != 0 && apart {
			m.logger.Warn("the query log and the recording do not overlap in time; if they were made together, give the log's zone with --query-log.timezone",
				"query_log", log.name, "log_from", log.span.first.UTC(), "log_to", log.span.last.UTC(),
				"recording_from", m.recorded.first.UTC(), "recording_to", m.recorded.last.UTC())
		}
	}
	return nil
}

func (m *Merge) account(log *savedLog) error {
	last := &collector.Batch{Node: log.name, State: &collector.SourceState{Up: true, Log: true}}
	warnings := warn.Once{Logger: m.logger}
	for _, f := range log.files {
		if errors.Is(f.err, input.ErrTruncated) {
			m.logger.Warn("the report covers only the first part of a file", "file", f.path, "err", f.err)
		} else if f.err != nil {
			return f.err
		}
		if last.Unparsed += f.unparsed; f.unparsed > 0 {
			m.logger.Warn(fmt.Sprintf("line %d is no whole record of a query log, and was skipped; the rest was read", f.firstUnparsed),
				"file", Name(f.path), "unparsed", f.unparsed)
		}
		// That one file of several is empty says nothing of the server's settings.
		if f.hasStatements || log.statements == 0 {
			warnings.Remedy(log.name, f.remedy)
			last.State.Remedy = cmp.Or(f.remedy, last.State.Remedy)
		}
	}
	m.deliver(last)
	return nil
}
