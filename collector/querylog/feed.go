package querylog

import (
	"bytes"
	"time"

	"github.com/drover/drover/collector"
)

// Feed reads a live log whose text is handed to it, and may have gaps. It needs no goroutine.
type Feed struct{ reader *Reader }

// NewFeed returns a feed that sends to sink, from within its methods.
func NewFeed(opts Options, sink collector.Sink) *Feed {
	opts.Live = true
	r := NewReader(nil, opts)
	r.out.sink, r.out.batch = sink, collector.NewBatch()
	return &Feed{r}
}

// Take reads the next part of the log, and reports whether its format is known by now.
func (f *Feed) Take(text string) bool {
	r := f.reader
	held := len(r.buf)
	r.buf = append(r.buf, text...)
	r.takeLines(held)
	return r.out.format != nil
}

// Gap says that text is missing here, so that nothing that follows is joined to a record before it.
func (f *Feed) Gap() {
	r := f.reader
	if len(r.buf) > 0 {
		r.out.unparsed(r.out.line + 1)
	}
	if r.buf, r.overlong = r.buf[:0], false; r.out.format != nil {
		r.out.format.flush(forever)
	}
}

// Flush sends what has been read. Nothing has arrived for quiet, which may end the last record.
func (f *Feed) Flush(quiet time.Duration) {
	r := f.reader
	if quiet >= settleTime && len(r.buf) == 0 && r.out.format != nil {
		r.out.format.flush(quiet)
	}
	r.out.handOver()
}

// StartsRecord reports whether text begins with a line that the server began, unlike the further
// lines of a statement.
func StartsRecord(text []byte) bool {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return startsCSV(line, false) || isPostgresJSON(line) || isPostgresText(line) || new(mysqlLog).isHeader(line)
}
