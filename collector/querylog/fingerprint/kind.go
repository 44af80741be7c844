package fingerprint

import (
	"slices"
	"strings"

	"github.com/drover/drover/collector"
)

// maxWords is how many words of a shape decide its kind. Lists have been folded by then.
const maxWords = 1 << 16

// classify says what a shape does. Of several statements, a write decides, and otherwise the
// widest read.
func classify(words []string, mysql bool) collector.QueryKind {
	kind := collector.QueryOther
	for len(words) > 0 {
		end := slices.Index(words, ";")
		if end < 0 {
			end = len(words)
		}
		if k := classifyOne(words[:end], mysql); k != collector.QueryOther && (kind == collector.QueryOther || k < kind) {
			kind = k
		}
		words = words[min(end+1, len(words)):]
	}
	return kind
}

// appendWords cuts a shape into names, operators and single marks. A name keeps its quotes and dots.
func appendWords(words []string, shape string) []string {
	const operators = "<>=!~@-|&#"
	for i := 0; i < len(shape) && len(words) < maxWords; {
		start := i
		for i < len(shape) && (wordBytes[shape[i]] || strings.IndexByte(".\"`", shape[i]) >= 0) {
			if c := shape[i]; c == '"' || c == '`' {
				i += 1 + strings.IndexByte(shape[i+1:], c)
			}
			i++
		}
		if i == start {
			for i < len(shape) && strings.IndexByte(operators, shape[i]) >= 0 {
				i++
			}
		}
		if i = max(i, start+1); shape[start] != ' ' {
			words = append(words, shape[start:i])
		}
	}
	return words
}

func classifyOne(words []string, mysql bool) collector.QueryKind {
	if len(words) > 1 && words[0] == "set" && words[1] == "statement" { // MariaDB's SET STATEMENT max_statement_time=? FOR SELECT
		words = words[slices.Index(words, "for")+1:]
	}
	for len(words) > 0 && words[0] == "(" {
		words = words[1:]
	}
	if len(words) == 0 {
		return collector.QueryOther
	}
	switch words[0] {
	case "insert", "update", "delete", "replace", "merge", "truncate", "load":
		return collector.QueryWrite
	case "copy":
		if !slices.Contains(words, "to") {
			return collector.QueryWrite
		}
	case "select", "with", "table":
		return classifySelect(words)
	case "call", "execute":
		// MySQL logs the statement behind an EXECUTE as well.
		if slices.Contains(words, "?") && (words[0] == "call" || !mysql) {
			return collector.QueryRead
		}
	}
	return collector.QueryOther
}

func classifySelect(words []string) collector.QueryKind {
	word := func(i int) string {
		if i < 0 || i >= len(words) {
			return ""
		}
		return words[i]
	}
	var table, catalogue, function, filtered, equal, ranged bool
	// selects says for each open bracket whether it holds a query: EXTRACT(x FROM y) reads no table.
	selects := []bool{true}
	for i, w := range words {
		next := word(i + 1)
		switch w {
		case "(":
			selects = append(selects, next == "select" || next == "with")
			function = function || isUserFunction(word(i-1)) && hasValue(words[i+1:])
		case ")":
			selects = selects[:max(len(selects)-1, 1)]
		case "insert", "update", "delete", "merge":
			if before := word(i - 1); next != "(" && (before == "(" || before == ")") || before == "for" || before == "key" {
				return collector.QueryWrite
			}
		case "share":
			if before := word(i - 1); before == "for" || before == "key" || before == "in" {
				return collector.QueryWrite
			}
		case "from", "join", "table":
			name := i + 1
			for word(name) == "(" || word(name) == "only" || word(name) == "lateral" {
				name++
			}
			if !selects[len(selects)-1] && w == "from" || word(i-1) == "distinct" || !isName(word(name)) || word(name) == "select" {
				break
			}
			if isCatalogue(word(name)) {
				catalogue = true
			} else if word(name+1) != "(" && word(name) != "dual" {
				table = true
			}
		case "where", "on":
			filtered = true
		case "=", "<=>", "in":
			operand := i + 1
			for operand < i+maxDepth && isWrapper(word(operand), word(operand+1)) {
				operand++
			}
			equal = equal || filtered && (word(operand) == "?" || word(i-1) == "?") && word(i-1) != "not" &&
				(word(i-1) != "?" || word(operand) != "?")
		case "<", ">", "<=", ">=", "between", "like", "ilike", "regexp", "rlike", "similar", "against", "~", "~*", "~~", "@@", "@>", "<@", "&&":
			ranged = ranged || filtered
		}
	}
	switch {
	case catalogue && (!table || words[0] == "with"), !table && !function:
		return collector.QueryOther
	case table && equal && !ranged:
		return collector.QueryLookup
	}
	return collector.QueryRead
}

// isWrapper reports whether a word can stand between an equals sign and its value, as in
// "= ANY(ARRAY[?])" and "= lower(?)".
func isWrapper(word, next string) bool {
	return word == "(" || word == "[" || isName(word) && word != "select" && (next == "(" || next == "[" || next == "?")
}

// hasValue reports whether a value comes soon within the bracket that words are in.
func hasValue(words []string) bool {
	for _, w := range words[:min(len(words), maxDepth)] {
		if w == "?" || w == ")" {
			return w == "?"
		}
	}
	return false
}

func isName(word string) bool {
	return word != "" && (wordBytes[word[0]] || word[0] == '"' || word[0] == '`')
}

func isCatalogue(name string) bool {
	name = strings.TrimLeft(name, "\"`")
	schema, _, qualified := strings.Cut(name, ".")
	switch strings.TrimRight(schema, "\"`") {
	case "information_schema", "performance_schema", "mysql", "sys":
		return qualified
	}
	return strings.HasPrefix(name, "pg_")
}

// isUserFunction rules out keywords, and the built-in functions that drivers, pools and health
// checks call.
func isUserFunction(name string) bool {
	switch name {
	case "select", "from", "where", "and", "or", "not", "in", "any", "all", "as", "on", "values", "exists", "row", "when", "then", "else",
		"set_config", "current_setting", "version", "now", "current_timestamp", "sleep", "benchmark", "nextval", "currval", "setval",
		"last_insert_id", "get_lock", "release_lock", "is_free_lock", "is_used_lock", "master_pos_wait", "current_schemas",
		"cast", "convert", "convert_tz", "coalesce", "nullif", "if", "ifnull", "concat", "lower", "upper", "length", "repeat", "replace",
		"substring", "round", "abs", "count", "md5", "extract", "timediff", "date_trunc", "to_char", "to_timestamp", "format", "format_type",
		"generate_series", "unnest", "to_regclass", "to_regtype", "obj_description", "col_description", "varchar", "char", "numeric", "decimal":
		return false
	}
	return isName(name) && !isCatalogue(name) && (!strings.HasPrefix(name, "has_") || !strings.HasSuffix(name, "_privilege"))
}
