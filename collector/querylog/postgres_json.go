package querylog

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonFields are the values of interest in an object, at any depth and still escaped.
type jsonFields struct {
	time, pid, severity, message, detail []byte
	// last is the value that the line ends within, or nil.
	last *[]byte
	// glued is true if a field comes twice, as when a record was written onto a torn one.
	glued bool
}

// pgJSON reads jsonlog, and CloudNativePG's form of it.
type pgJSON struct {
	pg              *postgres
	fields          jsonFields
	message, detail []byte
}

func isPostgresJSON(line []byte) bool {
	if !hasPrefix(line, "{") {
		return false
	}
	var f jsonFields
	f.read(line)
	return f.severity != nil && f.message != nil
}

func (f *jsonFields) named(key []byte) *[]byte {
	switch string(key) {
	case "timestamp", "log_time":
		return &f.time
	case "pid", "process_id":
		return &f.pid
	case "error_severity":
		return &f.severity
	case "message":
		return &f.message
	case "detail":
		return &f.detail
	}
	return nil
}

// read reports whether the object is whole.
func (f *jsonFields) read(line []byte) bool {
	*f = jsonFields{}
	var field *[]byte
	for i := 0; i < len(line); i++ {
		if line[i] != '"' {
			if field != nil && isDigit(line[i]) {
				*field, field = line[i:i+countDigits(line[i:])], nil
			} else if line[i] == ',' || line[i] == '{' {
				field = nil
			}
			continue
		}
		start := i + 1
		if i = start + bytes.IndexByte(line[start:], '"'); i < start || line[i-1] == '\\' { // few strings hold a quote
			i = start + jsonStringLen(line[start:])
		}
		switch {
		case field != nil:
			f.glued = f.glued || *field != nil && field == &f.severity
			if *field = line[start:i]; i == len(line) {
				f.last = field
			}
			field = nil
		case hasPrefix(line[i:], `":`):
			field = f.named(line[start:i])
		}
		if i+1 >= len(line) || isUpper(line[i+1]&^0x20) { // torn, or quotes out of step
			return false
		}
	}
	return !f.glued && bytes.HasSuffix(bytes.TrimRight(line, " ,"), []byte("}"))
}

// jsonStringLen returns the index of the closing quote, or len(b).
func jsonStringLen(b []byte) int {
	for i := 0; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		backslashes := 0
		for backslashes < i && b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// take reports whether the line is its own.
func (j *pgJSON) take(line []byte, cut bool) bool {
	if !hasPrefix(skipSpaces(line[1:]), `"`) {
		return false
	}
	f, out := &j.fields, j.pg.out
	switch whole := f.read(line); {
	case !whole && !cut:
		out.unparsed(out.line)
	case string(f.severity) == "LOG" || string(f.severity) == "ERROR":
		j.message, j.detail = appendUnescaped(j.message[:0], f.message), appendUnescaped(j.detail[:0], f.detail)
		r := pgRecord{
			pid: uint32(max(decimal(f.pid), 0)), line: out.line, failure: f.severity[0] == 'E',
			cut: f.last == &f.message, message: j.message, detail: j.detail,
		}
		r.time, r.wholeSeconds, _ = out.clock.parse(f.time)
		j.pg.record(&r)
	}
	return true
}

func appendUnescaped(out, b []byte) []byte {
	for {
		n := bytes.IndexByte(b, '\\')
		if n < 0 || n+1 == len(b) {
			return append(out, b...)
		}
		out, b = append(out, b[:n]...), b[n:]
		if code, ok := unicodeEscape(b); ok {
			b = b[len(`\u0000`):]
			if low, ok := unicodeEscape(b); ok && utf16.IsSurrogate(code) {
				code, b = utf16.DecodeRune(code, low), b[len(`\u0000`):]
			}
			out = utf8.AppendRune(out, code)
			continue
		}
		c := b[1]
		if at := bytes.IndexByte([]byte("bfnrt"), c); at >= 0 {
			c = "\b\f\n\r\t"[at]
		}
		out, b = append(out, c), b[2:]
	}
}

func unicodeEscape(b []byte) (rune, bool) {
	if len(b) < len(`\u0000`) || !hasPrefix(b, `\u`) {
		return 0, false
	}
	code, err := strconv.ParseUint(string(b[2:6]), 16, 16)
	return rune(code), err == nil
}
