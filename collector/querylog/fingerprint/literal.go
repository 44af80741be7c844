package fingerprint

import (
	"bytes"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/drover/drover/collector"
)

// maxParamBytes bounds the work on a statement that names a long parameter again and again. Further
// ones count as missing.
const maxParamBytes = 4 << 20

func (l *lexer) placeholder() {
	l.begin(operand)
	l.text = append(l.text, '?')
}

// mix adds a value to the hash of all values.
func (l *lexer) mix(hash uint64) {
	l.args = (bits.RotateLeft64(l.args, 23) ^ hash) * 0x9e3779b97f4a7c15
}

func (l *lexer) record(value []byte) {
	hash := collector.HashLiteral(value)
	l.mix(hash)
	if len(l.literals) < collector.MaxLiterals {
		l.literals = append(l.literals, hash)
	}
}

// value writes a string or a parameter. An array that is searched gives its elements.
func (l *lexer) value(value []byte) {
	l.placeholder()
	n := len(value)
	if n < 2 || value[0] != '{' || value[n-1] != '}' || l.mysql || !l.inAny() {
		l.record(value)
		return
	}
	element, quoted, present := l.element[:0], false, false
	for i := 1; i < n; i++ {
		switch c := value[i]; {
		case c == '\\' && i+1 < n:
			i++
			element, present = append(element, value[i]), true
		case c == '"':
			quoted, present = !quoted, true
		case !quoted && (c == ',' || c == '}'):
			if present {
				l.record(element)
			}
			element, present = element[:0], false
		case quoted || c != '{' && c != ' ':
			element, present = append(element, c), true
		}
	}
	l.element = element
}

// inAny looks two brackets up, for ANY(CAST($1 AS int[])).
func (l *lexer) inAny() bool {
	return l.depth > 0 && l.depth < maxDepth && (l.groups[l.depth].after == wordAny || l.groups[l.depth-1].after == wordAny)
}

// number takes in letters too, for 0xFF, 1e9 and 1_000.
func (l *lexer) number(start int) int {
	sql, end := l.sql, start+1
	for ; end < len(sql); end++ {
		c := sql[end]
		exponent := (c == '-' || c == '+') && sql[end-1]|0x20 == 'e' && isDigit(l.at(end+1))
		if (!wordBytes[c] || c >= utf8.RuneSelf || c == '$' && !l.mysql) && c != '.' && !exponent {
			break
		}
	}
	l.placeholder()
	l.record(sql[start:end])
	return end
}

// dollar reads $1 or $tag$string$tag$.
func (l *lexer) dollar(start int) int {
	sql, end := l.sql, start+1
	if isDigit(l.at(end)) {
		index := 0
		for ; isDigit(l.at(end)); end++ {
			index = min(index*10+int(sql[end]-'0'), 1<<20)
		}
		switch {
		case index < 1 || index > len(l.params) || l.params[index-1].Cut || l.paramBytes > maxParamBytes:
			l.placeholder()
			l.incomplete = true
		case l.params[index-1].Null:
			l.placeholder()
			l.mix('n')
		default:
			l.paramBytes += len(l.params[index-1].Value)
			l.value(l.params[index-1].Value)
		}
		return end
	}
	for end < len(sql) && wordBytes[sql[end]] && sql[end] != '$' {
		end++
	}
	if l.at(end) != '$' {
		l.placeholder()
		return end
	}
	tag := sql[start : end+1]
	body, rest, closed := bytes.Cut(sql[end+1:], tag)
	l.unclosed = l.unclosed || !closed
	l.value(body)
	l.distrust()
	return len(sql) - len(rest)
}

func (l *lexer) distrust() {
	if l.trusted == 0 {
		l.trusted = len(l.text)
	}
}

// prefixedString reads a string that word introduces, such as E'a' or _binary'a'. It returns zero
// if word is no such prefix.
func (l *lexer) prefixedString(word []byte, i int) int {
	letter := byte(0)
	if len(word) == 1 {
		letter = word[0] | 0x20
	}
	switch {
	case l.sql[i] == '&':
		if l.mysql || letter != 'u' || l.at(i+1) != '\'' {
			return 0
		}
		value, end := l.unquote(i+1, false)
		l.scratch = unescapeUnicode(append(l.scratch[:0], value...))
		l.value(l.scratch)
		l.distrust()
		return end
	case letter == 'e' && !l.mysql:
		end := l.quoted(i, true)
		l.last = escapeString
		return end
	case letter == 'n' || letter == 'x' || letter == 'b' || l.mysql && word[0] == '_':
		return l.quoted(i, l.mysql)
	}
	return 0
}

func (l *lexer) quoted(start int, backslashes bool) int {
	continued := l.last == escapeString
	value, end := l.unquote(start, backslashes)
	l.value(value)
	l.distrust()
	if continued {
		l.last = escapeString
	}
	return end
}

// name copies a quoted name.
func (l *lexer) name(start int) int {
	n := bytes.IndexByte(l.sql[start+1:], l.sql[start])
	if n < 0 || !l.mysql && l.sql[start] == '`' && bytes.IndexByte(l.sql[start:start+n+1], '\'') >= 0 {
		l.unclosed = true
		return len(l.sql)
	}
	end := start + n + 2
	l.begin(operand)
	l.text = append(l.text, l.sql[start:end]...)
	return end
}

// unquote returns the value of the string that opens at start, and the index after it.
func (l *lexer) unquote(start int, backslashes bool) (value []byte, end int) {
	sql, quote := l.sql, l.sql[start]
	start++
	if n := bytes.IndexByte(sql[start:], quote); n >= 0 && l.at(start+n+1) != quote && bytes.IndexByte(sql[start:start+n], '\\') < 0 {
		return sql[start : start+n], start + n + 1
	}
	value = l.scratch[:0]
	for i := start; i < len(sql); i++ {
		c := sql[i]
		switch {
		case c == quote && l.at(i+1) != quote:
			l.scratch = value
			return value, i + 1
		case c == quote:
			i++
		case c == '\\' && i+1 < len(sql):
			l.escapedQuote = l.escapedQuote || sql[i+1] == quote
			if backslashes {
				value, i = l.unescape(value, i+1)
				continue
			}
		}
		value = append(value, c)
	}
	l.scratch, l.unclosed = value, true
	return value, len(sql)
}

// unescape appends what the escape at i, after its backslash, stands for. It returns its last index.
func (l *lexer) unescape(value []byte, i int) ([]byte, int) {
	c := l.sql[i]
	letters, meanings := "bnrtf", "\b\n\r\t\f"
	if l.mysql {
		letters, meanings = "bnrt0Z", "\b\n\r\t\x00\x1a"
	}
	for at := range len(letters) {
		if letters[at] == c {
			return append(value, meanings[at]), i
		}
	}
	rest := l.sql[i+1:]
	switch {
	case l.mysql && (c == '%' || c == '_'):
		return append(value, '\\', c), i
	case l.mysql:
	case c-'0' < 8:
		code, n := leadingNumber(l.sql[i:], 8, 3)
		return append(value, byte(code)), i + n - 1
	case c == 'x':
		if code, n := leadingNumber(rest, 16, 2); n > 0 {
			return append(value, byte(code)), i + n
		}
	case c == 'u':
		code, n := leadingNumber(rest, 16, 4)
		return utf8.AppendRune(value, code), i + n
	case c == 'U':
		code, n := leadingNumber(rest, 16, 8)
		return utf8.AppendRune(value, code), i + n
	}
	return append(value, c), i
}

// unescapeUnicode replaces \0041 and \+000041, in place.
func unescapeUnicode(value []byte) []byte {
	out := value[:0]
	for i := 0; i < len(value); i++ {
		if value[i] == '\\' && i+1 < len(value) {
			from, digits := i+1, 4
			if value[from] == '+' {
				from, digits = from+1, 6
			}
			if code, n := leadingNumber(value[from:], 16, digits); n == digits {
				out, i = utf8.AppendRune(out, code), from+n-1
				continue
			}
			i++
		}
		out = append(out, value[i])
	}
	return out
}

// leadingNumber reads up to most digits, and returns how many there were.
func leadingNumber(b []byte, base, most int) (code rune, n int) {
	for n < min(most, len(b)) && (int(b[n]-'0') < min(base, 10) || base == 16 && (b[n]|0x20)-'a' < 6) {
		n++
	}
	parsed, _ := strconv.ParseInt(string(b[:n]), base, 32) // zero if there are no digits
	return rune(parsed), n
}
