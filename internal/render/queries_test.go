package render

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

func TestTheDatabasesSideIsTold(t *testing.T) {
	start := time.Unix(60, 0)
	end := start.Add(time.Second)
	r := &report.Report{
		Commands: 5, Statements: 90, Log: report.LogStatus{Read: true, Partial: true, SkewSeconds: -4},
		Sources:  []report.Source{{Name: "a:1", Shard: "a:1", SeesMisses: true}, {Name: "db.log", Log: true}},
		Patterns: []report.PatternStats{{Pattern: "p:*", Traffic: report.Traffic{Reads: 5}}},
		Queries:  []report.Query{{Query: "SELECT a FROM p", Count: 40, Seconds: 12, NoRows: 7, Pattern: "p:*"}},
		Incidents: []report.Incident{
			{Kind: report.Stampede, Start: start, End: end, Node: "a:1", Key: "p:1", Query: "SELECT \x1b FROM p", DatabaseLoads: 40, DatabaseSeconds: 12},
			{Kind: report.Stampede, Start: start, End: end, Query: "SELECT a FROM menus", OriginLoads: 30, Connections: 9},
			{Kind: report.Stampede, Start: start, End: end, Query: "SELECT a FROM rates"},
			{Kind: report.Penetration, Start: start, End: end, Query: "SELECT a FROM users", OriginLoads: 20, DistinctKeys: 19},
		},
	}
	var out strings.Builder
	if err := Text(&out, mask.New(mask.Masked, nil, "").Report(r)); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"Read 5 commands and 90 statements. The query log is partial", "behind the cache's",
		"The database logged 40 loads, and spent 12 s on them. Query: `SELECT \\x1b FROM p`",
		"30 times with the same parameters, from at least 9 connections", "FROM menus", "FROM rates",
		"asked for 19 ids that do not exist", "40 12 s 7 SELECT a FROM p (loads p:*)",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	for _, unwanted := range []string{"``", "on node", "?"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("%q in:\n%s", unwanted, &out)
		}
	}
}

func TestAnAvalanchesStatementsAreNotCalledLoads(t *testing.T) {
	i := &report.Incident{Kind: report.Avalanche, Cause: report.CauseFlush, OriginLoads: 900, DatabaseLoads: 4500}
	wantParts(t, Story(i), "900 origin loads", "logged 4,500 statements")
}
