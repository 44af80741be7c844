package render

import (
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestEveryFormatBeginsWithWhyMonitorIsOff(t *testing.T) {
	r := &report.Report{}
	for n := range 30 {
		off := &report.MonitorOff{Reason: "No <room>.", Remedies: []report.Remedy{{Text: "Lower it:", Command: "CONFIG SET limit " + strconv.Itoa(n%3)}}}
		r.Sources = append(r.Sources, report.Source{Name: "node" + strconv.Itoa(n), Up: true, MonitorOff: off})
		r.BlindSpots = []report.BlindSpot{{Kind: report.HotKey, Reason: "Hits are not seen.", Remedy: off.String()}}
	}
	for name, write := range map[string]func(io.Writer, *report.Report) error{"text": Text, "Markdown": Markdown, "HTML": HTML} {
		var out strings.Builder
		if err := write(&out, r); err != nil {
			t.Fatal(err)
		}
		rest := out.String()
		for _, phrase := range []string{"MONITOR is off on", "and 9 other nodes", "CONFIG SET limit 0", "CONFIG SET limit 1", "10 more nodes", "See the top"} {
			var found bool
			if _, rest, found = strings.Cut(rest, phrase); !found {
				t.Fatalf("%s: %q is missing, or out of order:\n%s", name, phrase, &out)
			}
		}
		if name != "text" && strings.Contains(out.String(), "<room>") {
			t.Errorf("%s: a reason was taken for markup", name)
		}
	}
}

func TestTheNoticeDoesNotDenyHotKeysThatAreRanked(t *testing.T) {
	off := &report.MonitorOff{Remedies: []report.Remedy{{Text: "Lower it."}}, RanksKeys: true}
	text := MonitorNotice([]report.Source{{Name: "a:1", Up: true, MonitorOff: off.Edited(strings.TrimSpace)}})
	if !strings.Contains(text, "HOTKEYS") || strings.Contains(text, "ttl_bump") {
		t.Error(text)
	}
}
