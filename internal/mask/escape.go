package mask

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape turns any bytes into one line of valid UTF-8, reversibly. Invalid bytes, the backslash, and
// characters that control a terminal or the direction of text are written as in a Go string.
func Escape(s string) string { return Printable(strings.ReplaceAll(s, `\`, `\\`)) }

// Printable is Escape for names and messages, where a backslash reads better as it is.
func Printable(s string) string {
	var out []byte
	done := 0
	for i := skipPlain(s, 0); i < len(s); i = skipPlain(s, i) {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(append(out, s[done:i]...), `\x%02x`, s[i])
			done = i + size
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			out = append(append(out, s[done:i]...), strings.Trim(strconv.QuoteRuneToASCII(r), "'")...)
			done = i + size
		}
		i += size
	}
	if done == 0 {
		return s
	}
	return string(out) + s[done:]
}

// skipPlain returns the index of the first byte from i on that is not printable ASCII, or len(s). Every
// snapshot holds megabytes of advice, so it tests eight bytes at a time.
func skipPlain(s string, i int) int {
	const ones = 0x0101010101010101
	for ; i+8 <= len(s); i += 8 {
		if c := binary.LittleEndian.Uint64([]byte(s[i : i+8])); (c|(c-' '*ones)|(c+ones))&(0x80*ones) != 0 {
			break
		}
	}
	for i < len(s) && ' ' <= s[i] && s[i] <= '~' {
		i++
	}
	return i
}
