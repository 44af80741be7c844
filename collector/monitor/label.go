package monitor

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	// One command's misses wait for its line within these bounds. Past them they go unlabelled.
	maxPending     = 128 << 10
	maxPendingText = 4 << 20
	// lookAhead is how many stray misses a read looks past to find its own.
	lookAhead = 8

	// A line that leaves misses unclaimed adds strayDoubt, and one that claims them all takes 1
	// away. From brokenDoubt on the order is not trusted, until it has held for a while.
	strayDoubt  = 8
	brokenDoubt = 3 * strayDoubt
	maxDoubt    = 8 * strayDoubt
	doubtLasts  = 10 * time.Second
)

// labeller matches keymiss notifications with the command that follows them. That order is how
// servers behave, not something they promise, so it also watches whether the order holds.
type labeller struct {
	// on is true when the server reports misses.
	on bool
	// unsure is true when the next command's misses may have been handed over without it.
	unsure bool

	pending []miss
	text    []byte
	next    int // the misses before this one are claimed or passed over

	lastHits  [2]uint64
	doubt     int
	lastStray collector.Time
}

type miss struct {
	hash       uint64
	start, end uint32 // the key, in labeller.text
	db         uint32
	claimed    bool
}

// settled reports whether no miss is waiting and the order is beyond doubt.
func (l *labeller) settled() bool { return len(l.pending) == 0 && l.doubt == 0 && !l.unsure }

func (l *labeller) full() bool { return len(l.pending) == maxPending || len(l.text) > maxPendingText }

func (l *labeller) hold(db uint32, key command.Arg) {
	start := len(l.text)
	l.text = append(l.text, key.Text[:min(len(key.Text), collector.MaxKeyLen)]...)
	l.pending = append(l.pending, miss{hash: key.Hash(db), start: uint32(start), end: uint32(len(l.text)), db: db})
}

// label sets the outcome of an event of cmd, if it looked its key up.
func (l *labeller) label(e *collector.Event, cmd *command.Command) {
	if l.on || len(l.pending) > 0 {
		l.match(e, cmd)
	}
}

func (l *labeller) match(e *collector.Event, cmd *command.Command) {
	switch {
	case !e.Op.IsRead() && e.Flags&collector.ReturnsOld == 0:
	case l.claim(e.Hash):
		e.Outcome = collector.Miss
	case l.on && !l.unsure && l.doubt < brokenDoubt && cmd.Misses() != command.MissesSilent:
		e.Outcome, l.lastHits = collector.Hit, [2]uint64{l.lastHits[1], e.Hash}
	}
}

// claim takes the miss of a key. Misses come in the order of their command's keys.
func (l *labeller) claim(hash uint64) bool {
	for i := l.next; i < min(len(l.pending), l.next+lookAhead); i++ {
		if l.pending[i].hash == hash {
			l.pending[i].claimed, l.next = true, i+1
			return true
		}
	}
	if last := len(l.pending) - 1; last >= l.next && l.pending[last].hash == hash && !l.pending[last].claimed {
		l.pending[last].claimed = true
		return true
	}
	return false
}

// settleMisses ends a command. The misses it has not claimed are passed on by themselves.
func (r *Reader) settleMisses(cmd *command.Command) {
	l, now := &r.labels, r.clock.last
	doubt := -min(len(l.pending), 1)
	for i := range l.pending {
		switch m := &l.pending[i]; {
		case m.claimed:
		case cmd.Searches(): // with TYPE, Redis 7.0 reports each expired key that it passes
			m.claimed = true
		case cmd.Misses() == command.MissesExtra:
			m.claimed = l.repeats(i)
		case m.hash == l.lastHits[0], m.hash == l.lastHits[1]: // it came after its command
			doubt = brokenDoubt
		default:
			doubt = max(doubt, strayDoubt)
		}
	}
	if now.Sub(l.lastStray).Abs() > doubtLasts {
		l.doubt = 0
	}
	if doubt > 0 {
		l.lastStray = now
	}
	l.doubt = min(max(l.doubt+doubt, 0), maxDoubt)

	r.releaseMisses()
	r.catchUp(now)
	l.unsure = false
}

// repeats reports whether a miss shortly before the i-th names the same key.
func (l *labeller) repeats(i int) bool {
	const reach = 256
	for _, earlier := range l.pending[max(0, i-reach):i] {
		if earlier.hash == l.pending[i].hash {
			return true
		}
	}
	return false
}

// releaseMisses stops waiting for a command, and adds the unclaimed misses as reads of their own.
func (r *Reader) releaseMisses() {
	l := &r.labels
	pending := l.pending
	l.pending, l.next = l.pending[:0], 0
	for _, m := range pending {
		if !m.claimed {
			e := r.addNotified(collector.OpRead, m.db, command.Whole(l.text[m.start:m.end]))
			e.Hash, e.Outcome, l.unsure = m.hash, collector.Miss, true
		}
	}
	l.text = l.text[:0]
}
