package unwrap_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/collector/unwrap"
)

const pgLine = "2027-01-02 07:00:00.500 UTC [7] LOG:  statement: "

type result struct {
	Records  []string
	Conns    []uint32
	Unparsed uint64
	Remedy   string
}

func (r *result) sink(b *collector.Batch) *collector.Batch {
	for _, s := range b.Statements {
		r.Records, r.Conns = append(r.Records, fmt.Sprint(s.Query.Text, " ", s.Args, s.Time, s.Duration, s.Rows)), append(r.Conns, s.Conn)
	}
	for _, e := range b.Events {
		r.Records = append(r.Records, fmt.Sprint(e.Hash, e.Op, e.Time, e.Size, e.Conn))
	}
	if r.Unparsed += b.Unparsed; b.State != nil {
		r.Remedy = b.State.Remedy
	}
	return collector.Discard(b)
}

func run(t testing.TB, reader collector.Reader) (r result) {
	t.Helper()
	if err := reader.Run(t.Context(), r.sink); err != nil {
		t.Error(err)
	}
	return r
}

func joined(lines []string) io.Reader { return strings.NewReader(strings.Join(lines, "\n") + "\n") }

func readLog(t testing.TB, lines ...string) result {
	t.Helper()
	return run(t, querylog.NewReader(joined(lines), querylog.Options{Zone: time.UTC}))
}

func sample(t testing.TB, name string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../querylog/testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(strings.ToValidUTF8(string(text), "?"), "\n"), "\n")
}

func same(t *testing.T, what string, want, got result) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" || len(want.Records) == 0 {
		t.Errorf("%s: %.600s", what, diff)
	}
}

func allForms() map[string]form {
	all := maps.Clone(named)
	maps.Copy(all, unnamed)
	return all
}

var samples = []string{
	"postgres/pg18.stderr-debian.edge.extended.log", "postgres/pg15.stderr-rds.duration.simple.log", "postgres/pg18.stderr-epoch.statement.extended.log",
	"postgres/pg18.csvlog.edge.extended.csv", "postgres/pg18.jsonlog.edge.simple.json", "mysql/mysql-9.6.general.edge-twodb.text.log",
	"mysql/mysql-9.6.slow.edge-twodb.text.log", "mysql/mariadb-10.11.general.edge.text.log", "mysql/mariadb-10.11.slow.prepared.log",
}

func TestEveryFormOfALogGivesItsStatements(t *testing.T) {
	for _, path := range samples {
		lines := sample(t, path)
		want := readLog(t, lines...)
		for name, wrap := range allForms() {
			same(t, path+" in "+name, want, readLog(t, wrap("db", lines)...))
		}
	}
}

func TestEveryFormOfARecordingGivesItsEvents(t *testing.T) {
	text := []string{"OK", `1798873362.000001 [0 h:1] "GET" "db-1  | #012 stdout F {\"log\":\"a\"}"`, `1798873362.000002 [0 h:2] "SET" "k" "` + strings.Repeat("v", 1<<18) + `" "EX" "5"`}
	resp := strings.Split("+OK\r\n*4\r\n$8\r\npmessage\r\n$1\r\n*\r\n$22\r\n__keyevent@0__:keymiss\r\n$1\r\nk\r\n+1798873362.000001 [0 h:1] \"GET\" \"k\"\r", "\n")
	for _, lines := range [][]string{text, resp} {
		want := run(t, monitor.NewReader(joined(lines), monitor.Options{}))
		for name, wrap := range allForms() {
			same(t, name, want, run(t, monitor.NewReader(iotest.HalfReader(joined(wrap("cache", lines))), monitor.Options{})))
		}
	}
}

func TestInterleavedProgramsStayApart(t *testing.T) {
	logs := [][]string{sample(t, samples[0]), sample(t, samples[0]), sample(t, samples[6]), sample(t, samples[3]), slices.Repeat([]string{"can't connect", "\tat main.go"}, 200)}
	var want result
	for _, lines := range logs[:4] {
		want.Records = append(want.Records, readLog(t, lines...).Records...)
	}
	slices.Sort(want.Records)
	for name, wrap := range named {
		var wrapped [][]string
		for i, lines := range logs {
			wrapped = append(wrapped, wrap("p"+string(rune('a'+i)), lines))
		}
		var mixed []string
		for at := range 2000 {
			for _, lines := range wrapped {
				if at < len(lines) {
					mixed = append(mixed, lines[at])
				}
			}
		}
		got := readLog(t, mixed...)
		slices.Sort(got.Records)
		got.Conns = nil
		same(t, name, want, got)
	}
	if got := readLog(t, "a | "+pgLine+"SELECT 1", "b | "+pgLine+"SELECT 1"); got.Conns[0] == got.Conns[1] {
		t.Errorf("two servers share the connection %d", got.Conns[0])
	}
}

func TestAQuietSourceDoesNotComeLate(t *testing.T) {
	lines := []string{"a | " + pgLine + "SELECT first()"}
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("b | 2027-01-02 07:00:%02d.000 UTC [7] LOG:  duration: 1 ms  statement: SELECT 1", 1+i/10))
	}
	got := readLog(t, append(lines, "a | \tFROM late")...)
	if at := slices.IndexFunc(got.Records, func(s string) bool { return strings.Contains(s, "first") }); at < 0 || at > 50 || got.Unparsed != 1 {
		t.Errorf("it is number %d, with %d unparsed", at, got.Unparsed)
	}
}

func TestPlatformsOwnForms(t *testing.T) {
	const header = "Jan 02 07:00:00 db postgres[1]: "
	const execute = "execute s: SELECT a -- b\nFROM t WHERE id = $1"
	azure := func(message, detail string) string {
		return `{"time":"2027-01-02T07:00:01Z","category":"PostgreSQLLogs","properties":{"timestamp":"2027-01-02 07:00:00.500 UTC","processId":7,` +
			`"errorLevel":"LOG","message":` + quoted(message) + `,"detail":` + quoted(detail) + `}}`
	}
	prefix := strings.TrimSuffix(pgLine, "LOG:  statement: ")
	pg := []string{prefix + "LOG:  execute s: SELECT a -- b", "\tFROM t WHERE id = $1", prefix + "DETAIL:  parameters: $1 = '4'"}
	long := pgLine + "SELECT '" + strings.Repeat("x", 20000) + "'"
	general := []string{"2027-01-02T07:00:00.500000Z\t    7 Query\tSELECT 1"}
	for name, c := range map[string][2][]string{
		"journal with spaces": {pg, {"-- Boot 1 --", header + pg[0], header + "        " + pg[1][1:], "-- Boot 2 --", header + pg[2]}},
		"journal message":     {pg, {header + pg[0], strings.Repeat(" ", len(header)+8) + pg[1][1:], header + pg[2]}},
		"CloudWatch":          {pg, {nanoStamp + " " + pg[0], pg[1], nanoStamp + " " + pg[2]}},
		"Compose's words":     {pg, {"Attaching to db", "db | " + pg[0], "web exited with code 0", "db | " + pg[1], "db | " + pg[2]}},
		"Azure":               {pg, {azure("2027-01-02 07:00:00 UTC-6b38a1c8.7-LOG:  "+execute, "parameters: $1 = '4'")}},
		"Azure, prefix only":  {pg, {`{"time":"2027-01-02T07:00:01.7Z","properties":{"errorLevel":"LOG","prefix":"","message":` + quoted("user=u,"+prefix+"LOG:  "+execute) + `,"detail":"parameters: $1 = '4'"}}`}},
		"Azure, prefix apart": {pg, {`{"time":"2027-01-02T07:00:00.5Z","properties":{"errorLevel":"LOG","prefix":"2027-01-02 07:00:00 UTC-6b38a1c8.7-","message":` + quoted(execute) + `,"detail":"parameters: $1 = '4'"}}`}},
		"ts with a zone":      {pg, prefixed("2027-01-02 08:00:00 CET ")("", pg)},
		"ts, no prefix":       {{prefix[:24] + "UTC LOG:  statement: SELECT a", "\tFROM t"}, prefixed("2027-01-02T07:00:00.5Z ")("", []string{"LOG:  statement: SELECT a", "\tFROM t"})},
		"Azure's records":     {pg, {`{"records": [` + azure(execute, "") + "," + azure("DETAIL:  parameters: $1 = '4'", "") + "]}"}},
		"Cloud SQL, no tabs":  {pg, asExport("db", []string{prefix + "LOG:  " + execute, pg[2]})},
		"docker logs -t":      {{long}, {nanoStamp + " " + long[:16384] + nanoStamp + " " + long[16384:]}},
		"Cloud SQL's MySQL":   {general, asExport("db", []string{"2027-01-02T07:00:00.500000Z\tapp[app] @  [10.0.0.1]    7 1709 Query\tSELECT 1"})},
		"rsyslog's MySQL":     {general, {header + strings.ReplaceAll(general[0], "\t", "#011")}},
		"journal's MariaDB": {
			{"270102  7:00:00\t     7 Query\tSELECT 1", "\t\t     8 Query\tSELECT 2"},
			{header + "270102  7:00:00             7 Query        SELECT 1", header + "                     8 Query        SELECT 2"},
		},
		"Azure's MySQL": {
			{"# Time: 2027-01-02T07:00:00.25Z", "# User@Host: a Id: 7", "# Query_time: 0.25 Rows_sent: 0", "SELECT a FROM t WHERE id = 1;"},
			{`{"category":"MySqlSlowLogs","properties":{"start_time":"2027-01-02T07:00:00Z","query_time":0.25,"rows_sent":0,"thread_id":7,"sql_text":"SELECT a FROM t WHERE id = 1"}}`},
		},
	} {
		same(t, name, readLog(t, c[0]...), readLog(t, c[1]...))
	}
}

func TestAWrapperWithinALiteralStaysALiteral(t *testing.T) {
	const inner = "2027-01-02T07:00:00.000000Z\t    8 Query\tSELECT secret"
	var literal []string
	for _, wrap := range allForms() {
		literal = append(literal, wrap("db", []string{inner})...)
	}
	lines := slices.Concat([]string{"2027-01-02T07:00:00.000000Z\t    7 Query\tSELECT '"}, literal, []string{"' FROM t"})
	want := readLog(t, lines...)
	if len(want.Records) != 1 || !strings.HasPrefix(want.Records[0], "SELECT ? FROM t ") {
		t.Fatal(want)
	}
	for name, wrap := range allForms() {
		same(t, name, want, readLog(t, wrap("db", lines)...))
		got := readLog(t, wrap("db", []string{"\t" + pgLine + "SELECT secret", pgLine + "SELECT 1"})...)
		if len(got.Records) != 1 || strings.Contains(got.Records[0], "secret") {
			t.Errorf("%s, begun within a literal: %v", name, got)
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	if got := readLog(t, "db-0 main "+pgLine+"SELECT a", "db-0 main \tFROM t"); !strings.Contains(got.Remedy, "prefix that drover does not know") {
		t.Errorf("an unknown prefix: %+v", got)
	}
	journal := named["journalctl -o json"]("db", []string{pgLine + "SELECT 1", ""})
	if got := readLog(t, journal[0], strings.Replace(journal[1], `""`, "null", 1)); !strings.Contains(got.Remedy, "--all") {
		t.Errorf("a line that the journal left out: %+v", got)
	}
	torn := asDocker("db", []string{"2027-01-02T07:00:00.000000Z\t7 Query\tSELECT", "'a", "secret'"})
	torn[2] = torn[2][:20]
	if got := readLog(t, torn...); got.Unparsed == 0 || strings.Contains(fmt.Sprint(got), "secret") {
		t.Errorf("a torn envelope: %+v", got)
	}
	huge := reversed("", asExport("db", slices.Repeat([]string{pgLine + strings.Repeat("x", 1<<19)}, 130)))
	if err := querylog.NewReader(joined(huge), querylog.Options{}).Run(t.Context(), collector.Discard); !errors.Is(err, unwrap.ErrNewestFirst) {
		t.Errorf("a large export that is newest first: %v", err)
	}
}

func TestAnUnknownPrefixIsNamed(t *testing.T) {
	stern := prefixed("db-0 main ")
	readers := []collector.Reader{monitor.NewReader(joined(stern("", []string{"OK", `1798873362.000001 [0 h:1] "GET" "k"`})), monitor.Options{})}
	for _, path := range []string{samples[3], samples[4], samples[5], samples[6]} {
		readers = append(readers, querylog.NewReader(joined(stern("", sample(t, path))), querylog.Options{}))
	}
	for i, reader := range readers {
		if err := reader.Run(t.Context(), collector.Discard); !errors.Is(err, unwrap.ErrUnknownPrefix) {
			t.Errorf("input %d: %v", i, err)
		}
	}
}

func TestServersOneAfterAnotherAreRefused(t *testing.T) {
	const (
		redis   = `17988733%02d.000001 [0 h:1] "GET" "k"`
		pg      = "2027-01-02 07:00:%02d.000 UTC [7] LOG:  statement: SELECT 1"
		idle    = `{"timestamp":"2027-01-02 07:00:%02d.000 UTC","pid":7,"error_severity":"LOG","message":"checkpoint starting"}`
		mariaDB = "270102  7:00:%02d\t     7 Query\tSELECT 1"
	)
	pod := func(name, format string, from int) (lines []string) {
		for second := from; second < from+20; second++ {
			lines = append(lines, fmt.Sprintf(format, second))
		}
		return named["kubectl"](name, lines)
	}
	for _, c := range []struct {
		first, second string
		from          int
		want          error
	}{
		{redis, redis, 0, unwrap.ErrServersInTurn}, {pg, pg, 0, unwrap.ErrServersInTurn}, {mariaDB, mariaDB, 0, unwrap.ErrServersInTurn},
		{redis, redis, 19, nil}, {pg, pg, 18, nil}, {pg, idle, 0, nil}, {idle, pg, 0, nil},
	} {
		in := joined(append(pod("a", c.first, 0), pod("b", c.second, c.from)...))
		var reader collector.Reader = querylog.NewReader(in, querylog.Options{Zone: time.UTC})
		if c.first == redis {
			reader = monitor.NewReader(in, monitor.Options{})
		}
		if err := reader.Run(t.Context(), collector.Discard); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheTailThatKubectlBeginsWithIsNotRefused(t *testing.T) {
	for _, format := range []string{`17988733%02d.000001 [0 h:1] "GET" "k"`, "2027-01-02 07:00:%02d.000 UTC [7] LOG:  statement: SELECT 1", "270102  7:00:%02d\t     7 Query\tSELECT 1"} {
		var lines []string
		for _, part := range []struct {
			pod         string
			from, count int
		}{{"a", 30, 10}, {"b", 0, 10}, {"c", 10, 10}, {"a", 40, 2}, {"b", 42, 2}, {"c", 44, 2}} {
			for i := range part.count {
				lines = append(lines, named["kubectl"](part.pod, []string{fmt.Sprintf(format, part.from+i)})...)
			}
		}
		var reader collector.Reader = querylog.NewReader(joined(lines), querylog.Options{Zone: time.UTC})
		if strings.Contains(format, "GET") {
			reader = monitor.NewReader(joined(lines), monitor.Options{})
		}
		if got := run(t, reader); len(got.Records) != len(lines) {
			t.Errorf("%q: %d of %d records", format, len(got.Records), len(lines))
		}
	}
}

func TestAPrefixThatLooksLikeComposeLosesNoLine(t *testing.T) {
	var plain, prefixed []string
	for _, application := range []string{"web", "PostgreSQL JDBC Driver", "[unknown]", "", "web"} {
		plain = append(plain, pgLine+"SELECT a", "\tFROM t")
		prefixed = append(prefixed, application+" | "+pgLine+"SELECT a", "\tFROM t")
	}
	want, got := readLog(t, plain...), readLog(t, prefixed...)
	want.Conns, got.Conns = nil, nil
	same(t, "%a |", want, got)
}

func TestAPauseWithinAnEntryEndsNoStatement(t *testing.T) {
	lines := []string{"2027-01-02T07:00:00.500000Z\t    7 Query\tSELECT a", "FROM t"}
	text := strings.Join(unnamed["gcloud"]("db", lines), "\n")
	var got result
	feed := querylog.NewFeed(querylog.Options{}, got.sink)
	pause := strings.Index(text, "FROM")
	for _, part := range []string{text[:pause], text[pause:]} {
		feed.Take(unwrap.Entry{Text: part})
		feed.Flush(time.Second / 2)
	}
	same(t, "gcloud", readLog(t, lines...), got)
}

func TestASlowPipeIsNotHeldUp(t *testing.T) {
	for _, line := range []string{"record\n", "00:00:01 record\n"} {
		in := io.MultiReader(strings.NewReader(line), iotest.ErrReader(errors.New("read again")))
		buf := make([]byte, 100)
		if n, err := unwrap.NewReader(in, isTestRecord, func([]byte) time.Duration { return 0 }).Read(buf); string(buf[:n]) != "record\n" || err != nil {
			t.Errorf("%q gives %q, %v", line, buf[:n], err)
		}
	}
}

func isTestRecord(text []byte) bool { return bytes.HasPrefix(text, []byte("record")) }

// FuzzUnwrap checks that neither the size of reads nor a wrapper changes the lines.
func FuzzUnwrap(f *testing.F) {
	forms := allForms()
	names := slices.Sorted(maps.Keys(forms))
	for i, name := range names {
		f.Add(strings.Join(forms[name]("db", []string{"other", "record a", "\tb"}), "\n"), uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, pick uint8) {
		read := func(text string, size int) (lines []string) {
			const maxLine = 1 << 16
			u := unwrap.New(unwrap.Options{
				MaxLine: maxLine, IsRecord: isTestRecord, Stray: func(*unwrap.Line) {}, Lost: func(uint64) {},
				Line: func(l *unwrap.Line) { lines = append(lines, string(l.Text)) },
			})
			for chunk := range slices.Chunk([]byte(text), size) {
				u.Take(chunk)
			}
			u.End()
			return lines
		}
		if text = text[:min(len(text), 2000)]; !slices.Equal(read(text, 1+int(pick)), read(text, 1<<20)) {
			t.Error("the size of reads matters")
		}
		// Syslog's numbers of pieces are part of its wrapper, and a CR may be part of a line end.
		lines := strings.Split("record\n"+strings.NewReplacer("\r", "", "[", "(").Replace(strings.ToValidUTF8(text, "?")), "\n")
		name := names[int(pick)%len(names)]
		if got := read(strings.Join(forms[name]("db", append(lines, "end")), "\n"), 1<<20); !slices.Equal(got, append(lines, "end")) {
			t.Errorf("%s: %q gives %q", name, lines, got)
		}
	})
}

func BenchmarkForms(b *testing.B) {
	lines := slices.Repeat(sample(b, "postgres/pg15.stderr-debian.both.extended.log"), 100)
	for _, name := range []string{"compose", "kubectl", "CRI", "journalctl", "json-file", "gcloud"} {
		data, _ := io.ReadAll(joined(allForms()[name]("db", lines)))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if err := querylog.NewReader(bytes.NewReader(data), querylog.Options{}).Run(b.Context(), collector.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
