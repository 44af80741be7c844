// Package resp reads the Redis protocol, version 2 or 3, from a stream, in bounded memory and
// without allocating.
package resp

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// wordSlack follows the buffer, so that a whole word can be loaded at any position in it.
const wordSlack = 8

// Buffer cuts a stream into lines. A line that does not fit comes in pieces.
type Buffer struct {
	// BeforeRead, if set, can end the input with an error. So can OnTimeout, without which a timeout ends it.
	BeforeRead, OnTimeout func() error
	// NeedsNewline drops a last line that lacks its end, even at a clean end of input.
	NeedsNewline bool

	// Data[Pos:End] is unread. A caller that reads whole lines from it moves Pos and Line itself.
	Data     []byte
	Pos, End int
	// Line is the number of the line last returned, and Partial says that more of it is to come.
	Line    uint64
	Partial bool
	// Err is what ended the input. Nothing more is read from the source until it is cleared.
	Err error

	src io.Reader
}

// NewBuffer returns a Buffer that holds size bytes of src.
func NewBuffer(src io.Reader, size int) Buffer {
	return Buffer{src: src, Data: make([]byte, size, size+wordSlack)}
}

// Peek waits for the first byte of the next line.
func (b *Buffer) Peek() (first byte, ok bool) {
	b.skipPartial()
	if b.Pos == b.End && !b.fill() {
		return 0, false
	}
	return b.Data[b.Pos], true
}

// Read gives the rest of the stream as it is: what is unread, and then the source's own reads.
func (b *Buffer) Read(p []byte) (int, error) {
	b.skipPartial()
	if b.Pos == b.End {
		return b.src.Read(p)
	}
	n := copy(p, b.Data[b.Pos:b.End])
	b.Pos += n
	return n, nil
}

// Next returns the next line without its LF, valid until the next call of any method.
func (b *Buffer) Next() (line []byte, ok bool) {
	b.skipPartial()
	b.Line++
	rest := b.Data[b.Pos:b.End]
	if n := bytes.IndexByte(rest, '\n'); n >= 0 {
		b.Pos += n + 1
		return rest[:n], true
	}
	return b.await()
}

func (b *Buffer) skipPartial() {
	for b.Partial {
		b.More(nil)
	}
}

// More returns the next piece of a partial line, starting with the unused end of the last one.
func (b *Buffer) More(unused []byte) []byte {
	b.Pos -= len(unused)
	piece, _ := b.await()
	return piece
}

// await reads until the buffer, which holds no LF, has one or is full.
func (b *Buffer) await() (line []byte, ok bool) {
	b.Partial = false
	for searched := b.End - b.Pos; searched < len(b.Data); searched = b.End - b.Pos {
		if !b.fill() {
			line, b.Pos = b.Data[b.Pos:b.End], b.End
			if len(line) == 0 || b.NeedsNewline || !errors.Is(b.Err, io.EOF) {
				return nil, false
			}
			return line, true
		}
		if n := bytes.IndexByte(b.Data[searched:b.End], '\n'); n >= 0 {
			b.Pos = searched + n + 1
			return b.Data[:searched+n], true
		}
	}
	b.Pos, b.Partial = b.End, true
	return b.Data, true
}

// takeLine consumes n bytes and a CRLF, if they are all in the buffer.
func (b *Buffer) takeLine(n int) (text []byte, ok bool) {
	rest := b.Data[b.Pos:b.End]
	if len(rest) < n+2 || string(rest[n:n+2]) != "\r\n" {
		return nil, false
	}
	b.Pos += n + 2
	b.Line += 1 + uint64(bytes.Count(rest[:n], []byte{'\n'}))
	return rest[:n], true
}

// take consumes n bytes, of which it appends the first keep to dst.
func (b *Buffer) take(dst []byte, n, keep int) (_ []byte, ok bool) {
	for n > 0 {
		if b.Pos == b.End && !b.fill() {
			return dst, false
		}
		piece := b.Data[b.Pos : b.Pos+min(n, b.End-b.Pos)]
		kept := min(keep, len(piece))
		dst = append(dst, piece[:kept]...)
		b.Line += uint64(bytes.Count(piece, []byte{'\n'}))
		b.Pos, n, keep = b.Pos+len(piece), n-len(piece), keep-kept
	}
	return dst, true
}

// fill moves what is unread to the front and reads at least one more byte, if there is one.
func (b *Buffer) fill() bool {
	if b.Pos > 0 {
		b.Pos, b.End = 0, copy(b.Data, b.Data[b.Pos:b.End])
	}
	for b.Err == nil {
		if b.BeforeRead != nil {
			if b.Err = b.BeforeRead(); b.Err != nil {
				break
			}
		}
		var n int
		n, b.Err = b.src.Read(b.Data[b.End:])
		if b.Err != nil && b.OnTimeout != nil && errors.Is(b.Err, os.ErrDeadlineExceeded) {
			if b.Err = nil; n == 0 {
				b.Err = b.OnTimeout()
			}
		}
		if n > 0 {
			b.End += n
			return true
		}
	}
	return false
}
