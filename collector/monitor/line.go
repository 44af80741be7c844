package monitor

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
)

// readLine reads whatever starts on this line. Captures joined without a newline put several
// things on one line, so each step returns what it has left over.
func (r *Reader) readLine(s []byte) {
	for len(s) > 0 {
		if s[0] == '+' && len(s) > 1 && isDigit(s[1]) {
			s, r.resp = s[1:], true
		}
		if !isDigit(s[0]) {
			s = r.readOther(s)
			continue
		}
		line := r.in.Line
		rest, ok := r.readCommand(s)
		if !ok {
			r.reject(s, line)
			return
		}
		s = rest
	}
}

// readCommand reads a MONITOR line: 1798873362.217205 [0 10.0.0.7:34992] "GET" "product:1".
func (r *Reader) readCommand(s []byte) (rest []byte, ok bool) {
	t, length := r.translator, len(s)
	if t.Time, s, ok = r.clock.read(s); !ok {
		return nil, false
	}
	if t.DB, t.Client, s, ok = readClient(s); !ok {
		return nil, false
	}
	n := indexSpecial(s)
	if n == len(s) || s[n] != '"' {
		return nil, false
	}
	cmd, own := command.Lookup(s[:n]), command.IsOwn(s[:n])
	if own && r.opts.OnOwn != nil {
		r.opts.OnOwn(length, t.Time)
	}
	s = s[n+1:]

	if string(t.Client) == "lua" {
		t.Client, t.Conn, t.Flags = r.caller.client, r.caller.conn, collector.Scripted
		r.caller.calls++
		r.longestScript = max(r.longestScript, r.caller.calls)
	} else {
		t.Conn, t.Flags = collector.ConnID(t.Client), 0
		if cmd.RunsScript() {
			r.caller = scriptCaller{append(r.caller.client[:0], t.Client...), t.Conn, 0}
		}
	}
	if r.untimed > 0 || !r.monitoring {
		r.catchUp(t.Time)
	}

	if rest, ok = r.readArguments(cmd, s, own); !ok {
		r.releaseMisses()
		return nil, false
	}

	r.clock.last, r.traffic, r.labels.unsure = t.Time, true, false
	if !own {
		if r.batch.Commands++; cmd.Searches() {
			r.batch.Searches++
		}
	}
	if !r.labels.settled() {
		r.settleMisses(cmd)
	}
	return rest, true
}

func (r *Reader) readArguments(cmd *command.Command, s []byte, own bool) (rest []byte, ok bool) {
	t := r.translator
	if r.in.Partial {
		r.client = append(r.client[:0], t.Client...)
		t.Client = r.client
	}
	t.Begin(cmd)
	if op, keysOnly := cmd.KeysOnly(); keysOnly && !own && !r.in.Partial && r.readPlainKeys(cmd, op, s) {
		return nil, true
	}
	for {
		if len(s) < 2 && r.in.Partial {
			s = r.in.More(s)
		}
		if len(s) < 2 || s[0] != ' ' || s[1] != '"' {
			break
		}
		var arg command.Arg
		if arg, s, ok = r.readArgument(s[2:]); !ok {
			return nil, false
		}
		if t.Push(arg) {
			first := len(r.batch.Events)
			t.Spill(r.batch)
			r.labelFrom(first, cmd, own)
			if r.batch.Full() {
				r.handOver()
			}
		}
	}
	if string(s) == "\r" {
		s = nil
	} else if len(s) > 0 {
		if s = bytes.TrimLeft(s, " \t\r"); len(s) > 0 && !startsCapture(s) {
			return nil, false
		}
	}
	first := len(r.batch.Events)
	t.End(r.batch)
	r.labelFrom(first, cmd, own)
	return s, true
}

// labelFrom labels the events that a command has just added. Those of drover's own commands
// claim their misses, and count for nothing.
func (r *Reader) labelFrom(first int, cmd *command.Command, own bool) {
	events := r.batch.Events
	for i := first; i < len(events); i++ {
		r.labels.label(&events[i], cmd)
	}
	if own {
		command.KeepOwnWrites(r.batch, first)
	}
}

// scriptCaller is the client that ran the latest script. Scripts never overlap.
type scriptCaller struct {
	client []byte
	conn   uint32
	calls  int
}

// readClient reads `0 10.0.0.7:34992] "`.
func readClient(s []byte) (db uint32, client, rest []byte, ok bool) {
	number, n := resp.Digits(s)
	quote := bytes.IndexByte(s, '"')
	if n == 0 || number > math.MaxUint32 || quote < n+3 || s[n] != ' ' || string(s[quote-2:quote]) != "] " {
		return 0, nil, nil, false
	}
	return uint32(number), s[n+1 : quote-2], s[quote+1:], true
}

// lineClock reads timestamps. It remembers the last whole second, which most lines share.
type lineClock struct {
	last   collector.Time
	prefix prefix
	second collector.Time
}

const stampWidth = len("1798873362.217205 [")

// read reads `1798873362.217205 [`.
func (c *lineClock) read(s []byte) (t collector.Time, rest []byte, ok bool) {
	if len(s) >= stampWidth {
		if t, ok = c.readSameSecond((*[stampWidth]byte)(s)); ok {
			return t, s[stampWidth:], true
		}
	}
	return c.readAny(s)
}

// readSameSecond takes only the remembered second, with six digits after the point.
func (c *lineClock) readSameSecond(s *[stampWidth]byte) (t collector.Time, ok bool) {
	const (
		zeros  = '['<<56 | ' '<<48 | 0x303030303030
		excess = 0x7f7f767676767676 // carries into the top bit of any byte that is out of range
	)
	w := binary.LittleEndian.Uint64(s[11:]) ^ zeros
	ok = (w|(w+excess))&highBits == 0 && c.prefix == prefixOf(s[:])
	w = w*10 + w>>8 // every other byte now holds two digits
	return c.second + collector.Time(w&0xff*1e7+w>>16&0xff*1e5+w>>32&0xff*1e3), ok
}

// prefix holds ten digits and the point, as two words that overlap.
type prefix struct{ head, tail uint64 }

func prefixOf(s []byte) prefix {
	return prefix{binary.LittleEndian.Uint64(s), binary.LittleEndian.Uint64(s[3:11])}
}

// readAny takes any number of digits on either side of the point.
func (c *lineClock) readAny(s []byte) (t collector.Time, rest []byte, ok bool) {
	seconds, n := resp.Digits(s)
	if n == 0 || n == len(s) || s[n] != '.' || seconds >= math.MaxInt64/uint64(time.Second) {
		return 0, nil, false
	}
	t = collector.Time(seconds * uint64(time.Second))
	if n++; n == len("1798873362.") {
		c.prefix, c.second = prefixOf(s), t
	}
	for unit := collector.Time(time.Second / 10); n < len(s) && isDigit(s[n]); n, unit = n+1, unit/10 {
		t += collector.Time(s[n]-'0') * unit
	}
	rest, ok = bytes.CutPrefix(s[n:], []byte(" ["))
	return t, rest, ok
}

func isDigit(c byte) bool { return c-'0' <= 9 }
