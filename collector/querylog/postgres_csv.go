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
	// rest begins after the quote that opens the message.
	rest []byte
}

// pgCSV reads csvlog, in which a record goes on until its quotes pair up.
type pgCSV struct {
	pg *postgres
	// open is true within a record, and skipping after one that was cut.
	open, skipping bool
	record         pgRecord
	wanted         bool
	// rest is the record from its message on, and quotes counts those in it.
	rest   []byte
	quotes int
}

func startsCSV(line []byte) bool {
	_, ok := readCSVHead(line)
	return ok
}

// readCSVHead never succeeds within a quoted field, where the quote before the message is doubled.
func readCSVHead(line []byte) (h csvHead, ok bool) {
	if !startsLikeCSV(line) {
		return h, false
	}
	for column := range csvMessage {
		end := 0
		var field []byte
		if hasPrefix(line, `"`) {
			if end = closingQuote(line[1:], '"') + 2; end < 2 {
				return h, false
			}
			field = line[1 : end-1]
		} else {
			for end < len(line) && line[end] != ',' {
				end++
			}
			field = line[:end]
		}
		if line, ok = cutPrefix(line[end:], ","); !ok {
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
	h.rest, ok = cutPrefix(line, `"`)
	return h, ok && !hasPrefix(h.rest, `"`) && len(h.severity) > 0 && isUpper(h.severity[0]) && decimal(h.pid) >= 0
}

// startsLikeCSV looks for a time that is followed by a comma.
func startsLikeCSV(line []byte) bool {
	line, _ = cutPrefix(line, `"`)
	return startsWithStamp(line) && bytes.IndexByte(line[stampLen:min(len(line), stampLen+len(`.000000 +0530",`))], ',') >= 0
}

// take reports whether the line is its own.
func (c *pgCSV) take(line []byte, cut bool) bool {
	head, starts := readCSVHead(line)
	switch {
	case starts:
		c.abandon()
		out := c.pg.out
		c.record = pgRecord{pid: uint32(decimal(head.pid)), line: out.line, failure: string(head.severity) == "ERROR"}
		c.record.time, c.record.wholeSeconds, _ = out.clock.parse(head.time)
		c.wanted = c.record.failure || string(head.severity) == "LOG"
		c.open, c.skipping, c.rest, c.quotes, line = true, false, c.rest[:0], 1, head.rest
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
	end := closingQuote(c.rest, '"')
	if r.cut = end < 0; r.cut {
		end = len(c.rest)
	}
	tail := c.rest[min(end+1, len(c.rest)):]
	if !cut && (!hasPrefix(tail, ",") || bytes.Count(tail, []byte(",")) < csvColumns-csvMessage-1) {
		c.pg.out.unparsed(r.line)
		return
	}
	if !c.wanted {
		return
	}
	r.message = undouble(c.rest[:end], '"')
	if detail, ok := cutPrefix(tail, `,"`); ok {
		if end = closingQuote(detail, '"'); end >= 0 {
			detail = detail[:end]
		}
		r.detail = undouble(detail, '"')
	}
	c.pg.record(r)
}

// abandon counts a record that has not ended.
func (c *pgCSV) abandon() {
	if c.open {
		c.open = false
		c.pg.out.unparsed(c.record.line)
	}
}
