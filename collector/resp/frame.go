package resp

import (
	"bytes"
	"strings"
)

// MaxBulk is Redis's own limit on the length of a string.
const MaxBulk = 512 << 20

// Limits bound what is kept of a frame: its items, the bytes of each, and the bytes of all.
type Limits struct{ Items, ItemBytes, Bytes int }

// Frame is one reply or push. Reading the next one reuses its memory.
type Frame struct {
	Limits Limits
	// Type is the frame's first byte: '+', '-', ':', '$', '*', '%', '>' and so on.
	Type byte
	// Items are its strings and numbers, in order and with any nesting flattened. A map gives
	// name, value, name, value, and a null is empty. Sizes are their lengths before any cut.
	Items [][]byte
	Sizes []int

	text []byte
}

// IsType reports whether a frame can begin with c.
func IsType(c byte) bool { return strings.IndexByte("+-:_#,($=!*>~%", c) >= 0 }

// IsError reports whether a frame of this type is a refusal.
func IsError(frameType byte) bool { return frameType == '-' || frameType == '!' }

// Digits reads up to 18 leading digits, and says how many there were.
func Digits(s []byte) (number uint64, n int) {
	for ; n < len(s) && n < 18 && s[n]-'0' <= 9; n++ {
		number = number*10 + uint64(s[n]-'0')
	}
	return number, n
}

// Length reads the number in a header such as $12. It is -1 for a null.
func Length(header []byte) (length int, ok bool) {
	s := header[1:]
	if len(s) > 0 && s[len(s)-1] == '\r' {
		s = s[:len(s)-1]
	}
	number, n := Digits(s)
	if n == 0 {
		return -1, string(s) == "-1"
	}
	return int(number), n == len(s) && number <= MaxBulk
}

// Read reads the frame whose first line has just been taken from in. If the frame breaks off, rest
// is the line that does not belong to it, or nil if there is no such line.
func (f *Frame) Read(in *Buffer, line []byte) (rest []byte, ok bool) {
	f.Items, f.Sizes, f.text = f.Items[:0], f.Sizes[:0], f.text[:0]
	for missing, first := 1, true; ; first = false {
		if len(line) == 0 {
			return line, false
		}
		if first {
			f.Type = line[0]
		}
		switch line[0] {
		case '*', '>', '~', '%':
			length, ok := Length(line)
			if !ok {
				return line, false
			}
			if line[0] == '%' {
				length *= 2
			}
			missing += max(length, 0)
		case '$', '=', '!':
			length, ok := Length(line)
			if !ok {
				return line, false
			}
			if !f.readBulk(in, length) {
				return nil, false
			}
		case '+', '-', ':', '_', '#', ',', '(':
			if !first && line[0] == '+' && bytes.Contains(line, []byte(`] "`)) {
				return line, false // a MONITOR line is never a part of another frame
			}
			f.add(bytes.TrimSuffix(line[1:], []byte{'\r'}))
		default:
			return line, false
		}
		if missing--; missing == 0 {
			return nil, true
		}
		if line, ok = in.Next(); !ok {
			return nil, false
		}
	}
}

func (f *Frame) readBulk(in *Buffer, length int) (ok bool) {
	if length < 0 {
		f.add(nil)
		return true
	}
	if text, whole := in.takeLine(length); whole {
		f.add(text)
		return true
	}
	start := len(f.text)
	if f.text, ok = in.take(f.text, length, f.room()); !ok {
		return false
	}
	f.endItem(start, length)
	end, ok := in.Next()
	return (ok || !in.NeedsNewline) && (len(end) == 0 || string(end) == "\r")
}

func (f *Frame) add(text []byte) {
	start := len(f.text)
	f.text = append(f.text, text[:min(len(text), f.room())]...)
	f.endItem(start, len(text))
}

// room is how much of the next item can be kept.
func (f *Frame) room() int {
	if len(f.Items) == f.Limits.Items {
		return 0
	}
	return min(f.Limits.ItemBytes, f.Limits.Bytes-len(f.text))
}

// endItem makes an item of the text from position start.
func (f *Frame) endItem(start, size int) {
	if len(f.Items) < f.Limits.Items {
		f.Items, f.Sizes = append(f.Items, f.text[start:]), append(f.Sizes, size)
	}
}
