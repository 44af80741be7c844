package unwrap

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"
)

const (
	// maxHead is how much is held back before the first record. More is passed on as it is.
	maxHead = 256 << 10
	// maxReaderLine is the longest line that a Reader can unwrap.
	maxReaderLine = 8 << 20
	// lostLine stands for a line that could not be unwrapped, so that it is counted as unreadable.
	lostLine = "?\n"
	// maxLateness is how far one server's lines may lag behind another's. With more, loads go uncounted.
	maxLateness = 500 * time.Millisecond
	// MaxLate records in a row may lag by more: kubectl begins to follow a pod with its last ten lines.
	MaxLate = 10
)

// ErrServersInTurn says that an input's servers cannot be read as one.
var ErrServersInTurn = errors.New("it holds the lines of several servers, which are not in the order of their times; " +
	"save each pod or container to its own file, and give drover all of them")

type reader struct {
	src      io.Reader
	isRecord func([]byte) bool
	timeOf   func([]byte) time.Duration
	// newest is the time of the last line of leader, the source that is furthest on.
	newest time.Duration
	leader uint64
	// late counts the lines since a source was last abreast of the leader.
	late map[uint64]int
	// u is nil once the input is known to have no wrapper.
	u         *Unwrapper
	head, out bytes.Buffer
	lines     uint64
	began     bool
	err       error
}

// NewReader returns the lines of all the sources in src as one text, with blank lines for the others.
// Input with no wrapper passes untouched. isRecord must be true of a record's beginning alone.
// timeOf gives a line's Unix time, or zero.
func NewReader(src io.Reader, isRecord func(text []byte) bool, timeOf func(text []byte) time.Duration) io.Reader {
	r := &reader{src: src, isRecord: isRecord, timeOf: timeOf, late: map[uint64]int{}}
	r.u = New(Options{MaxLine: maxReaderLine, IsRecord: isRecord, Line: r.take, Stray: func(*Line) {}, Lost: r.lose})
	return r
}

func (r *reader) take(l *Line) {
	if l.Cut {
		r.lose(l.Number)
	} else if l.depth > 0 {
		r.checkOrder(l)
		if bytes.HasSuffix(l.Text, []byte("\r")) {
			r.lines++ // a blank line would break a frame of RESP
		} else {
			r.skipTo(l.Number)
		}
		r.out.Write(l.Text)
		r.out.WriteByte('\n')
	}
}

func (r *reader) checkOrder(l *Line) {
	at := r.timeOf(l.Text)
	if at == 0 {
		return
	}
	if at >= r.newest || l.Source == r.leader {
		r.newest, r.leader = at, l.Source
	}
	if r.newest-at <= maxLateness {
		delete(r.late, l.Source)
	} else if r.late[l.Source]++; r.late[l.Source] > MaxLate || len(r.late) > maxStreams {
		r.u.Err = ErrServersInTurn
	}
}

func (r *reader) lose(number uint64) {
	if r.u.Wrapped() {
		r.skipTo(number)
		r.out.WriteString(lostLine)
	}
}

// skipTo keeps the numbers of lines as they are in the input.
func (r *reader) skipTo(number uint64) {
	for r.lines++; r.lines < number && r.out.Len() < maxHead; r.lines++ {
		r.out.WriteByte('\n')
	}
	r.lines = max(r.lines, number)
}

// Read reads the source at most once, so it may return nothing and no error.
func (r *reader) Read(p []byte) (int, error) {
	if r.out.Len() == 0 && r.err == nil {
		n, err := r.src.Read(p)
		if !r.began && n > 0 && r.isRecord(p[:n]) {
			r.u = nil
		}
		if r.began = r.began || n > 0; r.u == nil || n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		r.unwrap(p[:n], err)
	}
	if r.out.Len() == 0 {
		return 0, r.err
	}
	n, _ := r.out.Read(p)
	if r.u == nil && r.out.Len() == 0 {
		r.out = bytes.Buffer{}
	}
	return n, nil
}

func (r *reader) unwrap(p []byte, err error) {
	u := r.u
	if u.Take(p); errors.Is(err, io.EOF) {
		u.End()
	} else if err != nil {
		u.Gap()
	}
	if r.err = err; u.Err != nil {
		r.err = u.Err
	} else if errors.Is(err, io.EOF) && u.Prefixed && u.root.layer == undecided {
		r.err = ErrUnknownPrefix
	}
	if u.Wrapped() {
		r.head = bytes.Buffer{}
		return
	}
	r.head.Write(p)
	head := r.head.Bytes()
	switch {
	case u.Plain():
		r.u, r.out, r.head = nil, r.head, bytes.Buffer{}
	case err != nil || len(head) > maxReaderLine:
		r.out, r.head = r.head, bytes.Buffer{}
	case len(head) > maxHead:
		whole := r.head.Next(bytes.LastIndexByte(head, '\n') + 1)
		r.out.Write(whole)
		r.lines += uint64(bytes.Count(whole, []byte("\n")))
	}
}
