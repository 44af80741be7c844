package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// SQL is an origin that loads each value from a table, with bound parameters.
type SQL struct {
	DB *sql.DB
	// Driver is "pgx" for PostgreSQL, and "mysql" for MySQL and MariaDB. The caller links it in.
	Driver string
	// Table goes into statements as it stands.
	Table string
	// Latency is how long the database takes over a row that exists.
	Latency time.Duration
}

// Stock creates the table, with the ids 1 to n and the named ones.
func (s SQL) Stock(ctx context.Context, n int, named ...string) error {
	if _, err := s.DB.ExecContext(ctx, "CREATE TABLE "+s.Table+" (id varchar(64) PRIMARY KEY, body text)"); err != nil {
		return fmt.Errorf("create %s: %w", s.Table, err)
	}
	var rows []string
	var values []any
	for _, id := range append(numbered(n), named...) {
		rows = append(rows, "("+s.parameter(len(values)+1)+", "+s.parameter(len(values)+2)+")")
		values = append(values, id, string(madeUpValue(id)))
	}
	if _, err := s.DB.ExecContext(ctx, "INSERT INTO "+s.Table+" VALUES "+strings.Join(rows, ", "), values...); err != nil { //nolint:gosec // The values are bound.
		return fmt.Errorf("stock %s: %w", s.Table, err)
	}
	return nil
}

// Load implements Origin.
func (s SQL) Load(ctx context.Context, id string) ([]byte, error) {
	sleep := "SLEEP"
	if s.Driver == "pgx" {
		sleep = "pg_sleep"
	}
	query := "SELECT body, " + sleep + "(" + s.parameter(1) + ") FROM " + s.Table + " WHERE id = " + s.parameter(2)
	var value, slept []byte
	err := s.DB.QueryRowContext(ctx, query, s.Latency.Seconds(), id).Scan(&value, &slept) //nolint:gosec // The id is a bound parameter.
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrNotFound
	}
	return value, err
}

func (s SQL) parameter(n int) string {
	if s.Driver == "pgx" {
		return fmt.Sprintf("$%d", n)
	}
	return "?"
}
