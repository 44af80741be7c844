package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// IsPipe reports whether path can be read only once.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// OpenContext opens a file or a pipe, and returns its content too. That of a pipe ends when ctx does.
func OpenContext(ctx context.Context, path string) (*File, io.Reader, error) {
	// Opening a pipe waits for its first bytes, and cannot be interrupted.
	var file *File
	opened := make(chan error, 1)
	go func() {
		var err error
		file, err = Open(path)
		opened <- err
	}()
	select {
	case err := <-opened:
		if err != nil {
			return nil, nil, err
		}
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.Canceled) {
			return nil, nil, ctx.Err() // the time is up, which is no failure
		}
		return nil, nil, fmt.Errorf("interrupted before anything was read from %s", path)
	}
	if _, size := file.Progress(); size == 0 {
		return file, UntilDone(ctx, file, 0), nil
	}
	return file, file, nil
}

// UntilDone makes a pipe end when ctx does. With a timeout, a Read that has waited so long gives
// os.ErrDeadlineExceeded, and may be tried again.
func UntilDone(ctx context.Context, pipe io.Reader, timeout time.Duration) io.Reader {
	return &endOnCancel{ctx: ctx, pipe: pipe, timeout: timeout}
}

// endOnCancel is a pipe that ends when ctx does. Closing standard input does not end a blocked read.
type endOnCancel struct {
	ctx     context.Context
	pipe    io.Reader
	timeout time.Duration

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
		if e.timeout > 0 {
			silence = time.After(e.timeout)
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
