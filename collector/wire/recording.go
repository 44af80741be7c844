package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/drover/drover/collector"
)

// ErrCutOff is returned for a recording that lacks its end, or is damaged. All before that has been read.
var ErrCutOff = errors.New("the recording is cut off")

// Reader is a collector.Reader of a recording: messages, one after another.
type Reader struct {
	in io.Reader
	// OnHeader, if set, is called before each message's batches.
	OnHeader func(Header)
}

// NewReader returns a reader of the recording in r.
func NewReader(r io.Reader) *Reader { return &Reader{in: r} }

// Run reads until the input ends or ctx is cancelled.
func (r *Reader) Run(ctx context.Context, sink collector.Sink) error {
	decoder, b := NewDecoder(), collector.NewBatch()
	var data []byte
	for offset, whole := 0, false; ctx.Err() == nil; offset += len(data) {
		var m *Message
		var err error
		if data, err = r.read(data); err == nil {
			m, err = decoder.Open(data)
		}
		if err == nil {
			if whole = m.Last; r.OnHeader != nil {
				r.OnHeader(m.Header)
			}
			for err = m.Next(b); err == nil; err = m.Next(b) {
				if b = sink(b); cap(b.Events) == 0 {
					b = collector.NewBatch()
				}
			}
			if errors.Is(err, io.EOF) {
				continue
			}
		}
		switch {
		case errors.Is(err, io.EOF) && whole:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("%w after %d bytes; copy it again if there is more", ErrCutOff, offset)
		case errors.Is(err, ErrForeign), errors.Is(err, ErrCorrupt), errors.Is(err, ErrOversized):
			return fmt.Errorf("%w by damage after %d bytes; copy it again, as binary", ErrCutOff, offset)
		}
		return err
	}
	return ctx.Err()
}

func (r *Reader) read(data []byte) ([]byte, error) {
	data = slices.Grow(data[:0], prefixLen)[:prefixLen]
	if _, err := io.ReadFull(r.in, data); err != nil {
		return nil, err
	}
	size, err := payloadLen(data)
	if err != nil {
		return nil, err
	}
	data = slices.Grow(data, size)[:prefixLen+size]
	if _, err = io.ReadFull(r.in, data[prefixLen:]); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}
