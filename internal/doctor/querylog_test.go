package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

func examineLog(t *testing.T, zone *time.Location, pattern string) outcome {
	t.Helper()
	report := &Report{Sections: QueryLogs(t.Context(), []string{pattern}, zone)}
	var out strings.Builder
	if err := report.WriteText(&out); err != nil || strings.Contains(out.String(), password) {
		t.Fatalf("%v\n%s", err, &out)
	}
	return outcome{report, out.String(), strings.Join(strings.Fields(out.String()), " ")}
}

// followAdvice runs a query on new connections until the log's checks show the phrase, and then runs their commands.
func followAdvice(t *testing.T, server *testenv.Database, log, query, phrase string) outcome {
	t.Helper()
	pool := server.Open(t)
	pool.SetMaxIdleConns(0)
	var o outcome
	defer func() { t.Log("\n" + o.text) }()
	testenv.Eventually(t, 10*time.Second, phrase, func() bool {
		if _, err := pool.ExecContext(t.Context(), query, password); err != nil {
			t.Fatal(err)
		}
		o = examineLog(t, nil, log)
		return strings.Contains(o.flat, phrase)
	})
	for _, check := range o.Sections[0].Checks {
		for _, command := range check.Commands {
			if _, err := pool.ExecContext(t.Context(), command); err != nil {
				t.Fatalf("%s: %v", command, err)
			}
		}
	}
	return o
}

func TestItsCommandsMendAPostgreSQLLog(t *testing.T) {
	t.Parallel()
	const query = "SELECT $1::text"
	server := testenv.Postgres(t, "log_timezone=Asia/Seoul")
	if _, err := server.Open(t).ExecContext(t.Context(), "ALTER SYSTEM SET log_parameter_max_length = 0"); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(server.Log)
	followAdvice(t, server, server.Log, query, "GAP statements None").want(t, true, "PostgreSQL")
	followAdvice(t, server, server.Log, query, "GAP parameters")
	if err := os.Truncate(server.Log, 0); err != nil {
		t.Fatal(err)
	}
	followAdvice(t, server, filepath.Join(dir, "*.log"), query, "ok parameters").
		want(t, false, "ok zone", "ok durations", "PostgreSQL logs none", "stampede Seen, by its query", "penetration Blind")
}

func TestItsCommandsMendAMariaDBLog(t *testing.T) {
	t.Parallel()
	server := testenv.MariaDB(t, "general_log=1")
	followAdvice(t, server, server.Log, "SELECT ?", "note row counts").want(t, false, "general log", "name no zone", "--query-log.timezone")
	followAdvice(t, server, server.SlowLog, "SELECT ?", "ok row counts").want(t, false, "slow log", "ok zone", "penetration Seen")
	_, here := time.Now().Zone()
	examineLog(t, time.FixedZone("elsewhere", here+3600), server.Log).want(t, false, "GAP zone")
}

func TestLogsThatFallShort(t *testing.T) {
	dir := t.TempDir()
	slow := time.Now().UTC().Format(time.DateTime) + ".000 UTC [7] LOG:  duration: 250.0 ms  statement: SELECT a FROM b WHERE c = 1\n"
	for name, content := range map[string]string{"notes.txt": "milk\neggs\n", "empty": "", "db.log": strings.Repeat(slow, 20_000)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	examineLog(t, nil, filepath.Join(dir, "absent")).want(t, true, "FAIL readable There is no such file")
	examineLog(t, nil, filepath.Join(dir, "notes.txt")).want(t, true, "FAIL format Not a known query log")
	examineLog(t, nil, filepath.Join(dir, "empty")).want(t, true, "GAP statements The log is empty")
	if o := examineLog(t, nil, dir).want(t, false, "only slow ones", "log_min_duration_statement = 0"); len(o.Sections) != 1 {
		t.Errorf("files that are no logs are listed:\n%s", o.text)
	}
}
