package keyshape

import (
	"bytes"
	"slices"
)

// place is where a segment stands in its key.
type place struct{ first, last, afterID bool }

// cutPhrase is cut, but takes text with spaces in it, such as a title, for one id. It is not for keys
// whose only separator is the space.
func cutPhrase(key []byte) (s segment, rest []byte) {
	s, rest = cut(key)
	for len(rest) > 0 && string(s.separators) == " " {
		next, after := cut(rest)
		if !s.holdsID() && s.traits&upper == 0 && next.holdsID() {
			break // user 42
		}
		s.text, s.separators, s.traits = key[:len(key)-len(rest)+len(next.text)], next.separators, s.traits|next.traits|opaque
		rest = after
	}
	return s, rest
}

// cutAfter splits off the segment that follows prev.
func cutAfter(prev *segment, key []byte) (s segment, rest []byte) {
	if len(prev.separators) == 0 || prev.separators[0] == ' ' {
		return cut(key)
	}
	return cutPhrase(key)
}

// spell appends the glob for one segment, judged by its looks alone.
func (s *segment) spell(label []byte, at place) []byte {
	from, done := len(label), 0
	s.variables(at, func(start, end int) bool {
		label, done = append(append(label, s.text[done:start]...), '*'), end
		return true
	})
	label = append(label, s.text[done:]...)
	if s.traits&joiner != 0 {
		for i := from; i < len(label); i++ {
			if label[i] == '\\' { // as in the name of a PHP class
				label[i] = '?'
			}
		}
	}
	return append(label, s.separators...)
}

// variables yields the parts of the segment that a * stands for.
func (s *segment) variables(at place, yield func(start, end int) bool) {
	switch {
	case !s.holdsID():
		if at.last && !at.first && !at.afterID { // display:home and display:sale are two of a kind
			yield(0, len(s.text))
		}
		return
	case at.first && !at.last && isNamespace(s):
		return
	}
	before, _, after := s.split()
	if at.first && len(before) == 0 {
		if stem := WithoutNumber(s.text); len(stem) >= 3 && isWord(stem) {
			before, after = stem, nil
		}
	}
	start, end := len(before), len(s.text)-len(after)
	if s.traits&opaque != 0 { // free text: only a lower-case prefix is a name
		if end = len(s.text); !at.first && traitsOf(before)&(upper|nonASCII) != 0 {
			start = 0
		}
	} else if s.traits&joiner != 0 {
		for from, to := innerWords(s.text[start:end]); to > 0; from, to = innerWords(s.text[start:end]) {
			if !yield(start, start+from) {
				return
			}
			start += to
		}
	}
	yield(start, end)
}

// innerWords finds the first words that stand between two plain ids, with their joiners: _orders_ in 7_orders_42.
// to is zero if there are none. A random token may hold a word by chance, but hardly between such ids.
func innerWords(text []byte) (from, to int) {
	afterID, letters := false, 0
	for end := 0; end < len(text); end++ {
		start := end
		for end < len(text) && byteTraits[text[end]]&joiner == 0 {
			end++
		}
		piece := text[start:end]
		switch all := traitsOf(bytes.TrimPrefix(piece, []byte("0x"))); {
		case all&digit != 0 && (all&nonHex == 0 || all&nonASCII != 0): // the latter stands in for a sealed id
			if letters >= 3 {
				return from, start
			}
			from, afterID, letters = end, true, 0
		case afterID && all&lower != 0 && all&nonHex != 0 && isWord(piece):
			letters += len(piece)
		case !afterID || letters == 0 || !isWord(piece):
			afterID, letters = false, 0
		}
	}
	return 0, 0
}

// WithoutNumber cuts the digits off the end of text.
func WithoutNumber(text []byte) []byte {
	for len(text) > 0 && byteTraits[text[len(text)-1]]&digit != 0 {
		text = text[:len(text)-1]
	}
	return text
}

// isNamespace reports whether a key's first segment, though it has digits, may be a constant
// such as Django's version or "shop2".
func isNamespace(s *segment) bool {
	if s.traits&(opaque|nonASCII) != 0 || len(s.text) > 24 {
		return false
	}
	if len(s.text) <= 2 {
		return true
	}
	before, _, _ := s.split()
	return len(before) == 0 && s.traits&nonHex != 0 && byteTraits[s.text[0]]&digit == 0 && len(s.text) < 16 ||
		len(before) > 0 && len(s.text)-len(before) <= 12
}

// AnyVersion returns a glob as it would read had a second version been seen: api:v*:* for api:v1:*.
func AnyVersion(glob string) string {
	var out []byte
	for rest, first := []byte(glob), true; len(rest) > 0; {
		var s segment
		s, rest = cut(rest)
		text := s.text
		if start, end := s.version(place{first: first, last: len(rest) == 0}); end > 0 {
			text = slices.Concat(text[:start], []byte("*"), text[end:])
		}
		out, first = append(append(out, text...), s.separators...), first && len(text) == 0
	}
	return string(out)
}

// version returns where the number is in a segment that may be a version, such as v2, Django's 1 or app_3f9a2c1.
// end is zero for any other.
func (s *segment) version(at place) (start, end int) {
	if s.traits&digit == 0 || at.last {
		return 0, 0
	}
	switch stem := WithoutNumber(s.text); string(stem) {
	case "v", "V":
		return 1, len(s.text)
	case "", "ver", "version", "rev", "gen":
		if at.first && isNamespace(s) {
			return len(stem), len(s.text)
		}
	default:
		if at.first && isNamespace(s) {
			if before, _, after := s.split(); len(before) > 0 {
				return len(before), len(s.text) - len(after)
			}
		}
	}
	return 0, 0
}
