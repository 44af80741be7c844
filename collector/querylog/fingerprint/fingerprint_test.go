package fingerprint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/drover/drover/collector"
)

func TestTextAndLiterals(t *testing.T) {
	for _, c := range []struct {
		dialect   Dialect
		sql, text string
		literals  []string
	}{
		{PostgreSQL, "/* a /* b */ c */ Select a\n\tFROM t1 WHERE id =  '42' ; -- d", "Select a FROM t1 WHERE id = ?", []string{"42"}},
		{PostgreSQL, "SELECT a-1, -2, 1.5e-3, .5, 0xFF FROM t", "SELECT a-?, ?, ?, ?, ? FROM t", []string{"1", "-2", "1.5e-3", ".5", "0xFF"}},
		{PostgreSQL, `SELECT $$it's$$, $a$ $$ $a$, E'a\'\x41\n', U&'\0041', B'01', 'a''\'`, "SELECT ?, ?, ?, ?, ?, ?", []string{"it's", " $$ ", "a'A\n", "A", "01", `a'\`}},
		{PostgreSQL, `x = ANY( '{a,"b c","e\"f"}' ) AND "Y" = '{1}'`, `x = ANY(?) AND "Y" = ?`, []string{"a", "b c", `e"f`, "{1}"}},
		{PostgreSQL, "a IN (1, 2,3) OR b in ('x'::uuid, 'y'::uuid)", "a IN (?) OR b in (?::uuid)", []string{"1", "2", "3", "x", "y"}},
		{PostgreSQL, "(a, b) IN ((1, 2), (3, 4))", "(a, b) IN ((?, ?))", []string{"1", "2", "3", "4"}},
		{PostgreSQL, "INSERT INTO t VALUES (1, now()), (NULL, DEFAULT), (2, f(3)) RETURNING id", "INSERT INTO t VALUES (?, now()) RETURNING id", []string{"1", "2", "3"}},
		{PostgreSQL, "a IS NOT NULL AND b = true", "a IS NOT NULL AND b = ?", nil},
		{PostgreSQL, "CREATE ROLE r PASSWORD 'p'", "CREATE ROLE ? PASSWORD ?", []string{"p"}},
		{PostgreSQL, "COPY t FROM stdin;\nalice\n\\.", "COPY t FROM stdin", nil},
		{PostgreSQL, `SELECT 'a\'secret\'b'`, "SELECT ? ...", []string{`a\`, "b"}},
		{MySQL, "SELECT /*! '*/ x' */ `a b` FROM t WHERE a = \"x\\\"\" AND b = _binary'\\0' # c", "SELECT `a b` FROM t WHERE a = ? AND b = ?", []string{`x"`, "\x00"}},
		{MySQL, "SELECT 'cut sh", "SELECT ?", []string{"cut sh"}},
	} {
		got := New(c.dialect).Fingerprint([]byte(c.sql), nil)
		var want []uint64
		for _, literal := range c.literals {
			want = append(want, collector.HashLiteral([]byte(literal)))
		}
		text := got.Query.Text
		if verb, _, _ := strings.Cut(c.text, " "); !keywords[strings.ToLower(verb)] {
			text, _ = Part(c.dialect, c.sql)
		}
		if text != c.text || !slices.Equal(got.Literals, want) || got.Args == 0 {
			t.Errorf("%s: got %q with %x, want %q with %x", c.sql, text, got.Literals, c.text, want)
		}
	}
}

func TestArgs(t *testing.T) {
	f := New(PostgreSQL)
	args := func(sql string, params ...Param) uint64 { return f.Fingerprint([]byte(sql), params).Args }
	want := args("a = 42 AND b = null")
	if args("a = $2 AND b = $1", Param{Null: true}, Param{Value: []byte("42")}) != want || args("a = '42' AND b = NULL") != want {
		t.Error("the same values hash differently")
	}
	if args("f(1, 2)") == args("f(2, 1)") || args("f(true)") == args("f(false)") {
		t.Error("different values hash alike")
	}
	if args("a = $1") != 0 || args("a = $1", Param{Value: []byte("x"), Cut: true}) != 0 {
		t.Error("unknown parameters have a hash")
	}
}

func TestKind(t *testing.T) {
	for kind, statements := range map[collector.QueryKind][]string{
		collector.QueryOther: {
			"", "SELECT 1", "BEGIN", "SET a = 1", "SELECT 1 FROM dual", "SELECT @@version", "select set_config('a', 'b', false)", "SELECT pg_sleep(1)",
			"SELECT oid FROM pg_catalog.pg_type WHERE typname = 'a'", "SELECT 1 FROM `information_schema`.`tables`", "SELECT extract(epoch FROM ts)",
		},
		collector.QueryWrite: {
			"update t set a = 1", "SELECT a FROM t WHERE id = 1 FOR UPDATE", "SELECT a FROM t LOCK IN SHARE MODE",
			"WITH d AS (DELETE FROM t RETURNING a) SELECT a FROM d", "SELECT a FROM t; INSERT INTO t VALUES (1)",
		},
		collector.QueryRead: {
			"SELECT a FROM t", "SELECT a FROM t WHERE b = 1 AND c > 2", "SELECT load_product(7)", "SELECT * FROM shop.load_product(7)",
			"SELECT a FROM t JOIN u ON t.id = u.id WHERE 1 = 1", "SELECT a FROM t WHERE b NOT IN (1)",
		},
		collector.QueryLookup: {
			`SELECT "a" FROM "public"."t" WHERE "t"."id" = $1 LIMIT $2`, "SELECT a->>'b' FROM t WHERE id IN (1, 2) AND s <> 3",
			"BEGIN; SELECT a FROM t WHERE id = ANY($1); COMMIT", "SET STATEMENT max_statement_time=3 FOR SELECT a FROM t WHERE id = 7",
		},
	} {
		for _, sql := range statements {
			if got := New(PostgreSQL).Fingerprint([]byte(sql), nil).Query.Kind; got != kind {
				t.Errorf("%s: kind %d, want %d", sql, got, kind)
			}
		}
	}
}

func TestBounds(t *testing.T) {
	f := New(MySQL)
	columns, n := strings.Repeat("`t`.`Column`, ", 250), 0
	if allocs := testing.AllocsPerRun(1000, func() {
		n++
		f.Fingerprint(fmt.Appendf(nil, "SELECT %s a FROM t%d", columns, n), nil)
	}); allocs > 20 {
		t.Errorf("a new shape allocates %v times", allocs)
	}
	kept, held := map[*collector.Query]bool{}, 0
	for _, s := range f.shapes {
		kept[s.query] = true
	}
	for _, r := range f.recent {
		kept[r.query] = true
	}
	delete(kept, nil)
	for q := range kept {
		held += len(q.Text)
	}
	if held > maxHeld || held < maxHeld/2 {
		t.Errorf("%d bytes of queries are kept", held)
	}
	long := []byte("SELECT " + strings.Repeat("é, ", MaxText) + "a FROM t WHERE b IN ('it''s', 2)")
	if text := f.Fingerprint(long, nil).Query.Text; len(text) > MaxText || !strings.HasSuffix(text, "b IN (?)") {
		t.Errorf("a long query shows in %d bytes", len(text))
	}
	if n := testing.AllocsPerRun(10, func() { f.Fingerprint(long, nil) }); n != 0 {
		t.Errorf("a known shape allocates %v times", n)
	}
}

// FuzzSecretNeverShows hides a secret among any bytes in each kind of string and comment, and cuts
// the statement anywhere.
func FuzzSecretNeverShows(f *testing.F) {
	f.Add("a'b\\", "*/ \"$$\n", uint16(60))
	f.Fuzz(func(t *testing.T, before, after string, cut uint16) {
		const secret = "hunter"
		value := before + " " + secret + " " + after
		doubled := strings.ReplaceAll(value, "'", "''")
		escaped := strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`).Replace(value)
		comment := strings.NewReplacer("\n", "", "\r", "", "*", "").Replace(value)
		for dialect, hidden := range map[Dialect][]string{
			PostgreSQL: {"'" + doubled + "'", "U&'" + doubled + "'", "E'" + escaped + "'", "$q$" + strings.ReplaceAll(value, "q", "") + "$q$", "--" + comment + "\n", "/* /* */ " + comment + " */"},
			MySQL:      {"'" + escaped + "'", `"` + escaped + `"`, "#" + comment + "\n", "-- " + comment + "\n", "/* " + comment + " */", "/*! '" + escaped + "' */"},
		} {
			fp := New(dialect)
			fp.Fingerprint([]byte(before+after), nil)
			for _, h := range hidden {
				sql := []byte("SELECT a FROM t WHERE b IN (" + h + ", " + h + ") AND c = " + h)
				for _, part := range [][]byte{sql, sql[:int(cut)%len(sql)]} {
					if text := fp.Fingerprint(part, nil).Query.Text; strings.Contains(text, secret[:3]) || !utf8.ValidString(text) {
						t.Fatalf("%q gives %q", part, text)
					}
				}
			}
		}
	})
}
