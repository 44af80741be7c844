package monitor

import (
	"bytes"
	"slices"
	"time"
)

const byteOrderMark = "\xef\xbb\xbf"

// readOther reads a line that does not start like a MONITOR line, and returns what is left of it.
func (r *Reader) readOther(s []byte) (rest []byte) {
	line := r.in.Line
	if r.startsFrame(s) {
		return r.readFrame(s)
	}
	for _, litter := range [...]string{byteOrderMark, "^C"} {
		if rest, ok := bytes.CutPrefix(s, []byte(litter)); ok {
			return rest
		}
	}
	if rest = bytes.TrimLeft(s, " \t\r"); len(rest) < len(s) {
		return rest
	}
	if string(bytes.TrimSpace(s)) == "OK" {
		// redis-cli starts a capture so, and its captures hold no notifications.
		r.releaseMisses()
		r.labels.on, r.labels.unsure, r.resp = false, false, false
		return nil
	}
	r.reject(s, line)
	return nil
}

// reject counts a line as unparsed, unless it is just a part of the terminal session.
func (r *Reader) reject(s []byte, line uint64) {
	if r.opts.Live || !isTerminalText(s, !r.traffic) {
		r.unparsed(line)
	}
}

// isTerminalText recognises prompts and redis-cli's own messages. Above the first traffic, any
// command after a prompt will do.
func isTerminalText(s []byte, onTop bool) bool {
	const longest = 1024
	if s = bytes.TrimSpace(s); len(s) == 0 || len(s) > longest || bytes.Contains(s, []byte(`] "`)) || bytes.Contains(s, []byte(`" "`)) {
		return false
	}
	has := func(text string) bool { return bytes.Contains(s, []byte(text)) }
	return slices.ContainsFunc([]string{
		"redis-cli", "valkey-cli", "keydb-cli", "> monitor", "> MONITOR", "Warning: Using a password",
		"Reading messages", "Entering monitor mode", "Script started on", "Script done on",
	}, has) ||
		len(s) > 1 && bytes.IndexByte([]byte("$#>"), s[len(s)-1]) >= 0 && (has("@") || has(":")) || string(s) == "$" ||
		onTop && slices.ContainsFunc([]string{"$ ", "# ", "> ", "% ", "❯ ", "➜ "}, has)
}

// endsLinesInCR reports whether s, which has no LF, holds MONITOR lines or notifications between CRs.
func endsLinesInCR(s []byte) bool {
	_, rest, _ := bytes.Cut(bytes.TrimSpace(s), []byte{'\r'})
	return bytes.Contains(rest, []byte("\"\r")) || bytes.Contains(rest, []byte("\r__key"))
}

// startsCapture reports whether s, found after the last argument, is the start of another
// capture, or the end of this one, rather than damage.
func startsCapture(s []byte) bool {
	s = bytes.TrimPrefix(bytes.TrimPrefix(s, []byte(byteOrderMark)), []byte("+"))
	var clock lineClock
	_, _, isLine := clock.readAny(s)
	return isLine || string(bytes.TrimSpace(s)) == "OK" || bytes.HasPrefix(s, []byte("^C")) || isTerminalText(s, false)
}

// startsTraffic reports whether s begins as a MONITOR line does, or a recording in RESP.
func startsTraffic(s []byte) bool {
	var clock lineClock
	if _, rest, ok := clock.readAny(bytes.TrimPrefix(s, []byte("+"))); ok {
		_, _, _, ok = readClient(rest)
		return ok
	}
	return slices.ContainsFunc([]string{"+OK\r", "*3\r", "*4\r", ">3\r", ">4\r"}, func(start string) bool { return bytes.HasPrefix(s, []byte(start)) })
}

// timeOfLine returns the Unix time of a MONITOR line, and zero for any other.
func timeOfLine(s []byte) time.Duration {
	if at, _, ok := new(lineClock).readAny(bytes.TrimPrefix(s, []byte("+"))); ok {
		return time.Duration(at)
	}
	return 0
}
