package app

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	logBacklog = 1024
	logGrace   = time.Second
)

// NewLogger returns a logger that never waits for w: lines that w does not take in time are dropped,
// and their number is logged. The format is "json", or else logfmt. Call flush when done with it.
func NewLogger(w io.Writer, level slog.Level, format string) (logger *slog.Logger, flush func()) {
	newLogger := func(w io.Writer) *slog.Logger {
		options := &slog.HandlerOptions{Level: level}
		if format == "json" {
			return slog.New(slog.NewJSONHandler(w, options))
		}
		return slog.New(slog.NewTextHandler(w, options))
	}
	backlog := &lineBacklog{lines: make(chan []byte, logBacklog)}
	stop, done := make(chan struct{}), make(chan struct{})
	write := func(line []byte) {
		if _, err := w.Write(line); err != nil {
			backlog.dropped.Add(1) // a named pipe may get a new reader
		} else if n := backlog.dropped.Swap(0); n > 0 {
			newLogger(w).Warn("the log's reader fell behind, and lines were dropped", "lines", n)
		}
	}
	go func() {
		defer close(done)
		for {
			select {
			case line := <-backlog.lines:
				write(line)
			case <-stop:
				for range len(backlog.lines) {
					write(<-backlog.lines)
				}
				return
			}
		}
	}()
	return newLogger(backlog), sync.OnceFunc(func() {
		close(stop)
		select {
		case <-done:
		case <-time.After(logGrace):
		}
	})
}

type lineBacklog struct {
	lines   chan []byte
	dropped atomic.Uint64
}

func (b *lineBacklog) Write(line []byte) (int, error) {
	select {
	case b.lines <- bytes.Clone(line):
	default:
		b.dropped.Add(1)
	}
	return len(line), nil
}
