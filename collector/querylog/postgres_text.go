package querylog

import (
	"bytes"
	"time"

	"github.com/drover/drover/collector"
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
)

type openRecord struct {
	pgRecord
	// field is where its next line goes, or nil.
	field *[]byte
	// waiting is true while lines of other processes may come before its own next one.
	waiting, wantsParams bool
	// The number and the length of its last piece from syslog.
	piece, pieceLen int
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
	syslog  syslogReader
}

func (t *pgText) take(line []byte, cut bool) {
	if len(line) == 0 {
		return
	}
	if line[0] == '\t' {
		t.extend(t.current, "\n", line[1:], cut)
		return
	}
	if header, ok := readSyslogHeader(line); ok {
		t.takeSyslog(&header, cut)
		return
	}
	prefix, level, message := splitLine(line)
	switch {
	case level != noLevel:
		t.takeMessage(prefix, level, message, nil, cut)
	case line[0] == ' ': // an editor or a terminal has replaced the tab
		t.extend(t.current, "\n", line, cut)
	default:
		t.current = nil
		t.pg.out.unparsed(t.pg.out.line)
	}
}

func (t *pgText) takeSyslog(h *syslogHeader, cut bool) {
	body := t.syslog.unescape(h.body)
	indented := len(body) == 0 || body[0] == '\t'
	prefix, level, message := splitLine(body)
	if !indented && level != noLevel && (level != levelLog || h.piece <= 1) {
		t.takeMessage(prefix, level, message, h, cut)
	} else if r := t.waitingOf(h.pid); r != nil && (indented || h.piece != 0) {
		if h.piece > 1 && h.piece != r.piece+1 { // syslog has lost a piece
			r.cut, r.field = r.cut || r.field == &r.message, nil
		}
		separator := ""
		if indented || r.pieceLen < shortPiece && body[0] != ' ' {
			separator, body = "\n", bytes.TrimPrefix(body, []byte("\t"))
		}
		t.extend(r, separator, body, cut)
		t.current = r
	} else {
		t.current = nil
		if h.piece == 1 { // the rest is from other programs, or from records of no interest
			t.pg.out.unparsed(t.pg.out.line)
		}
	}
	if r := t.current; r != nil {
		r.piece, r.pieceLen = h.piece, len(body)
	}
}

func (t *pgText) takeMessage(prefix []byte, level level, message []byte, h *syslogHeader, cut bool) {
	t.current = nil
	var pid uint32
	if h != nil {
		pid = h.pid
	}
	if pid == 0 {
		pid = findPID(prefix)
	}
	earlier := t.waitingOf(pid)
	if level == levelDetail && earlier != nil && earlier.wantsParams {
		earlier.field, earlier.wantsParams, earlier.waiting, t.current = &earlier.detail, false, h != nil, earlier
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
	if next := t.gluedLine(sql); next != nil && h == nil {
		t.pg.out.unparsed(t.pg.out.line)
		if prefix, level, message = splitLine(next); level != noLevel && t.gluedLine(message) == nil {
			t.takeMessage(prefix, level, message, nil, cut)
		}
		return
	}
	out := t.pg.out
	at, wholeSeconds := findTime(out.clock, prefix)
	if h != nil && (at == 0 || wholeSeconds) {
		at, wholeSeconds = t.syslog.refine(out.clock, h, at)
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
	r.waiting = r.wantsParams || h != nil
	if r.failure {
		r.field = nil
	}
	t.extend(r, "", message, cut)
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
	t.current = nil
	t.release(0, true)
}
