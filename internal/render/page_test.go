package render

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/report"
)

// liveOf is a drover whose history holds what r does, a minute after r's end.
func liveOf(r *report.Report) *Live {
	past := history.NewMemory()
	past.Report(r, r.End)
	return &Live{Report: r, History: past, Now: r.End.Add(time.Minute), Root: "./", MetricsPath: "/metrics", ReportPath: "/api/v1/report", ListPath: "/incidents", PatternPath: "/pattern"}
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func inEachFormat(t *testing.T, r *report.Report) map[string]string {
	t.Helper()
	all := map[string]string{}
	for name, write := range map[string]func(io.Writer, *report.Report) error{"text": Text, "Markdown": Markdown, "HTML": HTML} {
		all[name] = strings.Join(strings.Fields(written(t, func(w io.Writer) error { return write(w, r) })), " ")
	}
	return all
}

func wantParts(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if n := strings.Count(page, part); n != 1 {
			t.Errorf("the page has %q %d times, want once", part, n)
		}
	}
}

func TestThePageIsBoundedAndTheFileHoldsEveryIncident(t *testing.T) {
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
	page := written(t, liveOf(r).Overview)
	if len(page) > 200_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	wantParts(t, page, `id="i-new"`, "<title>Critical stampede: k99 ")
	file := inEachFormat(t, r)["HTML"]
	if n := strings.Count(file, ` id="i-`); n != len(r.Incidents) {
		t.Errorf("the file holds %d of %d incidents", n, len(r.Incidents))
	}
}

func TestEmptyPageSaysWhatIsWatched(t *testing.T) {
	l := liveOf(&report.Report{Sources: []report.Source{{Name: "a:6379", Up: true, SeesMisses: true, Commands: 12}}})
	wantParts(t, written(t, l.Overview), "<h1>No incidents seen", "<code>a:6379</code>", "12 commands, with misses", "only in memory")
	l.Report.Sources, l.Age = append(l.Report.Sources, report.Source{Name: "b:6379", Problem: "connection refused"}), time.Minute
	wantParts(t, written(t, l.Overview), "<h1>A source cannot be watched", "<code>b:6379</code> is down: connection refused", "<b>drover has fallen behind")
}

func TestWhatMattersMostLeads(t *testing.T) {
	incident := func(key string, severity report.Severity, start, end float64) report.Incident {
		i := report.Incident{ID: key, Key: key, Kind: report.Stampede, Severity: severity, Start: at(start), OriginLoads: uint64(1e6 - start)}
		if end > 0 {
			i.End = at(end)
		}
		return i
	}
	r := &report.Report{}
	for _, step := range []struct {
		report.Incident
		lead, also string
	}{
		{incident("a", report.Critical, 0, 1), "Critical stampede: a", ""},
		{incident("b", report.Warning, 10, 11), "Critical stampede: a", "Warning stampede: b"},
		{incident("c", report.Critical, 20, 21), "Critical stampede: c", ""},
		{incident("d", report.Warning, 90000, 90001), "Warning stampede: d", ""},
		{incident("e", report.Warning, 90010, 0), "Warning stampede: e", ""},
		{incident("f", report.Critical, 90020, 90021), "Critical stampede: f", "Warning stampede: e"},
		{incident("f2", report.Warning, 91000, 91001), "Warning stampede: e", "Critical stampede: f"},
		{incident("g", report.Critical, 91030, 0), "Critical stampede: g", "Warning stampede: e"},
	} {
		r.Incidents, r.End = append(r.Incidents, step.Incident), step.Start
		page := written(t, liveOf(r).Overview)
		wantParts(t, page, "<title>"+step.lead+" ·")
		if step.also == "" {
			wantParts(t, page, `<p class="also"></p>`)
		} else {
			wantParts(t, page, ">"+step.also+"</a>")
		}
	}
}

func TestSeveralDaysHaveTheirDates(t *testing.T) {
	r := &report.Report{Start: at(0), End: at(3 * 86400), Notes: []report.Note{{At: at(86400), Text: "noted"}}}
	for n := range 3 {
		start := float64(n) * 86800
		r.Incidents = append(r.Incidents, report.Incident{
			ID: fmt.Sprint(n), Kind: report.Stampede, Severity: report.Warning, Key: "k", Start: at(start), End: at(start + 1), OriginLoads: 50, NextDueAt: at(start + 86800),
		})
	}
	for name, got := range inEachFormat(t, r) {
		wantParts(t, got, "3 times between 2026-05-07 15:00:00 UTC and 2026-05-09 15:13:20 UTC", "Next: 2026-05-10 15:20:00 UTC", "2026-05-08 15:00:00 UTC noted")
		if name != "HTML" {
			wantParts(t, got, "stampede, on 2026-05-07")
		}
	}
}

func TestTheLargestForecastIsListed(t *testing.T) {
	r := &report.Report{End: at(0)}
	for n := range 150 {
		r.Forecasts = append(r.Forecasts, report.Forecast{Kind: report.Stampede, Key: fmt.Sprint("due", n, "x"), DueAt: at(float64(n)), ExpectedLoads: 20})
	}
	r.Forecasts[140].ExpectedLoads = 9000
	for _, got := range inEachFormat(t, r) {
		wantParts(t, got, "due0x", "due8x", "due140x", "140 more")
	}
	wantParts(t, written(t, liveOf(r).Overview), "due140x", "peak 9,000")
}

func TestOddKeysReadProperly(t *testing.T) {
	long := func(middle string) string { return strings.Repeat("a", 100) + middle + strings.Repeat("z", 100) }
	r := &report.Report{Incidents: []report.Incident{{Kind: report.Stampede, Severity: report.Warning, Start: at(0), End: at(1)}}}
	for _, key := range []string{long("1-1"), long("1-2"), long("2-1"), long(""), "e" + strings.Repeat("\u0301", 5), "\u0301x", "Vie\u0323\u0302t", "  "} {
		r.TopKeys = append(r.TopKeys, report.TopKey{Key: key})
	}
	for _, got := range inEachFormat(t, r) {
		wantParts(t, got, "The key with the empty name was missing", "a1-1z", "a1-2z", "a2-1z", "aazz", "e"+strings.Repeat(`\u0301`, 5), `\u0301x`, "Vie\u0323\u0302t", `\x20\x20`)
	}
}

func TestRunbooksAreThoseOfTheAlerts(t *testing.T) {
	rules, err := os.ReadFile("../../alerts/drover.rules.yml")
	if err != nil {
		t.Fatal(err)
	}
	incidents := []report.Incident{{Kind: report.HotKey, Standing: true}}
	for _, kind := range report.Kinds() {
		incidents = append(incidents, report.Incident{Kind: kind})
	}
	for _, i := range incidents {
		if link := newPage(&report.Report{}, nil).card(&i).Runbook; !slices.Contains(strings.Fields(string(rules)), link) {
			t.Errorf("no alert links to %s", link)
		}
	}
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
	live := written(t, liveOf(r).Overview)
	wantParts(t, live, "<h1>No incidents seen", `id="standing"`)
	wantParts(t, written(t, func(w io.Writer) error { return liveOf(r).Incident(w, "hot") }), `class="badge standing"`, "Part of the ordinary day")
	for _, unwanted := range []string{`badge warning"`, "<article"} {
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

func TestASavingThatIsNotKnownIsNotZero(t *testing.T) {
	r := &report.Report{Findings: []report.Finding{{Kind: report.LongerTTL, Pattern: "p:*"}}}
	wantParts(t, written(t, liveOf(r).Overview), "<p>Saving not known yet</p>")
}
