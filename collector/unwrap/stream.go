package unwrap

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

const (
	maxDepth = 6
	// maxStreams are remembered. One that was forgotten is learned again at its next record.
	maxStreams = 256
	// maxPartials is how many lines of the greatest length may be unfinished at once.
	maxPartials = 4
	// journalTab is how journalctl shows a tab.
	journalTab = "        "
)

// layer is one kind of wrapper. They are tried in this order.
type layer uint8

const (
	undecided layer = iota
	plain
	envelope
	label
	cri
	syslog
	stamp
)

// outcome is what became of a line.
type outcome uint8

const (
	absent  outcome = iota // it lacks the layer
	unknown                // it is no record, if it was unwrapped rightly
	foreign                // it is surely no record
	held                   // it is a part of a line
	taken
)

// stream is the lines of one source at one depth.
type stream struct {
	layer layer
	// stampWords is how many words of a stamp follow its time of day.
	stampWords int
	// last is the last line that had the layer, without its text.
	last Line
	// partial is a line that goes on, and cut says that some of it did not fit.
	partial []byte
	cut     bool
	heard   uint64
}

func (u *Unwrapper) take(s *stream, l Line) outcome {
	if s.layer > plain {
		if result := u.peel(s, s.layer, l); result != absent {
			return result
		}
		return u.takeBare(s, l)
	}
	if s.layer == undecided {
		// A database's own line may begin as a wrapper does.
		mayBeOwn := hasPrefix(l.Text, "{") || startsLikePostgres(l.Text)
		if l.depth < maxDepth && (!mayBeOwn || !u.opts.IsRecord(l.Text)) {
			for kind := envelope; kind <= stamp; kind++ {
				result := u.peel(s, kind, l)
				if result == taken {
					s.layer = kind
				}
				if result > unknown {
					return result
				}
			}
		}
		if !u.opts.IsRecord(l.Text) {
			return unknown
		}
		s.layer = plain
	}
	u.line = l
	u.opts.Line(&u.line)
	return taken
}

// peel takes one layer off a line, and passes on what is within.
func (u *Unwrapper) peel(s *stream, kind layer, l Line) outcome {
	var name []byte
	var ok, partial bool
	width := len(l.Text)
	switch kind {
	case envelope:
		return u.peelEnvelope(l)
	case label:
		name, l.Text, ok = cutLabel(l.Text)
	case cri:
		name, l.Text, partial, ok = cutRuntime(l.Text)
	case syslog:
		if l.Stamp != nil {
			name, ok = cutSyslog(&l)
		}
	default:
		ok = cutStamp(&l, &s.stampWords, s.layer == undecided)
	}
	if !ok {
		return absent
	}
	l.Source, l.depth, l.indent = xxh3.HashSeed(name, l.Source+uint64(kind)), l.depth+1, l.indent+width-len(l.Text)
	if kind == syslog {
		l.Text = cutPiece(&l)
	}
	s.last.Source, s.last.PID, s.last.indent = l.Source, l.PID, l.indent
	result := u.pass(l, partial)
	if result == unknown && (kind <= cri || hasPrefix(l.Text, "\t") || kind == syslog && (l.Piece > 1 || hasPrefix(l.Text, journalTab))) {
		return foreign
	}
	return result
}

// takeBare takes a line that lacks its stream's layer, as the further lines of one message may.
func (u *Unwrapper) takeBare(s *stream, l Line) outcome {
	text := bytes.TrimLeft(l.Text, " ")
	switch spaces := len(l.Text) - len(text); {
	case s.layer == stamp, s.layer != envelope && hasPrefix(l.Text, "\t"):
	case s.layer == syslog && spaces > 0:
		l.Text = l.Text[min(spaces, s.last.indent):]
	case len(bytes.TrimSpace(text)) == 0, hasPrefix(text, "-- "), bytes.Contains(text, []byte(" exited with code ")):
		return foreign // journalctl's and Compose's own words
	case s.layer == label && u.opts.IsRecord(l.Text): // the labels are a log_line_prefix such as "%a | "
		s.last.Source = xxh3.HashSeed(nil, l.Source+uint64(label))
	default:
		u.opts.Lost(l.Number)
		return foreign
	}
	l.Source, l.PID, l.Syslog, l.Stamp, l.depth = s.last.Source, s.last.PID, s.layer == syslog, nil, l.depth+1
	return u.pass(l, false)
}

// pass gives a line, or a part of one, to the stream of its source.
func (u *Unwrapper) pass(l Line, partial bool) outcome {
	s, known := u.streams[l.Source]
	if !known {
		s = new(stream)
	}
	s.heard = l.Number
	result := held
	if partial || len(s.partial) > 0 || s.cut {
		room := min(u.opts.MaxLine-len(s.partial), maxPartials*u.opts.MaxLine-u.partialBytes)
		if s.cut {
			room = 0
		}
		kept := min(len(l.Text), room)
		s.partial, s.cut, u.partialBytes = append(s.partial, l.Text[:kept]...), s.cut || l.Cut || kept < len(l.Text), u.partialBytes+kept
		if !partial {
			l.Text, l.Cut = s.partial, s.cut
			s.partial, s.cut, u.partialBytes = emptied(s.partial), false, u.partialBytes-len(s.partial)
		}
	}
	if !partial {
		result = u.take(s, l)
	}
	if !known && result >= held {
		u.remember(l.Source, s)
	}
	return result
}

func (u *Unwrapper) remember(source uint64, s *stream) {
	if u.streams == nil {
		u.streams = map[uint64]*stream{}
	}
	if len(u.streams) == maxStreams {
		var stalest uint64
		var old *stream
		for id, other := range u.streams {
			if old == nil || other.heard < old.heard || other.heard == old.heard && id < stalest {
				stalest, old = id, other
			}
		}
		delete(u.streams, stalest)
		if u.partialBytes -= len(old.partial); old.layer != undecided {
			u.opts.Lost(old.heard)
		}
		old.partial = nil
	}
	u.streams[source] = s
}
