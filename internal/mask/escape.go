package mask

import (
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
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); {
		if ' ' <= s[i] && s[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `%s\x%02x`, s[done:i], s[i])
			done = i + size
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			out.WriteString(s[done:i] + strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			done = i + size
		}
		i += size
	}
	return out.String() + s[done:]
}
