package querylog

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/unwrap"
	"github.com/drover/drover/internal/bench/sqllog"
)

// mysqlRead is all that a Reader gave.
type mysqlRead struct {
	statements []collector.Statement
	literals   [][]uint64
	texts      []string
	unparsed   uint64
	remedy     string
	err        error
}

func readMySQL(in io.Reader, opts Options) (got mysqlRead) {
	got.err = NewReader(in, opts).Run(context.Background(), func(b *collector.Batch) *collector.Batch {
		for _, s := range b.Statements {
			got.statements, got.texts = append(got.statements, s), append(got.texts, s.Query.Text)
			got.literals = append(got.literals, slices.Clone(b.Literals(&s)))
		}
		if got.unparsed += b.Unparsed; b.State != nil {
			got.remedy = b.State.Remedy
		}
		return b
	})
	return got
}

func mysqlSample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "mysql", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readMySQLSample(t *testing.T, name string) mysqlRead {
	t.Helper()
	got := readMySQL(bytes.NewReader(mysqlSample(t, name)), Options{Zone: time.FixedZone("KST", 9*3600)})
	if got.err != nil || got.unparsed != 0 {
		t.Fatalf("%s: error %v, %d unparsed", name, got.err, got.unparsed)
	}
	return got
}

type mysqlExpected struct {
	Statements []struct {
		Verb, Table string
		Values      []string
		Rows        int32 `json:"rows_returned"`
	}
	EdgeKeys []*string `json:"edge_first_ten_display_keys"`
	Files    []string  `json:"files_with_exact_workload"`
}

func loadMySQLExpected(t *testing.T) (want mysqlExpected) {
	t.Helper()
	if err := json.Unmarshal(mysqlSample(t, "expected.json"), &want); err != nil {
		t.Fatal(err)
	}
	return want
}

// withoutSetUp drops the statement that switched the log on.
func (r mysqlRead) withoutSetUp() mysqlRead {
	if len(r.texts) > 0 && strings.HasPrefix(r.texts[0], "set global") {
		r.statements, r.literals, r.texts = r.statements[1:], r.literals[1:], r.texts[1:]
	}
	return r
}

func TestMySQLSamplesHoldTheWorkload(t *testing.T) {
	want := loadMySQLExpected(t)
	for _, name := range want.Files {
		got := readMySQLSample(t, name).withoutSetUp()
		if len(got.statements) != len(want.Statements) {
			t.Fatalf("%s: %d statements: %q", name, len(got.texts), got.texts)
		}
		slow := strings.Contains(name, ".slow.")
		for i, w := range want.Statements {
			s, rows := got.statements[i], int32(collector.UnknownRows)
			if slow && w.Verb == "select" {
				rows = w.Rows
			}
			if !strings.Contains(s.Query.Text, w.Table) || s.Rows != rows || s.Conn == 0 || slow != (s.Duration > 0) ||
				s.WholeSeconds != strings.HasPrefix(name, "mariadb") {
				t.Errorf("%s: statement %d is %q, %+v", name, i, s.Query.Text, s)
			}
			if at := s.Time.UTC().Format(time.DateTime); at < "2027-01-02 07:05" || at > "2027-01-02 07:09" {
				t.Errorf("%s: statement %d ran at %s", name, i, at)
			}
			for _, value := range w.Values {
				if !slices.Contains(got.literals[i], collector.HashLiteral([]byte(value))) {
					t.Errorf("%s: statement %d lacks %q", name, i, value)
				}
			}
		}
	}
}

func TestMySQLSamplesWithAwkwardLiterals(t *testing.T) {
	keys := loadMySQLExpected(t).EdgeKeys
	for _, name := range []string{"mariadb-10.11.general.edge.text.log", "mysql-9.6.general.edge.text.log", "mysql-9.6.slow.edge.text.log"} {
		got := readMySQLSample(t, name).withoutSetUp()
		if len(got.texts) != 16 {
			t.Fatalf("%s: %q", name, got.texts)
		}
		for i, key := range keys {
			if got.texts[i] != "SELECT payload FROM product_display WHERE display_key = ?" ||
				key != nil && !slices.Equal(got.literals[i], []uint64{collector.HashLiteral([]byte(*key))}) {
				t.Errorf("%s: statement %d is %q, with %x", name, i, got.texts[i], got.literals[i])
			}
		}
	}
}

func TestMySQLSamplesInAnyChunksAndLineEnds(t *testing.T) {
	for name, count := range map[string]int{
		"mariadb-10.11.general.edge-cli": 9, "mariadb-10.11.general.edge-restart": 4, "mariadb-10.11.general.edge-twodb": 7,
		"mariadb-10.11.slow.edge-cli": 7, "mariadb-10.11.slow.edge-restart": 4, "mariadb-10.11.slow.edge-twodb": 6,
		"mysql-9.6.general.edge-cli": 10, "mysql-9.6.general.edge-restart": 8, "mysql-9.6.general.edge-twodb": 9,
		"mysql-9.6.slow.edge-cli": 8, "mysql-9.6.slow.edge-restart": 6, "mysql-9.6.slow.edge-twodb": 9,
	} {
		name += ".text.log"
		got := readMySQLSample(t, name)
		saved := "\ufeff" + strings.ReplaceAll(string(mysqlSample(t, name)), "\n", "\r\n") + "\r\n"
		again := readMySQL(iotest.OneByteReader(strings.NewReader(saved)), Options{})
		if len(got.texts) != count || !slices.Equal(got.texts, again.texts) || again.unparsed != 0 {
			t.Errorf("%s: want %d, got %q, and with CRLF %q", name, count, got.texts, again.texts)
		}
	}
}

const (
	generalAt  = "2027-01-02T07:00:00.250000Z\t   12 Query\t"
	slowUser   = "# User@Host: app[app] @  [10.0.0.1]  Id:    12\n"
	slowTiming = "# Query_time: 2.500000  Lock_time: 0.000000 Rows_sent: 0  Rows_examined: 0\n"
	slowAt     = "# Time: 2027-01-02T07:00:02.750000Z\n" + slowUser + slowTiming + "SET timestamp=1798873200;\n"
)

func TestMySQLFraming(t *testing.T) {
	const lookup, shape = "SELECT a FROM t WHERE k = ", "SELECT a FROM t WHERE k = ?"
	huge := strings.Repeat("x", MaxRecord)
	for kind, frame := range map[string][2]string{"general": {generalAt, "\n"}, "slow": {slowAt, ";\n"}} {
		head, end := frame[0], frame[1]
		good, fake := head+lookup+"1"+end, "\n"+head+"SELECT secret"+end
		for name, c := range map[string]struct {
			log             string
			count, unparsed int
		}{
			"records in a literal":        {head + lookup + "'a" + fake + fake + "b'" + end + good, 2, 0},
			"records in double quotes":    {head + lookup + `"it's` + fake + `\"` + fake + `"` + end + good, 2, 0},
			"a record in a comment":       {head + "/* " + fake + "*/" + lookup + "1" + end + good, 2, 0},
			"a banner in a literal":       {head + lookup + "'\nd, Version: 8 started with:\nsecret'" + end + good, 2, 0},
			"a header as a comment":       {head + "SELECT a\n" + slowUser + "FROM t -- it's\n# it's\nWHERE k = 1" + end + good, 2, 0},
			"torn, then numbers":          {head + lookup + "'secret\n" + good + good, 2, 1},
			"torn, then strings":          {head + lookup + "'a\n" + good + head + lookup + "'secret'" + end + good, 3, 1},
			"torn, then an escaped quote": {head + lookup + "'a\n" + head + lookup + `' secret\' '` + end + good, 2, 1},
			"torn twice":                  {head + lookup + "'a\n" + good + head + lookup + "'secret\n" + good, 2, 2},
			"torn, then a long way":       {head + lookup + "'a\n" + strings.Repeat(good, 20_000), 20_000, 1},
			"a torn header":               {good + head[:30] + "\n" + good, 2, 1},
			"a torn end":                  {good + head + lookup, 1, 1},
			"no last line end":            {strings.TrimSpace(good + good), 2, 0},
			"a torn start":                {"secret';\n" + good, 1, 1},
			"an oversized line":           {head + lookup + "'" + huge + "\nsecret'" + end + good, 2, 0},
			"many lines, oversized":       {head + lookup + "'" + strings.Repeat(huge[:999]+"\n", 1100) + fake + "'" + end + good, 2, 0},
		} {
			got := readMySQL(strings.NewReader(c.log), Options{})
			if len(got.texts) != c.count || got.unparsed != uint64(c.unparsed) || !slices.Equal(slices.Compact(got.texts), []string{shape}) {
				t.Errorf("%s, %s: %d statements, %d unparsed, error %v: %.200q", kind, name, len(got.statements), got.unparsed, got.err, got.texts[:min(3, len(got.texts))])
			}
		}
	}
}

func TestMySQLVariants(t *testing.T) {
	const sql, unknown = "SELECT a FROM t WHERE k = 1;\n", collector.UnknownRows
	for name, c := range map[string]struct {
		log, start string
		whole      bool
		rows       int32
		weight     uint32
	}{
		"8.0 slow":           {slowAt + sql, "07:00:00.25", false, 0, 1},
		"5.6 gives the end":  {"# Time: 270102 16:00:03\n" + slowUser + slowTiming + "SET insert_id=4,timestamp=1798873203;\n" + sql, "07:00:00.5", true, 0, 1},
		"5.0 has local time": {"# Time: 270102  9:00:03\n" + slowUser + slowTiming + "use db;\n" + sql, "00:00:00.5", true, 0, 1},
		"MariaDB gives the start": {
			"# User@Host: a[a] @ h []\n# Thread_id: 12  Schema: s  QC_hit: No\n" + slowTiming + "SET timestamp=1798873200;\n" + sql, "07:00:00", true, 0, 1,
		},
		"Percona, failed and sampled": {
			slowUser + "# Schema: s  Last_errno: 1146  Killed: 0\n" + slowTiming + "# Log_slow_rate_type: query  Log_slow_rate_limit: 20\n" +
				"SET timestamp=1798873203.25;\n" + sql, "07:00:00.75", false, unknown, 20,
		},
		"an aggregate":      {slowAt + "SELECT COUNT(*) FROM t WHERE k = 1;\n", "07:00:00.25", false, unknown, 1},
		"SELECT INTO":       {slowAt + "SELECT a INTO @a FROM t WHERE k = 1;\n", "07:00:00.25", false, unknown, 1},
		"5.7 general":       {"2027-01-02T16:00:00.250000+09:00   12 Query\t" + sql, "07:00:00.25", false, unknown, 1},
		"5.5 general":       {"270102  9:00:00\t   11 Quit\t\n\t\t   12 Query       " + sql, "00:00:00", true, unknown, 1},
		"before a time":     {"\t\t   12 Execute\t" + sql + "270102 16:00:01\t   12 Close stmt\t\n", "07:00:00", true, unknown, 1},
		"Prepare is no run": {strings.Replace(generalAt, "Query", "Prepare", 1) + "SELECT '\n" + generalAt + "'\n" + generalAt + sql, "07:00:00.25", false, unknown, 1},
	} {
		got := readMySQL(strings.NewReader(c.log), Options{Zone: time.FixedZone("KST", 9*3600)})
		if len(got.statements) != 1 || got.unparsed != 0 {
			t.Fatalf("%s: %+v", name, got)
		}
		s := got.statements[0]
		start := s.Time.UTC().Format("2006-01-02 15:04:05.99")
		if start != "2027-01-02 "+c.start || s.WholeSeconds != c.whole || s.Rows != c.rows || s.Weight != c.weight || s.Conn != 12 {
			t.Errorf("%s: at %s, %+v", name, start, s)
		}
	}
}

func TestMySQLRemedies(t *testing.T) {
	for log, want := range map[string]string{
		"mysqld, Version: 8.4.3 (x). started with:\n": "slow_query_log = ON",
		"270102 16:00:01\t   12 Query\tSELECT 1\n":    "--query-log.timezone",
		"\t\t   12 Query\tSELECT 1\n":                 "no time",
	} {
		if got := readMySQL(strings.NewReader(log), Options{}); !strings.Contains(got.remedy, want) {
			t.Errorf("%q: the remedy is %q", log, got.remedy)
		}
	}
	if got := readMySQL(bytes.NewReader(mysqlSample(t, "mariadb-10.11.slow.edge-cli.text.log")), Options{}); got.remedy != "" {
		t.Errorf("a slow log needs no zone, but the remedy is %q", got.remedy)
	}
}

func TestMySQLLivePauses(t *testing.T) {
	out := &output{opts: Options{Live: true}, clock: newClock(nil), batch: collector.NewBatch()}
	m := recogniseMySQL([]byte(strings.TrimSpace(slowUser)), out, 0)
	for _, step := range []struct {
		text                 string
		quiet                time.Duration
		statements, unparsed uint64
	}{
		{slowAt + "SELECT a\n", time.Hour, 0, 0},
		{"FROM t WHERE k = ';\n", time.Hour, 0, 0},
		{"';\n", settleTime, 1, 0},
		{slowAt + "SELECT ';\n" + slowAt + "SELECT 1;\n", settleTime, 1, 0},
		{"", maxDoubt, 2, 1},
	} {
		for line := range strings.Lines(step.text) {
			out.line++
			m.line(&unwrap.Line{Text: []byte(strings.TrimSuffix(line, "\n"))})
		}
		if m.flush(step.quiet); out.statements != step.statements || out.batch.Unparsed != step.unparsed {
			t.Fatalf("after %q: %d statements, %d unparsed", step.text, out.statements, out.batch.Unparsed)
		}
	}
}

// Whatever a well-quoted literal holds, it is one value of one statement.
func FuzzMySQLLiteral(f *testing.F) {
	f.Add("a\n" + generalAt + "SELECT 'b'\n")
	f.Add("a;\n" + slowAt + "SELECT \\;\n" + slowAt)
	f.Fuzz(func(t *testing.T, value string) {
		sql := "SELECT '" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value) + "';\n"
		for _, head := range []string{generalAt, slowAt} {
			got := readMySQL(strings.NewReader(head+sql+head+sql), Options{})
			if !slices.Equal(got.texts, []string{"SELECT ?", "SELECT ?"}) || got.unparsed != 0 {
				t.Fatalf("%q, %d unparsed", got.texts, got.unparsed)
			}
		}
	})
}

func FuzzMySQLLog(f *testing.F) {
	for _, name := range []string{"mariadb-10.11.general", "mariadb-10.11.slow", "mysql-9.6.general", "mysql-9.6.slow"} {
		f.Add(mysqlSample(f, name+".edge-twodb.text.log"))
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		got := readMySQL(bytes.NewReader(log), Options{})
		if lines := bytes.Count(log, []byte("\n")) + 1; len(got.statements) > lines || got.unparsed > uint64(lines) {
			t.Fatalf("%d statements and %d unparsed from %d lines", len(got.statements), got.unparsed, lines)
		}
	})
}

func BenchmarkMySQL(b *testing.B) {
	for name, format := range map[string]sqllog.Format{"general": sqllog.MySQLGeneral(), "slow": sqllog.MySQLSlow()} {
		b.Run(name, func(b *testing.B) {
			var log bytes.Buffer
			want, err := format.Write(&log, 10e6)
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(log.Len()))
			b.ReportAllocs()
			for b.Loop() {
				got := 0
				err := NewReader(bytes.NewReader(log.Bytes()), Options{}).Run(b.Context(), func(batch *collector.Batch) *collector.Batch {
					got += len(batch.Statements)
					return batch
				})
				if err != nil || got != want {
					b.Fatalf("%d of %d statements, error %v", got, want, err)
				}
			}
		})
	}
}
