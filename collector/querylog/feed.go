package querylog

import (
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/unwrap"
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
func (f *Feed) Take(e unwrap.Entry) bool {
	f.reader.lines.TakeEntry(e)
	return len(f.reader.out.sources) > 0
}

// InQuotes reports whether the next line goes on with a literal that no wrapper marks as such.
func (f *Feed) InQuotes() bool {
	if s := f.reader.out.current; s != nil && f.reader.lines.Plain() {
		switch format := s.format.(type) {
		case *mysqlLog:
			return format.record.quotes.open()
		case *postgres:
			return format.csv.open
		}
	}
	return false
}

// Gap says that text is missing here, so that nothing that follows is joined to a record before it.
func (f *Feed) Gap() {
	f.reader.lines.Gap()
	f.reader.out.flush(forever)
}

// Flush sends what has been read. Nothing has arrived for quiet, which may end the last record.
func (f *Feed) Flush(quiet time.Duration) {
	f.reader.settle(quiet)
	f.reader.settleIdle()
	f.reader.out.handOver()
}

// StartsRecord reports whether text begins with a line that the server began, unlike the further
// lines of a statement.
func StartsRecord(text string) (starts bool) {
	line, _, _ := strings.Cut(text, "\n")
	unwrap.New(unwrap.Options{
		MaxLine: MaxRecord, Live: true, IsRecord: func(text []byte) bool { return isRecord(text, false) },
		Line: func(*unwrap.Line) { starts = true }, Stray: func(*unwrap.Line) {}, Lost: func(uint64) {},
	}).Take([]byte(line + "\n"))
	return starts
}
