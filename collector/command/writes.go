package command

import (
	"time"

	"github.com/drover/drover/collector"
)

// This file holds the commands that carry values or TTLs.

// write adds the event for a whole value.
func (t *Translator) write(key, value Arg, o options) {
	if o.lapsed() {
		if (o.flags|t.cmd.flags)&collector.ReturnsOld != 0 {
			t.add(collector.OpRead, key)
		}
		if o.flags&collector.IfAbsent == 0 {
			t.add(collector.OpDelete, key)
		}
		return
	}
	e := t.add(collector.OpSet, key)
	e.TTL, e.Size, e.Class = o.ttl, clampSize(value.Size), t.Classify(value)
	if e.Flags |= o.flags; e.Class == collector.ClassData {
		t.markCommon(e, key, value)
	}
}

func (t *Translator) markCommon(e *collector.Event, key, value Arg) {
	if t.shapes.isCommon(e, key.Text, value) {
		e.Class = collector.ClassCommon
	}
}

func (t *Translator) set() {
	if o, ok := parseOptions(t.args[2:], t.Time); ok {
		t.write(t.args[0], t.args[1], o)
	}
}

func (t *Translator) setWithTTL() {
	if ttl, ok := t.cmd.ttl.positive(t.args[1], t.Time); ok {
		t.write(t.args[0], t.args[2], options{ttl: ttl, hasTTL: true})
	}
}

func (t *Translator) writePairs(args []Arg, o options) {
	for ; len(args) >= 2; args = args[2:] {
		t.write(args[0], args[1], o)
	}
}

func (t *Translator) pairs() {
	if len(t.args)%2 == 0 {
		t.writePairs(t.args, options{})
	}
}

func (t *Translator) countedPairs() {
	pairs := t.counted(2)
	if t.lost > 0 { // the options were not kept, so claim nothing about the TTL
		t.writePairs(pairs, options{flags: collector.KeepTTL})
	} else if o, ok := parseOptions(t.args[1+len(pairs):], t.Time); ok {
		t.writePairs(pairs, o)
	}
}

func (t *Translator) restore() {
	n, ok := t.args[1].integer()
	if !ok || n < 0 {
		return
	}
	o := options{hasTTL: n > 0}
	o.ttl, _ = ttlForm{time.Millisecond, find(t.args[3:], "absttl") >= 0}.remaining(n, t.Time)
	if find(t.args[3:], "replace") < 0 {
		o.flags = collector.IfAbsent
	}
	t.write(t.args[0], Arg{Size: t.args[2].Size}, o)
}

func isJSONRoot(path Arg) bool { return string(path.Text) == "$" || string(path.Text) == "." }

// writeJSON stores a document or a part of one. Neither changes the key's TTL.
func (t *Translator) writeJSON(key, path, value Arg, flags collector.Flags) {
	if isJSONRoot(path) {
		t.write(key, value, options{flags: flags | collector.KeepTTL})
	} else {
		t.add(collector.OpUpdate, key).Size = clampSize(value.Size)
	}
}

func (t *Translator) jsonSet() {
	o, _ := parseOptions(t.args[3:min(4, len(t.args))], t.Time)
	t.writeJSON(t.args[0], t.args[1], t.args[2], o.flags)
}

func (t *Translator) jsonTriples() {
	for args := t.args; len(args) >= 3; args = args[3:] {
		t.writeJSON(args[0], args[1], args[2], 0)
	}
}

func (t *Translator) jsonDelete() {
	if len(t.args) == 1 || isJSONRoot(t.args[1]) {
		t.add(collector.OpDelete, t.args[0])
	} else {
		t.add(collector.OpUpdate, t.args[0])
	}
}

// addParts adds the event for a part of a value. The first field or member is at position part,
// and the values are at every step from position value.
func (t *Translator) addParts(part, value, step int) {
	if value >= len(t.args) || (t.pushed-1-value)%step != 0 {
		return
	}
	size := t.lostBytes[value&1]
	if step == 1 {
		size = t.lostBytes[0] + t.lostBytes[1]
	}
	var parts uint64 // a sum, as some languages list a map's fields in a new order each time
	for i := value; i < len(t.args); i += step {
		size += t.args[i].Size
		parts += t.args[i-value+part].Hash(0)
	}
	e := t.add(collector.OpAdd, t.args[0])
	if e.Part, e.Size = uint16(parts), clampSize(size); value == len(t.args)-1 {
		t.markCommon(e, t.args[0], t.args[value])
	}
}

func (t *Translator) fields() { t.addParts(1, 2, 2) }

func (t *Translator) members() { t.addParts(1, 1, 1) }

// fieldsWithTTL handles HSETEX. Its TTL belongs to the fields, not to the key.
func (t *Translator) fieldsWithTTL() {
	if at := 1 + find(t.args[1:], "fields"); at > 0 {
		t.addParts(at+2, at+3, 2)
	}
}

func (t *Translator) scoredMembers() {
	for i := 1; i < len(t.args); i++ {
		switch a := t.args[i]; {
		case a.is("incr"):
			t.add(collector.OpUpdate, t.args[0])
			return
		case a.is("nx"), a.is("xx"), a.is("gt"), a.is("lt"), a.is("ch"):
		default:
			t.addParts(i+1, i+1, 2)
			return
		}
	}
}

// retime adds the event for a new TTL.
func (t *Translator) retime(o options) {
	switch {
	case !o.lapsed():
		e := t.add(collector.OpExpire, t.args[0])
		e.TTL = o.ttl
		e.Flags |= o.flags
	case o.flags&collector.IfLonger == 0: // GT never accepts a time in the past
		t.add(collector.OpDelete, t.args[0])
	}
}

func (t *Translator) expire() {
	n, isNumber := t.args[1].integer()
	ttl, inRange := t.cmd.ttl.remaining(n, t.Time)
	if o, ok := parseOptions(t.args[2:], t.Time); ok && isNumber && inRange {
		t.retime(options{flags: o.flags, ttl: ttl, hasTTL: true})
	}
}

func (t *Translator) getAndExpire() {
	if o, ok := parseOptions(t.args[1:], t.Time); ok {
		t.add(collector.OpRead, t.args[0])
		if o.hasTTL || o.persist {
			t.retime(o)
		}
	}
}
