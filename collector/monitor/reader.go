// Package monitor reads MONITOR lines and keyspace notifications, from a socket or a file, in
// fixed memory and without allocating. It takes redis-cli's text, and RESP2 or RESP3 in which
// both streams may be mixed.
package monitor

import (
	"context"
	"errors"
	"io"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
	"github.com/drover/drover/collector/unwrap"
)

// ErrNoTraffic says that a file holds no MONITOR line and no notification.
var ErrNoTraffic = errors.New("no MONITOR lines or keyspace notifications found; " +
	"record some with: redis-cli monitor > monitor.txt")

// ErrCarriageReturns says that a file's lines end in CR alone.
var ErrCarriageReturns = errors.New("its lines end in a carriage return alone, which Redis never writes; " +
	`convert a copy with: tr '\r' '\n'`)

const remedy = "A recording shows misses and evictions only if it holds keyspace notifications. " +
	"Give drover the server's redis:// URL with --redis.enable-notifications."

// Options configure a Reader. Callbacks run on the goroutine of Run.
type Options struct {
	// Node names the server or file in every batch.
	Node string
	// NullMarkers are further values that mean "this does not exist".
	NullMarkers []string
	// Live says that the input is a server. A batch that holds anything is then handed over
	// before every Read, and Batch.State and Batch.Until are left to the caller's sink.
	Live bool
	// OnUnparsed is called once, with the number of the first line that cannot be read.
	OnUnparsed func(line uint64)
	// OnReply gets every frame that is neither a MONITOR line nor a notification.
	OnReply func(Reply)
	// OnOwn gets the length and time of each line of drover's own commands.
	OnOwn func(bytes int, at collector.Time)
	// OnTimeout is called when a Read passes its deadline, after misses that were waiting for
	// their command have been handed over. If it returns nil, reading goes on where it stopped;
	// otherwise Run returns its error. Without it, a timeout ends Run.
	OnTimeout func() error
	// Clock gives the server's time, for notifications that no MONITOR line follows.
	Clock func() collector.Time
}

// Reader turns one stream into events. Its methods, other than Run, may be called before Run,
// or from its callbacks, its sink and the underlying Read; never from another goroutine.
type Reader struct {
	opts  Options
	in    resp.Buffer
	sink  collector.Sink
	batch *collector.Batch

	translator *command.Translator
	clock      lineClock
	plain      plainCommand
	plainMiss  plainMiss
	caller     scriptCaller
	client     []byte // a copy of the current client, for a line that outgrows the buffer
	scratch    []byte // the current argument, unescaped
	frame      resp.Frame
	labels     labeller
	twin       notice // the last keyspace message, whose keyevent twin may come next

	// untimed counts the events at the end of the batch that wait for the next line's time.
	untimed       int
	longestScript int
	// monitoring is true while commands are printed, and resp once the input has shown RESP framing.
	monitoring, resp bool
	evictions        bool
	traffic, warned  bool
	state            collector.SourceState
	// handedUntil is the time of the latest line when a batch was last handed over.
	handedUntil collector.Time
}

// NewReader returns a Reader of r. The lines of a recording may be in any wrapper that unwrap knows.
func NewReader(r io.Reader, o Options) *Reader {
	if !o.Live {
		r = unwrap.NewReader(r, startsTraffic, timeOfLine)
	}
	return &Reader{
		opts:       o,
		in:         resp.NewBuffer(r, bufferSize),
		frame:      resp.Frame{Limits: frameLimits},
		batch:      collector.NewBatch(),
		translator: command.NewTranslator(o.NullMarkers),
		scratch:    make([]byte, 0, command.MaxArg),
		resp:       o.Live,
	}
}

// Run reads until the input ends, which is no error, and hands over what it has read whatever
// the reason. It notices a cancelled ctx between reads; to end a Read that blocks, close the input.
func (r *Reader) Run(ctx context.Context, sink collector.Sink) error {
	r.sink = sink
	r.in.BeforeRead = func() error {
		if r.opts.Live {
			r.Flush()
		}
		return ctx.Err()
	}
	if r.opts.OnTimeout != nil {
		r.in.OnTimeout = func() error {
			r.releaseMisses()
			r.Flush()
			return r.opts.OnTimeout()
		}
	}
	r.in.NeedsNewline = r.opts.Live

	for line, ok := r.in.Next(); ok; line, ok = r.in.Next() {
		if r.in.Line == 1 && !r.opts.Live && endsLinesInCR(line) {
			return ErrCarriageReturns
		}
		r.readLine(line)
		r.readPlainLines()
		if r.batch.Full() {
			r.handOver()
		}
	}

	r.releaseMisses()
	if r.opts.Live {
		r.Flush()
	} else {
		r.batch.Until = r.clock.last
		r.handOver()
	}
	switch {
	case !errors.Is(r.in.Err, io.EOF):
		return r.in.Err
	case !r.traffic && !r.opts.Live:
		return ErrNoTraffic
	}
	return nil
}

// SetMisses says whether the server sends keymiss notifications. While it does, a read without
// one is a hit. The arrival of a keymiss also turns this on.
func (r *Reader) SetMisses(on bool) { r.labels.on = on }

// Misses reports whether the server is known to send keymiss notifications.
func (r *Reader) Misses() bool { return r.labels.on }

// Evictions reports whether a live server has sent a notification of an evicted key.
func (r *Reader) Evictions() bool { return r.evictions }

// SetMonitoring says whether MONITOR is on from this point of the stream. While it is off, misses
// wait for no command, and notifications of writes become events. The arrival of a MONITOR line
// also turns it on.
func (r *Reader) SetMonitoring(on bool) {
	if !on {
		r.releaseMisses()
	}
	r.monitoring, r.labels.unsure = on, false
}

// LastTime returns the time on the latest MONITOR line, drover's own included, or zero.
func (r *Reader) LastTime() collector.Time { return r.clock.last }

// TakeLongestScript returns the most commands that one script has run, as of the lines since the last call.
func (r *Reader) TakeLongestScript() (calls int) {
	calls, r.longestScript = r.longestScript, 0
	return calls
}

// Flush hands over the current batch, if it holds anything or time has moved on.
func (r *Reader) Flush() {
	if b := r.batch; len(b.Events) > 0 || b.Commands > 0 || b.Unparsed > 0 || b.Dropped > 0 || r.clock.last != r.handedUntil {
		r.handOver()
	}
}

func (r *Reader) handOver() {
	r.batch.Node, r.handedUntil = r.opts.Node, r.clock.last
	if !r.opts.Live {
		r.reportState()
	}
	r.batch, r.untimed = r.sink(r.batch), 0
	r.batch.Reset()
}

// reportState tells what a recording has shown so far.
func (r *Reader) reportState() {
	now := collector.SourceState{Up: true, Commands: r.monitoring, Misses: r.labels.on, Evictions: r.evictions}
	if !now.Misses || !now.Evictions {
		now.Remedy = remedy
	}
	if now != r.state {
		r.state, r.batch.State = now, new(now)
	}
}

func (r *Reader) unparsed(line uint64) {
	r.batch.Unparsed++
	if !r.warned && r.opts.OnUnparsed != nil {
		r.opts.OnUnparsed(line)
	}
	r.warned = true
}
