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

	maxQueries = 2048
	ellipsis   = " ... "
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
	lexer   lexer
	queries map[uint64]*collector.Query
	// recent saves most lookups in queries.
	recent [256]struct {
		key   uint64
		query *collector.Query
	}
}

// New returns a Fingerprinter for a dialect.
func New(dialect Dialect) *Fingerprinter {
	return &Fingerprinter{lexer: lexer{mysql: dialect == MySQL}, queries: make(map[uint64]*collector.Query)}
}

// Fingerprint reads sql, in which $1 stands for params[0]. It keeps neither, and does not allocate
// for a shape that it has seen lately. Equal shapes have equal hashes, and mostly share a pointer.
func (f *Fingerprinter) Fingerprint(sql []byte, params []Param) Result {
	l := &f.lexer
	l.run(sql, params)
	key := xxh3.Hash(l.text)
	recent := &f.recent[key%uint64(len(f.recent))]
	if recent.key != key || recent.query == nil {
		recent.key, recent.query = key, f.queryOf(key)
	}
	result := Result{Query: recent.query, Literals: l.literals, Torn: l.unclosed && !l.escapedQuote}
	if !l.incomplete {
		result.Args = max(l.args, 1)
	}
	return result
}

// queryOf returns the query of the lexer's text, whose hash is key.
func (f *Fingerprinter) queryOf(key uint64) *collector.Query {
	query := f.queries[key]
	if query == nil {
		if len(f.queries) >= maxQueries {
			clear(f.queries)
		}
		shape := string(f.lexer.text)
		text := display(shape)
		query = &collector.Query{Text: text, Hash: xxh3.HashString(text), Kind: classify(shape, f.lexer.mysql)}
		f.queries[key] = query
	}
	return query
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
