package collector

import (
	"time"

	"github.com/zeebo/xxh3"
)

const (
	// MaxLiterals is the number of a statement's literals that are kept for matching with keys.
	MaxLiterals = 128

	batchStatements = 256
)

// QueryKind is what a statement does, in the terms that matter to a cache.
type QueryKind uint8

// The kinds of query.
const (
	QueryOther  QueryKind = iota // BEGIN, SET, SELECT 1, DDL, and reads of the system catalogue
	QueryWrite                   // changes rows, or locks them
	QueryRead                    // reads a table
	QueryLookup                  // reads a table by values that must be equal, with no range
)

// Query is the shape that many statements share. It holds no literal and no comment.
type Query struct {
	Text string
	Hash uint64 // of Text
	Kind QueryKind
}

// UnknownRows is Statement.Rows where the log has no count.
const UnknownRows = -1

// Statement is one execution in a database's log. Of its literals and parameters it holds only hashes.
type Statement struct {
	// Time is when it began.
	Time Time
	// Duration is zero if the log does not say.
	Duration time.Duration
	// Query never changes, and may be kept.
	Query *Query
	// Args is a hash of all its literals and parameters, in order. It is zero if it has parameters
	// that the log leaves out.
	Args uint64
	// Conn tells connections apart. Zero means unknown.
	Conn uint32
	Rows int32
	// Weight is the number of executions it stands for: 1 unless the log is sampled.
	Weight uint32
	// WholeSeconds is true when Time may be up to a second early.
	WholeSeconds bool

	literalCount uint8
	literals     uint32 // offset in Batch.literals
}

// HashLiteral hashes a literal's value, without quotes or escapes, or a part of a key.
func HashLiteral(value []byte) uint64 { return xxh3.Hash(value) }

// AddStatement appends a statement with the hashes of its literals, a Weight of 1 and UnknownRows.
// The caller fills in the rest through the pointer, which is valid until the next AddStatement.
func (b *Batch) AddStatement(literals []uint64) *Statement {
	literals = literals[:min(len(literals), MaxLiterals)]
	b.Statements = append(b.Statements, Statement{
		Rows: UnknownRows, Weight: 1, literalCount: uint8(len(literals)), literals: uint32(len(b.literals)),
	})
	b.literals = append(b.literals, literals...)
	return &b.Statements[len(b.Statements)-1]
}

// Literals returns the hashes of the literals of one of b's statements. They are valid until b is reset.
func (b *Batch) Literals(s *Statement) []uint64 {
	return b.literals[s.literals : s.literals+uint32(s.literalCount)]
}

// CopyStatement appends a copy of one of from's statements.
func (b *Batch) CopyStatement(from *Batch, s *Statement) {
	copied := *s
	copied.literals = uint32(len(b.literals))
	b.Statements, b.literals = append(b.Statements, copied), append(b.literals, from.Literals(s)...)
}
