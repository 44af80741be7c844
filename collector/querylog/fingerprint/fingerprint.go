// Package fingerprint reduces SQL to its shape, and its literals to hashes.
package fingerprint

import (
	"strings"
	"unicode"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

const (
	// MaxText is the length of the longest Query.Text, in bytes. A longer one loses its middle,
	// because the end tells more than the list of columns does.
	MaxText = 4096

	// maxHeld bounds the bytes of the shapes that are kept. Each takes shapeCost besides its text.
	maxHeld   = 1 << 20
	shapeCost = 128
	// maxKeptWords is the largest buffer that is kept for the next new shape.
	maxKeptWords = 2048
	ellipsis     = " ... "
)

// Dialect is a database's way to quote and to comment.
type Dialect uint8

// The dialects. MySQL includes MariaDB.
const (
	PostgreSQL Dialect = iota
	MySQL
)

// Param is the value of a placeholder, without quotes or escapes.
type Param struct {
	Value []byte
	Null  bool
	// Cut is true when the log holds only the start of the value.
	Cut bool
}

// Result is all that is kept of a statement.
type Result struct {
	Query *collector.Query
	// Literals holds the hashes of the first collector.MaxLiterals strings and numbers. It is valid
	// until the next call of Fingerprint.
	Literals []uint64
	// Args is a hash of all values in order, or zero if a parameter is missing or cut.
	Args uint64
	// Torn is true when the statement ends within a string, a quoted name or a comment.
	Torn bool
}

// Fingerprinter holds buffers and the shapes seen lately. It is not safe for concurrent use.
type Fingerprinter struct {
	lexer  lexer
	shapes map[uint64]shape
	held   int
	words  []string
	terms  terms
	// recent saves most lookups in shapes.
	recent [256]struct {
		key uint64
		shape
	}
}

// shape is what is made of one text of the lexer's.
type shape struct {
	query *collector.Query
	// hidden tells apart the statements that differ only in names that were taken for values.
	hidden uint64
}

// New returns a Fingerprinter for a dialect.
func New(dialect Dialect) *Fingerprinter {
	return &Fingerprinter{lexer: lexer{mysql: dialect == MySQL}, shapes: make(map[uint64]shape)}
}

// Fingerprint reads sql, in which $1 stands for params[0]. It keeps neither, and does not allocate
// for a shape that it has seen lately. Equal shapes have equal hashes, and mostly share a pointer.
func (f *Fingerprinter) Fingerprint(sql []byte, params []Param) Result {
	l := &f.lexer
	l.run(sql, params)
	key := xxh3.Hash(l.text)
	recent := &f.recent[key%uint64(len(f.recent))]
	if recent.key != key || recent.query == nil {
		recent.key, recent.shape = key, f.shapeOf(key)
	}
	result := Result{Query: recent.query, Literals: l.literals, Torn: l.unclosed && !l.escapedQuote}
	if !l.incomplete {
		result.Args = max(l.args^recent.hidden, 1)
	}
	return result
}

// shapeOf returns the shape of the lexer's text, whose hash is key.
func (f *Fingerprinter) shapeOf(key uint64) shape {
	s, known := f.shapes[key]
	if known {
		return s
	}
	whole, mysql := string(f.lexer.text), f.lexer.mysql
	lower := lowerASCII(whole)
	f.terms.read(whole, lower, mysql)
	f.words = appendWords(f.words[:0], lower)
	text := f.terms.structure(false)
	if text != whole {
		s.hidden = key
	}
	text = display(text)
	s.query = &collector.Query{Text: text, Hash: xxh3.HashString(text), Kind: classify(f.words, mysql)}
	if max(len(f.words), len(f.terms.list), len(f.terms.parts)) > maxKeptWords || len(whole) > 2*MaxText {
		f.words, f.terms = nil, terms{}
	}
	f.keep(key, s)
	return s
}

// keep makes room at random, so that a set of queries a little too large for it still mostly hits.
func (f *Fingerprinter) keep(key uint64, s shape) {
	f.held += shapeCost + len(s.query.Text)
	for oldKey, old := range f.shapes {
		if f.held <= maxHeld {
			break
		}
		delete(f.shapes, oldKey)
		f.held -= shapeCost + len(old.query.Text)
		if recent := &f.recent[oldKey%uint64(len(f.recent))]; recent.key == oldKey {
			recent.query = nil
		}
	}
	f.shapes[key] = s
}

// lowerASCII leaves every byte in its place, as strings.ToLower does not.
func lowerASCII(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// Part returns a part of a statement as it would stand in the text of the whole, and whether its
// quotes are closed.
func Part(dialect Dialect, sql string) (text string, closed bool) {
	l := lexer{mysql: dialect == MySQL}
	l.run([]byte(sql), nil)
	var t terms
	t.read(string(l.text), lowerASCII(string(l.text)), l.mysql)
	return display(t.structure(true)), !l.unclosed || l.escapedQuote
}

// display makes a shape printable UTF-8 of at most MaxText bytes.
func display(shape string) string {
	shape = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, shape)
	if len(shape) <= MaxText {
		return shape
	}
	const half = (MaxText - len(ellipsis)) / 2
	return strings.ToValidUTF8(shape[:half]+ellipsis+shape[len(shape)-half:], "")
}
