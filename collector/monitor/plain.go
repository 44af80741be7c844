package monitor

import (
	"encoding/binary"
	"math/bits"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// window is the stretch of input in which a plain line must end. Its size is a byte's range plus
// slack, so the compiler needs no bounds checks for positions that are bytes.
type window [256 + 8]byte

// readPlainLines is a short cut for most of a cache's traffic: lines such as
//
//	1798873362.217205 [0 10.0.0.7:34992] "GET" "product:12345"
//
// with one key, no escapes and no miss before them. It reads each in a single pass, and stops at
// the first line that needs readLine, which would give the same events for these.
func (r *Reader) readPlainLines() {
	in, b := &r.in, r.batch
	if in.partial || !r.monitoring || r.untimed > 0 || !r.labels.settled() {
		return
	}
	for in.end-in.pos > len(window{}) && !b.Full() {
		start := in.pos
		if r.resp && in.data[start] == '+' {
			start++
		}
		w := (*window)(in.data[start:])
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
		nameEnd := w.endOfWord(name)
		key := nameEnd + uint8(len(`" "`))
		if nameEnd < name || !w.has(nameEnd, `" "`) {
			return
		}
		keyEnd := w.endOfWord(key)
		length := int(keyEnd) + len("\"\n")
		if w.has(keyEnd, "\"\r\n") {
			length++
		} else if !w.has(keyEnd, "\"\n") {
			return
		}
		cmd := command.Lookup(w[name:nameEnd])
		op, ok := cmd.KeyOnly()
		if !ok || keyEnd < key || r.opts.IsOwn != nil && r.opts.IsOwn(w[client:clientEnd]) {
			return
		}

		hash, conn := collector.HashKey(db, w[key:keyEnd]), collector.ConnID(w[client:clientEnd])
		e := b.Add(w[key:keyEnd], w[client:clientEnd])
		e.Time, e.Hash, e.Conn, e.DB, e.Op = now, hash, conn, db, op
		r.labels.label(e, cmd)
		b.Commands++
		r.clock.last, in.pos, in.line = now, start+length, in.line+1
	}
}

func (w *window) has(at uint8, text string) bool { return string(w[at:int(at)+len(text)]) == text }

// endOfWord returns the position of the first space, quote, backslash or control character from
// position at on, or 0 if there is none nearby.
func (w *window) endOfWord(at uint8) uint8 {
	for ; at < 232; at += 8 {
		v := binary.LittleEndian.Uint64(w[at:])
		if found := (v-('"'+1)*lowBits)&^v&highBits | firstZero(v^'\\'*lowBits); found != 0 {
			return at + uint8(bits.TrailingZeros64(found)/8)
		}
	}
	return 0
}
