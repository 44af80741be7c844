package fingerprint

import (
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
)

func textOf(dialect Dialect, sql string) string {
	return New(dialect).Fingerprint([]byte(sql), nil).Query.Text
}

func TestAValueIsHiddenHoweverItIsWritten(t *testing.T) {
	places := []string{
		"SET app.token = %", "SET LOCAL app.token TO %", "set a=%, b = %", "SET ROLE %", "SET TIME ZONE %", "SET @token := %", "BEGIN; SET a = %; SELECT 1",
		"ALTER ROLE ada SET app.token = %", "ALTER SYSTEM SET a TO %", "ALTER USER ada WITH PASSWORD %", "CREATE USER ada IDENTIFIED BY %", "NOTIFY orders, %",
		"SELECT id FROM users WHERE pw = % AND a = 1", "SELECT id FROM users WHERE pw<>%", "SELECT a FROM t WHERE b IN (1, %, %)", "SELECT a FROM t WHERE b NOT LIKE %",
		"SELECT a FROM t WHERE b BETWEEN % AND %", "SELECT a FROM t WHERE b = lower(%)", "SELECT a FROM t WHERE b = ANY(ARRAY[%])", "SELECT a || % FROM t",
		"SELECT a FROM t WHERE b IS DISTINCT FROM %", "SELECT a FROM t JOIN u ON u.b = % WHERE (c = %)", "SELECT a->>% FROM t", "SELECT %", "SELECT login(1, %)",
		"SELECT a FROM t WHERE b = (SELECT c FROM u WHERE d = %)", "SELECT a FROM t WHERE b = CAST(% AS text)", "UPDATE t SET a = %, b = % WHERE id = 1",
		"INSERT INTO t (a, b) VALUES (%, md5(%))", "INSERT INTO t SET a = %", "CALL login(%)", "EXECUTE find(%)", "ALTER TABLE t ALTER a SET DEFAULT %", "%",
		"UPDATE t SET a = CASE WHEN b = 1 THEN % ELSE % END",
		"SELECT a FROM t WHERE b IN (SELECT % UNION SELECT %)", "INSERT INTO t (a, b) SELECT 1, % ON CONFLICT DO NOTHING", "SELECT a FROM t WHERE b = {%,%}",
		"ALTER FUNCTION f() SET a TO %", "ALTER USER ada PASSWORD %=", "CREATE USER ada IDENTIFIED BY %(1", "SET a = %(1)",
	}
	values := []string{
		`"zqx"`, `"zqx@zqx.org"`, `"a ""zqx"" zqx"`, "`zqx`", "zqx", "zqx9f3k", "zqx_zqx", "zqx zqx", "zqx.zqx", "zqx.zqx@zqx.org", "12ab-zqx4-41d4-zqx",
		"‘zqx’", "“it's ‘zqx’ -- zqx”", "„zqx“", "«zqx, zqx»", "\x93zqx, zqx\x94", "ʼzqx, zqxʼ", "\u00a07777", "\xa07777", "\u202f7777", "\u200b7777", "\u3000'zqx'", "７７７７", "€7777",
	}
	for _, dialect := range []Dialect{PostgreSQL, MySQL} {
		for _, place := range places {
			for _, v := range values {
				sql := strings.ReplaceAll(place, "%", v)
				if text := textOf(dialect, sql); strings.Contains(text, "zqx") || strings.ContainsAny(text, "7７") {
					t.Errorf("%s gives %s", sql, text)
				}
			}
		}
	}
	for _, place := range []string{
		"SELECT crypt(%, salt) FROM t", "SELECT a FROM t WHERE % = pw", "SELECT a FROM t WHERE % = password", "SELECT a FROM t WHERE % = ANY(t.roles)", "SELECT CASE WHEN a THEN % END FROM t",
		"SELECT a FROM t WHERE b ? %", "SELECT a FROM t WHERE b @@ %", "SELECT * FROM login(%)", "SELECT password(%) FROM t", "PREPARE TRANSACTION %",
		"SELECT CASE a WHEN % THEN 1 END FROM t", "SELECT a FROM t WHERE b IN %",
	} {
		if text := textOf(PostgreSQL, strings.ReplaceAll(place, "%", `"zqx"`)); strings.Contains(text, "zqx") {
			t.Errorf("%s gives %s", place, text)
		}
	}
}

func TestStructureStays(t *testing.T) {
	for dialect, shapes := range map[Dialect][]string{
		PostgreSQL: {
			`SELECT "p"."id", "p"."name" FROM "shop_product" "p" INNER JOIN "brand" ON ("p"."brand_id" = "brand"."id") WHERE "p"."id" = ? ORDER BY "p"."id" ASC LIMIT ?`,
			`SELECT "id", "createdAt", count("id") AS "Order.count" FROM "Users" AS "User" WHERE lower("email") = ? AND "seen" > now() GROUP BY "id" LIMIT ?`,
			`INSERT INTO "t" ("a", "b") VALUES (?, DEFAULT) ON CONFLICT ("a") DO UPDATE SET "b" = EXCLUDED."b", "c" = CURRENT_TIMESTAMP RETURNING "id"`,
			`UPDATE stock SET count = count - ?, total = price * quantity, "n" = "n" + ? WHERE updated_at > created_at AND owner = ?::uuid`,
			"SELECT a, größe, 이름1 FROM t x JOIN u ON x.code = u.code LEFT JOIN v USING (id) WHERE b IN (SELECT c FROM w) AND d > now() - INTERVAL ? AND e IS NULL",
			"WITH r AS (SELECT a FROM t) SELECT CASE WHEN a > ? THEN a ELSE ? END, extract(epoch FROM ts), rank() OVER (PARTITION BY d) FROM r FOR UPDATE SKIP LOCKED",
			`INSERT INTO t (a) SELECT ? WHERE NOT EXISTS (SELECT ? FROM t WHERE "a" = ?) ON CONFLICT ("a") DO UPDATE SET b = ? RETURNING c`,
			"SELECT a FROM t WHERE id = ? FOR UPDATE NOWAIT", "SELECT a FROM t ORDER BY b LIMIT ? OFFSET ?",
			"SELECT a FROM t OFFSET ? ROWS FETCH FIRST ? ROWS ONLY", "SELECT load_product(?)", "SELECT ? AS one", "SHOW server_version",
			"CREATE TABLE t (id int PRIMARY KEY, body text DEFAULT ? NOT NULL, at timestamp with time zone)", "SET statement_timeout = ?", "SET search_path TO ?",
			"BEGIN ISOLATION LEVEL REPEATABLE READ", "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SAVEPOINT s1", "DISCARD ALL", "COMMIT",
		},
		MySQL: {
			"select `id`, `name` from `users` where `users`.`id` = ? and `deleted_at` is null limit ?", "SELECT @@version_comment LIMIT ?", "SET autocommit=?, @a = @@sql_mode",
			"INSERT INTO t (a, b) VALUES (?, ?) ON DUPLICATE KEY UPDATE b = VALUES(b)", "SELECT a FROM t WHERE b > NOW() - INTERVAL ? DAY LOCK IN SHARE MODE",
			"SET STATEMENT max_statement_time=? FOR SELECT a FROM t WHERE id = ?", "SELECT a FROM t FORCE INDEX (by_b) WHERE MATCH (b) AGAINST (? IN BOOLEAN MODE)",
		},
	} {
		for _, shape := range shapes {
			if got := textOf(dialect, strings.ReplaceAll(shape, "?", "'1'")); got != shape {
				t.Errorf("got  %s\nwant %s", got, shape)
			}
		}
	}
}

func TestHiddenNamesCountAsValues(t *testing.T) {
	f := New(PostgreSQL)
	one := f.Fingerprint([]byte(`SELECT a FROM t WHERE b IN ("ann")`), nil)
	other := f.Fingerprint([]byte(`SELECT a FROM t WHERE b IN ("bob", "cy")`), nil)
	if one.Query.Text != "SELECT a FROM t WHERE b IN (?)" || one.Query.Hash != other.Query.Hash || one.Args == other.Args {
		t.Errorf("want one query with two sets of values, got %+v and %+v", one.Query, other.Query)
	}
}

func TestAnySpaceIsASpace(t *testing.T) {
	for _, space := range []string{"\u00a0", "\xa0", "\u202f", "\u2003", "\ufeff"} {
		got := New(MySQL).Fingerprint([]byte(strings.ReplaceAll(" SELECT a FROM t WHERE id = 42 LIMIT 1", " ", space)), nil)
		if got.Query.Text != "SELECT a FROM t WHERE id = ? LIMIT ?" || got.Query.Kind != collector.QueryLookup || !slices.Contains(got.Literals, collector.HashLiteral([]byte("42"))) {
			t.Errorf("with %q: %+v", space, got.Query)
		}
	}
}
