package fingerprint

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// token is the sort of what was last written, as far as it bears on what follows.
type token uint8

const (
	operator token = iota // also the start, a comma and an opening bracket
	operand               // a name, a value or a closing bracket
	keyword               // a word that a value may follow
	wordIs                // IS or NOT, after which NULL is no value
	wordIn                // IN or ARRAY
	wordAny
	wordValues
	wordPassword
	wordStdin
	wordConstant // NULL, TRUE or FALSE
	escapeString // E'', whose escapes carry on into a string that follows
)

// maxDepth is the deepest bracket in which lists are folded.
const maxDepth = 64

// group is an open bracket.
type group struct {
	start int   // in text, after the bracket
	after token // what came before the bracket
	// rowEnd is where the first row of a list of rows within this group ends, or zero.
	rowEnd int
	isRow  bool
}

// lexer writes a statement's shape in one pass.
type lexer struct {
	mysql bool
	sql   []byte
	text  []byte
	last  token
	space bool // white space or a comment came after the last token

	groups [maxDepth]group
	depth  int

	params     []Param
	paramBytes int
	literals   []uint64
	args       uint64
	scratch    []byte
	element    []byte

	incomplete   bool // a parameter is missing or cut
	unclosed     bool // the end came within quotes or a comment
	escapedQuote bool // a quote followed a backslash, which servers can be set to read either way
	// trusted is the length of the text up to the first quotes, or zero. If the quotes turn out
	// not to pair up, what follows may be the inside of a string.
	trusted int
}

var wordBytes = func() (table [256]bool) {
	for i := range table {
		c := byte(i)
		table[i] = c >= 0x80 || c == '_' || c == '$' || isDigit(c) || (c|0x20)-'a' < 26
	}
	return table
}()

func isDigit(c byte) bool { return c-'0' < 10 }

func (l *lexer) run(sql []byte, params []Param) {
	l.sql, l.params, l.text, l.literals = sql, params, l.text[:0], l.literals[:0]
	l.last, l.space, l.depth, l.groups[0], l.args, l.trusted = operator, false, 0, group{}, 0, 0
	l.incomplete, l.unclosed, l.escapedQuote, l.paramBytes = false, false, false, 0
	stray := false
	for i := 0; i < len(sql); {
		switch c := sql[i]; {
		case c <= ' ':
			l.space = true
			i++
		case isDigit(c):
			i = l.number(i)
		case c == '$' && !l.mysql:
			i = l.dollar(i)
		case c >= utf8.RuneSelf:
			i = l.beyondASCII(i)
		case wordBytes[c]:
			if next := l.plainWords(i); next > i {
				i = next
			} else {
				i = l.word(i)
			}
		default:
			stray = stray || c == '\\'
			i = l.punctuation(i)
		}
	}
	if (l.unclosed || stray) && l.trusted > 0 && l.trusted < len(l.text) {
		l.text = append(l.text[:l.trusted], " ..."...)
	}
	for n := len(l.text); n > 0 && (l.text[n-1] == ';' || l.text[n-1] == ' '); n-- {
		l.text = l.text[:n-1]
	}
}

// at returns the byte at i, or zero past the end.
func (l *lexer) at(i int) byte {
	if i < len(l.sql) {
		return l.sql[i]
	}
	return 0
}

// begin starts a token, with one space before it if it had any.
func (l *lexer) begin(t token) {
	if n := len(l.text); l.space && n > 0 && l.text[n-1] != '(' {
		l.text = append(l.text, ' ')
	}
	l.space, l.last = false, t
}

func (l *lexer) word(start int) int {
	sql := l.sql
	end := wordEnd(sql, start)
	word := sql[start:end]
	if next := l.at(end); next == '\'' || next == '&' {
		if after := l.prefixedString(word, end); after > 0 {
			return after
		}
	}
	t := chunkToken(firstChunk(sql[start:]), len(word))
	switch {
	case t == wordConstant && l.last != wordIs:
		l.placeholder()
		l.mix(uint64(word[0] | 0x20))
		return end
	case t == wordConstant:
		t = operand
	case t == wordStdin && bytes.EqualFold(l.text[max(len(l.text)-len("from"), 0):], []byte("from")):
		end = len(sql) // the rows of a COPY may follow
	}
	l.begin(t)
	l.text = append(l.text, word...)
	l.groups[min(l.depth, maxDepth-1)].rowEnd = 0
	if l.at(end) == ' ' { // saves a turn of the main loop
		l.space = true
		end++
	}
	return end
}

// beyondASCII reads a token that starts with a character of another script. What is neither a letter nor
// a space may be a curly quote, and nothing says where its string ends.
func (l *lexer) beyondASCII(i int) int {
	switch r, size := decodeRune(l.sql[i:]); {
	case '\x91' <= l.sql[i] && l.sql[i] <= '\x94', 'ʹ' <= r && r <= 'ʽ': // the quotes of Windows-1252, and letters that look like quotes
	case isLetter(r):
		return l.word(i)
	case unicode.IsSpace(r), unicode.Is(unicode.Cf, r):
		l.space = true
		return i + size
	}
	l.value(l.sql[i:])
	l.text = append(l.text, " ..."...)
	return len(l.sql)
}

func (l *lexer) punctuation(i int) int {
	c, next := l.sql[i], l.at(i+1)
	switch c {
	case '\'':
		return l.quoted(i, l.mysql || l.last == escapeString)
	case '"', '`':
		if c == '"' && (l.mysql || l.last == wordPassword) {
			return l.quoted(i, l.mysql)
		}
		return l.name(i)
	case '(', '[':
		l.open(c)
		return i + 1
	case ')', ']':
		l.close(c)
		return i + 1
	case ',', ';':
		l.space = false
	case ':':
		l.space = l.space && next != ':'
	case '-':
		// To MySQL, 5--3 is a sum.
		if next == '-' && (!l.mysql || !isDigit(l.at(i+2)) || l.last != operand || l.space) {
			return l.lineComment(i)
		}
		if l.last != operand && l.last != wordValues && (isDigit(next) || next == '.') {
			return l.number(i)
		}
	case '.':
		if isDigit(next) {
			return l.number(i)
		}
	case '#':
		if l.mysql {
			return l.lineComment(i)
		}
	case '/':
		if next == '*' {
			return l.blockComment(i)
		}
	case '?':
		if l.mysql {
			l.placeholder()
			l.incomplete = true
			return i + 1
		}
	}
	l.begin(operator)
	l.text = append(l.text, c)
	return i + 1
}

func (l *lexer) lineComment(i int) int {
	for i < len(l.sql) && l.sql[i] != '\n' && (l.mysql || l.sql[i] != '\r') {
		i++
	}
	return i
}

func (l *lexer) blockComment(i int) int {
	l.space = true
	// MySQL runs what is in /*! */, and MariaDB also /*M! */, so a string there can hold */.
	code := l.mysql && (l.at(i+2) == '!' || l.at(i+2) == 'M' && l.at(i+3) == '!')
	depth := 1
	for i += 2; i < len(l.sql); i++ {
		switch c := l.sql[i]; {
		case c == '*' && l.at(i+1) == '/':
			if i, depth = i+1, depth-1; depth == 0 {
				return i + 1
			}
		case c == '/' && l.at(i+1) == '*' && (!l.mysql || code):
			i, depth = i+1, depth+1
		case code && (c == '\'' || c == '"'):
			_, end := l.unquote(i, true)
			i = end - 1
		}
	}
	l.unclosed = true
	return len(l.sql)
}

func (l *lexer) open(bracket byte) {
	after := l.last
	l.begin(operator)
	l.text = append(l.text, bracket)
	if l.depth++; l.depth >= maxDepth {
		return
	}
	parent := &l.groups[l.depth-1]
	isRow := after == wordValues || parent.after == wordIn && parent.start == len(l.text)-1 ||
		parent.rowEnd > 0 && string(bytes.TrimSpace(l.text[parent.rowEnd:len(l.text)-1])) == ","
	if after == wordValues || !isRow {
		parent.rowEnd = 0
	}
	l.groups[l.depth] = group{start: len(l.text), after: after, isRow: isRow}
}

// close folds a list of values to its first, and drops every row but the first.
func (l *lexer) close(bracket byte) {
	l.space, l.last = false, operand
	depth := l.depth
	if l.depth = max(depth-1, 0); depth == 0 || depth >= maxDepth {
		l.text = append(l.text, bracket)
		return
	}
	g, parent := &l.groups[depth], &l.groups[depth-1]
	if g.after == wordIn {
		l.cut(g.start + repeatedItem(l.text[g.start:]))
	}
	l.text = append(l.text, bracket)
	if g.isRow && parent.rowEnd > 0 {
		l.cut(parent.rowEnd)
	} else if g.isRow {
		parent.rowEnd = len(l.text)
	}
}

func (l *lexer) cut(n int) { l.text, l.trusted = l.text[:n], min(l.trusted, n) }

// repeatedItem returns the length of the first item of a list if all are alike, as in
// "?::uuid, ?::uuid", and otherwise that of the list.
func repeatedItem(list []byte) int {
	item, _, _ := bytes.Cut(list, []byte(","))
	for rest := list[len(item):]; len(rest) > 0; rest = rest[len(item):] {
		if rest[0] != ',' {
			return len(list)
		}
		if rest = bytes.TrimPrefix(rest[1:], []byte(" ")); !bytes.HasPrefix(rest, item) {
			return len(list)
		}
	}
	return len(item)
}
