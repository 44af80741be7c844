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
		if s, part = cutPhrase(part); s.holdsID() {
			return true
		}
	}
	return false
}

// Variables yields the start and the end of each part of key that, by its looks, tells it from the
// other keys of its pattern. A key that is a pattern of its own is one such part.
func Variables(key []byte) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		var s segment
		at, more := place{first: true}, true
		for rest, depth := key, 0; more && len(rest) > 0; depth++ {
			offset := len(key) - len(rest)
			if depth == maxDepth {
				yield(offset, len(key))
				return
			}
			s, rest = cutAfter(&s, rest)
			at.last = len(rest) == 0
			varies := false
			s.variables(at, func(start, end int) bool {
				varies, more = true, more && (start == end || yield(offset+start, offset+end))
				return more
			})
			if !varies && at.last && !at.afterID && len(s.text) > 0 {
				yield(offset, offset+len(s.text))
			}
			_, versionEnd := s.version(at)
			at.first, at.afterID = depth == 0 && len(s.text) == 0, at.afterID || varies && versionEnd == 0
		}
	}
}
