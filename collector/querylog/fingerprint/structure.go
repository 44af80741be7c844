package fingerprint

import (
	"slices"
	"strings"
)

// The lexer takes out what the server reads as a value. But people also write values bare, or in the
// quotes of a name, and the log keeps those statements even if they fail. So a name shows only where it
// is known to be one: by its place, or because it stands in such a place elsewhere in the statement.

// objectWithin is the number of words that it takes to name what is created, as in CREATE OR REPLACE VIEW.
const objectWithin = 4

// place says what a statement, or a bracket in it, holds.
type place uint8

const (
	amongNames     place = iota // clauses and lists of columns, in which only a comparison leads to a value
	amongArguments              // of a function
	amongValues                 // VALUES, IN, a SELECT from no table, or a bracket within a value
	amongSettings               // SET, and every statement that is not about tables, such as ALTER ROLE
)

// scope is the state of one open bracket.
type scope struct {
	place place
	// inValue is true from a comparison to the end of its right side, and inBetween up to the AND of a BETWEEN.
	inValue, inBetween bool
}

// verdict is what a name's place tells of it.
type verdict uint8

const (
	structure verdict = iota
	doubtful          // a value, unless it is known as a name
	value
)

// statement judges the terms of one statement.
type statement struct {
	terms  []term
	beyond term
	scopes []scope
	// partial is true for a piece that the user has typed, whose beginning and end are unknown.
	partial bool
	// hasTable holds the index of each SELECT that has a FROM.
	hasTable map[int]bool
}

// structure returns the shape with a ? for each name that may be a value.
func (ts *terms) structure(partial bool) string {
	shape, terms, end := ts.shape, ts.list, ts.end
	var out []byte
	done := 0
	for len(terms) > 0 {
		n := slices.IndexFunc(terms, func(t term) bool { return t.text == ";" }) + 1
		if n == 0 {
			n = len(terms)
		}
		s := statement{terms: terms[:n], beyond: term{at: -1}, partial: partial}
		for i, hidden := range s.values() {
			if !hidden {
				continue
			}
			// The words and numbers of one value become one mark.
			t := &terms[i]
			if gap := shape[done:t.at]; done == 0 || gap != " " && strings.Trim(gap, "?@.:/+-") != "" {
				out = append(append(out, gap...), '?')
			}
			done = t.end()
		}
		terms = terms[n:]
	}
	if done == 0 && end == len(shape) {
		return shape
	}
	if out = append(out, shape[done:end]...); end < len(shape) {
		out = append(out, "..."...)
	}
	again := lexer{mysql: ts.mysql} // folds the lists that now hold only marks
	again.run(out, nil)
	return string(again.text)
}

// values reports of each term whether it must be hidden.
func (s *statement) values() []bool {
	s.scopes = []scope{{place: s.opening()}}
	s.findTables()
	verdicts := make([]verdict, len(s.terms))
	for i := range s.terms {
		t := &s.terms[i]
		if !t.isName() {
			s.step(i)
			continue
		}
		if before := s.at(i - 1); before.isName() && verdicts[i-1] != structure && !t.quoted && !s.is(i+1, "(") {
			verdicts[i] = value // John Smith
		} else {
			verdicts[i] = s.judge(i)
		}
	}
	known := s.knownNames(verdicts)
	hidden := make([]bool, len(s.terms))
	for i, v := range verdicts {
		hidden[i] = v == value || v == doubtful && !s.isKnown(&s.terms[i], known)
	}
	return hidden
}

func (s *statement) findTables() {
	s.hasTable = map[int]bool{}
	selects := []int{-1} // the latest in each open bracket
	for i := range s.terms {
		switch last := len(selects) - 1; s.terms[i].lower {
		case "(":
			selects = append(selects, -1)
		case ")":
			selects = selects[:max(last, 1)]
		case "select":
			selects[last] = i
		case "from":
			s.hasTable[selects[last]] = true
		}
	}
}

// knownNames says, of the name that each doubtful term begins with, whether it is structure elsewhere.
func (s *statement) knownNames(verdicts []verdict) map[string]bool {
	known := map[string]bool{"id": true, "excluded": true, "new": true, "old": true}
	for i, v := range verdicts {
		if v == doubtful && !known[s.terms[i].parts[0]] {
			known[s.terms[i].parts[0]] = false
		}
	}
	for i, v := range verdicts {
		for _, part := range s.terms[i].parts {
			if _, asked := known[part]; asked && v == structure {
				known[part] = true
			}
		}
	}
	return known
}

func (s *statement) isKnown(t *term, known map[string]bool) bool {
	if len(t.parts) > 1 {
		return t.quoted || s.partial || known[t.parts[0]]
	}
	name := t.parts[0]
	cut := strings.LastIndexByte(name, '_')
	return known[name] || cut > 0 && columnEndings[name[cut+1:]] && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") == ""
}

// opening returns the place in which the statement begins.
func (s *statement) opening() place {
	switch verb := s.at(0).lower; {
	case verb == "create", verb == "alter", verb == "drop":
		if slices.ContainsFunc(s.terms[:min(len(s.terms), objectWithin)], func(t term) bool { return tableObjects[t.lower] }) {
			return amongNames
		}
	case verb == "(", tableVerbs[verb], s.partial:
		return amongNames
	}
	return amongSettings
}

// step follows the keywords and marks between names.
func (s *statement) step(i int) {
	t, now := &s.terms[i], &s.scopes[len(s.scopes)-1]
	switch {
	case s.is(i, "(", "[", "{"):
		s.scopes = append(s.scopes, scope{place: s.placeWithin(i, *now)})
	case s.is(i, ")", "]", "}"):
		s.scopes = s.scopes[:max(len(s.scopes)-1, 1)]
	case t.lower == "select" && !s.hasTable[i] && !s.partial:
		*now = scope{place: amongValues}
	case t.lower == "select", s.is(i-1, "for") && tableVerbs[t.lower], now.place == amongValues && s.is(i, "on", "into", "returning"):
		*now = scope{place: amongNames}
	case t.lower == "and" && now.inBetween:
		now.inBetween = false
	case t.compares(), t.lower == "from" && s.is(i-1, "distinct"), t.lower == "to" && (s.is(i-2, "set") || s.is(i-1, "similar")),
		now.place == amongSettings && s.is(i, "to", "password", "by"):
		now.inValue, now.inBetween = true, now.inBetween || t.lower == "between"
	case t.text == ",", clauseWords[t.lower]:
		now.inValue = false
	}
}

// placeWithin returns the place within the bracket at i.
func (s *statement) placeWithin(i int, outer scope) place {
	before := s.at(i - 1)
	switch {
	case outer.place == amongSettings:
		return amongSettings
	case outer.inValue, outer.place == amongValues, s.is(i-1, "values", "value", "in", "array", "row"), s.is(i-2, "call", "execute"):
		return amongValues
	case before.isName() && !beforeColumnList[s.at(i-2).lower], s.is(i-1, "if", "replace", "left", "right", "login", "password"):
		return amongArguments
	}
	return outer.place
}

func (s *statement) judge(i int) verdict {
	t, before, after, now := &s.terms[i], s.at(i-1), s.at(i+1), s.scopes[len(s.scopes)-1]
	switch {
	case after.text == "@" && after.at == t.end(), before.text == "@" && s.at(i-2).end() == before.at && (s.at(i-2).isName() || s.at(i-2).keyword || s.is(i-2, "?")):
		return value // an address
	case before.text == "::", before.text == "@" && before.end() == t.at:
		return structure // a type, or a variable
	case now.place == amongSettings:
		if !now.inValue && (s.is(i+1, "=", ":=", "to", "(") && i > 0 || s.is(i-1, "reset")) {
			return structure
		}
		return value
	case after.text == "(" && !t.quoted, s.is(i-1, "as", "collate"):
		return structure
	case now.inValue, now.place == amongValues:
		// A type may have two words, and nobody writes a value as a sum.
		if before.isName() && !t.quoted || s.isSum(i-1) || s.isSum(i+1) || after.text == "(" {
			return structure
		}
		return doubtful
	case s.is(i-1, "in", "values"), s.is(i-1, "when") && s.is(i+1, "then"):
		return doubtful
	case t.quoted && len(t.parts) == 1 && s.mayBeString(i, now):
		return doubtful
	}
	return structure
}

// mayBeString judges a quoted name in a place where a bare one is a column.
func (s *statement) mayBeString(i int, now scope) bool {
	switch {
	case strings.ContainsAny(s.terms[i].text, "@/:=") && !s.is(i-1, "from", "join"):
		return true
	case s.is(i-1, "?", "@@", "%", "is", "comment", "transaction"): // to PostgreSQL, ? asks for a key in JSON
		return true
	case now.place == amongArguments:
		return !s.is(i-1, "distinct", "by", "from") && (!s.is(i-1, "(") || !columnFunctions[s.at(i-2).lower])
	case s.is(i+1, "=", "<>", "!=", "like", "ilike", "in"): // "admin" = ANY(roles)
		other := i + 2
		for other < i+maxDepth && (s.is(other, "(") || s.is(other+1, "(")) {
			other++
		}
		return s.at(other).isName() && !s.at(other).quoted || s.is(other, "password", "login", "user", "role", "key", "value", "type")
	}
	return false
}

// isSum reports whether the term at i is a sign of arithmetic, with spaces around it.
func (s *statement) isSum(i int) bool {
	return s.is(i, "+", "-", "*", "/") && s.at(i-1).end() < s.at(i).at && s.at(i).end() < s.at(i+1).at
}

// at returns the term at i, or an empty one beyond the ends.
func (s *statement) at(i int) *term {
	if i < 0 || i >= len(s.terms) {
		return &s.beyond
	}
	return &s.terms[i]
}

func (s *statement) is(i int, words ...string) bool { return slices.Contains(words, s.at(i).lower) }
