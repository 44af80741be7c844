package querylog

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog/fingerprint"
)

const (
	// A statement waits for its duration until maxHeld others have come, and for at most fileHold
	// or liveHold. After that it counts without one.
	maxHeld  = 4096
	fileHold = time.Minute
	liveHold = 2 * time.Second

	// processSlots is the size of a table by pid. Two that share a slot may lose a duration.
	processSlots = 4096
)

type heldStatement struct {
	fp            fingerprint.Result
	logged, start collector.Time
	duration      time.Duration
	pid           uint32
	rows          int32
	wholeSeconds  bool
	timed         bool
	// extended is true in the extended protocol, where the plan follows the duration.
	extended bool
	// superseded is true once its process has gone on to another statement.
	superseded bool
}

type process struct {
	// last is the number of its last statement, from 1.
	last uint64
	// A plan that came before the line of its statement.
	planQuery uint64
	planPID   uint32
	planRows  int32
}

// pgQueue holds statements back, in order, while a later line may add a duration or a row count.
type pgQueue struct {
	out *output
	// held is a ring of the statements numbered from released+1 to pushed.
	held             [maxHeld]heldStatement
	released, pushed uint64
	processes        [processSlots]process
	// Whether the log has had a duration on a line of its own, and a plan.
	durations, plans bool
}

func (q *pgQueue) empty() bool { return q.released == q.pushed }

// lastOf returns the last statement of a process, if it is still held.
func (q *pgQueue) lastOf(pid uint32) *heldStatement {
	number := q.processes[pid%processSlots].last
	if h := &q.held[number%maxHeld]; number > q.released && h.pid == pid {
		return h
	}
	return nil
}

// push takes a statement that was logged at its start or, if duration is not negative, at its end.
func (q *pgQueue) push(r *pgRecord, fp fingerprint.Result, duration time.Duration, extended bool) {
	if last := q.lastOf(r.pid); last != nil {
		last.superseded = true
	}
	if q.pushed-q.released == maxHeld {
		q.release()
	}
	q.pushed++
	h := &q.held[q.pushed%maxHeld]
	fp.Literals = append(h.fp.Literals[:0], fp.Literals...)
	*h = heldStatement{
		fp: fp, logged: r.time, start: r.time, duration: max(duration, 0), timed: duration >= 0,
		pid: r.pid, rows: collector.UnknownRows, wholeSeconds: r.wholeSeconds, extended: extended,
	}
	if r.time != 0 {
		h.start = r.time.Add(-h.duration)
	}
	p := &q.processes[r.pid%processSlots]
	if h.timed && p.planPID == r.pid && p.planQuery == fp.Query.Hash {
		h.rows = p.planRows
	}
	*p = process{last: q.pushed}
}

// finish gives its duration to the last statement of a process, or zero if it failed.
func (q *pgQueue) finish(pid uint32, duration time.Duration) {
	q.durations = q.durations || duration > 0
	if h := q.lastOf(pid); h != nil && !h.timed {
		h.duration, h.timed = duration, true
	}
}

// explain takes the rows of a plan, which comes just before or just after its statement.
func (q *pgQueue) explain(pid uint32, query uint64, rows int32) {
	q.plans = true
	if h := q.lastOf(pid); h != nil && h.rows == collector.UnknownRows && h.fp.Query.Hash == query && (!h.timed || h.extended) {
		h.rows = rows
		return
	}
	p := &q.processes[pid%processSlots]
	p.planPID, p.planQuery, p.planRows = pid, query, rows
}

func (q *pgQueue) hold() time.Duration {
	switch {
	case !q.out.opts.Live:
		return fileHold
	case q.durations || q.plans:
		return liveHold
	}
	return settleTime
}

// advance releases the statements that have nothing more to wait for when the log reaches now.
func (q *pgQueue) advance(now collector.Time) {
	for !q.empty() {
		h := &q.held[(q.released+1)%maxHeld]
		// The first plan may be yet to come.
		awaitsPlan := (q.plans || q.pushed == 1) && h.rows == collector.UnknownRows
		if !h.superseded && (!h.timed || awaitsPlan) && now.Sub(h.logged).Abs() <= q.hold() {
			return
		}
		q.release()
	}
}

func (q *pgQueue) flush(quiet time.Duration) {
	for quiet >= q.hold() && !q.empty() {
		q.release()
	}
}

func (q *pgQueue) release() {
	h := &q.held[(q.released+1)%maxHeld]
	s := q.out.add(h.fp)
	s.Time, s.Duration, s.Conn, s.Rows, s.WholeSeconds = h.start, h.duration, h.pid, h.rows, h.wholeSeconds
	h.fp.Query = nil
	q.released++
}
