// Package unwrap takes off what platforms put around the lines of a log: times, container names,
// syslog headers and JSON, nested in any order.
//
// A stream's wrapper is learned from its first record, and only that one is taken off its later lines.
// So text within a statement or a key is never taken for a wrapper.
package unwrap

import (
	"bytes"
	"errors"
)

const (
	// keptBuffer is the largest buffer that outlives its line.
	keptBuffer = 64 << 10
	// searchedLines are looked into for a record behind an unknown prefix.
	searchedLines = 200
)

// ErrUnknownPrefix says why no record was found.
var ErrUnknownPrefix = errors.New("its lines have a prefix that drover does not know; take that off, as with cut -d' ' -f2-")

// Line is a line as its program wrote it, without the LF. It is valid only during a callback.
type Line struct {
	Text []byte
	// Number is that of the input's line on which it ended, from 1.
	Number uint64
	// Source tells apart the programs whose lines are interleaved.
	Source uint64
	// Stamp is the time that the wrapper gave, in any form, or nil.
	Stamp []byte
	// Piece is m of syslog's [n-m], -1 for [n], or zero. PID is from syslog's header, or zero.
	Piece  int
	PID    uint32
	Syslog bool
	// Cut is true if it went on beyond MaxLine, and Unended if the input ended before its LF.
	Cut, Unended bool
	// Follows is true if the wrapper says that it belongs to the line before.
	Follows bool

	depth uint8
	// indent is the width of what has been taken off.
	indent int
}

// Options configure an Unwrapper. All but Live are required.
type Options struct {
	// MaxLine is the length at which a line is cut.
	MaxLine int
	// Live is true if lines must not be held back to put them in order.
	Live bool
	// IsRecord reports whether a line surely begins a record of the wanted log.
	IsRecord func(text []byte) bool
	// Line gets a source's first record and all its lines after that. Stray gets the other
	// lines, still wrapped.
	Line, Stray func(*Line)
	// Lost is told of a line whose wrapper is damaged. Nothing may be joined across it.
	Lost func(number uint64)
}

// Unwrapper turns the bytes of a log into its lines, in bounded memory.
type Unwrapper struct {
	// Err is set, also by a callback, once the rest of the input cannot be read.
	Err error
	// Remedy says how to get the lines that the wrapper has left out, if it has.
	Remedy string
	// Prefixed is true if a stray line had a record further in.
	Prefixed bool

	opts    Options
	root    stream
	streams map[uint64]*stream
	// partialBytes is the size of all the streams' unfinished lines.
	partialBytes int
	document     scanner
	// inDocument is true once the input is known to be JSON whose entries are not its lines.
	inDocument bool
	order      order

	number uint64
	line   Line
	buf    []byte
	// overlong is true while the rest of a line that was cut is passed over.
	overlong bool
	// follows is true during the further lines of an entry that is one record.
	follows bool
}

// New returns an Unwrapper.
func New(o Options) *Unwrapper {
	return &Unwrapper{opts: o, document: scanner{limit: o.MaxLine}}
}

// Plain reports whether the input is known to have no wrapper.
func (u *Unwrapper) Plain() bool { return u.root.layer == plain }

// Wrapped reports whether the input is known to have one.
func (u *Unwrapper) Wrapped() bool { return u.root.layer > plain }

// Pending reports whether a line has begun and not ended.
func (u *Unwrapper) Pending() bool {
	return len(u.buf) > 0 || u.partialBytes > 0 || u.inDocument && u.document.depth > 0
}

// Take reads the next bytes.
func (u *Unwrapper) Take(p []byte) {
	for len(p) > 0 && !u.inDocument {
		text, end := p, bytes.IndexByte(p, '\n')
		ended := end >= 0
		if p = nil; ended {
			text, p = text[:end], text[end+1:]
		}
		if u.overlong {
			u.overlong = !ended
			continue
		}
		if !ended || len(u.buf) > 0 {
			if u.buf = append(u.buf, text...); !ended && len(u.buf) <= u.opts.MaxLine {
				return
			}
			text, u.buf, u.overlong = u.buf, emptied(u.buf), !ended
		}
		u.takeLine(text, false)
	}
	u.scan(p)
}

// TakeEntry reads an entry that Entries has found.
func (u *Unwrapper) TakeEntry(e Entry) {
	for line := range bytes.Lines([]byte(e.Text)) {
		u.Take(line)
		u.follows = e.oneRecord
	}
	u.follows = false
}

func (u *Unwrapper) takeLine(text []byte, unended bool) {
	u.number++
	// Copy-and-truncate leaves a hole of zeros where the writer does not append.
	for len(text) > 0 && text[0] == 0 {
		text = text[1:]
	}
	if l := &u.line; u.root.layer == plain {
		l.Text, l.Number, l.Cut, l.Unended = text[:min(len(text), u.opts.MaxLine)], u.number, len(text) > u.opts.MaxLine, unended
		l.Follows = u.follows
		u.opts.Line(l)
		return
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	l := Line{Text: text[:min(len(text), u.opts.MaxLine)], Number: u.number, Cut: len(text) > u.opts.MaxLine, Unended: unended, Follows: u.follows}
	result := u.takeOuter(l)
	if start := bytes.TrimSpace(text); result == unknown && u.root.layer == undecided && (u.document.depth > 0 || hasPrefix(start, "{") || hasPrefix(start, "[")) {
		if u.scan(text); !u.overlong {
			u.scan([]byte("\n"))
		}
		if u.inDocument = u.Wrapped(); !u.inDocument {
			u.number = l.Number
		}
	}
}

func (u *Unwrapper) takeOuter(l Line) outcome {
	result := u.take(&u.root, l)
	if result < held {
		u.stray(l)
	}
	return result
}

func (u *Unwrapper) stray(l Line) {
	u.Prefixed = u.Prefixed || l.Number <= searchedLines && u.root.layer == undecided && u.hasRecordWithin(l.Text)
	u.line = l
	u.opts.Stray(&u.line)
}

// hasRecordWithin is false of what goes on with a statement, of JSON, and of lines that end in CR alone.
func (u *Unwrapper) hasRecordWithin(text []byte) bool {
	if len(text) == 0 || text[0] <= ' ' || text[0] == '{' || bytes.IndexByte(text[:len(text)-1], '\r') >= 0 {
		return false
	}
	for i, c := range text[:min(len(text), maxPrefix)] {
		if (c == ' ' || c == '\t') && u.opts.IsRecord(text[i+1:]) {
			return true
		}
	}
	return false
}

func (u *Unwrapper) scan(p []byte) {
	u.document.scan(p, &u.number, func(object []byte, whole bool) {
		switch {
		case whole && u.peel(&u.root, envelope, Line{Text: object, Number: u.number}) == taken:
			u.root.layer = envelope
		case !whole && u.Wrapped():
			u.opts.Lost(u.number)
		}
	})
}

// End says that the input has ended, and hands over what was held back.
func (u *Unwrapper) End() {
	if text := u.buf; len(text) > 0 && !u.opts.Live {
		u.buf = nil
		u.takeLine(text, true)
	}
	u.Gap()
}

// Gap says that bytes are missing here. Lines that have begun are lost.
func (u *Unwrapper) Gap() {
	u.release()
	if u.Pending() {
		u.opts.Lost(u.number + 1)
	}
	for _, s := range u.streams {
		s.partial, s.cut = nil, false
	}
	u.buf, u.overlong, u.partialBytes, u.document = nil, false, 0, scanner{limit: u.opts.MaxLine}
}

func emptied(b []byte) []byte {
	if cap(b) > keptBuffer {
		return nil
	}
	return b[:0]
}

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

func cutPrefix(b []byte, prefix string) ([]byte, bool) {
	if hasPrefix(b, prefix) {
		return b[len(prefix):], true
	}
	return b, false
}
