package querylog

import (
	"bytes"
	"cmp"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/unwrap"
)

const (
	// A record waits for its DETAIL, or its next piece from syslog, until maxOpen others or
	// maxOpenBytes have come, and for at most openTime.
	maxOpen      = 128
	maxOpenBytes = 4 * MaxRecord
	openTime     = time.Second

	keptBuffer = 16 << 10
	// shortPiece is well below the 900 bytes at which the server splits a line for syslog.
	shortPiece = 450
	// A header's pid that changes more than fewRestarts times is that of each backend.
	fewRestarts = 4
)

type openRecord struct {
	pgRecord
	// field is where its next line goes, or nil.
	field *[]byte
	// waiting is true while lines of other processes may come before its own next one.
	waiting, wantsParams bool
	// The number and the length of its last piece from syslog.
	piece, pieceLen int
	// writer is the pid in its header from syslog.
	writer uint32
}

// pgText puts records together from the lines of stderr or syslog.
type pgText struct {
	pg *postgres
	// open is a ring of count records from first.
	open         [maxOpen]openRecord
	pids         [maxOpen]uint32
	first, count int
	bytes        int
	// current is the record of the last line that had a prefix, or nil.
	current *openRecord
	// settled is true if current was taken as whole, and no line has come since.
	settled bool
	// prefixed is true once a line seemed to go on with a statement, behind an unknown prefix.
	prefixed bool
	stamps   stampReader
	// writer is the pid in the last header from syslog, and writerTurns counts its changes.
	writer      uint32
	writerTurns uint64
	// number is what looked most like a pid in the last prefix, and counted is true if that is %l.
	number  uint32
	counted bool
}

func (t *pgText) take(l *unwrap.Line) {
	line, settled := l.Text, t.settled
	if t.settled = false; l.Syslog {
		t.takeSyslog(l)
		return
	}
	if len(line) == 0 {
		return
	}
	if line[0] == '\t' {
		if t.extend(t.current, "\n", line[1:], l.Cut); settled {
			t.pg.out.unparsed(l.Number)
		}
		return
	}
	prefix, level, message := splitLine(line)
	switch {
	case level != noLevel && (!hasPrefix(line, journalTab) || t.current == nil):
		t.takeMessage(prefix, level, message, l)
	case line[0] == ' ' || l.Follows: // an editor, a terminal or a log service has replaced the tab
		t.extend(t.current, "\n", bytes.TrimPrefix(line, []byte(journalTab)), l.Cut)
	default:
		t.prefixed = t.prefixed || t.current != nil && bytes.IndexByte(line[:min(len(line), maxPrefix)], '\t') > 0
		t.current = nil
		t.pg.out.unparsed(l.Number)
	}
}

func (t *pgText) takeSyslog(l *unwrap.Line) {
	body, indented := cutPrefix(l.Text, "\t")
	if !indented {
		body, indented = cutPrefix(l.Text, journalTab)
	}
	indented = indented || len(body) == 0
	r := t.current
	if r == nil || r.writer != l.PID {
		r = t.waitingOf(l.PID)
	}
	if prefix, level, message := splitLine(body); !indented && level != noLevel && (level != levelLog || l.Piece <= 1) {
		t.takeMessage(prefix, level, message, l)
	} else if r != nil && (indented || l.Piece != 0 || body[0] == ' ') {
		if l.Piece > 1 && l.Piece != r.piece+1 { // syslog has lost a piece
			r.cut, r.field = r.cut || r.field == &r.message, nil
			t.pg.out.unparsed(l.Number)
		}
		separator := ""
		if indented || l.Piece == 0 || r.pieceLen < shortPiece && body[0] != ' ' {
			separator = "\n"
		}
		t.extend(r, separator, body, l.Cut)
		t.current = r
	} else {
		t.current = nil
		if l.Piece == 1 || l.Piece == 0 && !indented && body[0] != ' ' { // the rest is from records of no interest
			t.pg.out.unparsed(l.Number)
		}
	}
	if r := t.current; r != nil {
		r.piece, r.pieceLen, r.writer = l.Piece, len(body), l.PID
	}
}

func (t *pgText) takeMessage(prefix []byte, level level, message []byte, l *unwrap.Line) {
	pid, cut := l.PID, l.Cut
	if pid == 0 || l.Piece == 0 { // only the server itself numbers its messages to syslog
		pid = cmp.Or(t.process(prefix, level), t.backend(pid))
	}
	t.current = nil
	earlier := t.waitingOf(pid)
	if level == levelDetail && earlier != nil && earlier.wantsParams {
		earlier.field, earlier.wantsParams, earlier.waiting, t.current = &earlier.detail, false, l.Syslog, earlier
		t.extend(earlier, "", message, cut)
		return
	}
	if earlier != nil {
		earlier.waiting = false
	}
	if level != levelLog && level != levelError {
		return
	}
	event, _, sql := readMessage(message)
	if level == levelLog && event == pgNothing {
		t.release(0, false)
		return
	}
	if next := t.gluedLine(sql); next != nil && !l.Syslog {
		t.pg.out.unparsed(t.pg.out.line)
		if prefix, level, message = splitLine(next); level != noLevel && t.gluedLine(message) == nil {
			t.takeMessage(prefix, level, message, l)
		}
		return
	}
	out := t.pg.out
	at, wholeSeconds := findTime(out.clock, prefix)
	if l.Stamp != nil && (at == 0 || wholeSeconds) {
		at, wholeSeconds = t.stamps.refine(out.clock, l.Stamp, at)
	}
	t.release(at, false)
	slot := (t.first + t.count) % maxOpen
	r := &t.open[slot]
	t.count, t.pids[slot], t.current = t.count+1, pid, r
	r.pgRecord = pgRecord{
		time: at, wholeSeconds: wholeSeconds, pid: pid, line: out.line, failure: level == levelError,
		message: r.message[:0], detail: r.detail[:0],
	}
	r.field, r.wantsParams = &r.message, event == pgExecute
	r.waiting = r.wantsParams || l.Syslog
	if r.failure {
		r.field = nil
	}
	t.extend(r, "", message, cut)
}

// process returns the pid in a prefix. %l may look like one, but rises from a statement to its DETAIL.
func (t *pgText) process(prefix []byte, level level) uint32 {
	pid, last, counted := findPID(prefix, 0), t.number, t.counted
	if t.number = pid; !counted && (level != levelDetail || pid != last+1) {
		return pid
	}
	newest := uint(t.first+t.count-1) % maxOpen
	if level == levelDetail && t.current == &t.open[newest] && t.current.wantsParams {
		t.counted = last != 0 && pid == last+1 && (counted || t.waitingOf(pid) == nil)
	}
	if t.counted {
		pid = findPID(prefix, pid)
	}
	if t.counted != counted && (t.counted || pid == last) {
		t.current.pid, t.pids[newest] = pid, pid
	}
	return pid
}

// backend returns the pid in a header, unless that may be of whatever passes the server's stderr on.
func (t *pgText) backend(writer uint32) uint32 {
	if writer != t.writer {
		t.writer, t.writerTurns = writer, t.writerTurns+1
	}
	if t.writerTurns <= fewRestarts {
		return 0
	}
	return writer
}

// gluedLine returns the line that was written onto the end of a torn statement, if there is one.
func (t *pgText) gluedLine(sql []byte) []byte {
	marker := bytes.Index(sql, []byte("LOG:  "))
	if marker < 0 {
		return nil
	}
	from := max(marker-maxPrefix, 0)
	start := indexStamp(sql[from:marker])
	if start < 0 {
		return nil
	}
	// Within quotes, or after a comment began, it is only text.
	start += from
	if t.pg.sql.Fingerprint(sql[:start], nil).Torn || bytes.Contains(sql[:start], []byte("--")) || bytes.Contains(sql[:start], []byte(`\'`)) {
		return nil
	}
	return sql[start:]
}

// waitingOf returns the last record of a process, if it is open to more lines.
func (t *pgText) waitingOf(pid uint32) *openRecord {
	for i := t.first + t.count - 1; i >= t.first; i-- {
		if slot := uint(i) % maxOpen; t.pids[slot] == pid {
			if r := &t.open[slot]; r.waiting {
				return r
			}
			break
		}
	}
	return nil
}

func (t *pgText) extend(r *openRecord, separator string, text []byte, cut bool) {
	if r == nil || r.field == nil {
		return
	}
	if room := max(min(MaxRecord-len(*r.field), maxOpenBytes+2*MaxRecord-t.bytes), 0); len(text) >= room {
		text, cut = text[:room], true
	}
	*r.field = append(append(*r.field, separator...), text...)
	t.bytes += len(separator) + len(text)
	r.unended = t.pg.out.unended && r.field == &r.message
	if cut {
		r.cut, r.field = r.cut || r.field == &r.message, nil
	}
}

// release passes on the oldest records, as far as they are whole or have waited enough at now,
// which is zero if unknown. It leaves room for one more.
func (t *pgText) release(now collector.Time, all bool) {
	for ; t.count > 0; t.first, t.count = (t.first+1)%maxOpen, t.count-1 {
		r := &t.open[t.first]
		late := now != 0 && now.Sub(r.time) > openTime
		if r.waiting && !all && !late && t.count < maxOpen && t.bytes < maxOpenBytes {
			return
		}
		t.bytes -= len(r.message) + len(r.detail)
		t.pg.record(&r.pgRecord)
		if cap(r.message)+cap(r.detail) > keptBuffer {
			r.message, r.detail = nil, nil
		}
	}
}

// flush gives a record more time if it plainly lacks its parameters or its end.
func (t *pgText) flush(quiet time.Duration) {
	if r := t.current; r != nil && quiet < openTime {
		_, _, sql := readMessage(r.message)
		if fp := t.pg.sql.Fingerprint(sql, nil); fp.Torn || r.wantsParams && fp.Args == 0 || bytes.Count(r.detail, []byte("'"))%2 == 1 {
			return
		}
	}
	t.current, t.settled = nil, t.settled || t.current != nil
	t.release(0, true)
}
