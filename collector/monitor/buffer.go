package monitor

import (
	"bytes"
	"errors"
	"io"
	"os"
)

const (
	bufferSize = 64 << 10
	// wordSlack follows the buffer, so that a whole word can be loaded at any position in it.
	wordSlack = 8
)

// buffer cuts a stream into lines. A line that does not fit comes in pieces.
type buffer struct {
	src        io.Reader
	beforeRead func() error
	onTimeout  func() error
	// needsNewline drops a last line that lacks its end, even at a clean end of input.
	needsNewline bool

	data     []byte
	pos, end int
	// line is the number of the line last returned, and partial says that more of it is to come.
	line    uint64
	partial bool
	err     error
}

func newBuffer(src io.Reader) buffer {
	return buffer{src: src, data: make([]byte, bufferSize, bufferSize+wordSlack)}
}

// next returns the next line without its LF, valid until the next call of any method.
func (b *buffer) next() (line []byte, ok bool) {
	for b.partial {
		b.more(nil)
	}
	b.line++
	rest := b.data[b.pos:b.end]
	if n := bytes.IndexByte(rest, '\n'); n >= 0 {
		b.pos += n + 1
		return rest[:n], true
	}
	return b.await()
}

// more returns the next piece of a partial line, starting with the unused end of the last one.
func (b *buffer) more(unused []byte) []byte {
	b.pos -= len(unused)
	piece, _ := b.await()
	return piece
}

// await reads until the buffer, which holds no LF, has one or is full.
func (b *buffer) await() (line []byte, ok bool) {
	b.partial = false
	for searched := b.end - b.pos; searched < len(b.data); searched = b.end - b.pos {
		if !b.fill() {
			line, b.pos = b.data[b.pos:b.end], b.end
			if len(line) == 0 || b.needsNewline || !errors.Is(b.err, io.EOF) {
				return nil, false
			}
			return line, true
		}
		if n := bytes.IndexByte(b.data[searched:b.end], '\n'); n >= 0 {
			b.pos = searched + n + 1
			return b.data[:searched+n], true
		}
	}
	b.pos, b.partial = b.end, true
	return b.data, true
}

// takeLine consumes n bytes and a CRLF, if they are all in the buffer.
func (b *buffer) takeLine(n int) (text []byte, ok bool) {
	rest := b.data[b.pos:b.end]
	if len(rest) < n+2 || string(rest[n:n+2]) != "\r\n" {
		return nil, false
	}
	b.pos += n + 2
	b.line += 1 + uint64(bytes.Count(rest[:n], []byte{'\n'}))
	return rest[:n], true
}

// take consumes n bytes, of which it appends the first keep to dst.
func (b *buffer) take(dst []byte, n, keep int) (_ []byte, ok bool) {
	for n > 0 {
		if b.pos == b.end && !b.fill() {
			return dst, false
		}
		piece := b.data[b.pos : b.pos+min(n, b.end-b.pos)]
		kept := min(keep, len(piece))
		dst = append(dst, piece[:kept]...)
		b.line += uint64(bytes.Count(piece, []byte{'\n'}))
		b.pos, n, keep = b.pos+len(piece), n-len(piece), keep-kept
	}
	return dst, true
}

// fill moves what is unread to the front and reads at least one more byte, if there is one.
func (b *buffer) fill() bool {
	if b.pos > 0 {
		b.pos, b.end = 0, copy(b.data, b.data[b.pos:b.end])
	}
	for b.err == nil {
		if b.err = b.beforeRead(); b.err != nil {
			break
		}
		var n int
		n, b.err = b.src.Read(b.data[b.end:])
		if b.err != nil && b.onTimeout != nil && errors.Is(b.err, os.ErrDeadlineExceeded) {
			if b.err = nil; n == 0 {
				b.err = b.onTimeout()
			}
		}
		if n > 0 {
			b.end += n
			return true
		}
	}
	return false
}
