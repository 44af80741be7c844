package monitor

import (
	"bytes"

	"github.com/drover/drover/collector/command"
)

const (
	maxReplyItems = 1024
	maxReplyText  = 256 << 10
	maxBulk       = 512 << 20 // Redis's own limit
)

// Reply is a frame that answers a command. It is valid only during the call of OnReply, and is
// cut to 1,024 items and 256 KiB.
type Reply struct {
	// Type is the frame's first byte in RESP: '+', '-', ':', '$', '*', '%', '>' and so on.
	Type byte
	// Text is the content of a frame that has no items: OK, ERR unknown command, 1.
	Text []byte
	// Items are the strings and numbers inside an array, map, set or push, in order and with
	// any nesting flattened. A map gives name, value, name, value.
	Items [][]byte
}

// IsError reports whether the server refused the command.
func (p Reply) IsError() bool { return p.Type == '-' || p.Type == '!' }

// frame holds the scalars of the RESP frame being read.
type frame struct {
	kind  byte
	items [][]byte
	sizes []int
	text  []byte
}

func (f *frame) room() int {
	if len(f.items) == maxReplyItems {
		return 0
	}
	return maxReplyText - len(f.text)
}

// close makes an item of the text from position start.
func (f *frame) close(start, size int) {
	if len(f.items) < maxReplyItems {
		f.items, f.sizes = append(f.items, f.text[start:]), append(f.sizes, size)
	}
}

func (f *frame) arg(i int) command.Arg { return command.Arg{Text: f.items[i], Size: f.sizes[i]} }

// startsFrame tells RESP from text that starts with the same byte, such as a prompt.
func (r *Reader) startsFrame(s []byte) bool {
	switch s[0] {
	case '*', '>', '%', '~':
		_, ok := frameLength(s)
		return ok
	case '$', '=', '!', ':':
		_, ok := frameLength(s)
		return ok && r.resp
	case '+', '-':
		// A recording holds few kinds of status, so anything else there is damage.
		word := string(bytes.TrimSpace(s))
		return r.opts.Live || word == "+OK" || word == "+PONG" || word == "+RESET"
	case '_', '#', ',', '(':
		return r.opts.Live
	}
	return false
}

// frameLength reads the number in a header such as $12. It is -1 for a null.
func frameLength(s []byte) (length int, ok bool) {
	if s = s[1:]; len(s) > 0 && s[len(s)-1] == '\r' {
		s = s[:len(s)-1]
	}
	number, n := readNumber(s)
	if n == 0 {
		return -1, string(s) == "-1"
	}
	return int(number), n == len(s) && number <= maxBulk
}

// readFrame reads the frame that starts on line s. If the frame breaks off, it returns the line
// that does not belong to it.
func (r *Reader) readFrame(s []byte) (rest []byte) {
	f, line := &r.frame, r.in.line
	f.kind, f.items, f.sizes, f.text = s[0], f.items[:0], f.sizes[:0], f.text[:0]
	for missing := 1; ; {
		children, ok := r.readElement(s)
		if missing += children - 1; ok && missing == 0 {
			break
		}
		if s = nil; ok {
			s, ok = r.in.next()
		}
		if !ok || !isElement(s) {
			if ok || !r.opts.Live || r.in.err == nil {
				r.unparsed(line)
			}
			return s
		}
	}
	r.resp = true

	reply := Reply{Type: f.kind, Items: f.items}
	switch f.kind {
	case '*', '>':
		if r.readMessage() {
			return nil
		}
	case '%', '~':
	default:
		reply.Text, reply.Items = f.items[0], nil
	}
	if r.opts.OnReply != nil {
		r.opts.OnReply(reply)
	}
	return nil
}

// isElement reports whether line s can be a part of an aggregate.
func isElement(s []byte) bool {
	if len(s) == 0 {
		return false
	}
	switch s[0] {
	case '$', '*', '>', '%', '~', '=', '!':
		_, ok := frameLength(s)
		return ok
	case '+':
		return !bytes.Contains(s, []byte(`] "`))
	case '-', ':', '_', '#', ',', '(':
		return true
	}
	return false
}

// readElement reads one scalar, or the header of an aggregate and says how many elements follow.
func (r *Reader) readElement(s []byte) (children int, ok bool) {
	f := &r.frame
	start := len(f.text)
	length, _ := frameLength(s)
	switch s[0] {
	case '*', '>', '~':
		return max(length, 0), true
	case '%':
		return 2 * max(length, 0), true
	case '$', '=', '!':
		if length < 0 {
			f.close(start, 0)
			return 0, true
		}
		if text, whole := r.in.takeLine(length); whole {
			f.text = append(f.text, text[:min(length, f.room())]...)
			f.close(start, length)
			return 0, true
		}
		if f.text, ok = r.in.take(f.text, length, f.room()); !ok {
			return 0, false
		}
		f.close(start, length)
		end, ok := r.in.next()
		return 0, (ok || !r.opts.Live) && (len(end) == 0 || string(end) == "\r")
	}
	s = bytes.TrimSuffix(s[1:], []byte{'\r'})
	f.text = append(f.text, s[:min(len(s), f.room())]...)
	f.close(start, len(s))
	return 0, true
}
