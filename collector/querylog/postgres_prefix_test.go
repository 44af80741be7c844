package querylog

import (
	"fmt"
	"strings"
	"testing"
)

func TestPrefixesGiveTheStatementsTimeAndAConnection(t *testing.T) {
	const session, second, milli = "2027-01-02 06:00:00 UTC ", "2027-01-02 07:00:00 UTC ", "2027-01-02 07:00:00.000 UTC "
	for prefix, conn := range map[string]uint32{
		session + milli + "[7] ": 7, session + second + "7 ": 7, second + session + "7 ": 7, milli + session + "7 ": 7, session + "1798873200.000 7 ": 7,
		milli + "4 6b38a1c8.1f ": 31, milli + "[4-1] 3/15 ": 4, milli + "4 10.0.0.1(5123) ": 5123, milli + "app-123 ": 123, "app | shop | " + milli + "[7] ": 7,
		milli + "[4-1] web-1 ip-10-0-3-4 10.0.3.4 ": 0, milli + session: 0,
	} {
		log := readPG(t, strings.NewReader(prefix+"LOG:  statement: SELECT a\n\tFROM t\n"), Options{})
		if s := log.statements[0]; s.Time.UTC().Format("15:04:05") != "07:00:00" || s.Conn != conn || s.Query.Text != "SELECT a FROM t" || strings.Contains(log.remedy, "%p") != (conn == 0) {
			t.Errorf("%q: %v, connection %d, %q, remedy %q", prefix, s.Time.UTC(), s.Conn, s.Query.Text, log.remedy)
		}
	}
}

func TestTheJournalsPIDNamesAConnectionOnlyIfItVaries(t *testing.T) {
	for writers, conn := range map[int]uint32{1: 0, 20: 119} {
		var text strings.Builder
		for i := range 20 {
			fmt.Fprintf(&text, "Jan 02 07:00:00 db postgres[%d]: 2027-01-02 07:00:00.000 UTC LOG:  statement: SELECT a\n", 100+i%writers)
		}
		log := readPG(t, strings.NewReader(text.String()), Options{})
		if got := log.statements[19].Conn; got != conn || strings.Contains(log.remedy, "%p") != (conn == 0) {
			t.Errorf("%d writers: connection %d, remedy %q", writers, got, log.remedy)
		}
	}
}

func TestALinesNumberIsNoConnection(t *testing.T) {
	for prefix, conn := range map[string]uint32{"%d 700 ": 700, "[%d] 6b38a1c8.1f ": 31, "[%d] [700] ": 700, "%d ": 0} {
		var text strings.Builder
		for line := 1; line < 8; line += 2 {
			head := "2027-01-02 07:00:00.000 UTC " + prefix
			fmt.Fprintf(&text, head+"LOG:  execute <unnamed>: SELECT a FROM t WHERE b = $1\n"+head+"DETAIL:  parameters: $1 = '5'\n", line, line+1)
		}
		log := readPG(t, strings.NewReader(text.String()), Options{})
		if len(log.statements) != 4 || strings.Contains(log.remedy, "%p") != (conn == 0) {
			t.Errorf("%q: %d statements, remedy %q", prefix, len(log.statements), log.remedy)
		}
		for _, s := range log.statements {
			if s.Conn != conn || s.Args == 0 {
				t.Errorf("%q: connection %d, parameters %x", prefix, s.Conn, s.Args)
			}
		}
	}
}
