package querylog

import (
	"bytes"
	"encoding/csv"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
)

func TestACSVLogThatWasSavedAgainReadsAsTheOriginal(t *testing.T) {
	original := pgSample(t, "pg18.csvlog.edge.extended.csv")
	want := readPG(t, bytes.NewReader(original), Options{})
	rows, err := csv.NewReader(bytes.NewReader(original)).ReadAll()
	if err != nil || len(want.statements) == 0 {
		t.Fatal(err, want)
	}
	for _, separator := range ",;\t" {
		var saved bytes.Buffer
		w := csv.NewWriter(&saved)
		if w.Comma = separator; w.WriteAll(rows) != nil {
			t.Fatal(w.Error())
		}
		got := readPG(t, &saved, Options{})
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(pgLog{}, collector.Statement{})); diff != "" {
			t.Errorf("with %q:\n%s", separator, diff)
		}
	}
}

func TestARecordWithinALiteralStaysALiteral(t *testing.T) {
	const head, tail = "2027-01-02 07:00:00.500 UTC,app,shop,7,,s,1,,,,0,LOG,00000,", ",,,,,,,,,web"
	log := readPG(t, strings.NewReader(head+"\"statement: SELECT '\n"+head+"statement: SELECT secret"+tail+"\n'\""+tail+"\n"), Options{})
	if len(log.statements) != 1 || log.statements[0].Query.Text != "SELECT ?" || log.unparsed != 0 {
		t.Errorf("%+v", log)
	}
}

func TestLinesThatEndInCRAloneAreNamedAsTheCause(t *testing.T) {
	for _, line := range []string{"2027-01-02 07:00:00.000 UTC [7] LOG:  statement: SELECT 1\r", "2027-01-02T07:00:00.000118Z\t   38 Query\tSELECT 1\r"} {
		for _, lines := range []int{2, MaxRecord / 20} {
			if err := NewReader(strings.NewReader(strings.Repeat(line, lines)), Options{}).Run(t.Context(), new(pgLog).sink); !errors.Is(err, errBareCR) {
				t.Errorf("%d times %q: %v", lines, line, err)
			}
		}
	}
}

func TestTheServersOwnLinesMayEndInSpaces(t *testing.T) {
	const banner = "mariadbd, Version: 10.11.19-MariaDB (Debian 12). started with: \nTcp port: 3306 \n"
	for _, record := range []string{
		"2027-01-02T07:00:00.000000Z\t   38 Query\tSELECT 1 \n",
		"# Time: 270102 16:00:00 \n# User@Host: a[a] @ h [] \n# Query_time: 0.1 \nuse shop; \nSET timestamp=1798873200; \nSELECT 1; \n",
	} {
		log := readPG(t, strings.NewReader(banner+record), Options{})
		if s := log.statements; len(s) != 1 || log.unparsed != 0 || s[0].Query.Text != "SELECT ?" || s[0].Time.UTC().Hour() != 7 {
			t.Errorf("%q: %+v", record, log)
		}
	}
}

func TestALiveLogGetsTimeForItsFirstStatement(t *testing.T) {
	for _, line := range []string{
		"2027-01-02 07:00:00.000 UTC [7] LOG:  checkpoint starting: time\n",
		"2027-01-02T07:00:00.000118Z\t   38 Quit\t\n",
	} {
		now, remedy := time.Unix(1e9, 0), ""
		r := NewReader(strings.NewReader(line), Options{Live: true})
		r.out.clock.now = func() time.Time { return now }
		err := r.Run(t.Context(), func(b *collector.Batch) *collector.Batch {
			if b.State != nil {
				remedy += b.State.Remedy
			}
			return b
		})
		if err != nil || remedy != "" {
			t.Errorf("%q at once: remedy %q, error %v", line, remedy, err)
		}
		now = now.Add(statementPatience)
		if r.out.handOver(); !strings.Contains(remedy, "no statements") {
			t.Errorf("%q later: remedy %q", line, remedy)
		}
	}
}

func TestPastedNoBreakSpacesLoseNothing(t *testing.T) {
	for _, name := range []string{"postgres/pg15.stderr-debian.both.extended.log", "mysql/mariadb-10.11.general.text.log", "mysql/mysql-9.6.slow.text.log"} {
		original, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		want := readPG(t, bytes.NewReader(original), Options{})
		for _, spaces := range [][2]string{{" ", "\u00a0"}, {"  ", " \u00a0"}, {"  ", "\u00a0 "}} {
			got := readPG(t, strings.NewReader(strings.ReplaceAll(string(original), spaces[0], spaces[1])), Options{})
			if !cmp.Equal(want, got, cmp.AllowUnexported(pgLog{}, collector.Statement{})) || len(got.statements) == 0 {
				t.Errorf("%s with %q: %d of %d statements", name, spaces[1], len(got.statements), len(want.statements))
			}
		}
	}
}
