package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/collector/wire"
)

// formatBytes is how many bytes it takes to tell a file's format.
const formatBytes = 12

func isEmpty(err error) bool {
	return errors.Is(err, monitor.ErrNoTraffic) || errors.Is(err, capture.ErrNoTraffic)
}

// reader returns the reader for the format that a file's first bytes show. among is the number of files that are open with it.
func (r *Replay) reader(head []byte, content io.Reader, options monitor.Options, among int) collector.Reader {
	switch {
	case capture.IsCapture(head):
		return capture.NewReader(content, capture.Options{Node: options.Node, Ports: r.Ports, NullMarkers: options.NullMarkers, Among: among})
	case bytes.HasPrefix(head, []byte(wire.Magic)):
		saved := wire.NewReader(content)
		if r.OnKeyspaces != nil {
			saved.OnHeader = func(h wire.Header) {
				r.calling.Lock()
				defer r.calling.Unlock()
				r.OnKeyspaces(int(h.Keyspaces))
			}
		}
		return saved
	}
	return monitor.NewReader(content, options)
}

// read gives one recording to sink. The end of ctx is a failure, while that of pipes is the end of a pipe.
func (r *Replay) read(ctx, pipes context.Context, rec recording, among int, sink collector.Sink) error {
	opening := ctx
	if rec.pipe {
		var stop context.CancelFunc
		opening, stop = context.WithCancel(pipes)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
	}
	file, content, err := input.OpenContext(opening, rec.path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Unlike the file's own Peek, this wait ends with Ctrl-C. An idle node's pipe holds only "OK".
	start := make([]byte, max(file.Buffered(), formatBytes))
	n, _ := io.ReadAtLeast(content, start, formatBytes) // an error comes again
	head := start[:n]
	content = io.MultiReader(bytes.NewReader(head), content)
	var unparsed, firstUnparsed uint64
	var read bool
	gone := collector.Batch{State: &collector.SourceState{Gone: true}}
	options := monitor.Options{Node: file.Name(), NullMarkers: r.NullMarkers, OnUnparsed: func(line uint64) { firstUnparsed = line }}
	in := &counted{content: content, file: file, total: &r.bytesRead}
	reader := r.reader(head, in, options, among)
	if lines, ok := reader.(*monitor.Reader); ok && rec.prompt {
		in.beforeRead = lines.Flush
	}
	err = reader.Run(ctx, func(b *collector.Batch) *collector.Batch {
		unparsed, gone.Node, gone.Keyspace = unparsed+b.Unparsed, b.Node, b.Keyspace
		if read = read || b.Commands > 0; read { // otherwise the error will name the flaw
			r.calling.Lock()
			r.warnings.Flaw(b)
			r.calling.Unlock()
		}
		return sink(b)
	})
	if isEmpty(err) { // what it does not show is no blind spot of the other files
		sink(&gone)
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

// counted adds to a total what is taken from a file as it is stored.
type counted struct {
	content io.Reader
	file    *input.File
	total   *atomic.Int64
	added   int64
	// beforeRead may be nil.
	beforeRead func()
}

func (c *counted) Read(p []byte) (int, error) {
	if c.beforeRead != nil {
		c.beforeRead()
	}
	n, err := c.content.Read(p)
	read, _ := c.file.Progress()
	c.total.Add(read - c.added)
	c.added = read
	return n, err
}
