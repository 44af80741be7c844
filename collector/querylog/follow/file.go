package follow

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// twinLag is how much older the last write to a twin may look, where file times are coarse.
const twinLag = 2 * time.Second

// file is one inode, whatever it is called by now.
type file struct {
	Entry
	name Name
	mark mark
	// handle is nil while the file is only watched for a change of size or time.
	handle *os.File
	stream *stream
	// changedAt is when it was last seen to change.
	changedAt time.Time
	// listed is true while the pattern matches it, and due when it has to be looked into.
	listed, due bool
	// placed is false until it is known where in the file the unread part begins.
	placed      bool
	awaitedTwin bool
	err         error
}

func (f *file) see(info fs.FileInfo, now time.Time) {
	if info.Size() != f.Info.Size() || !info.ModTime().Equal(f.Info.ModTime()) {
		f.due, f.changedAt = true, now
	}
	f.Info = info
}

func (f *file) close() {
	if f.stream != nil {
		f.stream.stop()
	}
	if f.handle != nil {
		_ = f.handle.Close() // it was only read
	}
	f.stream, f.handle = nil, nil
}

// unread reads a file from its mark to the size last seen, and moves the mark.
type unread struct{ *file }

func (u unread) Read(p []byte) (int, error) {
	n, err := u.handle.ReadAt(p[:max(0, min(int64(len(p)), u.Info.Size()-u.mark.offset))], u.mark.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		u.err = err
	}
	// Checked after the read, because the file can be truncated and refilled at any moment.
	if n == 0 || !u.mark.isIn(u.handle) {
		return 0, io.EOF
	}
	inHole := u.mark.offset == 0 || bytes.HasSuffix(u.mark.tail, []byte{0})
	if _, _ = u.mark.Write(p[:n]); inHole && p[0] == 0 {
		// A writer that does not append leaves zeros where the truncated content was.
		n = copy(p, bytes.TrimLeft(p[:n], "\x00"))
	}
	return n, nil
}

// read hands over what is new in an open file.
func (w *Follower) read(f *file) {
	if f.placed && !f.mark.isIn(f.handle) {
		w.recoverTruncated(f)
	}
	if !f.placed && !w.place(f) {
		return
	}
	size := f.Info.Size()
	if f.mark.offset >= size {
		return
	}
	twinExists, twinWritten := w.twinOf(f)
	switch {
	case twinWritten:
		f.mark, f.awaitedTwin = markLine(f.handle, size), false
	case twinExists && !f.awaitedTwin: // the server may be between its two writes
		f.due, f.awaitedTwin = true, true
	case f.stream != nil || w.accepts(f):
		f.awaitedTwin = false
		w.feed(f, unread{f})
	case size-f.mark.offset >= sampleSize:
		f.mark = markLine(f.handle, size)
	}
}

func (w *Follower) accepts(f *file) bool {
	head := section(f.handle, 0, sampleSize)
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) { // gzip: a rotated file, read under its old name
		return false
	}
	return !w.set || w.opts.IsLog(head) || f.mark.offset > 0 && w.opts.IsLog(section(f.handle, f.mark.offset, sampleSize))
}

func (w *Follower) feed(f *file, source io.Reader) {
	if f.stream == nil {
		f.stream = newStream(func(r io.Reader) error { return w.opts.Consume(f.Path, r) })
	}
	if !f.stream.feed(source) {
		f.err, f.stream = f.stream.err, nil
	}
}

func (w *Follower) twinOf(f *file) (exists, written bool) {
	for _, other := range w.files {
		if other.listed && other.err == nil && f.name.YieldsTo(other.name) {
			exists = true
			written = written || other.Info.Size() > 0 && f.Info.ModTime().Sub(other.Info.ModTime()) < twinLag
		}
	}
	return exists, written
}

// place finds where the unread part of a new file begins. It fails while the file may be a copy
// of what is read elsewhere.
func (w *Follower) place(f *file) bool {
	size, head := f.Info.Size(), section(f.handle, 0, markSize)
	if size == 0 {
		return false
	}
	var start int64
	for i := range w.past {
		if m := &w.past[i]; m.startsLike(head) && size < m.offset {
			return false
		} else if m.startsLike(head) && m.isIn(f.handle) {
			start = max(start, m.offset)
		}
	}
	end := markAt(f.handle, size)
	for _, other := range w.files {
		switch m := &other.mark; {
		case !m.startsLike(head):
		case size < m.offset:
			return false
		case !m.isIn(f.handle):
		case other.handle != nil && (end.isIn(other.handle) || !m.isIn(other.handle)):
			return false
		default:
			start = max(start, m.offset)
		}
	}
	f.mark, f.placed = markLine(f.handle, start), true
	return true
}

// recoverTruncated takes what f held beyond its mark from a copy, and starts f anew.
func (w *Follower) recoverTruncated(f *file) {
	hadStream := f.stream != nil
	if rest, closer := w.findCopy(f); rest != nil {
		sample, _ := rest.Peek(sampleSize)
		if _, twinWritten := w.twinOf(f); !twinWritten && (hadStream || !w.set || w.opts.IsLog(sample)) {
			w.feed(f, io.TeeReader(rest, &f.mark))
		}
		_, _ = io.Copy(&f.mark, rest) // what was not fed must not be taken for new in the copy
		_ = closer.Close()
	} else if hadStream && !bytes.HasSuffix(f.mark.tail, []byte("\n")) {
		w.feed(f, strings.NewReader("\n")) // a torn line must not take the next one with it
	}
	w.remember(f.mark)
	// Where the file was closed, its inode may since have gone to another file, even to a copy.
	f.mark, f.placed = mark{}, hadStream || !w.set
	if info, err := f.handle.Stat(); err == nil {
		f.Info = info
	}
}

// findCopy looks for f's former content beside f and among the pattern's new files, and returns
// what follows the mark.
func (w *Follower) findCopy(f *file) (*bufio.Reader, io.Closer) {
	candidates, _ := List(filepath.Dir(f.Path)) // with no listing there is no copy to be had
	for _, other := range w.files {
		if !other.placed {
			candidates = append(candidates, other.Entry)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(e Entry) bool { return os.SameFile(e.Info, f.Info) })
	slices.SortStableFunc(candidates, func(a, b Entry) int { return b.Info.ModTime().Compare(a.Info.ModTime()) })
	// A plain copy is preferred, because while it exists the packed one may be unfinished.
	for _, restOf := range []func(*os.File) io.Reader{f.mark.restOfPlain, f.mark.restOfGzip} {
		for _, e := range candidates[:min(len(candidates), maxOpen)] {
			handle, err := os.Open(e.Path)
			if err != nil {
				continue
			}
			if rest := restOf(handle); rest != nil {
				return bufio.NewReaderSize(rest, sampleSize), handle
			}
			_ = handle.Close()
		}
	}
	return nil, nil
}

func (w *Follower) remember(m mark) {
	if m.offset > 0 {
		w.past = append(w.past[max(0, len(w.past)+1-maxOpen):], m)
	}
}
