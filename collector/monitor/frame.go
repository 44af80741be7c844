package monitor

import (
	"bytes"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
)

const bufferSize = 64 << 10

var frameLimits = resp.Limits{Items: 1024, ItemBytes: 256 << 10, Bytes: 256 << 10}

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
func (p Reply) IsError() bool { return resp.IsError(p.Type) }

func argOf(f *resp.Frame, i int) command.Arg { return command.Arg{Text: f.Items[i], Size: f.Sizes[i]} }

// startsFrame tells RESP from text that starts with the same byte, such as a prompt.
func (r *Reader) startsFrame(s []byte) bool {
	switch s[0] {
	case '*', '>', '%', '~':
		_, ok := resp.Length(s)
		return ok
	case '$', '=', '!', ':':
		_, ok := resp.Length(s)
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

// readFrame reads the frame that starts on line s. If the frame breaks off, it returns the line
// that does not belong to it.
func (r *Reader) readFrame(s []byte) (rest []byte) {
	f, line := &r.frame, r.in.Line
	if rest, ok := f.Read(&r.in, s); !ok {
		if rest != nil || !r.opts.Live || r.in.Err == nil {
			r.unparsed(line)
		}
		return rest
	}
	r.resp = true

	reply := Reply{Type: f.Type, Items: f.Items}
	switch f.Type {
	case '*', '>':
		if r.readMessage() {
			return nil
		}
	case '%', '~':
	default:
		reply.Text, reply.Items = f.Items[0], nil
	}
	if r.opts.OnReply != nil {
		r.opts.OnReply(reply)
	}
	return nil
}
