package monitor

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
)

// window is the stretch of input in which a plain line must end. Its size is a byte's range plus
// slack, so the compiler needs no bounds checks for positions that are bytes.
type window [256 + 8]byte

// readPlainLines is a short cut for most of a cache's traffic: lines such as
//
//	1798873362.217205 [0 10.0.0.7:34992] "GET" "product:12345"
//
// with one key and no escapes, and the misses before them. It reads each in a single pass, and
// stops at the first line that needs readLine, which would give the same events for these.
func (r *Reader) readPlainLines() {
	in := &r.in
	if in.Partial || !r.traffic || !r.monitoring {
		return
	}
	for in.End-in.Pos > len(window{}) && r.untimed == 0 && !r.batch.Full() {
		start := in.Pos
		if r.resp && in.Data[start] == '+' {
			start++
		} else if !isDigit(in.Data[start]) && r.readPlainMiss() {
			continue
		}
		w := (*window)(in.Data[start:])
		now, ok := r.clock.readSameSecond((*[stampWidth]byte)(w[:]))
		db := uint32(w[stampWidth] - '0')
		if !ok || db > 9 || w[stampWidth+1] != ' ' {
			return
		}

		const client = uint8(stampWidth + len("0 "))
		clientEnd := w.endOfWord(client) - 1
		name := clientEnd + uint8(len(`] "`))
		if clientEnd <= client+uint8(len("lua")) || !w.has(clientEnd, `] "`) {
			return
		}
		known := &r.plain
		if binary.LittleEndian.Uint64(w[name:])&known.mask != known.text || known.cmd == nil {
			if !known.learn(w, name) {
				return
			}
		}
		var key []byte
		switch from, to := name+known.width, w.endOfWord(name+known.width); {
		case from < name:
			return
		case to == 0:
			if key, ok = takeLongKey(in, start+int(from)); !ok {
				return
			}
		case w.has(to, "\"\n"):
			key, in.Pos = w[from:to], start+int(to)+len("\"\n")
		case w.has(to, "\"\r\n"):
			key, in.Pos = w[from:to], start+int(to)+len("\"\r\n")
		default:
			return
		}

		hash, conn := collector.HashKey(db, key), collector.ConnID(w[client:clientEnd])
		e := r.batch.Add(key, w[client:clientEnd])
		e.Time, e.Hash, e.Conn, e.DB, e.Op, e.Verb = now, hash, conn, db, known.op, known.cmd.Verb()
		r.labels.label(e, known.cmd)
		r.batch.Commands++
		r.clock.last, r.labels.unsure, in.Line = now, false, in.Line+1
		if !r.labels.settled() {
			r.settleMisses(known.cmd)
		}
	}
}

// takeLongKey consumes the rest of a line, if all that it holds from position start is a key
// without escapes and its closing quote.
func takeLongKey(in *resp.Buffer, start int) (key []byte, ok bool) {
	rest := in.Data[start:min(in.End, start+command.MaxArg)]
	end := bytes.IndexByte(rest, '\n')
	if end < 0 {
		return nil, false
	}
	key, ok = bytes.CutSuffix(bytes.TrimSuffix(rest[:end], []byte{'\r'}), []byte{'"'})
	if !ok || bytes.IndexByte(key, '"') >= 0 || bytes.IndexByte(key, '\\') >= 0 {
		return nil, false
	}
	in.Pos = start + end + 1
	return key, true
}

// plainMiss remembers how the last keymiss notification began, which the next one usually repeats.
type plainMiss struct {
	head  []byte // the frame up to the length of its key
	lines uint64 // of the whole frame
	db    uint32
}

func (p *plainMiss) learn(f *resp.Frame, db uint32) {
	p.db, p.lines = db, uint64(1+2*len(f.Items))
	p.head = append(p.head[:0], f.Type, '0'+byte(len(f.Items)), '\r', '\n', '$')
	for _, item := range f.Items[:len(f.Items)-1] {
		p.head = append(strconv.AppendInt(p.head, int64(len(item)), 10), "\r\n"...)
		p.head = append(append(p.head, item...), "\r\n$"...)
	}
}

// readPlainMiss reads a notification that differs from the last keymiss only in its key.
func (r *Reader) readPlainMiss() bool {
	in, known := &r.in, &r.plainMiss
	s, ok := bytes.CutPrefix(in.Data[in.Pos:in.End], known.head)
	if !ok || len(known.head) == 0 || r.twin != (notice{}) {
		return false
	}
	size, n := resp.Digits(s)
	if n == 0 || size > command.MaxArg {
		return false
	}
	from, to := n+2, n+2+int(size)
	if len(s) < to+2 || string(s[n:from]) != "\r\n" || string(s[to:to+2]) != "\r\n" || bytes.IndexByte(s[from:to], '\n') >= 0 {
		return false
	}
	in.Pos, in.Line, r.resp = in.Pos+len(known.head)+to+2, in.Line+known.lines, true
	r.holdMiss(known.db, command.Whole(s[from:to]))
	return true
}

// readPlainKeys is a short cut for the arguments of MGET and its kin, when the line is short and
// has no escapes. If it reports false it has added no event.
func (r *Reader) readPlainKeys(cmd *command.Command, op collector.Op, s []byte) bool {
	const longest = 8 << 10 // bounds how far one line can overfill a batch
	if len(s) > longest {
		return false
	}
	b, first := r.batch, len(r.batch.Events)
	for len(s) > 2 && string(s[:2]) == ` "` {
		end := 2 + indexSpecial(s[2:])
		if end == len(s) || s[end] != '"' {
			break
		}
		r.translator.Add(b, op, command.Whole(s[2:end])).Verb = cmd.Verb()
		s = s[end+1:]
	}
	if len(s) > 0 && string(s) != "\r" {
		b.Events = b.Events[:first]
		return false
	}
	r.labelFrom(first, cmd, false)
	return true
}

// plainCommand remembers the command of the last plain line, which the next one usually repeats.
type plainCommand struct {
	// text is the input from the name up to the key, width bytes long: GET" ".
	text, mask uint64
	width      uint8
	cmd        *command.Command
	op         collector.Op
}

// learn reads the name at a position, and reports whether that command can make a plain line.
func (p *plainCommand) learn(w *window, name uint8) bool {
	end := w.endOfWord(name)
	if end < name || !w.has(end, `" "`) {
		return false
	}
	cmd := command.Lookup(w[name:end])
	op, ok := cmd.KeyOnly()
	if !ok || command.IsOwn(w[name:end]) {
		return false
	}
	// A name too long for one word keeps a text that nothing matches.
	*p = plainCommand{text: 1, width: end - name + uint8(len(`" "`)), cmd: cmd, op: op}
	if p.width <= 8 {
		p.mask = 1<<(8*p.width) - 1
		p.text = binary.LittleEndian.Uint64(w[name:]) & p.mask
	}
	return true
}

func (w *window) has(at uint8, text string) bool { return string(w[at:int(at)+len(text)]) == text }

// endOfWord returns the position of the first space, quote, backslash or control character from
// position at on, or 0 if there is none nearby.
func (w *window) endOfWord(at uint8) uint8 {
	for ; at < 128; at += 8 {
		v := binary.LittleEndian.Uint64(w[at:])
		if found := (v-('"'+1)*lowBits)&^v&highBits | firstZero(v^'\\'*lowBits); found != 0 {
			return at + uint8(bits.TrailingZeros64(found)/8)
		}
	}
	return 0
}
