package capture

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/drover/drover/collector"
)

// ErrCutOff is wrapped by the error for a capture that ends within a packet, or is damaged.
// Everything before that place has been delivered.
var ErrCutOff = errors.New("the capture is cut off")

// Reader reads a pcap or pcapng capture from a file or a pipe.
type Reader struct {
	in   io.Reader
	opts Options
}

// NewReader returns a source of the events in r, which is not compressed.
func NewReader(r io.Reader, opts Options) *Reader {
	return &Reader{in: r, opts: opts.withDefaultPort()}
}

func (o Options) withDefaultPort() Options {
	if len(o.Ports) == 0 {
		o.Ports = []uint16{DefaultPort}
	}
	return o
}

// Run reads to the end of the capture. It notices the end of ctx between two reads.
func (r *Reader) Run(ctx context.Context, sink collector.Sink) error {
	t := newTracker(r.opts, false, sink)
	in := newContainer(readFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		t.flush() // a pipe may now stay quiet for long
		return r.in.Read(p)
	}), r.opts.share(maxRecord))
	d := newDecoder(r.opts.Ports)
	var seen survey
	err := in.next()
	for ; err == nil; err = in.next() {
		p := &in.record
		seen.packets++
		if !p.tap.known {
			seen.unknownLink = p.tap.linkType
			continue
		}
		kind := d.frame(p.tap.link, p.data, p.lost)
		d.deliver(kind, p.time, t)
		seen.add(kind, &d.segment)
	}

	noCommand := t.finish()
	if noCommand != nil && !seen.onPort {
		noCommand = seen.explain(r.opts.Ports)
	}
	var damage damageError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("%w after %s: stop tcpdump with Ctrl-C, and copy the file only then", ErrCutOff, packetCount(seen.packets))
	case errors.As(err, &damage):
		err = fmt.Errorf("%w by damage after %s (%w): copy the file again, as binary, and keep "+
			"tcpdump's messages out of it", ErrCutOff, packetCount(seen.packets), damage)
	case errors.Is(err, io.EOF):
		return noCommand
	default:
		return err
	}
	if noCommand != nil { // with nothing delivered, the cut is no mere warning
		return fmt.Errorf("%w; also, %s", noCommand, err.Error())
	}
	return err
}

// deliver tells t of the packet that was last decoded.
func (d *decoder) deliver(kind packetKind, at collector.Time, t *tracker) {
	switch kind {
	case packetOnPort:
		d.segment.time = at
		t.take(&d.segment)
	case packetMalformed, packetHeadless:
		t.unreadable()
	}
}

type readFunc func(p []byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
