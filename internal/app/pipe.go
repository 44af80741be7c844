package app

import (
	"context"
	"io"
	"os"
	"time"
)

// lastWords is how long a pipe is still read after Ctrl-C. That stops its writer too, and tcpdump
// only then writes what it has buffered.
const lastWords = 300 * time.Millisecond

// outlasting returns a context that ends a while after ctx.
func outlasting(ctx context.Context, while time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(while, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// endOnCancel is a pipe that ends when ctx does. Closing standard input does not end a blocked read.
type endOnCancel struct {
	ctx  context.Context
	pipe io.Reader
	// lull, if set, is the silence after which a Read gives os.ErrDeadlineExceeded.
	lull time.Duration

	buffer  []byte // an abandoned read must not write to the caller's
	pending chan struct{}
	data    []byte
	err     error
}

func (e *endOnCancel) Read(p []byte) (int, error) {
	if e.ctx.Err() != nil {
		return 0, io.EOF
	}
	if e.pending == nil && len(e.data) == 0 && e.err == nil {
		e.start(len(p))
	}
	if e.pending != nil {
		var silence <-chan time.Time
		if e.lull > 0 {
			silence = time.After(e.lull)
		}
		select {
		case <-e.pending:
			e.pending = nil
		case <-silence:
			return 0, os.ErrDeadlineExceeded
		case <-e.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, e.data)
	if e.data = e.data[n:]; len(e.data) > 0 {
		return n, nil
	}
	return n, e.err
}

func (e *endOnCancel) start(size int) {
	if len(e.buffer) < size {
		e.buffer = make([]byte, size)
	}
	done := make(chan struct{})
	e.pending = done
	go func() {
		n, err := e.pipe.Read(e.buffer[:size])
		e.data, e.err = e.buffer[:n], err
		close(done)
	}()
}

// unlessCancelled waits for a call that cannot be interrupted, and abandons it when ctx ends.
func unlessCancelled[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
