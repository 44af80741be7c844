package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

func livePage(t *testing.T, r *report.Report, live Live) string {
	t.Helper()
	var out strings.Builder
	if err := Page(&out, r, live); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func wantParts(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if n := strings.Count(page, part); n != 1 {
			t.Errorf("the page has %q %d times, want once", part, n)
		}
	}
}

func TestPageIsBoundedAndFindsEveryIncident(t *testing.T) {
	counts := make([]uint32, 180)
	for n := range counts {
		counts[n] = uint32(n * 37 % 101)
	}
	r := &report.Report{}
	for n := range 6000 {
		i := report.Incident{
			ID: fmt.Sprint(n), Kind: report.Stampede, Severity: report.Critical, Key: fmt.Sprint("k", n%100), OriginLoads: 500, Start: at(float64(n)),
			Timeline: &report.Timeline{Start: at(float64(n - 10)), StepSeconds: 0.25, Reads: counts, Misses: counts, Fills: counts},
		}
		if n < 5950 {
			i.End = at(float64(n + 1))
		}
		r.Incidents = append(r.Incidents, i)
	}
	r.Incidents = append(r.Incidents, report.Incident{ID: "new", Kind: report.HotKey, Severity: report.Warning, Key: "mild", Start: at(7000), End: at(7001)})
	page := livePage(t, r, Live{})
	if len(page) > 500_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	wantParts(t, page, `id="i-new"`, "<h1>Stampede in progress", "and 71 more")
	for _, id := range []string{"0", "3333", "5900", "5950", "new"} {
		wantParts(t, livePage(t, r, Live{Incident: id}), `id="i-`+id+`"`, "Linked incident")
	}
	wantParts(t, livePage(t, r, Live{Incident: "gone"}), "no longer in the history")
}

func TestEmptyPageSaysWhatIsWatched(t *testing.T) {
	r := &report.Report{Sources: []report.Source{{Name: "a:6379", Up: true, SeesMisses: true, Commands: 12}}}
	wantParts(t, livePage(t, r, Live{}), "<h1>No incidents seen", "<code>a:6379</code>", "12 commands, with misses")
	r.Sources = append(r.Sources, report.Source{Name: "b:6379", Problem: "connection refused"})
	wantParts(t, livePage(t, r, Live{Age: time.Minute}), "<h1>A source cannot be watched", "connection refused", "has fallen behind")
}

func TestWhatIsStandingIsNoTrouble(t *testing.T) {
	r := levelDay()
	r.Totals = []report.KindTotal{{Kind: report.HotKey}}
	var file strings.Builder
	if err := HTML(&file, r); err != nil {
		t.Fatal(err)
	}
	wantParts(t, file.String(), "<h1>Standing: 1 hot key, 1 penetration", `id="standing"`, "<code>user:*</code>", "and 1 standing")
	r.Rolling = true
	live := livePage(t, r, Live{Incident: "hot"})
	wantParts(t, live, "<h1>No incidents seen", `id="standing"`, `class="badge standing"`)
	for _, unwanted := range []string{`warning"`, "Happening now", "Still going at the end", "Lately"} {
		if strings.Contains(live+file.String(), unwanted) {
			t.Errorf("a page has %q", unwanted)
		}
	}
	if strings.Contains(live, "user:*") {
		t.Error("the live page has a condition that is over")
	}
}

func TestChart(t *testing.T) {
	i := &report.Incident{Pattern: "p:*", Start: at(1), End: at(2), Timeline: &report.Timeline{
		Start: at(0), StepSeconds: 1, Reads: []uint32{5, 5, 10, 5}, Misses: []uint32{0, 4, 0, 0}, Fills: []uint32{0, 0, 2, 0},
	}}
	want := &chart{Of: bare("p:*"), Step: "1 s", Steps: 4, From: "25.0%", Width: "25.0%", Ticks: [3]string{"15:00:00", "15:00:02", "15:00:04"}, Lanes: []lane{
		{"10", []curve{{"reads", "reads", "M0 100H0V50H2V0H3V50H4V100"}}},
		{"4", []curve{{"misses", "misses", "M0 100H1V0H2V100H4V100"}, {"fills", "fills", "M0 100H2V50H3V100H4V100"}}},
	}}
	if diff := cmp.Diff(want, newChart(i, false)); diff != "" {
		t.Error(diff)
	}
	i.Timeline.Misses = make([]uint32, 4)
	if curves := newChart(i, true).Lanes[1].Curves; len(curves) != 1 || curves[0].Class != "fills" {
		t.Errorf("misses that cannot be seen are drawn: %v", curves)
	}
}
