package unwrap

import "bytes"

// scanner finds the entries in a stream of JSON, however it is indented: objects by themselves, in
// an array, or in a list such as {"records":[...]}.
type scanner struct {
	limit int
	// object is the one in hand, without white space.
	object                     []byte
	depth                      int
	inString, escaped, midLine bool
	// listed is true once a list within an object has begun, and littered once there was text that is no JSON.
	listed, littered bool
}

// scan counts line ends in lines. An object that is torn or too long is not whole.
func (s *scanner) scan(p []byte, lines *uint64, take func(object []byte, whole bool)) {
	end := func(whole bool) {
		take(s.object, whole && len(s.object) <= s.limit)
		s.object, s.depth, s.inString, s.escaped = emptied(s.object), 0, false, false
	}
	for _, c := range p {
		switch {
		case c == '\n':
			if s.inString {
				end(false)
			}
			*lines, s.midLine = *lines+1, false
			continue
		case s.inString:
			s.inString, s.escaped = c != '"' || s.escaped, c == '\\' && !s.escaped
		case c <= ' ':
			s.midLine = true
			continue
		case c == '"':
			s.inString = true
		case c == '{':
			if s.depth > 0 && !s.midLine {
				end(false)
			}
			s.depth++
		case c == '[' && s.depth == 1 && endsInListName(s.object):
			s.object, s.depth, s.listed = s.object[:0], 0, true
		case s.depth == 0 && c != '[' && c != ']' && c != ',' && !s.listed:
			s.littered = true
		}
		if s.midLine = true; s.depth == 0 {
			continue
		}
		if len(s.object) <= s.limit {
			s.object = append(s.object, c)
		}
		if c == '}' && !s.inString {
			if s.depth--; s.depth == 0 {
				end(true)
			}
		}
	}
}

func endsInListName(object []byte) bool {
	for _, name := range [...]string{`"records":`, `"entries":`, `"events":`, `"logEvents":`} {
		if bytes.HasSuffix(object, []byte(name)) {
			return true
		}
	}
	return false
}
