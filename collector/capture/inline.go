package capture

import (
	"bytes"
	"encoding/hex"
	"strings"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const blanks = " \t\r\n\v\f"

// readInline reads a command as one would type it, and reports whether the line is one.
func (c *conversation) readInline(line []byte) bool {
	if line = bytes.Trim(line, blanks); len(line) == 0 {
		return true
	}
	if _, version, _ := bytes.Cut(line, []byte(" HTTP/1.")); len(version) == 1 {
		c.losePairing()
		c.mode = ignored
		return true
	}
	q, balanced := c.queue, true
	q.cmd, q.first = nil, int32(len(q.batch.Events))
	defer func() { clear(c.t.scratch) }()
	for len(line) > 0 && balanced {
		c.t.scratch, line, balanced = cutWord(c.t.scratch[:0], line)
		arg := c.t.scratch
		if !c.push(command.Arg{Text: arg[:q.wants(len(arg))], Size: len(arg)}) {
			return false
		}
	}
	first := q.first
	if c.endCommand(); !balanced { // the server refuses it
		for i := int(first); i < len(q.batch.Events); i++ {
			q.batch.Events[i].Flags |= collector.Failed
		}
	}
	return true
}

// cutWord appends the first word of a line to dst, as Redis's sdssplitargs reads it.
func cutWord(dst, line []byte) (word, rest []byte, balanced bool) {
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote == 0 && strings.IndexByte(blanks, c) >= 0:
			return dst, bytes.TrimLeft(line[i:], blanks), true
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote && quote != 0:
			rest = bytes.TrimLeft(line[i+1:], blanks)
			return dst, rest, len(rest) == 0 || len(rest) < len(line[i+1:])
		case c != '\\' || i+1 == len(line) || quote == 0 || quote == '\'' && line[i+1] != '\'':
			dst = append(dst, c)
		default:
			var size int
			dst, size = appendEscape(dst, line[i+1:])
			i += size
		}
	}
	return dst, nil, quote == 0
}

// appendEscape reads what follows a backslash, and returns how long that is.
func appendEscape(dst, text []byte) (_ []byte, size int) {
	if len(text) >= 3 && text[0] == 'x' {
		if decoded, err := hex.AppendDecode(dst, text[1:3]); err == nil {
			return decoded, 3
		}
	}
	if at := strings.IndexByte("nrtba", text[0]); at >= 0 {
		return append(dst, "\n\r\t\b\a"[at]), 1
	}
	return append(dst, text[0]), 1
}
