package input

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow bounds the decoder's memory. It is enough for every level up to 19, without --long.
const maxZstdWindow = 8 << 20

// ErrTruncated is what Read gives in place of io.EOF when compressed data breaks off. All that
// could be unpacked has been read by then.
var ErrTruncated = errors.New("the compressed data is cut off; copy the file again to read the rest")

// packing is a kind of compressed file, and the command that unpacks it.
type packing struct {
	name, suffix, magic, command string
	// open is nil for a kind that is only recognised.
	open func(io.Reader) (io.Reader, error)
}

func packings() []packing {
	return []packing{
		{"gzip", ".gz", "\x1f\x8b", "gzip -dc", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
		{"bzip2", ".bz2", "BZh", "bzip2 -dc", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
		{"zstd", ".zst", "\x28\xb5\x2f\xfd", "zstd -dc", func(r io.Reader) (io.Reader, error) {
			// With a concurrency of 1 the decoder starts no goroutine, so it needs no Close.
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		}},
		{"xz", ".xz", "\xfd7zXZ\x00", "xz -dc", nil},
		{"zip", ".zip", "PK\x03\x04", "unzip -p", nil},
	}
}

// unpack puts a decompressor in front of the content, if its first bytes call for one.
func (f *File) unpack() error {
	for _, p := range packings() {
		if !f.startsWith(p.magic) {
			continue
		}
		if p.open == nil {
			return fmt.Errorf("drover does not unpack %s files; pipe it in with: %s FILE | drover analyze -", p.name, p.command)
		}
		plain, err := p.open(f.content)
		if err == nil {
			f.content = bufio.NewReaderSize(unpacker{plain, p}, MaxPeek)
		}
		return p.explain(err)
	}
	return nil
}

type unpacker struct {
	plain io.Reader
	packing
}

func (u unpacker) Read(p []byte) (int, error) {
	n, err := u.plain.Read(p)
	return n, u.explain(err)
}

func (p packing) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return ErrTruncated
	}
	return fmt.Errorf("cannot unpack the %s data: %w; pipe it in with %s, and if that fails too, copy it again", p.name, err, p.command)
}

// IsPacked reports whether a path is named as a compressed file, which can only be read from its start.
func IsPacked(path string) bool {
	return slices.ContainsFunc(packings(), func(p packing) bool { return strings.HasSuffix(path, p.suffix) })
}
