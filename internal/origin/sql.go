package origin

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	quotedOrComment = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"[^"]*"|` + "`[^`]*`" + `|--[^\n]*|/\*.*?\*/`)
	startsAsQuery   = regexp.MustCompile(`(?i)^[\s(]*(select|with)\b`)
	numbered        = regexp.MustCompile(`\B\$(\d+)`)
	keywordDSN      = regexp.MustCompile(`^\w+\s*=`)

	errDSN = errors.New("the connection string is not valid: write postgres://user:password@host/db or mysql://user:password@host/db, " +
		"percent-encode the password, and check the options and the files they name")
)

// check finds mistakes early. It is the server that enforces one statement and no writes.
func (s *SQL) check(names []string) error {
	if (s.DSNEnv == "") == (s.DSNFile == "") {
		return errors.New("an SQL origin needs exactly one of dsn_env and dsn_file")
	}
	if err := checkSecretSource(s.DSNEnv, s.DSNFile); err != nil {
		return fmt.Errorf("the connection string: %w", err)
	}
	code := strings.TrimRight(quotedOrComment.ReplaceAllString(s.Query, " "), "; \t\r\n")
	if !startsAsQuery.MatchString(code) || strings.Contains(code, ";") {
		return errors.New("the origin's query must be one SELECT statement")
	}
	parameters := 0
	for _, match := range numbered.FindAllStringSubmatch(code, -1) {
		n, _ := strconv.Atoi(match[1]) // too large a number gives the largest
		parameters = max(parameters, n)
	}
	if parameters == 0 && len(names) > 0 { // otherwise ? may be PostgreSQL's operator
		parameters = strings.Count(code, "?")
	}
	if parameters != len(names) {
		return fmt.Errorf("the origin's query has %d parameters and match has %d captures: "+
			"write $1, $2 (PostgreSQL) or ? (MySQL) for each capture, in order and without quotes", parameters, len(names))
	}
	return nil
}

func newSQLSource(c Config, _ []string) (source, error) {
	dsn, err := readSecret(c.SQL.DSNEnv, c.SQL.DSNFile)
	if err != nil {
		return nil, fmt.Errorf("the connection string: %w", err)
	}
	if strings.HasPrefix(dsn, "postgres://") || strings.HasPrefix(dsn, "postgresql://") || keywordDSN.MatchString(dsn) {
		return newPostgres(c, dsn)
	}
	return newMySQL(c, dsn)
}

// cell judges a row. found says whether one came before it, and value is nil for NULL.
func cell(found bool, value []byte, maxBytes int64) error {
	switch {
	case found:
		return fmt.Errorf("%w: it returned several rows", errBadResult)
	case value == nil:
		return fmt.Errorf("%w: it returned NULL", errBadResult)
	case int64(len(value)) > maxBytes:
		return tooLarge(maxBytes)
	default:
		return nil
	}
}

func wrongColumns(n int) error { return fmt.Errorf("%w: it returned %d columns", errBadResult, n) }

// serverError explains an error by its code alone, because a server's message quotes ids and values.
func serverError(code, state string) error {
	var hint string
	switch {
	case strings.HasPrefix(state, "22"):
		return fmt.Errorf("%w: it does not fit the column's type, or the query cannot convert a value (%s)", ErrBadID, code)
	case strings.HasPrefix(state, "28"):
		hint = "check the user and the password"
	case state == "25006":
		hint = "the query tries to write or to lock"
	case strings.HasPrefix(state, "42"), state == "3D000":
		hint = "check the query, the names of the database, tables and columns, and the user's privileges"
	case state == "57014", state == "70100":
		hint = "the query ran too long or was cancelled"
	case state == "53300", state == "08004":
		hint = "it has too many connections"
	default:
		hint = "see its log"
	}
	return fmt.Errorf("the database answered with %s: %s", code, hint)
}
