package capture

import (
	"bytes"

	"github.com/drover/drover/collector/command"
)

// replyParser is where a connection stands in its stream of replies. It reads only their outline, and
// needs no stack: whatever lies deeper than a reply's own items is merely counted. Package resp cannot
// serve here: it waits for input and keeps texts, while segments are pushed, have gaps and hold cached values.
type replyParser struct {
	// left counts the bytes of a text that are still to pass, with its line end.
	left int64
	// items counts the current reply's items that are still to come, and nested the values to pass first.
	items, nested int64
	reply         token
	size          int64
	// line gathers the start of a line that is split between segments. lineSize counts all its bytes.
	line     [maxHeaderLine]byte
	lineSize int
	// inStep is false until a segment can be taken to begin with a reply.
	inStep bool
	// answering is true if the current reply has been paired with the request at the cursor.
	answering bool
	// resp3 is true once a type has come that RESP2 lacks.
	resp3 bool
}

// token is a value's first line.
type token struct {
	command.Reply
	word keyword
	// aside is true for a push or an attribute, which is neither a reply nor an item of one.
	aside, push bool
}

type keyword uint8

const (
	noKeyword     keyword = iota
	wordQueued            // the command is part of a transaction
	wordElsewhere         // the command was not run, and will be sent again
)

func (p *replyParser) betweenReplies() bool {
	return p.inStep && p.left+p.items+p.nested == 0 && p.lineSize == 0
}

// skip reports whether n missing bytes all lie in a text.
func (p *replyParser) skip(n int) bool {
	if int64(n) > p.left {
		return false
	}
	p.left -= int64(n)
	return true
}

func (c *conversation) readReplies(data []byte) {
	p := &c.replies
	if !p.inStep && c.awaited() == nil {
		c.losePairing()
		return
	}
	for p.inStep = true; len(data) > 0 && p.inStep; {
		if p.left > 0 {
			n := min(int64(len(data)), p.left)
			if p.left -= n; p.left == 0 && data[n-1] != '\n' {
				c.loseReplies()
			}
			data = data[n:]
			continue
		}
		line, rest, whole := cutLine(data)
		if data = rest; !whole || p.lineSize > 0 {
			if line = p.gather(line); !whole {
				break
			}
			p.lineSize = 0
		}
		if t, ok := p.parse(line); ok {
			c.takeToken(t)
		} else {
			c.loseReplies()
		}
	}
	c.noteRound()
}

// gather adds to a split line, and returns its start and its last byte.
func (p *replyParser) gather(more []byte) []byte {
	if len(more) > 0 {
		copy(p.line[min(p.lineSize, len(p.line)):], more)
		p.lineSize += len(more)
		p.line[min(p.lineSize, len(p.line))-1] = more[len(more)-1]
	}
	return p.line[:min(p.lineSize, len(p.line))]
}

func (p *replyParser) parse(line []byte) (t token, ok bool) {
	if len(line) < len("_\r") || line[len(line)-1] != '\r' {
		return t, false
	}
	switch text := line[1 : len(line)-1]; line[0] {
	case '+':
		if t.Kind = command.Status; string(text) == "QUEUED" {
			t.word = wordQueued
		} else if string(text) == "none" {
			t.Kind = command.StatusNone
		}
		return t, true
	case '-':
		code, _, _ := bytes.Cut(text, []byte(" "))
		if t.Kind = command.Error; string(code) == "MOVED" || string(code) == "ASK" || string(code) == "NOSCRIPT" {
			t.word = wordElsewhere
		}
		return t, true
	case ':':
		t.Kind = command.Integer
		t.N, ok = parseNumber(text)
		return t, ok
	case '_':
		p.resp3 = true
		return t, len(text) == 0
	case '#', ',', '(':
		t.Kind, p.resp3 = command.Other, true
		return t, true
	}
	return p.parseSized(line)
}

// parseSized reads the line that begins a text or a collection.
func (p *replyParser) parseSized(line []byte) (t token, ok bool) {
	n, ok := parseHeader(line)
	kind := line[0]
	if !ok || n > maxCount || n < 0 {
		return t, ok && n == -1 && (kind == '$' || kind == '*')
	}
	p.resp3 = p.resp3 || kind != '$' && kind != '*'
	switch t.N = n; kind {
	case '$', '=':
		t.Kind, p.left = command.Text, n+int64(len(crlf))
	case '!':
		t.Kind, p.left = command.Error, n+int64(len(crlf))
	case '*', '~', '>':
		t.Kind, t.aside, t.push = command.List, kind == '>', kind == '>'
	case '%', '|':
		t.Kind, t.N, t.aside = command.List, 2*n, kind == '|'
	default:
		return t, false
	}
	return t, true
}

func (c *conversation) takeToken(t token) {
	p := &c.replies
	var inside int64
	if t.Kind == command.List {
		inside = t.N
	}
	switch {
	case t.aside:
		if t.push && p.nested+p.items == 0 {
			c.pushed()
		}
		p.nested += inside
		return
	case p.nested > 0:
		p.nested += inside - 1
	case p.items > 0:
		if p.answering {
			r := &c.queue.requests[c.queue.cursor]
			r.rule.LabelItem(c.queue.eventsOf(r), p.reply.N-p.items, t.Reply)
		}
		p.items, p.nested = p.items-1, inside
	default:
		p.reply, p.size, p.items = t, 0, inside
		p.answering = c.beginReply(t)
	}
	if t.Kind == command.Text {
		p.size += t.N
	}
	if p.answering && p.items+p.nested == 0 {
		p.answering = false
		c.endReply(p.reply, p.size)
	}
}
