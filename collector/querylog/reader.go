// Package querylog reads the statement logs of PostgreSQL, MySQL and MariaDB.
package querylog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/unwrap"
)

const (
	// MaxRecord is the most that is read of one record, in bytes. A longer one is cut, and counts.
	MaxRecord = 1 << 20

	// maxPreamble is how far into a file its first record may lie. A syslog file is shared with
	// other programs.
	maxPreamble = 16 << 20
	// maxStrayLines is how many lines of a live log may pass before it is reported as unknown.
	maxStrayLines = 200
	// settleTime is how long a live log must be quiet before its last record is taken as whole.
	settleTime = 100 * time.Millisecond
	// statementPatience is how long a live log may have only other records before a setting is blamed.
	statementPatience = time.Minute
	readSize          = 128 << 10
	noBreakSpace      = "\u00a0"

	emptyRemedy = "The log is empty. For PostgreSQL set log_min_duration_statement = 0 or log_statement = 'all'; " +
		"for MySQL and MariaDB set slow_query_log = ON and long_query_time = 0, or general_log = ON."
)

// ErrUnknownFormat is returned for input that is no known log.
var ErrUnknownFormat = errors.New("not a known query log")

var (
	errOtherFormat = fmt.Errorf("%w: give a PostgreSQL log (stderr, syslog, csvlog or jsonlog, "+
		"with lc_messages in English), or a MySQL or MariaDB general or slow log, as plain text or gzip", ErrUnknownFormat)
	errPrefixed = fmt.Errorf("%w: %w", ErrUnknownFormat, unwrap.ErrUnknownPrefix)
	errBareCR   = errors.New(`its lines end in CR alone; convert it with tr '\r' '\n'`)
)

// Options says how to read a log.
type Options struct {
	// Node names the log in batches.
	Node string
	// Zone is the zone of times whose own is missing or ambiguous. It may be nil.
	Zone *time.Location
	// SampleRate is the share of executions that the database logs. Zero means all.
	SampleRate float64
	// Live is true for a log that is being written. Read may then return os.ErrDeadlineExceeded,
	// after a short wait, to say that there is nothing more for now.
	Live bool
	// OnUnparsed, if set, gets the line number of each record that could not be read.
	OnUnparsed func(line uint64)
}

// Reader is a collector.Reader of the statements in one log, whose format it finds out itself.
type Reader struct {
	in    io.Reader
	lines *unwrap.Unwrapper
	out   output

	unescaped []byte
	// bareCR is true for a file whose first line has records after its CRs.
	bareCR bool
	// strays holds the numbers of the first lines before the first record, and strayCount counts all.
	strays                 []uint64
	strayCount, strayBytes uint64
}

// NewReader returns a reader of the log in r.
func NewReader(r io.Reader, opts Options) *Reader {
	reader := &Reader{in: r, out: output{opts: opts, clock: newClock(opts.Zone)}}
	reader.lines = unwrap.New(unwrap.Options{
		MaxLine: MaxRecord + len("\r"), Live: opts.Live,
		IsRecord: func(text []byte) bool { return isRecord(text, !opts.Live) }, Line: reader.take, Stray: reader.stray, Lost: reader.lose,
	})
	reader.out.wrapperRemedy = &reader.lines.Remedy
	return reader
}

// Run reads until the input ends or ctx is cancelled. It does not interrupt a Read that blocks.
func (r *Reader) Run(ctx context.Context, sink collector.Sink) error {
	out := &r.out
	out.sink, out.batch = sink, collector.NewBatch()
	out.handOver()
	lastRead, buf := time.Now(), make([]byte, readSize)
	for ctx.Err() == nil {
		n, err := r.in.Read(buf)
		if n > 0 {
			lastRead = time.Now()
			r.lines.Take(buf[:n])
		}
		switch {
		case r.bareCR:
			return errBareCR
		case r.lines.Err != nil:
			return r.lines.Err
		case len(out.sources) == 0 && !out.opts.Live && r.strayBytes > maxPreamble:
			return r.whyUnknown()
		case err == nil:
		case errors.Is(err, io.EOF):
			return r.finish()
		case out.opts.Live && errors.Is(err, os.ErrDeadlineExceeded):
			r.settle(time.Since(lastRead))
		default:
			if !out.opts.Live {
				r.lines.Gap()
			}
			r.drain()
			return fmt.Errorf("read the query log after line %d: %w", out.line, err)
		}
		if out.opts.Live {
			r.settleIdle()
			out.handOver()
		}
	}
	r.drain()
	return ctx.Err()
}

// settle finishes the records in hand, if nothing has arrived for long enough.
func (r *Reader) settle(quiet time.Duration) {
	if quiet >= settleTime && !r.lines.Pending() {
		r.out.flush(quiet)
	}
}

func (r *Reader) settleIdle() {
	if r.lines.Wrapped() {
		r.out.flushIdle()
	}
}

func (r *Reader) take(l *unwrap.Line) {
	out := &r.out
	out.line, out.unended = l.Number, l.Unended
	if l.Text = tidy(l.Text); len(l.Text) > MaxRecord {
		l.Text, l.Cut = l.Text[:MaxRecord], true
	}
	if l.Syslog {
		l.Text = unescapeSyslog(&r.unescaped, l.Text)
	}
	s := out.current
	if s == nil || s.id != l.Source {
		first := s == nil
		if s = out.sourceOf(l); s == nil {
			return
		} else if first {
			r.begin(l)
		}
	}
	s.format.line(l)
	if s.fresh = true; len(out.sources) > 1 {
		if out.flushOvertaken(); !out.opts.Live && out.inTurn() {
			r.lines.Err = unwrap.ErrServersInTurn
		}
	}
}

func tidy(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	// Text that is pasted from a page or a chat has these in place of spaces, also in a record's header.
	if bytes.IndexByte(line, noBreakSpace[1]) >= 0 && bytes.Contains(line, []byte(noBreakSpace)) {
		line = bytes.ReplaceAll(line, []byte(noBreakSpace), []byte(" "))
	}
	return line
}

// isRecord reports whether only a database would write line. See readCSVHead for resaved.
func isRecord(line []byte, resaved bool) bool {
	if line = tidy(line); isMySQLBanner(line) {
		return startsWithProgram(line)
	}
	return isPostgres(line, resaved) || new(mysqlLog).isHeader(unescapeSyslog(new([]byte), line))
}

func (r *Reader) lose(line uint64) {
	r.out.unparsed(line)
	for _, s := range r.out.sources {
		s.format.flush(forever)
	}
}

func (r *Reader) checkLineEnds(l *unwrap.Line) {
	r.bareCR = r.bareCR || l.Number == 1 && !r.out.opts.Live && hasRecordAfterCR(l.Text)
}

func hasRecordAfterCR(line []byte) bool {
	return slices.ContainsFunc(bytes.SplitN(line, []byte("\r"), maxStrayLines)[1:], func(rest []byte) bool {
		return isRecord(rest, true)
	})
}

// stray notes a line that comes before the first record.
func (r *Reader) stray(l *unwrap.Line) {
	if len(r.out.sources) > 0 || len(bytes.TrimSpace(l.Text)) == 0 {
		return
	}
	r.checkLineEnds(l)
	r.strayCount++
	r.strayBytes += uint64(len(l.Text))
	if len(r.strays) < maxStrayLines {
		r.strays = append(r.strays, l.Number)
	} else if r.out.opts.Live {
		r.out.problem = r.whyUnknown().Error()
	}
}

func (r *Reader) whyUnknown() error {
	if r.lines.Prefixed {
		return errPrefixed
	}
	return errOtherFormat
}

// begin is called with the first record.
func (r *Reader) begin(l *unwrap.Line) {
	out := &r.out
	r.checkLineEnds(l)
	out.problem, out.recognised = "", out.clock.now()
	// A live log is joined anywhere, also within a record, and a wrapper has other programs' lines.
	if !out.opts.Live && r.lines.Plain() {
		for _, number := range r.strays {
			out.unparsed(number)
		}
		out.batch.Unparsed += r.strayCount - uint64(len(r.strays))
	}
}

func (r *Reader) finish() error {
	out := &r.out
	if r.lines.End(); r.bareCR {
		return errBareCR
	}
	if len(out.sources) == 0 && !out.opts.Live {
		if r.strayCount > 0 {
			return r.whyUnknown()
		}
		out.empty = true
	}
	r.drain()
	return r.lines.Err
}

func (r *Reader) drain() {
	r.out.flush(forever)
	r.out.handOver()
}
