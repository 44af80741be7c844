package exporter

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func TestASmallRepeatLeavesTheCriticalIncidentItsText(t *testing.T) {
	r := &report.Report{End: time.Unix(90, 0), Incidents: []report.Incident{
		{Kind: report.HotKey, Severity: report.Warning, Pattern: "b:*", Key: "b:1"},
		{Kind: report.Stampede, Severity: report.Critical, Pattern: "a:*", Key: "a:1", End: time.Unix(10, 0), OriginLoads: 900, Advice: []report.Advice{{Fix: "prewarm"}, {Fix: "cdn"}}},
		{Kind: report.Stampede, Severity: report.Warning, Pattern: "a:*", Key: "a:2", End: time.Unix(20, 0), OriginLoads: 30},
	}}
	wantSeries(t, request(handler(t, r), http.MethodGet, "/metrics").Body.String(),
		`drover_recent_incident_timestamp_seconds{kind="hot_key",min_severity="warning",pattern="b:*"} 90`,
		`drover_recent_incident_timestamp_seconds{kind="stampede",min_severity="critical",pattern="a:*"} 10`,
		`drover_recent_incident_timestamp_seconds{kind="stampede",min_severity="warning",pattern="a:*"} 20`,
		`drover_recent_incident_origin_loads{fix="prewarm",key="a:1",kind="stampede",min_severity="critical",pattern="a:*",query=""} 900`,
		`drover_recent_incident_origin_loads{fix="",key="a:2",kind="stampede",min_severity="warning",pattern="a:*",query=""} 30`)
}

func TestEveryMetricInAnAlertRuleExists(t *testing.T) {
	rules, err := os.ReadFile("../../alerts/drover.rules.yml")
	if err != nil {
		t.Fatal(err)
	}
	body := request(handler(t, crowded()), http.MethodGet, "/metrics").Body.String() + scraped(handler(t, consumer())) + scraped(forwarder(t))
	body += scraped(handler(t, captured()))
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
