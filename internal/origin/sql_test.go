package origin

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

func database(t *testing.T, dsn, query string) Config {
	t.Helper()
	file := writeFile(t, filepath.Join(t.TempDir(), "dsn"), dsn+"\n")
	return Config{SQL: &SQL{DSNFile: file, Query: query}, MaxBytes: 100, Timeout: 20 * time.Second}
}

// testTable checks what both databases have in common. param is the dialect's first parameter.
func testTable(t *testing.T, db *testenv.Database, param string) {
	t.Helper()
	db.Exec(t, `INSERT INTO t (id, txt, doc) VALUES (42, ' é✓ ', '{"b":  1, "a": 2}'), (0, '', NULL), (7, NULL, NULL), (8, REPEAT('x', 101), NULL)`)
	selecting := func(columns, where string) *Loader {
		return open(t, database(t, db.DSN, "SELECT "+columns+" FROM t WHERE "+where+param+";"))
	}
	l := selecting("txt", "id = ")
	for range tripFailures {
		for _, id := range []string{"42abc", secret, "42 OR 1=1", "42'; --", "42\x00", "\xff"} {
			wantFailure(t, l, id, "does not fit")
		}
	}
	wantAnswer(t, l, "42", Found, " é✓ ")
	wantAnswer(t, l, "0", Found, "")
	wantAnswer(t, l, "43", NotFound, "")
	wantFailure(t, l, "7", "returned NULL")
	wantFailure(t, l, "8", "size limit")
	db.Exec(t, "UPDATE t SET txt = 'new' WHERE id = 42")
	wantAnswer(t, l, "42", Found, "new")

	wantAnswer(t, selecting("bin", "id = "), "1", Found, "\x00\xff\\x")
	wantAnswer(t, selecting("doc", "id = "), "42", Found, `{"b":  1, "a": 2}`)
	wantAnswer(t, selecting("id", "txt = "), "new", Found, "42")
	wantAnswer(t, selecting("id", "txt = "), "' OR ''='", NotFound, "")
	wantFailure(t, selecting("id", "id > "), "0", "several rows")
	wantFailure(t, selecting("id, txt", "id = "), "43", "2 columns")
	wantFailure(t, selecting("REPEAT('x', 1000000)", "id = "), "42", "size limit")
	wantFailure(t, selecting(secret, "id = "), "42", "check the query")
	wantFailure(t, selecting("wipe()", "id = "), "42", "tries to write")
	wantAnswer(t, l, "42", Found, "new")
}

// testTimeout checks that the query also ends on the server. running counts such queries.
func testTimeout(t *testing.T, db *testenv.Database, sleep, running string) {
	t.Helper()
	c := database(t, db.DSN, sleep)
	c.Timeout = 200 * time.Millisecond
	wantFailure(t, open(t, c), "600", "")
	pool := db.Open(t)
	testenv.Eventually(t, 3*time.Second, "the query to end", func() bool {
		var n int
		return pool.QueryRowContext(t.Context(), running).Scan(&n) == nil && n == 0
	})
}

func wantReplica(t *testing.T, dsn, query string) {
	t.Helper()
	c := database(t, dsn, query)
	wantFailure(t, open(t, c), "a", "allow_replica")
	c.SQL.AllowReplica = true
	wantAnswer(t, open(t, c), "a", Found, "a")
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t, "bytea_output=escape")
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, txt text, bin bytea, doc json)", `INSERT INTO t (id, bin) VALUES (1, '\x00ff5c78')`,
		"CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t; SELECT 1'")
	testTable(t, db, "$1")
	testTimeout(t, db, "SELECT pg_sleep($1)", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

	const echo = "SELECT $1::text"
	keywords := fmt.Sprintf("host=127.0.0.1 port=%d dbname=postgres sslmode=disable password=%s user=", db.Port, secret)
	wantAnswer(t, open(t, database(t, keywords+"shop", echo)), "a", Found, "a")
	wantFailure(t, open(t, database(t, keywords+secret, echo)), "a", "check the user")
	wantReplica(t, testenv.PostgresReplica(t, db).DSN, echo)
}

const mysqlEcho = "SELECT CONCAT(?)"

// reader adds a user who may only select, and returns its URL.
func reader(t *testing.T, db *testenv.Database) string {
	t.Helper()
	db.Exec(t, "GRANT SELECT ON shop.* TO reader@'127.0.0.1' IDENTIFIED BY 'p@ss/:'")
	return fmt.Sprintf("mysql://reader:p%%40ss%%2F:@127.0.0.1:%d/shop?parseTime=true", db.Port)
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, txt text, bin blob, doc json) CHARSET utf8mb4", "INSERT INTO t (id, bin) VALUES (1, x'00ff5c78')",
		"CREATE TABLE other (id int)", "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM other; RETURN 1; END")
	testTable(t, db, "?")
	wantAnswer(t, open(t, database(t, db.DSN, "SELECT txt FROM t WHERE id = ?")), "9999x", NotFound, "") // no row, and so no warning
	testTimeout(t, db, "SELECT BENCHMARK(1e10, MD5(?))", "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT BENCHMARK%'")

	dsn := reader(t, db)
	wantFailure(t, open(t, database(t, fmt.Sprintf("reader:%s@tcp(127.0.0.1:%d)/shop", secret, db.Port), mysqlEcho)), "a", "check the user")
	wantAnswer(t, open(t, database(t, dsn, "SELECT CAST(? AS DATE)")), "2020-01-02", Found, "2020-01-02")

	l := open(t, database(t, dsn, mysqlEcho))
	wantAnswer(t, l, "a", Found, "a")
	db.Exec(t, "SET GLOBAL read_only = 1")
	wantFailure(t, l, "a", "allow_replica")
	wantReplica(t, dsn, mysqlEcho)
	db.Exec(t, "SET GLOBAL read_only = 0")
	wantAnswer(t, l, "a", Found, "a")
}
