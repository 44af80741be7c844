package origin

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
)

// MySQL's and MariaDB's error numbers.
const (
	mysqlSyntax          = 1064
	mysqlNeedsPrivilege  = 1227
	mysqlMixedCollations = 1267
	mysqlDeprecated      = 1287
	mysqlDeprecatedToo   = 1681
	mysqlCannotConvert   = 3988
)

// replicaStatus lists the replication sources on MariaDB, on MySQL, and on MySQL before 8.0.22.
var replicaStatus = [...]string{"SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"}

// These return a row on a replica, and need no privilege.
const (
	readOnly    = "SELECT 1 FROM DUAL WHERE CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR CONCAT(@@global.innodb_read_only) NOT IN ('0', 'OFF')"
	replicating = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Slave_running', 'Slaves_running') AND Value NOT IN ('0', 'OFF')"
)

type mySQL struct {
	SQL
	pool      *sql.DB
	limitTime string
	maxBytes  int64
	// dialect is the first of replicaStatus that the server may understand.
	dialect atomic.Int32
}

func newMySQL(c Config, dsn string) (source, error) {
	config, err := parseMySQL(dsn)
	if err != nil {
		return nil, errDSN
	}
	// The application's connection string may ask for any of these.
	config.InterpolateParams, config.MultiStatements, config.ParseTime, config.AllowAllFiles = false, false, false, false
	config.Logger = &mysql.NopLogger{}
	// The driver's commands that take no context, such as ROLLBACK, must end too.
	config.ReadTimeout, config.WriteTimeout = c.Timeout, c.Timeout
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, errDSN
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	pool.SetConnMaxIdleTime(idleTimeout)
	// A query runs on after its client has left. Each server reads only its own comment.
	limitTime := fmt.Sprintf("SET /*M! max_statement_time = %.3f */ /*!50708 max_execution_time = %d */", c.Timeout.Seconds(), c.Timeout.Milliseconds())
	return &mySQL{SQL: *c.SQL, pool: pool, limitTime: limitTime, maxBytes: c.MaxBytes}, nil
}

func parseMySQL(dsn string) (*mysql.Config, error) {
	scheme, _, _ := strings.Cut(dsn, "://")
	if scheme != "mysql" && scheme != "mariadb" {
		if scheme != dsn && !strings.Contains(dsn, "(") {
			return nil, errDSN // the URL of some other database
		}
		return mysql.ParseDSN(dsn)
	}
	u, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	config, err := mysql.ParseDSN(fmt.Sprintf("tcp(%s)%s?%s", u.Host, cmp.Or(u.EscapedPath(), "/"), u.Query().Encode()))
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return config, nil
}

func (*mySQL) admit([]string) error { return nil }

func (m *mySQL) fetch(ctx context.Context, captures []string) (Answer, error) {
	conn, err := m.pool.Conn(ctx)
	if err != nil {
		return Answer{}, explainMySQL(err)
	}
	defer conn.Close()
	answer, err := m.transact(ctx, conn, captures)
	// After a refusal, the next connection may reach the new primary.
	if _, failure := conn.ExecContext(ctx, "ROLLBACK"); failure != nil || errors.Is(err, ErrReplica) {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	if err != nil {
		return Answer{}, explainMySQL(err)
	}
	return answer, nil
}

func (m *mySQL) transact(ctx context.Context, conn *sql.Conn, captures []string) (Answer, error) {
	for _, statement := range []string{m.limitTime, "START TRANSACTION READ ONLY"} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return Answer{}, err
		}
	}
	if !m.AllowReplica {
		if err := m.refuseReplica(ctx, conn); err != nil {
			return Answer{}, err
		}
	}
	statement, err := conn.PrepareContext(ctx, m.Query)
	if err != nil {
		return Answer{}, err
	}
	defer statement.Close()
	answer, err := m.query(ctx, statement, captures)
	if err != nil {
		return Answer{}, err
	}
	return answer, refuseWarnings(ctx, conn)
}

func (m *mySQL) query(ctx context.Context, statement *sql.Stmt, captures []string) (Answer, error) {
	args := make([]any, len(captures))
	for i, capture := range captures {
		args[i] = capture
	}
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return Answer{}, err
	}
	defer rows.Close()
	if columns, err := rows.Columns(); err != nil || len(columns) != 1 {
		return Answer{}, cmp.Or(err, wrongColumns(len(columns)))
	}
	answer := Answer{Outcome: NotFound}
	for rows.Next() {
		var value []byte
		if err := rows.Scan(&value); err != nil {
			return Answer{}, err
		}
		if err := cell(answer.Outcome == Found, value, m.maxBytes); err != nil {
			return Answer{}, err
		}
		answer = Answer{Outcome: Found, Value: value}
	}
	return answer, rows.Err()
}

// refuseWarnings exists because the server only warns when it reads '42abc' as 42, or cuts a value short.
// When such an id finds no row, MariaDB may not warn, and the answer is "not found".
func refuseWarnings(ctx context.Context, conn *sql.Conn) error {
	rows, err := conn.QueryContext(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var level, message string
		var number int
		if err := rows.Scan(&level, &number, &message); err != nil {
			return err
		}
		if level != "Note" && number != mysqlDeprecated && number != mysqlDeprecatedToo {
			return fmt.Errorf("%w: it does not fit the column's type, or the query cuts a value short (warning %d)", ErrBadID, number)
		}
	}
	return rows.Err()
}

// refuseReplica runs in every transaction, because a primary can be demoted at any time.
func (m *mySQL) refuseReplica(ctx context.Context, conn *sql.Conn) error {
	err := refuseRows(ctx, conn, readOnly)
	if err != nil {
		return err
	}
	for i := m.dialect.Load(); int(i) < len(replicaStatus); i++ {
		if err = refuseRows(ctx, conn, replicaStatus[i]); errorNumber(err) != mysqlSyntax {
			m.dialect.Store(i)
			break
		}
	}
	if errorNumber(err) == mysqlNeedsPrivilege {
		return refuseRows(ctx, conn, replicating)
	}
	return err
}

func refuseRows(ctx context.Context, conn *sql.Conn, query string) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	if rows.Next() {
		return ErrReplica
	}
	return rows.Err()
}

func errorNumber(err error) uint16 {
	if cause, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return cause.Number
	}
	return 0
}

func explainMySQL(err error) error {
	cause, ok := errors.AsType[*mysql.MySQLError](err)
	switch {
	case sparesBreaker(err) || errors.Is(err, ErrReplica):
		return err
	case !ok:
		return connectionError(err)
	case cause.Number == mysqlMixedCollations || cause.Number == mysqlCannotConvert:
		return fmt.Errorf("%w: it does not fit the column's character set (error %d)", ErrBadID, cause.Number)
	default:
		return serverError(fmt.Sprint("error ", cause.Number), string(cause.SQLState[:]))
	}
}

func (m *mySQL) close() { _ = m.pool.Close() }
