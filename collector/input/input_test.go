package input_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/collector/input"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func zip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

// bzipped is "OK\n". The standard library cannot write bzip2.
const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xa3\x11\x26\x89\x00\x00\x01\x44\x00\x00\x10\x00\x08\xa0\x00\x21\x98\x19\x81\x61\x77\x24\x53\x85\x09\x0a\x31\x12\x68\x90"

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "recording")
	must(0, os.WriteFile(path, data, 0o600))
	return path
}

func open(t *testing.T, path string) *input.File {
	f := must(input.Open(path))
	t.Cleanup(func() { must(0, f.Close()) })
	return f
}

func lines() (text []byte) {
	for i := range 20_000 {
		text = fmt.Appendf(text, "line %d é\r\n", i)
	}
	return text
}

func TestEveryFormGivesTheContent(t *testing.T) {
	text, raw := lines(), []byte("\x00\xff\xfe\x80\r\n")
	wide := func(order binary.ByteOrder) []byte {
		return must(binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+string(text)))))
	}
	for name, c := range map[string]struct{ stored, want []byte }{
		"plain":          {text, text},
		"not UTF-8":      {raw, raw},
		"empty":          {},
		"one byte":       {[]byte{0x1f}, []byte{0x1f}},
		"BOM":            {append([]byte("\ufeff"), raw...), raw},
		"UTF-16LE":       {wide(binary.LittleEndian), text},
		"UTF-16BE":       {wide(binary.BigEndian), text},
		"gzip":           {zip(text), text},
		"zstd":           {must(zstd.NewWriter(nil)).EncodeAll(text, nil), text},
		"bzip2":          {[]byte(bzipped), []byte("OK\n")},
		"two gzips":      {slices.Concat(zip(text[:99]), zip(text[99:])), text},
		"gzipped UTF-16": {zip(wide(binary.LittleEndian)), text},
	} {
		f := open(t, save(t, c.stored))
		if head := f.Peek(10); !bytes.Equal(head, c.want[:min(10, len(c.want))]) {
			t.Errorf("%s starts with %q", name, head)
		}
		if got, err := io.ReadAll(f); err != nil || !bytes.Equal(got, c.want) {
			t.Errorf("%s gave %d bytes and %v", name, len(got), err)
		}
		if read, total := f.Progress(); read != total || total != int64(len(c.stored)) {
			t.Errorf("%s ended at %d of %d", name, read, total)
		}
	}
}

func TestCutGzipReadsUpToTheCut(t *testing.T) {
	text := lines()
	zipped := zip(text)
	for size, least := range map[int]int{len(zipped) / 2: len(text) * 2 / 5, len(zipped) - 3: len(text), 11: 0} {
		got, err := io.ReadAll(open(t, save(t, zipped[:size])))
		if !errors.Is(err, input.ErrTruncated) || len(got) < least || !bytes.HasPrefix(text, got) {
			t.Errorf("cut at %d: %d bytes and %v", size, len(got), err)
		}
	}
}

func TestDamagedGzip(t *testing.T) {
	zipped := zip(lines())
	zipped[len(zipped)-6]++
	if _, err := io.ReadAll(open(t, save(t, zipped))); !errors.Is(err, gzip.ErrChecksum) {
		t.Errorf("got %v", err)
	}
}

func TestCutZstdIsNamed(t *testing.T) {
	packed := must(zstd.NewWriter(nil)).EncodeAll(lines(), nil)
	if _, err := io.ReadAll(open(t, save(t, packed[:len(packed)/2]))); !errors.Is(err, input.ErrTruncated) {
		t.Errorf("got %v", err)
	}
}

func TestZstdWindowIsBounded(t *testing.T) {
	const gibibyteWindow = "\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00"
	if _, err := io.ReadAll(open(t, save(t, []byte(gibibyteWindow)))); !errors.Is(err, zstd.ErrWindowSizeExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOtherPackingsNameTheirTool(t *testing.T) {
	for head, want := range map[string]string{"\xfd7zXZ\x00\x00\x04": "xz -dc", "PK\x03\x04\x14\x00": "unzip -p"} {
		if _, err := input.Open(save(t, []byte(head))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", head, err)
		}
	}
}

func TestStandardInput(t *testing.T) {
	r, w, err := os.Pipe()
	must(0, err)
	defer func(old *os.File) { os.Stdin = old }(os.Stdin)
	os.Stdin = r
	must(w.Write(zip([]byte("OK\n"))))
	must(0, w.Close())
	f := open(t, "-")
	got := must(io.ReadAll(f))
	if _, total := f.Progress(); string(got) != "OK\n" || total != 0 || f.Name() != "standard input" {
		t.Errorf("%s gave %q of %d", f.Name(), got, total)
	}
}

func TestErrorsNameTheNextStep(t *testing.T) {
	dir := t.TempDir()
	if _, err := input.Open(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "check the path") {
		t.Errorf("missing file: %v", err)
	}
	if _, err := input.Open(dir); err == nil || !strings.Contains(err.Error(), "is a directory; name a file") {
		t.Errorf("directory: %v", err)
	}
}
