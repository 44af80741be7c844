package unwrap

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"
)

const (
	// orderProof is by how many steps an export's times must mostly rise for it to be read as it comes.
	orderProof = 16
	// maxReversed bounds the memory for an export that is newest first.
	maxReversed  = 64 << 20
	heldOverhead = 192
)

// ErrNewestFirst says that an export is too large to be turned round.
var ErrNewestFirst = errors.New("its entries are newest first, and too many to turn round; " +
	"export them oldest first, as with gcloud logging read --order=asc")

// order holds the entries of an export until it is known which way their times run.
type order struct {
	entries []heldEntry
	bytes   int
	last    time.Time
	// rises counts the steps forward in time, less those back.
	rises int
	known bool
}

type heldEntry struct {
	Entry
	line Line
}

func (u *Unwrapper) peelEnvelope(l Line) outcome {
	if !hasPrefix(l.Text, "{") {
		return absent
	}
	object := string(bytes.TrimRight(l.Text, ", \r"))
	if !gjson.Valid(object) {
		return absent
	}
	e := readEntry(object)
	if e.Text == "" && !e.omitted {
		return u.peelList(l)
	}
	l.Source, l.depth, l.Unended = xxh3.HashStringSeed(e.File, xxh3.HashStringSeed(e.Host, l.Source)), l.depth+1, false
	switch {
	case e.omitted && u.streams[l.Source] != nil:
		u.Remedy = "The journal's long lines are left out: give journalctl --all."
		u.opts.Lost(l.Number)
		return foreign
	case e.exported != "" && l.depth == 1 && !u.opts.Live && !u.order.known:
		u.hold(e, l)
		return taken
	}
	return u.passEntry(e, l)
}

// peelList reads an object that holds a list of entries.
func (u *Unwrapper) peelList(l Line) outcome {
	result, s := foreign, scanner{limit: u.opts.MaxLine}
	var lines uint64
	s.scan(l.Text, &lines, func(object []byte, whole bool) {
		if whole && s.listed {
			l.Text = object
			result = max(result, u.peelEnvelope(l))
		}
	})
	return result
}

func (u *Unwrapper) passEntry(e Entry, l Line) outcome {
	result := foreign
	l.Follows, l.indent = false, 0
	for text := range bytes.Lines([]byte(e.Text)) {
		var ended bool
		l.Text, ended = bytes.CutSuffix(text, []byte("\n"))
		result, l.Follows = max(result, u.pass(l, !ended)), e.oneRecord
	}
	return result
}

func (u *Unwrapper) hold(e Entry, l Line) {
	o := &u.order
	if at, err := time.Parse(time.RFC3339Nano, e.exported); err == nil {
		if !o.last.IsZero() {
			o.rises += at.Compare(o.last)
		}
		o.last = at
	}
	// A copy, so as not to keep the whole object alive.
	e, l.Text = Entry{Text: strings.Clone(e.Text), oneRecord: e.oneRecord}, nil
	o.entries, o.bytes = append(o.entries, heldEntry{e, l}), o.bytes+len(e.Text)+heldOverhead
	if o.bytes > maxReversed && o.rises < 0 {
		u.Err, o.entries, o.bytes = ErrNewestFirst, nil, 0
	} else if o.bytes > maxReversed || o.rises >= orderProof {
		u.release()
	}
}

func (u *Unwrapper) release() {
	entries := u.order.entries
	if u.order.rises < 0 {
		slices.Reverse(entries)
	}
	if u.order = (order{known: true}); u.Err != nil {
		return
	}
	for _, e := range entries {
		if u.passEntry(e.Entry, e.line) < held {
			e.line.Text = []byte(e.Text)
			u.stray(e.line)
		}
	}
}
