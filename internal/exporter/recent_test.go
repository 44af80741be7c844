package exporter

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

func TestASmallRepeatLeavesTheCriticalIncidentItsText(t *testing.T) {
	r := &report.Report{End: time.Unix(90, 0), Incidents: []report.Incident{
		{Kind: report.HotKey, Severity: report.Warning, Pattern: "b:*", Key: "b:1"},
		{Kind: report.Stampede, Severity: report.Critical, Pattern: "a:*", Key: "a:1", End: time.Unix(10, 0), OriginLoads: 900, Advice: []report.Advice{{Fix: "extend_ttl", Now: true}, {Fix: "prewarm"}, {Fix: "cdn"}}},
		{Kind: report.Stampede, Severity: report.Warning, Pattern: "a:*", Key: "a:2", End: time.Unix(20, 0), OriginLoads: 30},
	}}
	wantSeries(t, request(handler(t, r), http.MethodGet, "/metrics").Body.String(),
		`drover_recent_incident_timestamp_seconds{kind="hot_key",min_severity="warning",pattern="b:*"} 90`,
		`drover_recent_incident_timestamp_seconds{kind="stampede",min_severity="critical",pattern="a:*"} 10`,
		`drover_recent_incident_timestamp_seconds{kind="stampede",min_severity="warning",pattern="a:*"} 20`,
		`drover_recent_incident_origin_loads{fix="prewarm",key="a:1",kind="stampede",min_severity="critical",pattern="a:*",query=""} 900`,
		`drover_recent_incident_origin_loads{fix="",key="a:2",kind="stampede",min_severity="warning",pattern="a:*",query=""} 30`)
}

func TestWhatIsStandingShowsOnlyInItsOwnMetrics(t *testing.T) {
	r := ordinary(1000)
	before := scraped(handler(t, r))
	for n := range 100 {
		r.Incidents = append(r.Incidents, report.Incident{
			Kind: []report.Kind{report.HotKey, report.Penetration}[n%2], Severity: report.Warning, Standing: true,
			Pattern: fmt.Sprintf("s%d:*", n), NormalRate: float64(n), OriginLoads: 900, Start: time.Unix(990, 0),
		})
	}
	r.Incidents[len(r.Incidents)-1].End = time.Unix(995, 0)
	after, own := scraped(handler(t, r)), regexp.MustCompile(`(?m)^.*drover_standing_.*\n`)
	if diff := cmp.Diff(own.ReplaceAllString(before, ""), own.ReplaceAllString(after, "")); diff != "" {
		t.Error(diff)
	}
	wantSeries(t, after, `drover_standing_incidents{kind="hot_key"} 50`, `drover_standing_incidents{kind="penetration"} 49`,
		`drover_standing_incident_per_second{key="",kind="hot_key",node="",pattern="s98:*"} 98`)
	if n := strings.Count(after, "drover_standing_incident_per_second{"); n != 2*maxStanding {
		t.Errorf("%d series", n)
	}
}

func TestEveryMetricInAnAlertRuleExists(t *testing.T) {
	rules, err := os.ReadFile("../../alerts/drover.rules.yml")
	if err != nil {
		t.Fatal(err)
	}
	body := request(handler(t, crowded()), http.MethodGet, "/metrics").Body.String() + scraped(handler(t, consumer())) + scraped(forwarder(t))
	body += scraped(handler(t, captured())) + scraped(newStage(t, Options{ExternalURL: "https://example.com"}))
	names := regexp.MustCompile(`[\w:]*drover_[\w:]+`).FindAllString(string(rules), -1)
	if len(names) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range names {
		if !strings.Contains(body, "# TYPE "+name+" ") && !strings.Contains(string(rules), "record: "+name+"\n") {
			t.Errorf("%s is neither exported nor recorded", name)
		}
	}
}
