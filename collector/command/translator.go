// Package command turns Redis commands into events. It is the one place that knows which
// arguments are keys, values and TTLs, whatever source the command came from.
package command

import (
	"math"

	"github.com/drover/drover/collector"
)

const (
	// MaxArg is the longest prefix of an argument that is ever looked at. Longer keys are told
	// apart by this prefix and their size.
	MaxArg = 16 << 10

	// Commands whose keys run to the end, such as MGET and MSET, may have any number of them and
	// are translated chunkArgs at a time. Others keep maxArgs arguments and maxText bytes; keys
	// past that are counted as dropped.
	chunkArgs = 256
	maxArgs   = 16 << 10
	maxText   = 1 << 20
)

// Arg is one argument of a command.
type Arg struct {
	// Text is the argument, or a prefix of it.
	Text []byte
	// Size is the length of the whole argument.
	Size int
}

// Whole returns text as a complete argument.
func Whole(text []byte) Arg { return Arg{text, len(text)} }

// Hash identifies the argument as a key of database db.
func (a Arg) Hash(db uint32) uint64 {
	if a.Size > MaxArg {
		return collector.HashKey(db, a.Text[:min(len(a.Text), MaxArg)]) + uint64(a.Size)*0xff51afd7ed558ccd
	}
	return collector.HashKey(db, a.Text)
}

// Origin says when and where a command ran, and for whom.
type Origin struct {
	Time   collector.Time
	Client []byte
	Conn   uint32
	DB     uint32
	Flags  collector.Flags
}

// Add appends to b an event that comes from o.
func (o *Origin) Add(b *collector.Batch, op collector.Op, key Arg) *collector.Event {
	e := b.Add(key.Text, o.Client)
	e.Time, e.Hash, e.Conn, e.DB, e.Op, e.Flags = o.Time, key.Hash(o.DB), o.Conn, o.DB, op, o.Flags
	return e
}

// Translator turns one command at a time into events, in bounded memory. Set its Origin, then
// call Begin, Push for each argument after the name, and End. Reads are left unlabelled.
type Translator struct {
	Origin
	Classifier

	cmd   *Command
	batch *collector.Batch
	args  []Arg
	text  []byte
	// pushed counts all arguments so far, lost those that were not kept, and lostBytes their
	// sizes at even and odd positions.
	pushed, lost int
	lostBytes    [2]int
}

// NewTranslator returns a translator that also takes the given values for null markers.
func NewTranslator(nullMarkers []string) *Translator {
	return &Translator{
		Classifier: NewClassifier(nullMarkers),
		args:       make([]Arg, 0, chunkArgs),
		text:       make([]byte, 0, 2*MaxArg),
	}
}

// Begin starts a command, and forgets one that was not ended.
func (t *Translator) Begin(c *Command) {
	t.cmd, t.args, t.text = c, t.args[:0], t.text[:0]
	t.pushed, t.lost, t.lostBytes = 0, 0, [2]int{}
}

// NextIsValue reports whether the next argument is a cached value, or of no interest. Its first
// HeadLen bytes are then enough, unless NeedsWhole says otherwise.
func (t *Translator) NextIsValue() bool {
	c := t.cmd
	past := t.pushed - c.value
	return c.emit == nil || c.value > 0 && (past == 0 || past > 0 && c.valueStep > 0 && past%c.valueStep == 0)
}

// Wants returns how many of the next argument's bytes matter, for a source that knows its size
// before it has seen any.
func (t *Translator) Wants(size int) int {
	switch {
	case t.cmd.emit == nil:
		return 0
	case t.cmd.script && t.pushed != 1:
		if t.pushed == 0 {
			return 0
		}
		if keys, _ := t.args[1].integer(); int64(t.pushed-2) >= keys {
			return 0
		}
	case t.NextIsValue() && size > t.longest:
		return HeadLen
	}
	return min(size, MaxArg)
}

// Held returns the bytes that t holds on to. Earlier arguments keep the buffers that text has outgrown.
func (t *Translator) Held() int { return 3*cap(t.text) + 32*cap(t.args) }

// Push takes a copy of the next argument. When it reports true, call Spill before the next Push.
func (t *Translator) Push(a Arg) (spill bool) {
	c := t.cmd
	if c.emit == nil {
		return false
	}
	t.pushed++
	if c.step == 0 && (len(t.args) == maxArgs || len(t.text) > maxText) {
		t.lost++
		t.lostBytes[(t.pushed-1)&1] += a.Size
		return false
	}
	t.keep(a)
	return c.step > 0 && (len(t.args) >= chunkArgs || len(t.text) > MaxArg) &&
		len(t.args) > c.trailing && len(t.args)%c.step == 0
}

func (t *Translator) keep(a Arg) {
	start := len(t.text)
	t.text = append(t.text, a.Text[:min(len(a.Text), MaxArg)]...)
	t.args = append(t.args, Arg{t.text[start:], a.Size})
}

// Spill adds to b the events of a long command so far.
func (t *Translator) Spill(b *collector.Batch) {
	t.batch = b
	t.cmd.emit(t)
	last := t.args[len(t.args)-1]
	t.args, t.text = t.args[:0], t.text[:0]
	if t.cmd.trailing > 0 {
		t.keep(last) // only the end will tell whether it is a key
	}
}

// End adds the command's remaining events to b. A command that must have failed gives none.
func (t *Translator) End(b *collector.Batch) {
	if t.cmd.emit == nil || t.pushed < t.cmd.arity || t.cmd.arity != 0 && len(t.args) == 0 {
		return
	}
	t.batch = b
	t.cmd.emit(t)
}

func (t *Translator) add(op collector.Op, key Arg) *collector.Event {
	e := t.Add(t.batch, op, key)
	e.Flags, e.Verb = e.Flags|t.cmd.flags, t.cmd.verb
	return e
}

func (t *Translator) addAll(op collector.Op, keys []Arg) {
	for _, key := range keys {
		t.add(op, key)
	}
}

func clampSize(size int) uint32 { return uint32(min(int64(size), math.MaxUint32)) }
