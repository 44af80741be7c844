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
var ErrUnknownFormat = errors.New("not a known query log: give a PostgreSQL log (stderr, syslog, csvlog or jsonlog, " +
	"with lc_messages in English), or a MySQL or MariaDB general or slow log, as plain text or gzip")

var errBareCR = errors.New(`its lines end in CR alone; convert it with tr '\r' '\n'`)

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
	in  io.Reader
	out output

	buf []byte
	// overlong is true while the rest of a line that was cut is passed over.
	overlong bool
	// bareCR is true for a file whose first line has records after its CRs.
	bareCR bool
	// strays holds the numbers of the first lines before the first record, and strayCount counts all.
	strays                 []uint64
	strayCount, strayBytes uint64
}

// NewReader returns a reader of the log in r.
func NewReader(r io.Reader, opts Options) *Reader {
	return &Reader{in: r, out: output{opts: opts, clock: newClock(opts.Zone)}}
}

// Run reads until the input ends or ctx is cancelled. It does not interrupt a Read that blocks.
func (r *Reader) Run(ctx context.Context, sink collector.Sink) error {
	out := &r.out
	out.sink, out.batch = sink, collector.NewBatch()
	out.handOver()
	lastRead := time.Now()
	for ctx.Err() == nil {
		held := len(r.buf)
		r.buf = slices.Grow(r.buf, readSize)
		n, err := r.in.Read(r.buf[held : held+readSize])
		if n > 0 {
			r.buf, lastRead = r.buf[:held+n], time.Now()
			r.takeLines(held)
		}
		switch {
		case r.bareCR:
			return errBareCR
		case out.format == nil && !out.opts.Live && r.strayBytes > maxPreamble:
			return ErrUnknownFormat
		case err == nil:
		case errors.Is(err, io.EOF):
			return r.finish()
		case out.opts.Live && errors.Is(err, os.ErrDeadlineExceeded):
			if quiet := time.Since(lastRead); quiet >= settleTime && len(r.buf) == 0 && out.format != nil {
				out.format.flush(quiet)
			}
		default:
			r.drain()
			return fmt.Errorf("read the query log after line %d: %w", out.line, err)
		}
		if out.opts.Live {
			out.handOver()
		}
	}
	r.drain()
	return ctx.Err()
}

// takeLines consumes the whole lines in the buffer, whose first searched bytes hold no line end.
func (r *Reader) takeLines(searched int) {
	rest := r.buf
	for {
		end := bytes.IndexByte(rest[searched:], '\n')
		if end < 0 {
			break
		}
		if end += searched; !r.overlong {
			r.take(rest[:end])
		}
		rest, searched, r.overlong = rest[end+1:], 0, false
	}
	if len(rest) > MaxRecord+len("\r") && !r.overlong {
		r.take(rest)
		r.overlong = true
	}
	if r.overlong {
		rest = nil
	}
	if len(rest) < len(r.buf) {
		r.buf = append(r.buf[:0], rest...)
	}
}

func (r *Reader) take(line []byte) {
	out := &r.out
	out.line++
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	// Copy-and-truncate leaves a hole of zeros where the writer does not append.
	for len(line) > 0 && line[0] == 0 {
		line = line[1:]
	}
	cut := len(line) > MaxRecord
	if cut {
		line = line[:MaxRecord]
	}
	// Text that is pasted from a page or a chat has these in place of spaces, also in a record's header.
	if bytes.IndexByte(line, noBreakSpace[1]) >= 0 && bytes.Contains(line, []byte(noBreakSpace)) {
		line = bytes.ReplaceAll(line, []byte(noBreakSpace), []byte(" "))
	}
	if out.format == nil {
		r.bareCR = r.bareCR || out.line == 1 && !out.opts.Live && hasRecordAfterCR(line)
		if line = bytes.TrimPrefix(line, []byte("\ufeff")); !r.start(line) {
			return
		}
	}
	out.format.line(line, cut)
}

func hasRecordAfterCR(line []byte) bool {
	return slices.ContainsFunc(bytes.SplitN(line, []byte("\r"), maxStrayLines)[1:], func(rest []byte) bool {
		return StartsRecord(rest) || startsCSV(rest, true)
	})
}

// start reports whether line tells the format.
func (r *Reader) start(line []byte) bool {
	out := &r.out
	if len(bytes.TrimSpace(line)) == 0 {
		return false
	}
	if out.format = recognise(line, out); out.format == nil {
		r.strayCount++
		r.strayBytes += uint64(len(line))
		if len(r.strays) < maxStrayLines {
			r.strays = append(r.strays, out.line)
		} else if out.opts.Live {
			out.problem = ErrUnknownFormat.Error()
		}
		return false
	}
	out.problem, out.recognised = "", out.clock.now()
	if !out.opts.Live { // a live log is joined anywhere, also within a record
		for _, number := range r.strays {
			out.unparsed(number)
		}
		out.batch.Unparsed += r.strayCount - uint64(len(r.strays))
	}
	return true
}

func (r *Reader) finish() error {
	out := &r.out
	if len(r.buf) > 0 && out.opts.Live {
		out.unparsed(out.line + 1)
	} else if len(r.buf) > 0 {
		out.unended = true
		r.take(r.buf)
	}
	if r.bareCR {
		return errBareCR
	}
	if out.format == nil && !out.opts.Live {
		if r.strayCount > 0 {
			return ErrUnknownFormat
		}
		out.empty = true
	}
	r.drain()
	return nil
}

func (r *Reader) drain() {
	if r.out.format != nil {
		r.out.format.flush(forever)
	}
	r.out.handOver()
}
