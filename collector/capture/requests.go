package capture

import (
	"math"

	"github.com/drover/drover/collector/command"
)

const (
	// These are Redis's own limits, but for a bulk string's, which can be raised.
	maxInline = 64 << 10
	maxCount  = math.MaxInt32
	maxBulk   = math.MaxInt32 - len(crlf)

	maxName       = 64
	maxHeaderLine = len("$-9223372036854775808\r\n")
	crlf          = "\r\n"
)

// requestParser is where a connection stands in its stream of requests.
type requestParser struct {
	// args counts the arguments still to come, and left the bytes of the current one with its line end.
	args, left int
	// inStep is false until the start of a command has been found.
	inStep, inLine bool
	// sawArray is true once the client has sent a command as libraries do, and so is unlikely to type one.
	sawArray bool
	// mayType is true if the next segment follows a reply or a silence, and so is hardly the rest of a
	// value, whose words could pass for a typed command.
	mayType bool
}

func (p *requestParser) betweenCommands() bool { return p.args == 0 && !p.inLine }

// pending is the command that is being read.
type pending struct {
	translator command.Translator
	// cmd is nil until its name has come.
	cmd *command.Command
	// first is the first of its events. spilled is true if earlier ones have been handed over.
	first        int32
	own, spilled bool
	// words holds the first arguments of a command that affects its connection.
	words     [2]word
	wordCount int
	// text gathers a line, or the wanted bytes of an argument, that is split between segments.
	text       []byte
	size, want int
}

// word is a short argument in lower case, or empty.
type word struct {
	text [10]byte
	size uint8
}

func (w *word) is(text string) bool { return string(w.text[:w.size]) == text }

func (w *word) number() (uint32, bool) {
	n, ok := parseNumber(w.text[:w.size])
	return uint32(n), ok && n >= 0 && n <= math.MaxInt32
}

func (c *conversation) readRequests(data []byte) {
	p := &c.requests
	if !p.sawArray && p.betweenCommands() && isTLS(data) {
		c.losePairing()
		c.mode, c.t.encryptedAt = encrypted, sightingAt(c.at)
		return
	}
	for ; len(data) > 0 && c.mode < encrypted; p.mayType = false {
		if !p.inStep {
			rest := findCommand(data, p.mayType && !p.sawArray)
			if len(rest) < len(data) {
				c.losePairing()
			}
			if data, p.inStep = rest, len(rest) > 0; !p.inStep {
				p.mayType = false
				return
			}
		}
		if c.queue == nil {
			c.queue = c.t.lend()
		}
		var ok bool
		if p.left > 0 {
			data, ok = c.readArgument(data)
		} else {
			data, ok = c.readLine(data)
		}
		if !ok {
			c.t.out.Unparsed++
			c.loseRequests()
		}
	}
}

// readLine reads a count of arguments, an argument's length, or an inline command.
func (c *conversation) readLine(data []byte) (rest []byte, ok bool) {
	p, q := &c.requests, c.queue
	line, rest, whole := cutLine(data)
	if !whole || p.inLine {
		if len(q.text)+len(line) > maxInline {
			return rest, false
		}
		if q.text, p.inLine = append(q.text, line...), !whole; !whole {
			return nil, true
		}
		line, q.text = q.text, q.text[:0]
	}
	if p.args == 0 && (len(line) == 0 || line[0] != '*') {
		return rest, c.readInline(line)
	}
	n, ok := parseHeader(line)
	switch {
	case !ok:
		return rest, false
	case p.args == 0:
		p.args, p.sawArray, q.cmd = int(max(min(n, maxCount), 0)), true, nil
		q.first = int32(len(q.batch.Events))
		return rest, n <= maxCount
	case line[0] != '$' || n < 0 || n > int64(maxBulk):
		return rest, false
	}
	q.size, p.left = int(n), int(n)+len(crlf)
	q.want = q.wants(q.size)
	return rest, true
}

func (q *pending) wants(size int) int {
	switch {
	case q.cmd == nil:
		return min(size, maxName)
	case q.takesWord():
		return min(size, len(q.words[0].text))
	}
	return q.translator.Wants(size)
}

// takesWord reports whether the next argument tells what the command does to its connection.
func (q *pending) takesWord() bool {
	effect := q.cmd.Effect()
	return q.wordCount == 0 && (effect == command.Selects || effect == command.Configures) || q.wordCount == 1 && q.words[0].is("reply")
}

func (c *conversation) readArgument(data []byte) (rest []byte, ok bool) {
	p, q := &c.requests, c.queue
	if p.left == q.size+len(crlf) && len(data) >= p.left {
		if string(data[q.size:p.left]) != crlf {
			return data[1:], false
		}
		rest, p.left = data[p.left:], 0
		return rest, c.endArgument(data[:q.want])
	}
	n := min(len(data), p.left)
	if read := q.size + len(crlf) - p.left; read == len(q.text) { // nothing before it is missing
		q.text = append(q.text, data[:min(n, q.want-read)]...)
	}
	return data[n:], c.passArgument(n)
}

// passArgument moves past n bytes of the current argument.
func (c *conversation) passArgument(n int) bool {
	p, q := &c.requests, c.queue
	if p.left -= n; p.left > 0 {
		return true
	}
	text := q.text
	q.text = q.text[:0]
	defer clear(text)
	return c.endArgument(text)
}

// skipRequestBytes reports whether the missing bytes all lie in a value, and can be done without.
func (c *conversation) skipRequestBytes(n int) bool {
	p, q := &c.requests, c.queue
	if n <= p.left && (len(q.text) == q.want || q.cmd != nil && !q.takesWord() && q.translator.NextIsValue()) && c.passArgument(n) {
		return true
	}
	c.t.out.Dropped += c.t.requestsIn(n - min(n, p.left))
	c.loseRequests()
	return false
}

// loseRequests gives up the command that is being read, and looks for the next.
func (c *conversation) loseRequests() {
	c.losePairing()
	c.requests = requestParser{sawArray: c.requests.sawArray}
	if q := c.queue; q != nil {
		q.text, q.first = q.text[:0], int32(len(q.batch.Events))
	}
}

func (c *conversation) endArgument(text []byte) bool {
	p, q := &c.requests, c.queue
	if !c.push(command.Arg{Text: text, Size: q.size}) {
		return false
	}
	if p.args--; p.args == 0 {
		c.endCommand()
	}
	return true
}

// push takes in a command's name, or its next argument. It reports false for a name that is none.
func (c *conversation) push(arg command.Arg) bool {
	q := c.queue
	switch {
	case q.cmd == nil:
		if !isName(arg.Text) {
			return false
		}
		q.cmd, q.own, q.spilled, q.words, q.wordCount = command.Lookup(arg.Text), command.IsOwn(arg.Text), false, [2]word{}, 0
		q.translator.Origin = command.Origin{Time: c.at, Client: c.client, Conn: c.conn, DB: c.db}
		q.translator.Begin(q.cmd.FromOutside())
	case q.takesWord():
		if w := &q.words[q.wordCount]; arg.Size <= len(w.text) {
			w.size = uint8(len(arg.Text))
			for i, letter := range arg.Text {
				w.text[i] = letter | 0x20
			}
		}
		q.wordCount++
	case q.translator.Push(arg):
		q.translator.Spill(&q.batch)
	}
	return true
}

func (c *conversation) endCommand() {
	q, t := c.queue, c.t
	rule := q.translator.EndAwaiting(&q.batch)
	if q.own {
		command.KeepOwnWrites(&q.batch, int(q.first))
	} else if t.commands, t.out.Commands = t.commands+1, t.out.Commands+1; q.cmd.RunsScript() {
		t.scriptAt = sightingAt(c.at)
	} else if q.cmd.Searches() {
		t.out.Searches++
	}
	if q.own || q.spilled || q.batch.Dropped > 0 {
		rule = command.AnyReply
	}
	t.out.Dropped, q.batch.Dropped = t.out.Dropped+q.batch.Dropped, 0
	end := int32(len(q.batch.Events))
	c.request(request{first: q.first, end: end, rule: rule, effect: q.cmd.Effect()}, &q.words)
	q.first = end
}
