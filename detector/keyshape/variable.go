package keyshape

import (
	"iter"
	"slices"
)

// IsID reports whether a part of a key looks like an id rather than a name.
func IsID(part []byte) bool {
	if len(part) > len("v22") && slices.ContainsFunc(part, func(c byte) bool { return byteTraits[c]&digit != 0 }) {
		return true // the usual case, found early
	}
	for len(part) > 0 {
		var s segment
		if s, part = cut(part); s.holdsID() {
			return true
		}
	}
	return false
}

// Variables yields the start and the end of each part of key that, by its looks, tells it from the
// other keys of its pattern. A key that is a pattern of its own is one such part.
func Variables(key []byte) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		first, sawID := true, false
		for rest, depth := key, 0; len(rest) > 0; depth++ {
			at := len(key) - len(rest)
			if depth == maxDepth {
				yield(at, len(key))
				return
			}
			var s segment
			s, rest = cut(rest)
			start, end, varies := s.variable(first, len(rest) == 0, sawID)
			if !varies && len(rest) == 0 && !sawID {
				start, end, varies = 0, len(s.text), true
			}
			if varies && end > start && !yield(at+start, at+end) {
				return
			}
			first, sawID = depth == 0 && len(s.text) == 0, sawID || varies
		}
	}
}
