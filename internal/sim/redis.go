package sim

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// redis is the server: its keys, and a record of all that could be seen of it.
type redis struct {
	keys      map[string]*entry
	resident  []*entry
	used      int
	maxMemory int // zero means no limit
	// expiryLag is the longest that active expiry takes to find a key that nobody reads.
	expiryLag time.Duration
	// busyRate is the commands a second of the other traffic, in the views of a busy server.
	busyRate float64
	wire     []record
}

// entry is a key, whether or not it is there.
type entry struct {
	name     []byte
	hash     uint64
	present  bool
	slot     int // in resident
	size     int
	class    collector.Class
	deadline collector.Time
	lastUsed collector.Time
	swept    bool // active expiry will look at it

	// alwaysHot is true if its heat is standing, or its script has made the episode.
	alwaysHot bool

	written bool         // a write was seen on the wire
	cause   report.Cause // why it is missing
	lapsed  bool         // its time was up by then, whatever removed it
	gap     *gap         // the loads since it went missing
	reads   []collector.Time
	writes  []collector.Time
}

// record is one event on the wire.
type record struct {
	time    collector.Time
	key     *entry
	conn    *conn
	outcome collector.Outcome
	// refused is true for a write that changed nothing.
	refused bool
	// present and deadline are the key's afterwards.
	present  bool
	deadline collector.Time
	command
}

func (r record) notified() bool { return r.flags&collector.Notified != 0 }

// notification returns what a subscriber hears of the record.
func (r record) notification(op collector.Op) record {
	return record{time: r.time, key: r.key, outcome: r.outcome, command: command{op: op, flags: collector.Notified}}
}

// command is what a client asks of a key.
type command struct {
	op    collector.Op
	flags collector.Flags
	class collector.Class
	part  uint16
	size  int
	ttl   time.Duration
}

func (w *world) key(name string) *entry {
	e := w.keys[name]
	if e == nil {
		e = &entry{name: []byte(name), cause: report.CauseColdStart}
		e.hash = collector.HashKey(0, e.name)
		w.keys[name] = e
	}
	return e
}

// do runs a command, and reports whether its key was there beforehand.
func (w *world) do(c *conn, e *entry, cmd command) bool {
	w.expireIfDue(e)
	found := e.present
	seen := record{time: w.now, key: e, conn: c, command: cmd}
	e.lastUsed = w.now
	if cmd.op.IsRead() {
		seen.outcome = collector.Miss
		if found {
			seen.outcome = collector.Hit
		}
		e.reads = append(e.reads, w.now)
	} else {
		e.writes, e.written = append(e.writes, w.now), true
		seen.refused = cmd.op == collector.OpSet && found && cmd.flags&collector.IfAbsent != 0 ||
			(cmd.op == collector.OpExpire || cmd.op == collector.OpDelete) && !found
	}

	switch {
	case cmd.op == collector.OpSet && (!found || cmd.flags&collector.IfAbsent == 0):
		w.store(e, cmd.class, cmd.size)
		w.setTTL(e, cmd.ttl)
	case (cmd.op == collector.OpAdd || cmd.op == collector.OpUpdate) && !found:
		w.store(e, cmd.class, cmd.size)
	case cmd.op == collector.OpExpire && found:
		w.setTTL(e, cmd.ttl)
	case cmd.op == collector.OpDelete && found:
		w.remove(e, report.CauseInvalidation)
	}
	seen.present, seen.deadline = e.present, e.deadline
	w.wire = append(w.wire, seen)
	for w.maxMemory > 0 && w.used > w.maxMemory {
		w.evict(w.leastUsed())
	}
	return found
}

func (w *world) get(c *conn, e *entry) bool { return w.do(c, e, command{op: collector.OpRead}) }

func (w *world) del(c *conn, e *entry) { w.do(c, e, command{op: collector.OpDelete}) }

func (w *world) expire(c *conn, e *entry, ttl time.Duration) {
	w.do(c, e, command{op: collector.OpExpire, ttl: ttl})
}

// claim is SET NX with a token, and reports whether it won.
func (w *world) claim(c *conn, e *entry, ttl time.Duration) bool {
	return !w.do(c, e, command{op: collector.OpSet, flags: collector.IfAbsent, ttl: ttl, size: 32})
}

// preload stores a key as if before the watch began.
func (w *world) preload(e *entry, class collector.Class, size int, left time.Duration) {
	w.store(e, class, size)
	w.setTTL(e, left)
}

func (w *world) store(e *entry, class collector.Class, size int) {
	if !e.present {
		e.present, e.slot, e.size = true, len(w.resident), 0
		w.resident = append(w.resident, e)
	}
	w.used += size - e.size
	e.class, e.size, e.gap = class, size, nil
}

func (w *world) remove(e *entry, cause report.Cause) {
	last := w.resident[len(w.resident)-1]
	w.resident[e.slot], last.slot = last, e.slot
	w.resident = w.resident[:len(w.resident)-1]
	w.used -= e.size
	e.lapsed = e.deadline != 0 && e.deadline <= w.now
	e.present, e.deadline, e.cause = false, 0, cause
}

func (w *world) setTTL(e *entry, ttl time.Duration) {
	if e.deadline = 0; ttl > 0 {
		e.deadline = w.now.Add(ttl)
		w.sweep(e)
	}
}

// sweep is active expiry, which finds a key some time after its deadline.
func (w *world) sweep(e *entry) {
	if e.swept || e.deadline == 0 {
		return
	}
	e.swept = true
	w.at(e.deadline.Add(w.between(0, w.expiryLag)), func() {
		e.swept = false
		w.expireIfDue(e)
		w.sweep(e)
	})
}

func (w *world) expireIfDue(e *entry) {
	if e.deadline != 0 && e.deadline <= w.now {
		w.remove(e, report.CauseExpiry)
		w.announce(e, collector.OpExpired)
	}
}

// leastUsed approximates LRU as Redis does, from a sample of five.
func (w *world) leastUsed() *entry {
	oldest := pick(w, w.resident...)
	for range 4 {
		if e := pick(w, w.resident...); e.lastUsed < oldest.lastUsed {
			oldest = e
		}
	}
	return oldest
}

func (w *world) evict(e *entry) {
	w.remove(e, report.CauseEviction)
	w.announce(e, collector.OpEvicted)
}

func (w *world) announce(e *entry, op collector.Op) {
	w.wire = append(w.wire, record{time: w.now, key: e, command: command{op: op, flags: collector.Notified}})
}

// wipe loses every key, by a flush or a restart.
func (w *world) wipe(c *conn, cmd command, cause report.Cause) {
	for _, e := range slices.Clone(w.resident) {
		w.remove(e, cause)
	}
	w.wire = append(w.wire, record{time: w.now, conn: c, command: cmd})
}
