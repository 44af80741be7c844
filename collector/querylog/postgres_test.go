package querylog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/drover/drover/collector"
)

// pgLog is all that a reader has handed over.
type pgLog struct {
	statements []collector.Statement
	literals   [][]uint64
	unparsed   uint64
	remedy     string
}

func (l *pgLog) sink(b *collector.Batch) *collector.Batch {
	for i := range b.Statements {
		l.statements, l.literals = append(l.statements, b.Statements[i]), append(l.literals, slices.Clone(b.Literals(&b.Statements[i])))
	}
	if l.unparsed += b.Unparsed; b.State != nil {
		l.remedy = b.State.Remedy
	}
	return b
}

func readPG(t *testing.T, in io.Reader, opts Options) *pgLog {
	t.Helper()
	var log pgLog
	r := NewReader(in, opts)
	r.out.clock.local = time.UTC
	r.out.clock.now = func() time.Time { return time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC) }
	if err := r.Run(t.Context(), log.sink); err != nil {
		t.Fatal(err)
	}
	return &log
}

func pgSample(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "postgres", name))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func pgHashes(values ...string) (hashes []uint64) {
	for _, v := range values {
		hashes = append(hashes, collector.HashLiteral([]byte(v)))
	}
	return hashes
}

var pgWorkloads = []string{
	"pg15.csvlog.statement.extended.csv", "pg18.csvlog.duration.simple.csv", "pg18.jsonlog.statement-kst.extended.json",
	"pg15.stderr-debian.both.extended.log", "pg15.stderr-rds.duration.simple.log", "pg18.stderr-epoch.statement.extended.log",
	"pg18.stderr-pgbadger.duration.simple.log", "pg18.stderr-debian.statement-plus04.simple.log",
}

func TestPostgresWorkload(t *testing.T) {
	const values = "M S M N M S M M M S M N M S M M M S M N 1 2 900001 3 900002 4 900003 5 900004 1 shoes 1 2 3"
	want := pgHashes(append(strings.Fields(strings.NewReplacer("M", "home:main", "S", "home:sale", "N", "home:new").Replace(values)), "O'Brien boots", "2")...)
	recorded := time.Date(2027, 1, 2, 7, 5, 0, 0, time.UTC)
	for _, name := range pgWorkloads {
		data := pgSample(t, name)
		saved := "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n") + "\r\n"
		for _, in := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(strings.NewReader(saved))} {
			log := readPG(t, in, Options{})
			if len(log.statements) != 33 || log.unparsed != 0 || log.remedy != "" || !slices.Equal(slices.Concat(log.literals...), want) {
				t.Fatalf("%s: %d statements, %d unparsed, remedy %q, or other literals", name, len(log.statements), log.unparsed, log.remedy)
			}
			for _, s := range log.statements {
				if s.Time.UTC().Sub(recorded).Abs() > 5*time.Minute || s.Conn == 0 || s.Args == 0 || (s.Duration == 0) != strings.Contains(name, "statement") {
					t.Fatalf("%s: %+v", name, s)
				}
			}
			if text := log.statements[30].Query.Text; text != "SELECT id, name FROM categories WHERE slug = ?" {
				t.Errorf("%s: %q", name, text)
			}
		}
	}
}

func TestPostgresOddValues(t *testing.T) {
	want := pgHashes("it's", "a, $2 = 'b'", "line1\nline2", `back\slash`, `dq"x`, "상품", "", "x\n# Time: 2020-01-01T00:00:00.000000Z\ny;", strings.Repeat("k", 100))
	for _, name := range []string{
		"pg18.csvlog.edge.extended.csv", "pg18.jsonlog.edge.simple.json", "pg18.stderr-debian.edge.simple.log",
		"pg18.stderr-debian.edge.extended.log", "pg18.stderr-debian.edge-verbose.extended.log",
	} {
		if log := readPG(t, bytes.NewReader(pgSample(t, name)), Options{}); log.unparsed != 0 || !slices.Equal(slices.Concat(log.literals[:10]...), want) {
			t.Errorf("%s: other literals, or %d unparsed", name, log.unparsed)
		}
	}
	for name, want := range map[string]struct {
		statements int
		remedy     string
	}{"portal.extended": {1, ""}, "psql.simple": {5, ""}, "terse.extended": {17, "log_error_verbosity"}, "maxlen8.extended": {17, "cuts the parameters"}} {
		log := readPG(t, bytes.NewReader(pgSample(t, "pg18.stderr-debian.edge-"+name+".log")), Options{})
		if len(log.statements) != want.statements || !strings.Contains(log.remedy, want.remedy) || (log.remedy == "") != (want.remedy == "") {
			t.Errorf("%s: %d statements, remedy %q", name, len(log.statements), log.remedy)
		}
	}
}

func TestPostgresShapes(t *testing.T) {
	const at = "2027-01-02 07:00:00.500 UTC "
	const csv = `2027-01-02 07:00:00.500 UTC,"u","d",7,"h",a.b,1,"SELECT",2027-01-02 07:00:00 UTC,6/3,0,LOG,00000,"statement: SELECT `
	const json = `{"timestamp":"2027-01-02 07:00:00.500 UTC","pid":7,"error_severity":"LOG","message":"statement: SELECT `
	const plain = "27-01-02 07:00:00.5 7 0s -1 SELECT ?"
	for name, c := range map[string]struct {
		log, want, remedy string
		unparsed          uint64
	}{
		"start from duration": {log: at + "[7] LOG: duration: 250.000 ms statement: SELECT 1", want: "27-01-02 07:00:00.25 7 250ms -1 SELECT ?"},
		"interleaved": {
			log: at + "[7] LOG:  execute a: SELECT $1\n" + at + "[8] LOG:  statement: SELECT b()\n" + at + "[7] DETAIL:  parameters: $1 = '1'\n" +
				at + "[8] LOG:  duration: 2.0 ms\n" + at + "[7] LOG:  duration: 1.0 ms\n",
			want: "27-01-02 07:00:00.5 7 1ms -1 SELECT ?|27-01-02 07:00:00.5 8 2ms -1 SELECT b()",
		},
		"syslog": {
			log: "Dec 31 23:00:00 h postgres[7]: [1-1] LOG:  statement: SELECT a -- b\nDec 31 23:00:00 h cron[9]: hello\n" +
				"Dec 31 23:00:00 h postgres[8]: [1-1] LOG:  execute s: SELECT $1\nDec 31 23:00:00 h postgres[7]: [1-2] #011FROM t\n" +
				"Dec 31 23:00:00 h postgres[8]: [1-2] DETAIL:  parameters: $1 = 'x'\n",
			want: "26-12-31 23:00:00 7 0s -1 SELECT a FROM t|26-12-31 23:00:00 8 0s -1 SELECT ?", remedy: "--query-log.timezone",
		},
		"heroku":     {log: "2027-01-02T16:00:00.5+09:00 app[postgres.7]: [DATABASE] [5-1]  sql_error_code = 00000 LOG:  statement: SELECT 1", want: plain},
		"cloudwatch": {log: "2027-01-02T07:00:00.500Z 2027-01-02 07:00:00 UTC:10.0.0.1(5):u@d:[7]:LOG:  statement: SELECT 1", want: plain},
		"azure":      {log: "2027-01-02 07:00:00.500 UTC-6b38a1c8.7-LOG:  statement: SELECT 1", want: plain},
		"cloud sql":  {log: `{"insertId":"a","textPayload":"` + at + `[7]: [1-1] db=d LOG:  statement: SELECT\n\t1"}`, want: plain},
		"cnpg":       {log: `{"level":"info","record":{"log_time":"2027-01-02 07:00:00.500 UTC","process_id":"7","error_severity":"LOG","message":"statement: SELECT 1"}}`, want: plain},
		"no time":    {log: "LOG:  statement: SELECT 1", want: "70-01-01 00:00:00 0 0s -1 SELECT ?", remedy: "log_line_prefix"},
		"ambiguous":  {log: "2027-01-02 12:30:00.5 IST [7] LOG:  statement: SELECT 1", want: plain, remedy: "IST is ambiguous, so UTC+05:30"},
		"off":        {log: at + "[7] LOG:  checkpoint starting: time\n", remedy: "log_min_duration_statement"},
		"empty":      {remedy: "log_min_duration_statement"},
		"plan": {
			log:  at + "[7] LOG:  statement: SELECT 1\n" + at + "[7] LOG:  duration: 0.1 ms  plan:\n\tQuery Text: SELECT 1\n\tResult  (cost=0..1 rows=1) (actual rows=0.00 loops=1)\n",
			want: "27-01-02 07:00:00.5 7 0s 0 SELECT ?",
		},
		"torn stderr":      {log: at + "[7] LOG:  statement: SELECT 'a\n" + at + "[7] LOG:  statement: SELECT 1\n", want: plain, unparsed: 1},
		"glued stderr":     {log: at + "[6] LOG:  statement: SEL" + at + "[7] LOG:  statement: SELECT 1\n", want: plain, unparsed: 1},
		"log in a literal": {log: at + "[7] LOG:  statement: SELECT '" + at + "[6] LOG:  statement: secret'\n", want: plain},
		"torn csv":         {log: csv + "a\n" + csv + `1",,,,,,,,,""` + "\n", want: plain, unparsed: 1},
		"torn json":        {log: json + "a\n" + json + "a" + json + "1\"}\n" + json + "1\"}\n", want: plain, unparsed: 2},
		"long stderr":      {log: at + "[7] LOG:  statement: SELECT '" + strings.Repeat("a", 3*MaxRecord) + "\n\tsecret'\n" + at + "[7] LOG:  statement: SELECT 1\n", want: plain + "|" + plain},
		"long csv":         {log: csv + "'" + strings.Repeat("a\n", MaxRecord) + `'",,,,,,,,,""` + "\n" + csv + `1",,,,,,,,,""`, want: plain + "|" + plain},
		"long json":        {log: json + "'" + strings.Repeat("a", 2*MaxRecord) + "'\"}\n" + json + `1"}`, want: plain + "|" + plain},
	} {
		log := readPG(t, strings.NewReader(c.log), Options{})
		var got []string
		for _, s := range log.statements {
			got = append(got, fmt.Sprint(s.Time.UTC().Format("06-01-02 15:04:05.999 "), s.Conn, s.Duration, s.Rows, " ", s.Query.Text))
		}
		if strings.Join(got, "|") != c.want || log.unparsed != c.unparsed || !strings.Contains(log.remedy, c.remedy) || strings.Contains(log.remedy, "parameters") {
			t.Errorf("%s: %q, %d unparsed, remedy %q", name, got, log.unparsed, log.remedy)
		}
	}
}

func TestZoneOptionSettlesOnlyWhatIsAmbiguous(t *testing.T) {
	for stamp, want := range map[string]string{"08:00:00 CST": "00:00", "08:00:00": "00:00", "09:00:00 KST": "00:00", "00:00:00 -0330": "03:30"} {
		log := readPG(t, strings.NewReader("2027-01-02 "+stamp+" [7] LOG:  statement: SELECT 1\n"), Options{Zone: time.FixedZone("", 8*3600)})
		if got := log.statements[0].Time.UTC().Format("15:04"); got != want || log.remedy != "" {
			t.Errorf("%s: %s, remedy %q", stamp, got, log.remedy)
		}
	}
}

func TestWeightsAddUpToTheSampledWhole(t *testing.T) {
	var total uint32
	for _, s := range readPG(t, strings.NewReader(strings.Repeat("LOG:  statement: SELECT 1\n", 300)), Options{SampleRate: 0.3}).statements {
		total += s.Weight
	}
	if total != 1000 {
		t.Errorf("total weight %d", total)
	}
}

func TestOtherProgramsLogsAreRefused(t *testing.T) {
	for _, text := range []string{"2027-01-02 07:00:00 [7] ERROR: no route\n", `{"message":"hello"}`, "2027-01-02 07:00:00.123 UTC [7] LOG C-0x1: closing\n", "\x1f\x00\xff"} {
		if err := NewReader(strings.NewReader(text), Options{}).Run(t.Context(), new(pgLog).sink); !errors.Is(err, ErrUnknownFormat) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// pausingReader calls each step for text to return, and says "nothing more for now" if it gives none.
type pausingReader []func() string

func (r *pausingReader) Read(b []byte) (int, error) {
	if len(*r) == 0 {
		return 0, io.EOF
	}
	text := (*r)[0]()
	if *r = (*r)[1:]; text == "" {
		return 0, os.ErrDeadlineExceeded
	}
	return copy(b, text), nil
}

func TestLiveLogWaitsForWholeRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const at = "2027-01-02 07:00:00.500 UTC [7] "
		var log pgLog
		write := func(text string) func() string { return func() string { return text } }
		pause := func() string { time.Sleep(2 * settleTime); return "" }
		expect := func(n int) func() string {
			return func() string {
				if len(log.statements) != n {
					t.Errorf("%d statements, want %d", len(log.statements), n)
				}
				return ""
			}
		}
		in := pausingReader{
			write("d of a line'\n" + at + "LOG:  execute a: SELECT $1\n"), pause, expect(0),
			write(at + "DETAIL:  Parameters: $1 = '4"), pause, expect(0), write("2'\n"), pause, expect(1), write(at + "LOG:  statement: SEL"),
		}
		if err := NewReader(&in, Options{Live: true}).Run(t.Context(), log.sink); err != nil || log.unparsed != 1 || !slices.Equal(slices.Concat(log.literals...), pgHashes("42")) {
			t.Errorf("%v, %+v", err, log)
		}
	})
}

func FuzzPostgres(f *testing.F) {
	for _, name := range pgWorkloads {
		f.Add(pgSample(f, name)[:700])
	}
	f.Add([]byte("Feb 11 13:15:40 h postgres[1]: [7-1] LOG:  statement: a\n<1>1 2027-01-02T07:00:00Z h postgres.1 - [A] [7-2] #011b\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const known = "2027-01-02 07:00:00.500 UTC [7] LOG:  checkpoint starting\n"
		log := readPG(t, strings.NewReader(known+string(data)), Options{})
		for _, s := range log.statements {
			if s.Query == nil || s.Duration < 0 || s.Weight != 1 {
				t.Fatalf("%+v", s)
			}
		}
	})
}

func BenchmarkPostgres(b *testing.B) {
	logs := map[string][]byte{"syslog": []byte("Feb 11 13:16:16 db postgres[10864]: [170-1] db=shop,user=app LOG:  duration: 0.180 ms  statement: SELECT name FROM products WHERE id = 86991;\n")}
	for _, name := range pgWorkloads {
		logs[name] = pgSample(b, name)
	}
	for name, data := range logs {
		b.Run(name, func(b *testing.B) {
			data := bytes.Repeat(data, 16<<20/len(data))
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				statements := 0
				err := NewReader(bytes.NewReader(data), Options{}).Run(b.Context(), func(batch *collector.Batch) *collector.Batch {
					statements += len(batch.Statements)
					return batch
				})
				if err != nil || statements == 0 {
					b.Fatal(statements, err)
				}
			}
		})
	}
}
