package follow

import (
	"bytes"
	"io"
	"math"
	"os"

	"github.com/klauspost/compress/gzip"
)

const (
	// markSize bytes of a log hold several timestamps, and so tell it from any other.
	markSize = 1 << 10
	// sampleSize is how much of a file is looked at to judge it, or to find the start of a line.
	sampleSize = 32 << 10
)

// mark is a place in some content, by which that content is known again under any name or inode.
type mark struct {
	offset int64
	// head is the start of the content, and tail is what comes just before offset.
	head, tail []byte
}

func markAt(content io.ReaderAt, offset int64) mark {
	n := min(offset, markSize)
	return mark{offset, section(content, 0, n), section(content, offset-n, n)}
}

// markLine marks the start of the line that offset is in, so that a half-written one is read whole.
func markLine(content io.ReaderAt, offset int64) mark {
	n := min(offset, sampleSize)
	if i := bytes.LastIndexByte(section(content, offset-n, n), '\n'); i >= 0 || n == offset {
		offset += int64(i+1) - n
	}
	return markAt(content, offset)
}

// Write moves the mark past data.
func (m *mark) Write(data []byte) (int, error) {
	n := len(data)
	m.offset += int64(len(data))
	m.head = append(m.head, data[:min(len(data), markSize-len(m.head))]...)
	data = data[max(0, len(data)-markSize):]
	kept := copy(m.tail, m.tail[max(0, len(m.tail)+len(data)-markSize):])
	m.tail = append(m.tail[:kept], data...)
	return n, nil
}

// isIn reports whether content is the marked one, at least up to the mark.
func (m *mark) isIn(content io.ReaderAt) bool {
	n := int64(len(m.tail))
	return bytes.Equal(section(content, m.offset-n, n), m.tail)
}

// startsLike reports whether the marked content and head agree as far as both go.
func (m *mark) startsLike(head []byte) bool {
	n := min(len(head), len(m.head))
	return n > 0 && bytes.Equal(head[:n], m.head[:n])
}

// restOfPlain returns what follows the mark in saved, or nil if that is other content.
func (m *mark) restOfPlain(saved *os.File) io.Reader {
	if !m.startsLike(section(saved, 0, markSize)) || !m.isIn(saved) {
		return nil
	}
	return io.NewSectionReader(saved, m.offset, math.MaxInt64-m.offset)
}

func (m *mark) restOfGzip(saved *os.File) io.Reader {
	content, err := gzip.NewReader(saved)
	if err != nil {
		return nil
	}
	var found mark
	if _, err := io.CopyN(&found, content, int64(len(m.head))); err != nil || !m.startsLike(found.head) {
		return nil
	}
	if _, err := io.CopyN(&found, content, m.offset-found.offset); err != nil || !bytes.Equal(found.tail, m.tail) {
		return nil
	}
	return content
}

// section returns fewer than n bytes where content ends or fails.
func section(content io.ReaderAt, offset, n int64) []byte {
	data := make([]byte, n)
	read, _ := content.ReadAt(data, offset)
	return data[:read]
}
