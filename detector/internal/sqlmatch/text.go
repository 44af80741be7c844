package sqlmatch

import (
	"regexp"
	"strings"

	"github.com/drover/drover/collector"
)

var (
	layoutRemover = strings.NewReplacer(" ", "", `"`, "", "`", "")
	// housekeeping leaves out DDL, VACUUM and the like, whose time is worth seeing.
	housekeeping = regexp.MustCompile(`(?i)^\W*($|(begin|start|commit|rollback|abort|end|savepoint|release|set|reset|show|use|discard|deallocate|select)\b)`)
)

// bareSQL leaves out what varies between ways of writing one query: case, spaces and quotes around names.
func bareSQL(text string) string { return layoutRemover.Replace(strings.ToLower(text)) }

// isHousekeeping reports whether a query only looks after a connection or a transaction.
func isHousekeeping(q *collector.Query) bool {
	return q.Kind == collector.QueryOther && housekeeping.MatchString(q.Text)
}
