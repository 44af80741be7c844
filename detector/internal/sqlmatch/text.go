package sqlmatch

import (
	"regexp"
	"strings"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

var (
	layoutRemover = strings.NewReplacer(" ", "", `"`, "", "`", "")
	nonLetters    = regexp.MustCompile(`\PL`)
	// housekeeping leaves out DDL, VACUUM and the like, whose time is worth seeing.
	housekeeping = regexp.MustCompile(`(?i)^\W*($|(begin|start|commit|rollback|abort|end|savepoint|release|set|reset|show|use|discard|deallocate|select)\b)`)
	// mayWork finds those that can hold real work: SELECT rebuild_totals(), or BEGIN; CALL archive().
	mayWork = regexp.MustCompile(`(?i)\b(select|call)\b`)
)

// bareSQL leaves out what varies between ways of writing one query: case, spaces and quotes around names.
func bareSQL(text string) string { return layoutRemover.Replace(strings.ToLower(text)) }

// chore says whether a query's text shows that it only looks after a connection or a transaction.
type chore uint8

const (
	noChore chore = iota
	choreIfQuick
	sureChore
)

func choreOf(q *collector.Query) chore {
	switch {
	case q.Kind != collector.QueryOther || !housekeeping.MatchString(q.Text):
		return noChore
	case mayWork.MatchString(q.Text):
		return choreIfQuick
	}
	return sureChore
}

// namesAgree reports whether a query's first table is named as a part of a pattern is, as with wp_postmeta and wp:post_meta:*.
func namesAgree(glob, sql string) bool {
	const shortestName = 3
	_, from, _ := strings.Cut(strings.ToLower(sql), " from ")
	table, _, _ := strings.Cut(from, " ")
	table = stem(table)
	for part := range strings.FieldsFuncSeq(strings.ToLower(glob), func(r rune) bool { return strings.ContainsRune(keyshape.Separators+".*", r) }) {
		if name := stem(part); len(name) >= shortestName && strings.HasSuffix(table, name) {
			return true
		}
	}
	return false
}

// stem leaves the letters of a name, in the singular.
func stem(name string) string { return strings.TrimSuffix(nonLetters.ReplaceAllString(name, ""), "s") }

// endsInNumber reports whether a key's last part is a number that is short enough to be a row's id.
func endsInNumber(key []byte) bool {
	const longestID = 9
	rest := keyshape.WithoutNumber(key)
	digits := len(key) - len(rest)
	return digits > 0 && digits <= longestID && len(rest) > 0 && strings.IndexByte(":/_", rest[len(rest)-1]) >= 0
}
