package origin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// messageSlack is room for protocol messages that hold no value.
const messageSlack = 64 << 10

type postgres struct {
	SQL
	pool     *pgxpool.Pool
	begin    string
	maxBytes int64
}

func newPostgres(c Config, dsn string) (source, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, errDSN
	}
	config.MinConns, config.MinIdleConns, config.MaxConns, config.MaxConnIdleTime = 0, 0, maxConnections, idleTimeout
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, c.Timeout)
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "drover")
	params["client_encoding"] = cmp.Or(params["client_encoding"], "UTF8")
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		conn.PgConn().Frontend().SetMaxBodyLen(int(2*c.MaxBytes + messageSlack)) // bytea comes as hex
		return nil
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, errDSN
	}
	// Nothing is kept in the session, and each transaction asks about recovery: behind a pooler,
	// one connection can lead to a different server each time.
	begin := fmt.Sprintf("BEGIN READ ONLY; SET LOCAL statement_timeout = %d; SET LOCAL bytea_output = hex; SELECT pg_is_in_recovery()", c.Timeout.Milliseconds())
	return &postgres{SQL: *c.SQL, pool: pool, begin: begin, maxBytes: c.MaxBytes}, nil
}

func (*postgres) admit([]string) error { return nil }

func (p *postgres) fetch(ctx context.Context, captures []string) (Answer, error) {
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return Answer{}, p.explain(err)
	}
	defer pooled.Release() // which closes a connection that is still in a transaction
	conn := pooled.Conn().PgConn()
	defer func() { _ = conn.Exec(ctx, "ROLLBACK").Close() }()
	results, err := conn.Exec(ctx, p.begin).ReadAll()
	if err != nil {
		return Answer{}, p.explain(err)
	}
	if !p.AllowReplica && !isPrimary(results) {
		_ = conn.Close(ctx) // the next connection may reach the new primary
		return Answer{}, ErrReplica
	}
	return p.query(ctx, conn, captures)
}

func isPrimary(results []*pgconn.Result) bool {
	for _, result := range results {
		if len(result.Rows) == 1 && len(result.Rows[0]) == 1 {
			return string(result.Rows[0][0]) == "f"
		}
	}
	return false
}

// query sends and receives text, so the server parses each id as its column's type, and a value
// arrives as the server writes it.
func (p *postgres) query(ctx context.Context, conn *pgconn.PgConn, captures []string) (Answer, error) {
	params := make([][]byte, len(captures))
	for i, capture := range captures {
		params[i] = []byte(capture)
	}
	rows := conn.ExecParams(ctx, p.Query, params, nil, nil, nil)
	answer, err := p.read(rows)
	if _, failure := rows.Close(); failure != nil {
		return Answer{}, p.explain(failure)
	}
	return answer, err
}

func (p *postgres) read(rows *pgconn.ResultReader) (Answer, error) {
	columns := rows.FieldDescriptions()
	if len(columns) != 1 {
		return Answer{}, wrongColumns(len(columns))
	}
	answer := Answer{Outcome: NotFound}
	for rows.NextRow() {
		value := bytes.Clone(rows.Values()[0])
		if value != nil && columns[0].DataTypeOID == pgtype.ByteaOID {
			var err error
			if value, err = hex.AppendDecode([]byte{}, bytes.TrimPrefix(value, []byte(`\x`))); err != nil {
				return Answer{}, fmt.Errorf("%w: its bytea is not in hex format", errBadResult)
			}
		}
		if err := cell(answer.Outcome == Found, value, p.maxBytes); err != nil {
			return Answer{}, err
		}
		answer = Answer{Outcome: Found, Value: value}
	}
	return answer, nil
}

func (p *postgres) explain(err error) error {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverError("SQLSTATE "+cause.Code, cause.Code)
	}
	if _, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return tooLarge(p.maxBytes)
	}
	return connectionError(err)
}

func (p *postgres) close() { p.pool.Close() }
