// Package keyshape learns the patterns that keys follow, and writes them as Redis globs.
package keyshape

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

// traits is a set of the kinds of byte in a piece of a key.
type traits uint8

const (
	lower traits = 1 << iota
	upper
	digit
	joiner    // joins words within a segment
	separator // ends a segment
	opaque    // cannot stand in a glob as itself, or marks an address or an encoding
	nonASCII
	nonHex
)

var byteTraits = func() (table [256]traits) {
	for i := range table {
		switch c := byte(i); {
		case c >= '0' && c <= '9':
			table[c] = digit
		case c >= 'a' && c <= 'f':
			table[c] = lower
		case c >= 'A' && c <= 'F':
			table[c] = upper
		case c >= 'g' && c <= 'z':
			table[c] = lower | nonHex
		case c >= 'G' && c <= 'Z':
			table[c] = upper | nonHex
		case c >= utf8.RuneSelf:
			table[c] = nonASCII | nonHex
		case bytes.IndexByte([]byte(Separators), c) >= 0:
			table[c] = separator
		case bytes.IndexByte([]byte(joiners), c) >= 0:
			table[c] = joiner | nonHex
		default:
			table[c] = opaque | nonHex
		}
	}
	return table
}()

// segment is the text between separators, with the separators that follow it.
type segment struct {
	text, separators []byte
	traits           traits
}

// cut splits the first segment off key.
func cut(key []byte) (s segment, rest []byte) {
	end, all := 0, traits(0) // unlike a field of s, all stays in a register
	for ; end < len(key) && byteTraits[key[end]] != separator; end++ {
		all |= byteTraits[key[end]]
	}
	s.traits = all
	next := end
	for next < len(key) && byteTraits[key[next]] == separator {
		next++
	}
	s.text, s.separators = key[:end], key[end:next]
	return s, key[next:]
}

// holdsID reports whether some part of the segment looks like an id rather than a name.
func (s *segment) holdsID() bool {
	switch {
	case s.traits&digit != 0:
		isVersion := len(s.text) <= 3 && len(s.text) > 1 && s.text[0]|0x20 == 'v' && len(s.separators) > 0
		return !isVersion
	case s.traits&opaque != 0, len(s.text) > 64, s.traits&nonHex == 0 && len(s.text) >= 8:
		return true
	case s.traits&nonASCII != 0:
		return !utf8.Valid(s.text)
	}
	return s.traits&(lower|upper) == lower|upper && len(s.text) >= 12 && !wordCase(s.text)
}

// wordCase tells the capitals of camelCase from those of base64.
func wordCase(text []byte) bool {
	capitals := 0
	for _, c := range text[1:] {
		if byteTraits[c]&upper != 0 {
			capitals++
		}
	}
	return capitals*4 <= len(text)
}

func traitsOf(text []byte) (all traits) {
	for _, c := range text {
		all |= byteTraits[c]
	}
	return all
}

func isWord(text []byte) bool {
	all := traitsOf(text)
	switch {
	case len(text) == 0:
		return true
	case all&(digit|opaque|separator) != 0, len(text) > 32, all&nonHex == 0 && len(text) >= 8:
		return false
	case all&nonASCII != 0:
		return utf8.Valid(text)
	}
	return all&lower == 0 || wordCase(text)
}

// split parts a segment that holds an id into the id and the words around it: "user_", "42" and
// "_profile".
func (s *segment) split() (before, id, after []byte) {
	if s.traits&joiner == 0 || s.traits&opaque != 0 && bytes.IndexByte(s.text, '@') >= 0 {
		return nil, s.text, nil
	}
	start, end := 0, len(s.text)
	for i, c := range s.text {
		if byteTraits[c]&joiner != 0 {
			if !isWord(s.text[start:i]) {
				break
			}
			start = i + 1
		}
	}
	for i := end - 1; i > start; i-- {
		if byteTraits[s.text[i]]&joiner != 0 {
			if word := s.text[i+1 : end]; len(word) < 3 || !isWord(word) {
				break
			}
			end = i
		}
	}
	if start == 1 { // the sign of a negative number
		start = 0
	}
	return s.text[:start], s.text[start:end], s.text[end:]
}

// ID hashes the part of key that most likely names the cached thing: its last id or, without
// one, its last segment. So product:42, product:null:42 and lock_42 agree.
func ID(key []byte) uint64 { return xxh3.Hash(findIDs(key, nil).likeliest) }

// MaxIDs is the most that IDs returns.
const MaxIDs = collector.MaxIDs

// IDs appends the hashes of the parts of key that a query for it might hold as a literal: ID
// first, then its other ids, and its tails such as home:main in display:home:main.
func IDs(ids []uint64, key []byte) []uint64 {
	var room [2 * MaxIDs][]byte
	found := findIDs(key, room[:0])
	ids = append(ids, xxh3.Hash(found.likeliest))
	for _, parts := range [...][][]byte{found.all, found.tails[:]} {
		for _, part := range parts {
			if len(part) == 0 || len(ids) == MaxIDs || bytes.Equal(part, found.likeliest) {
				continue
			}
			if hash := xxh3.Hash(part); !slices.Contains(ids, hash) {
				ids = append(ids, hash)
			}
		}
	}
	return ids
}

type idParts struct {
	likeliest []byte
	// all holds each id, bare and with the words joined to it. tails are the key's ends after the last id.
	all   [][]byte
	tails [3][]byte
}

// findIDs gathers as many of all as room has the capacity for.
func findIDs(key []byte, room [][]byte) idParts {
	found, sawID := idParts{all: room}, false
	for first := true; len(key) > 0; {
		s, rest := cut(key)
		namespace := first && len(rest) > 0 && isNamespace(&s)
		if first = first && len(s.text) == 0; s.holdsID() && !namespace {
			_, found.likeliest, _ = s.split()
			if sawID, found.tails = true, [3][]byte{}; len(found.all)+2 <= cap(found.all) {
				found.all = append(found.all, found.likeliest, s.text)
			}
		} else if found.tails = [3][]byte{key, found.tails[0], found.tails[1]}; !sawID {
			found.likeliest = s.text
		}
		key = rest
	}
	return found
}
