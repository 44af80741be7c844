package command

import (
	"math"

	"github.com/drover/drover/collector"
)

// This file holds the commands that carry no value and no TTL.

func (t *Translator) oneKey() { t.add(t.cmd.op, t.args[0]) }

// readRange handles the commands that fetch the whole value only if they are given no path, the root, or the range from 0 to -1.
func (t *Translator) readRange() {
	e, rest := t.add(collector.OpRead, t.args[0]), t.args[1:]
	is := func(i int, text string) bool { return i < len(rest) && string(rest[i].Text) == text }
	if whole := len(rest) == 0 || is(0, "$") || is(0, ".") || is(0, "0") && is(1, "-1"); !whole {
		e.Verb = collector.ReadsPart
	}
}

func (t *Translator) twoKeys() { t.addAll(t.cmd.op, t.args[:2]) }

func (t *Translator) keysToEnd() { t.addAll(t.cmd.op, t.args[:len(t.args)-t.cmd.trailing]) }

func (t *Translator) readThen() {
	t.add(collector.OpRead, t.args[0])
	t.add(t.cmd.op, t.args[0])
}

// compareAndDelete handles DELEX, which looks its key up only if it has a condition.
func (t *Translator) compareAndDelete() {
	if len(t.args) > 1 {
		t.add(collector.OpInspect, t.args[0])
	}
	t.add(collector.OpDelete, t.args[0])
}

func (t *Translator) flush() { t.add(collector.OpFlush, Arg{}) }

// subcommand handles commands such as OBJECT ENCODING key. Their subcommands that take no key
// take no other argument either.
func (t *Translator) subcommand() { t.add(t.cmd.op, t.args[1]) }

// span returns n arguments from position first, less those that were too many to keep.
func (t *Translator) span(first, n, step int) []Arg {
	kept := t.args[min(first, len(t.args)):min(first+n, len(t.args))]
	t.batch.Dropped += uint64(n/step - len(kept)/step)
	return kept
}

// counted returns the groups of step arguments that follow a count, or nothing if it is wrong.
func (t *Translator) counted(step int) []Arg {
	first := t.cmd.first + 1
	n, ok := t.args[first-1].integer()
	if !ok || n <= 0 || n > int64((t.pushed-first)/step) {
		return nil
	}
	return t.span(first, int(n)*step, step)
}

func (t *Translator) countedKeys() { t.addAll(t.cmd.op, t.counted(1)) }

// streams handles XREAD and XREADGROUP, which end in their keys and as many ids.
func (t *Translator) streams() {
	at := find(t.args[t.cmd.first:], "streams")
	first := t.cmd.first + at + 1
	if rest := t.pushed - first; at >= 0 && rest%2 == 0 {
		t.addAll(t.cmd.op, t.span(first, rest/2, 1))
	}
}

func (t *Translator) store() {
	first := t.cmd.first + 1
	t.addAll(collector.OpRead, t.span(first, t.pushed-first, 1))
	t.add(t.cmd.op, t.args[first-1])
}

func (t *Translator) storeCounted() {
	if sources := t.counted(1); sources != nil {
		t.addAll(collector.OpRead, sources)
		t.add(collector.OpSet, t.args[0])
	}
}

func (t *Translator) storeOne() {
	t.add(collector.OpRead, t.args[1])
	t.add(collector.OpSet, t.args[0])
}

// storeOption handles SORT and GEORADIUS, which name a destination only after STORE.
func (t *Translator) storeOption() {
	t.add(collector.OpRead, t.args[0])
	for i := t.cmd.first; i+1 < len(t.args); i++ {
		switch a := t.args[i]; {
		case a.is("by"), a.is("get"):
			i++
		case a.is("store"), a.is("storedist"):
			i++
			t.add(collector.OpSet, t.args[i])
		}
	}
}

func (t *Translator) rename() {
	if t.args[0].Hash(0) != t.args[1].Hash(0) {
		t.Add(t.batch, collector.OpDelete, t.args[0])
		t.add(collector.OpSet, t.args[1]).Flags |= collector.KeepTTL
	}
}

func (t *Translator) copyKey() {
	to, ok := t.Origin, true
	if at := 2 + find(t.args[2:], "db"); at >= 2 && at+1 < len(t.args) {
		to.DB, ok = database(t.args[at+1])
	}
	if !ok {
		return
	}
	to.Flags |= collector.KeepTTL
	if find(t.args[2:], "replace") < 0 {
		to.Flags |= collector.IfAbsent
	}
	t.add(collector.OpRead, t.args[0])
	to.Add(t.batch, collector.OpSet, t.args[1])
}

func (t *Translator) move() {
	if db, ok := database(t.args[1]); ok && db != t.DB {
		to := t.Origin
		to.DB = db
		t.add(collector.OpDelete, t.args[0])
		to.Add(t.batch, collector.OpSet, t.args[0]).Flags |= collector.KeepTTL | collector.IfAbsent
	}
}

func database(a Arg) (db uint32, ok bool) {
	n, ok := a.integer()
	return uint32(n), ok && n >= 0 && n <= math.MaxUint32
}

func (t *Translator) migrate() {
	op, keys := collector.OpDelete, t.args[2:3]
	for i := 5; i < len(t.args); i++ {
		switch a := t.args[i]; {
		case a.is("copy"):
			op = collector.OpInspect
		case a.is("auth"):
			i++
		case a.is("auth2"):
			i += 2
		case a.is("keys"):
			keys, i = t.span(i+1, t.pushed-i-1, 1), len(t.args)
		}
	}
	t.addAll(op, keys)
}
