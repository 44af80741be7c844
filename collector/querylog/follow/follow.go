// Package follow reads what is added to log files, across rotation, by polling.
//
// A file is known by its inode, so a rename changes nothing, and its content by the bytes at its
// start and before the point reached, so truncation and copies are seen for what they are.
//
// Lines are lost only if they are written and destroyed between two polls: when the file is
// truncated and no copy lies beside it, or it was still empty at the poll before.
package follow

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// maxOpen files are kept open: those that changed last.
	maxOpen = 32
	// maxFiles files are watched: the newest.
	maxFiles = 4096
	// statsPerPoll spreads the cost of listing a large directory that has not changed.
	statsPerPoll = 8
	// linger is how long a file that was renamed or deleted stays open after its last write, once
	// the server has moved on to another.
	linger = time.Minute
)

// ErrNoFile says that the pattern matches nothing yet.
var ErrNoFile = errors.New("no such file yet")

// Options say what to follow. The callbacks run only within Poll and Close, one at a time.
type Options struct {
	// Pattern is a file, a directory or a glob.
	Pattern string
	// IsLog judges a file in a directory or glob by a sample of its content.
	IsLog func(sample []byte) bool
	// Consume reads one file's stream to its end. A Read gives os.ErrDeadlineExceeded at the first
	// polls that find nothing new; reading then goes on. If Consume fails, Poll says so, and it is
	// called again when there is more.
	Consume func(path string, stream io.Reader) error
}

// Follower follows the files of one pattern. It is not safe for concurrent use.
type Follower struct {
	opts  Options
	set   bool
	files []*file
	// past marks content that has been read and is no longer followed.
	past []mark

	listErr    error
	listIn     int // polls
	dirChanged time.Time
}

// New starts at the present end of the files that exist. Later ones are read from their start.
// It fails if there are files and the newest cannot be read.
func New(o Options) (*Follower, error) {
	w := &Follower{opts: o}
	if w.list(time.Time{}); w.listErr != nil {
		return nil, w.listErr
	}
	for _, f := range w.files {
		f.due, f.placed, f.changedAt = false, true, f.Info.ModTime()
		if f.mark.offset = f.Info.Size(); w.open(f) {
			f.mark = markLine(f.handle, f.Info.Size())
		}
	}
	if err := w.problem(); errors.Is(err, fs.ErrPermission) {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Poll hands over all that has been written since the last call. It returns what now keeps the
// log from being read, if anything; a later call may find that mended.
func (w *Follower) Poll(now time.Time) error {
	w.listIn--
	if changed := w.dirTime(); w.listIn <= 0 || !changed.Equal(w.dirChanged) {
		w.dirChanged = changed
		w.list(now)
	}
	for _, f := range w.files {
		if f.handle != nil && (f.stream != nil || !f.listed) {
			if info, err := f.handle.Stat(); err == nil {
				f.see(info, now)
			}
		}
	}
	// Known files come first, so that a new one can be recognised as a copy.
	for _, f := range w.files {
		switch {
		case f.due:
			if w.open(f) {
				f.due = false
				w.read(f)
			}
		case f.stream != nil && !f.stream.settle():
			f.err, f.stream = f.stream.err, nil
		}
	}
	w.release(now)
	return w.problem()
}

// Close ends every stream.
func (w *Follower) Close() {
	for _, f := range w.files {
		f.close()
	}
}

func (w *Follower) dirTime() time.Time {
	if len(w.files) < statsPerPoll {
		return time.Time{}
	}
	info, err := os.Stat(filepath.Dir(w.files[len(w.files)-1].Path))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (w *Follower) list(now time.Time) {
	var entries []Entry
	if entries, w.listErr = List(w.opts.Pattern); w.listErr != nil {
		return
	}
	w.set = len(entries) != 1 || entries[0].Path != w.opts.Pattern
	w.listIn = len(entries) / statsPerPoll
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Info.ModTime().Compare(b.Info.ModTime()) })
	byPath := make(map[string]*file, len(w.files))
	for _, f := range w.files {
		f.listed, byPath[f.Path] = false, f
	}
	for _, e := range entries[max(0, len(entries)-maxFiles):] {
		same := func(f *file) bool { return os.SameFile(f.Info, e.Info) }
		f := byPath[e.Path]
		if f == nil || !same(f) {
			if i := slices.IndexFunc(w.files, same); i >= 0 {
				f = w.files[i]
			} else {
				f = &file{Entry: e, due: true, changedAt: now}
				w.files = append(w.files, f)
			}
			f.Path, f.name = e.Path, NameOf(e.Path)
		}
		f.listed = true
		f.see(e.Info, now)
	}
}

// open makes sure that f is open, if need be at the cost of the file that has been still longest.
func (w *Follower) open(f *file) bool {
	if f.handle != nil {
		f.err = nil
		return true
	}
	handle, err := os.Open(f.Path)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			f.err = err
		}
		return false
	}
	if info, err := handle.Stat(); err != nil || !os.SameFile(info, f.Info) {
		_ = handle.Close() // it was renamed just now, and the next listing finds it
		return false
	}
	open := slices.DeleteFunc(slices.Clone(w.files), func(f *file) bool { return f.handle == nil })
	if len(open) >= maxOpen {
		slices.MinFunc(open, byChange).close()
	}
	f.handle, f.err = handle, nil
	return true
}

func byChange(a, b *file) int {
	return cmp.Or(a.changedAt.Compare(b.changedAt), a.Info.ModTime().Compare(b.Info.ModTime()))
}

// release lets go of files that have left the pattern, so that a deleted one frees its space.
// Until the server writes to another file, it may still hold the old one, however quiet it is.
func (w *Follower) release(now time.Time) {
	var lastWrite time.Time
	for _, f := range w.files {
		if f.listed && f.Info.Size() > 0 && f.Info.ModTime().After(lastWrite) {
			lastWrite = f.Info.ModTime()
		}
	}
	w.files = slices.DeleteFunc(w.files, func(f *file) bool {
		superseded := now.Sub(f.changedAt) >= linger && !lastWrite.Before(f.Info.ModTime())
		if f.listed || f.handle != nil && !superseded {
			return false
		}
		f.close()
		w.remember(f.mark)
		return true
	})
}

// problem is that of the file written last: an old one that cannot be read does not matter.
func (w *Follower) problem() error {
	switch {
	case w.listErr != nil:
		return w.listErr
	case len(w.files) == 0:
		return ErrNoFile
	}
	return slices.MaxFunc(w.files, func(a, b *file) int { return a.Info.ModTime().Compare(b.Info.ModTime()) }).err
}
