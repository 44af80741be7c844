package app

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/drover/drover/report"
)

func TestOnlyANewIncidentIsLoggedAsAWarning(t *testing.T) {
	for standing, want := range map[bool]string{
		false: `level=WARN msg="incident opened" id=a kind=hot_key severity=warning`,
		true:  `level=INFO msg="standing condition found" id=a kind=hot_key standing=true`,
	} {
		var log strings.Builder
		logIncident(slog.New(slog.NewTextHandler(&log, nil)), &report.Incident{ID: "a", Kind: report.HotKey, Severity: report.Warning, Standing: standing})
		if !strings.Contains(log.String(), want) {
			t.Errorf("got %s, want %s", &log, want)
		}
	}
}
