package capture

import (
	"bytes"
	"encoding/binary"

	"github.com/drover/drover/collector/command"
)

// cutLine is bytes.Cut at a newline. Nearly all lines are so short that a loop is faster.
func cutLine(data []byte) (line, rest []byte, whole bool) {
	for i, c := range data {
		if c == '\n' {
			return data[:i], data[i+1:], true
		}
	}
	return data, nil, false
}

// parseNumber reads a decimal integer. Unlike strconv it takes bytes, and does not allocate when it fails.
func parseNumber(text []byte) (n int64, ok bool) {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if len(digits) == 0 || len(digits) > len("9223372036854775807") {
		return 0, false
	}
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if negative {
		return -n, true
	}
	return n, n >= 0
}

// parseHeader reads the number in a line such as "$12\r".
func parseHeader(line []byte) (n int64, ok bool) {
	if len(line) < len("*0\r") || line[len(line)-1] != '\r' {
		return 0, false
	}
	return parseNumber(line[1 : len(line)-1])
}

func isName(text []byte) bool {
	for i, c := range text {
		if (c|0x20)-'a' >= 26 && c != '_' && (i == 0 || c-'0' > 9 && c != '.' && c != '-') {
			return false
		}
	}
	return len(text) > 0
}

// isTLS reports whether data begins with the header of a TLS record.
func isTLS(data []byte) bool {
	const firstType, lastType, longest = 20, 23, 1<<14 + 2048
	return len(data) >= 5 && data[0] >= firstType && data[0] <= lastType && data[1] == 3 && data[2] <= 4 && binary.BigEndian.Uint16(data[3:]) <= longest
}

// isRefusal reports whether data is one error reply.
func isRefusal(data []byte) bool {
	return data[0] == '-' && bytes.IndexByte(data, '\n') == len(data)-1
}

// findCommand returns data from its first command on, or nothing. A value may look like a command, so
// all that follows one in data must be commands, too. Typed commands count only if data is nothing else.
func findCommand(data []byte, mayBeTyped bool) []byte {
	if mayBeTyped && data[len(data)-1] == '\n' && command.Lookup(data[:bytes.IndexAny(data, blanks)]).Known() {
		return data
	}
	for len(data) > 0 {
		sound := 0
		if data[0] == '*' {
			var ok bool
			if sound, ok = areCommands(data); ok {
				return data
			}
		}
		// A command in what was sound would end in the same fault.
		at := bytes.Index(data[max(sound-1, 0):], []byte("\n*"))
		if at < 0 {
			break
		}
		data = data[max(sound-1, 0)+at+1:]
	}
	return nil
}

// areCommands reports whether data is commands, of which the last may be cut short.
// If not, it says how many bytes were sound.
func areCommands(data []byte) (sound int, ok bool) {
	for args, wantsName := int64(0), false; sound < len(data); {
		line, rest, whole := cutLine(data[sound:])
		if opening := "*$"[min(args, 1)]; len(line) == 0 || line[0] != opening || len(line) > maxHeaderLine {
			return sound, false
		} else if !whole {
			break
		}
		n, isNumber := parseHeader(line)
		switch {
		case !isNumber || n < 0 || n > int64(maxBulk) || args == 0 && n == 0 || wantsName && n > maxName:
			return sound, false
		case args == 0:
			args, wantsName, sound = n, true, len(data)-len(rest)
			continue
		case int64(len(rest)) < n+int64(len(crlf)):
			return sound, true
		case string(rest[n:][:len(crlf)]) != crlf || wantsName && !isName(rest[:n]):
			return sound, false
		}
		args, wantsName, sound = args-1, false, len(data)-len(rest)+int(n)+len(crlf)
	}
	return sound, true
}
