// Package input opens recordings as people save them: plain or compressed, in UTF-8 or in the
// UTF-16 that a PowerShell redirect writes, from a path or from standard input.
package input

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxPeek is the most that Peek can show.
const MaxPeek = 32 << 10

// File is an open recording, which reads as its plain content.
type File struct {
	name    string
	raw     counter
	size    int64
	content *bufio.Reader
}

// Open opens the file at path, or standard input if path is "-". It waits for the first bytes.
func Open(path string) (*File, error) {
	if path == "-" {
		return newFile("standard input", os.Stdin)
	}
	file, err := os.Open(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; check the path, or give - to read standard input", err)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run drover as a user who may read the file", err)
	case err != nil:
		return nil, fmt.Errorf("%w; check the path", err)
	}
	f, err := newFile(path, file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

func newFile(name string, file *os.File) (*File, error) {
	f := &File{name: name, raw: counter{file: file}}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; name a file in it", name)
	} else if err == nil && info.Mode().IsRegular() {
		f.size = info.Size()
	}

	// Reads larger than a bufio.Reader's buffer bypass it, so plain content is not copied.
	f.content = bufio.NewReaderSize(&f.raw, MaxPeek)
	if err := f.unpack(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	switch {
	case f.startsWith("\xff\xfe"), f.startsWith("\xfe\xff"):
		decoder := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()
		f.content = bufio.NewReaderSize(transform.NewReader(f.content, decoder), MaxPeek)
	case f.startsWith("\xef\xbb\xbf"):
		_, _ = f.content.Discard(3) // cannot fail: the bytes are buffered
	}
	return f, nil
}

// startsWith waits for no more bytes than it takes to tell.
func (f *File) startsWith(magic string) bool {
	return string(f.Peek(1)) == magic[:1] && string(f.Peek(len(magic))) == magic
}

// Name returns the path, or "standard input".
func (f *File) Name() string { return f.name }

// Read reads the content.
func (f *File) Read(p []byte) (int, error) { return f.content.Read(p) }

// Peek returns the next n bytes of content, at most MaxPeek, without consuming them. It returns
// fewer if the input ends or fails first; Read then says why.
func (f *File) Peek(n int) []byte {
	head, _ := f.content.Peek(min(n, MaxPeek))
	return head
}

// Buffered returns how much Peek can show without waiting.
func (f *File) Buffered() int { return f.content.Buffered() }

// Progress returns how many bytes have been taken from the file as it is stored, and its size,
// which is 0 for a pipe. Any goroutine may call it.
func (f *File) Progress() (read, total int64) { return f.raw.n.Load(), f.size }

// Close closes the file.
func (f *File) Close() error { return f.raw.file.Close() }

// counter counts the bytes read. It repeats the first error, which a Peek would otherwise swallow.
type counter struct {
	file *os.File
	n    atomic.Int64
	err  error
}

func (c *counter) Read(p []byte) (n int, _ error) {
	if c.err == nil {
		n, c.err = c.file.Read(p)
		c.n.Add(int64(n))
	}
	return n, c.err
}
