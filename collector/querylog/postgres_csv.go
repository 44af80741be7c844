package querylog

import "bytes"

// Columns of csvlog, from 0. Later versions have added columns only at the end.
const (
	csvTime     = 0
	csvPID      = 3
	csvSeverity = 11
	csvMessage  = 13
	csvColumns  = 22
)

// csvHead is a record up to its message.
type csvHead struct {
	time, pid, severity []byte
	// rest begins with the message.
	rest      []byte
	separator byte
}

// pgCSV reads csvlog, in which a record goes on until its quotes pair up.
type pgCSV struct {
	pg *postgres
	// open is true within a record, and skipping after one that was cut.
	open, skipping bool
	record         pgRecord
	wanted         bool
	separator      byte
	// rest is the record from its message on, and quotes counts those in it.
	rest   []byte
	quotes int
}

// startsCSV reports whether line begins a record. See readCSVHead for resaved.
func startsCSV(line []byte, resaved bool) bool {
	_, ok := readCSVHead(line, resaved)
	return ok
}

// readCSVHead never succeeds within a quoted field, where the quote before the message is doubled.
// A spreadsheet leaves that quote out where it can, which only resaved allows.
func readCSVHead(line []byte, resaved bool) (h csvHead, ok bool) {
	if h.separator = csvSeparator(line); h.separator == 0 {
		return h, false
	}
	for column := range csvMessage {
		var field []byte
		if field, line, ok = cutCSVField(line, h.separator); !ok {
			return h, false
		}
		switch column {
		case csvTime:
			h.time = field
		case csvPID:
			h.pid = field
		case csvSeverity:
			h.severity = field
		}
	}
	h.rest = line
	ok = hasPrefix(line, `"`) && !hasPrefix(line, `""`) || resaved && len(line) > 0 && line[0] != '"'
	return h, ok && len(h.severity) > 0 && isUpper(h.severity[0]) && decimal(h.pid) >= 0
}

// cutCSVField returns the first field, whose quotes are still doubled, and whether a separator follows it.
func cutCSVField(b []byte, separator byte) (field, rest []byte, ok bool) {
	end := 0
	if hasPrefix(b, `"`) {
		if end = closingQuote(b[1:], '"') + 2; end < 2 {
			return b[1:], nil, false
		}
		field = b[1 : end-1]
	} else {
		for end < len(b) && b[end] != separator {
			end++
		}
		field = b[:end]
	}
	if end == len(b) || b[end] != separator {
		return field, nil, false
	}
	return field, b[end+1:], true
}

// csvSeparator returns the separator after the time that line starts with, or zero. Only a
// spreadsheet writes another than the comma.
func csvSeparator(line []byte) byte {
	if line, _ = cutPrefix(line, `"`); startsWithStamp(line) {
		for _, c := range line[stampLen:min(len(line), stampLen+len(`.000000 +0530",`))] {
			if c == ',' || c == ';' || c == '\t' {
				return c
			}
		}
	}
	return 0
}

// take reports whether the line is its own.
func (c *pgCSV) take(line []byte, cut bool) bool {
	between := !c.open && !c.skipping
	if between && csvSeparator(line) == 0 { // as every line of the other formats
		return false
	}
	head, starts := readCSVHead(line, between && !c.pg.out.opts.Live)
	switch {
	case starts:
		c.abandon()
		out := c.pg.out
		c.record = pgRecord{pid: uint32(decimal(head.pid)), line: out.line, failure: string(head.severity) == "ERROR"}
		c.record.time, c.record.wholeSeconds, _ = out.clock.parse(head.time)
		c.wanted = c.record.failure || string(head.severity) == "LOG"
		c.open, c.skipping, c.rest, c.quotes, line = true, false, c.rest[:0], 0, head.rest
		c.separator = head.separator
	case c.open:
		c.rest = append(c.rest, '\n')
	default:
		return c.skipping
	}
	if room := max(MaxRecord-len(c.rest), 0); len(line) >= room {
		line, cut = line[:room], true
	}
	c.rest = append(c.rest, line...)
	if c.quotes += bytes.Count(line, []byte(`"`)); cut || c.quotes%2 == 0 {
		c.open, c.skipping = false, cut
		c.finish(cut)
	}
	return true
}

func (c *pgCSV) finish(cut bool) {
	r := &c.record
	message, tail, whole := cutCSVField(c.rest, c.separator)
	if !cut && bytes.Count(tail, []byte{c.separator}) < csvColumns-csvMessage-2 {
		c.pg.out.unparsed(r.line)
		return
	}
	if !c.wanted {
		return
	}
	detail, _, _ := cutCSVField(tail, c.separator)
	r.message, r.detail, r.cut = undouble(message, '"'), undouble(detail, '"'), !whole
	c.pg.record(r)
}

// abandon counts a record that has not ended.
func (c *pgCSV) abandon() {
	if c.open {
		c.open = false
		c.pg.out.unparsed(c.record.line)
	}
}
